//! The hidden folder beside a target, in which its download is staged.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::component::{STAGING_DIGITS, STAGING_PREFIX};
use super::error::At;
use super::lock::{self, Attempt, Lock};
use super::platform::{self, Access};
use super::{Error, STAGING_FORMAT, journal, names, walk};

const RECORD: &str = "record.json";
const PART: &str = "content.part";
const MAX_RECORD_LENGTH: u64 = 1 << 20;
/// Tries a millisecond apart, to outlast someone who is only listing or removing the folder.
const LOCK_ATTEMPTS: u32 = 200;
const REMOVAL_ATTEMPTS: u32 = 20;

/// A locked staging folder. Dropping it removes the folder unless it holds data.
#[derive(Debug)]
pub(super) struct StagingFolder {
    pub path: PathBuf,
    pub target: PathBuf,
    /// `None` only while the folder is being removed.
    lock: Option<Lock>,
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

/// An unfinished download.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partial {
    /// Where it was going.
    pub target: PathBuf,
    /// The disk space that clearing it frees, reserved space included.
    pub staged_bytes: u64,
    /// The length of the whole content, if that is known.
    pub length: Option<u64>,
    /// When it was last worked on.
    pub modified: SystemTime,
    /// Whether a download is running on it now.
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

/// Makes a folder and its parents if they are missing, and gives its absolute path.
pub(crate) fn make_folder(path: &Path) -> Result<PathBuf, Error> {
    fs::create_dir_all(path).and_then(|()| fs::canonicalize(path)).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => Error::bad_path(path, "it is not a folder"),
        _ => Error::lookup(path, error),
    })
}

/// Some network and FUSE file systems report nothing. A full one still fails the writes.
pub(crate) fn space_at(folder: &Path) -> Option<fs4::FsStats> {
    fs4::statvfs(folder).ok().filter(|space| space.total_space() > 0)
}

/// Describes the staging folder of a resolved `target`, if it has one.
pub(crate) fn inspect_staging(target: &Path) -> Result<Option<Partial>, Error> {
    let path = staging_path(target);
    if !is_there(&path)? {
        return Ok(None);
    }
    let record = read_record(&path)?;
    let lock = platform::open_in(&path, lock::FILE_NAME, Access::Read);
    let modified = last_write(&path);
    Ok(Some(Partial {
        target: target.into(),
        staged_bytes: walk::allocated_bytes(&path.join(PART)),
        length: record.and_then(|record| Some(record.content?.length)),
        modified,
        in_use: lock.is_ok_and(|lock| lock::is_held(&lock, modified)),
    }))
}

/// Removes the staging folder of a resolved `target`, unless a download holds it.
pub(crate) fn clear_staging(target: &Path) -> Result<(), Error> {
    if !is_there(&staging_path(target))? {
        return Ok(());
    }
    StagingFolder::lock(target)?.remove_data()
}

/// Whether a download to `target` was killed after its final rename, and has left its staging folder.
pub(crate) fn has_spent_staging(target: &Path) -> bool {
    let path = staging_path(target);
    path.exists() && !path.join(PART).exists()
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
            match Lock::try_take(&path, last_write(&path)) {
                Ok(Attempt::Won(lock)) => return Ok(Self { path, target, lock: Some(lock) }),
                Ok(Attempt::Held) => break,
                Ok(Attempt::Again) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io(path.join(lock::FILE_NAME), error)),
            }
            thread::sleep(Duration::from_millis(1));
        }
        Err(Error::Busy { path: target })
    }

    /// The staged file or folder.
    pub(super) fn part(&self) -> PathBuf {
        self.path.join(PART)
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

    /// Removes the staged data, then what describes it. Dropping then removes the folder.
    pub(super) fn remove_data(&self) -> Result<(), Error> {
        for name in [PART, journal::FILE_NAME, RECORD] {
            let path = self.path.join(name);
            platform::remove(&path).at(&path)?;
        }
        Ok(())
    }

    fn remove_folder(&mut self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name() != lock::FILE_NAME {
                platform::remove(&entry.path())?;
            }
        }
        // From here on another download can take the folder, so nothing recursive may follow.
        fs::remove_file(self.path.join(lock::FILE_NAME))?;
        // NFS keeps a file that is unlinked while open under another name, until a moment after it is closed.
        self.lock = None;
        for _ in 0..REMOVAL_ATTEMPTS {
            match fs::remove_dir(&self.path) {
                Err(error)
                    if error.kind() == ErrorKind::DirectoryNotEmpty && !self.path.join(lock::FILE_NAME).exists() => {}
                removed => return removed,
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        let has_no_data = fs::symlink_metadata(self.part()).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        // If someone deleted the folder, the one now at this path is another download's.
        if has_no_data && self.lock.as_ref().is_some_and(|lock| lock.is_in(&self.path)) {
            let _ = self.remove_folder();
        }
    }
}

fn last_write(folder: &Path) -> SystemTime {
    let paths = [PART, journal::FILE_NAME, lock::FILE_NAME, "."].map(|name| folder.join(name));
    paths.iter().filter_map(|path| fs::symlink_metadata(path).ok()?.modified().ok()).max().unwrap_or(UNIX_EPOCH)
}

/// A hash keeps the name short however long the target's is.
fn staging_path(target: &Path) -> PathBuf {
    let hash = Sha256::digest(target.file_name().unwrap_or_default().as_encoded_bytes());
    target.with_file_name(format!("{STAGING_PREFIX}{}", HEXLOWER.encode(&hash[..STAGING_DIGITS / 2])))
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
