//! The runtime, and what takes the timer's ticks, new connections and datagrams from it.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::pin::Pin;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use lanfirst_core::node::Listener;

use super::connection::{Dial, Inlet, Outlet, split};
use crate::engine::Engine;
use crate::net::{self, Scope};
use crate::sync::Signal;

/// How long to wait after a failed `accept` or `recv_from`, which may mean that descriptors have run out.
pub const ERROR_PAUSE: Duration = Duration::from_millis(50);

/// Work on a socket, which ends when this is dropped. It is never dropped on a runtime's thread.
pub type Running = Box<dyn Send>;

/// The host's downloads and upkeep, as one future that never blocks. It completes when the client has stopped.
pub type Jobs = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Sockets and a timer. No method may block.
pub trait Runtime: Send + Sync + 'static {
    /// Runs the loop that [`Alarm`] describes. It is called once, before the other methods.
    fn keep_time(&self, alarm: Alarm) -> io::Result<()>;

    /// Runs `jobs` to their end. It is called once, after `keep_time`. By default they get a thread of their own.
    fn run_jobs(&self, jobs: Jobs) -> io::Result<()> {
        thread::Builder::new().name("lanfirst-jobs".into()).spawn(move || async_io::block_on(jobs)).map(drop)
    }

    /// Passes each connection that `listener` accepts to `acceptor`, and drives it.
    fn listen(&self, listener: TcpListener, acceptor: Acceptor) -> io::Result<Running>;

    /// Passes each datagram that `socket` receives to `receiver`. The host sends on it too.
    fn receive(&self, socket: Arc<UdpSocket>, receiver: Receiver) -> io::Result<Running>;

    /// Connects and drives the connection. To report a failure, drop `dial`.
    fn dial(&self, dial: Dial);
}

/// The node's timer. Call [`ring`](Self::ring), wait for its deadline or the signal, and repeat.
pub struct Alarm(pub(crate) Arc<Engine>);

/// Takes the connections of one listening socket.
#[derive(Clone)]
pub struct Acceptor {
    pub(crate) engine: Arc<Engine>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) listener: Listener,
}

/// Takes the datagrams of one socket.
pub struct Receiver {
    pub(crate) engine: Arc<Engine>,
    pub(crate) interface: u32,
    pub(crate) is_local_discovery: bool,
}

impl Alarm {
    /// Does what is due, and gives the next deadline. `None` means that the client has stopped.
    pub fn ring(&self) -> Option<Instant> {
        self.0.ring()
    }

    /// Raised when the deadline has moved closer.
    pub fn signal(&self) -> &Signal {
        self.0.lifecycle.alarm()
    }
}

impl Acceptor {
    /// Offers a new connection. With `None`, close it.
    ///
    /// `shutdown` must make its pending and later reads and writes return.
    pub fn accept(
        &self,
        local: SocketAddr,
        remote: SocketAddr,
        shutdown: impl Fn() + Send + Sync + 'static,
    ) -> Option<(Inlet, Outlet)> {
        let (local, remote) = (net::canonical(local), net::canonical(remote));
        if !self.scope.permits_local(local.ip()) {
            return None;
        }
        Some(split(&self.engine, self.engine.accept(self.listener, local, remote)?, None, shutdown))
    }
}

impl Receiver {
    /// The size of buffer that holds any datagram of use, and shows a longer one to be too long.
    pub const BUFFER_SIZE: usize = 2048;

    /// Whether to receive again at once after this error, which is a time-out or concerns one datagram.
    pub fn is_harmless(error: &io::Error) -> bool {
        // Windows fails on a datagram that is too long, where others cut it.
        const WSAEMSGSIZE: i32 = 10040;
        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
            || (cfg!(windows) && error.raw_os_error() == Some(WSAEMSGSIZE))
    }

    /// Takes one datagram.
    pub fn received(&self, from: SocketAddr, datagram: &[u8]) {
        // Some systems give an IPv6 socket the groups that other sockets joined on other interfaces.
        if matches!(from, SocketAddr::V6(from) if from.scope_id() != 0 && from.scope_id() != self.interface) {
            return;
        }
        self.engine.with(|node, now| match self.is_local_discovery {
            true => node.handle_lsd(now, from, datagram),
            false => node.handle_datagram(now, from, datagram),
        });
    }
}
