//! Windows opens `Src/a.c` where the folder is `src`, and Linux does not. Such a path must not pass on one and
//! fail on the other.

use std::io;
use std::path::Path;

use super::{Os, files, sys};

/// Fails if a part of `path` below `root` is on disk under another letter case. Outside the root, the spelling is
/// the machine's own affair.
pub fn check(root: &Path, path: &Path) -> io::Result<()> {
    if Os::HERE == Os::Linux {
        return Ok(());
    }
    let path = files::normalize(path);
    let mut so_far = root.to_owned();
    for written in path.strip_prefix(root).into_iter().flatten() {
        so_far.push(written);
        let Some(on_disk) = sys::files::name_on_disk(&so_far) else { break };
        // A short name such as PROGRA~1 differs by more than case.
        if on_disk != written && on_disk.to_string_lossy().to_lowercase() == written.to_string_lossy().to_lowercase() {
            let (written, on_disk) = (files::shown(&so_far, root), files::shown(&so_far.with_file_name(on_disk), root));
            let message = format!("`{written}` is spelt `{on_disk}` on disk, and Linux tells the two apart");
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
    }
    Ok(())
}
