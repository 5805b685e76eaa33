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

pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn umask() -> u32 {
    0o022
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    // A link's target is stored as written, and only backslashes resolve there.
    let target: PathBuf = target.components().collect();
    match link
        .parent()
        .is_some_and(|parent| parent.join(&target).is_dir())
    {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
    .map_err(|error| match error.raw_os_error() {
        Some(code) if code as u32 == ERROR_PRIVILEGE_NOT_HELD => {
            io::Error::other("Windows allows links only in Developer Mode; turn that on")
        }
        _ => error,
    })
}

pub fn unlink(path: &Path, meta: &Metadata) -> io::Result<()> {
    if meta.file_type().is_symlink_dir() {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path)
    }
}

/// A rename onto an open file is "denied", and a folder is "not empty" until the last handle on a deleted file closes.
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

/// Nothing tells one from another folder.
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
    /// Does not follow a link.
    pub fn of(path: &Path) -> io::Result<Stamp> {
        let file = File::options()
            .access_mode(FILE_READ_ATTRIBUTES)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
            .open(path)?;
        let meta = file.metadata()?;
        let mut info = FILE_BASIC_INFO::default();

        // SAFETY: the pointer and the size describe `info`. The standard library does not give the change time.
        if unsafe {
            GetFileInformationByHandleEx(
                file.as_raw_handle(),
                FileBasicInfo,
                (&raw mut info).cast(),
                size_of_val(&info) as u32,
            )
        } == 0
        {
            return Err(io::Error::last_os_error());
        }

        let kind = if meta.is_symlink() {
            Kind::Link
        } else if meta.is_dir() {
            Kind::Folder
        } else {
            Kind::File
        };

        let since_1970 = |time: i64| (time - 116_444_736_000_000_000).saturating_mul(100);

        // A file that is replaced gets a new creation time, as it would a new inode.
        Ok(Stamp {
            kind,
            size: meta.len(),
            mtime: since_1970(info.LastWriteTime),
            ctime: since_1970(info.ChangeTime),
            inode: info.CreationTime as u64,
        })
    }

    pub(crate) fn of_entry(entry: &fs::DirEntry) -> io::Result<Stamp> {
        Stamp::of(&entry.path())
    }
}

/// No file that changes from now on gets an earlier time. Files are stamped by a clock that ticks every 16 ms.
pub fn file_clock() -> i64 {
    crate::time::since_epoch().as_nanos() as i64 - 20_000_000
}

/// Whether a file made in one folder can be renamed into the other, and is then as if made there.
/// It never is: a file takes its access list from the folder in which it is made.
pub fn can_move_unchanged(_: &Path, _: &Path) -> bool {
    false
}

/// Whether a new file can replace this one, which it cannot if that has other names. The folder gives the access.
pub fn take_owner(_: &File, old: &Path) -> bool {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the pointer is to `info`. The standard library does not give the count.
    File::open(old)
        .is_ok_and(|old| unsafe { GetFileInformationByHandle(old.as_raw_handle(), &mut info) } != 0)
        && info.nNumberOfLinks == 1
}

/// Makes `link` lead to an existing file or folder, without any privilege. A file may be copied for that.
pub fn link_to_existing(target: &Path, link: &Path) -> io::Result<()> {
    if target.is_dir() {
        return junction::create(target, link);
    }
    io::copy(&mut File::open(target)?, &mut File::create_new(link)?).map(drop)
}

/// A read-only file opens this way too.
pub fn open_for_times(path: &Path) -> io::Result<File> {
    File::options()
        .access_mode(FILE_WRITE_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}
