//! Writing and hashing pieces.
//!
//! All the work on one piece goes through one lane, in order. The lane hashes each block while it
//! is in cache, so that a piece is read back only from where its writes came out of order.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use sha1::{Digest, Sha1};

use super::buffers::Buffers;
use crate::disk;
use crate::storage::Storage;
use crate::sync::{Bell, lock};
use crate::workers::{BLOCK_JOBS, Workers};

const READ_BACK_SIZE: usize = 128 << 10;
/// With this many bytes waiting to be written, origins are not read.
const MAX_BACKLOG: usize = 4 << 20;
/// A report waits for the node's lock, which is held while records are opened, and then sends a request.
const TASKS_PER_REPORT: usize = 8;

pub(crate) struct Writers {
    workers: Workers,
    lanes: Vec<Arc<Mutex<Lane>>>,
    backlog: Arc<Backlog>,
}

/// Where a block goes.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub piece: u32,
    /// Where it starts in the piece.
    pub begin: u32,
    /// Where it starts in the content.
    pub offset: u64,
}

/// What waits to be written.
#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    shrunk: Bell,
    buffers: Buffers,
}

struct Lane {
    tasks: VecDeque<Task>,
    /// `None` while a worker has them, and is running the tasks.
    prefixes: Option<Prefixes>,
}

/// It gives the call that reports its outcome.
type Task = Box<dyn FnOnce(&mut Prefixes) -> Report + Send>;
type Report = Box<dyn FnOnce()>;

/// For each piece that is being written, by its storage's address and its number, the hash of its start.
#[derive(Default)]
struct Prefixes(BTreeMap<(usize, u32), Prefix>);

struct Prefix {
    /// Keeps the address from being used again, and shows when the storage has gone.
    storage: Weak<dyn Storage>,
    hash: Sha1,
    length: u32,
}

impl Writers {
    pub(super) fn new(workers: Workers) -> Self {
        // One core is left to the thread that receives.
        let count = (thread::available_parallelism().map_or(1, NonZero::get) - 1).clamp(1, BLOCK_JOBS);
        let lane = |_| Arc::new(Mutex::new(Lane { tasks: VecDeque::new(), prefixes: Some(Prefixes::default()) }));
        Self { workers, lanes: (0..count).map(lane).collect(), backlog: Arc::default() }
    }

    /// Queues a copy of `bytes`. The node's window bounds the queue.
    pub(super) fn write(
        &self,
        storage: Option<Arc<dyn Storage>>,
        block: Block,
        bytes: &[u8],
        done: impl FnOnce(Result<(), disk::Error>) + Send + 'static,
    ) {
        let backlog = self.backlog.clone();
        let mut copy = backlog.buffers.take(0);
        copy.clear();
        copy.extend_from_slice(bytes);
        backlog.bytes.fetch_add(bytes.len(), Ordering::SeqCst);
        self.queue(block.piece, move |prefixes| {
            let result = storage.map_or(Ok(()), |storage| prefixes.write(&storage, block, &copy));
            backlog.bytes.fetch_sub(copy.len(), Ordering::SeqCst);
            backlog.buffers.give(copy);
            backlog.shrunk.ring();
            Box::new(|| done(result))
        });
    }

    /// Computes the SHA-1 of a piece, after all the writes that are queued for it.
    pub(super) fn hash(
        &self,
        storage: Arc<dyn Storage>,
        piece: u32,
        range: Range<u64>,
        done: impl FnOnce(Result<[u8; 20], disk::Error>) + Send + 'static,
    ) {
        self.queue(piece, move |prefixes| {
            let hash = prefixes.hash(&storage, piece, range);
            Box::new(|| done(hash))
        });
    }

    /// Completes when little enough waits to be written. The node's window does not cover an origin's bytes.
    pub(crate) async fn has_room(&self) {
        self.backlog.shrunk.until(|| (self.backlog.bytes.load(Ordering::SeqCst) < MAX_BACKLOG).then_some(())).await;
    }

    pub(super) fn trim(&self) {
        self.backlog.buffers.trim();
    }

    fn queue(&self, piece: u32, task: impl FnOnce(&mut Prefixes) -> Report + Send + 'static) {
        let shared = &self.lanes[piece as usize % self.lanes.len()];
        let mut lane = lock(shared);
        lane.tasks.push_back(Box::new(task));
        let Some(mut prefixes) = lane.prefixes.take() else { return };
        drop(lane);
        let shared = shared.clone();
        self.workers.spawn(move || {
            let mut lane = lock(&shared);
            while !lane.tasks.is_empty() {
                let count = lane.tasks.len().min(TASKS_PER_REPORT);
                let tasks: Vec<Task> = lane.tasks.drain(..count).collect();
                drop(lane);
                let reports: Vec<Report> = tasks.into_iter().map(|task| task(&mut prefixes)).collect();
                reports.into_iter().for_each(|report| report());
                lane = lock(&shared);
            }
            lane.prefixes = Some(prefixes);
        });
    }
}

impl Prefixes {
    fn write(&mut self, storage: &Arc<dyn Storage>, block: Block, bytes: &[u8]) -> Result<(), disk::Error> {
        // A write into the prefix makes its hash void.
        let prefix = self.0.remove(&key(storage, block.piece)).filter(|prefix| prefix.length <= block.begin);
        storage.write(block.offset, bytes)?;
        let mut prefix = prefix.unwrap_or_else(|| Prefix::empty(storage));
        if prefix.length == block.begin {
            prefix.hash.update(bytes);
            prefix.length += bytes.len() as u32;
        }
        self.0.insert(key(storage, block.piece), prefix);
        Ok(())
    }

    fn hash(&mut self, storage: &Arc<dyn Storage>, piece: u32, range: Range<u64>) -> Result<[u8; 20], disk::Error> {
        let mut prefix = self.0.remove(&key(storage, piece)).unwrap_or_else(|| Prefix::empty(storage));
        self.0.retain(|_, prefix| prefix.storage.strong_count() > 0);
        let mut buffer = Vec::new();
        for offset in (range.start + u64::from(prefix.length)..range.end).step_by(READ_BACK_SIZE) {
            buffer.resize((range.end - offset).min(READ_BACK_SIZE as u64) as usize, 0);
            storage.read(offset, &mut buffer)?;
            prefix.hash.update(&buffer);
        }
        Ok(prefix.hash.finalize().into())
    }
}

impl Prefix {
    fn empty(storage: &Arc<dyn Storage>) -> Self {
        Self { storage: Arc::downgrade(storage), hash: Sha1::new(), length: 0 }
    }
}

fn key(storage: &Arc<dyn Storage>, piece: u32) -> (usize, u32) {
    (Arc::as_ptr(storage).addr(), piece)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Its bytes, and how many have been read.
    #[derive(Default)]
    struct Memory(Mutex<([u8; 6], usize)>);

    impl Storage for Memory {
        fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), disk::Error> {
            let (bytes, read) = &mut *lock(&self.0);
            buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
            *read += buffer.len();
            Ok(())
        }

        fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), disk::Error> {
            lock(&self.0).0[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        }

        fn record(&self, _: u32, _: [u8; 20]) {}
    }

    #[test]
    fn a_piece_is_read_back_only_from_where_its_writes_came_out_of_order() {
        let in_order = [(0, "ab"), (2, "cd"), (4, "ef")];
        let swapped = [(0, "ab"), (4, "ef"), (2, "cd")];
        let rewritten = [(0, "abXXef"), (2, "cd"), (4, "ef")];
        for (blocks, read_back) in [(in_order, 0), (swapped, 2), (rewritten, 6)] {
            let (writers, memory, (sender, hash)) =
                (Writers::new(Workers::new()), Arc::<Memory>::default(), mpsc::channel());
            for (begin, text) in blocks {
                let block = Block { piece: 0, begin, offset: begin.into() };
                writers.write(Some(memory.clone()), block, text.as_bytes(), Result::unwrap);
            }
            writers.hash(memory.clone(), 0, 0..6, move |hash| sender.send(hash.unwrap()).unwrap());
            assert_eq!(hash.recv().unwrap(), <[u8; 20]>::from(Sha1::digest("abcdef")));
            assert_eq!(lock(&memory.0).1, read_back);
        }
    }
}
