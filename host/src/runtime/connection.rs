//! One TCP connection, as its reader and its writer see it.

use std::mem;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use super::tunnel::Tunnel;
use crate::engine::{Busy, Connection, Engine, PendingRead};
use crate::net::{self, Scope};
use crate::sync::Signal;

/// All that an idle or unauthenticated connection takes.
const FIRST_INLET_SIZE: usize = 4 << 10;
/// The records in a connection's buffers under load. Four make system calls rare, and stay in cache.
const BATCH: usize = 4;

/// A connection to be made. Dropping it reports a failure.
pub struct Dial {
    engine: Arc<Engine>,
    scope: Arc<Scope>,
    connection: Arc<Connection>,
    address: SocketAddr,
    is_tls: bool,
    is_connected: bool,
}

/// Where a connection's bytes go. Drop it at the end of the stream, or on an error.
pub struct Inlet {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    buffer: Vec<u8>,
    /// What is received and not yet consumed lies between these two.
    start: usize,
    end: usize,
    tunnel: Arc<OnceLock<Tunnel>>,
    /// With a tunnel, this is read into, and what it carries goes to `buffer`.
    wrapped: Vec<u8>,
    awaits_first_byte: bool,
}

/// Where a connection's bytes come from. Drop it at [`Step::Close`], or on an error.
pub struct Outlet {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    /// Borrowed from the engine, and empty while there is nothing to send.
    buffer: Vec<u8>,
    filled: usize,
    pending: Option<PendingRead>,
    tunnel: Arc<OnceLock<Tunnel>>,
    /// With a tunnel, this is what is sent. It too is empty while there is nothing to send.
    wrapped: Vec<u8>,
    _busy: Busy,
}

/// What a connection's writer does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Write all of [`Outlet::take`].
    Send,
    /// Call [`Outlet::read`] on a thread that may block, or else [`Outlet::read_in_background`].
    Read,
    /// Wait for [`Outlet::signal`].
    Wait,
    /// Drop the outlet.
    Close,
}

/// The two halves of a connection whose socket is open.
pub(super) fn split(
    engine: &Arc<Engine>,
    connection: Arc<Connection>,
    tunnel: Option<Tunnel>,
    shutdown: impl Fn() + Send + Sync + 'static,
) -> (Inlet, Outlet) {
    connection.attach(shutdown);
    let tunnel = Arc::new(tunnel.map_or_else(OnceLock::new, OnceLock::from));
    let inlet = Inlet {
        engine: engine.clone(),
        connection: connection.clone(),
        buffer: vec![0; FIRST_INLET_SIZE],
        start: 0,
        end: 0,
        tunnel: tunnel.clone(),
        wrapped: tunnel.get().map_or_else(Vec::new, |_| vec![0; FIRST_INLET_SIZE]),
        awaits_first_byte: tunnel.get().is_none(),
    };
    let (buffer, wrapped, _busy) = (Vec::new(), Vec::new(), engine.lifecycle.busy());
    (inlet, Outlet { engine: engine.clone(), connection, buffer, filled: 0, pending: None, tunnel, wrapped, _busy })
}

impl Dial {
    pub(crate) fn new(
        engine: Arc<Engine>,
        scope: Arc<Scope>,
        connection: Arc<Connection>,
        address: SocketAddr,
        is_tls: bool,
    ) -> Self {
        Self { engine, scope, connection, address, is_tls, is_connected: false }
    }

    /// Where to connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Completes when the node has given up on this dial.
    pub async fn abandoned(&self) {
        while !self.connection.is_closed() {
            self.connection.ready().raised().await;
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
        if self.connection.is_closed() || !self.scope.permits_local(local.ip()) {
            return None;
        }
        let tunnel = if self.is_tls { Some(Tunnel::client(self.address.ip())?) } else { None };
        self.is_connected = true;
        self.engine.with(|node, now| node.handle_connected(now, self.connection.id(), local));
        Some(split(&self.engine, self.connection.clone(), tunnel, shutdown))
    }
}

impl Drop for Dial {
    fn drop(&mut self) {
        if !self.is_connected {
            self.engine.disconnect(&self.connection);
        }
    }
}

impl Inlet {
    /// The room to read into. It is never empty.
    pub fn room(&mut self) -> &mut [u8] {
        if self.wrapped.is_empty() { &mut self.buffer[self.end..] } else { &mut self.wrapped }
    }

    /// Takes the first `length` bytes of the room.
    pub fn received(&mut self, length: usize) {
        if length > 0
            && mem::take(&mut self.awaits_first_byte)
            && self.engine.with(|node, now| node.handle_first_byte(now, self.connection.id(), self.buffer[0]))
        {
            let Some(tunnel) = Tunnel::server() else { return self.engine.disconnect(&self.connection) };
            self.tunnel.get_or_init(|| tunnel);
            self.wrapped = self.buffer.clone();
        }
        if self.wrapped.is_empty() { self.pass_on(length) } else { self.pass_through_tunnel(length) }
    }

    fn pass_through_tunnel(&mut self, length: usize) {
        let shared = self.tunnel.clone();
        let Some(tunnel) = shared.get() else { return };
        let mut wrapped = mem::take(&mut self.wrapped);
        let mut rest = &wrapped[..length];
        while let length @ 1.. = tunnel.open(&mut rest, &mut self.buffer[self.end..]) {
            self.pass_on(length);
        }
        if tunnel.needs_writer() {
            self.connection.ready().raise();
        }
        // It grows with what gets through to the node, so a handshake alone earns no more room.
        wrapped.resize(self.buffer.len(), 0);
        self.wrapped = wrapped;
    }

    /// Gives the node the `length` new bytes in `buffer`.
    fn pass_on(&mut self, length: usize) {
        self.end += length;
        let was_full = self.end == self.buffer.len();
        self.start += self.engine.receive(self.connection.id(), &mut self.buffer[self.start..self.end]);

        let record = self.engine.record_size;
        if self.start == self.end || self.connection.is_closed() {
            (self.start, self.end) = (0, 0);
        } else if self.start + record > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full {
            self.buffer.resize((4 * self.buffer.len()).min(BATCH * record), 0);
        }
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.engine.disconnect(&self.connection);
    }
}

impl Outlet {
    /// Says what to do next.
    pub fn poll(&mut self) -> Step {
        let is_closed = self.connection.is_closed() || self.tunnel.get().is_some_and(Tunnel::has_ended);
        if self.filled == 0 && self.pending.is_none() && !is_closed {
            if self.buffer.is_empty() {
                self.buffer = self.engine.batches.take(BATCH * self.engine.record_size);
            }
            (self.filled, self.pending) = self.engine.transmit(self.connection.id(), &mut self.buffer, None);
        }
        if self.pending.is_some() {
            Step::Read
        } else if self.filled > 0 || self.tunnel.get().is_some_and(|tunnel| tunnel.has_own_bytes(is_closed)) {
            Step::Send
        } else {
            self.engine.batches.give(mem::take(&mut self.buffer));
            self.wrapped = Vec::new();
            if is_closed { Step::Close } else { Step::Wait }
        }
    }

    /// Reads content from disk, until a batch is ready to send.
    pub fn read(&mut self) {
        while let Some((read, storage)) = self.pending.take() {
            let message = &mut self.buffer[self.filled..];
            let result = storage.map(|storage| storage.read(read.offset, &mut message[read.gap.clone()]));
            let (filled, pending) = self.engine.transmit(self.connection.id(), message, Some((read, result)));
            self.filled += filled;
            self.pending = pending;
        }
    }

    /// Has one of the host's threads call [`read`](Self::read).
    pub async fn read_in_background(mut self) -> Self {
        let workers = self.engine.workers.clone();
        let read = move || {
            self.read();
            self
        };
        workers.run_short(read).await
    }

    /// The bytes to send, which count as sent from now on.
    pub fn take(&mut self) -> &[u8] {
        let bytes = &self.buffer[..mem::take(&mut self.filled)];
        let Some(tunnel) = self.tunnel.get() else { return bytes };
        tunnel.seal(bytes, &mut self.wrapped);
        &self.wrapped
    }

    /// Raised when [`poll`](Self::poll) has something new to say.
    pub fn signal(&self) -> &Signal {
        self.connection.ready()
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.engine.disconnect(&self.connection);
    }
}
