//! Giving staged content the target's name.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::error::{At, Error};
use super::platform;

/// With `force`, it replaces what the content itself names. All else in a folder stays.
pub(super) fn move_into_place(part: &Path, target: &Path, force: bool) -> Result<(), Error> {
    match platform::rename_new(part, target) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::io(target, error)),
        Err(_) if !force => Err(Error::Exists { path: target.into() }),
        Err(_) => {
            // All is checked first, so that a refusal leaves nothing half replaced.
            merge(part, target, &|_, to| refuse_special(to))?;
            merge(part, target, &|from, to| replace(from, to).map_err(|error| replacing(to, error)))?;
            platform::remove(part).at(part)
        }
        Ok(()) => Ok(()),
    }
}

/// Refuses what not even force replaces: a folder with things in it, or `/dev/null` and its like.
pub(crate) fn refuse_special(target: &Path) -> Result<(), Error> {
    let reason = if is_folder(target) && fs::read_dir(target).at(target)?.next().is_some() {
        "it is a folder with things in it, and is not replaced by a file"
    } else if fs::metadata(target).is_ok_and(|found| !found.is_dir() && !found.is_file()) {
        "it is a pipe, a socket or a device; name a file instead"
    } else {
        return Ok(());
    };
    Err(Error::bad_path(target, reason))
}

/// Calls `place` for each staged path that does not meet a folder with a folder. No link is followed.
fn merge(from: &Path, to: &Path, place: &dyn Fn(&Path, &Path) -> Result<(), Error>) -> Result<(), Error> {
    if !is_folder(from) || !is_folder(to) {
        return place(from, to);
    }
    let names: io::Result<Vec<_>> = fs::read_dir(from).at(from)?.map(|entry| Ok(entry?.file_name())).collect();
    for name in names.at(from)? {
        merge(&from.join(&name), &to.join(&name), place)?;
    }
    platform::sync_folder(to).at(to)
}

/// A rename replaces a file or a link by a file. Anything else has to go first.
pub(super) fn replace(from: &Path, to: &Path) -> io::Result<()> {
    if is_folder(to) {
        fs::remove_dir(to)?;
    } else if is_folder(from) || (cfg!(windows) && to.is_symlink()) {
        platform::remove(to)?;
    }
    fs::rename(from, to)
}

/// Windows denies access to a file that is open, in the same words as to one that is not ours.
pub(super) fn replacing(path: &Path, error: io::Error) -> Error {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let may_be_open =
        error.kind() == ErrorKind::PermissionDenied || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION);
    if cfg!(windows) && may_be_open { Error::InUse { path: path.into() } } else { Error::io(path, error) }
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}
