//! The room that the cache takes, and making more.
//!
//! The ledger is raised before a file is made and lowered after one is removed, so a kill can only leave it too high.
//! Whenever it says that the cache is full, the files are counted anew.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::disk::platform::{self, Access};

/// What a name is taken to cost: a block of the disk.
pub(super) const NAME_COST: u64 = 4096;
/// Among more files than this, a twentieth more go than must, so that the count is paid for by many additions.
const FEW_FILES: usize = 1000;
/// Ten seconds in all. A blocking lock would wait for ever on a suspended process.
const LOCK_ATTEMPTS: u32 = 10_000;
const LOCK_PAUSE: Duration = Duration::from_millis(1);

/// Held by one process at a time.
pub(super) struct Ledger<'a> {
    folder: &'a Path,
    file: File,
    _turn: MutexGuard<'static, ()>,
}

/// A file of the cache, as the count finds it.
pub(super) struct Counted<'a> {
    pub path: &'a Path,
    pub used: SystemTime,
    pub cost: u64,
    pub is_object: bool,
}

impl<'a> Ledger<'a> {
    pub(super) fn lock(folder: &'a Path) -> io::Result<Self> {
        // A process's own threads queue here, and so need not poll for the file.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = crate::sync::lock(&TURN);
        let file = platform::open_in(folder, "ledger", Access::Create)?;
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Self { folder, file, _turn }),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, "another process keeps it locked"))
    }

    /// Books `cost` more, dropping the least recently used files if that is needed to stay within `limit`, or to leave
    /// no more than `spare` of the disk's free room taken.
    pub(super) fn book(&self, cost: u64, limit: u64, spare: i128) -> io::Result<()> {
        let taken = match self.read().filter(|taken| taken.saturating_add(cost) <= limit && i128::from(cost) <= spare) {
            Some(taken) => taken,
            None => self.shrink(|taken| {
                let fits_disk = u64::try_from(i128::from(taken) + spare).unwrap_or(0);
                limit.min(fits_disk).checked_sub(cost)
            })?,
        };
        self.write(taken + cost)
    }

    /// Drops the least recently used files until they cost no more than `goal` allows, given what they cost now. If it
    /// allows nothing, none is dropped. Gives the cost of the rest.
    pub(super) fn shrink(&self, goal: impl Fn(u64) -> Option<u64>) -> io::Result<u64> {
        let (mut files, full) = (Vec::new(), || io::Error::new(ErrorKind::StorageFull, "there is no room in it"));
        count(self.folder, &mut |file| files.push((file.used, file.cost)));
        let mut taken: u64 = files.iter().map(|(_, cost)| cost).sum();
        let goal = goal(taken).ok_or_else(full)?;
        if taken > goal {
            files.sort_unstable();
            let dropped_before = files.iter().scan(0, |sum, (_, cost)| Some(std::mem::replace(sum, *sum + cost)));
            let needed = dropped_before.take_while(|dropped| taken - dropped > goal).count();
            let extra = if files.len() > FEW_FILES { files.len() / 20 } else { 0 };
            let (newest, _) = files[(needed + extra).min(files.len()) - 1];
            taken = 0;
            count(self.folder, &mut |file| {
                // One that has been used since the first count is spared only if the goal allows.
                let is_dropped = file.used <= newest || taken + file.cost > goal;
                if !is_dropped || fs::remove_file(file.path).is_err() {
                    taken += file.cost;
                }
            });
        }
        self.write(taken)?;
        if taken > goal { Err(full()) } else { Ok(taken) }
    }

    /// The number is written twice, so that damage shows.
    fn read(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        platform::read_up_to(&self.file, words.as_flattened_mut(), 0).ok()?;
        let [taken, inverse] = words.map(u64::from_be_bytes);
        (taken == !inverse).then_some(taken)
    }

    fn write(&self, taken: u64) -> io::Result<()> {
        platform::write_all_at(&self.file, [taken, !taken].map(u64::to_be_bytes).as_flattened(), 0)
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

/// Shows `visit` every object and every name. No link is followed.
pub(super) fn count(folder: &Path, visit: &mut dyn FnMut(Counted<'_>)) {
    let mut folders = vec![(folder.join("objects"), true), (folder.join("names"), false)];
    while let Some((folder, is_object)) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match platform::entry_metadata(&entry) {
                Ok(found) if found.is_dir() => folders.push((entry.path(), is_object)),
                Ok(found) => visit(Counted {
                    path: &entry.path(),
                    used: found.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                    cost: if is_object { found.len() } else { found.len().max(NAME_COST) },
                    is_object,
                }),
                Err(_) => {}
            }
        }
    }
}
