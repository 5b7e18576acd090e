//! lanfirst on blocking sockets and threads: before going to the cloud, ask the LAN.
//!
//! Each connection has a thread that reads and a thread that writes.
//!
//! ```
//! use lanfirst_std::{Config, Get, Share};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = |name| folder.path().join(name);
//! # std::fs::write(path("report.txt"), "quarterly figures")?;
//! // On a real LAN, both take `Config::default()` and find each other.
//! let alice = lanfirst_std::start(Config::loopback(path("alice")))?;
//! let shared = alice.share(Share::new(path("report.txt")))?;
//!
//! let mut config = Config::loopback(path("bob"));
//! config.peers.extend(alice.status().port.map(|port| format!("127.0.0.1:{port}")));
//! let bob = lanfirst_std::start(config)?;
//! let done = bob.get(Get::new(shared.link).to(path("copy.txt")))?.wait()?;
//! assert_eq!(done.lan_bytes, 17);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use lanfirst_host::api::*;
use lanfirst_host::driver::{
    self, Acceptor, Alarm, Dial, ERROR_PAUSE, Inlet, Outlet, Receiver, Running, Runtime, Step,
};
use socket2::SockRef;

/// A blocking dial cannot be called off, so its thread outlasts the node's own deadline by a little.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Only Linux lets a blocked `recv_from` be woken. Elsewhere its thread ends within this time.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(30);
const WAKE_TIMEOUT: Duration = Duration::from_millis(100);

/// Starts a client. It blocks only to open the state folder, bind the sockets and look up its peers.
pub fn start(config: Config) -> Result<Client, Error> {
    driver::start(config, Threads)
}

struct Threads;

/// Ends a thread that is blocked on a socket, when it is dropped.
struct Stop {
    stopped: Arc<AtomicBool>,
    wake: Option<Box<dyn FnOnce() + Send>>,
}

impl Runtime for Threads {
    fn keep_time(&self, alarm: Alarm) -> io::Result<()> {
        let timer = move || {
            while let Some(deadline) = alarm.ring() {
                alarm.signal().wait(Some(deadline));
            }
        };
        spawn("timer", timer).map(drop)
    }

    fn listen(&self, listener: TcpListener, acceptor: Acceptor) -> io::Result<Running> {
        let own = on_loopback(listener.local_addr()?);
        let stopped = Arc::new(AtomicBool::new(false));
        let is_stopped = stopped.clone();
        let thread = spawn("accept", move || {
            loop {
                match listener.accept() {
                    _ if is_stopped.load(Ordering::SeqCst) => return,
                    Ok((stream, remote)) => drop(accept(&acceptor, Arc::new(stream), remote)),
                    Err(_) => thread::sleep(ERROR_PAUSE),
                }
            }
        })?;
        // A connection is the one way to wake `accept` on every system. Once it returns, the port is free.
        let wake = move || _ = TcpStream::connect_timeout(&own, WAKE_TIMEOUT).map(|_| thread.join());
        Ok(Box::new(Stop { stopped, wake: Some(Box::new(wake)) }))
    }

    fn receive(&self, socket: Arc<UdpSocket>, receiver: Receiver) -> io::Result<Running> {
        socket.set_read_timeout(Some(RECEIVE_TIMEOUT))?;
        let stopped = Arc::new(AtomicBool::new(false));
        let (is_stopped, reader) = (stopped.clone(), socket.clone());
        spawn("receive", move || {
            // Any datagram fits, since Windows would fail each peek at a longer one.
            let mut buffer = vec![0; usize::from(u16::MAX)];
            loop {
                // A wake-up has no sender's address, which `recv_from` may panic over.
                let waited = reader.peek(&mut buffer);
                if is_stopped.load(Ordering::SeqCst) {
                    return;
                }
                match waited.and_then(|_| reader.recv_from(&mut buffer)) {
                    Ok((length, from)) => receiver.received(from, &buffer[..length]),
                    Err(error) if Receiver::is_harmless(&error) => {}
                    Err(_) => thread::sleep(ERROR_PAUSE),
                }
            }
        })?;
        let wake = move || _ = SockRef::from(&socket).shutdown(Shutdown::Read);
        Ok(Box::new(Stop { stopped, wake: Some(Box::new(wake)) }))
    }

    fn dial(&self, dial: Dial) {
        let connect = move || {
            let stream = Arc::new(TcpStream::connect_timeout(&dial.address(), DIAL_TIMEOUT).ok()?);
            let halves = dial.connected(stream.local_addr().ok()?, shutdown(&stream))?;
            drive(stream, halves).ok()
        };
        let _ = spawn("read", move || _ = connect());
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        if let Some(wake) = self.wake.take() {
            wake();
        }
    }
}

fn accept(acceptor: &Acceptor, stream: Arc<TcpStream>, remote: SocketAddr) -> io::Result<()> {
    if let Some(halves) = acceptor.accept(stream.local_addr()?, remote, shutdown(&stream)) {
        spawn("read", move || drop(drive(stream, halves)))?;
    }
    Ok(())
}

fn shutdown(stream: &Arc<TcpStream>) -> impl Fn() + Send + Sync + 'static {
    let stream = Arc::downgrade(stream);
    move || _ = stream.upgrade().map(|stream| stream.shutdown(Shutdown::Both))
}

/// Reads on this thread, and writes on another.
fn drive(stream: Arc<TcpStream>, (mut inlet, outlet): (Inlet, Outlet)) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let writer = stream.clone();
    spawn("write", move || drop(write(&writer, outlet)))?;
    loop {
        match (&*stream).read(inlet.room()) {
            Ok(0) => return Ok(()),
            Ok(length) => inlet.received(length),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn write(mut stream: &TcpStream, mut outlet: Outlet) -> io::Result<()> {
    loop {
        match outlet.poll() {
            Step::Send => stream.write_all(outlet.take())?,
            Step::Read => outlet.read(),
            Step::Wait => _ = outlet.signal().wait(None),
            Step::Close => return Ok(()),
        }
    }
}

fn on_loopback(bound: SocketAddr) -> SocketAddr {
    if bound.is_ipv4() {
        (Ipv4Addr::LOCALHOST, bound.port()).into()
    } else {
        (Ipv6Addr::LOCALHOST, bound.port()).into()
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // With the usual 2 MiB, the threads of all connections would reserve most of a gigabyte.
    thread::Builder::new().name(format!("lanfirst-{name}")).stack_size(512 << 10).spawn(work)
}
