//! Staging the files of an existing copy where new content wants them, so that their pieces need not be fetched.
//!
//! These are guesses. Each piece is hashed afterwards, and the existing files are only read.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use lanfirst_core::node::Content;
use sha1::{Digest, Sha1};

use super::error::At;
use super::platform::{self, Access};
use super::walk::walk;
use super::{Entry, Error, Manifest, RelativePath};

/// A copy has this name in the staging folder until it is whole.
const COPYING: &str = "copying";
/// How many files of the right length are tried for one that has no file at its path.
const MAX_TRIES: usize = 8;
/// How much is copied between two looks at whether to stop.
const STEP: u64 = 64 << 20;

/// An existing file or folder, and the torrent that is to be made from it.
pub(crate) struct Reuse<'a> {
    pub root: &'a Path,
    pub content: &'a Content,
    pub cancel: &'a AtomicBool,
}

/// The existing files that the content does not have at their paths, as after a renaming.
#[derive(Default)]
struct Spares {
    by_length: HashMap<u64, VecDeque<RelativePath>>,
    by_name: HashMap<(u64, Vec<u8>), RelativePath>,
}

impl Reuse<'_> {
    /// Copies into `part` whatever may be one of the `wanted` files and is not staged yet.
    pub(super) fn stage(&self, manifest: &Manifest, wanted: &[usize], folder: &Path, part: &Path) -> Result<(), Error> {
        let (mut spares, ranges) = (Spares::find(self.root, manifest), manifest.ranges().collect::<Vec<_>>());
        for (entry, range) in wanted.iter().map(|&index| (&manifest.files[index], &ranges[index])) {
            if !entry.kind.is_stored() || entry.length == 0 || entry.path.find(part).is_some() {
                continue;
            }
            let Some(source) = self.choose(entry, range, &mut spares) else { continue };
            let (copy, path) = (folder.join(COPYING), entry.path.below(part)?);
            platform::remove(&copy).at(&copy)?;
            let file = platform::open_in(folder, COPYING, Access::CreateNew).at(&copy)?;
            self.copy(&source, file, entry.length, &path).inspect_err(|_| drop(fs::remove_file(&copy)))?;
            if let Some(parent) = path.parent().filter(|_| manifest.is_folder) {
                platform::create_folders_below(part, parent).at(&path)?;
            }
            fs::rename(&copy, &path).at(&path)?;
        }
        Ok(())
    }

    /// The file that has one of the entry's pieces; or else the one at its path, or one of its length.
    fn choose(&self, entry: &Entry, range: &Range<u64>, spares: &mut Spares) -> Option<File> {
        let namesake = spares.by_name.get(&(entry.length, last_name(&entry.path)));
        let alike = spares.by_length.get(&entry.length).into_iter().flatten().take(MAX_TRIES);
        let paths = [&entry.path].into_iter().chain(namesake).chain(alike);
        let mut files: Vec<_> = paths.filter_map(|path| Some((self.open(path)?, path))).collect();
        let proven = files.iter().position(|(file, _)| files.len() > 1 && self.has_a_piece(file, range));
        let (file, path) = files.drain(..).nth(proven.unwrap_or(0))?;
        // Files that were renamed together have mostly kept their order.
        let path = path.clone();
        if let Some(queue) = spares.by_length.get_mut(&entry.length)
            && let Some(place) = queue.iter().take(MAX_TRIES).position(|spare| *spare == path)
        {
            queue.remove(place).into_iter().for_each(|spare| queue.push_back(spare));
        }
        Some(file)
    }

    fn open(&self, path: &RelativePath) -> Option<File> {
        path.find(self.root).filter(|found| found.is_file())?;
        platform::open_below(self.root, &path.below(self.root).ok()?, Access::Read).ok()
    }

    /// Whether `file` has the first piece that lies wholly within `range`, if there is one.
    fn has_a_piece(&self, file: &File, range: &Range<u64>) -> bool {
        let layout = self.content.layout();
        let piece = range.start.div_ceil(layout.piece_length().into()) as u32;
        let (start, end) = (layout.offset(piece), layout.offset(piece + 1));
        let Some(expected) = self.content.hashes().get(piece as usize).filter(|_| end <= range.end) else {
            return false;
        };
        let (mut hash, mut buffer) = (Sha1::new(), vec![0; (end - start).min(128 << 10) as usize]);
        for offset in (start..end).step_by(buffer.len()) {
            let length = (end - offset).min(buffer.len() as u64) as usize;
            let read = platform::read_up_to(file, &mut buffer[..length], offset - range.start).unwrap_or(0);
            hash.update(&buffer[..read]);
        }
        hash.finalize()[..] == expected[..]
    }

    /// The system shares the blocks where it can.
    fn copy(&self, mut from: &File, mut to: File, length: u64, shown: &Path) -> Result<(), Error> {
        from.seek(SeekFrom::Start(0)).at(shown)?;
        for start in (0..length).step_by(STEP as usize) {
            if self.cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            io::copy(&mut from.take(STEP.min(length - start)), &mut to).at(shown)?;
        }
        Ok(())
    }
}

impl Spares {
    /// What cannot be listed is passed over.
    fn find(root: &Path, manifest: &Manifest) -> Self {
        let listed: HashMap<_, _> = manifest.stored().map(|(_, entry)| (&entry.path, entry.length)).collect();
        let (mut spares, mut files) = (Self::default(), Vec::new());
        if RelativePath::default().find(root).is_some_and(|found| found.is_dir()) {
            let _ = walk(root, |found| {
                if found.metadata.is_file() && listed.get(&found.relative) != Some(&found.metadata.len()) {
                    files.push((found.relative, found.metadata.len()));
                }
                Ok(found.metadata.is_dir() && fs::read_dir(found.entry.path()).is_ok())
            });
        }
        files.sort_unstable();
        for (path, length) in files {
            spares.by_name.entry((length, last_name(&path))).or_insert_with(|| path.clone());
            spares.by_length.entry(length).or_default().push_back(path);
        }
        spares
    }
}

fn last_name(path: &RelativePath) -> Vec<u8> {
    path.components().last().unwrap_or_default().into()
}
