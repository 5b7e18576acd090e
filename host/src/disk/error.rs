use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::text::{printable, printable_path};

/// Why content could not be listed, read, staged or moved into place.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The target is there already, and replacing it was not asked for.
    #[error("{} already exists", printable_path(path))]
    Exists { path: PathBuf },
    /// Another download holds the target's staging folder.
    #[error("another download to {} is running", printable_path(path))]
    Busy { path: PathBuf },
    /// A file cannot be replaced just now.
    #[error("{} is open in another program, or is read-only; close it, and run this again", printable_path(path))]
    InUse { path: PathBuf },
    /// A path to share, or a target's parent, is not there.
    #[error("{}: no such file or folder", printable_path(path))]
    Missing { path: PathBuf },
    /// A name cannot be used on this file system, or anywhere.
    #[error("cannot use \"{}\": {reason}", abridged(name))]
    BadName { name: Vec<u8>, reason: &'static str },
    /// Two entries of a file list would land on one name.
    #[error("\"{}\" and \"{}\" clash: {reason}", abridged(first), abridged(second))]
    Clash { first: Vec<u8>, second: Vec<u8>, reason: &'static str },
    /// A folder or a file list passes a limit.
    #[error("{} has more than the limit of {limit} {what}", printable_path(path))]
    TooMany { path: PathBuf, what: &'static str, limit: usize },
    /// The disk or the quota is full, or would be left too full.
    #[error("not enough space for {}{}", printable_path(path), advice(*short_by))]
    NoSpace { path: PathBuf, short_by: Option<u64> },
    /// A file is no longer as it was listed or written.
    #[error("{} was changed, moved or deleted", printable_path(path))]
    Changed { path: PathBuf },
    /// A partial download was left by a later version of lanfirst.
    #[error("{} has format {version}, from a newer lanfirst; upgrade, or delete its folder", printable_path(path))]
    NewerFormat { path: PathBuf, version: u64 },
    /// Something that is not ours has the staging folder's name.
    #[error("{} is in the way: it is not a staging folder of this user", printable_path(path))]
    Foreign { path: PathBuf },
    /// A call made no sense, such as a read past the end.
    #[error("{}: {reason}", printable_path(path))]
    Invalid { path: PathBuf, reason: &'static str },
    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// Any other refusal by the file system.
    #[error("{}: {source}", printable_path(path))]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    /// Attaches a path to a system error, and tells a full disk from the rest.
    pub(crate) fn io(path: impl Into<PathBuf>, source: io::Error) -> Self {
        let path = path.into();
        match source.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::NoSpace { path, short_by: None },
            _ => Self::Io { path, source },
        }
    }

    /// Like [`Error::io`], for a path that the user named and may have mistyped.
    pub(super) fn lookup(path: &Path, source: io::Error) -> Self {
        match source.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing { path: path.into() },
            ErrorKind::InvalidFilename | ErrorKind::InvalidInput => {
                Self::bad_path(path, "the name is too long, or not valid here")
            }
            _ => Self::io(path, source),
        }
    }

    pub(super) fn bad_path(path: &Path, reason: &'static str) -> Self {
        let name = path.as_os_str().as_encoded_bytes().to_vec();
        Self::BadName { name, reason }
    }
}

/// Names the path in a failed system call.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::io(path, source))
    }
}

fn advice(short_by: Option<u64>) -> String {
    match short_by {
        Some(bytes) => format!(": free {} MB more", bytes.div_ceil(1_000_000)),
        None => ": the disk or the quota is full, or nearly so; free some and try again".into(),
    }
}

/// A name in a peer's file list can take megabytes.
fn abridged(name: &[u8]) -> String {
    const KEPT: usize = 150;
    match name.len() {
        length if length > 2 * KEPT => format!("{}...{}", printable(&name[..KEPT]), printable(&name[length - KEPT..])),
        _ => printable(name),
    }
}
