//! A whole node in your own event loop: one thread, `mio`, files in memory, and only the core.
//!
//! It stays on 127.0.0.1, and trades links with `lanfirst --interface lo`:
//!
//! ```text
//! mio_loop share FILE               prints the link and the address, and serves
//! mio_loop get LINK ADDRESS > FILE
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::{env, fs, time};

use lanfirst_core::invite::Link;
use lanfirst_core::link::Identity;
use lanfirst_core::node::{
    Action, Config, ConnId, Content, Event, Fetch, Limits, Listener, Node, Prepared, TransferId, Transmit, Wanted,
};
use lanfirst_core::torrent::{InfoBuilder, Magnet};
use lanfirst_core::{GroupKeys, Instant, Layout};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use sha1::{Digest, Sha1};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LISTENER: Token = Token(0);

fn main() -> Result<()> {
    let mut driver = Driver::new()?;
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [command, path] if command == "share" => {
            println!("{}\n{}", driver.share("shared.bin", fs::read(path)?)?, driver.address()?);
            loop {
                driver.next_event()?;
            }
        }
        [command, link, peer] if command == "get" => Ok(io::stdout().write_all(driver.get(link, peer.parse()?)?)?),
        _ => Err("usage: mio_loop share FILE | mio_loop get LINK ADDRESS".into()),
    }
}

/// The node, and all that it lacks: a clock, sockets and storage.
pub struct Driver {
    node: Node,
    start: time::Instant,
    poll: Poll,
    listener: TcpListener,
    connections: BTreeMap<ConnId, Connection>,
    files: BTreeMap<TransferId, Vec<u8>>,
}

struct Connection {
    stream: TcpStream,
    is_connected: bool,
    /// Its first `received` bytes have arrived, and the node has not used them yet.
    inbox: Vec<u8>,
    received: usize,
    /// Its `unsent` range waits for room in the socket.
    outbox: Vec<u8>,
    unsent: std::ops::Range<usize>,
}

impl Driver {
    /// Listens on any free port. The node is told of no interface, so it never asks for multicast.
    pub fn new() -> Result<Self> {
        let (poll, mut listener) = (Poll::new()?, TcpListener::bind(([127, 0, 0, 1], 0).into())?);
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let mut config = Config::default();
        config.port = listener.local_addr()?.port();
        let node = Node::new(Instant::ZERO, Identity::new(random()?), config, random()?);
        let (connections, files) = Default::default();
        Ok(Self { node, start: time::Instant::now(), poll, listener, connections, files })
    }

    /// Where members can dial it.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Shares a file in a one-off group, and gives its link.
    pub fn share(&mut self, name: &str, file: Vec<u8>) -> Result<String> {
        let piece_length = Layout::DEFAULT_PIECE_LENGTH;
        let hashes: Vec<u8> = file.chunks(piece_length as usize).flat_map(Sha1::digest).collect();
        let info = InfoBuilder::new(name, piece_length).single(file.len() as u64, false).finish(&hashes);
        let (content, secret) = (Content::torrent(info)?, random()?);
        let link = Link::new(Magnet::new(content.id()), Some(secret));
        let group = self.node.join(self.now(), GroupKeys::new(&secret))?;
        self.files.insert(self.node.share(self.now(), content, Some(group), None)?, file);
        Ok(link.to_string())
    }

    /// Runs the loop until the file of a one-off link has come from the member at `peer`.
    pub fn get(&mut self, link: &str, peer: SocketAddr) -> Result<&[u8]> {
        let link: Link = link.parse()?;
        let secret = link.secret.ok_or("the link holds no secret; share the file without a group")?;
        let mut fetch = Fetch::new(Wanted::InfoHash(link.magnet.info_hash));
        fetch.groups.push(self.node.join(self.now(), GroupKeys::new(&secret))?);
        self.node.add_peer(self.now(), peer);
        let ours = self.node.fetch(self.now(), fetch)?;
        loop {
            match self.next_event()? {
                Event::Complete { transfer } if transfer == ours => return Ok(&self.files[&ours]),
                Event::Partial { transfer, failure } | Event::Failed { transfer, failure } if transfer == ours => {
                    self.node.remove(self.now(), ours);
                    self.files.remove(&ours);
                    return Err(failure.into());
                }
                _ => {}
            }
        }
    }

    /// Runs the loop until the node has something to tell.
    pub fn next_event(&mut self) -> io::Result<Event> {
        let mut ready = Events::with_capacity(64);
        loop {
            while let Some(action) = self.node.poll_action() {
                self.act(action);
            }
            if let Some(event) = self.node.poll_event() {
                return Ok(event);
            }
            match self.poll.poll(&mut ready, self.node.poll_timeout().map(|deadline| deadline - self.now())) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &ready {
                match event.token() {
                    LISTENER => self.accept(),
                    Token(number) => self.serve(ConnId::from_u64(number as u64)),
                }
            }
            if self.node.poll_timeout().is_some_and(|deadline| deadline <= self.now()) {
                self.node.handle_timeout(self.now());
            }
        }
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.start.elapsed()
    }

    fn act(&mut self, action: Action) {
        let now = self.now();
        match action {
            Action::Dial { conn, address } => self.adopt(conn, TcpStream::connect(address), false),
            Action::Transmit { conn } => self.serve(conn),
            Action::Close { conn } => _ = self.connections.remove(&conn),
            Action::Prepare { job, layout, .. } => {
                let (mut file, length) = (Vec::new(), usize::try_from(layout.length()).unwrap_or(usize::MAX));
                let prepared = file.try_reserve_exact(length).map(|()| file.resize(length, 0));
                self.files.insert(job.transfer(), file);
                self.node.handle_prepared(now, job, prepared.map_or(Prepared::Failed, |()| Prepared::Empty));
            }
            Action::Verify { job, piece, range } => {
                let stored =
                    self.files.get(&job.transfer()).map(|file| &file[range.start as usize..range.end as usize]);
                self.node.handle_verified(now, job, piece, stored.map(|bytes| Sha1::digest(bytes).into()));
            }
            // The others come only with interfaces, origins, digests or trackers.
            _ => {}
        }
    }

    fn accept(&mut self) {
        while let Ok((stream, remote)) = self.listener.accept() {
            let Ok(local) = stream.local_addr() else { continue };
            if let Some(conn) = self.node.handle_accept(self.now(), Listener::Link, local, remote) {
                self.adopt(conn, Ok(stream), true);
            }
        }
    }

    fn adopt(&mut self, conn: ConnId, stream: io::Result<TcpStream>, is_connected: bool) {
        let (token, both) = (Token(conn.as_u64() as usize), Interest::READABLE | Interest::WRITABLE);
        let registered = stream.and_then(|mut stream| {
            self.poll.registry().register(&mut stream, token, both)?;
            // Some systems refuse this while a dial is under way, which costs only latency.
            let _ = stream.set_nodelay(true);
            Ok(stream)
        });
        let Ok(stream) = registered else { return self.node.handle_closed(self.now(), conn) };
        let buffer = || vec![0; Limits::default().buffer_size()];
        let connection =
            Connection { stream, is_connected, inbox: buffer(), received: 0, outbox: buffer(), unsent: 0..0 };
        self.connections.insert(conn, connection);
    }

    /// `mio` reports only changes, so each direction goes on until it would block.
    fn serve(&mut self, conn: ConnId) {
        let Some(mut connection) = self.connections.remove(&conn) else { return };
        let result = [Self::finish_dial, Self::receive, Self::transmit].iter().try_for_each(|step| {
            match step(self, conn, &mut connection) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
                result => result,
            }
        });
        match result {
            Err(error) if connection.is_connected || error.kind() != ErrorKind::NotConnected => {
                self.node.handle_closed(self.now(), conn);
            }
            _ => _ = self.connections.insert(conn, connection),
        }
    }

    fn finish_dial(&mut self, conn: ConnId, connection: &mut Connection) -> io::Result<()> {
        let Connection { stream, is_connected: is_connected @ false, .. } = connection else { return Ok(()) };
        stream.take_error()?.map_or(stream.peer_addr(), Err)?;
        *is_connected = true;
        self.node.handle_connected(self.now(), conn, stream.local_addr()?);
        Ok(())
    }

    fn receive(&mut self, conn: ConnId, Connection { stream, inbox, received, .. }: &mut Connection) -> io::Result<()> {
        let mut writes = Vec::new();
        loop {
            *received += match stream.read(&mut inbox[*received..])? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => length,
            };
            let now = self.now();
            let used = self.node.handle_stream(now, conn, &mut inbox[..*received], |write, bytes| {
                if let Some(file) = self.files.get_mut(&write.transfer) {
                    file[write.offset as usize..][..bytes.len()].copy_from_slice(bytes);
                }
                writes.push(write);
            });
            writes.drain(..).for_each(|write| self.node.handle_written(now, write, true));
            inbox.copy_within(used..*received, 0);
            *received -= used;
        }
    }

    /// The node is asked for more only when the socket has taken all, which is the back-pressure.
    fn transmit(&mut self, conn: ConnId, Connection { stream, outbox, unsent, .. }: &mut Connection) -> io::Result<()> {
        loop {
            while unsent.start < unsent.end {
                unsent.start += stream.write(&outbox[unsent.clone()])?;
            }
            *unsent = 0..match self.node.poll_transmit(self.now(), conn, outbox) {
                Some(Transmit::Bytes(length)) => length,
                Some(Transmit::Read(read)) => {
                    let file = &self.files[&read.transfer];
                    outbox[read.gap.clone()].copy_from_slice(&file[read.offset as usize..][..read.gap.len()]);
                    self.node.handle_read(self.now(), read, outbox, true)
                }
                None => return Ok(()),
            };
        }
    }
}

fn random() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
