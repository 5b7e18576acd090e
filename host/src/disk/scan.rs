//! Listing a file or a folder that is to be shared.

use std::fs;
use std::path::{Path, PathBuf};

use super::walk::{Found, walk};
use super::{Entry, Error, Kind, Manifest, RelativePath, Skipped, Stamp, component};

#[derive(Debug)]
pub(crate) struct Scan {
    pub manifest: Manifest,
    /// One for each of the manifest's files.
    pub stamps: Vec<Stamp>,
    pub skipped: Vec<Skipped>,
    /// Absolute, with links resolved.
    pub root: PathBuf,
}

/// Lists `path` in the byte order of its names. It may be a link; links inside it are skipped.
pub(crate) fn scan(path: impl AsRef<Path>) -> Result<Scan, Error> {
    let path = path.as_ref();
    let root = fs::canonicalize(path).map_err(|error| Error::lookup(path, error))?;
    let metadata = fs::metadata(&root).map_err(|error| Error::lookup(path, error))?;
    let name = path.file_name().or(root.file_name());
    let name = name.ok_or_else(|| Error::bad_path(path, "it has no name to share it under"))?;
    let name = name.as_encoded_bytes().to_vec();

    if metadata.is_dir() {
        return scan_folder(name, root);
    }
    if !metadata.is_file() {
        return Err(Error::bad_path(path, "it is neither a file nor a folder"));
    }
    let mut manifest = Manifest::single(name, metadata.len());
    manifest.files[0].kind = Kind::of_file(&metadata);
    Ok(Scan { manifest, stamps: vec![Stamp::of(&metadata)], skipped: Vec::new(), root })
}

fn scan_folder(name: Vec<u8>, root: PathBuf) -> Result<Scan, Error> {
    let mut kept = Vec::new();
    let mut skipped = Vec::new();
    walk(&root, |found| {
        if let Some(reason) = reason_to_skip(&found) {
            skipped.push(Skipped::new(&found.relative, reason));
            return Ok(false);
        }
        let metadata = &found.metadata;
        let file = metadata.is_file().then(|| (Kind::of_file(metadata), Stamp::of(metadata)));
        kept.push((found.relative, file));
        Ok(true)
    })?;
    kept.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    skipped.sort_unstable_by(|a, b| a.path.cmp(&b.path));

    let (mut files, mut stamps, mut empty_folders) = (Vec::new(), Vec::new(), Vec::new());
    let depth = |path: &RelativePath| path.components().count();
    let mut kept = kept.into_iter().peekable();
    while let Some((path, file)) = kept.next() {
        if let Some((kind, stamp)) = file {
            let length = stamp.length;
            files.push(Entry { path, length, kind });
            stamps.push(stamp);
        } else if kept.peek().is_none_or(|next| depth(&next.0) <= depth(&path)) {
            empty_folders.push(path);
        }
    }
    let manifest = Manifest { name, is_folder: true, files, empty_folders };
    Ok(Scan { manifest, stamps, skipped, root })
}

fn reason_to_skip(found: &Found<'_>) -> Option<&'static str> {
    let metadata = &found.metadata;
    if metadata.is_symlink() {
        Some(Skipped::LINK)
    } else if !metadata.is_file() && !metadata.is_dir() {
        Some("it is a pipe, a socket or a device")
    } else if found.relative.components().any(component::is_staging_name) {
        Some("it is an unfinished download")
    } else if found.relative.below(Path::new("")).is_err() {
        Some("this system cannot open its name")
    } else {
        None
    }
}
