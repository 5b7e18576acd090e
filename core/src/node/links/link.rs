//! One link, from the dial on: its socket, its [`Connection`], and the frames that wait to go out.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::ways::Way;
use crate::kad::Contact;
use crate::link::{
    self, Aead, Ciphers, Connection, Frame, Frames, Hello, Identity, MIN_RECORD, RECORD_OVERHEAD, Received, Record,
    Terms,
};
use crate::node::context::Context;
use crate::node::groups::GroupNumber;
use crate::node::notice::Notice;
use crate::node::socket::Socket;
use crate::node::timers::Timer;
use crate::node::{ConnId, Refused};
use crate::pool::Purpose;
use crate::{Id, Instant};

/// After this much silence a link is pinged.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
/// A Ping may queue behind a socket buffer full of blocks.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a goodbye may take to go out.
const FAREWELL: Duration = Duration::from_millis(100);

/// Why we dialled, and the group whose key opens the handshake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dial {
    pub group: GroupNumber,
    pub cause: Cause,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// We want this node.
    Contact(Id),
    /// The node with this nonce has announced itself.
    Answer(u64),
    /// We want to get to know the group through whoever is there.
    Introduction,
}

pub struct Link {
    socket: Socket,
    way: Way,
    /// `None` until the socket has connected.
    connection: Option<Connection<Box<dyn Aead + Send>>>,
    /// Kept until the far end has proved a group.
    dial: Option<Dial>,
    /// Whole frames that wait to be sealed.
    frames: Vec<u8>,
    /// Frames that wait until the far end has proved their group.
    held: Vec<(GroupNumber, Vec<u8>)>,
    /// When the handshake ended, and when the last record came.
    since: Instant,
    heard: Instant,
    is_pinged: bool,
    /// Whether it closes once its frames are out.
    is_parting: bool,
}

impl Link {
    pub fn new(socket: Socket, way: Way, dial: Option<Dial>) -> Self {
        let (frames, held, since, heard) = Default::default();
        Self { socket, way, connection: None, dial, frames, held, since, heard, is_pinged: false, is_parting: false }
    }

    pub fn conn(&self) -> ConnId {
        self.socket.conn()
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    pub fn socket_mut(&mut self) -> &mut Socket {
        &mut self.socket
    }

    pub fn dial(&self) -> Option<Dial> {
        self.dial
    }

    /// The dial, while its handshake has not ended.
    pub fn pending_dial(&self) -> Option<Dial> {
        self.dial.filter(|_| self.terms().is_none())
    }

    pub fn way(&self) -> Way {
        self.way
    }

    /// True if this is an accepted link, and that byte opens TLS around it.
    pub fn handle_first_byte(&mut self, cx: &Context, byte: u8) -> bool {
        let is_tls = !self.socket.is_dialled() && self.terms().is_none() && Way::accepted(cx, byte) == Way::Tls;
        if is_tls {
            self.way = Way::Tls;
        }
        is_tls
    }

    /// `None` until the handshake has ended.
    pub fn terms(&self) -> Option<&Terms> {
        self.connection.as_ref()?.terms()
    }

    /// The far end, once its key is proved. A port of zero means that it accepts no links.
    pub fn contact(&self) -> Option<Contact> {
        self.terms().map(|terms| Contact { id: terms.peer, address: self.address() })
    }

    /// Where the far end accepts links.
    pub fn address(&self) -> SocketAddr {
        let mut address = self.socket.remote();
        if let Some(terms) = self.terms().filter(|_| !self.socket.is_dialled()) {
            address.set_port(terms.hello.port);
        }
        address
    }

    /// Who is at the far end or is expected there, while the link is of any use.
    pub fn peer(&self) -> Option<Id> {
        match (self.terms(), self.dial) {
            _ if self.is_parting => None,
            (Some(terms), _) => Some(terms.peer),
            (None, Some(Dial { cause: Cause::Contact(id), .. })) => Some(id),
            (None, _) => None,
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = GroupNumber> + use<> {
        self.connection.as_ref().filter(|_| !self.is_parting).map(Connection::groups).into_iter().flatten()
    }

    pub fn has_proved(&self, group: GroupNumber) -> bool {
        self.groups().any(|proved| proved == group)
    }

    pub fn heard(&self) -> Instant {
        self.heard
    }

    /// The bytes of frames that wait to go out.
    pub fn backlog(&self) -> usize {
        self.frames.len()
    }

    /// The group and the nonce of the announcement that it answers, while it has not connected.
    pub fn unconnected_answer(&self) -> Option<(GroupNumber, u64)> {
        match self.dial {
            Some(Dial { group, cause: Cause::Answer(nonce), .. }) if self.connection.is_none() => Some((group, nonce)),
            _ => None,
        }
    }

    /// Whether to keep this link and close one to the same peer that has just come up.
    pub fn outlasts(&self, now: Instant, newer: &Terms) -> bool {
        self.terms().is_some_and(|terms| terms.outlasts(newer, now - self.since))
    }

    /// Starts the handshake on a connected socket. False if we have left the group that it was for.
    pub fn start(&mut self, cx: &mut Context, identity: &Identity, nonce: u64) -> bool {
        let mut hello = Hello::new(nonce, cx.config().port);
        hello.max_record = (cx.limits().buffer_size() - RECORD_OVERHEAD) as u32;
        hello.inquiries = true;
        let (ephemeral, ciphers) = (cx.random_bytes(), Ciphers::boxed(cx.config().aes));
        self.connection = match self.dial {
            None => Some(Connection::responder(identity, hello, ephemeral, ciphers)),
            Some(dial) => (cx.groups().keys().find(|(group, _)| *group == dial.group))
                .map(|(_, keys)| Connection::initiator(identity, keys, hello, ephemeral, ciphers)),
        };
        self.send_handshake(cx);
        self.connection.is_some()
    }

    /// Takes one handshake message or one record.
    pub fn receive<'a>(&mut self, cx: &mut Context, bytes: &'a mut [u8]) -> Result<(usize, Received<'a>), link::Error> {
        if self.is_parting {
            return Ok((bytes.len(), Received::Incomplete));
        }
        let connection = self.connection.as_mut().ok_or(link::Error::NotHandshake)?;
        let (used, received) = connection.handle_bytes(bytes, cx.groups().keys())?;
        match received {
            Received::Incomplete => return Ok((used, received)),
            Received::Record(_) => self.is_pinged = false,
            Received::Greeting | Received::Established(_) => {
                self.since = cx.now();
                if self.send_handshake(cx) {
                    cx.notice(Notice::Handshaking);
                }
                self.socket.signal(cx);
            }
        }
        self.heard = cx.now();
        Ok((used, received))
    }

    /// The next frame of a record, apart from those that are the link's own business.
    pub fn poll_frame<'a>(
        &mut self,
        cx: &mut Context,
        frames: &mut Frames<'a>,
    ) -> Result<Option<Frame<'a>>, link::Error> {
        while let Some(connection) = self.connection.as_mut().filter(|_| !self.is_parting) {
            match connection.poll_event(frames, cx.groups().keys())? {
                None => break,
                Some(link::Event::Frame(frame)) => return Ok(Some(frame)),
                Some(link::Event::Forbidden { channel }) => self.send(cx, &Frame::Close { channel }),
                Some(link::Event::Proved { group }) => {
                    let is_introduction = self.dial.take().is_some_and(|dial| dial.cause == Cause::Introduction);
                    let held = core::mem::take(&mut self.held);
                    held.into_iter().for_each(|(group, frame)| _ = self.send_when_proved(cx, group, frame));
                    self.socket.signal(cx);
                    cx.notice(Notice::Proved { conn: self.conn(), group, is_introduction });
                }
            }
        }
        Ok(None)
    }

    /// False if the link must close.
    pub fn handle_timeout(&mut self, cx: &mut Context) -> bool {
        if self.groups().next().is_none() || self.is_pinged {
            return false;
        }
        let silence = cx.now() - self.heard;
        self.is_pinged = silence >= KEEP_ALIVE;
        if self.is_pinged {
            cx.notice(Notice::Doubted(self.conn()));
        }
        cx.wake_in(Timer::Socket(self.conn()), if self.is_pinged { PING_TIMEOUT } else { KEEP_ALIVE - silence });
        true
    }

    pub fn prove(&mut self, cx: &mut Context, group: GroupNumber) {
        if let Some(connection) = &mut self.connection {
            connection.prove(group);
            self.socket.signal(cx);
        }
    }

    pub fn next_channel(&mut self) -> Option<u32> {
        self.connection.as_mut()?.next_channel()
    }

    pub fn send(&mut self, cx: &mut Context, frame: &Frame<'_>) {
        let mut buffer = [0; MIN_RECORD];
        if let Some(length) = frame.encode(&mut buffer) {
            self.queue(cx, &buffer[..length]);
        }
    }

    /// Sends a frame that names `group` as soon as the far end has proved it. False if too many wait.
    pub fn send_in(&mut self, cx: &mut Context, group: GroupNumber, frame: &Frame<'_>) -> bool {
        let mut buffer = [0; MIN_RECORD];
        frame.encode(&mut buffer).is_some_and(|length| self.send_when_proved(cx, group, buffer[..length].to_vec()))
    }

    /// Drops the waiting frames of one group, or of all.
    pub fn drop_held(&mut self, only: Option<GroupNumber>) {
        self.held.retain(|(group, _)| only.is_some_and(|only| only != *group));
    }

    /// Takes over the embedder's messages from a duplicate. Requests are made again by themselves.
    pub fn inherit(&mut self, cx: &mut Context, duplicate: Self) {
        for (group, frame) in duplicate.held {
            if let Some(Ok(Frame::Custom { .. })) = Frames::new(&frame).next() {
                self.send_when_proved(cx, group, frame);
            }
        }
    }

    /// Says goodbye. False if the link is not up, and must simply close.
    pub fn part(&mut self, cx: &mut Context, leaving: bool) -> bool {
        self.send(cx, &Frame::Goodbye { leaving });
        if !core::mem::replace(&mut self.is_parting, true) {
            cx.wake_in(Timer::Socket(self.conn()), FAREWELL);
        }
        self.terms().is_some()
    }

    pub fn has_parted(&self) -> bool {
        self.is_parting && self.frames.is_empty()
    }

    /// Starts a record with the frames that wait, and says whether channels may add to it. Their
    /// bytes must not overtake the frames that open them.
    pub fn start_record<'a>(&mut self, cx: &Context, buffer: &'a mut [u8]) -> Option<(Record<'a>, bool)> {
        let connection = self.connection.as_mut().filter(|_| self.socket.is_clear())?;
        let mut record = connection.start_record(buffer, cx.groups().keys())?;
        self.frames.drain(..record.push_encoded(&self.frames));
        if self.frames.is_empty() {
            // An object's body may have passed through.
            self.frames.shrink_to(8 * MIN_RECORD);
        }
        Some((record, self.frames.is_empty() && !self.is_parting))
    }

    pub fn seal(&mut self, buffer: &mut [u8], length: usize) -> Option<usize> {
        self.connection.as_mut()?.seal(buffer, length).ok()
    }

    fn send_handshake(&mut self, cx: &mut Context) -> bool {
        let message = self.connection.as_mut().and_then(Connection::poll_handshake);
        message.map(|message| self.socket.send(cx, &message)).is_some()
    }

    fn send_when_proved(&mut self, cx: &mut Context, group: GroupNumber, frame: Vec<u8>) -> bool {
        if self.has_proved(group) {
            self.queue(cx, &frame);
        } else if self.held.len() * MIN_RECORD < cx.limits().backlog {
            self.held.push((group, frame));
        } else {
            return false;
        }
        true
    }

    fn queue(&mut self, cx: &mut Context, frame: &[u8]) {
        if self.frames.len() > cx.limits().backlog {
            cx.notice(Notice::Refuse(self.conn(), Refused::Limit("backlog")));
        } else if self.terms().is_some() && !self.is_parting {
            self.frames.extend_from_slice(frame);
            self.socket.signal(cx);
        }
    }
}
