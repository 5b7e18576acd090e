//! Notes of where downloads were staged, so that abandoned ones can be found again.

use std::path::{Path, PathBuf};

use lanfirst_core::Id;
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry, Listing};
use super::error::Error;
use crate::disk::{self, Partial};

#[derive(Clone, Debug)]
pub(crate) struct Partials(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(with = "encoding::path")]
    target: PathBuf,
}

impl Entry for Note {
    const CURE: &'static str = "delete it";

    fn file_id(&self) -> Option<Id> {
        Some(entry::path_id(&self.target))
    }
}

impl Partials {
    /// The unfinished downloads, in the order of their targets.
    ///
    /// Those whose staging folder is gone are forgotten.
    pub(crate) fn list(&self) -> Listing<Partial> {
        let Listing { entries: notes, mut problems } = entry::list(&self.0);
        let mut entries = Vec::new();
        for Note { target } in notes {
            match disk::inspect_staging(&target) {
                Ok(Some(partial)) => entries.push(partial),
                Ok(None) => problems.extend(self.remove_note(&target).err()),
                Err(error) => problems.push(error.into()),
            }
        }
        entries.sort_by(|a, b| a.target.cmp(&b.target));
        Listing { entries, problems }
    }

    /// Removes an unfinished download's staging folder, and never its target.
    ///
    /// Fails if a download is running on it.
    pub(crate) fn clear(&self, partial: &Partial) -> Result<(), Error> {
        disk::clear_staging(&partial.target)?;
        self.remove_note(&partial.target)
    }

    /// Call it once the staging is locked, since a listing drops a note that has none.
    pub(crate) fn note(&self, target: &Path) -> Result<(), Error> {
        let target = disk::resolve_target(target)?;
        entry::write(&self.note_path(&target), &Note { target })
    }

    pub(crate) fn forget(&self, target: &Path) -> Result<(), Error> {
        self.remove_note(&disk::resolve_target(target).unwrap_or_else(|_| target.into()))
    }

    fn remove_note(&self, target: &Path) -> Result<(), Error> {
        entry::remove::<Note>(&self.note_path(target)).map(drop)
    }

    fn note_path(&self, target: &Path) -> PathBuf {
        entry::path_of(&self.0, entry::path_id(target))
    }
}
