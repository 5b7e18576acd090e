//! The session on an I2P router's SAM bridge. Every stream is one more socket to the bridge.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use super::socket::Socket;
use super::strangers::{Phase, Stranger};
use super::{ConnId, Event, I2p, Node, Source, TransferId};
use crate::Instant;
use crate::bt::FastSeed;
use crate::i2p::{DestinationHash, sam};

/// A router may take minutes to build a session's tunnels.
const SESSION_TIMEOUT: Duration = Duration::from_secs(240);
/// For finding a peer, and again for its first bytes.
const STREAM_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY: Duration = Duration::from_secs(2);
/// i2pd stops a destination 5 s after its session has closed, even if a new session has taken it up.
const REOPEN: Duration = Duration::from_secs(8);
/// The session's socket and the one that waits for a caller are silent for as long as all is well.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

pub(super) struct Bridge {
    config: I2p,
    session: Option<Session>,
    /// Kept so that a rebuilt session has the address that is in our link.
    private_key: Option<String>,
    /// When to make the session, or to wait for the next caller.
    retry_at: Option<Instant>,
    last_failure: Option<String>,
}

struct Session {
    id: String,
    /// Our public destination and its hash, once the session is up.
    address: Option<(String, DestinationHash)>,
}

/// What a socket to the bridge is for.
pub(super) enum Errand {
    Session,
    Accept,
    Peer,
    /// With the HTTP request.
    Tracker(String),
}

impl Bridge {
    pub(super) fn new(now: Instant, config: I2p) -> Self {
        Self { config, session: None, private_key: None, retry_at: Some(now), last_failure: None }
    }

    pub(super) fn destination(&self) -> Option<&(String, DestinationHash)> {
        self.session.as_ref()?.address.as_ref()
    }

    pub(super) fn own_seed(&self) -> Option<FastSeed> {
        self.destination().map(|(_, hash)| FastSeed::of_destination_hash(&hash.0))
    }
}

impl Node {
    pub(super) fn tend_bridge(&mut self) {
        let Some(bridge) = &mut self.bridge else { return };
        if !self.cx.fires(&mut bridge.retry_at) {
            return;
        }
        let (socket, errand) = match &bridge.session {
            Some(session) => (sam::Socket::accept(&session.id), Errand::Accept),
            None => {
                let id = format!("lanfirst-{:016x}", self.cx.random());
                let socket = sam::Socket::session(&id, &bridge.config.options, bridge.private_key.as_deref());
                bridge.session = Some(Session { id, address: None });
                (socket, Errand::Session)
            }
        };
        match socket {
            Ok(socket) => _ = self.dial_bridge(socket, errand, None),
            Err(error) => self.handle_errand_failed(&errand, &error.to_string()),
        }
    }

    /// Opens a stream to `name`, if the session is up and the name is well formed.
    pub(super) fn connect_on_i2p(&mut self, name: &str, errand: Errand, transfer: TransferId) -> Option<ConnId> {
        let session = self.bridge.as_ref()?.session.as_ref().filter(|session| session.address.is_some())?;
        let socket = sam::Socket::connect(&session.id, name).ok()?;
        self.dial_bridge(socket, errand, Some(transfer))
    }

    pub(super) fn read_bridge(&mut self, conn: ConnId, bytes: &mut &[u8]) {
        let Some(stranger) = self.strangers.get_mut(&conn) else { return };
        let Phase::Bridge(socket, errand) = &mut stranger.phase else { return };
        let event = socket.handle_bytes(bytes);
        if let Some(command) = socket.poll_transmit() {
            stranger.socket.send(&mut self.cx, &command);
        }
        match event {
            Ok(None) => {}
            Ok(Some(sam::Event::Accepting)) => stranger.socket.deadline = self.cx.now + FOR_EVER,
            Ok(Some(sam::Event::Session { private_key, destination, hash })) => {
                stranger.socket.deadline = self.cx.now + FOR_EVER;
                let Some(bridge) = &mut self.bridge else { return };
                bridge.session.iter_mut().for_each(|session| session.address = Some((destination.clone(), hash)));
                (bridge.private_key, bridge.last_failure) = (Some(private_key), None);
                bridge.retry_at = Some(self.cx.after(Duration::ZERO));
                self.cx.notify(Event::I2pReady(hash));
                self.retry_swarms_now();
            }
            Ok(Some(sam::Event::Stream { peer })) => {
                stranger.socket.deadline = self.cx.after(STREAM_TIMEOUT);
                let errand = core::mem::replace(errand, Errand::Peer);
                stranger.phase = Phase::Greeting(Source::I2p(peer));
                match errand {
                    Errand::Peer => self.send_greeting(conn),
                    Errand::Tracker(request) => {
                        stranger.phase = Phase::Tracker(Vec::new());
                        stranger.socket.send(&mut self.cx, request.as_bytes());
                    }
                    Errand::Accept | Errand::Session => self.accept_next_caller(),
                }
            }
            Err(error) => {
                debug!("the bridge: {:?}", error);
                let errand = core::mem::replace(errand, Errand::Peer);
                self.close(conn);
                self.handle_errand_failed(&errand, &error.to_string());
            }
        }
    }

    pub(super) fn handle_errand_failed(&mut self, errand: &Errand, reason: &str) {
        let Some(bridge) = &mut self.bridge else { return };
        match errand {
            Errand::Accept if bridge.session.is_some() => bridge.retry_at = Some(self.cx.after(RETRY)),
            Errand::Session => {
                let was_up = bridge.session.take().is_some_and(|session| session.address.is_some());
                bridge.retry_at = Some(self.cx.after(if was_up { REOPEN } else { RETRY }));
                let reason = format!("the SAM bridge at {}: {reason}", bridge.config.bridge);
                if bridge.last_failure.replace(reason.clone()).as_ref() != Some(&reason) {
                    self.cx.notify(Event::I2pLost { reason });
                }
                self.conns().into_iter().for_each(|conn| self.close(conn));
            }
            _ => {}
        }
    }

    /// A caller who never speaks holds a socket, so the oldest of those make room.
    fn accept_next_caller(&mut self) {
        let silent = self.strangers.values().filter(|stranger| stranger.is_greeting() && stranger.transfer.is_none());
        if let Some(oldest) = silent.rev().nth(self.cx.config.limits.unauthenticated) {
            self.close(oldest.socket.conn);
        }
        if let Some(bridge) = &mut self.bridge {
            bridge.retry_at = Some(self.cx.after(Duration::ZERO));
        }
    }

    fn dial_bridge(&mut self, mut sam: sam::Socket, errand: Errand, transfer: Option<TransferId>) -> Option<ConnId> {
        let (address, conn) = (self.bridge.as_ref()?.config.bridge, ConnId(self.cx.next_serial()));
        let timeout = if matches!(errand, Errand::Session) { SESSION_TIMEOUT } else { STREAM_TIMEOUT };
        let mut socket = Socket::dial(&mut self.cx, conn, address, timeout);
        socket.outbox = sam.poll_transmit().unwrap_or_default();
        self.strangers.insert(conn, Box::new(Stranger { socket, phase: Phase::Bridge(sam, errand), transfer }));
        Some(conn)
    }
}
