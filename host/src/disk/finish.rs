//! The last steps of a download: making the staged tree exact and durable, and renaming it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::Path;

use super::error::At;
use super::folder::StagingFolder;
use super::names::Rules;
use super::platform::{self, Access};
use super::walk::walk;
use super::{Entry, Error, Kind, Manifest, RelativePath, Stamp, Store};

/// Up to this many files and folders are synced one by one. Flushing the whole file system is one
/// call, but also waits for what other programs have written.
const MAX_SINGLE_SYNCS: usize = 64;

/// A staged file as it was found.
#[derive(Clone, Copy)]
pub(super) struct Present {
    stamp: Stamp,
    executable: bool,
}

/// Makes the tree at `root` match the store's manifest, syncs it, and gives its stamps.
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
    if manifest.is_folder {
        sync_tree(root, manifest)?;
    } else {
        sync_file(root)?;
    }
    Ok(stamps)
}

pub(super) fn sync_stream(part: &Path) -> Result<Stamp, Error> {
    staged_file(part)?;
    sync_file(part)?;
    Ok(Stamp::of(&staged_file(part)?))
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

/// Gives the staged content the target's name. With `force`, what had it is left in `swap`.
pub(super) fn move_into_place(folder: &StagingFolder, force: bool) -> Result<(), Error> {
    let target = &folder.target;
    match platform::rename_new(&folder.part(), target) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::io(target, error)),
        Err(_) if force => replace(&folder.part(), &folder.swap(), target).at(target),
        Err(_) => Err(Error::Exists { path: target.clone() }),
        Ok(()) => Ok(()),
    }
}

fn replace(part: &Path, swap: &Path, target: &Path) -> io::Result<()> {
    if fs::symlink_metadata(part)?.is_file() && fs::symlink_metadata(target)?.is_file() {
        return fs::rename(part, target);
    }
    // The old target must never have the part's name, or a crash would let a resume write to it.
    platform::remove(swap)?;
    fs::rename(part, swap)?;
    let exchanged = platform::exchange(swap, target);
    if let Ok(true) = exchanged {
        return Ok(());
    }
    fs::rename(swap, part)?;
    exchanged?;

    fs::rename(target, swap)?;
    platform::rename_new(part, target).inspect_err(|_| {
        let _ = platform::rename_new(swap, target);
    })
}

/// A file that is absent or short beyond `extent` was never written there, and so holds zeros.
fn complete_file(root: &Path, entry: &Entry, present: Option<Present>, extent: u64) -> Result<Stamp, Error> {
    if present.map_or(0, |file| file.stamp.length) < extent {
        let path = entry.path.shown_below(root);
        return Err(Error::Changed { path });
    }
    let executable = entry.kind == Kind::Executable;
    let access = match present {
        Some(file) if file.stamp.length == entry.length && (file.executable || !executable) => {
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
        platform::make_executable(&file).at(&path)?;
    }
    Ok(Stamp::of(&file.metadata().at(&path)?))
}

fn sync_tree(root: &Path, manifest: &Manifest) -> Result<(), Error> {
    let paths = manifest.stored().map(|(_, entry)| &entry.path);
    let mut names = paths.chain(&manifest.empty_folders).flat_map(RelativePath::components);
    if names.nth(MAX_SINGLE_SYNCS).is_some() && platform::sync_file_system(root).at(root)? {
        return Ok(());
    }
    walk(root, |found| {
        let path = found.entry.path();
        platform::sync_in_batch(&path, found.metadata.is_dir()).at(&path)?;
        Ok(true)
    })?;
    platform::sync_folder(root).at(root)
}

fn sync_file(path: &Path) -> Result<(), Error> {
    let file = platform::open_below(path, path, Access::Write).at(path)?;
    file.sync_all().at(path)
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
        Self { stamp: Stamp::of(metadata), executable: platform::is_executable(metadata) }
    }
}
