//! The session on an I2P router's SAM bridge. Every stream is one more socket to the bridge.

use alloc::format;
use alloc::string::{String, ToString};
use core::net::SocketAddr;
use core::time::Duration;

use crate::i2p::{DestinationHash, sam};
use crate::node::context::Context;
use crate::node::notice::Notice;
use crate::node::timers::Timer;
use crate::node::{Event, I2p};

const RETRY: Duration = Duration::from_secs(2);
/// i2pd stops a destination 5 s after its session has closed, even if a new session has taken it up.
const REOPEN: Duration = Duration::from_secs(8);

/// What a socket to the bridge is for.
#[derive(Debug, PartialEq)]
pub enum Errand {
    Session,
    Accept,
    Peer,
    /// With the HTTP request.
    Tracker(String),
}

pub struct Bridge {
    config: I2p,
    /// The session's ID, from the moment that it is asked for.
    session: Option<String>,
    /// Our public destination and its hash, once the session is up.
    destination: Option<(String, DestinationHash)>,
    /// Kept so that a rebuilt session has the destination that is in our magnet URI.
    private_key: Option<String>,
    last_failure: Option<String>,
}

impl Bridge {
    pub fn new(config: I2p) -> Self {
        Self { config, session: None, destination: None, private_key: None, last_failure: None }
    }

    pub fn address(&self) -> SocketAddr {
        self.config.bridge
    }

    pub fn destination(&self) -> Option<&(String, DestinationHash)> {
        self.destination.as_ref()
    }

    /// The socket that is due: the one that makes the session, or else one that waits for a caller.
    pub fn handle_timeout(&mut self, cx: &mut Context) -> Option<(sam::Socket, Errand)> {
        let (socket, errand) = match &self.session {
            Some(id) => (sam::Socket::accept(id), Errand::Accept),
            None => {
                let id = self.session.insert(format!("lanfirst-{:016x}", cx.random()));
                (sam::Socket::session(id, &self.config.options, self.private_key.as_deref()), Errand::Session)
            }
        };
        Some((socket.inspect_err(|error| self.handle_failure(cx, &errand, &error.to_string())).ok()?, errand))
    }

    /// A stream to `name`, if the session is up and the name is well formed.
    pub fn connect(&self, name: &str, errand: &Errand) -> Option<sam::Socket> {
        let connect = if *errand == Errand::Peer { sam::Socket::connect } else { sam::Socket::connect_to_server };
        connect(self.destination.as_ref().and(self.session.as_ref())?, name).ok()
    }

    /// The router is still building the session. After a failure that excuses nothing, or the wait would have no end.
    pub fn handle_building(&self, cx: &mut Context) {
        if self.last_failure.is_none() {
            cx.notice(Notice::I2pBuilding);
        }
    }

    pub fn handle_ready(&mut self, cx: &mut Context, private_key: String, destination: String, hash: DestinationHash) {
        self.destination = Some((destination, hash));
        self.private_key = Some(private_key);
        self.last_failure = None;
        cx.wake_in(Timer::Bridge, Duration::ZERO);
        cx.report_if_room(Event::I2pReady(hash));
        cx.notice(Notice::I2pReady);
    }

    pub fn handle_failure(&mut self, cx: &mut Context, errand: &Errand, reason: &str) {
        match errand {
            Errand::Accept if self.session.is_some() => cx.wake_in(Timer::Bridge, RETRY),
            Errand::Session => {
                self.session = None;
                cx.wake_in(Timer::Bridge, if self.destination.take().is_some() { REOPEN } else { RETRY });
                let reason = format!("the SAM bridge at {}: {reason}", self.config.bridge);
                if self.last_failure.replace(reason.clone()).as_ref() != Some(&reason) {
                    cx.report_if_room(Event::I2pLost { reason });
                }
            }
            _ => {}
        }
    }
}
