//! Every timer of a node, by name, in one queue.

use alloc::collections::{BTreeMap, BTreeSet};

use super::groups::GroupNumber;
use super::{ConnId, TransferId};
use crate::Instant;

/// A timer, which wakes only the component that set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A connection has been silent for long, or has had its time to come up or to say goodbye.
    Socket(ConnId),
    /// A dial has connected, and its handshake has had no answer.
    Unanswered(ConnId),
    Discovery(DiscoveryTimer),
    /// A routing table is refreshed, and holdings are published again.
    Refresh(GroupNumber),
    /// A Kademlia request expires, or a lookup stops waiting for a slow one.
    Kademlia,
    /// Our inquiries see whether they have waited long enough.
    Inquiries,
    /// Members who wait for an inquiry of ours are told to go on waiting.
    Answers,
    /// A download applies its timed rules.
    Download(TransferId),
    /// A finished download may have gone quiet.
    Quiet(TransferId),
    /// A finished download has been served for so long that it is there to stay.
    Lasting(TransferId),
    /// Upload slots change hands.
    Rechoke,
    /// Machines with several downloads are told of their total rate.
    Loads,
    /// The I2P session is made, or waits for its next caller.
    Bridge,
    /// A torrent announces itself or dials.
    Swarm(TransferId),
    /// The last announces of a torrent have had their time.
    Farewell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiscoveryTimer {
    /// The next round of a search.
    Round,
    /// A new search, after an address has been lost.
    Search,
    /// A group's routine announcement.
    Routine(GroupNumber),
    /// Our turn to get to know another island.
    Rejoin(GroupNumber),
    /// An answer to an announcement has not connected.
    Beckon(ConnId),
    /// A member that beckoned us has had its time to get through.
    Unreachable,
    /// The address that the user gave at this place is tried.
    GivenPeer(usize),
}

/// Each timer is set at most once.
#[derive(Default)]
pub struct Timers {
    queue: BTreeSet<(Instant, Timer)>,
    deadlines: BTreeMap<Timer, Instant>,
}

impl Timers {
    /// Sets a timer, or moves it.
    pub fn set(&mut self, timer: Timer, at: Instant) {
        if let Some(old) = self.deadlines.insert(timer, at) {
            self.queue.remove(&(old, timer));
        }
        self.queue.insert((at, timer));
    }

    /// Sets a timer, unless it fires by `at` already.
    pub fn set_by(&mut self, timer: Timer, at: Instant) {
        if self.deadlines.get(&timer).is_none_or(|old| at < *old) {
            self.set(timer, at);
        }
    }

    /// Whether it was set.
    pub fn cancel(&mut self, timer: Timer) -> bool {
        self.deadlines.remove(&timer).is_some_and(|at| self.queue.remove(&(at, timer)))
    }

    pub fn next(&self) -> Option<(Instant, Timer)> {
        self.queue.first().copied()
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        let (_, timer) = self.next().filter(|(at, _)| *at <= now)?;
        self.cancel(timer).then_some(timer)
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }
}
