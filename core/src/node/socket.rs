//! What all connections have in common, and the calls that concern any of them.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::time::Duration;

use super::context::Context;
use super::{Action, ConnId, FAREWELL, Life, Listener, Node, Refused, Write};
use crate::Instant;
use crate::link::Frame;

pub(super) struct Socket {
    pub(super) conn: ConnId,
    pub(super) remote: SocketAddr,
    /// `None` until a dial has connected.
    pub(super) local: Option<SocketAddr>,
    pub(super) dialled: bool,
    pub(super) deadline: Instant,
    /// Bytes that go out as they are, ahead of any others.
    pub(super) outbox: Vec<u8>,
    /// Whether the driver has been told to poll, and has not yet found us empty.
    pub(super) signalled: bool,
    /// Whether the driver holds a [`Read`](super::Read).
    pub(super) reading: bool,
}

impl Socket {
    pub(super) fn dial(cx: &mut Context, conn: ConnId, remote: SocketAddr, timeout: Duration) -> Self {
        cx.act(Action::Dial { conn, address: remote });
        let deadline = cx.after(timeout);
        Self {
            conn,
            remote,
            local: None,
            dialled: true,
            deadline,
            outbox: Vec::new(),
            signalled: false,
            reading: false,
        }
    }

    fn accepted(cx: &mut Context, local: SocketAddr, remote: SocketAddr) -> Self {
        let (conn, deadline) = (ConnId(cx.next_serial()), cx.after(super::DIAL_TIMEOUT));
        let (local, remote) = (Some(canonical(local)), canonical(remote));
        Self { conn, remote, local, dialled: false, deadline, outbox: Vec::new(), signalled: false, reading: false }
    }

    pub(super) fn send(&mut self, cx: &mut Context, bytes: &[u8]) {
        self.outbox.extend_from_slice(bytes);
        self.signal(cx);
    }

    pub(super) fn signal(&mut self, cx: &mut Context) {
        if self.local.is_some() && !core::mem::replace(&mut self.signalled, true) {
            cx.act(Action::Transmit { conn: self.conn });
        }
    }
}

/// A dual-stack socket shows an IPv4 peer as a mapped IPv6 address.
pub(super) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// Moves as much as fits from the front of `queue` to `out`, and says how much that was.
pub(super) fn drain_into(queue: &mut Vec<u8>, out: &mut [u8]) -> usize {
    let length = queue.len().min(out.len());
    out[..length].copy_from_slice(&queue[..length]);
    queue.drain(..length);
    length
}

impl Node {
    /// A connection has come in. `None` means that the driver must close it.
    pub fn handle_accept(
        &mut self,
        now: Instant,
        listener: Listener,
        local: SocketAddr,
        remote: SocketAddr,
    ) -> Option<ConnId> {
        self.step(now, |node| {
            let is_served = match listener {
                Listener::Link => !node.groups.is_empty(),
                Listener::BitTorrent => !node.swarms.is_empty() && node.bridge.is_none(),
            };
            if !is_served || node.life != Life::Running {
                return None;
            }
            node.make_room_to_accept();
            let socket = Socket::accepted(&mut node.cx, local, remote);
            let conn = socket.conn;
            match listener {
                Listener::Link => node.accept_member(socket),
                Listener::BitTorrent => node.accept_stranger(socket),
            }
            Some(conn)
        })
    }

    /// An [`Action::Dial`] has connected.
    pub fn handle_connected(&mut self, now: Instant, conn: ConnId, local: SocketAddr) {
        self.step(now, |node| {
            let Some((socket, cx)) = node.socket(conn).filter(|(socket, _)| socket.local.is_none()) else { return };
            socket.local = Some(canonical(local));
            socket.signal(cx);
            node.start_handshake(conn);
        });
    }

    /// A connection has ended, or a dial has failed. No [`Action::Close`] follows.
    pub fn handle_closed(&mut self, now: Instant, conn: ConnId) {
        self.step(now, |node| {
            node.drop_member(conn);
            node.drop_stranger(conn);
        });
    }

    /// Takes bytes that have arrived, decrypting in place, and says how many it has used. The rest,
    /// always less than [`Limits::buffer_size`](super::Limits::buffer_size), must come again with
    /// what follows it.
    ///
    /// Content goes to `write`. The node requests only what its window has room for, so `write` can
    /// queue it without blocking.
    pub fn handle_stream(
        &mut self,
        now: Instant,
        conn: ConnId,
        bytes: &mut [u8],
        mut write: impl FnMut(Write, &[u8]),
    ) -> usize {
        self.step(now, |node| {
            let used = if node.members.contains_key(&conn) {
                node.read_member(conn, bytes, &mut write)
            } else {
                node.read_stranger(conn, bytes, &mut write)
            };
            let used = used.inspect_err(|reason| node.refuse(conn, *reason)).ok();
            used.filter(|_| node.socket(conn).is_some()).unwrap_or(bytes.len())
        })
    }

    pub(super) fn socket(&mut self, conn: ConnId) -> Option<(&mut Socket, &mut Context)> {
        let socket = match self.members.get_mut(&conn) {
            Some(member) => &mut member.socket,
            None => &mut self.strangers.get_mut(&conn)?.socket,
        };
        Some((socket, &mut self.cx))
    }

    pub(super) fn signal(&mut self, conn: ConnId) {
        if let Some((socket, cx)) = self.socket(conn) {
            socket.signal(cx);
        }
    }

    pub(super) fn close(&mut self, conn: ConnId) {
        if self.socket(conn).is_some() {
            self.cx.act(Action::Close { conn });
            self.drop_member(conn);
            self.drop_stranger(conn);
        }
    }

    pub(super) fn refuse(&mut self, conn: ConnId, reason: Refused) {
        if let Some((socket, cx)) = self.socket(conn) {
            debug!("refusing {:?}: {:?}", socket.remote, reason);
            cx.refuse(socket.remote, reason);
            self.close(conn);
        }
    }

    /// Closes a link once its goodbye has gone out, and anything else at once.
    pub(super) fn part(&mut self, conn: ConnId, leaving: bool) {
        self.send_frame(conn, &Frame::Goodbye { leaving });
        match self.members.get_mut(&conn).filter(|member| member.link().is_some()) {
            Some(member) if member.parting => {}
            Some(member) => {
                member.parting = true;
                member.socket.deadline = self.cx.after(FAREWELL);
            }
            None => self.close(conn),
        }
    }

    /// One address that floods us with idle connections loses only its own.
    fn make_room_to_accept(&mut self) {
        let members = self.members.values().filter(|member| member.link().is_none()).map(|member| &member.socket);
        let strangers = self.strangers.values().filter(|stranger| stranger.is_greeting()).map(|it| &it.socket);
        let unproved = members.chain(strangers).filter(|socket| !socket.dialled);
        if unproved.clone().count() < self.cx.config.limits.unauthenticated {
            return;
        }
        let mut by_address = BTreeMap::<IpAddr, (usize, ConnId)>::new();
        for socket in unproved {
            let (count, oldest) = by_address.entry(socket.remote.ip()).or_insert((0, socket.conn));
            (*count, *oldest) = (*count + 1, socket.conn.min(*oldest));
        }
        if let Some(&(_, conn)) = by_address.values().max_by_key(|(count, oldest)| (*count, !oldest.0)) {
            self.refuse(conn, Refused::Limit("unauthenticated"));
        }
    }
}
