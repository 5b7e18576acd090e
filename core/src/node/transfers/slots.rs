//! The upload slots, which all transfers share: who is unchoked, and who is next.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;

use super::pace::Pace;
use crate::Instant;
use crate::node::context::Context;
use crate::node::timers::Timer;
use crate::node::{ConnId, Source, TransferId};

/// One channel of the node.
pub type ChannelId = (TransferId, ConnId);

#[derive(Default)]
pub struct Slots {
    /// The peers that have ever been interested.
    peers: BTreeMap<ChannelId, Peer>,
    unchoked: usize,
    /// Interested peers that had no slot, when they were last counted.
    waiting: usize,
}

struct Peer {
    is_interested: bool,
    is_unchoked: bool,
    /// When it last got or lost a slot, or began to wait for one.
    since: Instant,
    turn: Duration,
}

impl Slots {
    /// The size of the allowed-fast sets to offer, which is halved while a crowd waits.
    pub fn allowed_fast(&self, cx: &Context) -> usize {
        cx.config().allowed_fast.div_ceil(if self.waiting > cx.config().upload_slots.max(4) { 2 } else { 1 })
    }

    /// Says whether the peer is to be choked now.
    pub fn handle_interest(&mut self, cx: &mut Context, id: ChannelId, source: &Source, is_interested: bool) -> bool {
        let (since, turn) = (cx.now(), Pace::of(source).turn);
        let peer = self.peers.entry(id).or_insert(Peer { is_interested, is_unchoked: false, since, turn });
        peer.is_interested = is_interested;
        let begins_to_wait = is_interested && !peer.is_unchoked;
        let is_unchoked = match (begins_to_wait, source) {
            (true, _) => self.unchoked < cx.config().upload_slots,
            // A member that follows a download loses interest after every piece, and keeps its slot.
            (false, Source::Member(_)) => peer.is_unchoked,
            (false, _) => is_interested,
        };
        if begins_to_wait || is_unchoked != peer.is_unchoked {
            self.set(cx.now(), id, is_unchoked);
        }
        if if begins_to_wait { !is_unchoked } else { self.waiting > 0 } {
            cx.wake_by(Timer::Rechoke, cx.now() + Duration::from_millis(2));
        }
        !is_unchoked
    }

    pub fn remove(&mut self, id: ChannelId) {
        self.unchoked -= usize::from(self.peers.remove(&id).is_some_and(|peer| peer.is_unchoked));
    }

    /// Gives slots to those who have waited longest: the free ones, then those of peers that want
    /// nothing, then those of peers that have had their turn. Returns whom to choke or to unchoke.
    pub fn rechoke(&mut self, cx: &mut Context) -> Vec<(ChannelId, bool)> {
        let (now, slots) = (cx.now(), cx.config().upload_slots);
        // Turns are shorter while a crowd waits, so that nobody gives up first.
        let crowd = (self.waiting / slots.max(1) / 2).clamp(1, 16) as u32;
        let waiting = self.longest(|peer| peer.is_interested && !peer.is_unchoked);
        let may_yield =
            |peer: &Peer| peer.is_unchoked && (!peer.is_interested || now - peer.since >= peer.turn / crowd);
        let (mut yielding, mut changes) = (self.longest(may_yield).into_iter(), Vec::new());
        self.waiting = waiting.len();
        for next in waiting {
            if self.unchoked >= slots {
                let Some(yielder) = yielding.next() else { break };
                self.set(now, yielder, false);
                changes.push((yielder, true));
            }
            self.set(now, next, true);
            changes.push((next, false));
        }
        if self.waiting > 0 && slots > 0 {
            cx.wake_in(Timer::Rechoke, Duration::from_millis(250));
        }
        changes
    }

    fn longest(&self, chosen: impl Fn(&Peer) -> bool) -> Vec<ChannelId> {
        let mut peers: Vec<_> = self.peers.iter().filter(|(_, peer)| chosen(peer)).collect();
        peers.sort_by_key(|(_, peer)| peer.is_interested.then_some(peer.since));
        peers.into_iter().map(|(id, _)| *id).collect()
    }

    fn set(&mut self, now: Instant, id: ChannelId, is_unchoked: bool) {
        if let Some(peer) = self.peers.get_mut(&id) {
            self.unchoked = self.unchoked + usize::from(is_unchoked) - usize::from(peer.is_unchoked);
            peer.is_unchoked = is_unchoked;
            peer.since = now;
        }
    }
}
