//! File locks on what the state folder holds. A lock is held either alone, or shared by any number
//! of holders.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use tracing::debug;

use crate::cancel::{CancelToken, TICK};
use crate::files::{self, At};

/// A lock that the system releases when its holder dies.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Opens the lock file without taking the lock.
    pub fn open(path: &Path) -> io::Result<Lock> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);

        let mut opened = options.open(path);
        if opened.as_ref().is_err_and(files::is_missing) {
            files::create_parent(path)?;
            opened = options.open(path);
        }

        Ok(Lock {
            file: opened.at("open", path)?,
            path: path.to_owned(),
        })
    }

    pub(crate) fn open_existing(path: &Path) -> io::Result<Lock> {
        Ok(Lock {
            file: File::open(path).at("open", path)?,
            path: path.to_owned(),
        })
    }

    /// The lock of an item under the state folder lies beside it, and outlives it.
    pub fn beside(item: &Path) -> io::Result<Lock> {
        Lock::open(&path_beside(item))
    }

    /// The lock file's time says when its item was last used.
    pub fn note_use(&self) {
        if let Err(error) = self.file.set_modified(std::time::SystemTime::now()) {
            debug!("the use of {} is not noted: {error}", self.path.display());
        }
    }

    /// Takes the lock alone, if it is free.
    pub fn try_take(&self) -> io::Result<bool> {
        try_lock(&self.file).at("lock", &self.path)
    }

    /// Takes the lock beside others who share it, if nobody has it alone.
    pub fn try_share(&self) -> io::Result<bool> {
        was_taken(self.file.try_lock_shared()).at("lock", &self.path)
    }

    /// Turns a lock that is held alone into a shared one. It is given up by closing the file, as
    /// `File::unlock` reports an error under Wine.
    pub(super) fn into_shared(self) -> io::Result<Lock> {
        let shared = Lock::open(&self.path)?;
        drop(self);
        shared.file.lock_shared().at("lock", &shared.path)?;
        Ok(shared)
    }

    /// Waits until the lock can be taken alone.
    pub fn take(self, cancel: &CancelToken) -> io::Result<Lock> {
        if self.try_take()? {
            return Ok(self);
        }

        debug!("waiting for the lock {}", self.path.display());
        let taken =
            cancel.detach(move || self.file.lock().at("lock", &self.path).map(|()| self))??;

        debug!("got the lock {}", taken.path.display());
        Ok(taken)
    }
}

pub(super) fn path_beside(item: &Path) -> PathBuf {
    item.with_added_extension("lock")
}

/// Locks any open file alone, if it is free.
pub fn try_lock(file: &File) -> io::Result<bool> {
    was_taken(file.try_lock())
}

fn was_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Keeps an item of the state folder from being pruned, for as long as it lives.
pub struct InUse(#[expect(dead_code, reason = "it acts by being dropped")] Lock);

impl InUse {
    /// Uses the item beside any others. Waits if it is being built or pruned just now.
    pub fn share(item: &Path, cancel: &CancelToken) -> io::Result<InUse> {
        let lock = Lock::beside(item)?;
        let mut is_held = lock.try_share()?;
        if !is_held {
            debug!(
                "waiting for {}, which another process holds alone",
                item.display()
            );
        }

        while !is_held {
            cancel.sleep(TICK)?;
            is_held = lock.try_share()?;
        }

        lock.note_use();
        Ok(InUse(lock))
    }

    /// As `share`, and `None` in place of the wait. This does not count as a use of the item.
    pub fn try_share(item: &Path) -> io::Result<Option<InUse>> {
        let lock = Lock::beside(item)?;
        if !lock.try_share()? {
            return Ok(None);
        }
        Ok(Some(InUse(lock)))
    }

    /// Uses the item alone. `None` while anybody else uses it.
    pub fn try_alone(item: &Path) -> io::Result<Option<InUse>> {
        let lock = Lock::beside(item)?;
        if !lock.try_take()? {
            return Ok(None);
        }

        lock.note_use();
        Ok(Some(InUse(lock)))
    }
}
