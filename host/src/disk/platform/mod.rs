//! All that differs between operating systems.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

mod access;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub(crate) use access::Access;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Opens a regular file of ours in `folder`, never through a link.
pub(crate) fn open_in(folder: &Path, name: &str, access: Access) -> io::Result<File> {
    regular(open_below(folder, &folder.join(name), access)?)
}

/// Opens a regular file for reading. `path` may be a link.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    regular(open_below(path, path, Access::Read)?)
}

/// Removes a file, a link itself, or a whole folder, if it is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        // Windows removes a link to a folder as it would an empty folder.
        Ok(_) => fs::remove_file(path).or_else(|error| fs::remove_dir(path).or(Err(error))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Reads until `buffer` is full or the file ends.
pub(crate) fn read_up_to(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match read_at(file, &mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Whether a failed open means that no file is there, or only one behind a link.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory)
}

fn regular(file: File) -> io::Result<File> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(file)
}

/// Has the system start to write a range to the disk. Unlike a sync, it leaves a failure for the next sync to report.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn start_write_back(file: &File, range: std::ops::Range<u64>) {
    // Linux starts writing the dirty pages, and keeps those in its cache.
    #[cfg(target_os = "linux")]
    if let length @ Some(_) = std::num::NonZero::new(range.end - range.start) {
        let _ = rustix::fs::fadvise(file, range.start, length, rustix::fs::Advice::DontNeed);
    }
}

/// Links a nameless file into a folder that exists. Only Linux can.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn give_name(file: &File, path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, linkat};
        let open = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
        linkat(CWD, open, CWD, path, AtFlags::SYMLINK_FOLLOW).is_ok()
    }
    #[cfg(not(target_os = "linux"))]
    false
}
