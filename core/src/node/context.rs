//! What every component is called with: the time, the settings and randomness to read, and the
//! queues in which it returns what should happen. It holds no component's state.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

use super::groups::Groups;
use super::notice::Notice;
use super::timers::{Timer, Timers};
use super::{Action, Config, Event, Interface, Job, Limits, Refused, TransferId};
use crate::{Id, Instant, announce};

/// Running totals since the node was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Rounds of announcements sent.
    pub announced: u64,
    /// Other members' announcements that passed every check.
    pub accepted: u64,
    /// Datagrams that did not, by the reason.
    pub refused: BTreeMap<announce::Refusal, u64>,
    /// Announcements answered.
    pub answers: u64,
    /// Links dialled.
    pub dials: u64,
    /// Dials that gave no link.
    pub failed_dials: u64,
    /// Kademlia requests sent.
    pub requests: u64,
    /// Kademlia lookups started.
    pub lookups: u64,
    /// Timers that have fired.
    pub timers: u64,
    /// Bytes of content sent to peers.
    pub served_bytes: u64,
}

pub struct Context {
    now: Instant,
    id: Id,
    config: Config,
    groups: Groups,
    interfaces: Vec<Interface>,
    rng: ChaCha20Rng,
    serial: u64,
    actions: VecDeque<Action>,
    events: VecDeque<Event>,
    notices: VecDeque<Notice>,
    timers: Timers,
    counters: Counters,
}

/// What components read.
impl Context {
    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn limits(&self) -> &Limits {
        &self.config.limits
    }

    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    pub fn interfaces(&self) -> &[Interface] {
        &self.interfaces
    }

    /// A number that has not been given out before, and is not zero.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn job(&mut self, transfer: TransferId) -> Job {
        Job { transfer, serial: self.serial(), origin: 0, family: None }
    }

    pub fn random(&mut self) -> u64 {
        self.rng.next_u64()
    }

    pub fn random_bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.rng.fill_bytes(&mut bytes);
        bytes
    }

    /// A random span shorter than `most`.
    pub fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.random() % (most.as_micros() as u64).max(1))
    }

    /// `span`, or up to a quarter more, so that nodes do not act in step.
    pub fn about(&mut self, span: Duration) -> Duration {
        span.saturating_add(self.up_to(span / 4))
    }
}

/// What components return.
impl Context {
    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    /// Tells a driver that keeps objects of a key that a member is after. Members can cause that at will.
    pub fn note_wanted(&mut self, group: Id, key: Id) {
        if self.config.look_ups && self.actions.len() < self.limits().events {
            self.act(Action::Wanted { group, key });
        }
    }

    /// Two equal notices in a row count as one, unless they carry a frame.
    pub fn notice(&mut self, notice: Notice) {
        if matches!(notice, Notice::Send(..)) || self.notices.back() != Some(&notice) {
            self.notices.push_back(notice);
        }
    }

    /// An event that comes a bounded number of times for each transfer, and is never dropped.
    pub fn report(&mut self, event: Event) {
        debug!("{:?}", event);
        self.events.push_back(event);
    }

    /// An event that others can cause at will, and that is dropped when too many wait.
    pub fn report_if_room(&mut self, event: Event) {
        if self.events.len() < self.limits().events {
            self.events.push_back(event);
        }
    }

    /// A stranger's flood must leave room for the members' events.
    pub fn report_refusal(&mut self, from: SocketAddr, reason: Refused) {
        if self.events.len() < self.limits().events / 2 {
            self.events.push_back(Event::Refused { from, reason });
        }
    }

    pub fn count(&mut self, counter: impl FnOnce(&mut Counters) -> &mut u64) {
        *counter(&mut self.counters) += 1;
    }

    pub fn count_served(&mut self, bytes: usize) {
        self.counters.served_bytes += bytes as u64;
    }

    /// Sets a timer `span` from now, in place of any earlier setting.
    pub fn wake_in(&mut self, timer: Timer, span: Duration) {
        self.timers.set(timer, self.now + span);
    }

    /// Has a timer fire at `at` or sooner.
    pub fn wake_by(&mut self, timer: Timer, at: Instant) {
        self.timers.set_by(timer, at);
    }

    /// Whether the timer was set.
    pub fn cancel(&mut self, timer: Timer) -> bool {
        self.timers.cancel(timer)
    }
}

/// What the node puts in and takes out.
impl Context {
    pub fn new(now: Instant, id: Id, config: Config, seed: [u8; 32]) -> Self {
        let (groups, interfaces, actions, events, notices, timers, counters) = Default::default();
        let rng = ChaCha20Rng::from_seed(seed);
        Self { now, id, config, groups, interfaces, rng, serial: 0, actions, events, notices, timers, counters }
    }

    /// The clock never runs backwards.
    pub fn advance(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    pub fn groups_mut(&mut self) -> &mut Groups {
        &mut self.groups
    }

    pub fn replace_interfaces(&mut self, interfaces: &[Interface]) -> Vec<Interface> {
        core::mem::replace(&mut self.interfaces, interfaces.to_vec())
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn poll_timer(&mut self) -> Option<Timer> {
        self.timers.pop_due(self.now).inspect(|_| self.counters.timers += 1)
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }
}
