//! The most recently used files of all stores.
//!
//! The cache is one for the process because the limit on open files is: a server with a thousand
//! stores keeps no more open than one with a single store. Its lock is never held over a system
//! call, closing included.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// Leaves most of macOS's default limit of 256 to sockets.
const CAPACITY: usize = 48;
/// A file older than this is opened again by its path, which shows whether it changed.
pub(super) const MAX_AGE: Duration = Duration::from_secs(1);

/// Ordered from the least to the most recently used.
static SLOTS: Mutex<Vec<Slot>> = Mutex::new(Vec::new());

struct Slot {
    owner: u64,
    index: usize,
    opened: Instant,
    file: Arc<File>,
}

/// One store's view of the cache. Dropping it closes the store's files.
#[derive(Debug)]
pub(super) struct OpenFiles {
    owner: u64,
}

impl OpenFiles {
    pub(super) fn new() -> Self {
        static NEXT_OWNER: AtomicU64 = AtomicU64::new(0);
        let owner = NEXT_OWNER.fetch_add(1, Ordering::Relaxed);
        Self { owner }
    }

    pub(super) fn get(&self, index: usize, now: Instant) -> Option<Arc<File>> {
        let mut slots = slots();
        let position = self.position(&slots, index)?;
        let slot = slots.remove(position);
        if now.duration_since(slot.opened) >= MAX_AGE {
            drop(slots);
            return None;
        }
        let file = slot.file.clone();
        slots.push(slot);
        Some(file)
    }

    pub(super) fn insert(&self, index: usize, file: Arc<File>, now: Instant) {
        let mut slots = slots();
        let oldest = (slots.len() >= CAPACITY).then_some(0);
        let evicted = self.position(&slots, index).or(oldest);
        let evicted = evicted.map(|position| slots.remove(position));
        slots.push(Slot { owner: self.owner, index, opened: now, file });
        drop(slots);
        drop(evicted);
    }

    pub(super) fn close_all(&self) {
        let ours = |slot: &mut Slot| slot.owner == self.owner;
        let closing: Vec<Slot> = slots().extract_if(.., ours).collect();
        drop(closing);
    }

    fn position(&self, slots: &[Slot], index: usize) -> Option<usize> {
        let wanted = |slot: &Slot| slot.owner == self.owner && slot.index == index;
        slots.iter().rposition(wanted)
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        self.close_all();
    }
}

fn slots() -> MutexGuard<'static, Vec<Slot>> {
    lock(&SLOTS)
}
