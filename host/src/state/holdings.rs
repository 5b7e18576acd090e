//! The finished content that this machine can serve, and where it lies.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lanfirst_core::Id;
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry};
use super::error::Error;
use crate::disk::Stamp;

#[derive(Clone, Debug)]
pub(crate) struct Holdings(pub(super) PathBuf);

/// One copy of some content, offered to one group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holding {
    #[serde(with = "encoding::id")]
    pub id: Id,
    /// The group's fingerprint.
    #[serde(with = "encoding::id")]
    pub group: Id,
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    pub stamps: Vec<Stamp>,
    pub length: u64,
    pub piece_length: u32,
    pub pieces: Pieces,
    /// The name that this is a version of, and when that was seen, in Unix seconds.
    #[serde(rename = "version_of", with = "encoding::version")]
    pub version: Option<(Id, u64)>,
    /// Whether `id` is that of the file's SHA-256.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_sha256: bool,
    /// The URL that it came from, without whatever may be a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// When it was first held, in Unix seconds, if that is not the time of its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
}

/// Where a holding's piece hashes come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pieces {
    /// A bencoded info dictionary.
    Info(#[serde(with = "encoding::bytes")] Vec<u8>),
    /// The SHA-1 of each piece, end to end.
    Hashes(#[serde(with = "encoding::bytes")] Vec<u8>),
}

/// Stands for a holding's ID, group and path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HoldingKey(Id);

impl HoldingKey {
    pub(crate) fn new(id: Id, group: Id, path: &Path) -> Self {
        Self(entry::hash_id(&[&id.0, &group.0, path.as_os_str().as_encoded_bytes()]))
    }
}

impl Holding {
    pub(crate) fn key(&self) -> HoldingKey {
        HoldingKey::new(self.id, self.group, &self.path)
    }
}

impl Entry for Holding {
    const CURE: &'static str = "delete it, and share or get that content again";
    /// Room for the info dictionary and the stamps of a million files.
    const MAX_LENGTH: u64 = 256 << 20;

    fn file_id(&self) -> Option<Id> {
        Some(self.key().0)
    }
}

impl Holdings {
    /// Replaces the holding with the same key, if there is one.
    pub(crate) fn save(&self, holding: &Holding) -> Result<HoldingKey, Error> {
        let key = holding.key();
        entry::write(&self.path_of(&key), holding)?;
        Ok(key)
    }

    pub(crate) fn save_all(&self, holdings: &[Holding]) -> Result<(), Error> {
        entry::write_all(&self.0, holdings)
    }

    /// Each holding's key and when it was saved, without reading any.
    pub(crate) fn keys(&self) -> Result<Vec<(HoldingKey, SystemTime)>, Error> {
        let keys = entry::ids_in(&self.0)?.into_iter().map(HoldingKey);
        let dated = |key| Some((key, entry::modified(&self.path_of(&key))?));
        Ok(keys.filter_map(dated).collect())
    }

    pub(crate) fn load(&self, key: &HoldingKey) -> Result<Holding, Error> {
        let path = self.path_of(key);
        entry::read(&path)?.ok_or(Error::Missing { path })
    }

    /// All that can be read, one at a time.
    pub(crate) fn all(&self) -> impl Iterator<Item = Holding> {
        entry::ids_in(&self.0).unwrap_or_default().into_iter().flat_map(|id| self.load(&HoldingKey(id)))
    }

    /// Forgets a holding, if it is there. The content itself is not touched.
    pub(crate) fn remove(&self, key: &HoldingKey) -> Result<(), Error> {
        entry::remove::<Holding>(&self.path_of(key)).map(drop)
    }

    /// Differs after any process has saved or removed a holding.
    pub(crate) fn changed_at(&self) -> Option<SystemTime> {
        entry::modified(&self.0)
    }

    pub(super) fn path_of(&self, key: &HoldingKey) -> PathBuf {
        entry::path_of(&self.0, key.0)
    }
}
