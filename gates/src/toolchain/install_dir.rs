//! A folder under `GATES_HOME` that is made once: a tool, a hook's repository, an environment.
//!
//! It is built in place, since a Python environment cannot be moved, and counts only once its marker
//! is there. Its users hold a shared lock, so that nothing prunes it under them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::files;
use crate::step::{Context, Failure};
use crate::store::Lock;

const MARKER: &[u8] = b"xtask-slot 1\n";
const POLL: Duration = Duration::from_millis(50);

pub struct InstallDir {
    pub folder: PathBuf,
    _in_use: Lock,
}

impl InstallDir {
    pub fn is_whole(folder: &Path) -> bool {
        std::fs::read(folder.with_added_extension("done")).is_ok_and(|marker| marker == MARKER)
    }

    /// The slot, if it is whole.
    pub fn open(folder: &Path, is_sound: &dyn Fn(&Path) -> bool) -> Option<InstallDir> {
        let lock = InstallDir::is_whole(folder).then(|| Lock::beside(folder))?.ok()?;
        (lock.try_share().ok()? && InstallDir::is_whole(folder) && is_sound(folder)).then(|| lock.note_use())?;
        Some(InstallDir { folder: folder.to_owned(), _in_use: lock })
    }

    /// The slot, after building it if nobody has.
    pub fn ensure(
        context: &Context,
        folder: &Path,
        is_sound: &dyn Fn(&Path) -> bool,
        build: impl FnOnce(&Path) -> Result<(), Failure>,
    ) -> Result<InstallDir, Failure> {
        let marker = folder.with_added_extension("done");
        let lock = Lock::beside(folder)?;
        let mut told = false;
        loop {
            if let Some(slot) = InstallDir::open(folder, is_sound) {
                return Ok(slot);
            }
            if lock.try_take()? {
                break;
            }
            if !std::mem::replace(&mut told, true) {
                context.say("waiting for another run that is installing the same thing");
            }
            context.cancel().sleep(POLL)?;
        }
        if !(InstallDir::is_whole(folder) && is_sound(folder)) {
            files::remove(&marker)?;
            files::remove(folder)?;
            build(folder).inspect_err(|_| drop(files::remove(folder)))?;
            files::write_atomic(&marker, MARKER)?;
        }
        Ok(InstallDir { folder: folder.to_owned(), _in_use: lock.share()? })
    }
}
