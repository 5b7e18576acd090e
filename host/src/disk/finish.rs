//! The last steps of a download: making the staged tree exact and durable.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::ops::Bound;
use std::path::Path;

use super::error::At;
use super::names::Rules;
use super::platform::{self, Access};
use super::walk::walk;
use super::{Entry, Error, Kind, Manifest, RelativePath, Stamp, Store};

/// Up to this many files and folders are synced one by one. Flushing the whole file system is one
/// call, but also waits for what other programs have written.
const MAX_SINGLE_SYNCS: usize = 64;

/// The same for files that are finished side by side, where each sync would be a wait of its own.
const MAX_SEPARATE_SYNCS: usize = 4;

/// Who makes a download durable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syncing {
    Here,
    /// The caller has synced the staged file, and goes on to sync the target's folder.
    ByCaller,
}

/// A staged file as it was found.
#[derive(Clone, Copy)]
pub(super) struct Present {
    stamp: Stamp,
    executable: bool,
    private: bool,
}

/// Makes the tree at `root` match the store's manifest, and gives its stamps.
pub(super) fn complete(root: &Path, store: &Store, rules: &Rules) -> Result<Vec<Stamp>, Error> {
    let manifest = store.manifest();
    let present = if manifest.is_folder {
        cut_strays(root, manifest, rules)?
    } else {
        vec![Some(Present::of(&staged_file(root)?))]
    };
    for folder in &manifest.empty_folders {
        let path = folder.below(root)?;
        platform::create_folders_below(root, &path).at(&path)?;
    }
    let mut stamps = vec![Stamp::default(); manifest.files.len()];
    for (index, entry) in manifest.stored() {
        stamps[index] = complete_file(root, entry, present[index], store.extent(index))?;
    }
    Ok(stamps)
}

/// Removes from a staged folder all that the manifest does not list, and describes what it does.
pub(super) fn cut_strays(root: &Path, manifest: &Manifest, rules: &Rules) -> Result<Vec<Option<Present>>, Error> {
    // By key, because a file system that folds names may list them in another spelling.
    let files = manifest.stored().map(|(index, entry)| (rules.key(&entry.path), Some(index)));
    let folders = manifest.empty_folders.iter().map(|path| (rules.key(path), None));
    let listed: BTreeMap<Vec<u8>, Option<usize>> = files.chain(folders).collect();

    let mut present = vec![None; manifest.files.len()];
    walk(root, |found| {
        let key = rules.key(&found.relative);
        let mut from_key = listed.range::<[u8], _>((Bound::Included(&key[..]), Bound::Unbounded));
        let wanted = match from_key.next() {
            Some((next, &Some(index))) if *next == key => {
                present[index] = found.metadata.is_file().then(|| Present::of(&found.metadata));
                found.metadata.is_file()
            }
            Some((next, _)) => next.starts_with(&key) && found.metadata.is_dir(),
            None => false,
        };
        if !wanted {
            let path = found.entry.path();
            platform::remove(&path).at(&path)?;
        }
        Ok(wanted)
    })?;
    Ok(present)
}

/// A file that is absent or short beyond `extent` was never written there, and so holds zeros.
fn complete_file(root: &Path, entry: &Entry, present: Option<Present>, extent: u64) -> Result<Stamp, Error> {
    if present.map_or(0, |file| file.stamp.length) < extent {
        let path = entry.path.shown_below(root);
        return Err(Error::Changed { path });
    }
    let executable = entry.kind == Kind::Executable;
    let access = match present {
        Some(file)
            if file.stamp.length == entry.length
                && file.executable >= executable
                && file.private >= entry.is_private =>
        {
            return Ok(file.stamp);
        }
        Some(_) => Access::Write,
        // Exclusive, in case the file system takes this for the name of another file.
        None => Access::CreateNew,
    };
    let path = entry.path.below(root)?;
    let file = platform::open_below(root, &path, access).at(&path)?;
    file.set_len(entry.length).at(&path)?;
    if executable {
        platform::set_executable(&file, true).at(&path)?;
    }
    if entry.is_private {
        platform::close_to_others(&file).at(&path)?;
    }
    Ok(Stamp::of(&file.metadata().at(&path)?))
}

/// Makes the staged file or tree durable.
pub(super) fn sync(root: &Path, manifest: &Manifest) -> Result<(), Error> {
    if !manifest.is_folder {
        return platform::open_below(root, root, Access::Write).and_then(|file| file.sync_all()).at(root);
    }
    let paths = manifest.stored().map(|(_, entry)| &entry.path);
    let mut names = paths.chain(&manifest.empty_folders).flat_map(RelativePath::components);
    if names.nth(MAX_SINGLE_SYNCS).is_some() && platform::sync_file_system(root).at(root)? {
        return Ok(());
    }
    walk(root, |found| {
        let path = found.entry.path();
        if !found.metadata.is_symlink() {
            platform::sync_in_batch(&path, found.metadata.is_dir()).at(&path)?;
        }
        Ok(true)
    })?;
    platform::sync_folder(root).at(root)
}

/// Makes files and folders durable. Many that lie below one folder share a flush of their file system.
pub(crate) fn sync_together(folder: &Path, paths: &BTreeSet<&Path>) -> io::Result<()> {
    if paths.len() > MAX_SEPARATE_SYNCS && platform::sync_file_system(folder)? {
        return Ok(());
    }
    paths.iter().try_for_each(|path| match path.is_dir() {
        true => platform::sync_folder(path),
        false => platform::open_below(path, path, Access::Write)?.sync_all(),
    })
}

fn staged_file(path: &Path) -> Result<Metadata, Error> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => Ok(found),
        Err(error) if !platform::is_absent(&error) => Err(Error::io(path, error)),
        _ => Err(Error::Changed { path: path.into() }),
    }
}

impl Present {
    fn of(metadata: &Metadata) -> Self {
        Self {
            stamp: Stamp::of(metadata),
            executable: platform::is_executable(metadata),
            private: platform::is_private(metadata),
        }
    }
}
