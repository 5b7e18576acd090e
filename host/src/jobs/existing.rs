//! Deciding whether a target that exists is the very content that is wanted.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::node::Content;
use lanfirst_core::torrent::Info;

use crate::Error;
use crate::disk::{self, Kind, Scan, Stamp, Store};
use crate::engine::{Engine, Held, manifest_of};
use crate::text::printable_path;

/// Files that are in their final place.
pub(super) struct Placed {
    pub store: Arc<Store>,
    pub stamps: Arc<[Stamp]>,
}

impl Placed {
    pub(super) fn open(root: &Path, manifest: disk::Manifest, stamps: Vec<Stamp>) -> Self {
        Self { store: Arc::new(Store::open(root, Arc::new(manifest), stamps.clone())), stamps: stamps.into() }
    }
}

/// A link counts, even one that leads nowhere.
pub(super) fn exists(target: &Path) -> bool {
    fs::symlink_metadata(target).is_ok()
}

/// Refuses what not even force replaces. Whoever names a full folder, or `/dev/null`, means to write into it.
pub(super) fn check_replaceable(
    engine: &Engine,
    target: &Path,
    typed: Option<&Path>,
    by_folder: bool,
) -> Result<(), Error> {
    let ends_in_slash = typed.is_some_and(|typed| typed.to_string_lossy().ends_with(std::path::is_separator));
    let has_entries = || fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_some());
    let reason = match fs::symlink_metadata(target).map(|found| found.file_type()) {
        Ok(found) if found.is_dir() && !by_folder && has_entries() => {
            "is a folder, and is not replaced by a file; name a file inside it"
        }
        Ok(found) if !found.is_dir() && !found.is_file() && !found.is_symlink() => {
            "is a pipe, a socket or a device; name a file instead"
        }
        Ok(_) if engine.state.0.has_secrets_in(target) => "holds this machine's keys; name something else",
        _ if ends_in_slash && !by_folder => "is named with a slash at its end, and this is a file; add the file's name",
        Ok(_) if ends_in_slash && has_entries() => {
            "would be replaced whole; add a name inside it, or leave out the slash"
        }
        _ => return Ok(()),
    };
    Err(Error::BadArgument(format!("{} {reason}", printable_path(target))))
}

/// The recorded holdings at `target` whose files are as they were.
pub(super) fn holdings_at(engine: &Engine, target: &Path) -> Vec<Held> {
    let state = &engine.state.0;
    let holdings = state.holding_keys().unwrap_or_default().into_iter().flat_map(|(key, _)| state.load_holding(&key));
    let held = holdings.filter(|holding| holding.path == target).filter_map(Held::from_holding);
    held.filter(|held| held.store.check().is_ok()).collect()
}

/// The target, if it is a file with this SHA-256.
pub(super) fn with_sha256(target: &Path, digest: &[u8; 32], cancel: &AtomicBool) -> Result<Placed, Error> {
    let scan = scan(target).filter(|scan| !scan.manifest.is_folder).ok_or_else(|| in_the_way(target))?;
    let length = scan.manifest.length();
    let placed = Placed::open(target, scan.manifest, scan.stamps);
    same_if(disk::sha256(&placed.store, length, cancel).map(|found| found == *digest), target)?;
    Ok(placed)
}

/// The target, if it has just the files of this torrent, with their hashes.
pub(super) fn with_pieces(target: &Path, content: &Content, cancel: &AtomicBool) -> Result<Placed, Error> {
    let placed = with_files(target, content).ok_or_else(|| in_the_way(target))?;
    let hashes = disk::hash_pieces(&placed.store, content.layout(), cancel, &|_| {});
    same_if(hashes.map(|hashes| hashes == content.hashes().as_flattened()), target)?;
    Ok(placed)
}

fn with_files(target: &Path, content: &Content) -> Option<Placed> {
    let manifest = manifest_of(Info::parse(content.info()?).ok()?);
    let scan = scan(target).filter(|scan| scan.manifest.is_folder == manifest.is_folder)?;
    let mut found: BTreeMap<_, _> = scan.manifest.files.iter().map(|file| &file.path).zip(&scan.stamps).collect();
    let stamps = manifest.files.iter().map(|file| match file.kind {
        Kind::Padding | Kind::Link => Some(Stamp::default()),
        _ => found.remove(&file.path).copied().filter(|stamp| stamp.length == file.length),
    });
    let stamps = stamps.collect::<Option<_>>()?;
    found.is_empty().then(|| Placed::open(target, manifest, stamps))
}

/// Nothing is read through a link.
fn scan(target: &Path) -> Option<Scan> {
    fs::symlink_metadata(target).ok().filter(|metadata| !metadata.is_symlink())?;
    disk::scan(target).ok()
}

fn same_if(compared: Result<bool, disk::Error>, target: &Path) -> Result<(), Error> {
    match compared {
        Ok(true) => Ok(()),
        Err(disk::Error::Cancelled) => Err(Error::Cancelled),
        _ => Err(in_the_way(target)),
    }
}

fn in_the_way(target: &Path) -> Error {
    Error::Exists(target.into())
}
