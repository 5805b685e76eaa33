//! Removing files and folders.

use std::path::Path;
use std::{fs, io};

use tracing::debug;

use super::{At, is_missing, retry_while_in_use};
use crate::cancel::CancelToken;
use crate::sys::files as sys;
use crate::walk;

/// Removes a file, a link or a whole folder, read-only or not. A missing one is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    retry_while_in_use(|| remove_at_once(path)).at("remove", path)
}

/// Lets the owner add and remove entries in a folder.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    let meta = fs::metadata(folder).at("read", folder)?;
    if !meta.permissions().readonly() {
        return Ok(());
    }
    sys::make_removable(folder, &meta).at("change the mode of", folder)
}

/// As `remove`, for tidying up after another error, which is the one to report.
pub fn remove_if_possible(path: &Path) {
    if let Err(error) = remove(path) {
        debug!("{error}");
    }
}

fn remove_at_once(path: &Path) -> io::Result<()> {
    match remove_entry(path) {
        Err(error) if is_missing(&error) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            // Git's objects are read-only on Windows, and Go's module folders are on Linux. If they
            // cannot be made removable, the second attempt gives the error.
            let _ = super::walk(path, &mut sys::make_removable);
            remove_entry(path)
        }
        other => other,
    }
}

fn remove_entry(path: &Path) -> io::Result<()> {
    let meta = fs::symlink_metadata(path)?;
    if meta.is_dir() {
        fs::remove_dir_all(path)
    } else {
        sys::unlink(path, &meta)
    }
}

/// As `remove`, but a large folder can be left half removed.
pub fn remove_unless_stopped(path: &Path, cancel: &CancelToken) -> io::Result<()> {
    remove_content(path, cancel)?;
    remove(path)
}

/// Empties a folder entry by entry. Failures are left to `remove`, which can also deal with a
/// read-only folder, and which reports what remains.
fn remove_content(folder: &Path, cancel: &CancelToken) -> io::Result<()> {
    cancel.check()?;

    let mut walk = walk::Sorted::new();
    if is_real_folder(folder) {
        walk.enter_if_readable(folder, ());
    }

    let mut folders = Vec::new();
    while let Some((entry, ())) = walk.next() {
        cancel.check()?;

        let path = entry.path();
        // The listing may be old by now. A link that has since taken a folder's place must not be
        // followed.
        if entry.is_folder() && is_real_folder(&path) {
            walk.enter_if_readable(&path, ());
            folders.push(path);
        } else {
            let _ = remove_at_once(&path);
        }
    }

    for innermost in folders.iter().rev() {
        cancel.check()?;
        let _ = remove_at_once(innermost);
    }
    Ok(())
}

fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| meta.is_dir())
}

/// Removes a folder unless something is in it, or in the way.
pub fn remove_if_empty(folder: &Path) {
    if let Err(error) = fs::remove_dir(folder) {
        debug!("{} stays: {error}", folder.display());
    }
}
