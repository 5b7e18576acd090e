use std::ffi::OsStr;
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use winsafe::{TokenInfo, co};

use super::access::{Access, link_in_the_way};

/// The limit for verbatim paths, which is what `fs::canonicalize` gives.
pub(crate) const LONGEST_PATH: usize = 32_000;

/// Making one takes a privilege, and knowing whether it leads to a folder.
pub(crate) const MAKES_LINKS: bool = false;

const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;

pub(crate) fn os_str(bytes: &[u8]) -> Option<&OsStr> {
    str::from_utf8(bytes).ok().map(OsStr::new)
}

/// Opens `path`, which is `root` or lies below it, following no link after `root`.
///
/// std cannot open relative to a folder here, so each step is looked at before it is taken.
pub(crate) fn open_below(root: &Path, path: &Path, access: Access) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(access != Access::Read);
    options.create(access == Access::Create);
    options.create_new(access == Access::CreateNew);
    if let Some(parent) = path.parent().filter(|_| path != root) {
        check_folders(root, parent, access.creates())?;
        if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(link_in_the_way());
        }
        // Only for writing: reading needs the reparse points of cloud and deduplicated files.
        if access != Access::Read {
            options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
        }
    }
    options.open(path)
}

/// Makes the folder `path` and those between it and `root`, following no link after `root`.
pub(crate) fn create_folders_below(root: &Path, path: &Path) -> io::Result<()> {
    check_folders(root, path, true)
}

fn check_folders(root: &Path, path: &Path, create: bool) -> io::Result<()> {
    let mut folder = root.to_path_buf();
    for name in path.strip_prefix(root).map_err(io::Error::other)? {
        folder.push(name);
        if create
            && let Err(error) = fs::create_dir(&folder)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        if !fs::symlink_metadata(&folder)?.is_dir() {
            return Err(link_in_the_way());
        }
    }
    Ok(())
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

/// Asks the file itself, since NTFS updates the copy in a folder's listing late.
pub(crate) fn entry_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    fs::symlink_metadata(entry.path())
}

pub(crate) fn is_executable(_metadata: &Metadata) -> bool {
    false
}

/// Access lists decide that here, and are not carried over.
pub(crate) fn is_private(_metadata: &Metadata) -> bool {
    false
}

pub(crate) fn is_closed(_metadata: &Metadata) -> bool {
    false
}

pub(crate) fn make_link(_text: &[u8], _path: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// It is spelt as on Unix, where a slash in front makes it absolute.
pub(crate) fn link_text(path: &Path) -> io::Result<Vec<u8>> {
    let text = fs::read_link(path)?.to_string_lossy().replace('\\', "/");
    Ok(if text.contains(':') { format!("/{text}") } else { text }.into_bytes())
}

pub(crate) fn close_to_others(_file: &File) -> io::Result<()> {
    Ok(())
}

pub(crate) fn set_executable(_file: &File, _is_executable: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn allocated_bytes(metadata: &Metadata) -> u64 {
    metadata.len()
}

pub(crate) fn longest_name(_folder: &Path) -> usize {
    255
}

/// Sets the file's length, which claims its clusters too.
pub(crate) fn reserve(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

/// The folder inherits its parent's access list, as what is staged in it must.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

/// Replaces the access list of a file or a folder with one that admits only this user. A folder passes it on.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    let user = || {
        let token = winsafe::HPROCESS::GetCurrentProcess().OpenProcessToken(co::TOKEN::QUERY).ok()?;
        let TokenInfo::User(user) = token.GetTokenInformation(co::TOKEN_INFORMATION_CLASS::User).ok()? else {
            return None;
        };
        winsafe::ConvertSidToStringSid(user.User.Sid()?).ok()
    };
    let user = user().ok_or_else(|| io::Error::other("cannot tell who the user is"))?;
    let grant = format!("*{user}:{}F", if path.is_dir() { "(OI)(CI)" } else { "" });
    // The system's own tool, since the call behind it takes unsafe code.
    let tool = Path::new(&winsafe::GetSystemDirectory().map_err(io::Error::other)?).join("icacls.exe");
    let output = Command::new(tool).arg(path).args(["/inheritance:r", "/grant:r", &grant]).output()?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other("its access list cannot be set")) }
}

/// What is moved out of a hidden folder is not hidden, so nothing needs undoing later.
pub(crate) fn hide(folder: &Path) {
    if let Some(folder) = folder.to_str() {
        let _ = winsafe::SetFileAttributes(folder, co::FILE_ATTRIBUTE::HIDDEN);
    }
}

/// Access lists decide that here.
pub(crate) fn is_ours(_found: &Metadata, _parent: &Path) -> bool {
    true
}

/// Flushing a volume takes administrator rights.
pub(crate) fn sync_file_system(_folder: &Path) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn sync_in_batch(path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder {
        return Ok(());
    }
    open_below(path, path, Access::Write)?.sync_all()
}

/// NTFS journals names.
pub(crate) fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// Renames a file or a folder, or fails with `AlreadyExists`.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    // `fs::rename` always replaces; this is `MoveFileExW` without that flag.
    let mut from = tempfile::TempPath::try_from_path(from)?;
    from.disable_cleanup(true);
    from.persist_noclobber(to).map_err(|failed| failed.error)
}

/// Whether a failed lock means that the file system has none.
pub(crate) fn lacks_locks(error: &io::Error) -> bool {
    const ERROR_INVALID_FUNCTION: i32 = 1;
    const ERROR_NOT_SUPPORTED: i32 = 50;
    matches!(error.raw_os_error(), Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED))
}

/// It is not looked up here, so a holder counts until it has been silent for long enough.
pub(crate) fn is_running(_process: u32) -> bool {
    true
}
