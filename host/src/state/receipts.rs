//! Where recent downloads and shares were put, by what was asked for.
//!
//! They let a rerun know its own file, and a machine find its own copy. They are hints: a file is always hashed before
//! it is trusted, so they are not synced, and the oldest are dropped.

use std::path::{Path, PathBuf};

use lanfirst_core::Id;
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry};
use super::error::Error;

/// The most receipts for one source. The oldest makes room.
const MAX_COPIES: usize = 4;
/// About the most sources.
const MAX_SOURCES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Receipts(pub(super) PathBuf);

/// One copy. It has no URL, as one can hold a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    /// The group in which it is a holding, or zeros.
    #[serde(with = "encoding::id")]
    pub group: Id,
    /// Its content ID, or zeros if its origin named no version.
    #[serde(with = "encoding::id")]
    pub content: Id,
    pub length: u64,
    /// The SHA-1 of each piece, end to end, unless a torrent has them.
    #[serde(with = "encoding::bytes")]
    pub hashes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    /// The ID of a URL, of a SHA-256, of a torrent, or of a downloaded folder's path.
    #[serde(with = "encoding::id")]
    source: Id,
    /// The latest first.
    copies: Vec<Receipt>,
}

impl Entry for Source {
    const CURE: &'static str = "delete it";
    const MAX_LENGTH: u64 = 256 << 20;
    const IS_DURABLE: bool = false;

    fn file_id(&self) -> Option<Id> {
        Some(self.source)
    }
}

impl Receipts {
    /// The latest first. What cannot be read counts as none.
    pub(crate) fn of(&self, source: Id) -> Vec<Receipt> {
        entry::read::<Source>(&entry::path_of(&self.0, source)).ok().flatten().map(|it| it.copies).unwrap_or_default()
    }

    pub(crate) fn add(&self, source: Id, receipt: Receipt) -> Result<(), Error> {
        let mut copies = self.of(source);
        copies.retain(|earlier| earlier.path != receipt.path && earlier.path.exists());
        copies.insert(0, receipt);
        copies.truncate(MAX_COPIES);
        entry::write(&entry::path_of(&self.0, source), &Source { source, copies })?;
        // IDs are hashes, so this picks one source in 64, and spreads the cost of listing the folder.
        if source.0[0] < 4 { entry::drop_oldest::<Source>(&self.0, MAX_SOURCES) } else { Ok(()) }
    }

    /// Gives each receipt the group that `successor` names for its own, if it names one.
    pub(crate) fn regroup(&self, successor: impl Fn(Id) -> Option<Id>) -> Result<(), Error> {
        for source in entry::ids_in(&self.0)? {
            let mut copies = self.of(source);
            if copies.iter().any(|copy| successor(copy.group).is_some()) {
                copies.iter_mut().for_each(|copy| copy.group = successor(copy.group).unwrap_or(copy.group));
                entry::write(&entry::path_of(&self.0, source), &Source { source, copies })?;
            }
        }
        Ok(())
    }

    /// The source under which a folder of this name that was downloaded to `path` is noted.
    pub(crate) fn source_of_folder(path: &Path, name: &[u8]) -> Id {
        entry::hash_id(&[b"folder", path.as_os_str().as_encoded_bytes(), b"\0", name])
    }
}
