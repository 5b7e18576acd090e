//! How much heap a whole node takes, and that no block costs an allocation.
//!
//! Two nodes are joined in memory. All the driver's buffers are made beforehand, so whatever is
//! allocated during a node's turn is the node's. `--nocapture` shows the figures.
#![cfg(feature = "alloc")]

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use lanfirst_core::link::Identity;
use lanfirst_core::node::{
    Action, Config, ConnId, Content, Event, Fetch, Limits, Listener, Node, Prepared, Transmit, Wanted, Write,
};
use lanfirst_core::torrent::InfoBuilder;
use lanfirst_core::{GroupKeys, Instant};
use sha1::{Digest, Sha1};

const SEEDER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 17500));
const DOWNLOADER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 2), 17500));
/// The most bytes in flight in each direction.
const WIRE: usize = 1 << 20;

#[test]
fn the_smallest_node_downloads_in_64_kib() {
    let [_, downloader] = download(Limits::SMALLEST, Limits::SMALLEST.pieces, 32 << 10);
    assert!(downloader.peak <= 64 << 10, "{downloader:?}");
    assert!(downloader.peak > size_of::<Node>() as i64, "the node itself was not counted");
}

#[test]
fn the_smallest_node_allocates_nothing_for_a_block() {
    assert_flat(Limits::SMALLEST, 32 << 10);
}

#[test]
fn the_default_node_allocates_nothing_for_a_block() {
    assert_flat(Limits::default(), 256 << 10);
}

/// Four times the blocks, in more pieces or in longer ones, is 384 more of them. The slack
/// is for the few vectors that double once or twice more.
fn assert_flat(limits: Limits, piece_length: u32) {
    let base = download(limits, 64, piece_length);
    for larger in [download(limits, 256, piece_length), download(limits, 64, 4 * piece_length)] {
        for (base, larger) in base.iter().zip(&larger) {
            assert!(larger.allocations <= base.allocations + 4, "{base:?} grew to {larger:?}");
        }
    }
}

/// Fetches a file by its info hash alone, and gives the heap use of the seeder and the downloader.
fn download(limits: Limits, pieces: u32, piece_length: u32) -> [Usage; 2] {
    let file: Vec<u8> = (0..pieces * piece_length / 4).flat_map(u32::to_le_bytes).collect();
    let hashes: Vec<u8> = file.chunks(piece_length as usize).flat_map(Sha1::digest).collect();
    let info = InfoBuilder::new("update.bin", piece_length).single(file.len() as u64, false).finish(&hashes);
    let content = Content::torrent(info).unwrap();
    let (keys, mut now) = (GroupKeys::new(&[7; 32]), Instant::ZERO);

    let mut usage = [Usage::default(), Usage::default()];
    let (mut seeder, mut downloader) = (Driver::new(file.clone()), Driver::new(vec![0; file.len()]));
    let mut seeding = usage[0].count(|| {
        let mut node = start(1, Limits::default());
        let group = node.join(now, keys.clone()).unwrap();
        node.share(now, content.clone(), Some(group), None).unwrap();
        seeder.conn = node.handle_accept(now, Listener::Link, SEEDER, DOWNLOADER);
        node
    });
    let mut downloading = usage[1].count(|| {
        let mut node = start(2, limits);
        let mut fetch = Fetch::new(Wanted::InfoHash(content.id()));
        fetch.groups.push(node.join(now, keys.clone()).unwrap());
        node.fetch(now, fetch).unwrap();
        node.add_peer(now, SEEDER);
        node
    });
    while !downloader.is_complete {
        assert!(now < Instant::from_millis(1000), "the download has stalled");
        now = now + Duration::from_micros(50);
        usage[0].count(|| seeder.turn(&mut seeding, now, &mut downloader.inbox));
        usage[1].count(|| downloader.turn(&mut downloading, now, &mut seeder.inbox));
    }
    assert!(downloader.file == file);
    println!("window {}, {pieces} pieces of {piece_length}: seeder and downloader {usage:?}", limits.window);
    usage
}

fn start(seed: u8, limits: Limits) -> Box<Node> {
    let mut config = Config::default();
    config.limits = limits;
    Box::new(Node::new(Instant::ZERO, Identity::new([seed; 32]), config, [seed; 32]))
}

#[derive(Debug, Default)]
struct Usage {
    allocations: u64,
    held: i64,
    /// A vector that grows counts with both its old and its new storage.
    peak: i64,
}

impl Usage {
    fn count<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        let counted = allocation_counter::measure(|| result = Some(work()));
        self.allocations += counted.count_total;
        self.peak = self.peak.max(self.held + counted.bytes_max as i64);
        self.held += counted.bytes_current;
        result.unwrap()
    }
}

/// One connection and one file.
struct Driver {
    conn: Option<ConnId>,
    file: Vec<u8>,
    inbox: Vec<u8>,
    buffer: Vec<u8>,
    written: Vec<Write>,
    is_complete: bool,
}

impl Driver {
    fn new(file: Vec<u8>) -> Self {
        let buffer = vec![0; Limits::default().buffer_size()];
        let (inbox, written) = (Vec::with_capacity(WIRE), Vec::with_capacity(1024));
        Self { conn: None, file, inbox, buffer, written, is_complete: false }
    }

    fn turn(&mut self, node: &mut Node, now: Instant, wire: &mut Vec<u8>) {
        if node.poll_timeout().is_some_and(|deadline| deadline <= now) {
            node.handle_timeout(now);
        }
        if let Some(conn) = self.conn {
            self.receive(node, now, conn);
            self.transmit(node, now, conn, wire);
        }
        while let Some(action) = node.poll_action() {
            match action {
                Action::Dial { conn, .. } => {
                    assert_eq!(self.conn.replace(conn), None);
                    node.handle_connected(now, conn, DOWNLOADER);
                }
                Action::Prepare { job, .. } => node.handle_prepared(now, job, Prepared::Empty),
                Action::Verify { job, piece, range } => {
                    let hash = Sha1::digest(&self.file[range.start as usize..range.end as usize]);
                    node.handle_verified(now, job, piece, Some(hash.into()));
                }
                Action::Transmit { .. } => {}
                other => panic!("unexpected {other:?}"),
            }
        }
        while let Some(event) = node.poll_event() {
            self.is_complete |= matches!(event, Event::Complete { .. });
        }
    }

    fn receive(&mut self, node: &mut Node, now: Instant, conn: ConnId) {
        let used = node.handle_stream(now, conn, &mut self.inbox, |write, bytes| {
            self.file[write.offset as usize..][..bytes.len()].copy_from_slice(bytes);
            self.written.push(write);
        });
        self.inbox.drain(..used);
        self.written.drain(..).for_each(|write| node.handle_written(now, write, true));
    }

    fn transmit(&mut self, node: &mut Node, now: Instant, conn: ConnId, wire: &mut Vec<u8>) {
        while wire.len() + self.buffer.len() <= WIRE {
            let length = match node.poll_transmit(now, conn, &mut self.buffer) {
                Some(Transmit::Bytes(length)) => length,
                Some(Transmit::Read(read)) => {
                    let content = &self.file[read.offset as usize..][..read.gap.len()];
                    self.buffer[read.gap.clone()].copy_from_slice(content);
                    node.handle_read(now, read, &mut self.buffer, true)
                }
                None => break,
            };
            wire.extend_from_slice(&self.buffer[..length]);
        }
    }
}
