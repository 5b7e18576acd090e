//! The threads that write and hash pieces.
//!
//! All the work on one piece goes to one thread, in order. That thread hashes each block while it
//! is in cache, so that a piece is read back only from where its writes came out of order.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use lanfirst_core::node::{Job, TransferId, Write};
use sha1::{Digest, Sha1};

use super::{Engine, Transfers};
use crate::Error;
use crate::disk::{self, Store};
use crate::jobs::Mail;
use crate::sync::{Bell, lock, spawn};

/// Four threads hash about 5 GB/s, which is more than the one lock lets through.
const MAX_LANES: usize = 4;
const READ_BACK_SIZE: usize = 128 << 10;
/// The most spare buffers in a pool.
const POOL_SIZE: usize = 64;

#[derive(Default)]
pub(crate) struct Writers {
    lanes: Vec<Sender<Task>>,
    pub(super) backlog: Arc<Backlog>,
}

/// What waits to be written.
#[derive(Default)]
pub(super) struct Backlog {
    pub bytes: AtomicUsize,
    pub shrunk: Bell,
    buffers: Pool,
}

/// Spare buffers.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Vec<u8>>>);

enum Task {
    Write { write: Write, store: Option<Arc<Store>>, bytes: Vec<u8> },
    Verify { job: Job, store: Option<Arc<Store>>, piece: u32, range: Range<u64> },
}

struct Lane {
    engine: Arc<Engine>,
    backlog: Arc<Backlog>,
    prefixes: BTreeMap<(TransferId, u32), Prefix>,
}

/// The hash of a piece's first `length` bytes, as they are in `store`.
struct Prefix {
    store: Weak<Store>,
    hash: Sha1,
    length: u32,
}

impl Writers {
    pub(super) fn start(engine: &Arc<Engine>) -> Result<(), Error> {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_LANES) {
            let (sender, tasks) = mpsc::channel();
            let backlog = engine.core().writers.backlog.clone();
            let mut lane = Lane { engine: engine.clone(), backlog, prefixes: BTreeMap::new() };
            spawn("disk", move || tasks.into_iter().for_each(|task| lane.run(task)))?;
            engine.core().writers.lanes.push(sender);
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.lanes.clear();
    }

    /// Queues a copy of `bytes`. The node's window bounds the queue.
    pub(crate) fn write(&self, transfers: &Transfers, write: Write, bytes: &[u8]) {
        let mut copy = self.backlog.buffers.take(0);
        copy.clear();
        copy.extend_from_slice(bytes);
        self.backlog.bytes.fetch_add(bytes.len(), Ordering::SeqCst);
        self.send(write.piece, Task::Write { store: transfers.store(write.transfer), write, bytes: copy });
    }

    /// Gives the spare buffers back to the system.
    pub(crate) fn trim(&self) {
        self.backlog.buffers.trim();
    }

    pub(super) fn verify(&self, transfers: &Transfers, job: Job, piece: u32, range: Range<u64>) {
        self.send(piece, Task::Verify { job, store: transfers.store(job.transfer()), piece, range });
    }

    fn send(&self, piece: u32, task: Task) {
        // There are no lanes only after a stop, when no answer is awaited.
        if let Some(lane) = (piece as usize).checked_rem(self.lanes.len()) {
            let _ = self.lanes[lane].send(task);
        }
    }
}

impl Pool {
    /// A spare buffer as it was given, or else a new one of `length` zeros.
    pub(crate) fn take(&self, length: usize) -> Vec<u8> {
        let spare = lock(&self.0).pop();
        spare.unwrap_or_else(|| vec![0; length])
    }

    pub(crate) fn give(&self, buffer: Vec<u8>) {
        let mut spare = lock(&self.0);
        if !buffer.is_empty() && spare.len() < POOL_SIZE {
            spare.push(buffer);
        }
    }

    pub(super) fn trim(&self) {
        lock(&self.0).clear();
    }
}

impl Lane {
    fn run(&mut self, task: Task) {
        match task {
            Task::Write { write, store, bytes } => {
                let result = store.as_ref().map_or(Ok(()), |store| self.write(store, &write, &bytes));
                self.backlog.bytes.fetch_sub(bytes.len(), Ordering::SeqCst);
                self.backlog.buffers.give(bytes);
                self.backlog.shrunk.ring();
                self.engine.with(|core, now| {
                    // A store that has been replaced refuses writes, which is no fault of the disk.
                    let current = core.transfers.store(write.transfer);
                    let is_stale = current.as_ref().map(Arc::as_ptr) != store.as_ref().map(Arc::as_ptr);
                    let ok = is_stale || core.note_fault(write.transfer, result).is_some();
                    core.node.handle_written(now, write, ok);
                });
            }
            Task::Verify { job, store, piece, range } => {
                let result = store.map(|store| self.hash(&store, job.transfer(), piece, range));
                self.engine.with(|core, now| {
                    let hash = result.and_then(|result| core.note_fault(job.transfer(), result));
                    if core.node.handle_verified(now, job, piece, hash)
                        && let Some(hash) = hash
                        && core.node.content(job.transfer()).is_some_and(|content| content.info().is_none())
                    {
                        core.transfers.post(job.transfer(), Mail::Verified(piece, hash));
                    }
                });
            }
        }
    }

    fn write(&mut self, store: &Arc<Store>, write: &Write, bytes: &[u8]) -> Result<(), disk::Error> {
        let prefix = self.take_prefix(store, write.transfer, write.piece);
        store.write(write.offset, bytes)?;
        // A write into the prefix makes its hash void.
        let mut prefix = prefix.filter(|prefix| prefix.length <= write.begin).unwrap_or_else(|| Prefix::empty(store));
        if prefix.length == write.begin {
            prefix.hash.update(bytes);
            prefix.length += bytes.len() as u32;
        }
        self.prefixes.insert((write.transfer, write.piece), prefix);
        Ok(())
    }

    fn hash(
        &mut self,
        store: &Arc<Store>,
        transfer: TransferId,
        piece: u32,
        range: Range<u64>,
    ) -> Result<[u8; 20], disk::Error> {
        let mut prefix = self.take_prefix(store, transfer, piece).unwrap_or_else(|| Prefix::empty(store));
        self.prefixes.retain(|_, prefix| prefix.store.strong_count() > 0);
        let mut buffer = Vec::new();
        for offset in (range.start + u64::from(prefix.length)..range.end).step_by(READ_BACK_SIZE) {
            buffer.resize((range.end - offset).min(READ_BACK_SIZE as u64) as usize, 0);
            store.read(offset, &mut buffer)?;
            prefix.hash.update(&buffer);
        }
        Ok(prefix.hash.finalize().into())
    }

    fn take_prefix(&mut self, store: &Arc<Store>, transfer: TransferId, piece: u32) -> Option<Prefix> {
        self.prefixes.remove(&(transfer, piece)).filter(|prefix| prefix.store.as_ptr() == Arc::as_ptr(store))
    }
}

impl Prefix {
    fn empty(store: &Arc<Store>) -> Self {
        Self { store: Arc::downgrade(store), hash: Sha1::new(), length: 0 }
    }
}
