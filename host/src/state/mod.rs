//! What a machine remembers between runs, as one small JSON file for each entry.
//!
//! Any number of processes may share the folder. Each file is replaced whole, so readers take no
//! lock; damage costs only the entry it hits; and a file of a newer format is never changed.

mod encoding;
mod entry;
mod error;
mod groups;
mod holdings;
mod identity;
mod partials;
#[cfg(test)]
mod tests;
mod totals;

use std::fs;
use std::path::{Path, PathBuf};

pub use error::Error;
pub(crate) use groups::StoredGroup;
pub(crate) use holdings::{Holding, HoldingKey, Pieces};
pub(crate) use identity::Identity;
pub use partials::Partial;

use crate::disk::platform;
use error::At;

/// The folder that holds a machine's key, its groups, and the list of what it can serve.
#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
}

/// The entries of one kind that could be read, and why the others could not.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The sound entries.
    pub entries: Vec<T>,
    /// One error for each entry that was left out.
    pub problems: Vec<Error>,
}

impl StateDir {
    /// Opens the folder at `path`, making it if need be.
    ///
    /// A new or empty folder is closed to other users. One that holds other things keeps its
    /// permissions; the entries in it are private either way.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let path = std::path::absolute(path).at(path)?;
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).at(parent)?;
        }
        entry::ensure_folder(&path)?;
        if fs::read_dir(&path).at(&path)?.next().is_none() {
            // A mounted volume may belong to someone else, and still be ours to write in.
            let _ = platform::make_private(&path);
        }
        Ok(Self { path })
    }

    /// The user's usual place, such as `~/.local/state/lanfirst` on Linux.
    pub fn default_path() -> Result<PathBuf, Error> {
        let folders = directories::ProjectDirs::from("", "", "lanfirst").ok_or(Error::NoHome)?;
        Ok(folders.state_dir().unwrap_or(folders.data_local_dir()).into())
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a key or a group's secret lies at or below `path`, which must be canonical.
    pub(crate) fn has_secrets_in(&self, path: &Path) -> bool {
        let Ok(folder) = self.path.canonicalize() else { return false };
        let secrets = [folder.join(identity::FILE), folder.join(groups::FOLDER)];
        secrets.iter().any(|secret| secret.starts_with(path) || path.starts_with(secret))
    }
}
