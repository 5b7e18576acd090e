//! Reading and writing one versioned file.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, IntoInnerError, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lanfirst_core::Id;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::error::{At, Error};
use crate::disk;
use crate::disk::platform::{self, Access};
use crate::text::printable_path;

const FORMAT: u64 = 1;
const TEMPORARY_PREFIX: &str = ".lanfirst-tmp";
const OPEN_AT_ONCE: usize = 64;

/// The entries of one kind that could be read, and why the others could not.
#[derive(Debug)]
pub(crate) struct Listing<T> {
    pub entries: Vec<T>,
    pub problems: Vec<Error>,
}

/// A kind of entry.
pub(super) trait Entry: Serialize + DeserializeOwned {
    /// What to tell the user about a damaged one.
    const CURE: &'static str;
    const MAX_LENGTH: u64 = 1 << 20;
    /// Whether a change must survive a power cut.
    const IS_DURABLE: bool = true;
    const IS_SECRET: bool = false;

    /// What its file is named after, for kinds that have many entries.
    fn file_id(&self) -> Option<Id> {
        None
    }
}

/// A held file lock.
#[derive(Debug)]
pub(crate) struct Lock(File);

/// `None` if there is no such entry.
pub(super) fn read<T: Entry>(path: &Path) -> Result<Option<T>, Error> {
    let Some(json) = read_json::<T>(path)? else {
        return Ok(None);
    };
    let entry: T = parse::<T, _>(path, &json)?;
    if entry.file_id().is_some_and(|id| Some(id) != id_of(path)) {
        return Err(damaged::<T>(path, "it does not match its file name".into()));
    }
    Ok(Some(entry))
}

/// Writes an entry, over a sound or a damaged one but not over a newer format.
pub(super) fn write<T: Entry>(path: &Path, entry: &T) -> Result<(), Error> {
    check_changeable::<T>(path)?;
    write_temporary(path, entry)?.persist(path).at(path)?;
    publish::<T>(path)
}

/// Writes several entries of one folder, which share their syncs.
pub(super) fn write_all<T: Entry>(folder: &Path, entries: &[T]) -> Result<(), Error> {
    for entries in entries.chunks(OPEN_AT_ONCE) {
        let mut files = Vec::new();
        for (path, entry) in entries.iter().filter_map(|entry| Some((path_of(folder, entry.file_id()?), entry))) {
            check_changeable::<T>(&path)?;
            files.push((write_unsynced(&path, entry)?, path));
        }
        disk::sync_together(folder, &files.iter().map(|(file, _)| file.path()).collect()).at(folder)?;
        files.into_iter().try_for_each(|(file, path)| file.persist(&path).map(drop).at(&path))?;
    }
    if entries.is_empty() { Ok(()) } else { publish::<T>(&path_of(folder, Id::default())) }
}

/// Gives the stored entry, which is `entry` unless another was there first. Never replaces.
pub(super) fn read_or_create<T: Entry>(path: &Path, entry: T) -> Result<T, Error> {
    if let Some(stored) = read(path)? {
        return Ok(stored);
    }
    match write_temporary(path, &entry)?.persist_noclobber(path) {
        Ok(_) => publish::<T>(path).map(|()| entry),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => {
            read(path)?.ok_or_else(|| Error::Missing { path: path.into() })
        }
        Err(failed) => Err(failed).at(path),
    }
}

/// Removes a sound or a damaged entry; false if there was none.
pub(super) fn remove<T: Entry>(path: &Path) -> Result<bool, Error> {
    check_changeable::<T>(path)?;
    match fs::remove_file(path) {
        Ok(()) => publish::<T>(path).map(|()| true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error).at(path),
    }
}

/// Leaves the `most` entries of a folder that were written last.
pub(super) fn drop_oldest<T: Entry>(folder: &Path, most: usize) -> Result<(), Error> {
    let mut paths: Vec<PathBuf> = ids_in(folder)?.into_iter().map(|id| path_of(folder, id)).collect();
    if paths.len() > most {
        paths.sort_by_cached_key(|path| modified(path));
        paths[..paths.len() - most].iter().try_for_each(|path| remove::<T>(path).map(drop))?;
    }
    Ok(())
}

pub(super) fn list<T: Entry>(folder: &Path) -> Listing<T> {
    let (mut entries, mut problems) = (Vec::new(), Vec::new());
    let ids = ids_in(folder).map_err(|error| problems.push(error));
    for id in ids.unwrap_or_default() {
        match read(&path_of(folder, id)) {
            Ok(entry) => entries.extend(entry),
            Err(error) => problems.push(error),
        }
    }
    Listing { entries, problems }
}

/// The entries in `folder`, in order. Temporary and foreign files are passed over.
pub(super) fn ids_in(folder: &Path) -> Result<Vec<Id>, Error> {
    let mut ids = Vec::new();
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        files => {
            for file in files.at(folder)? {
                ids.extend(id_of(&file.at(folder)?.path()));
            }
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

pub(super) fn path_id(path: &Path) -> Id {
    hash_id(&[path.as_os_str().as_encoded_bytes()])
}

/// Names an entry by a hash, which is safe whatever it is made of.
pub(super) fn hash_id(parts: &[&[u8]]) -> Id {
    let mut id = Id::default();
    id.0.copy_from_slice(&hash(parts)[..20]);
    id
}

/// The SHA-256 of the parts, each behind its big-endian `u64` length.
pub(super) fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

pub(super) fn path_of(folder: &Path, id: Id) -> PathBuf {
    folder.join(format!("{id}.json"))
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

pub(super) fn sweep(folder: &Path) {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())) {
        if cfg!(unix) && platform::open_regular(&file.path()).is_ok_and(|opened| opened.try_lock_shared().is_ok()) {
            let _ = fs::remove_file(file.path());
        }
    }
}

pub(super) fn ensure_folder(path: &Path) -> Result<(), Error> {
    if path.is_dir() {
        return Ok(());
    }
    match fs::create_dir_all(folder_of(path)).and_then(|()| platform::create_private_folder(path)) {
        Ok(()) => platform::sync_folder(folder_of(path)).at(path),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error).at(path),
    }
}

impl Lock {
    /// One that any number may hold together. It outwaits someone who is only trying it.
    pub(super) fn share(folder: &Path, name: &str) -> Option<Self> {
        let file = platform::open_in(folder, name, Access::Create).ok()?;
        let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
        (0..100).any(|_| file.try_lock_shared().inspect_err(|_| pause()).is_ok()).then_some(Self(file))
    }

    /// `None` if someone else has it. Lock files are never removed, so holding one is enough.
    pub(super) fn try_take(folder: &Path, name: &str) -> Result<Option<Self>, Error> {
        let path = folder.join(name);
        let file = platform::open_in(folder, name, Access::Create).at(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) if platform::lacks_locks(&error) => Err(Error::NoLocks),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

fn read_json<T: Entry>(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }

    let file = match platform::open_regular(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.at(path)?,
    };
    let length = file.metadata().at(path)?.len();
    check_length::<T>(path, length)?;
    let mut json = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut json).at(path)?;
    match parse::<T, Header>(path, &json)?.version {
        FORMAT => Ok(Some(json)),
        0 => Err(damaged::<T>(path, "there is no format 0".into())),
        version => Err(Error::NewerFormat { path: path.into(), version }),
    }
}

fn parse<T: Entry, V: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<V, Error> {
    // serde's own message may quote a value, and the value may be a secret.
    serde_json::from_slice(json).map_err(|error| {
        let what = if error.is_eof() { "cut short" } else { "not valid" };
        damaged::<T>(path, format!("{what} at line {}, column {}", error.line(), error.column()))
    })
}

fn check_changeable<T: Entry>(path: &Path) -> Result<(), Error> {
    match read_json::<T>(path) {
        Ok(_) | Err(Error::Damaged { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

fn check_length<T: Entry>(path: &Path, length: u64) -> Result<(), Error> {
    if length > T::MAX_LENGTH {
        return Err(Error::TooLarge { path: path.into(), limit: T::MAX_LENGTH });
    }
    Ok(())
}

fn write_temporary<T: Entry>(path: &Path, entry: &T) -> Result<NamedTempFile, Error> {
    let file = write_unsynced(path, entry)?;
    if T::IS_DURABLE {
        file.as_file().sync_all().at(path)?;
    }
    Ok(file)
}

/// A file beside `path`, readable by its owner alone.
fn write_unsynced<T: Entry>(path: &Path, entry: &T) -> Result<NamedTempFile, Error> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u64,
        #[serde(flatten)]
        entry: &'a T,
    }

    ensure_folder(folder_of(path))?;
    let file = NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, folder_of(path)).at(path)?;
    // This tells a sweep that its writer is alive. Windows would keep readers out of a locked file.
    if cfg!(unix) {
        let _ = file.as_file().try_lock();
    }
    // On Windows it has inherited the folder's access list. A FAT disk has none to set.
    if cfg!(windows)
        && T::IS_SECRET
        && let Err(error) = platform::make_private(file.path())
    {
        log::warn!("other users may be able to read {}: {error}", printable_path(path));
    }
    let mut json = BufWriter::new(file.as_file());
    serde_json::to_writer(&mut json, &Versioned { version: FORMAT, entry }).map_err(io::Error::from).at(path)?;
    writeln!(json).at(path)?;
    let mut written = json.into_inner().map_err(IntoInnerError::into_error).at(path)?;
    check_length::<T>(path, written.stream_position().at(path)?)?;
    Ok(file)
}

/// Makes a change to `path` durable, and visible to those who poll its folder.
fn publish<T: Entry>(path: &Path) -> Result<(), Error> {
    if !T::IS_DURABLE {
        return Ok(());
    }
    let folder = folder_of(path);
    // The kernel's own stamp moves in ticks, and would hide the second of two quick changes.
    let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    platform::sync_folder(folder).at(folder)
}

fn damaged<T: Entry>(path: &Path, detail: String) -> Error {
    Error::Damaged { path: path.into(), detail, cure: T::CURE }
}

fn id_of(path: &Path) -> Option<Id> {
    path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
