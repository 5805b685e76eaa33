//! Modes, links and stamps.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_LOCK_VIOLATION, ERROR_PRIVILEGE_NOT_HELD,
    ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES, FileBasicInfo,
    FindClose, FindFirstFileW, GetFileInformationByHandle, GetFileInformationByHandleEx,
    WIN32_FIND_DATAW,
};

use crate::stamp::{Kind, Stamp};

pub const NULL_DEVICE: &str = "NUL";

/// The permission bits, where the system has them.
pub fn mode(_: &Metadata) -> Option<u32> {
    None
}

pub fn create_with_mode(path: &Path, _: u32) -> io::Result<File> {
    File::create_new(path)
}

pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn umask() -> u32 {
    0o022
}

#[derive(Debug, thiserror::Error)]
#[error("Windows allows links only in Developer Mode; turn that on")]
struct LinksNotAllowed;

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    // A link's target is stored as written, and only backslashes resolve there.
    let target: PathBuf = target.components().collect();

    let is_to_a_folder = link
        .parent()
        .is_some_and(|parent| parent.join(&target).is_dir());
    let created = if is_to_a_folder {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };

    match created {
        Err(error) if error.raw_os_error() == Some(ERROR_PRIVILEGE_NOT_HELD as i32) => {
            Err(io::Error::other(LinksNotAllowed))
        }
        other => other,
    }
}

pub fn unlink(path: &Path, meta: &Metadata) -> io::Result<()> {
    if meta.file_type().is_symlink_dir() {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path)
    }
}

/// A rename onto an open file is "denied", and a folder is "not empty" until the last handle on a
/// deleted file closes.
pub fn may_be_in_use(error: &io::Error) -> bool {
    let codes = [
        ERROR_SHARING_VIOLATION,
        ERROR_LOCK_VIOLATION,
        ERROR_USER_MAPPED_FILE,
        ERROR_ACCESS_DENIED,
        ERROR_DIR_NOT_EMPTY,
    ];
    error
        .raw_os_error()
        .is_some_and(|code| codes.contains(&(code as u32)))
}

pub fn make_removable(path: &Path, meta: &Metadata) -> io::Result<()> {
    let mut permissions = meta.permissions();
    if meta.is_symlink() || !permissions.readonly() {
        return Ok(());
    }

    #[expect(
        clippy::permissions_set_readonly_false,
        reason = "on Windows this clears one attribute"
    )]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)
}

/// Creates a folder, and any above it. It inherits the access list of the user's profile.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Nothing tells a private folder from any other.
pub fn is_private_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_dir())
}

/// The last part of the path, as its folder lists it.
pub fn name_on_disk(path: &Path) -> Option<OsString> {
    let wide: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut found = WIN32_FIND_DATAW::default();

    // SAFETY: `wide` ends with a NUL, and the search is closed once.
    unsafe {
        let search = FindFirstFileW(wide.as_ptr(), &mut found);
        if search == INVALID_HANDLE_VALUE {
            return None;
        }
        FindClose(search);
    }
    found
        .cFileName
        .split(|&unit| unit == 0)
        .next()
        .map(OsString::from_wide)
}

/// A path as git spells it.
pub fn bytes_as_path(bytes: &[u8]) -> Cow<'_, Path> {
    match String::from_utf8_lossy(bytes) {
        Cow::Borrowed(text) => Cow::Borrowed(Path::new(text)),
        Cow::Owned(text) => Cow::Owned(text.into()),
    }
}

impl Stamp {
    /// As `of`, for files of one folder.
    pub(crate) fn of_neighbours(paths: &[&Path]) -> Vec<io::Result<Stamp>> {
        paths.iter().map(|path| Stamp::of(path)).collect()
    }

    /// Does not follow a link.
    pub fn of(path: &Path) -> io::Result<Stamp> {
        let file = File::options()
            .access_mode(FILE_READ_ATTRIBUTES)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
            .open(path)?;
        let meta = file.metadata()?;
        let info = basic_info(&file)?;

        let kind = if meta.is_symlink() {
            Kind::Link
        } else if meta.is_dir() {
            Kind::Folder
        } else {
            Kind::File
        };

        // A file that is replaced gets a new creation time, as it would a new inode.
        Ok(Stamp {
            kind,
            size: meta.len(),
            mtime: since_1970(info.LastWriteTime),
            ctime: since_1970(info.ChangeTime),
            inode: info.CreationTime as u64,
        })
    }

    /// Of what any links lead to.
    pub fn of_target(path: &Path) -> io::Result<Stamp> {
        let stamp = Stamp::of(path)?;
        if stamp.kind == Kind::Link {
            return Stamp::of(&fs::canonicalize(path)?);
        }
        Ok(stamp)
    }

    pub(crate) fn of_entry(entry: &fs::DirEntry) -> io::Result<Stamp> {
        Stamp::of(&entry.path())
    }
}

/// Windows does not keep count.
pub(crate) fn count_of_subfolders(_: &Metadata) -> Option<u64> {
    None
}

/// The standard library does not give the change time.
fn basic_info(file: &File) -> io::Result<FILE_BASIC_INFO> {
    let mut info = FILE_BASIC_INFO::default();
    let data = (&raw mut info).cast();
    let size = size_of::<FILE_BASIC_INFO>() as u32;

    // SAFETY: the pointer and the size describe `info`.
    if unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, data, size) } == 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok(info)
}

/// In nanoseconds. Windows counts in steps of 100 ns from 1601.
fn since_1970(time: i64) -> i64 {
    (time - 116_444_736_000_000_000).saturating_mul(100)
}

/// No file that changes after this call gets an earlier time. Files are stamped by a clock that
/// ticks every 16 ms.
pub fn file_clock() -> i64 {
    crate::time::since_epoch().as_nanos() as i64 - 20_000_000
}

/// Tells one mounted file system from another. Here the path's drive does that already.
pub fn device_of(_: &Path) -> Option<u64> {
    None
}

/// Whether a file made in one folder can be renamed into the other, and is then as if made there.
/// It never is: a file takes its access list from the folder in which it is made.
pub fn can_move_unchanged(_: &Path, _: &Path) -> bool {
    false
}

/// Whether a new file can replace the old one, which it cannot if that has other hard links. There
/// is no owner to take, since the folder gives the access.
pub fn take_owner(_: &File, old: &Path) -> bool {
    let Ok(old) = File::open(old) else {
        return false;
    };

    // The standard library does not give the number of links.
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the pointer is to `info`.
    let is_known = unsafe { GetFileInformationByHandle(old.as_raw_handle(), &mut info) } != 0;
    is_known && info.nNumberOfLinks == 1
}

/// Makes `link` lead to an existing file or folder, without any privilege. A file is copied for
/// that.
pub fn link_to_existing(target: &Path, link: &Path) -> io::Result<()> {
    if target.is_dir() {
        return junction::create(target, link);
    }
    io::copy(&mut File::open(target)?, &mut File::create_new(link)?).map(drop)
}

/// Opens a file so that its times can be set, even if it is read-only.
pub fn open_for_times(path: &Path) -> io::Result<File> {
    File::options()
        .access_mode(FILE_WRITE_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}
