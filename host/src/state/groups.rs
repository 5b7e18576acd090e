//! The groups that this machine has joined.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use lanfirst_core::Id;
use serde::{Deserialize, Serialize};

use super::entry::{self, Entry};
use super::{Error, Listing, StateDir, encoding};

pub(super) const FOLDER: &str = "groups";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub name: String,
    #[serde(with = "encoding::bytes")]
    pub secret: [u8; 32],
}

impl Entry for StoredGroup {
    const CURE: &'static str = "restore it from a backup, or delete it and join the group again";

    fn file_id(&self) -> Option<Id> {
        Some(name_id(&self.name))
    }
}

impl StateDir {
    /// In the order of their names.
    pub(crate) fn groups(&self) -> Listing<StoredGroup> {
        let mut groups = entry::list::<StoredGroup>(&self.groups_folder());
        groups.entries.sort_by_cached_key(|group| group.name.to_lowercase());
        groups
    }

    /// Does nothing if the group is stored already. A stored secret is never replaced.
    pub(crate) fn add_group(&self, group: &StoredGroup) -> Result<(), Error> {
        let stored = entry::read_or_create(&self.group_path(&group.name), group.clone())?;
        if stored.secret != group.secret {
            return Err(Error::GroupExists { name: stored.name });
        }
        Ok(())
    }

    /// False if there was no such group.
    pub(crate) fn remove_group(&self, name: &str) -> Result<bool, Error> {
        entry::remove::<StoredGroup>(&self.group_path(name))
    }

    /// Differs after any process has added or removed a group.
    pub(crate) fn groups_changed_at(&self) -> Option<SystemTime> {
        entry::modified(&self.groups_folder())
    }

    pub(super) fn group_path(&self, name: &str) -> PathBuf {
        entry::path_of(&self.groups_folder(), name_id(name))
    }

    fn groups_folder(&self) -> PathBuf {
        self.path.join(FOLDER)
    }
}

impl fmt::Debug for StoredGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredGroup").field("name", &self.name).finish_non_exhaustive()
    }
}

fn name_id(name: &str) -> Id {
    entry::hash_id(&[name.to_lowercase().as_bytes()])
}
