//! A folder under `GATES_HOME` that is made once: a tool, a hook's repository, an environment.
//!
//! The folder is built in place, since a Python environment cannot be moved, and counts only once
//! its marker is there. Its users hold a shared lock, so that nothing prunes it under them.

use std::io;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::format::Format;
use super::lock::Lock;
use crate::cancel::{CancelToken, TICK};
use crate::files;

/// A marker has nothing but its first line.
const MARKER_FORMAT: Format = Format::with_first_line("xtask-slot", 1);

/// Says whether a complete folder still works. What it relies on outside may have changed.
pub type IsUsable<'a> = &'a dyn Fn(&Path) -> bool;

/// A complete folder, which is not pruned while this lives.
pub struct InstallDir {
    pub folder: PathBuf,
    _in_use: Lock,
}

pub(super) fn marker_of(folder: &Path) -> PathBuf {
    folder.with_added_extension("done")
}

impl InstallDir {
    /// Whether the folder is complete and usable. Takes no lock and writes nothing.
    pub fn is_ready(folder: &Path, is_usable: IsUsable) -> bool {
        files::read_if_readable(&marker_of(folder)) == Some(MARKER_FORMAT.header())
            && is_usable(folder)
    }

    /// `None` if the folder is not ready, or is being built or pruned just now.
    pub fn open(folder: &Path, is_usable: IsUsable) -> Option<InstallDir> {
        // Opening the lock would create its file.
        if !marker_of(folder).exists() {
            return None;
        }

        let lock = try_lock_shared(folder).unwrap_or_else(|error| {
            debug!("not using {}: {error}", folder.display());
            None
        })?;
        if !InstallDir::is_ready(folder, is_usable) {
            return None;
        }

        lock.note_use();
        Some(InstallDir {
            folder: folder.to_owned(),
            _in_use: lock,
        })
    }

    /// Opens the folder, after building it if nobody has. `on_wait` is called once if another
    /// process is at work on it.
    pub fn ensure<E: From<io::Error>>(
        folder: &Path,
        is_usable: IsUsable,
        cancel: &CancelToken,
        on_wait: impl FnOnce(),
        build: impl Fn(&Path) -> Result<(), E>,
    ) -> Result<InstallDir, E> {
        let mut on_wait = Some(on_wait);
        loop {
            if let Some(ready) = InstallDir::open(folder, is_usable) {
                return Ok(ready);
            }

            let lock = Lock::beside(folder)?;
            if lock.try_take()? {
                if !InstallDir::is_ready(folder, is_usable) {
                    rebuild(folder, &build)?;
                }

                // The lock is free for a moment while it becomes a shared one, and a prune may
                // use that moment.
                let shared = lock.into_shared()?;
                if marker_of(folder).exists() {
                    return Ok(InstallDir {
                        folder: folder.to_owned(),
                        _in_use: shared,
                    });
                }
            } else if let Some(on_wait) = on_wait.take() {
                debug!(
                    "waiting for {}, which another process holds",
                    folder.display()
                );
                on_wait();
            }

            cancel.sleep(TICK).map_err(io::Error::from)?;
        }
    }
}

/// `None` while another process has the folder's lock alone.
fn try_lock_shared(folder: &Path) -> io::Result<Option<Lock>> {
    let lock = Lock::beside(folder)?;
    Ok(lock.try_share()?.then_some(lock))
}

fn rebuild<E: From<io::Error>>(
    folder: &Path,
    build: impl Fn(&Path) -> Result<(), E>,
) -> Result<(), E> {
    debug!(
        "building {}, which is missing, incomplete or unusable",
        folder.display()
    );
    files::remove(&marker_of(folder))?;
    files::remove(folder)?;

    if let Err(error) = build(folder) {
        files::remove_if_possible(folder);
        return Err(error);
    }

    Ok(files::write_atomic(
        &marker_of(folder),
        &MARKER_FORMAT.header(),
    )?)
}
