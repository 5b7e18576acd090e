//! The list of files that make up one piece of content.

use std::cmp::Ordering;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fmt, iter};

use lanfirst_core::node::Content;
use lanfirst_core::torrent::Info;
use serde::{Deserialize, Serialize};

use super::{Error, component, platform};
use crate::text::printable;

/// A file or a folder tree, whose content is its files end to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub name: Vec<u8>,
    pub is_folder: bool,
    pub files: Vec<Entry>,
    pub empty_folders: Vec<RelativePath>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Empty for a single file.
    pub path: RelativePath,
    pub length: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Executable,
    /// BEP 47: reads as zeros, and is never stored.
    Padding,
    /// Never created, and listed as skipped.
    Link,
}

/// A path below the root, ordered by its components.
///
/// Each component is stored behind its LEB128 length rather than a separator, so that a hostile
/// one, such as `a/b` or an empty one, survives to be refused.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RelativePath(Box<[u8]>);

/// What shows, without reading a file, that it has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub length: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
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
            files: vec![Entry { path: RelativePath::default(), length, kind: Kind::Plain }],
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
        });
        Self {
            name: info.name().to_vec(),
            is_folder: info.is_folder(),
            files: files.collect(),
            empty_folders: info.empty_folders().map(RelativePath::from_components).collect(),
        }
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

    /// The entries that exist on disk, with their indices in `files`.
    pub(super) fn stored(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.files.iter().enumerate();
        entries.filter(|(_, entry)| entry.kind.is_stored())
    }
}

impl Kind {
    pub(super) fn is_stored(self) -> bool {
        matches!(self, Self::Plain | Self::Executable)
    }

    pub(super) fn of_file(metadata: &Metadata) -> Self {
        if platform::is_executable(metadata) { Self::Executable } else { Self::Plain }
    }
}

impl RelativePath {
    pub(crate) fn from_components<'a>(components: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut bytes = Vec::new();
        for component in components {
            let mut length = component.len();
            while length >= 0x80 {
                bytes.push(length as u8 | 0x80);
                length >>= 7;
            }
            bytes.push(length as u8);
            bytes.extend_from_slice(component);
        }
        Self(bytes.into())
    }

    pub(crate) fn components(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = &self.0[..];
        iter::from_fn(move || {
            let (digits, tail) = rest.split_at(rest.iter().position(|&byte| byte < 0x80)? + 1);
            let digits = digits.iter().rev().map(|byte| usize::from(byte & 0x7f));
            let component;
            (component, rest) = tail.split_at(digits.fold(0, |high, low| high << 7 | low));
            Some(component)
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The components with slashes between them, for messages.
    pub(crate) fn joined(&self) -> Vec<u8> {
        self.components().collect::<Vec<_>>().join(&b'/')
    }

    pub(super) fn child(&self, name: &[u8]) -> Self {
        Self::from_components(self.components().chain([name]))
    }

    /// This path below `root`, unless it would lead elsewhere or the system cannot spell it.
    pub(super) fn below(&self, root: &Path) -> Result<PathBuf, Error> {
        let bad = |reason| Error::BadName { name: self.joined(), reason };
        let mut path = root.to_path_buf();
        for name in self.components() {
            component::check_component(name, cfg!(windows)).map_err(bad)?;
            path.push(platform::os_str(name).ok_or_else(|| bad(component::NOT_UNICODE))?);
        }
        Ok(path)
    }

    /// Like [`Self::below`], but always gives something to put in a message.
    pub(super) fn shown_below(&self, root: &Path) -> PathBuf {
        self.below(root).unwrap_or_else(|_| root.join(printable(self.joined())))
    }
}

impl Ord for RelativePath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.components().cmp(other.components())
    }
}

impl PartialOrd for RelativePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for RelativePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(self.joined()))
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
        Self { length: metadata.len(), modified }
    }
}

impl Skipped {
    pub(super) const LINK: &'static str = "it is a link";

    pub(super) fn new(path: &RelativePath, reason: &'static str) -> Self {
        let path = path.shown_below(Path::new(""));
        Self { path, reason }
    }
}
