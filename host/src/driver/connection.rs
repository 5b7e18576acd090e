//! One TCP connection, as its reader and its writer see it.

use std::mem;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use lanfirst_core::Instant;
use lanfirst_core::node::{ConnId, Read, Transmit};

use crate::disk::Store;
use crate::engine::{Busy, Core, Engine};
use crate::net;
use crate::sync::Signal;

/// All that an idle or unauthenticated connection takes.
const FIRST_INLET_SIZE: usize = 4 << 10;

type Shutdown = Box<dyn Fn() + Send + Sync>;

/// What the engine and the two halves share.
pub(crate) struct Connection {
    id: ConnId,
    /// There is something to send, or the connection has closed.
    pub ready: Signal,
    closed: AtomicBool,
    shutdown: OnceLock<Shutdown>,
}

/// A connection to be made. Dropping it reports a failure.
pub struct Dial {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    address: SocketAddr,
    connected: bool,
}

/// Where a connection's bytes go. Drop it at the end of the stream, or on an error.
pub struct Inlet {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    buffer: Vec<u8>,
    /// What is received and not yet consumed lies between these two.
    start: usize,
    end: usize,
}

/// Where a connection's bytes come from. Drop it at [`Step::Close`], or on an error.
pub struct Outlet {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    /// Borrowed from the engine's pool, and empty while there is nothing to send.
    buffer: Vec<u8>,
    filled: usize,
    pending: Option<(Read, Option<Arc<Store>>)>,
    _busy: Busy,
}

/// What a connection's writer does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Write all of [`Outlet::take`].
    Send,
    /// Call [`Outlet::read`], on a thread that may block.
    Read,
    /// Wait for [`Outlet::signal`].
    Wait,
    /// Drop the outlet.
    Close,
}

impl Connection {
    pub(crate) fn new(id: ConnId) -> Self {
        Self { id, ready: Signal::default(), closed: AtomicBool::new(false), shutdown: OnceLock::new() }
    }

    /// Lets the writer send what it has, and then shut the socket down.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.ready.raise();
    }

    /// Shuts the socket down, whatever the writer is doing.
    pub(crate) fn abort(&self) {
        self.close();
        if let Some(shutdown) = self.shutdown.get() {
            shutdown();
        }
    }

    pub(super) fn split(self: Arc<Self>, engine: &Arc<Engine>, shutdown: Shutdown) -> (Inlet, Outlet) {
        self.shutdown.get_or_init(|| shutdown);
        let (buffer, connection) = (vec![0; FIRST_INLET_SIZE], self.clone());
        let inlet = Inlet { engine: engine.clone(), connection, buffer, start: 0, end: 0 };
        let (engine, _busy) = (engine.clone(), engine.busy());
        (inlet, Outlet { engine, connection: self, buffer: Vec::new(), filled: 0, pending: None, _busy })
    }

    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    fn end(&self, engine: &Arc<Engine>) {
        self.abort();
        engine.with(|core, now| {
            if core.connections.remove(&self.id).is_some() {
                core.node.handle_closed(now, self.id);
            }
        });
    }
}

impl Dial {
    pub(crate) fn new(engine: Arc<Engine>, connection: Arc<Connection>, address: SocketAddr) -> Self {
        Self { engine, connection, address, connected: false }
    }

    /// Where to connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Completes when the node has given up on this dial.
    pub async fn abandoned(&self) {
        while !self.connection.is_closed() {
            self.connection.ready.raised().await;
        }
    }

    /// Reports success. With `None`, close the socket.
    ///
    /// `shutdown` must make its pending and later reads and writes return.
    pub fn connected(
        mut self,
        local: SocketAddr,
        shutdown: impl Fn() + Send + Sync + 'static,
    ) -> Option<(Inlet, Outlet)> {
        let local = net::canonical(local);
        if self.connection.is_closed() || !self.engine.network.permits_local(local.ip()) {
            return None;
        }
        self.connected = true;
        self.engine.with(|core, now| core.node.handle_connected(now, self.connection.id, local));
        Some(self.connection.clone().split(&self.engine, Box::new(shutdown)))
    }
}

impl Drop for Dial {
    fn drop(&mut self) {
        if !self.connected {
            self.connection.end(&self.engine);
        }
    }
}

impl Inlet {
    /// The room to read into. It is never empty.
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.buffer[self.end..]
    }

    /// Takes the first `length` bytes of the room.
    pub fn received(&mut self, length: usize) {
        self.end += length;
        let was_full = self.end == self.buffer.len();
        let bytes = &mut self.buffer[self.start..self.end];
        self.start += self.engine.with(|core, now| {
            let Core { node, transfers, writers, .. } = core;
            node.handle_stream(now, self.connection.id, bytes, |write, bytes| writers.write(transfers, write, bytes))
        });

        let record = self.engine.record_size;
        if self.start == self.end || self.connection.is_closed() {
            (self.start, self.end) = (0, 0);
        } else if self.start + record > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full {
            self.buffer.resize((4 * self.buffer.len()).min(self.engine.batch_size()), 0);
        }
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.connection.end(&self.engine);
    }
}

impl Outlet {
    /// Says what to do next.
    pub fn poll(&mut self) -> Step {
        if self.filled == 0 && self.pending.is_none() && !self.connection.is_closed() {
            if self.buffer.is_empty() {
                self.buffer = self.engine.batches.take(self.engine.batch_size());
            }
            self.engine.clone().with(|core, now| self.fill(core, now));
        }
        if self.pending.is_some() {
            Step::Read
        } else if self.filled > 0 {
            Step::Send
        } else {
            self.engine.batches.give(mem::take(&mut self.buffer));
            if self.connection.is_closed() { Step::Close } else { Step::Wait }
        }
    }

    /// Reads content from disk, until a batch is ready to send.
    pub fn read(&mut self) {
        let engine = self.engine.clone();
        while let Some((read, store)) = self.pending.take() {
            let message = &mut self.buffer[self.filled..];
            let result = store.map(|store| store.read(read.offset, &mut message[read.gap.clone()]));
            engine.with(|core, now| {
                let ok = result.is_some_and(|result| core.note_fault(read.transfer, result).is_some());
                self.filled += core.node.handle_read(now, read, &mut self.buffer[self.filled..], ok);
                self.fill(core, now);
            });
        }
    }

    /// The bytes to send, which count as sent from now on.
    pub fn take(&mut self) -> &[u8] {
        &self.buffer[..mem::take(&mut self.filled)]
    }

    /// Raised when [`poll`](Self::poll) has something new to say.
    pub fn signal(&self) -> &Signal {
        &self.connection.ready
    }

    fn fill(&mut self, core: &mut Core, now: Instant) {
        while self.pending.is_none() && self.buffer.len() - self.filled >= self.engine.record_size {
            match core.node.poll_transmit(now, self.connection.id, &mut self.buffer[self.filled..]) {
                Some(Transmit::Bytes(length)) => self.filled += length,
                Some(Transmit::Read(read)) => {
                    let store = core.transfers.store(read.transfer);
                    self.pending = Some((read, store));
                }
                None => break,
            }
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.connection.end(&self.engine);
    }
}
