//! Our end of one link, on a blocking socket. It answers Kademlia by itself, and has one channel.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use lanfirst_core::bt::{self, Block, Decoder, Message};
use lanfirst_core::kad::{self, Body};
use lanfirst_core::link::{
    self, Ciphers, Connection, DATA_HEADER, Event, Frame, Hello, Identity, MAX_RECORD, RECORD_OVERHEAD, Received,
};
use lanfirst_core::{Few, GroupKeys, Id};

/// Far more than a program has reason to send between two of our looks.
const MAX_HEARD: usize = 10_000;

pub(super) struct Member {
    stream: TcpStream,
    connection: Connection,
    keys: GroupKeys,
    patience: Duration,
    inbox: Vec<u8>,
    heard: VecDeque<Heard>,
    channel: u32,
    decoder: Decoder,
    /// The parts so far of a block or an extension message.
    payload: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Heard {
    Greeting,
    Established,
    Proved,
    Pong(u64),
    Open(Id),
    Accept,
    Close,
    BadPiece,
    Interested,
    Unchoke,
    Request(Block),
    Reject,
    Piece(Block, Vec<u8>),
    Extended(u8, Vec<u8>),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Trouble {
    #[error("nothing came")]
    Silence,
    #[error("it took no more bytes")]
    Full,
    #[error("it left the connection open")]
    StaysOpen,
    #[error("it closed the connection")]
    Closed,
    #[error("it broke the link: {0}")]
    Link(#[from] link::Error),
    #[error("it broke the peer wire: {0}")]
    Wire(#[from] bt::Violation),
    #[error("it sent messages without end")]
    Flood,
}

impl Member {
    /// A member of its own, which accepts no links, so that the program never dials it back.
    pub(super) fn initiator(stream: TcpStream, keys: &GroupKeys, patience: Duration) -> Result<Self, Trouble> {
        let (identity, hello) = (Identity::new(random()), hello(0));
        let connection = Connection::initiator(&identity, keys, hello, random(), Ciphers::PORTABLE);
        let mut member = Self::new(stream, connection, keys, patience)?;
        member.flush().map(|()| member)
    }

    pub(super) fn responder(
        stream: TcpStream,
        identity: &Identity,
        keys: &GroupKeys,
        patience: Duration,
    ) -> Result<Self, Trouble> {
        let hello = hello(stream.local_addr().map_err(trouble)?.port());
        Self::new(stream, Connection::responder(identity, hello, random(), Ciphers::PORTABLE), keys, patience)
    }

    /// The far end's nonce, which follows from its seed alone.
    pub(super) fn nonce(&self) -> Option<u64> {
        self.connection.terms().map(|terms| terms.hello.nonce)
    }

    pub(super) fn max_record(&self) -> usize {
        self.connection.terms().map_or(0, |terms| terms.max_record)
    }

    pub(super) fn channel(&self) -> u32 {
        self.channel
    }

    /// One record, which must be written before any other.
    pub(super) fn seal(&mut self, frames: &[Frame<'_>]) -> Result<Vec<u8>, Trouble> {
        let mut buffer = vec![0; self.max_record() + RECORD_OVERHEAD];
        let mut record = self.connection.start_record(&mut buffer, [(0, &self.keys)]).ok_or(link::Error::NoKeys)?;
        if !frames.iter().all(|frame| record.push(frame)) {
            return Err(link::Error::NoRoom.into());
        }
        let length = record.len();
        let length = self.connection.seal(&mut buffer, length)?;
        buffer.truncate(length);
        Ok(buffer)
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), Trouble> {
        self.stream
            .write_all(bytes)
            .map_err(|error| if trouble(error) == Trouble::Silence { Trouble::Full } else { Trouble::Closed })
    }

    pub(super) fn send(&mut self, frame: Frame<'_>) -> Result<(), Trouble> {
        let record = self.seal(&[frame])?;
        self.write(&record)
    }

    /// Sends messages on the channel, in as few records as they fit in.
    pub(super) fn say<'a>(&mut self, messages: impl IntoIterator<Item = Message<'a>>) -> Result<(), Trouble> {
        let (mut bytes, channel) = (Vec::new(), self.channel);
        messages.into_iter().for_each(|message| message.encode(|part| bytes.extend_from_slice(part)));
        let room = self.max_record().saturating_sub(DATA_HEADER).max(1);
        bytes.chunks(room).try_for_each(|bytes| self.send(Frame::Data { channel, bytes }))
    }

    /// Waits for the first thing that `pick` takes. Whatever else comes is kept for later.
    pub(super) fn wait_for<T>(&mut self, pick: impl Fn(&Heard) -> Option<T>) -> Result<T, Trouble> {
        let deadline = Instant::now() + self.patience;
        loop {
            if let Some((place, picked)) = self.heard.iter().enumerate().find_map(|(at, it)| Some((at, pick(it)?))) {
                self.heard.remove(place);
                return Ok(picked);
            }
            self.receive(deadline)?;
        }
    }

    pub(super) fn expect(&mut self, expected: &Heard) -> Result<(), Trouble> {
        self.wait_for(|heard| (heard == expected).then_some(()))
    }

    /// The next thing that is heard before the deadline.
    pub(super) fn next(&mut self, deadline: Instant) -> Result<Heard, Trouble> {
        loop {
            match self.heard.pop_front() {
                Some(heard) => return Ok(heard),
                None => self.receive(deadline)?,
            }
        }
    }

    fn new(stream: TcpStream, connection: Connection, keys: &GroupKeys, patience: Duration) -> Result<Self, Trouble> {
        stream.set_nonblocking(false).and(stream.set_nodelay(true)).map_err(trouble)?;
        stream.set_write_timeout(Some(patience)).map_err(trouble)?;
        let (inbox, heard, decoder, payload) = Default::default();
        let keys = keys.clone();
        Ok(Self { stream, connection, keys, patience, inbox, heard, channel: 0, decoder, payload })
    }

    fn receive(&mut self, deadline: Instant) -> Result<(), Trouble> {
        let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(Trouble::Silence)?)).map_err(trouble)?;
        let (mut inbox, mut buffer) = (std::mem::take(&mut self.inbox), vec![0; MAX_RECORD]);
        let read = self.stream.read(&mut buffer);
        inbox.extend_from_slice(&buffer[..*read.as_ref().unwrap_or(&0)]);
        let used = self.handle_bytes(&mut inbox)?;
        self.inbox = inbox.split_off(used);
        match read {
            Ok(0) => Err(Trouble::Closed),
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(trouble(error)),
            _ if self.heard.len() > MAX_HEARD => Err(Trouble::Flood),
            _ => Ok(()),
        }
    }

    fn handle_bytes(&mut self, bytes: &mut [u8]) -> Result<usize, Trouble> {
        let mut used = 0;
        loop {
            let (length, received) = self.connection.handle_bytes(&mut bytes[used..], [(0, &self.keys)])?;
            used += length;
            match received {
                Received::Incomplete => return Ok(used),
                Received::Greeting => self.heard.push_back(Heard::Greeting),
                Received::Established(_) => self.heard.push_back(Heard::Established),
                Received::Record(mut frames) => {
                    while let Some(event) = self.connection.poll_event(&mut frames, [(0, &self.keys)])? {
                        self.handle_event(event)?;
                    }
                }
            }
            // A failed write shows as the end of the stream, after what came before it has been read.
            let _ = self.flush();
        }
    }

    /// Sends our part of the handshake, and our proofs.
    fn flush(&mut self) -> Result<(), Trouble> {
        let mut bytes = self.connection.poll_handshake().map(|message| message.to_vec()).unwrap_or_default();
        if self.connection.wants_to_send() {
            bytes.extend(self.seal(&[])?);
        }
        self.write(&bytes)
    }

    fn handle_event(&mut self, event: Event<'_>) -> Result<(), Trouble> {
        let heard = match event {
            Event::Proved { .. } => Heard::Proved,
            Event::Frame(Frame::Open { channel, content, .. }) => {
                self.channel = channel;
                self.decoder = Decoder::default();
                self.payload.clear();
                Heard::Open(content)
            }
            Event::Frame(Frame::Accept { .. }) => Heard::Accept,
            Event::Frame(Frame::Close { channel }) if channel == self.channel => Heard::Close,
            Event::Frame(Frame::BadPiece { .. }) => Heard::BadPiece,
            Event::Frame(Frame::Data { channel, bytes }) if channel == self.channel => return self.handle_wire(bytes),
            Event::Frame(Frame::Rpc { message, .. }) => {
                let Ok(kad::Message { request_id, body }) = kad::Message::decode(message) else { return Ok(()) };
                let body = match body {
                    Body::Ping => Body::Pong,
                    Body::FindNode { .. } => Body::Nodes { contacts: Few::new() },
                    Body::FindValue { .. } => Body::Values { values: Few::new(), contacts: Few::new() },
                    Body::Store { .. } => Body::Stored,
                    reply => {
                        self.heard.extend((reply == Body::Pong).then_some(Heard::Pong(request_id)));
                        return Ok(());
                    }
                };
                let _ = self.send(Frame::Rpc { group: 0, message: &rpc(request_id, body) });
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.heard.push_back(heard);
        Ok(())
    }

    fn handle_wire(&mut self, mut bytes: &[u8]) -> Result<(), Trouble> {
        while let Some(message) = self.decoder.decode(&mut bytes)? {
            self.payload.extend_from_slice(message.part().map_or(&[], |part| part.bytes));
            if message.part().is_some_and(|part| !part.is_last()) {
                continue;
            }
            let payload = std::mem::take(&mut self.payload);
            self.heard.push_back(match message {
                Message::Interested => Heard::Interested,
                Message::Unchoke => Heard::Unchoke,
                Message::Request(block) => Heard::Request(block),
                Message::Reject(_) => Heard::Reject,
                Message::Piece { piece, begin, data } => {
                    Heard::Piece(Block { piece, begin, length: data.total }, payload)
                }
                Message::Extended { id, .. } => Heard::Extended(id, payload),
                _ => continue,
            });
        }
        Ok(())
    }
}

pub(super) fn rpc(request_id: u64, body: Body) -> Vec<u8> {
    let mut buffer = [0; kad::MAX_MESSAGE];
    let length = kad::Message { request_id, body }.encode(&mut buffer).unwrap_or(0);
    buffer[..length].into()
}

/// These keys guard only a test's own bytes.
pub(super) fn random() -> [u8; 32] {
    std::array::from_fn(|_| fastrand::u8(..))
}

fn hello(port: u16) -> Hello {
    let mut hello = Hello::new(1, port);
    hello.max_record = MAX_RECORD as u32;
    hello
}

fn trouble(error: io::Error) -> Trouble {
    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) { Trouble::Silence } else { Trouble::Closed }
}
