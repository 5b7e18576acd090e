//! Making the symbolic links of a folder.

use std::io::ErrorKind;
use std::path::Path;

use lanfirst_core::torrent::Omission;
use lanfirst_core::torrent::symlink::Place;

use super::error::At;
use super::places::on_disk;
use super::{Entry, Error, Manifest, RelativePath, Skipped, platform};

/// Makes the links of a folder that is staged at `root` on its way to `target`, and lists those that it cannot.
pub(super) fn make(root: &Path, target: &Path, manifest: &Manifest) -> Result<Vec<Skipped>, Error> {
    let is_merged = RelativePath::default().find(target).is_some_and(|found| found.is_dir());
    let refused = if is_merged { manifest.links_leading_out(Some(target)) } else { Vec::new() };
    let mut skipped = Vec::new();
    for (index, entry) in manifest.links().filter(|_| platform::MAKES_LINKS) {
        if refused.binary_search(&index).is_ok() {
            skipped.push(Skipped::new(&entry.path, Omission::Outside.reason()));
            continue;
        }
        let path = entry.path.below(root)?;
        platform::create_folders_below(root, path.parent().unwrap_or(root)).at(&path)?;
        match platform::make_link(&entry.link, &path) {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidFilename) => {
                skipped.push(Skipped::new(&entry.path, Skipped::NO_LINKS));
            }
            made => made.at(&path)?,
        }
    }
    Ok(skipped)
}

/// Whether just this link is in its place below `root`.
pub(super) fn is_at(link: &Entry, root: &Path) -> bool {
    on_disk(&link.path, root) == Some(Place::Link(link.link.to_vec()))
}
