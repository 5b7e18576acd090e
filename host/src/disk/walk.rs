//! Visiting a folder tree with one folder open at a time, and no recursion.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::Path;

use super::error::At;
use super::{Error, MAX_DEPTH, MAX_FILES, RelativePath, platform};

/// One entry of the tree. The metadata of a link is its own.
pub(super) struct Found<'a> {
    pub relative: RelativePath,
    pub entry: &'a fs::DirEntry,
    pub metadata: Metadata,
    /// Whether a link was followed to reach it. The metadata is then that of where it leads.
    pub is_followed: bool,
    /// Whether a folder between the root and it is closed to other users.
    pub is_enclosed: bool,
}

/// Shows `visit` everything below `root`, parents first. A folder is entered if it returns true.
pub(super) fn walk(root: &Path, visit: impl FnMut(Found<'_>) -> Result<bool, Error>) -> Result<(), Error> {
    walk_through(root, |_| None, visit)
}

/// Like [`walk`], but a link for which `follow` gives metadata stands for what it leads to.
pub(super) fn walk_through(
    root: &Path,
    follow: impl Fn(&Path) -> Option<Metadata>,
    mut visit: impl FnMut(Found<'_>) -> Result<bool, Error>,
) -> Result<(), Error> {
    let too_many = |what, limit| Error::TooMany { path: root.into(), what, limit };
    let mut pending = vec![(root.to_path_buf(), RelativePath::default(), 1, false, false)];
    let (mut folders, mut others) = (0, 0);
    while let Some((folder, parent, depth, is_followed, is_enclosed)) = pending.pop() {
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            let metadata = match platform::entry_metadata(&entry) {
                Ok(metadata) => metadata,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => return Err(Error::io(entry.path(), error)),
            };
            let followed = metadata.is_symlink().then(|| follow(&entry.path())).flatten();
            let (is_followed, metadata) = (is_followed || followed.is_some(), followed.unwrap_or(metadata));
            let is_folder = metadata.is_dir();
            *(if is_folder { &mut folders } else { &mut others }) += 1;
            if depth > MAX_DEPTH {
                return Err(too_many("levels of folders", MAX_DEPTH));
            } else if folders > MAX_FILES {
                return Err(too_many("folders", MAX_FILES));
            } else if others > MAX_FILES {
                return Err(too_many("files", MAX_FILES));
            }
            let relative = parent.child(entry.file_name().as_encoded_bytes());
            let encloses = is_enclosed || platform::is_closed(&metadata);
            let inside = is_folder.then(|| (entry.path(), relative.clone(), depth + 1, is_followed, encloses));
            let found = Found { relative, entry: &entry, metadata, is_followed, is_enclosed };
            if visit(found)? {
                pending.extend(inside);
            }
        }
    }
    Ok(())
}

/// The disk space taken by a file or a folder tree; what cannot be seen counts as nothing.
pub(super) fn allocated_bytes(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return 0;
    };
    if !metadata.is_dir() {
        return platform::allocated_bytes(&metadata);
    }
    let mut total = 0u64;
    let _ = walk(path, |found| {
        if found.metadata.is_file() {
            total = total.saturating_add(platform::allocated_bytes(&found.metadata));
        }
        Ok(true)
    });
    total
}
