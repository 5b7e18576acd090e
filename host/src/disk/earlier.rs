//! Telling what an earlier download put in a target from what its user has changed since.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::node::Content;

use super::names::Rules;
use super::{Entry, Error, Manifest, RelativePath, Stamp, Store, hash_piece, links};

/// A torrent that was put in the target.
#[derive(Clone, Debug)]
pub(crate) struct Earlier {
    pub content: Content,
    /// One for each of its files, as it was then. A file that was not chosen has none.
    pub stamps: Vec<Option<Stamp>>,
}

/// An earlier torrent beside the target as it is now. Nothing in the target may be replaced while it is in use.
pub(super) struct Survey<'a> {
    earlier: &'a Earlier,
    store: Store,
    ranges: Vec<Range<u64>>,
    /// The stamps of the files that are there with their lengths.
    now: Vec<Option<Stamp>>,
    /// The files and links that were put there, by key.
    delivered: HashMap<Vec<u8>, usize>,
    pieces: HashMap<u32, Piece>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Intact,
    /// It has another hash, and one of its files has another stamp or is gone.
    Explained,
    Changed,
}

impl<'a> Survey<'a> {
    pub(super) fn new(earlier: &'a Earlier, root: &Path, rules: &Rules) -> Self {
        let manifest = Arc::new(Manifest::of(&earlier.content));
        let stamp = |entry: &Entry| {
            let found = entry.path.find(root).filter(|found| found.is_file() && found.len() == entry.length);
            found.map(|found| Stamp::of(&found))
        };
        let now: Vec<_> = manifest.files.iter().map(stamp).collect();
        let delivered = manifest.made().filter(|(index, _)| earlier.stamps.get(*index).is_some_and(Option::is_some));
        Self {
            earlier,
            ranges: manifest.ranges().collect(),
            delivered: delivered.map(|(index, entry)| (rules.key(&entry.path), index)).collect(),
            store: Store::open(root, manifest.clone(), now.iter().map(|stamp| stamp.unwrap_or_default()).collect()),
            now,
            pieces: HashMap::new(),
        }
    }

    /// The files and links that were put there, with their keys.
    pub(super) fn delivered(&self) -> impl Iterator<Item = (&Vec<u8>, &RelativePath)> {
        self.delivered.iter().map(|(key, &index)| (key, &self.store.manifest().files[index].path))
    }

    pub(super) fn empty_folders(&self) -> &[RelativePath] {
        &self.store.manifest().empty_folders
    }

    pub(super) fn entry(&self, key: &[u8]) -> Option<&Entry> {
        self.delivered.get(key).map(|&index| &self.store.manifest().files[index])
    }

    /// Whether the file or link with this key, which has this stamp now, is as it was put there.
    ///
    /// Hashes decide. Only where a piece is spoilt by a neighbouring file does the file's own stamp stand in.
    pub(super) fn is_untouched(&mut self, key: &[u8], stamp: Stamp, cancel: &AtomicBool) -> Result<bool, Error> {
        let Some(&index) = self.delivered.get(key) else { return Ok(false) };
        let (entry, range) = (&self.store.manifest().files[index], self.ranges[index].clone());
        if !entry.kind.is_stored() {
            return Ok(links::is_at(entry, &self.store.root()));
        } else if self.now[index] != Some(stamp) || range.is_empty() {
            return Ok(self.now[index] == Some(stamp));
        }
        let piece_length = u64::from(self.earlier.content.layout().piece_length());
        for piece in range.start / piece_length..range.end.div_ceil(piece_length) {
            match self.piece(piece as u32, cancel)? {
                Piece::Intact => {}
                Piece::Explained if self.has_its_stamp(index) => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn has_its_stamp(&self, index: usize) -> bool {
        self.now[index].is_some() && self.earlier.stamps.get(index) == Some(&self.now[index])
    }

    fn piece(&mut self, piece: u32, cancel: &AtomicBool) -> Result<Piece, Error> {
        if let Some(known) = self.pieces.get(&piece) {
            return Ok(*known);
        }
        let (content, files) = (&self.earlier.content, &self.store.manifest().files);
        let (start, end) = (content.layout().offset(piece), content.layout().offset(piece + 1));
        let inside =
            self.ranges.partition_point(|it| it.end <= start)..self.ranges.partition_point(|it| it.start < end);
        let explains =
            |index: usize| files[index].kind.is_stored() && files[index].length > 0 && !self.has_its_stamp(index);
        let verdict = match hash_piece(&self.store, content.layout(), piece, cancel) {
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Ok(hash) if hash == content.hashes()[piece as usize] => Piece::Intact,
            _ if inside.into_iter().any(explains) => Piece::Explained,
            _ => Piece::Changed,
        };
        self.pieces.insert(piece, verdict);
        Ok(verdict)
    }
}
