//! The list of files that make up one piece of content.

use std::fs::Metadata;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use lanfirst_core::node::Content;
use lanfirst_core::torrent::{Info, Omission};
use serde::{Deserialize, Serialize};

use super::places::Places;
use super::{RelativePath, platform};

/// A file or a folder tree, whose content is its files end to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub name: Vec<u8>,
    pub is_folder: bool,
    pub files: Vec<Entry>,
    pub empty_folders: Vec<RelativePath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Empty for a single file.
    pub path: RelativePath,
    pub length: u64,
    pub kind: Kind,
    /// Whether only its owner may read it.
    pub is_private: bool,
    /// The text of a link that may be made, and otherwise empty.
    pub link: Box<[u8]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Plain,
    Executable,
    /// BEP 47: reads as zeros, and is never stored.
    Padding,
    Link,
}

/// What shows, without reading a file, that it has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub length: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
    /// Whether its owner has shared it through a link, which is therefore followed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub followed: bool,
}

/// Something that was left out of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Skipped {
    /// Relative to the folder, and only for showing.
    pub path: PathBuf,
    pub reason: &'static str,
}

impl Manifest {
    pub(crate) fn single(name: impl Into<Vec<u8>>, length: u64) -> Self {
        Self {
            name: name.into(),
            is_folder: false,
            files: vec![Entry { length, ..Entry::default() }],
            empty_folders: Vec::new(),
        }
    }

    /// The files that an info dictionary lists.
    fn of_torrent(info: Info<'_>) -> Self {
        let files = info.files().map(|file| Entry {
            path: RelativePath::from_components(file.path()),
            length: file.length,
            kind: match file {
                _ if file.is_padding => Kind::Padding,
                _ if file.is_link => Kind::Link,
                _ if file.is_executable => Kind::Executable,
                _ => Kind::Plain,
            },
            is_private: file.is_private,
            link: if file.is_link && !file.is_padding { file.link_text().into() } else { Box::default() },
        });
        let mut manifest = Self {
            name: info.name().to_vec(),
            is_folder: info.is_folder(),
            files: files.collect(),
            empty_folders: info.empty_folders().map(RelativePath::from_components).collect(),
        };
        for index in manifest.links_leading_out(None) {
            manifest.files[index].link = Box::default();
        }
        manifest
    }

    /// The files of any content. What has no torrent is one file with no name.
    pub(crate) fn of(content: &Content) -> Self {
        let info = content.info().and_then(|info| Info::parse(info).ok());
        info.map_or_else(|| Self::single([], content.layout().length()), Self::of_torrent)
    }

    /// The length of the content, padding included. It saturates, far beyond any `Layout`.
    pub(crate) fn length(&self) -> u64 {
        let lengths = self.files.iter().map(|entry| entry.length);
        lengths.fold(0, u64::saturating_add)
    }

    /// Where each file lies in the content.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.files.iter().scan(0u64, |end, entry| {
            let start = *end;
            *end = start.saturating_add(entry.length);
            Some(start..*end)
        })
    }

    /// The links that may be made, with their indices in `files`.
    pub(super) fn links(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.files.iter().enumerate().filter(|(_, entry)| !entry.link.is_empty())
    }

    /// The indices of the links that may lead out of the folder. `existing` is the folder that it is merged into, whose
    /// own links count too.
    pub(super) fn links_leading_out(&self, existing: Option<&Path>) -> Vec<usize> {
        if self.links().next().is_none() {
            return Vec::new();
        }
        let files = self.stored().chain(self.links()).map(|(_, entry)| (&entry.path, &entry.link[..]));
        let places = Places::new(files, &self.empty_folders, existing);
        self.links().filter(|(_, link)| places.leads_out(&link.path, &link.link)).map(|(index, _)| index).collect()
    }

    /// The files and the links that a result has on this system.
    pub(super) fn made(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.stored().chain(self.links().filter(|_| platform::MAKES_LINKS))
    }

    /// The links that a result lacks on this system.
    pub(crate) fn unmade_links(&self) -> impl Iterator<Item = Skipped> {
        self.files.iter().filter(|entry| entry.kind == Kind::Link).filter_map(|entry| match entry.link.is_empty() {
            true => Some(Skipped::new(&entry.path, Omission::Outside.reason())),
            false => (!platform::MAKES_LINKS).then(|| Skipped::new(&entry.path, Skipped::NO_LINKS)),
        })
    }

    /// Whether at least half of the files are at their paths below `root`, whatever is in them.
    pub(crate) fn is_mostly_at(&self, root: &Path) -> bool {
        let found = self.stored().filter(|(_, entry)| entry.path.find(root).is_some_and(|it| it.is_file())).count();
        found > 0 && 2 * found >= self.stored().count()
    }

    /// The files whose bytes are on disk, with their indices in `files`.
    pub(super) fn stored(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.files.iter().enumerate();
        entries.filter(|(_, entry)| entry.kind.is_stored())
    }
}

impl Kind {
    pub(crate) fn is_stored(self) -> bool {
        matches!(self, Self::Plain | Self::Executable)
    }

    pub(super) fn of_file(metadata: &Metadata) -> Self {
        if platform::is_executable(metadata) { Self::Executable } else { Self::Plain }
    }
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        // Wrapping keeps dates beyond the years 1678 to 2262 apart, which is all a stamp is for.
        let modified = match metadata.modified().map(|at| at.duration_since(UNIX_EPOCH)) {
            Ok(Ok(after)) => after.as_nanos() as i64,
            Ok(Err(before)) => (before.duration().as_nanos() as i64).wrapping_neg(),
            Err(_) => 0,
        };
        Self { length: metadata.len(), modified, followed: false }
    }
}

impl Skipped {
    pub(super) const NO_LINKS: &'static str = "it is a link, and none can be made here";

    pub(crate) fn new(path: &RelativePath, reason: &'static str) -> Self {
        let path = path.shown_below(Path::new(""));
        Self { path, reason }
    }
}
