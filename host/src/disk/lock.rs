//! The lock that gives a staging folder to one download.
//!
//! Some network file systems have no locks. There the lock file names its holder, who counts while it is alive.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::process;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use same_file::Handle;

use super::platform::{self, Access};

pub(super) const FILE_NAME: &str = "lock";
/// Without locks, a holder that has written nothing for this long has gone, whatever has its process ID now.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// This process, by a random number, its ID and its host.
static HOLDER: LazyLock<String> = LazyLock::new(|| {
    format!("{} {} {}", getrandom::u64().unwrap_or_default(), process::id(), gethostname::gethostname().display())
});

#[derive(Debug)]
pub(super) struct Lock(Handle);

pub(super) enum Attempt {
    Won(Lock),
    Held,
    /// Someone is only listing or removing the folder.
    Again,
}

impl Lock {
    /// `last_write` is when the folder's data was last changed.
    pub(super) fn try_take(folder: &Path, last_write: SystemTime) -> io::Result<Attempt> {
        let file = platform::open_in(folder, FILE_NAME, Access::Create)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) if !platform::lacks_locks(&error) => return Err(error),
            Err(_) if is_held(&file, last_write) => return Ok(Attempt::Held),
            Err(TryLockError::WouldBlock) => return Ok(Attempt::Again),
            Err(TryLockError::Error(_)) => {
                file.set_len(0)?;
                platform::write_all_at(&file, HOLDER.as_bytes(), 0)?;
            }
        }
        // The last holder may have unlinked this file between our opening and our locking it.
        let lock = Self(Handle::from_file(file)?);
        Ok(if lock.is_in(folder) { Attempt::Won(lock) } else { Attempt::Again })
    }

    /// Whether the folder's lock file is still this one.
    pub(super) fn is_in(&self, folder: &Path) -> bool {
        platform::open_in(folder, FILE_NAME, Access::Read)
            .and_then(Handle::from_file)
            .is_ok_and(|found| found == self.0)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.as_file().set_len(0);
        // Closing is not enough while a child that is being spawned has a copy of the descriptor.
        let _ = self.0.as_file().unlock();
    }
}

/// Whether a download has this lock file. Downloads lock exclusively and onlookers shared, so the two can be told apart.
pub(super) fn is_held(file: &File, last_write: SystemTime) -> bool {
    let tried = file.try_lock_shared();
    let _ = file.unlock();
    match tried {
        Ok(()) => false,
        Err(TryLockError::WouldBlock) => true,
        Err(TryLockError::Error(_)) => {
            last_write.elapsed().unwrap_or_default() < MAX_SILENCE && names_a_live_holder(file)
        }
    }
}

fn names_a_live_holder(file: &File) -> bool {
    let mut holder = String::new();
    let _ = file.take(1024).read_to_string(&mut holder);
    let [_, id, host] = holder.splitn(3, ' ').collect::<Vec<_>>()[..] else { return false };
    let is_running = |id: u32| id != process::id() && platform::is_running(id);
    holder == *HOLDER || gethostname::gethostname() != host || id.parse().is_ok_and(is_running)
}
