//! A folder under `GATES_HOME` that is made once: a tool, a hook's repository, an environment.
//!
//! It is built in place, since a Python environment cannot be moved, and counts only once its marker
//! is there. Its users hold a shared lock, so that nothing prunes it under them.

use std::io;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use crate::cancel::{CancelToken, TICK};
use crate::files;

const MARKER: &[u8] = b"xtask-slot 1\n";

/// Says whether a complete folder still works. What it relies on outside may have changed.
pub type IsUsable<'a> = &'a dyn Fn(&Path) -> bool;

pub struct InstallDir {
    pub folder: PathBuf,
    _in_use: Lock,
}

pub(super) fn marker_of(folder: &Path) -> PathBuf {
    folder.with_added_extension("done")
}

impl InstallDir {
    /// Takes no lock and writes nothing.
    pub fn is_ready(folder: &Path, is_usable: IsUsable) -> bool {
        std::fs::read(marker_of(folder)).is_ok_and(|marker| marker == MARKER) && is_usable(folder)
    }

    /// `None` if it is not ready, or is being built or pruned just now.
    pub fn open(folder: &Path, is_usable: IsUsable) -> Option<InstallDir> {
        // Opening the lock would create its file.
        if !marker_of(folder).exists() {
            return None;
        }

        let lock = Lock::beside(folder).ok()?;
        if !lock.try_share().ok()? || !InstallDir::is_ready(folder, is_usable) {
            return None;
        }

        lock.note_use();
        Some(InstallDir {
            folder: folder.to_owned(),
            _in_use: lock,
        })
    }

    /// Opens it, after building it if nobody has. `on_wait` is called once if another process is at work on it.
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

                // The lock is free for a moment while it becomes a shared one, and a prune may use that.
                let shared = lock.share()?;
                if marker_of(folder).exists() {
                    return Ok(InstallDir {
                        folder: folder.to_owned(),
                        _in_use: shared,
                    });
                }
            } else if let Some(on_wait) = on_wait.take() {
                on_wait();
            }

            cancel.sleep(TICK).map_err(io::Error::from)?;
        }
    }
}

fn rebuild<E: From<io::Error>>(
    folder: &Path,
    build: impl Fn(&Path) -> Result<(), E>,
) -> Result<(), E> {
    files::remove(&marker_of(folder))?;
    files::remove(folder)?;
    if let Err(error) = build(folder) {
        let _ = files::remove(folder);
        return Err(error);
    }

    Ok(files::write_atomic(&marker_of(folder), MARKER)?)
}
