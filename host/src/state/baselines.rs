//! What downloads have put in each target, by which an update tells their files from the user's.
//!
//! Without one, an update takes every file for the user's. So they are not synced, and the oldest are dropped.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Content;
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry};
use super::error::Error;
use crate::disk::{Earlier, Stamp};

/// The most torrents for one target. It has several after an update that was of a part, or was killed.
const MAX_TORRENTS: usize = 8;
/// About the most targets.
const MAX_TARGETS: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Baselines(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
struct Baseline<'a> {
    #[serde(with = "encoding::path")]
    target: PathBuf,
    /// The latest first.
    torrents: Vec<Torrent<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Torrent<'a> {
    #[serde(with = "encoding::bytes")]
    info: Cow<'a, [u8]>,
    stamps: Cow<'a, [Option<Stamp>]>,
    /// The share's name by which it was fetched, and its date in Unix seconds.
    #[serde(with = "encoding::version")]
    version_of: Option<(Id, u64)>,
}

impl Entry for Baseline<'_> {
    const CURE: &'static str = "delete it";
    const MAX_LENGTH: u64 = 512 << 20;
    const IS_DURABLE: bool = false;

    fn file_id(&self) -> Option<Id> {
        Some(entry::path_id(&self.target))
    }
}

impl Baselines {
    /// The latest first. What cannot be read counts as none.
    pub(crate) fn of(&self, target: &Path) -> Vec<Earlier> {
        let baseline = entry::read::<Baseline<'_>>(&entry::path_of(&self.0, entry::path_id(target))).ok().flatten();
        let earlier = |Torrent { info, stamps, version_of }| {
            let mut content = Content::torrent(info.into_owned()).ok()?;
            let (id, length) = (content.id(), content.layout().length());
            content.version = version_of.map(|(name, seen)| (name, Version { content: id, length, seen }));
            Some(Earlier { content, stamps: stamps.into_owned() })
        };
        baseline.into_iter().flat_map(|baseline| baseline.torrents).filter_map(earlier).collect()
    }

    /// Replaces what is recorded. `torrents` has the latest first.
    pub(crate) fn set<'a>(&self, target: &Path, torrents: impl Iterator<Item = &'a Earlier>) -> Result<(), Error> {
        let stored = |Earlier { content, stamps }: &'a Earlier| {
            let version_of = content.version.map(|(name, version)| (name, version.seen));
            Some(Torrent { info: content.info()?.into(), stamps: stamps.into(), version_of })
        };
        let (id, torrents) = (entry::path_id(target), torrents.filter_map(stored).take(MAX_TORRENTS).collect());
        entry::write(&entry::path_of(&self.0, id), &Baseline { target: target.into(), torrents })?;
        // IDs are hashes, so this picks one target in 64, and spreads the cost of listing the folder.
        if id.0[0] < 4 { entry::drop_oldest::<Baseline<'_>>(&self.0, MAX_TARGETS) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn format_1_opens_and_is_what_is_written() {
        let (folder, target) = (tempfile::tempdir().unwrap(), Path::new("/home/me/data"));
        let (baselines, path) =
            (Baselines(folder.path().into()), entry::path_of(folder.path(), entry::path_id(target)));
        let fixture = include_str!("../../tests/fixtures/baseline-1.json");
        fs::write(&path, fixture).unwrap();
        let [earlier] = &baselines.of(target)[..] else { panic!() };
        assert_eq!(earlier.content.version.map(|(name, it)| (name, it.seen)), Some((Id([5; 20]), 1_700_000_000)));
        assert!(earlier.stamps.iter().map(|stamp| stamp.map(|it| it.length)).eq([Some(3), None]));
        fs::remove_file(&path).unwrap();
        baselines.set(target, [earlier].into_iter()).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap().trim(), fixture.trim());
    }
}
