//! The node behind its one lock.
//!
//! Every call on the node ends by draining it, and handing each action and event to the part that it concerns. The lock
//! is never held over disk or socket I/O.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant as SystemInstant};

use async_channel::{Receiver, Sender};
use lanfirst_core::invite::Invite;
use lanfirst_core::node::{
    Action, Answer, ConnId, Content, Error, Event, Family, Fetch, Inquiry, InquiryId, Job, Listener, Node, Prepared,
    Read, Swarm, TransferId, Transmit, Write,
};
use lanfirst_core::{GroupKeys, Id, Instant};

use super::buffers::Buffers;
use super::connections::{Connection, Connections};
use super::groups::{Audience, Group, Groups};
use super::lifecycle::{Busy, Lifecycle};
use super::reporter::Reporter;
use super::transfers::{Notice, Transfer, Transfers};
use super::writers::{Block, Writers};
use crate::disk;
use crate::storage::Storage;
use crate::sync::lock;
use crate::workers::Workers;

/// How long the timer waits when the node has no deadline.
const IDLE: Duration = Duration::from_secs(3600);
/// Past this many waiting look-ups, keys that members want are dropped. They ask again.
const MAX_WANTED: usize = 256;

pub(crate) struct Engine {
    locked: Mutex<Locked>,
    epoch: SystemInstant,
    commands: Sender<Command>,
    withdrawals: Sender<TransferId>,
    look_ups: Sender<Action>,
    askers: Sender<(Id, Id)>,
    pub lifecycle: Arc<Lifecycle>,
    pub workers: Workers,
    pub writers: Writers,
    /// The buffers in which outlets gather records.
    pub batches: Buffers,
    /// The size of buffer that holds any record.
    pub record_size: usize,
}

struct Locked {
    node: Node,
    connections: Connections,
    transfers: Transfers,
    /// Who waits for the answer to each inquiry.
    inquirers: BTreeMap<InquiryId, Sender<Answer>>,
    groups: Groups,
    reporter: Reporter,
    /// When the timer rings next.
    armed: Instant,
}

/// Where the engine leaves work for the parts above it.
pub(crate) struct Inboxes {
    pub commands: Receiver<Command>,
    /// The served transfers whose content the node has found changed.
    pub withdrawals: Receiver<TransferId>,
    /// The actions `LookUp` and `Wanted`.
    pub look_ups: Receiver<Action>,
    /// The members who want our card, each with its group.
    pub askers: Receiver<(Id, Id)>,
}

/// What the node asks of the network.
pub(crate) enum Command {
    Multicast(SocketAddr, Vec<u8>),
    Dial {
        connection: Arc<Connection>,
        address: SocketAddr,
        is_tls: bool,
    },
    /// It may be our goodbye, which a stop must give a moment.
    Tracker(Job, String, Option<Family>, Busy),
    Resolve(Job, String),
}

/// Content that a connection must read before it can send.
pub(crate) type PendingRead = (Read, Option<Arc<dyn Storage>>);

impl Engine {
    pub(crate) fn new(node: Node, record_size: usize, reporter: Reporter, workers: Workers) -> (Arc<Self>, Inboxes) {
        let (commands, withdrawals) = (async_channel::unbounded(), async_channel::unbounded());
        let (look_ups, (connections, transfers, inquirers, groups)) = (async_channel::unbounded(), Default::default());
        let askers = async_channel::bounded(MAX_WANTED);
        let engine = Self {
            locked: Mutex::new(Locked {
                node,
                connections,
                transfers,
                inquirers,
                groups,
                reporter,
                armed: Instant::ZERO,
            }),
            epoch: SystemInstant::now(),
            commands: commands.0,
            withdrawals: withdrawals.0,
            look_ups: look_ups.0,
            askers: askers.0,
            lifecycle: Arc::default(),
            writers: Writers::new(workers.clone()),
            workers,
            batches: Buffers::default(),
            record_size,
        };
        (
            Arc::new(engine),
            Inboxes { commands: commands.1, withdrawals: withdrawals.1, look_ups: look_ups.1, askers: askers.1 },
        )
    }

    /// Makes a call on the node, and does what follows from it.
    pub(crate) fn with<T>(self: &Arc<Self>, call: impl FnOnce(&mut Node, Instant) -> T) -> T {
        self.step(|locked, now| call(&mut locked.node, now))
    }

    /// For the node's getters.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Node) -> T) -> T {
        look(&lock(&self.locked).node)
    }

    pub(crate) fn reporter<T>(&self, call: impl FnOnce(&mut Reporter) -> T) -> T {
        call(&mut lock(&self.locked).reporter)
    }

    pub(crate) fn groups(&self) -> Vec<Group> {
        lock(&self.locked).groups.list()
    }

    pub(crate) fn join(self: &Arc<Self>, invite: &Invite) -> Result<Id, Error> {
        self.step(|locked, now| {
            locked.node.join(now, invite.keys()).inspect(|&id| locked.groups.add_named(id, invite.name()))
        })
    }

    pub(crate) fn leave(self: &Arc<Self>, group: Id) {
        self.step(|locked, now| {
            locked.groups.remove(group);
            locked.node.leave(now, group);
        });
    }

    /// Serves content until it is removed or withdrawn.
    pub(crate) fn share(
        self: &Arc<Self>,
        content: Content,
        storage: Arc<dyn Storage>,
        audience: Audience,
        swarm: Option<Swarm>,
    ) -> Result<TransferId, Error> {
        let transfer = Transfer { storage: Some(storage), ..Transfer::default() };
        self.step(|locked, now| {
            locked.start(now, audience, transfer, |node, group| node.share(now, content, group, swarm))
        })
    }

    /// Starts a download, in the audience's group as well as those of `fetch`.
    pub(crate) fn fetch(
        self: &Arc<Self>,
        mut fetch: Fetch,
        audience: Audience,
    ) -> Result<(TransferId, Receiver<Notice>), Error> {
        let (sender, notices) = async_channel::unbounded();
        let transfer = Transfer { download: Some(sender), ..Transfer::default() };
        let id = self.step(|locked, now| {
            locked.start(now, audience, transfer, |node, group| {
                fetch.groups.extend(group);
                node.fetch(now, fetch)
            })
        });
        Ok((id?, notices))
    }

    pub(crate) fn inquire(self: &Arc<Self>, inquiry: Inquiry) -> Result<(InquiryId, Receiver<Answer>), Error> {
        let (sender, answer) = async_channel::bounded(1);
        let id = self.step(|locked, now| {
            locked.node.inquire(now, inquiry).inspect(|&id| _ = locked.inquirers.insert(id, sender))
        });
        Ok((id?, answer))
    }

    pub(crate) fn end_inquiry(self: &Arc<Self>, id: InquiryId) {
        self.step(|locked, now| {
            locked.inquirers.remove(&id);
            locked.node.end_inquiry(now, id);
        });
    }

    /// How long ago we last had something for a member's inquiry.
    pub(crate) fn since_asked(&self) -> Option<Duration> {
        self.read(Node::last_asked).map(|asked| self.now() - asked)
    }

    pub(crate) fn storage(&self, id: TransferId) -> Option<Arc<dyn Storage>> {
        lock(&self.locked).transfers.storage(id)
    }

    /// Ends an [`Action::Prepare`] with the storage that was made ready.
    pub(crate) fn prepared(self: &Arc<Self>, job: Job, storage: Arc<dyn Storage>, found: Prepared) {
        self.step(|locked, now| {
            locked.transfers.set_storage(job.transfer(), Some(storage));
            locked.node.handle_prepared(now, job, found);
        });
    }

    /// Ends a transfer. Its files are closed outside the lock.
    pub(crate) fn remove(self: &Arc<Self>, id: TransferId) {
        let _transfer = self.step(|locked, now| {
            locked.node.remove(now, id);
            locked.transfers.remove(id).inspect(|transfer| locked.release(now, transfer.one_off))
        });
    }

    /// The first failure of a transfer's storage.
    pub(crate) fn take_fault(&self, id: TransferId) -> Option<disk::Error> {
        lock(&self.locked).transfers.take_fault(id)
    }

    /// Passes on an origin's bytes. False means that the job should stop.
    pub(crate) fn origin_data(self: &Arc<Self>, job: Job, offset: u64, bytes: &[u8]) -> bool {
        self.step(|Locked { node, transfers, .. }, now| {
            node.handle_origin_data(now, job, offset, bytes, |write, bytes| self.write(transfers, write, bytes))
        })
    }

    pub(crate) fn accept(
        self: &Arc<Self>,
        listener: Listener,
        local: SocketAddr,
        remote: SocketAddr,
    ) -> Option<Arc<Connection>> {
        self.step(|locked, now| Some(locked.connections.add(locked.node.handle_accept(now, listener, local, remote)?)))
    }

    /// Passes on a connection's bytes, and says how many were used.
    pub(crate) fn receive(self: &Arc<Self>, id: ConnId, bytes: &mut [u8]) -> usize {
        self.step(|Locked { node, transfers, .. }, now| {
            node.handle_stream(now, id, bytes, |write, bytes| self.write(transfers, write, bytes))
        })
    }

    /// Fills `buffer` with what a connection has to send, after the read that has just filled its gap, if any. Gives the
    /// number of bytes, and the read that must come next.
    pub(crate) fn transmit(
        self: &Arc<Self>,
        id: ConnId,
        buffer: &mut [u8],
        finished: Option<(Read, Option<Result<(), disk::Error>>)>,
    ) -> (usize, Option<PendingRead>) {
        self.step(|Locked { node, transfers, .. }, now| {
            let mut filled = finished.map_or(0, |(read, result)| {
                let is_ok = result.and_then(|result| transfers.note_fault(read.transfer, result)).is_some();
                node.handle_read(now, read, buffer, is_ok)
            });
            while buffer.len() - filled >= self.record_size {
                match node.poll_transmit(now, id, &mut buffer[filled..]) {
                    Some(Transmit::Bytes(length)) => filled += length,
                    Some(Transmit::Read(read)) => {
                        let storage = transfers.storage(read.transfer);
                        return (filled, Some((read, storage)));
                    }
                    None => break,
                }
            }
            (filled, None)
        })
    }

    /// A connection's socket has ended, or could not be made.
    pub(crate) fn disconnect(self: &Arc<Self>, connection: &Connection) {
        connection.abort();
        self.step(|locked, now| {
            if locked.connections.remove(connection.id()) {
                locked.node.handle_closed(now, connection.id());
            }
        });
    }

    /// Does what is due, and gives the next deadline. `None` means that the client has ended.
    pub(crate) fn ring(self: &Arc<Self>) -> Option<SystemInstant> {
        let overdue = self.step(|locked, now| {
            // Until it is set below, no call needs to wake the timer.
            locked.armed = Instant::ZERO;
            if locked.node.poll_timeout().is_some_and(|deadline| deadline <= now) {
                locked.node.handle_timeout(now);
            }
            locked.connections.take_overdue(now)
        });
        overdue.iter().for_each(|connection| connection.abort());
        if self.lifecycle.has_ended() {
            return None;
        }
        let (mut locked, latest) = (lock(&self.locked), self.now() + IDLE);
        locked.armed = locked.deadline().map_or(latest, |deadline| deadline.min(latest));
        Some(self.epoch + (locked.armed - Instant::ZERO))
    }

    /// Gives the spare buffers back to the system.
    pub(crate) fn trim(&self) {
        self.batches.trim();
        self.writers.trim();
    }

    /// Lets go of every file and handler, once the node has stopped.
    pub(crate) fn close(&self) {
        let mut locked = lock(&self.locked);
        locked.reporter.end_handlers();
        let transfers = std::mem::take(&mut locked.transfers);
        drop(locked);
        drop(transfers);
    }

    fn step<T>(self: &Arc<Self>, call: impl FnOnce(&mut Locked, Instant) -> T) -> T {
        let mut locked = lock(&self.locked);
        let now = self.now();
        let result = call(&mut locked, now);
        let mut ready = Vec::new();
        while let Some(action) = locked.node.poll_action() {
            ready.extend(self.route_action(&mut locked, now, action));
        }
        while let Some(event) = locked.node.poll_event() {
            self.route_event(&mut locked, event);
        }
        let sooner = locked.deadline().filter(|&deadline| deadline < locked.armed);
        locked.armed = sooner.unwrap_or(locked.armed);
        drop(locked);

        // A thread that was woken under the lock would only wait for it.
        ready.iter().for_each(|connection| connection.ready().raise());
        if sooner.is_some() {
            self.lifecycle.alarm().raise();
        }
        result
    }

    /// Gives the connection that has something to send, if that is the action.
    fn route_action(self: &Arc<Self>, locked: &mut Locked, now: Instant, action: Action) -> Option<Arc<Connection>> {
        let command = |command| _ = self.commands.try_send(command);
        match action {
            Action::Transmit { conn } => return locked.connections.get(conn),
            Action::Close { conn } => locked.connections.close(now, conn),
            Action::Multicast { to, datagram } => command(Command::Multicast(to, datagram)),
            Action::Dial { conn, address } | Action::DialTls { conn, address } => {
                let is_tls = matches!(action, Action::DialTls { .. });
                command(Command::Dial { connection: locked.connections.add(conn), address, is_tls });
            }
            Action::Tracker { job, url } => {
                command(Command::Tracker(job, url, locked.node.family_of(job), self.lifecycle.busy()))
            }
            Action::Resolve { job, name } => command(Command::Resolve(job, name)),
            Action::Verify { job, piece, range } => match locked.transfers.storage(job.transfer()) {
                Some(storage) => self.verify(storage, job, piece, range),
                None => _ = locked.node.handle_verified(now, job, piece, None),
            },
            Action::Prepare { job, .. } => {
                locked.transfers.set_storage(job.transfer(), None);
                locked.transfers.notify(job.transfer(), Notice::Action(action));
            }
            Action::Probe { job } | Action::Digest { job } | Action::Origin { job, .. } => {
                locked.transfers.notify(job.transfer(), Notice::Action(action));
            }
            Action::Wanted { .. } if self.look_ups.len() >= MAX_WANTED => {}
            Action::LookUp { .. } | Action::Wanted { .. } => _ = self.look_ups.try_send(action),
            Action::PlainDownload { transfer } => locked.transfers.notify(transfer, Notice::Action(action)),
            _ => {}
        }
        None
    }

    fn route_event(&self, locked: &mut Locked, event: Event) {
        match event {
            Event::Complete { transfer }
            | Event::Quiet { transfer }
            | Event::Partial { transfer, .. }
            | Event::Failed { transfer, .. }
            | Event::UsingOrigin { transfer, .. }
            | Event::PossiblyStale { transfer, .. }
            | Event::BadSource { transfer, .. } => locked.transfers.notify(transfer, Notice::Event(event)),
            Event::Answered { inquiry, answer } => {
                _ = locked.inquirers.remove(&inquiry).map(|it| it.try_send(answer).is_ok())
            }
            Event::CardWanted { from, group } => _ = self.askers.try_send((from, group)),
            Event::Withdrawn { transfer } => _ = self.withdrawals.try_send(transfer),
            Event::Stopped => self.lifecycle.note_node_stopped(),
            Event::I2pReady(_) => {
                locked.reporter.report(event);
                self.lifecycle.note_change();
            }
            _ => locked.reporter.report(event),
        }
    }

    fn write(self: &Arc<Self>, transfers: &Transfers, write: Write, bytes: &[u8]) {
        let (engine, storage) = (self.clone(), transfers.storage(write.transfer));
        let block = Block { piece: write.piece, begin: write.begin, offset: write.offset };
        self.writers.write(storage.clone(), block, bytes, move |result| {
            engine.step(|Locked { node, transfers, .. }, now| {
                // A storage that has been replaced refuses writes, which is no fault of the disk.
                let is_current =
                    storage.zip(transfers.storage(write.transfer)).is_some_and(|(a, b)| Arc::ptr_eq(&a, &b));
                let is_ok = !is_current || transfers.note_fault(write.transfer, result).is_some();
                node.handle_written(now, write, is_ok);
            });
        });
    }

    fn verify(self: &Arc<Self>, storage: Arc<dyn Storage>, job: Job, piece: u32, range: std::ops::Range<u64>) {
        let engine = self.clone();
        self.writers.hash(storage.clone(), piece, range, move |result| {
            let gained = engine.step(|Locked { node, transfers, .. }, now| {
                let hash = transfers.note_fault(job.transfer(), result);
                let has_no_torrent = node.content(job.transfer()).is_some_and(|content| content.info().is_none());
                let is_gained = node.handle_verified(now, job, piece, hash);
                hash.filter(|_| is_gained && has_no_torrent)
            });
            if let Some(hash) = gained {
                storage.record(piece, hash);
            }
        });
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.epoch.elapsed()
    }
}

impl Locked {
    /// Has `start` begin a transfer in the audience's group, which is joined first if it is one-off.
    fn start(
        &mut self,
        now: Instant,
        audience: Audience,
        mut transfer: Transfer,
        start: impl FnOnce(&mut Node, Option<Id>) -> Result<TransferId, Error>,
    ) -> Result<TransferId, Error> {
        let group = match audience {
            Audience::Nobody => None,
            Audience::Group(group) => Some(group),
            Audience::OneOff(secret) => {
                transfer.one_off = Some(self.node.join(now, GroupKeys::new(&secret))?);
                transfer.one_off.inspect(|&group| self.groups.add_one_off(group))
            }
        };
        let id = start(&mut self.node, group).inspect_err(|_| self.release(now, transfer.one_off))?;
        self.transfers.add(id, transfer);
        Ok(id)
    }

    fn release(&mut self, now: Instant, one_off: Option<Id>) {
        if let Some(group) = one_off.filter(|&group| self.groups.release_one_off(group)) {
            self.node.leave(now, group);
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.node.poll_timeout().into_iter().chain(self.connections.deadline()).min()
    }
}
