use std::io;
use std::path::{Path, PathBuf};

use crate::disk;
use crate::text::{printable, printable_path};

/// Why the state folder could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// There is no default place for the state folder.
    #[error("there is no home folder to keep state in; name a state folder")]
    NoHome,
    /// An entry cannot be understood.
    #[error("{} is damaged ({}); {cure}", printable_path(path), printable(detail))]
    Damaged { path: PathBuf, detail: String, cure: &'static str },
    /// An entry was written by a later version of lanfirst.
    #[error(
        "{} has format {version}, from a newer lanfirst; upgrade, or use another state folder",
        printable_path(path)
    )]
    NewerFormat { path: PathBuf, version: u64 },
    /// An entry is, or would be, larger than any sound one.
    #[error("{} is over the limit of {limit} bytes for an entry", printable_path(path))]
    TooLarge { path: PathBuf, limit: u64 },
    /// The entry that was asked for is not there.
    #[error("{} is gone", printable_path(path))]
    Missing { path: PathBuf },
    /// A group with this name but another secret is stored.
    #[error(
        "this machine is already in another group named \"{}\"; leave it first, or join with --replace",
        printable(name)
    )]
    GroupExists { name: String },
    /// Other processes hold a lock, or all of the identity slots.
    #[error("{} is locked by other lanfirst processes", printable_path(path))]
    Locked { path: PathBuf },
    /// The file system has no locks.
    #[error("the state folder's file system has no locks")]
    NoLocks,
    /// A partial download could not be looked at or removed.
    #[error(transparent)]
    Partial(#[from] disk::Error),
    /// The file system refused, perhaps because it is full.
    #[error("{}: {source}", printable_path(path))]
    Io { path: PathBuf, source: io::Error },
}

/// Names the path in a failed system call.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.into(), source: source.into() })
    }
}
