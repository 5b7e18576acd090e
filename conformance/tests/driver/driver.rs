//! A driver on `mio` with at most one fault.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::{thread, time};

use lanfirst_conformance::driver::Download;
use lanfirst_core::invite::Link;
use lanfirst_core::link::Identity;
use lanfirst_core::node::{
    Action, Config, ConnId, Content, Event, Fetch, Limits, Listener, Node, Prepared, Transmit, Wanted,
};
use lanfirst_core::torrent::{InfoBuilder, Magnet};
use lanfirst_core::{GroupKeys, Instant};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use sha1::{Digest, Sha1};

const LISTENER: Token = Token(0);
const STOP: Token = Token(usize::MAX);
const PIECE: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    IgnoresCallers,
    NeverSaysConnected,
    PollsOnce,
    DropsUnusedBytes,
    ReadsOnce,
    SmallBuffer,
    IgnoresClose,
    ForgetsTimer,
    SharesNothing,
    ReadsFromZero,
    BlocksOnWrite,
    DropsUnsentBytes,
    NeverResumes,
    DiesOfReset,
    IgnoresPrepare,
    NeverReportsWrites,
    StoresAtPieceOffset,
    IgnoresVerify,
    CutsOutput,
    FixedSeed,
    HidesClosedSockets,
    VerifiesBlindly,
}

/// The driver's thread, which ends when this is dropped.
pub struct Running {
    stop: Arc<Waker>,
    outcome: Receiver<Result<Vec<u8>, String>>,
}

struct Driver {
    fault: Fault,
    node: Node,
    start: time::Instant,
    poll: Poll,
    listener: TcpListener,
    connections: BTreeMap<ConnId, Connection>,
    file: Vec<u8>,
}

struct Connection {
    stream: TcpStream,
    is_connected: bool,
    wants_to_send: bool,
    is_stuck: bool,
    inbox: Vec<u8>,
    received: usize,
    outbox: Vec<u8>,
    unsent: Range<usize>,
}

pub fn share(fault: Fault) -> (Running, Link, SocketAddr) {
    let mut driver = Driver::new(fault);
    driver.file = (0..4 * PIECE - 5).map(|_| fastrand::u8(..)).collect();
    let hashes: Vec<u8> = driver.file.chunks(PIECE).flat_map(Sha1::digest).collect();
    let info = InfoBuilder::new("file", PIECE as u32).single(driver.file.len() as u64, false).finish(&hashes);
    let content = Content::torrent(info).unwrap();
    let (link, address) = (Link::new(Magnet::new(content.id()), Some([7; 32])), driver.listener.local_addr().unwrap());
    let group =
        driver.node.join(Instant::ZERO, GroupKeys::new(&[7; 32])).ok().filter(|_| fault != Fault::SharesNothing);
    driver.node.share(Instant::ZERO, content, group, None).unwrap();
    (driver.spawn(), link, address)
}

pub fn fetch(fault: Fault, link: &str, peer: SocketAddr) -> Running {
    let (mut driver, link) = (Driver::new(fault), link.parse::<Link>().unwrap());
    let mut fetch = Fetch::new(Wanted::InfoHash(link.magnet.info_hash));
    fetch.groups.push(driver.node.join(Instant::ZERO, GroupKeys::new(&link.secret.unwrap())).unwrap());
    driver.node.add_peer(Instant::ZERO, peer);
    driver.node.fetch(Instant::ZERO, fetch).unwrap();
    driver.spawn()
}

impl Download for Running {
    fn poll(&mut self) -> Option<Result<Vec<u8>, String>> {
        self.outcome.try_recv().ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.stop.wake();
    }
}

impl Driver {
    fn new(fault: Fault) -> Self {
        let (poll, mut listener) = (Poll::new().unwrap(), TcpListener::bind(([127, 0, 0, 1], 0).into()).unwrap());
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE).unwrap();
        let mut config = Config::default();
        config.port = listener.local_addr().unwrap().port();
        let seed = std::array::from_fn(|_| if fault == Fault::FixedSeed { 0 } else { fastrand::u8(..) });
        let node = Node::new(Instant::ZERO, Identity::new([1; 32]), config, seed);
        let (connections, file) = Default::default();
        Self { fault, node, start: time::Instant::now(), poll, listener, connections, file }
    }

    fn spawn(mut self) -> Running {
        let (stop, (sender, outcome)) = (Arc::new(Waker::new(self.poll.registry(), STOP).unwrap()), channel());
        // A waker that is dropped wakes nobody.
        let kept = stop.clone();
        thread::spawn(move || (sender.send(self.run()), kept));
        Running { stop, outcome }
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.start.elapsed()
    }

    fn run(&mut self) -> Result<Vec<u8>, String> {
        let mut ready = Events::with_capacity(64);
        loop {
            while let Some(action) = self.node.poll_action() {
                self.act(action)?;
            }
            while let Some(event) = self.node.poll_event() {
                match event {
                    Event::Complete { .. } => {
                        return Ok(self.file[usize::from(self.fault == Fault::CutsOutput)..].into());
                    }
                    Event::Partial { failure, .. } | Event::Failed { failure, .. } => return Err(failure.to_string()),
                    _ => {}
                }
            }
            let deadline = self.node.poll_timeout().filter(|_| self.fault != Fault::ForgetsTimer);
            let _ = self.poll.poll(&mut ready, deadline.map(|deadline| deadline - self.now()));
            for event in &ready {
                match event.token() {
                    STOP => return Err("stopped".into()),
                    LISTENER => self.accept(),
                    Token(number) => self.serve(ConnId::from_u64(number as u64), event.is_readable())?,
                }
            }
            if deadline.is_some() {
                self.node.handle_timeout(self.now());
            }
        }
    }

    fn act(&mut self, action: Action) -> Result<(), String> {
        let now = self.now();
        match (action, self.fault) {
            (Action::Dial { conn, address }, _) => self.adopt(conn, TcpStream::connect(address).unwrap(), false),
            (Action::Transmit { conn }, _) => {
                self.connections.entry(conn).and_modify(|connection| connection.wants_to_send = true);
                self.serve(conn, false)?;
            }
            (Action::Close { .. }, Fault::IgnoresClose) => {}
            (Action::Close { conn }, _) => _ = self.connections.remove(&conn),
            (Action::Prepare { .. }, Fault::IgnoresPrepare) | (Action::Verify { .. }, Fault::IgnoresVerify) => {}
            (Action::Prepare { job, layout, .. }, _) => {
                self.file = vec![0; layout.length() as usize];
                self.node.handle_prepared(now, job, Prepared::Empty);
            }
            (Action::Verify { job, piece, range }, fault) => {
                let hash = match fault {
                    Fault::VerifiesBlindly => self.node.content(job.transfer()).unwrap().hashes()[piece as usize],
                    _ => Sha1::digest(&self.file[range.start as usize..range.end as usize]).into(),
                };
                self.node.handle_verified(now, job, piece, Some(hash));
            }
            _ => {}
        }
        Ok(())
    }

    fn accept(&mut self) {
        while self.fault != Fault::IgnoresCallers
            && let Ok((stream, remote)) = self.listener.accept()
        {
            let conn = self.node.handle_accept(self.now(), Listener::Link, stream.local_addr().unwrap(), remote);
            self.adopt(conn.unwrap(), stream, true);
        }
    }

    fn adopt(&mut self, conn: ConnId, mut stream: TcpStream, is_connected: bool) {
        let both = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut stream, Token(conn.as_u64() as usize), both).unwrap();
        let _ = stream.set_nodelay(true);
        let size = Limits::default().buffer_size();
        let (inbox, outbox) = (vec![0; if self.fault == Fault::SmallBuffer { 64 << 10 } else { size }], vec![0; size]);
        let (wants_to_send, is_stuck, received, unsent) = Default::default();
        let connection = Connection { stream, is_connected, wants_to_send, is_stuck, inbox, received, outbox, unsent };
        self.connections.insert(conn, connection);
    }

    fn serve(&mut self, conn: ConnId, is_readable: bool) -> Result<(), String> {
        let Some(mut connection) = self.connections.remove(&conn) else { return Ok(()) };
        if !connection.is_connected && connection.stream.peer_addr().is_ok() && self.fault != Fault::NeverSaysConnected
        {
            connection.is_connected = true;
            self.node.handle_connected(self.now(), conn, connection.stream.local_addr().unwrap());
        }
        let has_failed = |result: io::Result<()>| result.is_err_and(|error| error.kind() != ErrorKind::WouldBlock);
        if !(is_readable && has_failed(self.receive(conn, &mut connection))
            || has_failed(self.transmit(conn, &mut connection)))
        {
            self.connections.insert(conn, connection);
        } else if self.fault == Fault::DiesOfReset && !connection.unsent.is_empty() {
            return Err("broken pipe".into());
        } else if self.fault != Fault::HidesClosedSockets {
            self.node.handle_closed(self.now(), conn);
        }
        Ok(())
    }

    fn receive(&mut self, conn: ConnId, Connection { stream, inbox, received, .. }: &mut Connection) -> io::Result<()> {
        let (fault, mut writes) = (self.fault, Vec::new());
        loop {
            let end = if fault == Fault::ReadsOnce { *received + 4096 } else { inbox.len() };
            let length @ 1.. = stream.read(&mut inbox[*received..end])? else {
                return Err(ErrorKind::UnexpectedEof.into());
            };
            let (now, length) = (self.now(), *received + length);
            let used = self.node.handle_stream(now, conn, &mut inbox[..length], |write, bytes| {
                let offset = if fault == Fault::StoresAtPieceOffset { write.begin.into() } else { write.offset };
                self.file[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                writes.extend((fault != Fault::NeverReportsWrites).then_some(write));
            });
            writes.drain(..).for_each(|write| self.node.handle_written(now, write, true));
            inbox.copy_within(used..length, 0);
            *received = if fault == Fault::DropsUnusedBytes { 0 } else { length - used };
            if fault == Fault::ReadsOnce {
                return Ok(());
            }
        }
    }

    fn transmit(&mut self, conn: ConnId, connection: &mut Connection) -> io::Result<()> {
        let Connection { stream, wants_to_send, is_stuck, outbox, unsent, .. } = connection;
        while !*is_stuck {
            while unsent.start < unsent.end {
                match (stream.write(&outbox[unsent.clone()]), self.fault) {
                    (Ok(length), _) => unsent.start += length,
                    (Err(error), Fault::BlocksOnWrite) if error.kind() == ErrorKind::WouldBlock => {
                        thread::sleep(time::Duration::from_millis(5));
                    }
                    (Err(error), fault) => {
                        unsent.end = if fault == Fault::DropsUnsentBytes { unsent.start } else { unsent.end };
                        *is_stuck = fault == Fault::NeverResumes;
                        return Err(error);
                    }
                }
            }
            if !*wants_to_send {
                break;
            }
            *unsent = 0..match self.node.poll_transmit(self.now(), conn, outbox) {
                Some(Transmit::Bytes(length)) => length,
                Some(Transmit::Read(read)) => {
                    let offset = if self.fault == Fault::ReadsFromZero { 0 } else { read.offset as usize };
                    outbox[read.gap.clone()].copy_from_slice(&self.file[offset..][..read.gap.len()]);
                    self.node.handle_read(self.now(), read, outbox, true)
                }
                None => 0,
            };
            *wants_to_send = unsent.end > 0 && self.fault != Fault::PollsOnce;
        }
        Ok(())
    }
}
