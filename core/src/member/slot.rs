//! The room for one socket, and its life: free, dialling, linked, parting, closing, and free again.
//! A slot is free only once the driver has been told to close, so a driver needs one socket for each.

use core::net::SocketAddr;
use core::time::Duration;

use super::action::{Action, Offence};
use super::channel::Channel;
use super::content::Content;
use super::link::Link;
use super::storage::Storage;
use crate::link::{Aead, ChaCha20Poly1305, Connection};
use crate::{ConnId, Instant};

/// For connecting and the handshake, which takes a microcontroller up to a second.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// A link that has been of no use for this long gives way to another, or closes if it has no channel.
pub(super) const IDLE: Duration = Duration::from_secs(2);
/// How long a goodbye may take to go out.
const FAREWELL: Duration = Duration::from_millis(100);

/// The memory for one link of a [`Member`](super::Member).
pub struct Slot<A = ChaCha20Poly1305> {
    conn: ConnId,
    state: State<A>,
    /// The nonce of the member that it was dialled for, if that is known.
    called: Option<u64>,
    /// When the dial, the handshake or the goodbye must have ended.
    deadline: Instant,
    /// Whether the driver has the action that this state calls for.
    is_signalled: bool,
}

#[allow(clippy::large_enum_variant, reason = "there is no allocator to box it with")]
// A free slot is then all zeros, so that a static array of them costs no flash.
#[repr(u8)]
enum State<A> {
    Free,
    Dialling(SocketAddr),
    Linked { link: Link<A>, is_parting: bool },
    Closing,
}

impl<A> Slot<A> {
    /// A slot that is not in use.
    pub const EMPTY: Self = Self {
        conn: ConnId::from_u64(0),
        state: State::Free,
        called: None,
        deadline: Instant::ZERO,
        is_signalled: false,
    };
}

impl<A: Aead> Slot<A> {
    pub(super) fn dial(&mut self, now: Instant, conn: ConnId, address: SocketAddr, nonce: Option<u64>) {
        self.conn = conn;
        self.called = nonce;
        self.state = State::Dialling(address);
        self.deadline = now + DIAL_TIMEOUT;
        self.is_signalled = false;
    }

    pub(super) fn connect(&mut self, now: Instant, conn: ConnId, remote: SocketAddr, connection: Connection<A>) {
        self.called.take_if(|_| self.conn != conn);
        self.conn = conn;
        self.state = State::Linked { link: Link::new(now, connection, remote), is_parting: false };
        self.deadline = now + DIAL_TIMEOUT;
        self.is_signalled = false;
    }

    /// Closes once a goodbye has gone out.
    pub(super) fn part(&mut self, now: Instant, offence: Option<Offence>, leaving: bool) {
        match &mut self.state {
            State::Linked { is_parting: true, .. } => {}
            State::Linked { link, is_parting } if link.terms().is_some() => {
                link.say_goodbye(offence, leaving);
                *is_parting = true;
                self.deadline = now + FAREWELL;
            }
            _ => self.close(),
        }
    }

    pub(super) fn close(&mut self) {
        self.state = match self.state {
            State::Dialling(_) if !self.is_signalled => State::Free,
            State::Free => State::Free,
            _ => State::Closing,
        };
    }

    /// The driver's socket has gone.
    pub(super) fn clear(&mut self) {
        self.state = State::Free;
    }

    pub(super) fn poll_action(&mut self, content: &Content<'_, impl Storage>) -> Option<Action> {
        let action = match &self.state {
            State::Closing => {
                self.state = State::Free;
                return Some(Action::Close { conn: self.conn });
            }
            _ if self.is_signalled => return None,
            State::Dialling(address) => Action::Dial { conn: self.conn, address: *address },
            State::Linked { link, .. } if link.wants_to_send(content) => Action::Transmit { conn: self.conn },
            _ => return None,
        };
        self.is_signalled = true;
        Some(action)
    }

    /// Polls the link, even while it parts.
    pub(super) fn poll_transmit(&mut self, poll: impl FnOnce(&mut Link<A>) -> Option<usize>) -> Option<usize> {
        let State::Linked { link, is_parting } = &mut self.state else { return None };
        let length = poll(link);
        self.is_signalled &= length.is_some();
        if length.is_none() && *is_parting {
            self.close();
        }
        length
    }

    pub(super) fn has_task(&self) -> bool {
        self.channel().and_then(Channel::task).is_some()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        match (&self.state, self.link().filter(|link| link.is_proved())) {
            (State::Free | State::Closing, _) => None,
            (_, None) => Some(self.deadline),
            (_, Some(link)) => match link.channel() {
                Some(channel) => channel.task().map(|task| task.deadline()),
                None => Some(link.active() + IDLE),
            },
        }
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self.state, State::Free)
    }

    /// Whether it is about to be free.
    pub(super) fn is_ending(&self) -> bool {
        matches!(self.state, State::Closing | State::Linked { is_parting: true, .. })
    }

    pub(super) fn holds(&self, conn: ConnId) -> bool {
        self.conn == conn && !self.is_free()
    }

    /// Whether the dial or the handshake of an answer to this member is under way.
    pub(super) fn is_calling(&self, nonce: u64) -> bool {
        let is_pending = self.dialling().is_some() || self.link().is_some_and(|link| link.terms().is_none());
        is_pending && self.called == Some(nonce)
    }

    pub(super) fn dialling(&self) -> Option<SocketAddr> {
        if let State::Dialling(address) = self.state { Some(address) } else { None }
    }

    /// Its link, unless that is parting.
    pub(super) fn link(&self) -> Option<&Link<A>> {
        if let State::Linked { link, is_parting: false } = &self.state { Some(link) } else { None }
    }

    pub(super) fn link_mut(&mut self) -> Option<&mut Link<A>> {
        if let State::Linked { link, is_parting: false } = &mut self.state { Some(link) } else { None }
    }

    pub(super) fn channel(&self) -> Option<&Channel> {
        self.link()?.channel()
    }

    pub(super) fn channel_mut(&mut self) -> Option<&mut Channel> {
        self.link_mut()?.channel_mut()
    }
}
