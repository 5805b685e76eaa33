//! Modes, links and pipes.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const NULL_DEVICE: &str = "/dev/null";

/// The permission bits, where the system has them.
pub fn mode(meta: &Metadata) -> Option<u32> {
    Some(meta.mode() & 0o7777)
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

pub fn umask() -> u32 {
    // The system call can only read the mask by changing it, which other threads would see.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    line.and_then(|digits| u32::from_str_radix(digits.trim(), 8).ok()).unwrap_or(0o022)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn unlink(path: &Path, _: &Metadata) -> io::Result<()> {
    fs::remove_file(path)
}

pub fn make_removable(path: &Path, meta: &Metadata) -> io::Result<()> {
    if meta.is_dir() { fs::set_permissions(path, Permissions::from_mode(meta.mode() | 0o700)) } else { Ok(()) }
}

/// Creates a folder, and any above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A path as git spells it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn pipe_files(reader: io::PipeReader, writer: io::PipeWriter) -> (File, File) {
    (OwnedFd::from(reader).into(), OwnedFd::from(writer).into())
}
