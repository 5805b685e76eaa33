//! A folder under `GATES_HOME` that is made once: a tool, a hook's repository, an environment.
//!
//! It is built in place, since a Python environment cannot be moved, and counts only once its marker
//! is there. Its users hold a shared lock, so that nothing prunes it under them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::host::files;
use crate::host::state::Lock;
use crate::step::{Context, Failure};

const MARKER: &[u8] = b"xtask-slot 1\n";
const POLL: Duration = Duration::from_millis(50);

pub struct Slot {
    pub folder: PathBuf,
    _in_use: Lock,
}

impl Slot {
    /// The slot, if it is whole.
    pub fn open(folder: &Path, is_sound: &dyn Fn(&Path) -> bool) -> Option<Slot> {
        let marker = folder.with_added_extension("done");
        let lock = marker.is_file().then(|| Lock::open(&folder.with_added_extension("lock")))?.ok()?;
        if !(lock.try_share().ok()? && std::fs::read(&marker).ok()? == MARKER && is_sound(folder)) {
            return None;
        }
        // Its time says when it was last used.
        let _ = File::options().write(true).open(&marker).and_then(|file| file.set_modified(SystemTime::now()));
        Some(Slot { folder: folder.to_owned(), _in_use: lock })
    }

    /// The slot, after building it if nobody has.
    pub fn ensure(
        context: &Context,
        folder: &Path,
        is_sound: &dyn Fn(&Path) -> bool,
        build: impl FnOnce(&Path) -> Result<(), Failure>,
    ) -> Result<Slot, Failure> {
        let marker = folder.with_added_extension("done");
        let lock = Lock::open(&folder.with_added_extension("lock"))?;
        let mut told = false;
        loop {
            if let Some(slot) = Slot::open(folder, is_sound) {
                return Ok(slot);
            }
            if lock.try_take()? {
                break;
            }
            if !std::mem::replace(&mut told, true) {
                context.say("waiting for another run that is installing the same thing");
            }
            context.leash.sleep(POLL)?;
        }
        if !(marker.is_file() && is_sound(folder)) {
            files::remove(&marker)?;
            files::remove(folder)?;
            build(folder).inspect_err(|_| drop(files::remove(folder)))?;
            files::write_atomic(&marker, MARKER)?;
        }
        lock.share()?;
        Ok(Slot { folder: folder.to_owned(), _in_use: lock })
    }
}
