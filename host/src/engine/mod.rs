//! The node behind its one lock, and the threads that do what it says.
//!
//! Every call on the node goes through [`Engine::with`], which then carries out the node's actions
//! and passes on its events. The lock is never held over disk or socket I/O.

mod digests;
mod dispatch;
mod held;
mod keeper;
#[cfg_attr(not(feature = "http"), path = "no_remote.rs")]
mod remote;
mod transfers;
mod writers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant as SystemInstant};

use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::node::{ConnId, Node};
use lanfirst_core::{Instant, link};

pub(crate) use self::held::{Audience, Held, manifest_of};
use self::keeper::Keeper;
pub(crate) use self::remote::Remote;
use self::transfers::Transfers;
use self::writers::{Pool, Writers};
use crate::driver::{Alarm, Connection, Runtime};
use crate::error::OrOutcome;
use crate::jobs::Ticket;
use crate::net::{self, Network};
use crate::state::Identity;
use crate::sync::{Bell, Signal, after, lock, random, spawn};
use crate::{Client, Config, DownloadId, Error, Event, Events, Group, Id, Invite, Message, State};

/// How long [`Engine::stop`] waits for goodbyes to go out and for downloads to put their files away.
const STOP_PATIENCE: Duration = Duration::from_millis(500);
/// How long the timer waits when the node has no deadline.
const IDLE: Duration = Duration::from_secs(3600);
const HANDLER_BACKLOG: usize = 256;

pub(crate) struct Engine {
    core: Mutex<Core>,
    epoch: SystemInstant,
    pub runtime: Box<dyn Runtime>,
    pub config: Config,
    pub state: State,
    pub network: Network,
    pub events: Events,
    pub alarm: Signal,
    /// Set at the start of a stop. It cancels hashing.
    pub stopping: AtomicBool,
    /// Rung when the node stops, the I2P session comes up, or a [`Busy`] ends.
    pub changed: Bell,
    /// The buffer size that holds any record.
    pub record_size: usize,
    /// The buffers in which outlets gather records.
    pub batches: Pool,
    busy: AtomicUsize,
    keeper: Keeper,
    /// Keeps a file from being offered by its SHA-256 just as its owner takes it back.
    retiring: Mutex<()>,
    /// Holds our slot of the state folder until we stop.
    identity: Mutex<Option<Identity>>,
}

/// All that is behind the lock.
pub(crate) struct Core {
    pub node: Node,
    pub connections: BTreeMap<ConnId, Arc<Connection>>,
    pub transfers: Transfers,
    pub writers: Writers,
    pub groups: BTreeMap<Id, Group>,
    pub i2p_address: Option<DestinationHash>,
    pub seems_firewalled: bool,
    /// Every running download, with or without a transfer.
    downloads: BTreeMap<DownloadId, Arc<Ticket>>,
    /// Closed connections, and when their writers' time is up.
    lingering: VecDeque<(Instant, Weak<Connection>)>,
    handlers: BTreeMap<u8, SyncSender<Message>>,
    /// The last warning of the node's, which is not repeated.
    last_warning: String,
    /// When the timer rings next.
    armed: Instant,
    stopped: bool,
}

/// Work that a stop waits for: a connection's writer, a download, or a word with a tracker.
pub(crate) struct Busy(Arc<Engine>);

impl Engine {
    pub(crate) fn start(config: Config, runtime: Box<dyn Runtime>) -> Result<Client, Error> {
        let state = State::open(config.state_dir.as_deref())?;
        let identity = state.0.claim_identity().or_outcome()?;
        let events = Events::default();
        let (network, listeners) = Network::bind(&config, &events, identity.slot == 0)?;
        let peers = config.peers.iter().map(|peer| network.resolve(peer, Some(*config.node.announce_ports.start())));
        let peers = peers.collect::<Result<Vec<_>, _>>()?;

        let mut settings = config.node.clone();
        settings.port = network.port.unwrap_or(settings.port);
        settings.bittorrent_port = network.bittorrent_port;
        settings.i2p = config.i2p.as_ref().map(|i2p| network.bridge(i2p)).transpose()?;
        #[cfg(feature = "ring")]
        let settings = {
            settings.aes = settings.aes.or_else(crate::cipher::hardware_aes);
            settings
        };
        let core = Core {
            node: Node::new(Instant::ZERO, link::Identity::new(identity.secret_key), settings, random()?),
            connections: BTreeMap::new(),
            transfers: Transfers::default(),
            writers: Writers::default(),
            groups: BTreeMap::new(),
            i2p_address: None,
            seems_firewalled: false,
            downloads: BTreeMap::new(),
            lingering: VecDeque::new(),
            handlers: BTreeMap::new(),
            last_warning: String::new(),
            armed: Instant::ZERO,
            stopped: false,
        };
        let engine = Arc::new(Self {
            core: Mutex::new(core),
            epoch: SystemInstant::now(),
            record_size: config.node.limits.buffer_size(),
            runtime,
            config,
            state,
            network,
            events,
            alarm: Signal::default(),
            stopping: AtomicBool::new(false),
            changed: Bell::default(),
            batches: Pool::default(),
            busy: AtomicUsize::new(0),
            keeper: Keeper::default(),
            retiring: Mutex::default(),
            identity: Mutex::new(Some(identity)),
        });

        // From here on, a failure drops the client, which stops what has started.
        let client = Client::new(engine.clone());
        let timer = engine.runtime.keep_time(Alarm(engine.clone()));
        timer.map_err(|error| Error::Other(format!("cannot start the runtime: {error}")))?;
        Writers::start(&engine)?;
        net::start(&engine, listeners)?;
        engine.with(|core, now| peers.into_iter().for_each(|peer| core.node.add_peer(now, peer)));
        Ok(client)
    }

    /// Makes a call on the node, and does what follows from it.
    pub(crate) fn with<T>(self: &Arc<Self>, call: impl FnOnce(&mut Core, Instant) -> T) -> T {
        let mut core = self.core();
        let now = self.now();
        let result = call(&mut core, now);
        let chores = self.dispatch(&mut core, now);
        let sooner = core.deadline().filter(|&deadline| deadline < core.armed);
        core.armed = sooner.unwrap_or(core.armed);
        drop(core);

        if sooner.is_some() {
            self.alarm.raise();
        }
        chores.into_iter().for_each(|chore| self.run(chore));
        result
    }

    /// For getters, and for what does not concern the node.
    pub(crate) fn core(&self) -> MutexGuard<'_, Core> {
        lock(&self.core)
    }

    /// The size of a connection's buffers under load. Three records make system calls rare, and stay in cache.
    pub(crate) fn batch_size(&self) -> usize {
        3 * self.record_size
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    pub(crate) fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, Ordering::SeqCst);
        Busy(self.clone())
    }

    /// Has a download cancelled when we stop.
    pub(crate) fn track(&self, ticket: &Arc<Ticket>) -> Result<(), Error> {
        let mut core = self.core();
        if self.is_stopping() {
            return Err(Error::Cancelled);
        }
        core.downloads.insert(ticket.id, ticket.clone());
        Ok(())
    }

    pub(crate) fn untrack(&self, download: DownloadId) {
        self.core().downloads.remove(&download);
    }

    pub(crate) fn join(self: &Arc<Self>, invite: &Invite) -> Result<Id, Error> {
        self.with(|core, now| {
            let id = core.node.join(now, invite.keys()).or_outcome()?;
            core.groups.insert(id, Group { id, name: Some(invite.name().into()) });
            Ok(id)
        })
    }

    pub(crate) fn leave(self: &Arc<Self>, group: Id) {
        let served = self.core().transfers.served_in(group);
        served.into_iter().for_each(|transfer| self.remove(transfer));
        self.with(|core, now| {
            core.groups.remove(&group);
            core.node.leave(now, group);
        });
    }

    pub(crate) fn on_message(&self, kind: u8, handler: impl FnMut(Message) + Send + 'static) -> Result<(), Error> {
        let (sender, messages) = mpsc::sync_channel(HANDLER_BACKLOG);
        spawn("handler", move || messages.into_iter().for_each(handler))?;
        self.core().handlers.insert(kind, sender);
        Ok(())
    }

    pub(crate) fn stop(self: &Arc<Self>) {
        if self.stopping.swap(true, Ordering::SeqCst) {
            self.changed.wait(after(STOP_PATIENCE), || lock(&self.identity).is_none().then_some(()));
            return;
        }
        // First, while the runtime still runs: it ends once the node has stopped.
        self.network.close();
        self.with(|core, now| {
            core.downloads.values().for_each(|ticket| ticket.cancel());
            core.node.stop(now);
        });
        self.changed.ring();
        self.changed.wait(after(STOP_PATIENCE), || self.has_ended().then_some(()));

        let mut core = self.core();
        core.handlers.clear();
        core.writers.stop();
        let transfers = std::mem::take(&mut core.transfers);
        drop(core);
        drop(transfers);
        self.keeper.stop();
        self.events.push(Event::Stopped);
        *lock(&self.identity) = None;
        self.changed.ring();
    }

    /// See [`Alarm::ring`].
    pub(crate) fn ring(self: &Arc<Self>) -> Option<SystemInstant> {
        let overdue = self.with(|core, now| {
            // Until it is set below, no call needs to wake the timer.
            core.armed = Instant::ZERO;
            if core.node.poll_timeout().is_some_and(|deadline| deadline <= now) {
                core.node.handle_timeout(now);
            }
            let due = core.lingering.partition_point(|&(deadline, _)| deadline <= now);
            core.lingering.drain(..due).filter_map(|(_, connection)| connection.upgrade()).collect::<Vec<_>>()
        });
        overdue.iter().for_each(|connection| connection.abort());
        if self.has_ended() {
            return None;
        }
        let mut core = self.core();
        let latest = self.now() + IDLE;
        core.armed = core.deadline().map_or(latest, |deadline| deadline.min(latest));
        Some(self.epoch + (core.armed - Instant::ZERO))
    }

    fn has_ended(&self) -> bool {
        self.core().stopped && self.busy.load(Ordering::SeqCst) == 0
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.epoch.elapsed()
    }
}

impl Core {
    pub(crate) fn add_connection(&mut self, id: ConnId) -> Arc<Connection> {
        let connection = Arc::new(Connection::new(id));
        self.connections.insert(id, connection.clone());
        connection
    }

    fn deadline(&self) -> Option<Instant> {
        let lingering = self.lingering.front().map(|&(deadline, _)| deadline);
        self.node.poll_timeout().into_iter().chain(lingering).min()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.busy.fetch_sub(1, Ordering::SeqCst) == 1 && self.0.is_stopping() {
            self.0.changed.ring();
            self.0.alarm.raise();
        }
    }
}
