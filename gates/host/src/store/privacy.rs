//! Keeps the host's other users out of the state folder, which holds sources, outputs and logs.

use std::fs::File;
use std::io;
use std::path::Path;

use tracing::debug;

use super::home::Home;
use crate::files;

/// The mode's bits for the group and for all others.
const OTHERS: u32 = 0o077;
/// Marks a folder such as `/tmp`, which is there for all users.
const STICKY: u32 = 0o1000;

/// The files at the top. They hold only hashes and versions of the host's programs.
const FILES: [&str; 4] = ["system-hashes", "trials", "versions", "last-sweep"];

impl Home {
    /// Creates the folder for this user alone, or closes one that exists. A folder that also serves
    /// others stays as it is, and each of xtask's folders in it is closed.
    ///
    /// Some file systems have no modes, and a folder that cannot be made fails at its first use. So
    /// nothing here is an error.
    pub fn make_private(&self) {
        let mode = self.path().metadata().map(|meta| files::mode(&meta));
        let is_open = match mode {
            Ok(mode) => mode.is_some_and(|mode| mode & OTHERS != 0),
            Err(_) => true,
        };
        if !is_open || (!self.has_foreign_entries() && close(self.path())) {
            return;
        }

        for folder in self.folders() {
            close(&folder);
        }
    }

    fn has_foreign_entries(&self) -> bool {
        let Ok(entries) = files::list(self.path()) else {
            return false;
        };

        let folders = self.folders();
        entries.iter().any(|entry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let is_own_file = FILES.contains(&name.trim_end_matches(".lock"))
                || name.starts_with(files::UNFINISHED);
            !is_own_file && !folders.contains(&entry.path())
        })
    }
}

/// Closes the folder to other users, and returns whether it is private now.
fn close(folder: &Path) -> bool {
    try_to_close(folder).unwrap_or_else(|error| {
        debug!("{} stays as it is: {error}", folder.display());
        false
    })
}

fn try_to_close(folder: &Path) -> io::Result<bool> {
    // The folders above may be meant for other users too.
    files::create_parent(folder)?;
    files::create_private_dir(folder)?;

    match files::mode(&folder.metadata()?) {
        Some(mode) if mode & STICKY != 0 => return Ok(false),
        Some(mode) if mode & OTHERS != 0 => {
            debug!("closing {} to other users", folder.display());
            files::set_mode(&File::open(folder)?, mode & !OTHERS)?;
        }
        _ => {}
    }
    Ok(true)
}
