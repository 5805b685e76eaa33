//! Modes, links and pipes.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::FileTypeExt;
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};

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
    match link.parent().is_some_and(|parent| parent.join(&target).is_dir()) {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
}

pub fn unlink(path: &Path, meta: &Metadata) -> io::Result<()> {
    if meta.file_type().is_symlink_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

pub fn make_removable(path: &Path, meta: &Metadata) -> io::Result<()> {
    let mut permissions = meta.permissions();
    if meta.is_symlink() || !permissions.readonly() {
        return Ok(());
    }
    #[expect(clippy::permissions_set_readonly_false, reason = "on Windows this clears one attribute")]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)
}

/// Creates a folder, and any above it. It inherits the access list of the user's profile.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// A path as git spells it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn pipe_files(reader: io::PipeReader, writer: io::PipeWriter) -> (File, File) {
    (OwnedHandle::from(reader).into(), OwnedHandle::from(writer).into())
}
