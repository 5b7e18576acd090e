//! What every connection has: two addresses, a deadline, and its turn with the driver.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::net::{IpAddr, SocketAddr};
use core::time::Duration;

use super::context::Context;
use super::timers::Timer;
use super::{Action, ConnId, Transmit};

/// For connecting and the handshake. A LAN needs milliseconds, a busy machine much more.
pub const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Socket {
    conn: ConnId,
    remote: SocketAddr,
    /// `None` until a dial has connected.
    local: Option<SocketAddr>,
    is_dialled: bool,
    /// Bytes that go out as they are, ahead of any others.
    outbox: Vec<u8>,
    /// Whether the driver has been told to poll, and has not yet found us empty.
    is_signalled: bool,
    /// Whether the driver holds a [`Read`](super::Read).
    is_reading: bool,
}

impl Socket {
    pub fn dial(cx: &mut Context, conn: ConnId, remote: SocketAddr, timeout: Duration) -> Self {
        cx.act(Action::Dial { conn, address: remote });
        Self::dialled(cx, conn, remote, timeout)
    }

    /// For a dial that the driver has been asked for.
    pub fn dialled(cx: &mut Context, conn: ConnId, remote: SocketAddr, timeout: Duration) -> Self {
        cx.wake_in(Timer::Socket(conn), timeout);
        Self::new(conn, remote, None)
    }

    pub fn accepted(cx: &mut Context, local: SocketAddr, remote: SocketAddr) -> Self {
        let conn = ConnId(cx.serial());
        cx.wake_in(Timer::Socket(conn), DIAL_TIMEOUT);
        Self::new(conn, canonical(remote), Some(canonical(local)))
    }

    pub fn conn(&self) -> ConnId {
        self.conn
    }

    pub fn remote(&self) -> SocketAddr {
        self.remote
    }

    pub fn local(&self) -> Option<SocketAddr> {
        self.local
    }

    pub fn is_dialled(&self) -> bool {
        self.is_dialled
    }

    /// False if it was connected already.
    pub fn handle_connected(&mut self, cx: &mut Context, local: SocketAddr) -> bool {
        let is_new = self.local.is_none();
        self.local.get_or_insert(canonical(local));
        self.signal(cx);
        is_new
    }

    pub fn send(&mut self, cx: &mut Context, bytes: &[u8]) {
        self.outbox.extend_from_slice(bytes);
        self.signal(cx);
    }

    /// Has the driver poll for bytes to send.
    pub fn signal(&mut self, cx: &mut Context) {
        if self.local.is_some() && !core::mem::replace(&mut self.is_signalled, true) {
            cx.act(Action::Transmit { conn: self.conn });
        }
    }

    /// Whether its owner may send something now.
    pub fn is_clear(&self) -> bool {
        self.local.is_some() && !self.is_reading && self.outbox.is_empty()
    }

    /// Ends a poll with what its owner has to send, or else with the socket's own bytes.
    pub fn poll_transmit(&mut self, owners: Option<Transmit>, buffer: &mut [u8]) -> Option<Transmit> {
        let has_own = self.local.is_some() && !self.is_reading && !self.outbox.is_empty();
        let transmit = owners.or_else(|| has_own.then(|| Transmit::Bytes(drain_into(&mut self.outbox, buffer))));
        self.is_signalled &= transmit.is_some();
        self.is_reading |= matches!(transmit, Some(Transmit::Read(_)));
        transmit
    }

    pub fn handle_read(&mut self, cx: &mut Context) {
        self.is_reading = false;
        self.signal(cx);
    }

    fn new(conn: ConnId, remote: SocketAddr, local: Option<SocketAddr>) -> Self {
        let is_dialled = local.is_none();
        Self { conn, remote, local, is_dialled, outbox: Vec::new(), is_signalled: false, is_reading: false }
    }
}

/// Which of the sockets that have proved nothing must make room for one more: the oldest of the
/// address that has the most. So one address that floods us loses only its own.
pub fn crowded_out<'a>(unproved: impl Iterator<Item = &'a Socket>, limit: usize) -> Option<ConnId> {
    let mut by_address = BTreeMap::<IpAddr, (usize, Reverse<ConnId>)>::new();
    for socket in unproved.filter(|socket| !socket.is_dialled) {
        let (count, oldest) = by_address.entry(socket.remote.ip()).or_insert((0, Reverse(socket.conn)));
        *count += 1;
        *oldest = Reverse(socket.conn).max(*oldest);
    }
    let total: usize = by_address.values().map(|(count, _)| count).sum();
    by_address.into_values().max().filter(|_| total >= limit).map(|(_, Reverse(conn))| conn)
}

/// A dual-stack socket shows an IPv4 peer as a mapped IPv6 address.
pub fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// Moves as much as fits from the front of `queue` to `out`, and says how much that was.
pub fn drain_into(queue: &mut Vec<u8>, out: &mut [u8]) -> usize {
    let length = queue.len().min(out.len());
    out[..length].copy_from_slice(&queue[..length]);
    queue.drain(..length);
    length
}
