//! The groups that this machine has joined.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use lanfirst_core::{GroupKeys, Id};
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry, Listing};
use super::error::Error;

const MAX_FORMER: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Groups(pub(super) PathBuf);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub name: String,
    #[serde(with = "encoding::bytes")]
    pub secret: [u8; 32],
    /// The fingerprints of the secrets that this one has replaced, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<Fingerprint>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Fingerprint(#[serde(with = "encoding::id")] Id);

impl StoredGroup {
    pub(crate) fn new(name: &str, secret: [u8; 32]) -> Self {
        Self { name: name.into(), secret, former: Vec::new() }
    }

    pub(crate) fn fingerprint(&self) -> Id {
        GroupKeys::new(&self.secret).fingerprint()
    }

    pub(crate) fn former(&self) -> impl Iterator<Item = Id> {
        self.former.iter().map(|former| former.0)
    }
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

    /// Stores a group in the place of the one with its name, sound or damaged, if there is one.
    pub(crate) fn replace(&self, mut group: StoredGroup) -> Result<(), Error> {
        let (path, own) = (self.path_of(&group.name), group.fingerprint());
        if let Ok(Some(earlier)) = entry::read::<StoredGroup>(&path) {
            group
                .former
                .extend(earlier.former().chain([earlier.fingerprint()]).filter(|id| *id != own).map(Fingerprint));
            group.former.drain(..group.former.len().saturating_sub(MAX_FORMER));
        }
        entry::write(&path, &group)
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
