//! Content as one range of bytes over its files.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use super::error::At;
use super::journal::Journal;
use super::open_files::OpenFiles;
use super::platform::{self, Access};
use super::{Entry, Error, Loose, Manifest, RelativePath, Stamp, links};
use crate::sync::lock;

/// Small enough to be still in the processor's own cache when it is hashed.
const VISIT_LENGTH: u64 = 128 << 10;
/// Each stretch of this length goes to the disk once its end is written, which leaves the last sync little to wait for.
const WRITE_BACK: u64 = 2 << 20;
/// What messages call loose content.
const LOOSE: &str = "the copy in the cache folder";

/// Reads, and while staged also writes, from any number of threads at once.
#[derive(Debug)]
pub(crate) struct Store {
    manifest: Arc<Manifest>,
    /// Where each file ends in the content.
    ends: Vec<u64>,
    /// Shared during all I/O, and exclusive only to seal and to move the content.
    place: RwLock<Place>,
    open_files: OpenFiles,
    /// Picked by a file's index. Linux lets one thread write to a file at a time, and has the others spin.
    turns: [Mutex<()>; 8],
}

#[derive(Debug)]
struct Place {
    root: PathBuf,
    phase: Phase,
}

#[derive(Debug)]
enum Phase {
    Staged {
        writable: bool,
        /// How far each file is known to reach. Without it, a staged file that someone deleted
        /// would pass for one that was never written, and be delivered as zeros.
        extents: Vec<AtomicU64>,
        journal: Option<Box<Journal>>,
    },
    Finished(Arc<[Stamp]>),
    Loose(Loose),
}

/// The part of a read or a write that falls in one file.
struct Span {
    index: usize,
    offset: u64,
    buffer: Range<usize>,
}

impl Store {
    /// Serves finished content where it lies. `stamps` has one for each of the manifest's files.
    pub(crate) fn open(root: &Path, manifest: Arc<Manifest>, stamps: Vec<Stamp>) -> Self {
        Self::new(root, manifest, Phase::Finished(stamps.into()))
    }

    /// Its root is empty, and nothing watches it for changes.
    pub(crate) fn loose(content: Loose, length: u64) -> Self {
        Self::new(Path::new(""), Manifest::single([], length).into(), Phase::Loose(content))
    }

    pub(crate) fn is_loose(&self) -> bool {
        matches!(self.place().phase, Phase::Loose(_))
    }

    /// Gives a spool the name `path`, which spares a copy. False for other content, and where the system cannot.
    pub(crate) fn name_spool(&self, path: &Path) -> bool {
        matches!(&self.place().phase, Phase::Loose(Loose::Spool(file)) if platform::give_name(file, path))
    }

    /// Opens the manifest's files as they are at `root` now, if all are there with their lengths. Others may be too.
    pub(crate) fn find(root: &Path, manifest: Arc<Manifest>) -> Option<Self> {
        let found = |path: &RelativePath| fs::symlink_metadata(path.below(root).ok()?).ok();
        let stamp = |entry: &Entry| match entry.kind.is_stored() {
            true => {
                found(&entry.path).filter(|file| file.is_file() && file.len() == entry.length).map(|it| Stamp::of(&it))
            }
            false => Some(Stamp::default()),
        };
        let stamps = manifest.files.iter().map(stamp).collect::<Option<_>>()?;
        let top = manifest.is_folder.then(RelativePath::default);
        let has_folders =
            manifest.empty_folders.iter().chain(&top).all(|path| found(path).is_some_and(|it| it.is_dir()));
        let has_links = !platform::MAKES_LINKS || manifest.links().all(|(_, link)| links::is_at(link, root));
        (has_folders && has_links).then(|| Self::open(root, manifest, stamps))
    }

    /// One for each of the manifest's files, once they are finished.
    pub(crate) fn stamps(&self) -> Arc<[Stamp]> {
        if let Phase::Finished(stamps) = &self.place().phase { stamps.clone() } else { Arc::default() }
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.place().root.clone()
    }

    pub(crate) fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// Fills `buffer` from `offset`. In a staged store, what was never written reads as zeros.
    pub(crate) fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let place = self.place();
        if let Phase::Loose(content) = &place.phase {
            return content.read(offset, buffer).at(Path::new(LOOSE));
        }
        for span in self.spans(&place, offset, buffer.len())? {
            let buffer = &mut buffer[span.buffer];
            let known = place.extent(span.index);
            let filled = match self.file(&place, span.index, false)? {
                Some(file) => platform::read_up_to(&file, buffer, span.offset)
                    .map_err(|error| Error::io(self.shown(&place, span.index), error))?,
                None => 0,
            };
            let reached = span.offset + filled as u64;
            if filled < buffer.len() && self.is_stored(span.index) && reached < known {
                return Err(self.changed(&place, span.index));
            }
            if filled > 0 {
                place.extend(span.index, reached);
            }
            buffer[filled..].fill(0);
        }
        Ok(())
    }

    /// Shows `visit` all of `range` in order, a part at a time and with that part's offset.
    pub(crate) fn visit(
        &self,
        range: Range<u64>,
        cancel: &AtomicBool,
        mut visit: impl FnMut(u64, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut buffer = Vec::new();
        for offset in range.clone().step_by(VISIT_LENGTH as usize) {
            if cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            buffer.resize((range.end - offset).min(VISIT_LENGTH) as usize, 0);
            self.read(offset, &mut buffer)?;
            visit(offset, &buffer)?;
        }
        Ok(())
    }

    /// Remembers a written piece's hash for a resume. A failure costs only that.
    pub(crate) fn record(&self, piece: u32, hash: [u8; 20]) {
        if let Phase::Staged { journal: Some(journal), .. } = &self.place().phase
            && let Err(error) = journal.append(piece, hash)
        {
            log::debug!("piece {piece} was not recorded: {error}");
        }
    }

    /// Writes to a staged store, making each file when it is first touched.
    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let place = self.place();
        if let Phase::Loose(content) = &place.phase {
            let _turn = lock(&self.turns[0]);
            return content.write(offset, bytes).at(Path::new(LOOSE));
        } else if !matches!(place.phase, Phase::Staged { writable: true, .. }) {
            return Err(place.invalid("it is no longer being downloaded"));
        }
        for span in self.spans(&place, offset, bytes.len())? {
            let bytes = &bytes[span.buffer];
            if let Some(file) = self.file(&place, span.index, true)? {
                let turn = lock(&self.turns[span.index % self.turns.len()]);
                platform::write_all_at(&file, bytes, span.offset)
                    .map_err(|error| Error::io(self.shown(&place, span.index), error))?;
                drop(turn);
                let end = span.offset + bytes.len() as u64;
                place.extend(span.index, end);
                platform::start_write_back(&file, span.offset / WRITE_BACK * WRITE_BACK..end / WRITE_BACK * WRITE_BACK);
            }
        }
        Ok(())
    }

    /// Compares every finished file with its stamp.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let place = self.place();
        if let Phase::Finished(_) = place.phase {
            self.close_files();
            for (index, _) in self.manifest.stored() {
                self.open_file(&place, index, false)?;
            }
        }
        Ok(())
    }

    /// Closes the cached files, which would keep an idle disk from being unmounted.
    pub(crate) fn close_files(&self) {
        self.open_files.close_all();
    }

    pub(super) fn staged(root: &Path, manifest: Arc<Manifest>, journal: Option<Journal>) -> Self {
        let extents = manifest.files.iter().map(|_| AtomicU64::new(0)).collect();
        let phase = Phase::Staged { writable: true, extents, journal: journal.map(Box::new) };
        Self::new(root, manifest, phase)
    }

    /// The same staged files as other content, which is the `chosen` of them.
    pub(super) fn narrowed(&self, part: Arc<Manifest>, chosen: &[usize]) -> Self {
        let extents = chosen.iter().map(|&index| AtomicU64::new(self.extent(index))).collect();
        Self::new(&self.root(), part, Phase::Staged { writable: false, extents, journal: None })
    }

    /// Waits for the writes under way, and refuses later ones.
    pub(super) fn seal(&self) {
        if let Phase::Staged { writable, journal, .. } = &mut self.place_mut().phase {
            *writable = false;
            *journal = None;
        }
        self.close_files();
    }

    /// The length that a file must at least have, going by what was written to it or read from it.
    pub(super) fn extent(&self, index: usize) -> u64 {
        self.place().extent(index)
    }

    /// Runs `rename` while nothing is being read, and from then on serves from `root`.
    pub(super) fn move_to(
        &self,
        root: &Path,
        stamps: Vec<Stamp>,
        rename: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut place = self.place_mut();
        // Windows cannot rename a folder that holds an open file.
        self.close_files();
        rename()?;
        place.root = root.into();
        place.phase = Phase::Finished(stamps.into());
        Ok(())
    }

    fn new(root: &Path, manifest: Arc<Manifest>, phase: Phase) -> Self {
        Self {
            ends: manifest.ranges().map(|range| range.end).collect(),
            manifest,
            place: RwLock::new(Place { root: root.into(), phase }),
            open_files: OpenFiles::new(),
            turns: Default::default(),
        }
    }

    fn spans(&self, place: &Place, offset: u64, length: usize) -> Result<impl Iterator<Item = Span>, Error> {
        let total = self.ends.last().copied().unwrap_or(0);
        let end = offset.checked_add(length as u64).filter(|&end| end <= total);
        let end = end.ok_or_else(|| place.invalid("the range is past the end of the content"))?;
        let mut at = offset;
        Ok(std::iter::from_fn(move || {
            if at == end {
                return None;
            }
            let index = self.ends.partition_point(|&file_end| file_end <= at);
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            let stop = self.ends[index].min(end);
            let span = Span { index, offset: at - start, buffer: (at - offset) as usize..(stop - offset) as usize };
            at = stop;
            Some(span)
        }))
    }

    /// `None` stands for zeros: padding, or a staged file that is not there yet.
    fn file(&self, place: &Place, index: usize, create: bool) -> Result<Option<Arc<File>>, Error> {
        if !self.is_stored(index) {
            return Ok(None);
        }
        let now = Instant::now();
        if let Some(file) = self.open_files.get(index, now) {
            return Ok(Some(file));
        }
        let file = self.open_file(place, index, create)?.map(Arc::new);
        if let Some(file) = &file {
            self.open_files.insert(index, file.clone(), now);
        }
        Ok(file)
    }

    fn open_file(&self, place: &Place, index: usize, create: bool) -> Result<Option<File>, Error> {
        let entry = &self.manifest.files[index];
        let path = entry.path.below(&place.root)?;
        let known = place.extent(index);
        let access = match place.phase {
            Phase::Staged { writable: true, .. } if create && known == 0 => Access::Create,
            Phase::Staged { writable: true, .. } => Access::Write,
            _ => Access::Read,
        };
        let followed =
            matches!(&place.phase, Phase::Finished(stamps) if stamps.get(index).is_some_and(|it| it.followed));
        let file = match platform::open_below(if followed { &path } else { &place.root }, &path, access) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound && known == 0 && !create => {
                return Ok(None);
            }
            Err(error) if platform::is_absent(&error) => return Err(Error::Changed { path }),
            Err(error) => return Err(Error::io(path, error)),
        };
        let metadata = file.metadata().at(&path)?;
        let intact = match &place.phase {
            Phase::Staged { .. } | Phase::Loose(_) => metadata.len() >= known,
            Phase::Finished(stamps) => {
                metadata.len() == entry.length && stamps.get(index) == Some(&Stamp { followed, ..Stamp::of(&metadata) })
            }
        };
        if !metadata.is_file() || !intact {
            return Err(Error::Changed { path });
        }
        Ok(Some(file))
    }

    fn is_stored(&self, index: usize) -> bool {
        self.manifest.files[index].kind.is_stored()
    }

    fn shown(&self, place: &Place, index: usize) -> PathBuf {
        self.manifest.files[index].path.shown_below(&place.root)
    }

    fn changed(&self, place: &Place, index: usize) -> Error {
        let path = self.shown(place, index);
        Error::Changed { path }
    }

    fn place(&self) -> RwLockReadGuard<'_, Place> {
        self.place.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn place_mut(&self) -> RwLockWriteGuard<'_, Place> {
        self.place.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    /// Below this offset, missing bytes are a loss. In a finished file they are so anywhere.
    fn extent(&self, index: usize) -> u64 {
        match &self.phase {
            Phase::Staged { extents, .. } => extents[index].load(Ordering::Acquire),
            Phase::Finished(_) | Phase::Loose(_) => u64::MAX,
        }
    }

    fn extend(&self, index: usize, end: u64) {
        if let Phase::Staged { extents, .. } = &self.phase {
            extents[index].fetch_max(end, Ordering::Release);
        }
    }

    fn invalid(&self, reason: &'static str) -> Error {
        let path = self.root.clone();
        Error::Invalid { path, reason }
    }
}
