//! Tests against a real file system, and what they share.

mod names;
mod serving;
mod staging;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanfirst_core::{Id, Layout};
use tempfile::TempDir;

use super::staging::Prepared;
use super::*;

const KEY: Id = Id([7; 20]);

/// A fresh folder, and a path in it that is free.
pub(crate) fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let target = fs::canonicalize(folder.path()).unwrap().join("target");
    (folder, target)
}

/// A copy of one of the folders that format 1 left behind.
pub(crate) fn fixture(name: &str) -> TempDir {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let copy = TempDir::new().unwrap();
    walk::walk(&source.join(name), |found| {
        let to = found.relative.below(copy.path())?;
        if found.metadata.is_dir() {
            fs::create_dir(to).unwrap();
        } else {
            fs::write(to, fs::read(found.entry.path()).unwrap()).unwrap();
        }
        Ok(true)
    })
    .unwrap();
    copy
}

/// Locks `target` and prepares it in pieces of four bytes.
pub(crate) fn stage(target: &Path, force: bool, manifest: &Manifest) -> (Staging, Prepared) {
    let mut staging = Staging::lock(target, force).unwrap();
    let prepared = prepare(&mut staging, KEY, manifest).unwrap();
    (staging, prepared)
}

pub(crate) fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

fn prepare(staging: &mut Staging, key: Id, manifest: &Manifest) -> Result<Prepared, Error> {
    let layout = Layout::new(manifest.length(), 4).unwrap();
    staging.keep_free = 0;
    staging.prepare(key, Arc::new(manifest.clone()), layout, None, None)
}

fn relative(path: &str) -> RelativePath {
    RelativePath::from_components(path.split('/').map(str::as_bytes))
}

fn tree(files: &[(&str, u64)]) -> Manifest {
    let entry = |&(path, length)| Entry { path: relative(path), length, ..Entry::default() };
    Manifest {
        name: b"tree".into(),
        is_folder: true,
        files: files.iter().map(entry).collect(),
        empty_folders: Vec::new(),
    }
}

fn put(path: PathBuf, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn scan(path: impl AsRef<Path>) -> Result<Scan, Error> {
    super::scan(path.as_ref(), &[], false)
}

fn serve(path: &Path) -> Store {
    let scan = scan(path).unwrap();
    Store::open(&scan.root, Arc::new(scan.manifest), scan.stamps)
}

fn content(store: &Store) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0xff; store.manifest().length() as usize];
    store.read(0, &mut bytes).map(|()| bytes)
}
