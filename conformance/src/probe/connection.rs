//! One connection to the client, and a log of all that it sent. Every wait has a deadline.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use lanfirst_core::bt::{Block, Decoder, Handshake, Message};

use super::route::Party;
use super::{Error, Probe};

pub(super) const MAX_MESSAGES: usize = 20_000;

/// A message from the client, without its payload. Keep-alives are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Bitfield,
    HaveAll,
    HaveNone,
    Choke,
    Unchoke,
    Request(Block),
    Cancel(Block),
    Piece(Block),
    Reject(Block),
    Suggest,
    AllowedFast(u32),
    Other,
}

impl Seen {
    pub(super) fn is_opening(&self) -> bool {
        matches!(self, Self::Bitfield | Self::HaveAll | Self::HaveNone)
    }

    pub(super) fn needs_fast(&self) -> bool {
        matches!(self, Self::HaveAll | Self::HaveNone | Self::Reject(_) | Self::Suggest | Self::AllowedFast(_))
    }

    /// The request that this answers.
    pub(super) fn answered(&self) -> Option<Block> {
        match *self {
            Self::Piece(block) | Self::Reject(block) => Some(block),
            _ => None,
        }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bitfield => "Bitfield",
            Self::HaveAll => "Have All",
            Self::HaveNone => "Have None",
            Self::Choke => "Choke",
            Self::Unchoke => "Unchoke",
            Self::Request(_) => "Request",
            Self::Cancel(_) => "Cancel",
            Self::Piece(_) => "Piece",
            Self::Reject(_) => "Reject",
            Self::Suggest => "Suggest",
            Self::AllowedFast(_) => "Allowed Fast",
            Self::Other => "another message",
        })
    }
}

pub(super) struct Connection {
    stream: TcpStream,
    own_end: Party,
    far_end: Party,
    moment: Duration,
    theirs: Handshake,
    decoder: Decoder,
    seen: Vec<Seen>,
    held: u64,
    is_closed: bool,
}

impl Connection {
    /// Connects and exchanges handshakes, with or without our Fast bit.
    pub(super) fn open(probe: &Probe, fast: bool) -> Result<Self, Error> {
        let (stream, own_end, far_end) = probe.route.dial(probe.patience)?;
        stream.set_nodelay(true).and(stream.set_write_timeout(Some(probe.patience))).map_err(Error::Connect)?;

        let mut peer_id = *b"-LP0100-............";
        peer_id[8..].fill_with(|| fastrand::alphanumeric() as u8);
        let ours = Handshake { fast, extended: false, info_hash: probe.info_hash, peer_id };
        (&stream).write_all(&ours.encode()).map_err(|_| Error::TurnedAway)?;

        let (mut bytes, mut filled, deadline) = ([0; Handshake::SIZE], 0, Instant::now() + probe.patience);
        let theirs = loop {
            match Handshake::decode(&bytes[..filled]).map_err(Error::Wire)? {
                Some(theirs) if theirs.info_hash == probe.info_hash => break theirs,
                Some(_) => return Err(Error::TurnedAway),
                None => {}
            }
            filled += read(&stream, &mut bytes[filled..], deadline).filter(|&n| n > 0).ok_or(Error::TurnedAway)?;
        };
        let (moment, decoder) = (probe.moment(), Decoder::default());
        Ok(Self { stream, own_end, far_end, moment, theirs, decoder, seen: Vec::new(), held: 0, is_closed: false })
    }

    /// Opens a further connection and sends `first`. It must stay open for a moment, so that a later
    /// close can be put down to what is sent next.
    pub(super) fn settled(probe: &Probe, fast: bool, first: &[Message<'_>]) -> Result<Self, Error> {
        Self::retrying(probe, || {
            let mut connection = Self::open(probe, fast)?;
            connection.send(first.iter().copied());
            connection.listen()?;
            if connection.is_closed { Err(Error::TurnedAway) } else { Ok(connection) }
        })
    }

    /// A client may turn an address away until it has cleaned up after the last connection.
    pub(super) fn retrying(probe: &Probe, attempt: impl Fn() -> Result<Self, Error>) -> Result<Self, Error> {
        let deadline = Instant::now() + 3 * probe.patience;
        loop {
            match attempt() {
                Err(Error::TurnedAway) if Instant::now() < deadline => thread::sleep(probe.moment()),
                outcome => return outcome,
            }
        }
    }

    /// Sends the messages in one write. If that fails, the next wait finds the connection closed.
    pub(super) fn send<'a>(&mut self, messages: impl IntoIterator<Item = Message<'a>>) {
        let mut bytes = Vec::new();
        messages.into_iter().for_each(|message| message.encode(|part| bytes.extend_from_slice(part)));
        let _ = self.stream.write_all(&bytes);
    }

    /// Reads until `done`, the end of the stream or the `limit`, and says whether it is `done`.
    pub(super) fn wait(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Result<bool, Error> {
        let (deadline, mut buffer) = (Instant::now() + limit, vec![0; 64 << 10]);
        while !done(self) && !self.is_closed {
            let Some(length) = read(&self.stream, &mut buffer, deadline) else { break };
            self.is_closed = length == 0;
            let mut input = &buffer[..length];
            while let Some(message) = self.decoder.decode(&mut input).map_err(Error::Wire)? {
                self.note(message)?;
            }
        }
        Ok(done(self))
    }

    /// Reads for a moment.
    pub(super) fn listen(&mut self) -> Result<(), Error> {
        self.wait(self.moment, |_| false).map(drop)
    }

    pub(super) fn seen(&self) -> &[Seen] {
        &self.seen
    }

    /// The allowed-fast pieces so far.
    pub(super) fn offered(&self) -> BTreeSet<u32> {
        self.seen
            .iter()
            .filter_map(|seen| if let Seen::AllowedFast(piece) = seen { Some(*piece) } else { None })
            .collect()
    }

    /// How many pieces the client has announced.
    pub(super) fn held(&self) -> u64 {
        self.held
    }

    pub(super) fn is_choked(&self) -> bool {
        is_choked_after(&self.seen)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn is_fast(&self) -> bool {
        self.theirs.fast
    }

    pub(super) fn own_end(&self) -> Party {
        self.own_end
    }

    pub(super) fn far_end(&self) -> Party {
        self.far_end
    }

    /// The start of its peer ID, where clients put their name and version.
    pub(super) fn client(&self) -> String {
        self.theirs.peer_id[..8].escape_ascii().to_string()
    }

    fn note(&mut self, message: Message<'_>) -> Result<(), Error> {
        self.held += match message {
            Message::HaveAll => u32::MAX.into(),
            Message::Have(_) => 1,
            Message::Bitfield(part) => part.bytes.iter().map(|byte| u64::from(byte.count_ones())).sum(),
            _ => 0,
        };
        if message == Message::KeepAlive || message.part().is_some_and(|part| !part.is_last()) {
            return Ok(());
        }
        self.seen.push(match message {
            Message::Bitfield(_) => Seen::Bitfield,
            Message::HaveAll => Seen::HaveAll,
            Message::HaveNone => Seen::HaveNone,
            Message::Choke => Seen::Choke,
            Message::Unchoke => Seen::Unchoke,
            Message::Piece { piece, begin, data } => Seen::Piece(Block { piece, begin, length: data.total }),
            Message::Request(block) => Seen::Request(block),
            Message::Cancel(block) => Seen::Cancel(block),
            Message::Reject(block) => Seen::Reject(block),
            Message::Suggest(_) => Seen::Suggest,
            Message::AllowedFast(piece) => Seen::AllowedFast(piece),
            _ => Seen::Other,
        });
        if self.seen.len() > MAX_MESSAGES { Err(Error::Flood) } else { Ok(()) }
    }
}

/// Lets the client close its end first, since some take only one connection from an address.
impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
        let _ = self.listen();
    }
}

pub(super) fn is_choked_after(seen: &[Seen]) -> bool {
    seen.iter().rfind(|seen| matches!(seen, Seen::Choke | Seen::Unchoke)) != Some(&Seen::Unchoke)
}

/// `None` at the deadline, and zero once the stream has ended or broken.
fn read(mut stream: &TcpStream, buffer: &mut [u8], deadline: Instant) -> Option<usize> {
    loop {
        let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())?;
        match stream.set_read_timeout(Some(left)).and_then(|()| stream.read(buffer)).map_err(|error| error.kind()) {
            Err(ErrorKind::Interrupted | ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
            outcome => return Some(outcome.unwrap_or(0)),
        }
    }
}
