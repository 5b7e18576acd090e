//! The state folder, and where each kind of entry lies in it.

use std::fs;
use std::path::{Path, PathBuf};

use super::baselines::Baselines;
use super::cache_limit::CacheLimit;
use super::entry;
use super::error::{At, Error};
use super::groups::Groups;
use super::holdings::Holdings;
use super::identity::{self, Identities};
use super::partials::Partials;
use super::receipts::Receipts;
use super::totals::Totals;
use crate::disk::platform;

/// The folder that holds a machine's key, its groups, and the list of what it can serve.
#[derive(Clone, Debug)]
pub(crate) struct StateDir {
    pub path: PathBuf,
    pub baselines: Baselines,
    pub cache_limit: CacheLimit,
    pub identities: Identities,
    pub groups: Groups,
    pub holdings: Holdings,
    pub partials: Partials,
    pub receipts: Receipts,
    pub totals: Totals,
}

impl StateDir {
    /// Opens the folder at `path`, making it if need be. If it cannot be made, it reads as empty and each write fails.
    ///
    /// A new or empty folder is closed to other users. One that holds other things keeps its
    /// permissions; the entries in it are private either way.
    pub(crate) fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        let _ = entry::ensure_folder(&path);
        match fs::read_dir(&path).map(|mut entries| entries.next().is_none()) {
            // A mounted volume may belong to someone else, and still be ours to write in.
            Ok(true) => _ = platform::make_private(&path),
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => return Err(error).at(&path),
            _ => {}
        }
        Ok(Self {
            baselines: Baselines(path.join("baselines")),
            cache_limit: CacheLimit(path.join("cache-limit.json")),
            identities: Identities(path.clone()),
            groups: Groups(path.join("groups")),
            holdings: Holdings(path.join("holdings")),
            partials: Partials(path.join("partials")),
            receipts: Receipts(path.join("receipts")),
            totals: Totals(path.clone()),
            path,
        })
    }

    /// The user's usual place, such as `~/.local/state/lanfirst` on Linux.
    pub(crate) fn default_path() -> Result<PathBuf, Error> {
        let folders = directories::ProjectDirs::from("", "", "lanfirst").ok_or(Error::NoHome)?;
        Ok(folders.state_dir().unwrap_or(folders.data_local_dir()).into())
    }

    /// The user's usual place for a cache, such as `~/.cache/lanfirst` on Linux.
    pub(crate) fn default_cache_path() -> Result<PathBuf, Error> {
        Ok(directories::ProjectDirs::from("", "", "lanfirst").ok_or(Error::NoHome)?.cache_dir().into())
    }

    /// Whether a key or a group's secret lies at or below `path`, which must be canonical.
    pub(crate) fn has_secrets_in(&self, path: &Path) -> bool {
        let Ok(folder) = self.path.canonicalize() else { return false };
        let secrets = [folder.join(identity::FILE), folder.join("groups")];
        secrets.iter().any(|secret| secret.starts_with(path) || path.starts_with(secret))
    }

    /// Removes the temporary files of processes that were killed while they wrote.
    pub(crate) fn sweep(&self) {
        [&self.path, &self.holdings.0, &self.partials.0, &self.receipts.0].into_iter().for_each(|it| entry::sweep(it));
        entry::sweep(&self.baselines.0);
    }
}
