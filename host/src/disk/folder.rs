//! The hidden folder beside a target, and the lock that gives it to one download.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use data_encoding::HEXLOWER;
use same_file::Handle;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::error::At;
use super::platform::{self, Access};
use super::{Error, STAGING_FORMAT, journal, names, walk};

const PREFIX: &str = ".lanfirst-";
const NAME_HASH_LENGTH: usize = 8;
const LOCK: &str = "lock";
const RECORD: &str = "record.json";
const PART: &str = "content.part";
const SWAP: &str = "swap";
const MAX_RECORD_LENGTH: u64 = 1 << 20;
/// Tries a millisecond apart, to outlast someone who is only listing or removing the folder.
const LOCK_ATTEMPTS: u32 = 200;

/// A locked staging folder. Dropping it removes the folder unless it holds data.
#[derive(Debug)]
pub(super) struct StagingFolder {
    pub path: PathBuf,
    pub target: PathBuf,
    lock: Handle,
}

/// Which content the staged data belongs to.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub version: u64,
    /// `None` for a stream, which cannot be resumed.
    pub content: Option<Content>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Content {
    pub key: String,
    pub length: u64,
    pub piece_length: u32,
}

/// A staging folder, seen from outside.
#[derive(Debug)]
pub(crate) struct StagingStatus {
    pub staged_bytes: u64,
    pub length: Option<u64>,
    pub modified: SystemTime,
    pub in_use: bool,
}

/// `target` as an absolute path, with the links in its parent resolved but not its own.
pub(crate) fn resolve_target(target: &Path) -> Result<PathBuf, Error> {
    let (Some(parent), Some(name)) = (target.parent(), target.file_name()) else {
        return Err(Error::bad_path(target, "it does not end in a name"));
    };
    let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
    let resolved = fs::canonicalize(parent).map_err(|error| Error::lookup(parent, error))?;
    if !resolved.is_dir() {
        return Err(Error::bad_path(parent, "it is not a folder"));
    }
    Ok(resolved.join(name))
}

/// Describes the staging folder of a resolved `target`, if it has one.
pub(crate) fn inspect_staging(target: &Path) -> Result<Option<StagingStatus>, Error> {
    let path = staging_path(target);
    if !is_there(&path)? {
        return Ok(None);
    }
    let record = read_record(&path)?;
    let lock = platform::open_in(&path, LOCK, Access::Read);
    let touched = [path.join(PART), path.join(journal::FILE_NAME), path.clone()];
    let modified = |path| fs::symlink_metadata(path).ok()?.modified().ok();
    Ok(Some(StagingStatus {
        staged_bytes: walk::allocated_bytes(&path.join(PART)),
        length: record.and_then(|record| Some(record.content?.length)),
        modified: touched.iter().filter_map(modified).max().unwrap_or(UNIX_EPOCH),
        in_use: lock.is_ok_and(|lock| is_held(&lock)),
    }))
}

/// Removes the staging folder of a resolved `target`, unless a download holds it.
pub(crate) fn clear_staging(target: &Path) -> Result<(), Error> {
    if !is_there(&staging_path(target))? {
        return Ok(());
    }
    StagingFolder::lock(target)?.empty()
}

/// Removes the staging folder that a crash after the final rename has left. Says whether there is none now.
pub(crate) fn sweep_staging(target: &Path) -> bool {
    let path = staging_path(target);
    let is_spent = || path.exists() && !path.join(PART).exists();
    if is_spent()
        && let Ok(folder) = StagingFolder::lock(target)
        && is_spent()
    {
        let _ = folder.empty();
    }
    !path.exists()
}

pub(super) fn is_staging_name(name: &[u8]) -> bool {
    name.strip_prefix(PREFIX.as_bytes())
        .is_some_and(|hash| hash.len() == 2 * NAME_HASH_LENGTH && hash.iter().all(u8::is_ascii_hexdigit))
}

impl StagingFolder {
    pub(super) fn lock(target: &Path) -> Result<Self, Error> {
        let target = resolve_target(target)?;
        names::file_name(target.file_name().unwrap_or_default().as_encoded_bytes())?;
        let path = staging_path(&target);
        for _ in 0..LOCK_ATTEMPTS {
            match platform::create_private_folder(&path) {
                Ok(()) => platform::hide(&path),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    if !is_there(&path)? {
                        continue;
                    }
                    // Before the lock file is made, so that a newer format stays untouched.
                    read_record(&path)?;
                }
                Err(error) => return Err(Error::io(target, error)),
            }
            match try_lock(&path) {
                Ok(Attempt::Won(lock)) => return Ok(Self { path, target, lock }),
                Ok(Attempt::Held) => break,
                Ok(Attempt::Again) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io(path.join(LOCK), error)),
            }
            thread::sleep(Duration::from_millis(1));
        }
        Err(Error::Busy { path: target })
    }

    /// The staged file or folder.
    pub(super) fn part(&self) -> PathBuf {
        self.path.join(PART)
    }

    /// Where a replaced target waits to be removed.
    pub(super) fn swap(&self) -> PathBuf {
        self.path.join(SWAP)
    }

    pub(super) fn open_part(&self) -> Result<File, Error> {
        platform::open_in(&self.path, PART, Access::Create).at(&self.target)
    }

    /// `None` if the record is missing or damaged.
    pub(super) fn record(&self) -> Result<Option<Record>, Error> {
        read_record(&self.path)
    }

    /// Not synced: data without a record is kept, and trusted only as far as it hashes.
    pub(super) fn write_record(&self, record: &Record) -> Result<(), Error> {
        let path = self.path.join(RECORD);
        platform::remove(&path).at(&path)?;
        let file = platform::open_in(&self.path, RECORD, Access::CreateNew).at(&path)?;
        let json = serde_json::to_vec(record).map_err(io::Error::from).at(&path)?;
        platform::write_all_at(&file, &json, 0).at(&path)
    }

    /// Removes the staged data, then what describes it.
    pub(super) fn remove_data(&self) -> Result<(), Error> {
        for name in [PART, journal::FILE_NAME, RECORD] {
            let path = self.path.join(name);
            platform::remove(&path).at(&path)?;
        }
        Ok(())
    }

    /// Removes all data, so that dropping removes the folder.
    pub(super) fn empty(&self) -> Result<(), Error> {
        self.remove_data()?;
        platform::remove(&self.swap()).at(&self.swap())
    }

    fn remove_folder(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name() != LOCK {
                platform::remove(&entry.path())?;
            }
        }
        // From here on another download can take the folder, so nothing recursive may follow.
        fs::remove_file(self.path.join(LOCK))?;
        fs::remove_dir(&self.path)
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        let absent = |path: PathBuf| fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        // If someone deleted the folder, the one now at this path is another download's.
        let still_ours = names_lock(&self.path, &self.lock).unwrap_or(false);
        if still_ours && absent(self.part()) && absent(self.swap()) {
            let _ = self.remove_folder();
        }
        // Closing is not enough while a child that is being spawned has a copy of the descriptor.
        let _ = self.lock.as_file().unlock();
    }
}

enum Attempt {
    Won(Handle),
    Held,
    Again,
}

fn try_lock(folder: &Path) -> io::Result<Attempt> {
    let file = platform::open_in(folder, LOCK, Access::Create)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) if is_held(&file) => return Ok(Attempt::Held),
        Err(TryLockError::WouldBlock) => return Ok(Attempt::Again),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // The last holder may have unlinked this file between our opening and our locking it.
    let lock = Handle::from_file(file)?;
    Ok(if names_lock(folder, &lock)? { Attempt::Won(lock) } else { Attempt::Again })
}

fn names_lock(folder: &Path, lock: &Handle) -> io::Result<bool> {
    Ok(Handle::from_file(platform::open_in(folder, LOCK, Access::Read)?)? == *lock)
}

/// Downloads lock exclusively and onlookers shared, so the two can be told apart.
fn is_held(lock: &File) -> bool {
    let held = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = lock.unlock();
    held
}

/// A hash keeps the name short however long the target's is.
fn staging_path(target: &Path) -> PathBuf {
    let hash = Sha256::digest(target.file_name().unwrap_or_default().as_encoded_bytes());
    target.with_file_name(format!("{PREFIX}{}", HEXLOWER.encode(&hash[..NAME_HASH_LENGTH])))
}

/// The name is predictable, so in a shared folder a link or another user's folder may have it.
fn is_there(path: &Path) -> Result<bool, Error> {
    let parent = path.parent().unwrap_or(path);
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() && platform::is_ours(&found, parent) => Ok(true),
        Ok(_) => Err(Error::Foreign { path: path.into() }),
        Err(error) if platform::is_absent(&error) => Ok(false),
        Err(error) => Err(Error::io(path, error)),
    }
}

/// Also refuses a folder whose record or journal has a newer format.
fn read_record(folder: &Path) -> Result<Option<Record>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let mut json = Vec::new();
    if let Ok(file) = platform::open_in(folder, RECORD, Access::Read) {
        let _ = file.take(MAX_RECORD_LENGTH).read_to_end(&mut json);
    }
    let recorded = serde_json::from_slice(&json).ok().map(|it: Versioned| it.version);
    for (name, version) in [(RECORD, recorded), (journal::FILE_NAME, journal::version(folder))] {
        if let Some(version) = version.filter(|&version| version > STAGING_FORMAT) {
            let path = folder.join(name);
            return Err(Error::NewerFormat { path, version });
        }
    }
    Ok(serde_json::from_slice(&json).ok())
}
