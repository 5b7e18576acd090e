//! The rules that span a member's links: which may stay, which gives way, and which is asked for what.

use core::net::SocketAddr;
use core::time::Duration;

use heapless::HistoryBuf;
use managed::ManagedSlice;

use super::channel::Channel;
use super::content::Content;
use super::link::Link;
use super::slot::{IDLE, Slot};
use super::storage::Storage;
use super::task::Target;
use crate::link::{Aead, MIN_RECORD, Terms};
use crate::{ConnId, Id, Instant};

/// A wrong piece may be the fault of our own flash, so no ban is for ever.
const BAN: Duration = Duration::from_secs(60);

pub(super) struct Links<'a, A> {
    slots: ManagedSlice<'a, Slot<A>>,
    serial: u64,
    /// The latest offenders, and when their bans end.
    bans: HistoryBuf<(Id, Instant), 4>,
}

impl<'a, A: Aead> Links<'a, A> {
    pub(super) fn new(mut slots: ManagedSlice<'a, Slot<A>>) -> Self {
        slots.iter_mut().for_each(Slot::clear);
        Self { slots, serial: 0, bans: HistoryBuf::new() }
    }

    pub(super) fn iter(&self) -> core::slice::Iter<'_, Slot<A>> {
        self.slots.iter()
    }

    pub(super) fn iter_mut(&mut self) -> core::slice::IterMut<'_, Slot<A>> {
        self.slots.iter_mut()
    }

    pub(super) fn get_mut(&mut self, conn: ConnId) -> Option<&mut Slot<A>> {
        self.iter_mut().find(|slot| slot.holds(conn))
    }

    /// The slot of `conn`, and the other links.
    pub(super) fn split(&mut self, conn: ConnId) -> Option<(&mut Slot<A>, impl Iterator<Item = &Link<A>>)> {
        let place = self.iter().position(|slot| slot.holds(conn))?;
        let (before, rest) = self.slots.split_at_mut(place);
        let (slot, after) = rest.split_first_mut()?;
        Some((slot, before.iter().chain(&*after).filter_map(Slot::link)))
    }

    /// A free slot, and the ID for its next connection.
    pub(super) fn vacancy(&mut self) -> Option<(&mut Slot<A>, ConnId)> {
        self.serial += 1;
        Some((self.slots.iter_mut().find(|slot| slot.is_free())?, ConnId::from_u64(self.serial)))
    }

    /// Whether a slot is free or about to be.
    pub(super) fn has_room(&self) -> bool {
        self.iter().any(|slot| slot.is_free() || slot.is_ending())
    }

    /// If there is no room, closes the link that has been idle longest. Says whether there is room.
    pub(super) fn make_room(&mut self, now: Instant, content: &Content<'_, impl Storage>) -> bool {
        if self.has_room() {
            return true;
        }
        // A seed that is being spared is idle because of us, and may be the only source.
        let idle_since = |slot: &Slot<A>| {
            let is_needed = slot.has_task() || (is_whole_seed(slot) && content.is_wanted());
            slot.link().map(Link::active).filter(|&active| !is_needed && now - active >= IDLE)
        };
        let idle = self.iter_mut().filter_map(|slot| Some((idle_since(slot)?, slot)));
        idle.min_by_key(|(since, _)| *since).map(|(_, slot)| slot.close()).is_some()
    }

    pub(super) fn with_nonce(&mut self, nonce: u64) -> Option<&mut Link<A>> {
        let mut links = self.iter_mut().filter_map(Slot::link_mut);
        links.find(|link| link.terms().is_some_and(|terms| terms.hello.nonce == nonce))
    }

    /// Whether we are dialling `address`, or are linked with it.
    pub(super) fn reaches(&self, address: SocketAddr) -> bool {
        let address_of = |slot: &Slot<A>| slot.dialling().or_else(|| Some(slot.link()?.contact()?.address));
        self.iter().any(|slot| address_of(slot) == Some(address))
    }

    pub(super) fn ban(&mut self, now: Instant, peer: Id) {
        self.bans.write((peer, now + BAN));
    }

    /// A handshake has ended. Closes its link if the peer is banned, or one of two links to one peer.
    pub(super) fn admit(&mut self, now: Instant, conn: ConnId, terms: &Terms, own: Id) {
        let mut stays = terms.peer != own && self.bans.iter().all(|&(peer, until)| peer != terms.peer || until <= now);
        for slot in self.iter_mut().filter(|slot| !slot.holds(conn)) {
            let Some((link, old)) = slot.link().and_then(|link| Some((link, link.terms()?))) else { continue };
            if old.peer == terms.peer && old.outlasts(terms, now - link.since()) {
                stays = false;
            } else if old.peer == terms.peer {
                slot.close();
            }
        }
        if let Some(slot) = self.get_mut(conn).filter(|_| !stays) {
            slot.close();
        }
    }

    /// Gives each idle channel the first piece that its peer has and no other is fetching. Whole
    /// nodes that are seeds come last, and only if we `may_use_seeds`.
    pub(super) fn schedule(&mut self, now: Instant, content: &Content<'_, impl Storage>, may_use_seeds: bool) {
        for seeds in [false, true] {
            for place in 0..self.slots.len() {
                let Some(channel) = self.slots[place].channel() else { continue };
                if is_whole_seed(&self.slots[place]) != seeds {
                    continue;
                }
                let may_take = content.is_wanted() && (may_use_seeds || !seeds);
                let is_free =
                    |target: Target| self.channels().filter_map(Channel::task).all(|it| it.target() != target);
                let target = (may_take && channel.task().is_none()).then(|| channel.choose(content, is_free)).flatten();
                let Some(channel) = self.slots[place].channel_mut() else { continue };
                if let Some(target) = target {
                    channel.assign(now, target, content);
                }
                channel.request(content, may_take);
            }
        }
    }

    /// Ends the dials, tasks and links that are overdue.
    pub(super) fn handle_timeout(&mut self, now: Instant, content: &Content<'_, impl Storage>) {
        let is_ready = |channel: &Channel| channel.task().is_none() && channel.has_offer(content);
        let have_others = self.channels().any(is_ready);
        for slot in self.iter_mut().filter(|slot| slot.poll_timeout().is_some_and(|deadline| deadline <= now)) {
            if slot.channel_mut().is_none_or(|channel| channel.handle_timeout(now, have_others).is_err()) {
                slot.close();
            }
        }
    }

    pub(super) fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.iter().filter_map(Slot::channel)
    }
}

/// Whether the peer has every piece and is no device like us, which shows in the size of its records.
/// A device needs no sparing, since its few links limit what it sends.
pub(super) fn is_whole_seed<A: Aead>(slot: &Slot<A>) -> bool {
    slot.channel().is_some_and(Channel::is_seed)
        && slot.link().and_then(Link::terms).is_some_and(|terms| terms.hello.max_record as usize > MIN_RECORD)
}
