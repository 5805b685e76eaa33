//! Modes, links and stamps.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags};

use crate::stamp::{Kind, Stamp};

pub const NULL_DEVICE: &str = "/dev/null";

/// The permission bits, where the system has them.
pub fn mode(meta: &Metadata) -> Option<u32> {
    Some(meta.mode() & 0o7777)
}

/// A new file with those of the permission bits that the umask allows.
pub fn create_with_mode(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    options
        .write(true)
        .create_new(true)
        .mode(mode & 0o777)
        .open(path)
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// The permission bits that new files do not get.
pub fn umask() -> u32 {
    // The system call can only read the mask by changing it, which other threads would see.
    static MASK: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    *MASK.get_or_init(|| listed_umask().unwrap_or(0o022))
}

fn listed_umask() -> Option<u32> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let digits = status
        .lines()
        .find_map(|line| line.strip_prefix("Umask:"))?;
    u32::from_str_radix(digits.trim(), 8).ok()
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn unlink(path: &Path, _: &Metadata) -> io::Result<()> {
    fs::remove_file(path)
}

/// An open file can be renamed and removed like any other.
pub fn may_be_in_use(_: &io::Error) -> bool {
    false
}

/// Only a folder's permissions can keep its content from being removed.
pub fn make_removable(path: &Path, meta: &Metadata) -> io::Result<()> {
    if meta.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(meta.mode() | 0o700))
    } else {
        Ok(())
    }
}

/// Creates a folder, and any above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
}

pub fn is_private_dir(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|meta| meta.is_dir() && meta.mode() & 0o077 == 0)
}

/// The last part of the path, as its folder lists it.
pub fn name_on_disk(path: &Path) -> Option<OsString> {
    path.symlink_metadata().ok()?;
    path.file_name().map(OsStr::to_owned)
}

/// A path as git spells it.
pub fn bytes_as_path(bytes: &[u8]) -> Cow<'_, Path> {
    Cow::Borrowed(Path::new(OsStr::from_bytes(bytes)))
}

impl Stamp {
    /// Does not follow a link.
    pub fn of(path: &Path) -> io::Result<Stamp> {
        Ok(stamp_from(&fs::symlink_metadata(path)?))
    }

    /// Of what any links lead to.
    pub fn of_target(path: &Path) -> io::Result<Stamp> {
        Ok(stamp_from(&fs::metadata(path)?))
    }

    /// As `of`, for files of one folder. The walk along its path is most of a stamp's cost.
    pub(crate) fn of_neighbours(paths: &[&Path]) -> Vec<io::Result<Stamp>> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = if paths.len() > 2
            && let Some(parent) = paths[0].parent()
        {
            rustix::fs::open(parent, flags, Mode::empty()).ok()
        } else {
            None
        };

        let of = |path: &&Path| match (&folder, path.file_name()) {
            (Some(folder), Some(name)) => {
                let stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
                Ok(Stamp {
                    kind: kind_of(stat.st_mode),
                    size: stat.st_size as u64,
                    mtime: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as i64),
                    ctime: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as i64),
                    inode: stat.st_ino,
                })
            }
            _ => Stamp::of(path),
        };
        paths.iter().map(of).collect()
    }

    /// From the open folder, which spares the walk along the path.
    pub(crate) fn of_entry(entry: &fs::DirEntry) -> io::Result<Stamp> {
        Ok(stamp_from(&entry.metadata()?))
    }
}

fn kind_of(mode: u32) -> Kind {
    match mode & libc::S_IFMT {
        libc::S_IFREG if mode & 0o100 != 0 => Kind::Executable,
        libc::S_IFREG => Kind::File,
        libc::S_IFDIR => Kind::Folder,
        libc::S_IFLNK => Kind::Link,
        _ => Kind::Other,
    }
}

fn stamp_from(meta: &Metadata) -> Stamp {
    Stamp {
        kind: kind_of(meta.mode()),
        size: meta.len(),
        mtime: nanoseconds(meta.mtime(), meta.mtime_nsec()),
        ctime: nanoseconds(meta.ctime(), meta.ctime_nsec()),
        inode: meta.ino(),
    }
}

/// How many folders a folder says that it holds. Some file systems do not keep count.
pub(crate) fn count_of_subfolders(folder: &Metadata) -> Option<u64> {
    folder.nlink().checked_sub(2)
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}

/// No file that changes after this call gets an earlier time. The kernel stamps files by a coarse
/// clock.
pub fn file_clock() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    nanoseconds(now.tv_sec, now.tv_nsec)
}

/// Tells one mounted file system from another.
pub fn device_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|meta| meta.dev())
}

/// Whether a file made in one folder can be renamed into the other, and is then as if made there.
pub fn can_move_unchanged(from: &Path, to: &Path) -> bool {
    let Some(place) = Place::of(from) else {
        return false;
    };
    Place::of(to) == Some(place)
}

/// What a folder passes on to a new file in it.
#[derive(PartialEq)]
struct Place {
    device: (u32, u32),
    /// Two mounts of one device cannot rename into each other.
    mount: u64,
    group: u32,
}

impl Place {
    /// `None` where the kernel does not tell the mount.
    fn of(folder: &Path) -> Option<Place> {
        let wanted = StatxFlags::MNT_ID | StatxFlags::GID;
        let found = rustix::fs::statx(CWD, folder, AtFlags::empty(), wanted).ok()?;
        if found.stx_mnt_id == 0 {
            return None;
        }

        Some(Place {
            device: (found.stx_dev_major, found.stx_dev_minor),
            mount: found.stx_mnt_id,
            group: found.stx_gid,
        })
    }
}

/// Gives a new file the owner of the one that it is to replace. False if that is not possible, or
/// if the old file has other hard links.
pub fn take_owner(new: &File, old: &Path) -> bool {
    let (Ok(own), Ok(old)) = (new.metadata(), old.metadata()) else {
        return false;
    };
    if old.nlink() != 1 {
        return false;
    }

    let has_owner = own.uid() == old.uid() && own.gid() == old.gid();
    has_owner || std::os::unix::fs::fchown(new, Some(old.uid()), Some(old.gid())).is_ok()
}

/// Makes `link` lead to an existing file or folder, without any privilege.
pub fn link_to_existing(target: &Path, link: &Path) -> io::Result<()> {
    symlink(target, link)
}

/// Opens a file so that its times can be set, even if it is read-only.
pub fn open_for_times(path: &Path) -> io::Result<File> {
    // Opening a named pipe would wait for its other end.
    let mut options = File::options();
    options.custom_flags(libc::O_NONBLOCK);

    match options.write(true).open(path) {
        Ok(file) => Ok(file),
        Err(_) => options.write(false).read(true).open(path),
    }
}
