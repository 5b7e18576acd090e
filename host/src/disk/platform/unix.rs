use std::ffi::OsStr;
use std::fs::{self, DirBuilder, DirEntry, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::access::{Access, link_in_the_way};

/// `PATH_MAX`, less the closing zero.
pub(crate) const LONGEST_PATH: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

pub(crate) const MAKES_LINKS: bool = true;

const FILE_MODE: Mode = Mode::from_raw_mode(0o666);
const FOLDER_MODE: Mode = Mode::from_raw_mode(0o777);

pub(crate) fn os_str(bytes: &[u8]) -> Option<&OsStr> {
    Some(OsStr::from_bytes(bytes))
}

/// Opens `path`, which is `root` or lies below it, following no link after `root`.
pub(crate) fn open_below(root: &Path, path: &Path, access: Access) -> io::Result<File> {
    // Without NONBLOCK, opening a FIFO would wait for its other end.
    let flags = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let flags = flags
        | match access {
            Access::Read => OFlags::RDONLY,
            Access::Write => OFlags::RDWR,
            Access::Create => OFlags::RDWR | OFlags::CREATE,
            Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        };

    // One call at any depth. Old kernels, links above the root and missing folders take the walk.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, ResolveFlags, openat2};
        let mode = if access.creates() { FILE_MODE } else { Mode::empty() };
        match openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS) {
            Ok(file) => return Ok(file.into()),
            Err(Errno::NOENT) if !access.creates() => return Err(Errno::NOENT.into()),
            Err(_) => {}
        }
    }

    let relative = path.strip_prefix(root).map_err(io::Error::other)?;
    let opened = match (relative.parent(), relative.file_name()) {
        (Some(folders), Some(name)) => open_folder(root, folders, access.creates())
            .and_then(|at| rustix::fs::openat(at, name, flags | OFlags::NOFOLLOW, FILE_MODE)),
        _ => rustix::fs::open(root, flags, FILE_MODE),
    };
    match opened {
        Ok(file) => Ok(file.into()),
        Err(Errno::LOOP | Errno::MLINK | Errno::NXIO) => Err(link_in_the_way()),
        Err(error) => Err(error.into()),
    }
}

/// Makes the folder `path` and those between it and `root`, following no link after `root`.
pub(crate) fn create_folders_below(root: &Path, path: &Path) -> io::Result<()> {
    let relative = path.strip_prefix(root).map_err(io::Error::other)?;
    open_folder(root, relative, true)?;
    Ok(())
}

fn open_folder(root: &Path, relative: &Path, create: bool) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut folder = rustix::fs::open(root, flags, Mode::empty())?;
    for name in relative {
        if create {
            match rustix::fs::mkdirat(&folder, name, FOLDER_MODE) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error),
            }
        }
        folder = rustix::fs::openat(&folder, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(folder)
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub(crate) fn entry_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

pub(crate) fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Whether only its owner may read it.
pub(crate) fn is_private(metadata: &Metadata) -> bool {
    metadata.mode() & 0o044 == 0
}

/// Whether only its owner may enter a folder.
pub(crate) fn is_closed(metadata: &Metadata) -> bool {
    metadata.mode() & 0o011 == 0
}

pub(crate) fn make_link(text: &[u8], path: &Path) -> io::Result<()> {
    match rustix::fs::symlink(text, path) {
        Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => Err(ErrorKind::Unsupported.into()),
        made => Ok(made?),
    }
}

pub(crate) fn link_text(path: &Path) -> io::Result<Vec<u8>> {
    Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes())
}

/// Lets those run the file who may read it, which keeps to the umask; or nobody.
pub(crate) fn set_executable(file: &File, is_executable: bool) -> io::Result<()> {
    change_mode(file, |mode| if is_executable { mode | (mode & 0o444) >> 2 } else { mode & 0o666 })
}

pub(crate) fn close_to_others(file: &File) -> io::Result<()> {
    change_mode(file, |mode| mode & 0o700)
}

fn change_mode(file: &File, change: impl FnOnce(u32) -> u32) -> io::Result<()> {
    match rustix::fs::fchmod(file, Mode::from_raw_mode(change(file.metadata()?.mode() & 0o777) as _)) {
        // FAT and some network shares have no such bits.
        Ok(()) | Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn allocated_bytes(metadata: &Metadata) -> u64 {
    metadata.blocks().saturating_mul(512)
}

pub(crate) fn longest_name(folder: &Path) -> usize {
    match rustix::fs::statvfs(folder) {
        Ok(found) if found.f_namemax > 0 => found.f_namemax.min(255) as usize,
        _ => 255,
    }
}

/// Sets the file's length, and claims its blocks where the file system can.
pub(crate) fn reserve(file: &File, length: u64) -> io::Result<()> {
    // On tmpfs, reserving takes half a second for each GiB before the first byte can arrive,
    // and there is no fragmentation to prevent.
    #[cfg(target_os = "linux")]
    if rustix::fs::fstatfs(file).is_ok_and(|found| found.f_type == 0x0102_1994) {
        return file.set_len(length);
    }
    match fs4::FileExt::allocate(file, length) {
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Err(error),
        _ => file.set_len(length),
    }
}

/// Makes a folder that only its owner can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// The leading dot of the name does that here.
pub(crate) fn hide(_folder: &Path) {}

/// Whether something that was found in `parent` belongs to this user.
pub(crate) fn is_ours(found: &Metadata, parent: &Path) -> bool {
    // FAT and network shares show another owner, so see whom a new file gets.
    found.uid() == rustix::process::geteuid().as_raw()
        || tempfile::tempfile_in(parent).and_then(|file| file.metadata()).is_ok_and(|new| new.uid() == found.uid())
}

/// Flushes the whole file system that holds `folder`; false where there is no such call.
pub(crate) fn sync_file_system(folder: &Path) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    return match rustix::fs::syncfs(File::open(folder)?) {
        Ok(()) => Ok(true),
        Err(Errno::NOSYS | Errno::PERM) => Ok(false),
        Err(error) => Err(error.into()),
    };
    #[cfg(not(target_os = "linux"))]
    {
        let _ = folder;
        Ok(false)
    }
}

/// Flushes one of many files or folders. A [`sync_folder`] must follow the last of them: on
/// macOS only that empties the drive's cache, which is too slow to do for each.
pub(crate) fn sync_in_batch(path: &Path, _is_folder: bool) -> io::Result<()> {
    match rustix::fs::fsync(open_below(path, path, Access::Read)?) {
        Ok(()) | Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Makes the names in a folder durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    let Err(error) = File::open(folder).and_then(|folder| folder.sync_all()) else {
        return Ok(());
    };
    match Errno::from_io_error(&error) {
        // A drop box cannot be opened, and some file systems cannot sync a folder.
        Some(Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) => Ok(()),
        _ => Err(error),
    }
}

/// Renames a file or a folder, or fails with `AlreadyExists`.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    match rustix::fs::renameat_with(rustix::fs::CWD, from, rustix::fs::CWD, to, rustix::fs::RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
        renamed => return Ok(renamed?),
    }
    // NFS lacks that flag, but a hard link never replaces either.
    if fs::hard_link(from, to).is_ok() {
        return fs::remove_file(from);
    }
    match fs::symlink_metadata(to) {
        Ok(_) => Err(ErrorKind::AlreadyExists.into()),
        Err(error) if error.kind() == ErrorKind::NotFound => fs::rename(from, to),
        Err(error) => Err(error),
    }
}

/// Whether a failed lock means that the file system has none.
pub(crate) fn lacks_locks(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOLCK | Errno::NOSYS | Errno::NOTSUP))
}

pub(crate) fn is_running(process: u32) -> bool {
    let id = i32::try_from(process).ok().and_then(rustix::process::Pid::from_raw);
    id.is_some_and(|id| rustix::process::test_kill_process(id) != Err(Errno::SRCH))
}
