//! A whole node: discovery, Kademlia, links and transfers, behind one interface.

mod action;
mod bridge;
mod config;
mod content;
mod context;
mod dialling;
mod discovery;
mod event;
mod groups;
mod jobs;
mod links;
mod member;
mod rpc;
mod search;
mod socket;
mod strangers;
mod swarm;
mod transfer;
mod transfers;
mod transmit;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

pub use action::{
    Action, ConnId, Interface, Job, Listener, OriginFault, Prepared, Probe, Read, TransferId, Transmit, Write,
};
pub use config::{Config, I2p, Limits, MakeAes};
pub use content::{Content, Demand, Fetch, Progress, Swarm, Wanted};
pub use context::Counters;
pub use event::{Error, Event, Failure, MessageKind, OriginReason, Refused, Source};

use self::context::{Context, Order};
use crate::link::{Frame, Identity};
use crate::pool::{Pool, Slot};
use crate::{Id, Instant};

/// For connecting and the handshake. A LAN needs milliseconds, a busy machine much more.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long goodbyes may take to go out.
const FAREWELL: Duration = Duration::from_millis(100);

/// One lanfirst node. It has no sockets, files, threads or clock: a *driver* has those.
///
/// The driver passes what happens to the `handle_*` methods, with the time. After any call it takes
/// what has come of that from [`poll_action`](Self::poll_action) and
/// [`poll_event`](Self::poll_event), and sets its timer by [`poll_timeout`](Self::poll_timeout).
/// It may do so late, in part and in any order; that costs only time.
///
/// A node never holds content. It hands out what arrives as [`Write`]s, and leaves gaps for the
/// driver to [`Read`] into.
///
/// ```
/// use lanfirst_core::link::Identity;
/// use lanfirst_core::node::{Action, Config, Interface, Node};
/// use lanfirst_core::{GroupKeys, Instant};
///
/// // In real use the key and the seed are random, and the seed is new on each run.
/// let mut node = Node::new(Instant::ZERO, Identity::new([1; 32]), Config::default(), [2; 32]);
/// node.set_interfaces(Instant::ZERO, &[Interface { index: 2, address: [192, 168, 1, 7].into() }]);
/// node.join(Instant::ZERO, GroupKeys::new(&[7; 32]))?;
///
/// let actions: Vec<Action> = std::iter::from_fn(|| node.poll_action()).collect();
/// assert!(matches!(actions[..], [Action::Multicast { .. }]));
/// assert!(node.poll_timeout() < Some(Instant::from_millis(100)));
/// # Ok::<(), lanfirst_core::node::Error>(())
/// ```
pub struct Node {
    cx: Context,
    identity: Identity,
    /// Tells this run from others under the same key.
    nonce: u64,
    life: Life,
    interfaces: Vec<Interface>,
    groups: groups::Groups,
    discovery: discovery::Discovery,
    kademlia: rpc::Kademlia,
    pool: Pool<ConnId, Vec<Slot<ConnId>>>,
    members: BTreeMap<ConnId, Box<member::Member>>,
    strangers: BTreeMap<ConnId, Box<strangers::Stranger>>,
    transfers: BTreeMap<TransferId, Box<transfer::Transfer>>,
    /// Transfers by content ID and by name. An entry may be out of date, so check its transfer.
    index: BTreeSet<(Id, TransferId)>,
    /// The transfers that may still be downloading.
    downloads: BTreeSet<TransferId>,
    swarms: BTreeMap<TransferId, swarm::Outreach>,
    bridge: Option<Box<bridge::Bridge>>,
    peer_id: [u8; 20],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    Stopping,
    Stopped,
}

impl Node {
    /// A node with no group and no transfer. `seed` must be fresh and random, since the keys of
    /// every link follow from it.
    pub fn new(now: Instant, identity: Identity, config: Config, seed: [u8; 32]) -> Self {
        let slots = alloc::vec![Slot::EMPTY; config.limits.dialled];
        let mut cx = Context::new(now, identity.id(), config, seed);
        let mut peer_id = cx.random_bytes();
        peer_id[..8].copy_from_slice(b"-LF0100-");
        let mut node = Self {
            identity,
            nonce: cx.random(),
            life: Life::Running,
            interfaces: Vec::new(),
            groups: groups::Groups::default(),
            discovery: discovery::Discovery::new(&cx.config),
            kademlia: rpc::Kademlia::default(),
            pool: Pool::new(slots, cx.config.limits.reserved, DIAL_TIMEOUT),
            members: BTreeMap::new(),
            strangers: BTreeMap::new(),
            transfers: BTreeMap::new(),
            index: BTreeSet::new(),
            downloads: BTreeSet::new(),
            swarms: BTreeMap::new(),
            bridge: cx.config.i2p.clone().map(|i2p| Box::new(bridge::Bridge::new(now, i2p))),
            peer_id,
            cx,
        };
        node.tend_bridge();
        node
    }

    /// The node's Kademlia ID.
    pub fn id(&self) -> Id {
        self.cx.id
    }

    /// What it has done so far.
    pub fn counters(&self) -> &Counters {
        &self.cx.counters
    }

    /// Cancels every download, says goodbye, and closes every connection within 100 ms. Then comes
    /// [`Event::Stopped`].
    pub fn stop(&mut self, now: Instant) {
        self.step(now, |node| {
            if node.life != Life::Running {
                return;
            }
            node.life = Life::Stopping;
            node.transfers.values_mut().for_each(|transfer| transfer.cancel(&mut node.cx));
            node.kademlia = rpc::Kademlia::default();
            while let Some(&transfer) = node.swarms.keys().next() {
                node.leave_swarm(transfer);
            }
            node.bridge = None;
            for conn in node.conns() {
                node.part(conn, true);
            }
        });
    }

    /// Runs the timers that are due. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.step(now, |node| {
            node.cx.deadline = None;
            node.tend_members();
            if node.life == Life::Running {
                node.tend_groups();
                node.tend_discovery();
                node.tend_requests();
                node.tend_transfers();
                node.tend_strangers();
                node.tend_bridge();
                node.tend_swarms();
            }
        });
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.cx.deadline
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    /// The next thing for the user to know.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.cx.events.pop_front()
    }

    /// Every call that changes anything goes through here.
    fn step<T>(&mut self, now: Instant, change: impl FnOnce(&mut Self) -> T) -> T {
        self.cx.now = self.cx.now.max(now);
        let result = change(self);
        loop {
            if let Some(order) = self.cx.orders.pop_front() {
                self.obey(order);
            } else if core::mem::take(&mut self.kademlia.may_proceed) && self.life == Life::Running {
                self.dial_holders();
                self.run_searches();
            } else {
                break;
            }
        }
        if self.life == Life::Stopping && self.members.is_empty() {
            self.life = Life::Stopped;
            self.cx.report(Event::Stopped);
        }
        result
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Flush(conn) => self.signal(conn),
            Order::Send(conn, frame) => self.send_frame(conn, &frame),
            Order::Refuse(conn, reason) => self.refuse(conn, reason),
            // The far end has opened another since, in the same record.
            Order::Detach(conn, id) if self.transfers.get(&id).is_some_and(|it| it.has_channel(conn)) => {}
            Order::Detach(conn, _) if self.strangers.contains_key(&conn) => self.close(conn),
            Order::Detach(conn, transfer) => {
                let slot = self.members.get_mut(&conn).and_then(|member| member.take_slot(|s| s.transfer == transfer));
                if let Some(slot) = slot {
                    self.send_frame(conn, &Frame::Close { channel: slot.number });
                    self.review_leases();
                }
            }
            Order::Greet(conn, transfer) => self.greet_taker(conn, transfer),
            Order::Look(transfer) => self.look_for(transfer),
            Order::Seek => self.start_search_by_multicast(),
            Order::Index(key, transfer) => _ = self.index.insert((key, transfer)),
            Order::Publish(transfer) => self.publish(transfer),
            Order::Forget(transfer) => self.forget(transfer),
        }
    }

    fn conns(&self) -> Vec<ConnId> {
        self.members.keys().chain(self.strangers.keys()).copied().collect()
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.life == Life::Running { Ok(()) } else { Err(Error::Stopped) }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("id", &self.cx.id)
            .field("links", &self.members.len())
            .field("transfers", &self.transfers.len())
            .finish_non_exhaustive()
    }
}
