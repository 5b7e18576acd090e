//! What every part of a node shares: the clock, the dice, the window and the queues out.

use alloc::collections::{BTreeMap, VecDeque};
use core::net::SocketAddr;
use core::time::Duration;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

use super::{Action, Config, ConnId, Event, Job, Refused, TransferId};
use crate::link::Frame;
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
}

/// What a transfer needs of the connections. Orders are carried out before any call returns.
pub(super) enum Order {
    /// A channel has something to send.
    Flush(ConnId),
    /// Queue a frame, if this is a link.
    Send(ConnId, Frame<'static>),
    /// The transfer has dropped its channel on this connection.
    Detach(ConnId, TransferId),
    /// The peer is at fault, and the whole connection must go.
    Refuse(ConnId, Refused),
    /// The peer has begun to want pieces. It must hear of our load before blocks fill its socket.
    Greet(ConnId, TransferId),
    /// Ask the group who holds it.
    Look(TransferId),
    /// Nobody seems to: perhaps we do not know everyone.
    Seek,
    /// The transfer now answers to this key.
    Index(Id, TransferId),
    /// The transfer's holder record is due.
    Publish(TransferId),
    /// The driver takes the transfer over.
    Forget(TransferId),
}

pub(super) struct Context {
    pub(super) now: Instant,
    pub(super) id: Id,
    pub(super) config: Config,
    pub(super) counters: Counters,
    pub(super) actions: VecDeque<Action>,
    pub(super) events: VecDeque<Event>,
    pub(super) orders: VecDeque<Order>,
    /// No timer is due before this. One that has been called off may leave it too early.
    pub(super) deadline: Option<Instant>,
    /// Bytes requested of peers.
    pub(super) requested: usize,
    /// Bytes that the driver has yet to write.
    pub(super) unwritten: usize,
    /// Whether a request waits for room in the window.
    pub(super) window_is_full: bool,
    pub(super) channels: usize,
    pub(super) unchoked: usize,
    /// Interested peers that found no upload slot, when they were last counted.
    pub(super) waiting_for_slots: usize,
    pub(super) rechoke_at: Option<Instant>,
    /// Whether any peer may want pieces, and when those were last told of our load.
    pub(super) is_uploading: bool,
    pub(super) loads_reported: Instant,
    /// Whether any member is known.
    pub(super) has_neighbours: bool,
    rng: ChaCha20Rng,
    serial: u64,
}

impl Context {
    pub(super) fn new(now: Instant, id: Id, config: Config, seed: [u8; 32]) -> Self {
        Self {
            now,
            id,
            config,
            counters: Counters::default(),
            actions: VecDeque::new(),
            events: VecDeque::new(),
            orders: VecDeque::new(),
            deadline: None,
            requested: 0,
            unwritten: 0,
            window_is_full: false,
            channels: 0,
            unchoked: 0,
            waiting_for_slots: 0,
            rechoke_at: None,
            is_uploading: false,
            loads_reported: now,
            has_neighbours: false,
            rng: ChaCha20Rng::from_seed(seed),
            serial: 0,
        }
    }

    pub(super) fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub(super) fn order(&mut self, order: Order) {
        self.orders.push_back(order);
    }

    pub(super) fn flush(&mut self, conn: ConnId) {
        if !matches!(self.orders.back(), Some(Order::Flush(last)) if *last == conn) {
            self.order(Order::Flush(conn));
        }
    }

    /// An event that comes a bounded number of times for each transfer, and is never dropped.
    pub(super) fn report(&mut self, event: Event) {
        debug!("{:?}", event);
        self.events.push_back(event);
    }

    /// An event that others can cause at will.
    pub(super) fn notify(&mut self, event: Event) {
        if self.events.len() < self.config.limits.events {
            self.events.push_back(event);
        }
    }

    /// A stranger's flood must leave room for the members' events.
    pub(super) fn refuse(&mut self, from: SocketAddr, reason: Refused) {
        if self.events.len() < self.config.limits.events / 2 {
            self.events.push_back(Event::Refused { from, reason });
        }
    }

    /// The instant `span` from now, for which a time-out is asked.
    pub(super) fn after(&mut self, span: Duration) -> Instant {
        let at = self.now + span;
        self.wake_at(at);
        at
    }

    pub(super) fn wake_at(&mut self, at: Instant) {
        self.deadline = Some(self.deadline.map_or(at, |deadline| deadline.min(at)));
    }

    /// Whether `at` has come. If not, a time-out is asked for it.
    pub(super) fn is_due(&mut self, at: Instant) -> bool {
        if at > self.now {
            self.wake_at(at);
        }
        at <= self.now
    }

    /// Like `is_due`, and clears the timer when it fires.
    pub(super) fn fires(&mut self, timer: &mut Option<Instant>) -> bool {
        timer.take_if(|at| self.is_due(*at)).is_some()
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn job(&mut self, transfer: TransferId) -> Job {
        Job { transfer, serial: self.next_serial(), origin: 0 }
    }

    pub(super) fn random(&mut self) -> u64 {
        self.rng.next_u64()
    }

    pub(super) fn random_bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.rng.fill_bytes(&mut bytes);
        bytes
    }

    /// A random span shorter than `most`.
    pub(super) fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.random() % (most.as_micros() as u64).max(1))
    }

    /// The instant `span` from now, or up to a quarter later.
    pub(super) fn after_about(&mut self, span: Duration) -> Instant {
        let jitter = self.up_to(span / 4);
        self.after(span.saturating_add(jitter))
    }
}
