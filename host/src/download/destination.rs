//! From the path that the user gave to the path of the result.

use std::fs;
use std::path::{Path, PathBuf, is_separator};

use crate::disk::{self, Manifest};
use crate::error::{Error, bad_argument};

pub(super) enum Destination {
    /// The result itself.
    Exact(PathBuf),
    /// The folder that is to hold the result.
    Inside(PathBuf),
    /// A folder that was named without a slash. It holds the result, unless it is the result of an earlier run.
    Folder(PathBuf),
}

impl Destination {
    /// Makes the folders that are missing.
    pub(super) fn new(output: Option<&Path>) -> Result<Self, Error> {
        let output = output.unwrap_or(Path::new("."));
        let text = output.to_string_lossy();
        if text.is_empty() {
            return Err(bad_argument("the output path is empty; name a file or a folder"));
        }
        let ends_in_name = !matches!(text.rsplit(is_separator).next(), Some("" | "." | ".."));
        if !ends_in_name {
            Ok(Self::Inside(disk::make_folder(output)?))
        } else if output.is_dir() {
            Ok(Self::Folder(disk::resolve_target(output)?))
        } else {
            disk::make_folder(&Path::new(".").join(output.parent().unwrap_or(output)))?;
            Ok(Self::Exact(disk::resolve_target(output)?))
        }
    }

    /// Where content with this name may lie already.
    pub(super) fn guesses(&self, name: Option<&[u8]>) -> Vec<PathBuf> {
        let inside = |folder| name.and_then(|name| child(folder, name).ok());
        match self {
            Self::Exact(path) => vec![path.clone()],
            Self::Inside(folder) => inside(folder).into_iter().collect(),
            Self::Folder(folder) => inside(folder).into_iter().chain([folder.clone()]).collect(),
        }
    }

    /// The path of the result. `is_result` says whether a folder holds this content, or an earlier version of it.
    pub(super) fn resolve(&self, manifest: &Manifest, is_result: impl Fn(&Path) -> bool) -> Result<PathBuf, Error> {
        match self {
            Self::Exact(path) => Ok(path.clone()),
            // A link that stands where a folder is to go is never written through.
            Self::Folder(link) if manifest.is_folder && link.is_symlink() => Ok(link.clone()),
            Self::Folder(folder) if manifest.is_folder && !is_empty(folder) && is_result(folder) => Ok(folder.clone()),
            Self::Inside(folder) | Self::Folder(folder) => child(folder, &manifest.name),
        }
    }
}

fn child(folder: &Path, name: &[u8]) -> Result<PathBuf, Error> {
    let folder = fs::canonicalize(folder).map_err(|error| disk::Error::io(folder, error))?;
    Ok(folder.join(disk::file_name(name)?))
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}
