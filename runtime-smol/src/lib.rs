//! lanfirst on [`smol`]: before going to the cloud, ask the LAN.
//!
//! The client runs on threads of its own, so it can be used from any other executor,
//! tokio included, and from blocking code.
//!
//! ```
//! use lanfirst_smol::{Config, Get, Share};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = |name| folder.path().join(name);
//! # std::fs::write(path("report.txt"), "quarterly figures")?;
//! // On a real LAN, both take `Config::default()` and find each other.
//! let alice = lanfirst_smol::start(Config::loopback(path("alice")))?;
//! let shared = alice.share(Share::new(path("report.txt")))?;
//!
//! let mut config = Config::loopback(path("bob"));
//! config.peers.extend(alice.status().port.map(|port| format!("127.0.0.1:{port}")));
//! let bob = lanfirst_smol::start(config)?;
//! let download = bob.get(Get::new(shared.link).to(path("copy.txt")))?;
//! assert_eq!(smol::block_on(download.finished())?.lan_bytes, 17);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::{io, thread};

use async_io::{Async, Timer};
pub use lanfirst_host::api::*;
use lanfirst_host::driver::{
    self, Acceptor, Alarm, Dial, ERROR_PAUSE, Inlet, Jobs, Outlet, Receiver, Running, Runtime, Step,
};
use smol::future::{self, FutureExt};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::{Executor, Task};

/// Starts a client. It blocks only to open the state folder, bind the sockets and look up its peers.
pub fn start(config: Config) -> Result<Client, Error> {
    driver::start(config, Smol::default())
}

#[derive(Clone, Default)]
struct Smol {
    sockets: Arc<Executor<'static>>,
}

/// Waits for its task to end when it is dropped, so that the socket's port is free by then.
struct Cancel(Option<Task<()>>);

type Stream = Arc<Async<TcpStream>>;

impl Runtime for Smol {
    fn keep_time(&self, alarm: Alarm) -> io::Result<()> {
        let timer = async move {
            while let Some(deadline) = alarm.ring() {
                alarm.signal().raised().or(async { _ = Timer::at(deadline).await }).await;
                future::yield_now().await;
            }
        };
        self.sockets.spawn(timer).detach();
        Ok(())
    }

    /// One thread runs the jobs, the timer and the sockets.
    fn run_jobs(&self, jobs: Jobs) -> io::Result<()> {
        let executor = self.sockets.clone();
        let run = move || {
            async_io::block_on(executor.run(executor.spawn(jobs)));
            while executor.try_tick() {}
        };
        thread::Builder::new().name("lanfirst-smol".into()).spawn(run).map(drop)
    }

    fn listen(&self, listener: TcpListener, acceptor: Acceptor) -> io::Result<Running> {
        let (listener, smol) = (Async::new(listener)?, self.clone());
        Ok(self.run(async move {
            loop {
                let Ok((stream, remote)) = listener.accept().await else {
                    Timer::after(ERROR_PAUSE).await;
                    continue;
                };
                let stream = Arc::new(stream);
                let local = stream.get_ref().local_addr();
                if let Some(halves) = local.ok().and_then(|local| acceptor.accept(local, remote, shutdown(&stream))) {
                    smol.drive(stream, halves);
                }
                future::yield_now().await;
            }
        }))
    }

    fn receive(&self, socket: Arc<UdpSocket>, receiver: Receiver) -> io::Result<Running> {
        let socket = Async::new(socket)?;
        Ok(self.run(async move {
            let mut buffer = [0; Receiver::BUFFER_SIZE];
            loop {
                match socket.read_with(|socket| socket.recv_from(&mut buffer)).await {
                    Ok((length, from)) => receiver.received(from, &buffer[..length]),
                    Err(error) if Receiver::is_harmless(&error) => {}
                    Err(_) => _ = Timer::after(ERROR_PAUSE).await,
                }
                future::yield_now().await;
            }
        }))
    }

    fn dial(&self, dial: Dial) {
        let smol = self.clone();
        let connect = async move {
            let abandoned = async {
                dial.abandoned().await;
                Err(io::ErrorKind::TimedOut.into())
            };
            let stream = Arc::new(abandoned.or(Async::<TcpStream>::connect(dial.address())).await.ok()?);
            let halves = dial.connected(stream.get_ref().local_addr().ok()?, shutdown(&stream))?;
            smol.drive(stream, halves);
            Some(())
        };
        self.sockets.spawn(connect).detach();
    }
}

impl Smol {
    fn run(&self, work: impl Future<Output = ()> + Send + 'static) -> Running {
        Box::new(Cancel(Some(self.sockets.spawn(work))))
    }

    fn drive(&self, stream: Stream, (inlet, outlet): (Inlet, Outlet)) {
        let _ = stream.get_ref().set_nodelay(true);
        self.sockets.spawn(write(stream.clone(), outlet)).detach();
        self.sockets.spawn(read(stream, inlet)).detach();
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            future::block_on(task.cancel());
        }
    }
}

fn shutdown(stream: &Stream) -> impl Fn() + Send + Sync + 'static {
    let stream = Arc::downgrade(stream);
    move || _ = stream.upgrade().map(|stream| stream.get_ref().shutdown(Shutdown::Both))
}

/// Both loops yield after each batch, since a socket that is always ready would starve the others.
async fn read(stream: Stream, mut inlet: Inlet) {
    while let Ok(length @ 1..) = (&*stream).read(inlet.room()).await {
        inlet.received(length);
        future::yield_now().await;
    }
}

async fn write(stream: Stream, mut outlet: Outlet) -> io::Result<()> {
    loop {
        match outlet.poll() {
            Step::Send => {
                (&*stream).write_all(outlet.take()).await?;
                future::yield_now().await;
            }
            Step::Read => outlet = outlet.read_in_background().await,
            Step::Wait => outlet.signal().raised().await,
            Step::Close => return Ok(()),
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
