//! Bringing an existing target up to date with content that is whole.
//!
//! All is judged before anything is touched. Each step is then one rename or one removal, so after a kill every file is
//! old or new, and a rerun judges what is left. Only what is known to be an earlier download's is ever destroyed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::earlier::{Earlier, Survey};
use super::error::At;
use super::names::Rules;
use super::platform::{self, Access};
use super::{Entry, Error, Kind, Manifest, RelativePath, Stamp, links, rename};

/// The most copies of the user's that are kept beside one file.
const MAX_ASIDE: u32 = 10_000;
/// A longer name is cut, to leave room for its ending.
const MAX_ASIDE_STEM: usize = 240;

pub(crate) struct Update<'a> {
    pub earlier: &'a [Earlier],
    /// Whether a file of the user's that the content names is kept beside the new one.
    pub keeps_edits: bool,
    /// Whether the update covers a path that the content lacks.
    pub covers: &'a dyn Fn(&RelativePath) -> bool,
    /// Gets the stamps that the content's files are going to have, before the first step.
    pub remember: &'a dyn Fn(&[Stamp]),
    pub tell: &'a dyn Fn(Change),
    pub cancel: &'a AtomicBool,
}

/// What an update has done at a path.
pub(crate) enum Change {
    /// A file or a link was added, replaced or removed.
    Routine,
    SetAside {
        from: PathBuf,
        to: PathBuf,
    },
    /// The user's own was replaced, as they had asked.
    Overwritten(PathBuf),
    /// The content lacks it now, but the user has changed it.
    Spared(PathBuf),
}

/// The steps of one update.
pub(super) struct Steps<'a> {
    update: &'a Update<'a>,
    target: &'a Path,
    manifest: &'a Manifest,
    /// What the content lacks now, each with its stamp if it is untouched.
    removals: Vec<(RelativePath, Option<Stamp>)>,
    old_folders: BTreeSet<RelativePath>,
    /// What is to be put in place, each with the stamp of what is there if that is untouched.
    arrivals: Vec<(&'a Entry, Option<Stamp>)>,
    /// The files that are right already, each with whether an earlier download made it executable.
    unchanged: Vec<(&'a Entry, bool)>,
    /// The folders that are known to be real, which are synced in the end.
    folders: BTreeSet<RelativePath>,
}

impl<'a> Steps<'a> {
    /// `staged` is where the content lies, which may be the target itself. `stamps` are its files', and become those
    /// that the target will have.
    pub(super) fn plan(
        update: &'a Update<'a>,
        (staged, target): (&Path, &'a Path),
        manifest: &'a Manifest,
        rules: &Rules,
        stamps: &mut [Stamp],
    ) -> Result<Self, Error> {
        let (removals, old_folders, arrivals, unchanged, folders) = Default::default();
        let mut steps = Self { update, target, manifest, removals, old_folders, arrivals, unchanged, folders };
        let mut surveys: Vec<_> = update.earlier.iter().map(|earlier| Survey::new(earlier, target, rules)).collect();
        // A link that could not be made is not staged.
        let staged_entries = manifest.made().filter(|(_, it)| it.kind.is_stored() || links::is_at(it, staged));
        let mut files = BTreeSet::new();
        for (index, entry) in staged_entries {
            let (key, found) = (rules.key(&entry.path), entry.path.find(target));
            match &found {
                Some(found) if steps.is_same(entry, found, staged)? => {
                    let was_executable =
                        surveys.iter().any(|it| it.entry(&key).is_some_and(|it| it.kind == Kind::Executable));
                    if entry.kind.is_stored() {
                        stamps[index] = Stamp::of(found);
                        steps.unchanged.push((entry, was_executable));
                    }
                }
                _ => steps.arrivals.push((entry, untouched(&mut surveys, &key, found, update.cancel)?)),
            }
            files.insert(key);
        }

        let delivered = surveys.iter().flat_map(Survey::delivered);
        let gone = delivered.filter(|(key, path)| !files.contains(*key) && (update.covers)(path));
        let gone: BTreeMap<_, _> = gone.map(|(key, path)| (key.clone(), path.clone())).collect();
        let hollow = surveys.iter().flat_map(Survey::empty_folders).filter(|path| (update.covers)(path));
        steps.old_folders.extend(hollow.flat_map(|path| path.folders().chain([path.clone()])));
        steps.old_folders.extend(gone.values().flat_map(RelativePath::folders));
        let new_folders = manifest.made().flat_map(|(_, entry)| entry.path.folders().next_back());
        let new_folders: BTreeSet<_> =
            new_folders.chain(manifest.empty_folders.clone()).map(|it| rules.key(&it)).collect();
        steps.old_folders.retain(|folder| {
            let key = rules.key(folder);
            let mut from_key = new_folders.range::<[u8], _>((Bound::Included(&key[..]), Bound::Unbounded));
            !folder.is_empty() && from_key.next().is_none_or(|next| !next.starts_with(&key))
        });
        for (key, path) in gone {
            if let Some(found) = path.find(target).filter(|found| !found.is_dir()) {
                steps.removals.push((path, untouched(&mut surveys, &key, Some(found), update.cancel)?));
            }
        }
        (update.remember)(stamps);
        Ok(steps)
    }

    /// Removals come first, since a new file or folder may need the name.
    pub(super) fn take(mut self, staged: &Path) -> Result<(), Error> {
        self.remove_old()?;
        for folder in
            self.manifest.empty_folders.iter().chain(self.manifest.is_folder.then_some(&RelativePath::default()))
        {
            folder.folders().chain([folder.clone()]).try_for_each(|folder| self.make_folder(folder))?;
        }
        for (entry, untouched) in std::mem::take(&mut self.arrivals) {
            entry.path.folders().try_for_each(|folder| self.make_folder(folder))?;
            let (from, to) = (entry.path.below(staged)?, entry.path.below(self.target)?);
            self.make_way(&to, untouched)?;
            let put = if is_there(&to) { rename::replace(&from, &to) } else { platform::rename_new(&from, &to) };
            put.map_err(|error| rename::replacing(&to, error))?;
            (self.update.tell)(Change::Routine);
        }
        self.unchanged.iter().try_for_each(|(entry, was_executable)| self.correct_mode(entry, *was_executable))?;
        for folder in self.folders.iter().filter(|folder| folder.find(self.target).is_some_and(|it| it.is_dir())) {
            let path = folder.below(self.target)?;
            platform::sync_folder(&path).at(&path)?;
        }
        Ok(())
    }

    fn is_same(&self, entry: &Entry, found: &Metadata, staged: &Path) -> Result<bool, Error> {
        if !entry.kind.is_stored() {
            return Ok(links::is_at(entry, self.target));
        } else if staged == self.target || !found.is_file() || found.len() != entry.length {
            return Ok(staged == self.target);
        }
        let [ours, theirs] = [entry.path.below(staged)?, entry.path.below(self.target)?];
        let Ok(existing) = platform::open_below(self.target, &theirs, Access::Read) else { return Ok(false) };
        let staged = platform::open_below(staged, &ours, Access::Read).at(&ours)?;
        let is_same = have_same_bytes([&staged, &existing], entry.length, self.update.cancel).unwrap_or(false);
        if self.update.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(is_same) }
    }

    fn remove_old(&mut self) -> Result<(), Error> {
        for (relative, untouched) in std::mem::take(&mut self.removals) {
            let (Some(found), path) = (relative.find(self.target), relative.below(self.target)?) else { continue };
            if untouched == Some(Stamp::of(&found)) {
                fs::remove_file(&path).map_err(|error| rename::replacing(&path, error))?;
                (self.update.tell)(Change::Routine);
            } else {
                (self.update.tell)(Change::Spared(path));
            }
        }
        for folder in self.old_folders.iter().rev().filter(|it| it.find(self.target).is_some_and(|it| it.is_dir())) {
            // It fails if the user has something in there.
            let _ = fs::remove_dir(folder.below(self.target)?);
        }
        Ok(())
    }

    /// The folders that hold it must have been made.
    fn make_folder(&mut self, folder: RelativePath) -> Result<(), Error> {
        if self.folders.contains(&folder) {
            return Ok(());
        }
        let path = folder.below(self.target)?;
        if !fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir()) {
            if is_there(&path) {
                self.set_aside(&path, platform::rename_new)?;
            }
            fs::create_dir(&path).at(&path)?;
        }
        self.folders.insert(folder);
        Ok(())
    }

    /// Sees to it that nothing of the user's is lost when `path` is replaced.
    fn make_way(&self, path: &Path, untouched: Option<Stamp>) -> Result<(), Error> {
        match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(Error::io(path, error)),
            Ok(found) if found.is_dir() => fs::remove_dir(path).or_else(|_| self.set_aside(path, platform::rename_new)),
            Ok(found) if untouched == Some(Stamp::of(&found)) => Ok(()),
            Ok(found) if !found.is_file() => self.set_aside(path, platform::rename_new),
            Ok(_) if self.update.keeps_edits => self.set_aside(path, add_name),
            Ok(_) => {
                (self.update.tell)(Change::Overwritten(path.into()));
                Ok(())
            }
        }
    }

    fn set_aside(&self, path: &Path, give_name: fn(&Path, &Path) -> io::Result<()>) -> Result<(), Error> {
        let name = path.file_name().unwrap_or_default();
        let short = || name.to_string_lossy().chars().take(MAX_ASIDE_STEM / 4).collect::<String>().into();
        let stem: OsString = if name.len() > MAX_ASIDE_STEM { short() } else { name.into() };
        for number in 1..=MAX_ASIDE {
            let mut name = stem.clone();
            name.push(if number == 1 { ".mine".into() } else { format!(".mine.{number}") });
            let aside = path.with_file_name(name);
            match give_name(path, &aside) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                named => named.map_err(|error| rename::replacing(path, error))?,
            }
            // The new name must outlast a power cut that the replacement outlasts.
            platform::sync_folder(path.parent().unwrap_or(path)).at(path)?;
            (self.update.tell)(Change::SetAside { from: path.into(), to: aside });
            return Ok(());
        }
        Err(Error::TooMany { path: path.into(), what: "copies set aside", limit: MAX_ASIDE as usize })
    }

    /// An executable bit that the user has set stays.
    fn correct_mode(&self, entry: &Entry, was_executable: bool) -> Result<(), Error> {
        let is_executable = entry.kind == Kind::Executable;
        if is_executable || was_executable || entry.is_private {
            let path = entry.path.below(self.target)?;
            let file = platform::open_below(self.target, &path, Access::Read).at(&path)?;
            if is_executable || was_executable {
                platform::set_executable(&file, is_executable).at(&path)?;
            }
            if entry.is_private {
                platform::close_to_others(&file).at(&path)?;
            }
        }
        Ok(())
    }
}

/// The stamp of what was `found`, if an earlier download put just that there.
fn untouched(
    surveys: &mut [Survey<'_>],
    key: &[u8],
    found: Option<Metadata>,
    cancel: &AtomicBool,
) -> Result<Option<Stamp>, Error> {
    let Some(stamp) = found.map(|found| Stamp::of(&found)) else { return Ok(None) };
    for survey in surveys {
        if survey.is_untouched(key, stamp, cancel)? {
            return Ok(Some(stamp));
        }
    }
    Ok(None)
}

/// Gives a file a second name, so that its first is never absent. A run that was killed may have done so already.
fn add_name(path: &Path, name: &Path) -> io::Result<()> {
    let is_file = fs::symlink_metadata(name).is_ok_and(|found| found.is_file());
    if is_file && same_file::is_same_file(path, name).unwrap_or(false) {
        return Ok(());
    }
    fs::hard_link(path, name).or_else(|_| platform::rename_new(path, name))
}

fn is_there(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn have_same_bytes(files: [&File; 2], length: u64, cancel: &AtomicBool) -> io::Result<bool> {
    let step = length.clamp(1, 128 << 10) as usize;
    let mut buffers = [vec![0; step], vec![0; step]];
    for offset in (0..length).step_by(step) {
        let first = platform::read_up_to(files[0], &mut buffers[0], offset)?;
        let second = platform::read_up_to(files[1], &mut buffers[1], offset)?;
        if buffers[0][..first] != buffers[1][..second] || cancel.load(Ordering::Relaxed) {
            return Ok(false);
        }
    }
    Ok(true)
}
