//! One link, from the end of the dial: its frames, and its one channel.

use core::net::SocketAddr;
use core::time::Duration;

use heapless::Vec;

use super::action::{Events, Offence};
use super::channel::{Channel, Fault};
use super::content::Content;
use super::rpc::{self, Knowledge, Replies};
use super::storage::Storage;
use crate::kad::Contact;
use crate::link::{self, Aead, Connection, Frame, Frames, Received, Role, Terms};
use crate::{GroupKeys, Id, Instant};

/// Our number for our one group.
const GROUP: u8 = 0;
/// Room for the frames that open and close channels.
const MAX_FRAMES: usize = 256;
/// So that complaints cannot keep us hashing.
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Link<A> {
    connection: Connection<A>,
    remote: SocketAddr,
    /// Whole frames that wait to be sealed.
    frames: Vec<u8, MAX_FRAMES>,
    replies: Replies,
    channel: State,
    /// When the handshake ended.
    since: Instant,
    /// When it was last of use, apart from its channel.
    used: Instant,
    recheck_at: Instant,
}

#[allow(clippy::large_enum_variant, reason = "there is no allocator to box it with")]
enum State {
    /// We have not asked for the content, or the channel has closed for a reason of ours.
    Unasked,
    /// Our Open with this number waits for its answer.
    Asked(u32),
    Open(u32, Channel),
    /// The peer has declined or closed the channel.
    Declined,
}

impl<A: Aead> Link<A> {
    pub(super) fn new(now: Instant, connection: Connection<A>, remote: SocketAddr) -> Self {
        Self {
            connection,
            remote,
            frames: Vec::new(),
            replies: Replies::default(),
            channel: State::Unasked,
            since: now,
            used: now,
            recheck_at: now,
        }
    }

    /// Takes one handshake message or record, and gives its length.
    pub(super) fn read<'a>(
        &mut self,
        now: Instant,
        bytes: &'a mut [u8],
        keys: &GroupKeys,
    ) -> Result<(usize, Received<'a>), Fault> {
        let (used, received) = self.connection.handle_bytes(bytes, [(GROUP, keys)]).map_err(|_| Fault::Useless)?;
        if let Received::Established(_) = received {
            self.since = now;
        }
        Ok((used, received))
    }

    pub(super) fn handle_record(
        &mut self,
        now: Instant,
        mut frames: Frames<'_>,
        keys: &GroupKeys,
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Result<(), Fault> {
        while let Some(event) = self.connection.poll_event(&mut frames, [(GROUP, keys)]).map_err(|_| Fault::Useless)? {
            match event {
                link::Event::Proved { .. } => self.used = now,
                link::Event::Forbidden { channel } => self.decline(channel),
                link::Event::Frame(frame) => self.handle_frame(now, frame, content, events)?,
            }
        }
        Ok(())
    }

    /// Opens or closes the channel, as the content now calls for.
    pub(super) fn review(&mut self, now: Instant, content: &Content<'_, impl Storage>) {
        if let State::Open(_, channel) = &self.channel {
            let have_nothing_to_say = content.is_complete() && channel.peer_is_done();
            // A whole node that has finished will send no more Haves that could show us the rest.
            if have_nothing_to_say || !content.is_open() || (channel.peer_is_done() && channel.may_have_more(content)) {
                self.close_channel(now);
            }
        }
        if matches!(self.channel, State::Unasked)
            && content.is_wanted()
            && self.is_proved()
            && self.has_room()
            && let Some(channel) = self.connection.next_channel()
        {
            let (length, piece_length) = content.stated_layout();
            self.send(&Frame::Open { channel, group: GROUP, content: content.id(), length, piece_length });
            self.channel = State::Asked(channel);
            self.used = now;
        }
    }

    /// The next review opens another, if the content is still wanted.
    pub(super) fn close_channel(&mut self, now: Instant) {
        if let State::Asked(channel) | State::Open(channel, _) = self.channel {
            self.send(&Frame::Close { channel });
        }
        self.channel = State::Unasked;
        self.used = now;
    }

    /// The peer is searching. It may hold something new, or have lost this link, which a Ping will
    /// bring to light.
    pub(super) fn handle_seek(&mut self) {
        if matches!(self.channel, State::Declined) {
            self.channel = State::Unasked;
        }
        if self.is_proved() && self.has_room() {
            self.send(&Frame::Rpc { group: GROUP, message: &rpc::ping() });
        }
    }

    /// Queues the last frames. A peer that has sent a wrong piece is told, so that it can check.
    pub(super) fn say_goodbye(&mut self, offence: Option<Offence>, leaving: bool) {
        if let (Some(Offence::BadPiece(piece)), &State::Open(channel, _)) = (offence, &self.channel) {
            self.send(&Frame::BadPiece { channel, piece });
        }
        self.send(&Frame::Goodbye { leaving });
        self.channel = State::Declined;
    }

    /// Puts one handshake message or record in `buffer`. Control frames go first, then a reply, then
    /// the peer wire.
    pub(super) fn poll_transmit(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
        keys: &GroupKeys,
        known: Knowledge<impl Iterator<Item = Contact>>,
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Option<usize> {
        if let Some(message) = self.connection.poll_handshake() {
            buffer.get_mut(..message.len())?.copy_from_slice(&message);
            return Some(message.len());
        }
        let mut record = self.connection.start_record(buffer, [(GROUP, keys)])?;
        // Our few frames always fit, so a channel's bytes cannot overtake the frame that opens it.
        self.frames.drain(..record.push_encoded(&self.frames));
        if !self.replies.is_empty() {
            self.replies.write(&mut record, GROUP, known);
        }
        if let State::Open(number, channel) = &mut self.channel {
            record.push_data(*number, |room| channel.poll_transmit(now, room, content, events));
        }
        let length = Some(record.len()).filter(|&length| length > 0)?;
        self.connection.seal(buffer, length).ok()
    }

    pub(super) fn wants_to_send(&self, content: &Content<'_, impl Storage>) -> bool {
        self.connection.wants_to_send()
            || !self.frames.is_empty()
            || !self.replies.is_empty()
            || self.channel().is_some_and(|channel| channel.wants_to_send(content))
    }

    pub(super) fn terms(&self) -> Option<&Terms> {
        self.connection.terms()
    }

    pub(super) fn is_proved(&self) -> bool {
        self.connection.has_proved(GROUP)
    }

    /// The far end and where it accepts links, once it has proved the group.
    pub(super) fn contact(&self) -> Option<Contact> {
        let (terms, mut address) = (self.terms().filter(|_| self.is_proved())?, self.remote);
        if terms.role == Role::Responder {
            address.set_port(terms.hello.port);
        }
        Some(Contact { id: terms.peer, address })
    }

    pub(super) fn since(&self) -> Instant {
        self.since
    }

    /// When it was last of use to either end.
    pub(super) fn active(&self) -> Instant {
        self.channel().map_or(self.used, Channel::active)
    }

    pub(super) fn channel(&self) -> Option<&Channel> {
        if let State::Open(_, channel) = &self.channel { Some(channel) } else { None }
    }

    pub(super) fn channel_mut(&mut self) -> Option<&mut Channel> {
        if let State::Open(_, channel) = &mut self.channel { Some(channel) } else { None }
    }

    fn handle_frame(
        &mut self,
        now: Instant,
        frame: Frame<'_>,
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Result<(), Fault> {
        match (frame, &mut self.channel) {
            (Frame::Data { channel: number, bytes }, State::Open(ours, channel)) if number == *ours => {
                channel.handle_bytes(now, bytes, content, events)?;
            }
            (Frame::BadPiece { channel, piece }, State::Open(ours, _))
                if channel == *ours && self.recheck_at <= now =>
            {
                self.recheck_at = now + RECHECK_PAUSE;
                content.recheck(piece, events);
            }
            (Frame::Accept { channel, .. }, State::Asked(ours)) if channel == *ours => {
                self.channel = State::Open(channel, Channel::new(now, content));
            }
            (Frame::Close { channel }, State::Asked(ours) | State::Open(ours, _)) if channel == *ours => {
                self.channel = State::Declined;
                self.used = now;
            }
            (Frame::Open { channel, content: id, .. }, _) => self.handle_open(now, channel, id, content),
            (Frame::Rpc { message, .. }, _) => {
                self.used = now;
                self.replies.handle_message(message).map_err(|_| Fault::Useless)?;
            }
            (Frame::Goodbye { .. }, _) => return Err(Fault::Useless),
            _ => {}
        }
        Ok(())
    }

    fn handle_open(&mut self, now: Instant, channel: u32, id: Id, content: &Content<'_, impl Storage>) {
        let is_free = match self.channel {
            State::Unasked | State::Declined => true,
            State::Asked(_) => self.terms().is_some_and(Terms::gives_way),
            State::Open(..) => false,
        };
        if !(is_free && content.is_open() && content.id() == id && self.frames.len() < MAX_FRAMES * 3 / 4) {
            return self.decline(channel);
        }
        let (length, piece_length) = content.stated_layout();
        self.send(&Frame::Accept { channel, length, piece_length });
        self.channel = State::Open(channel, Channel::new(now, content));
    }

    /// A node with many downloads opens many channels at once. Those that find no room get no answer,
    /// which comes to the same.
    fn decline(&mut self, channel: u32) {
        if self.has_room() {
            self.send(&Frame::Close { channel });
        }
    }

    /// The rest of the room is kept for the frames that accept and end our channel.
    fn has_room(&self) -> bool {
        self.frames.len() < MAX_FRAMES / 2
    }

    fn send(&mut self, frame: &Frame<'_>) {
        let mut buffer = [0; 48];
        if let Some(length) = frame.encode(&mut buffer).filter(|_| self.terms().is_some()) {
            _ = self.frames.extend_from_slice(&buffer[..length]);
        }
    }
}
