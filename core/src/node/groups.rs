//! The groups that a node is in, and the upkeep of their routing tables.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::rpc::{Query, Why};
use super::search::Wish;
use super::{Error, Event, Node};
use crate::announce::MAX_GROUPS;
use crate::kad::records::Records;
use crate::kad::{Bucket, Contact, K, Observed, Table};
use crate::link::Frame;
use crate::{GroupKeys, Id, Instant};

/// A contact seen more lately than this is taken to be alive when another wants its place.
const FRESH: Duration = Duration::from_secs(5 * 60);

/// Our number for a group, which is also what our frames call it.
pub(super) type Slot = u8;

pub(super) struct Group {
    pub(super) slot: Slot,
    pub(super) id: Id,
    pub(super) keys: GroupKeys,
    pub(super) table: Table<Vec<Bucket>>,
    pub(super) records: Records,
    /// Whether a link has come up since the latest search by multicast began.
    pub(super) answered: bool,
    pub(super) routine_at: Instant,
    /// Until then, whoever dials us may be answering an announcement from another island.
    pub(super) introductions_until: Instant,
    /// Through whom to get to know another island, and when.
    pub(super) rejoin: Option<(Instant, SocketAddr)>,
    pub(super) rejoined: Option<Instant>,
    refresh_at: Instant,
    /// The size of the table when all holdings were last published.
    published_to: usize,
    /// The contact that is being pinged for its place in a bucket.
    pub(super) challenged: Option<Id>,
}

impl Group {
    /// In a smaller group every lookup reaches every holder, who answers for itself.
    pub(super) fn needs_records(&self) -> bool {
        self.table.len() >= K / 2
    }
}

#[derive(Default)]
#[allow(clippy::vec_box, reason = "spare capacity would cost a small node more than the boxes")]
pub(super) struct Groups(Vec<Box<Group>>);

impl Groups {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Group> {
        self.0.iter().map(|group| &**group)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.0.iter_mut().map(|group| &mut **group)
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        self.iter().map(|group| group.slot).collect::<heapless::Vec<_, MAX_GROUPS>>().into_iter()
    }

    pub(super) fn get(&self, slot: Slot) -> Option<&Group> {
        self.iter().find(|group| group.slot == slot)
    }

    pub(super) fn get_mut(&mut self, slot: Slot) -> Option<&mut Group> {
        self.iter_mut().find(|group| group.slot == slot)
    }

    pub(super) fn find(&self, id: &Id) -> Option<&Group> {
        self.iter().find(|group| group.id == *id)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Node {
    /// Joins a group, unless we are in it already, and returns its fingerprint.
    pub fn join(&mut self, now: Instant, keys: GroupKeys) -> Result<Id, Error> {
        self.step(now, |node| {
            node.check_running()?;
            let (id, cx) = (keys.fingerprint(), &mut node.cx);
            if node.bridge.is_some() {
                return Err(Error::I2pOnly);
            } else if node.groups.find(&id).is_some() {
                return Ok(id);
            }
            let slot = (0..MAX_GROUPS as Slot).find(|slot| node.groups.get(*slot).is_none());
            let slot = slot.ok_or(Error::Limit("groups"))?;
            for member in node.members.values_mut() {
                if let Some(proof) = member.link().map(|link| keys.proof(&link.hash, link.role)) {
                    member.send(cx, &Frame::Proof { group: slot, proof });
                }
            }
            node.groups.0.push(Box::new(Group {
                slot,
                id,
                keys,
                table: Table::new(cx.id, alloc::vec![Bucket::new(); cx.config.limits.buckets.min(160)]),
                records: Records::new(cx.config.limits.records),
                answered: false,
                routine_at: cx.after_about(cx.config.announce_interval),
                introductions_until: Instant::ZERO,
                rejoin: None,
                rejoined: None,
                refresh_at: cx.after_about(cx.config.refresh_interval),
                published_to: 0,
                challenged: None,
            }));
            node.start_search_in(|group| group.slot == slot);
            Ok(id)
        })
    }

    /// Leaves a group. Its downloads end as cancelled, and its shares are withdrawn.
    pub fn leave(&mut self, now: Instant, group: Id) {
        self.step(now, |node| {
            let Some(slot) = node.groups.find(&group).map(|group| group.slot) else { return };
            node.transfers.values_mut().for_each(|transfer| transfer.leave(&mut node.cx, &group));
            node.groups.0.retain(|group| group.slot != slot);
            node.abandon_searches(slot);
            // A proof cannot be taken back, so the links that carry one must go.
            for conn in node.members.keys().copied().collect::<Vec<_>>() {
                let Some(member) = node.members.get_mut(&conn) else { continue };
                member.held.retain(|(group, _)| *group != slot);
                if member.has_proved(slot) || member.dial.is_some_and(|dial| dial.group == slot) {
                    let leaving = member.groups().all(|proved| proved == slot);
                    node.part(conn, leaving);
                }
            }
            node.cx.has_neighbours = node.groups.iter().any(|group| !group.table.is_empty());
        });
    }

    /// The members in a group's routing table.
    pub fn contacts(&self, group: Id) -> impl Iterator<Item = Contact> {
        self.groups.find(&group).into_iter().flat_map(|group| group.table.contacts())
    }

    /// A link has just proved that `contact` is in the group.
    pub(super) fn meet(&mut self, slot: Slot, contact: Contact, is_introduction: bool, dialled_us: bool) {
        let Some(group) = self.groups.get_mut(slot).filter(|_| contact.address.port() != 0) else { return };
        group.answered = true;
        let is_new = group.table.get(&contact.id).is_none();
        if group.table.is_empty() {
            self.wish(Wish::Bootstrap(slot));
            self.look_for_all();
        } else if is_introduction || (is_new && dialled_us && self.cx.now < group.introductions_until) {
            self.wish(Wish::Introduction(slot, contact.id, contact.address));
        }
        self.observe(slot, contact);
    }

    pub(super) fn observe(&mut self, slot: Slot, contact: Contact) {
        let Some(group) = self.groups.get_mut(slot).filter(|_| contact.address.port() != 0) else { return };
        match group.table.observe(self.cx.now, contact) {
            Observed::Added => {
                self.cx.has_neighbours = true;
                self.cx.notify(Event::PeerFound { group: group.id, contact });
                if group.needs_records() && group.table.len() >= 2 * group.published_to {
                    self.publish_all(slot);
                }
                self.offer_to_searches(slot, contact);
                self.hand_over_records(slot, contact);
            }
            Observed::Waiting { oldest, seen } if self.cx.now - seen >= FRESH && group.challenged.is_none() => {
                let asked = self.request(slot, oldest, Query::Ping, Why::Challenge);
                if let Some(group) = self.groups.get_mut(slot).filter(|_| asked) {
                    group.challenged = Some(oldest.id);
                }
            }
            _ => {}
        }
    }

    /// Forgets a contact, unless it is known at another address than the one that failed.
    pub(super) fn lose_contact(&mut self, id: &Id, failed: Option<SocketAddr>) {
        if failed.is_some() && self.link_to(id).is_some_and(|conn| self.members[&conn].link().is_some()) {
            return;
        }
        for group in self.groups.iter_mut() {
            let has_moved = failed.zip(group.table.get(id)).is_some_and(|(failed, known)| known.address != failed);
            if !has_moved && group.table.remove(id) {
                self.cx.notify(Event::PeerLost { group: group.id, id: *id });
            }
        }
        self.cx.has_neighbours = self.groups.iter().any(|group| !group.table.is_empty());
    }

    pub(super) fn tend_groups(&mut self) {
        for slot in self.groups.slots() {
            let Some(group) = self.groups.get_mut(slot).filter(|group| self.cx.is_due(group.refresh_at)) else {
                continue;
            };
            // A little early rather than late, so that a record outlives one missed round.
            let interval = self.cx.config.refresh_interval;
            group.refresh_at = self.cx.after_about(interval - interval / 5);
            group.records.retain(|record| record.expires > self.cx.now);
            self.wish(Wish::Refresh(slot));
            self.wish(Wish::Bootstrap(slot));
            self.publish_all(slot);
        }
    }

    fn publish_all(&mut self, slot: Slot) {
        let Some(group) = self.groups.get_mut(slot) else { return };
        group.published_to = group.table.len();
        for transfer in self.transfers.keys().copied().collect::<Vec<_>>() {
            if self.groups.get(slot).is_some_and(|group| self.group_of(transfer) == Some(group.id)) {
                self.publish(transfer);
            }
        }
    }
}
