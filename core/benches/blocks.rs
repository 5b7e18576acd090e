//! What a 16 KiB block costs in a whole node: picking, requesting, framing and keeping count.
//!
//! Two nodes are joined in memory. The cipher does nothing, every hash is zero, and no payload is
//! read or written, which leaves the core's own work. Each end is timed by itself.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use lanfirst_core::link::{Aead, Identity};
use lanfirst_core::node::{
    Action, Config, ConnId, Content, Event, Fetch, Limits, Listener, Node, Prepared, Swarm, Transmit, Wanted, Write,
};
use lanfirst_core::torrent::InfoBuilder;
use lanfirst_core::{GroupKeys, Instant};

const HOLDER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 17500));
const FETCHER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 2), 17500));
const BLOCK: u32 = 16 << 10;
/// The most bytes that one turn sends. With `TURN`, that is a wire of about 10 Gbit/s.
const WIRE: usize = 640 << 10;
const TURN: Duration = Duration::from_micros(400);

criterion_group! {
    name = blocks;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    targets = every_case
}
criterion_main!(blocks);

#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Link,
    BitTorrent,
}

fn every_case(criterion: &mut Criterion) {
    // In the first case, every block is also a piece to pick, verify and announce.
    for (name, wire, piece_length) in
        [("link, 16 KiB pieces", Wire::Link, BLOCK), ("BitTorrent, 256 KiB pieces", Wire::BitTorrent, 16 * BLOCK)]
    {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        for pieces in [1000, 1_000_000] {
            let mut info = InfoBuilder::new("zeros", piece_length);
            info.single(u64::from(piece_length) * pieces as u64, false);
            let content = Content::torrent(info.finish(&vec![0; 20 * pieces])).unwrap();
            for (end, name) in ["holder", "fetcher"].into_iter().enumerate() {
                let mut pair = Pair::new(wire, &content);
                group.bench_function(format!("{pieces} pieces/{name}"), |bencher| {
                    bencher.iter_custom(|blocks| pair.spend_on(blocks)[end]);
                });
            }
        }
    }
}

/// A download under way, which starts again whenever it ends.
struct Pair {
    wire: Wire,
    content: Content,
    holder: End,
    fetcher: End,
    now: Instant,
}

impl Pair {
    /// Runs up to the first block, so that no handshake is timed.
    fn new(wire: Wire, content: &Content) -> Self {
        let (mut holder, mut fetcher, now) = (End::new(1), End::new(2), Instant::ZERO);
        let mut fetch = Fetch::new(Wanted::Torrent(content.clone()));
        if wire == Wire::Link {
            let keys = GroupKeys::new(&[7; 32]);
            let group = holder.node.join(now, keys.clone()).unwrap();
            holder.node.share(now, content.clone(), Some(group), None).unwrap();
            holder.conn = holder.node.handle_accept(now, Listener::Link, HOLDER, FETCHER);
            fetch.groups.push(fetcher.node.join(now, keys).unwrap());
            fetcher.node.add_peer(now, HOLDER);
        } else {
            holder.node.share(now, content.clone(), None, Some(Swarm::default())).unwrap();
            holder.conn = holder.node.handle_accept(now, Listener::BitTorrent, HOLDER, FETCHER);
            fetch.swarm.insert(Swarm::default()).peers.push(HOLDER);
        }
        fetcher.node.fetch(now, fetch).unwrap();
        let mut pair = Self { wire, content: content.clone(), holder, fetcher, now };
        while pair.fetcher.received == 0 {
            assert!(pair.now < Instant::from_millis(1000), "the download does not start");
            pair.turn();
        }
        pair
    }

    /// The time that the holder and the fetcher take for so many blocks.
    fn spend_on(&mut self, blocks: u64) -> [Duration; 2] {
        let (mut spent, mut bytes, wanted) = ([Duration::ZERO; 2], 0, blocks * u64::from(BLOCK));
        let mut idle_turns = 0;
        while bytes < wanted {
            if self.fetcher.is_complete {
                *self = Self::new(self.wire, &self.content);
            }
            self.fetcher.received = 0;
            let [holder, fetcher] = self.turn();
            spent = [spent[0] + holder, spent[1] + fetcher];
            bytes += self.fetcher.received;
            idle_turns = if self.fetcher.received == 0 { idle_turns + 1 } else { 0 };
            assert!(idle_turns < 1000, "the download has stalled");
        }
        // The last turn brings more than was asked for.
        spent.map(|time| time.mul_f64(wanted as f64 / bytes as f64))
    }

    fn turn(&mut self) -> [Duration; 2] {
        self.now = self.now + TURN;
        [self.holder.turn(self.now, &mut self.fetcher.inbox), self.fetcher.turn(self.now, &mut self.holder.inbox)]
    }
}

/// A node with one connection.
struct End {
    node: Box<Node>,
    conn: Option<ConnId>,
    inbox: Inbox,
    writes: Vec<Write>,
    received: u64,
    is_complete: bool,
}

struct Inbox {
    bytes: Vec<u8>,
    filled: usize,
}

impl End {
    fn new(seed: u8) -> Self {
        let mut config = Config::default();
        config.aes = Some(|_| Box::new(NoCipher));
        config.bittorrent_port = Some(6881);
        let node = Box::new(Node::new(Instant::ZERO, Identity::new([seed; 32]), config, [seed; 32]));
        let inbox = Inbox { bytes: vec![0; WIRE], filled: 0 };
        Self { node, conn: None, inbox, writes: Vec::new(), received: 0, is_complete: false }
    }

    fn turn(&mut self, now: Instant, far: &mut Inbox) -> Duration {
        let started = std::time::Instant::now();
        if self.node.poll_timeout().is_some_and(|deadline| deadline <= now) {
            self.node.handle_timeout(now);
        }
        self.conn.inspect(|conn| self.receive(now, *conn));
        self.act(now);
        self.conn.inspect(|conn| self.transmit(now, *conn, far));
        started.elapsed()
    }

    fn receive(&mut self, now: Instant, conn: ConnId) {
        let Inbox { bytes, filled } = &mut self.inbox;
        let used = self.node.handle_stream(now, conn, &mut bytes[..*filled], |write, payload| {
            self.received += payload.len() as u64;
            self.writes.push(write);
        });
        bytes.copy_within(used..*filled, 0);
        *filled -= used;
        self.writes.drain(..).for_each(|write| self.node.handle_written(now, write, true));
    }

    fn act(&mut self, now: Instant) {
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Dial { conn, .. } => self.node.handle_connected(now, *self.conn.insert(conn), FETCHER),
                Action::Prepare { job, .. } => self.node.handle_prepared(now, job, Prepared::Empty),
                Action::Verify { job, piece, .. } => assert!(self.node.handle_verified(now, job, piece, Some([0; 20]))),
                _ => {}
            }
        }
        while let Some(event) = self.node.poll_event() {
            self.is_complete |= matches!(event, Event::Complete { .. });
        }
    }

    fn transmit(&mut self, now: Instant, conn: ConnId, far: &mut Inbox) {
        while WIRE - far.filled >= Limits::default().buffer_size() {
            let room = &mut far.bytes[far.filled..];
            far.filled += match self.node.poll_transmit(now, conn, room) {
                Some(Transmit::Bytes(length)) => length,
                Some(Transmit::Read(read)) => self.node.handle_read(now, read, room, true),
                None => break,
            };
        }
    }
}

struct NoCipher;

impl Aead for NoCipher {
    fn seal(&self, _: &[u8; 12], _: &[u8], _: &mut [u8]) -> [u8; 16] {
        [0; 16]
    }

    fn open(&self, _: &[u8; 12], _: &[u8], _: &mut [u8], _: &[u8; 16]) -> bool {
        true
    }

    fn set_key(&mut self, _: &[u8; 32]) {}
}
