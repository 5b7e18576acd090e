//! The groups that this machine has joined.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use lanfirst_core::Id;
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry, Listing};
use super::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Groups(pub(super) PathBuf);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub name: String,
    #[serde(with = "encoding::bytes")]
    pub secret: [u8; 32],
}

impl Entry for StoredGroup {
    const CURE: &'static str = "restore it from a backup, or delete it and join the group again";
    const IS_SECRET: bool = true;

    fn file_id(&self) -> Option<Id> {
        Some(name_id(&self.name))
    }
}

impl Groups {
    /// In the order of their names.
    pub(crate) fn list(&self) -> Listing<StoredGroup> {
        let mut groups = entry::list::<StoredGroup>(&self.0);
        groups.entries.sort_by_cached_key(|group| group.name.to_lowercase());
        groups
    }

    /// Does nothing if the group is stored already. A stored secret is never replaced.
    pub(crate) fn add(&self, group: &StoredGroup) -> Result<(), Error> {
        let stored = entry::read_or_create(&self.path_of(&group.name), group.clone())?;
        if stored.secret != group.secret {
            return Err(Error::GroupExists { name: stored.name });
        }
        Ok(())
    }

    /// False if there was no such group.
    pub(crate) fn remove(&self, name: &str) -> Result<bool, Error> {
        entry::remove::<StoredGroup>(&self.path_of(name))
    }

    /// Differs after any process has added or removed a group.
    pub(crate) fn changed_at(&self) -> Option<SystemTime> {
        entry::modified(&self.0)
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        entry::path_of(&self.0, name_id(name))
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
