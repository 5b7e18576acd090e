//! The way to the client: TCP, or a stream through an I2P router's SAM bridge.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lanfirst_core::bt::FastSeed;
use lanfirst_core::i2p::{DestinationHash, sam};

use super::Error;

/// A router may take minutes to build a session's tunnels.
const SESSION_TIMEOUT: Duration = Duration::from_secs(600);
/// A router gives up on a peer after about a minute.
const STREAM_TIMEOUT: Duration = Duration::from_secs(90);
/// The results that may only mean that the client's tunnels are not published yet.
const TRANSIENT: [&str; 2] = ["CANT_REACH_PEER", "TIMEOUT"];

/// The probe's own destination on I2P, which lasts as long as any clone of this.
#[derive(Clone, Debug)]
pub struct I2pSession {
    bridge: SocketAddr,
    id: String,
    hash: DestinationHash,
    _socket: Arc<TcpStream>,
}

#[derive(Clone, Debug)]
pub(super) enum Route {
    Tcp(SocketAddr),
    I2p(I2pSession, String),
}

/// One end of a connection, as the allowed-fast set knows it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Party {
    Ip(IpAddr),
    I2p(DestinationHash),
}

impl I2pSession {
    /// Has the SAM bridge at this address make a session, with options such as `inbound.length`.
    pub fn open(bridge: SocketAddr, options: &[(String, String)]) -> Result<Self, Error> {
        let id = format!("probe-{:016x}", fastrand::u64(..));
        match converse(bridge, sam::Socket::session(&id, options, None)?, SESSION_TIMEOUT)? {
            (socket, sam::Event::Session { hash, .. }) => Ok(Self { bridge, id, hash, _socket: Arc::new(socket) }),
            _ => Err(sam::Error::Unexpected.into()),
        }
    }
}

impl Route {
    /// Gives the stream, our end and the client's.
    pub(super) fn dial(&self, patience: Duration) -> Result<(TcpStream, Party, Party), Error> {
        let (session, name) = match self {
            Self::Tcp(address) => {
                let stream = TcpStream::connect_timeout(address, patience).map_err(Error::Connect)?;
                let own = stream.local_addr().map_err(Error::Connect)?.ip();
                return Ok((stream, Party::Ip(own.to_canonical()), Party::Ip(address.ip().to_canonical())));
            }
            Self::I2p(session, name) => (session, name),
        };
        let deadline = Instant::now() + 3 * patience;
        loop {
            match converse(session.bridge, sam::Socket::connect(&session.id, name)?, STREAM_TIMEOUT) {
                Ok((stream, sam::Event::Stream { peer })) => {
                    return Ok((stream, Party::I2p(session.hash), Party::I2p(peer)));
                }
                Ok(_) => return Err(sam::Error::Unexpected.into()),
                Err(Error::Sam(sam::Error::Refused { result, .. }))
                    if TRANSIENT.contains(&&result[..]) && Instant::now() < deadline =>
                {
                    std::thread::sleep(patience / 10);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Party {
    /// The four bytes from which its specification derives this party's set.
    pub(super) fn seed(self) -> FastSeed {
        match self {
            Self::Ip(address) => FastSeed::of_ip(address),
            Self::I2p(hash) => FastSeed::of_destination_hash(&hash.0),
        }
    }

    pub(super) fn is_on_i2p(self) -> bool {
        matches!(self, Self::I2p(_))
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::I2p(hash) => hash.fmt(f),
        }
    }
}

/// Talks to the bridge up to the first event. It reads byte by byte, since what follows is the stream's.
fn converse(bridge: SocketAddr, mut sam: sam::Socket, limit: Duration) -> Result<(TcpStream, sam::Event), Error> {
    let deadline = Instant::now() + limit;
    let mut socket = TcpStream::connect_timeout(&bridge, limit).map_err(Error::Bridge)?;
    socket.set_write_timeout(Some(limit)).map_err(Error::Bridge)?;
    loop {
        let mut byte = [0];
        let mut exchange = || {
            socket.write_all(&sam.poll_transmit().unwrap_or_default())?;
            let left = deadline.checked_duration_since(Instant::now()).ok_or(io::Error::from(ErrorKind::TimedOut))?;
            socket.set_read_timeout(Some(left))?;
            socket.read_exact(&mut byte)
        };
        exchange().map_err(Error::Bridge)?;
        if let Some(event) = sam.handle_bytes(&mut &byte[..])? {
            return Ok((socket, event));
        }
    }
}
