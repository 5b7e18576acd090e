//! The client's side of one socket to a SAM 3.1 bridge.
//!
//! Every socket opens with `HELLO`, and sends each command only when the last was answered:
//!
//! | socket | then sends | events |
//! |---|---|---|
//! | [`Socket::session`] | `SESSION CREATE` | [`Event::Session`] |
//! | [`Socket::connect`] | `NAMING LOOKUP` if the name hides the hash, `STREAM CONNECT` | [`Event::Stream`] |
//! | [`Socket::connect_to_server`] | `STREAM CONNECT` | [`Event::Connected`] |
//! | [`Socket::accept`] | `STREAM ACCEPT` | [`Event::Accepting`], [`Event::Stream`] |
//!
//! A session lives as long as its socket. Time-outs are the caller's: a router may take minutes to
//! build a session, and a minute to give up on a peer.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::{fmt, mem};

use super::{DestinationHash, public_part};
use crate::text::unquote;

/// The longest line in either direction. A private key takes about 900 bytes.
pub const MAX_LINE: usize = 16 << 10;

/// Routers differ in their default number of tunnels, and I2P advises BitTorrent clients to ask for three.
const DEFAULT_OPTIONS: [(&str, &str); 4] =
    [("SIGNATURE_TYPE", "7"), ("i2cp.leaseSetEncType", "4,0"), ("inbound.quantity", "3"), ("outbound.quantity", "3")];
const RESERVED_OPTIONS: [&str; 3] = ["STYLE", "ID", "DESTINATION"];

/// The state of one socket to the bridge.
///
/// Send what [`poll_transmit`](Self::poll_transmit) gives, at the start and after each input.
///
/// ```
/// use lanfirst_core::i2p::sam::{Error, Event, Socket};
///
/// let mut socket = Socket::accept("my-session")?;
/// assert!(socket.poll_transmit().is_some_and(|line| line.starts_with(b"HELLO")));
/// socket.handle_bytes(&mut &b"HELLO REPLY RESULT=OK VERSION=3.1\n"[..])?;
/// assert!(socket.poll_transmit().is_some_and(|line| line.starts_with(b"STREAM ACCEPT")));
/// assert_eq!(socket.handle_bytes(&mut &b"STREAM STATUS RESULT=OK\n"[..])?, Some(Event::Accepting));
/// # Ok::<(), Error>(())
/// ```
pub struct Socket {
    state: State,
    line: Vec<u8>,
    outgoing: Vec<u8>,
}

/// What a [`Socket`] has reached.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The session is ready for streams.
    Session {
        /// The secret that rebuilds the session under the same destination.
        private_key: String,
        /// Our public destination, in base64.
        destination: String,
        /// Our address.
        hash: DestinationHash,
    },
    /// The bridge waits for a caller.
    Accepting,
    /// From here on, the socket carries the stream's own bytes.
    Stream {
        /// The far end, whoever dialled.
        peer: DestinationHash,
    },
    /// The same, for a stream to a server.
    Connected,
}

/// Why a [`Socket`] cannot be made or used any further. No variant holds a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The named argument would not be one word of a command.
    #[error("an I2P {0} must be printable ASCII without spaces or quotes, and not empty or huge")]
    Argument(&'static str),
    /// An option would replace this part of the command itself.
    #[error("the I2P option {0} cannot be set")]
    ReservedOption(&'static str),
    /// The bridge reported a failure.
    #[error("the SAM bridge answered {result}{}{message}", if message.is_empty() { "" } else { ": " })]
    Refused {
        /// Its code, such as `CANT_REACH_PEER` or `INVALID_ID`.
        result: String,
        /// Its explanation, if it gave one.
        message: String,
    },
    /// A line is not the reply that was due.
    #[error("unexpected reply; is this a SAM bridge?")]
    Unexpected,
    /// A line is longer than [`MAX_LINE`].
    #[error("the SAM bridge sent a line longer than {MAX_LINE} bytes")]
    LineTooLong,
    /// A destination or a key is malformed.
    #[error("bad key or destination on the SAM bridge: {0}")]
    Destination(super::Error),
}

enum State {
    /// `command` is sent, and `next` entered, once the bridge has answered `HELLO`.
    Hello {
        command: String,
        next: Purpose,
    },
    Asked(Purpose),
    Accepting,
    SessionOpen,
    Streaming,
    Failed(Error),
}

enum Purpose {
    Session,
    /// With the command that follows the answer.
    LookUp(String),
    /// With the far end, unless it is a server.
    Connect(Option<DestinationHash>),
    Accept,
}

impl Socket {
    /// Creates the session `id`, which must be unique on the bridge.
    ///
    /// `options` override the defaults, an Ed25519 destination, three tunnels each way and
    /// `i2cp.leaseSetEncType=4,0`. The
    /// `private_key` of an earlier [`Event::Session`] keeps its destination; `None` makes a new one.
    pub fn session(id: &str, options: &[(String, String)], private_key: Option<&str>) -> Result<Self, Error> {
        let mut command = format!(
            "SESSION CREATE STYLE=STREAM ID={} DESTINATION={}",
            word(id, "session ID")?,
            word(private_key.unwrap_or("TRANSIENT"), "private key")?,
        );
        let mut settings = Vec::from(DEFAULT_OPTIONS);
        for (key, value) in options {
            let (key, value) = (word(key, "option")?, word(value, "option")?);
            if key.contains('=') {
                return Err(Error::Argument("option"));
            }
            if let Some(name) = RESERVED_OPTIONS.iter().find(|name| name.eq_ignore_ascii_case(key)) {
                return Err(Error::ReservedOption(name));
            }
            match settings.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
                Some(setting) => setting.1 = value,
                None => settings.push((key, value)),
            }
            if settings.len() > MAX_LINE / " k=v".len() {
                return Err(Error::Argument("command"));
            }
        }
        // An existing key carries its own signature type.
        settings.retain(|(key, _)| private_key.is_none() || *key != "SIGNATURE_TYPE");
        command.extend(settings.iter().flat_map(|(key, value)| [" ", key, "=", value]));
        Self::new(command, Purpose::Session)
    }

    /// Opens a stream from the session `id` to `name`: a `.b32.i2p` name, a destination in base64, or a
    /// name in the router's address book.
    pub fn connect(id: &str, name: &str) -> Result<Self, Error> {
        let target = target(name)?;
        let command = connect_command(id, &target)?;
        match target.parse().or_else(|_| DestinationHash::of_base64(&target)) {
            Ok(peer) => Self::new(command, Purpose::Connect(Some(peer))),
            Err(_) => Self::new(format!("NAMING LOOKUP NAME={target}"), Purpose::LookUp(command)),
        }
    }

    /// The same for a far end whose hash is not needed, such as a tracker. Nothing is looked up, so the
    /// name may also be that of a blinded destination.
    pub fn connect_to_server(id: &str, name: &str) -> Result<Self, Error> {
        Self::new(connect_command(id, &target(name)?)?, Purpose::Connect(None))
    }

    /// Waits for one stream to the session `id`.
    pub fn accept(id: &str) -> Result<Self, Error> {
        let id = word(id, "session ID")?;
        Self::new(format!("STREAM ACCEPT ID={id} SILENT=false"), Purpose::Accept)
    }

    /// Whether the far end has answered `HELLO`, and so is a bridge.
    pub fn is_greeted(&self) -> bool {
        !matches!(self.state, State::Hello { .. } | State::Failed(_))
    }

    /// The bytes to send to the bridge, if there are any.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        (!self.outgoing.is_empty()).then(|| mem::take(&mut self.outgoing))
    }

    /// Takes bytes from the front of `input`, up to the end of the first line that gives an event.
    ///
    /// Call it again with the rest, except after [`Event::Stream`] and [`Event::Connected`]: then the
    /// rest belongs to the stream, and no more is taken. An error is final, and every later call repeats it.
    pub fn handle_bytes(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Error> {
        self.read_lines(input).inspect_err(|error| {
            self.state = State::Failed(error.clone());
        })
    }

    fn new(command: String, next: Purpose) -> Result<Self, Error> {
        if command.len() >= MAX_LINE {
            return Err(Error::Argument("command"));
        }
        Ok(Self {
            state: State::Hello { command, next },
            line: Vec::new(),
            outgoing: b"HELLO VERSION MIN=3.1 MAX=3.1\n".into(),
        })
    }

    fn read_lines(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Error> {
        match &self.state {
            State::Failed(error) => return Err(error.clone()),
            State::Streaming => return Ok(None),
            _ => {}
        }
        for part in input.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() + part.len() > MAX_LINE {
                return Err(Error::LineTooLong);
            }
            *input = &input[part.len()..];
            self.line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                let line = mem::take(&mut self.line);
                if let Some(event) = self.handle_line(String::from_utf8_lossy(&line).trim())? {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    fn handle_line(&mut self, line: &str) -> Result<Option<Event>, Error> {
        let first = line.split(' ').next().unwrap_or(line);
        if first == "PING" {
            // Pings go unanswered while a backlog is unsent, which bounds it.
            if self.outgoing.len() < MAX_LINE {
                self.send(&line.replacen("PING", "PONG", 1));
            }
            return Ok(None);
        }
        check_result(line)?;
        let event;
        (self.state, event) = match mem::replace(&mut self.state, State::Streaming) {
            State::Hello { command, next } => {
                expect(line, "HELLO REPLY ")?;
                self.send(&command);
                (State::Asked(next), None)
            }
            State::Asked(Purpose::Session) => {
                expect(line, "SESSION STATUS ")?;
                let key = field(line, "DESTINATION").ok_or(Error::Unexpected)?;
                let event = Event::Session {
                    private_key: key.into(),
                    destination: public_part(key).map_err(Error::Destination)?,
                    hash: hash(key)?,
                };
                (State::SessionOpen, Some(event))
            }
            State::Asked(Purpose::LookUp(command)) => {
                expect(line, "NAMING REPLY ")?;
                let peer = hash(field(line, "VALUE").ok_or(Error::Unexpected)?)?;
                self.send(&command);
                (State::Asked(Purpose::Connect(Some(peer))), None)
            }
            State::Asked(Purpose::Connect(peer)) => {
                expect(line, "STREAM STATUS ")?;
                (State::Streaming, Some(peer.map_or(Event::Connected, |peer| Event::Stream { peer })))
            }
            State::Asked(Purpose::Accept) => {
                expect(line, "STREAM STATUS ")?;
                (State::Accepting, Some(Event::Accepting))
            }
            State::Accepting => (State::Streaming, Some(Event::Stream { peer: hash(first)? })),
            settled @ (State::SessionOpen | State::Streaming | State::Failed(_)) => (settled, None),
        };
        Ok(event)
    }

    fn send(&mut self, line: &str) {
        self.outgoing.extend(line.bytes().chain([b'\n']));
    }
}

/// Shows nothing, since each buffer may hold the private key.
impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Socket").finish_non_exhaustive()
    }
}

/// Leaves out the private key.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session { hash, .. } => write!(f, "Session {{ hash: {hash}, .. }}"),
            Self::Connected => f.write_str("Connected"),
            Self::Accepting => f.write_str("Accepting"),
            Self::Stream { peer } => write!(f, "Stream {{ peer: {peer} }}"),
        }
    }
}

/// SAM 3.1 has no dependable quoting, so what would need it is refused.
fn word<'a>(text: &'a str, what: &'static str) -> Result<&'a str, Error> {
    let text = unquote(text);
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    if (1..MAX_LINE).contains(&text.len()) && text.bytes().all(is_plain) {
        Ok(text)
    } else {
        Err(Error::Argument(what))
    }
}

/// A destination in base64 keeps its case and loses its `.i2p`. Any other name is in lower case.
fn target(name: &str) -> Result<String, Error> {
    let name = word(name, "name")?;
    Ok(public_part(name).unwrap_or_else(|_| name.to_ascii_lowercase()))
}

fn connect_command(id: &str, target: &str) -> Result<String, Error> {
    Ok(format!("STREAM CONNECT ID={} DESTINATION={target} SILENT=false", word(id, "session ID")?))
}

fn hash(base64: &str) -> Result<DestinationHash, Error> {
    DestinationHash::of_base64(base64).map_err(Error::Destination)
}

fn expect(line: &str, reply: &str) -> Result<(), Error> {
    if line.starts_with(reply) && field(line, "RESULT").is_some() { Ok(()) } else { Err(Error::Unexpected) }
}

/// A failure may come at any time, and under another command's heading.
fn check_result(line: &str) -> Result<(), Error> {
    match field(line, "RESULT") {
        None | Some("OK") => Ok(()),
        Some(result) => Err(Error::Refused {
            result: printable(result),
            message: printable(field(line, "MESSAGE").unwrap_or_default()),
        }),
    }
}

/// The value of `key=value` or `key="some words"`.
fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (mut quoted, mut escaped) = (false, false);
    let mut words = line.split(|c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == ' ' && !quoted
    });
    let value = words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))?;
    Some(value.trim_matches('"'))
}

/// A bridge may quote our command back, so words long enough to be a key are dropped.
fn printable(text: &str) -> String {
    let words = text.split(' ').map(|word| if word.len() > 64 { "…" } else { word });
    let text = words.collect::<Vec<_>>().join(" ");
    text.chars().filter(|c| !c.is_control()).take(200).collect()
}

#[cfg(test)]
mod tests;
