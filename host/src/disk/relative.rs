//! Paths below the root of some content.

use std::cmp::Ordering;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use super::{Error, component, platform};
use crate::text::printable;

/// A path below the root, ordered by its components.
///
/// Each component is stored behind its LEB128 length rather than a separator, so that a hostile
/// one, such as `a/b` or an empty one, survives to be refused.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RelativePath(Box<[u8]>);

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

    /// Whether it is `other`, or lies below that.
    pub(super) fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// The folders that hold it, from the root inwards.
    pub(super) fn folders(&self) -> impl DoubleEndedIterator<Item = Self> {
        (0..self.components().count()).map(|depth| Self::from_components(self.components().take(depth)))
    }

    /// What is at this path below `root`, if no link leads there. The metadata of a link is its own.
    pub(super) fn find(&self, root: &Path) -> Option<Metadata> {
        let path = self.below(root).ok()?;
        let mut folders = path.ancestors().skip(1).take(self.components().count());
        let is_real = |folder| fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir());
        fs::symlink_metadata(&path).ok().filter(|_| folders.all(is_real))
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
