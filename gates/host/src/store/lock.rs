//! File locks on what the state folder holds.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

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
        let open = || {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)
        };

        let file = match open() {
            Err(error) if files::is_missing(&error) => {
                files::create_parent(path).map(|()| open())?
            }
            other => other,
        };

        Ok(Lock {
            file: file.at("open", path)?,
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
        let _ = self.file.set_modified(std::time::SystemTime::now());
    }

    /// Takes the lock if it is free.
    pub fn try_take(&self) -> io::Result<bool> {
        try_lock(&self.file).at("lock", &self.path)
    }

    /// Takes the lock beside others who share it, if nobody has it alone.
    pub fn try_share(&self) -> io::Result<bool> {
        got(self.file.try_lock_shared()).at("lock", &self.path)
    }

    /// Turns a lock that is held alone into a shared one. It is given up by closing the file, as
    /// `File::unlock` reports an error under Wine.
    pub fn share(self) -> io::Result<Lock> {
        let shared = Lock::open(&self.path)?;
        drop(self);
        shared.file.lock_shared().at("lock", &shared.path)?;
        Ok(shared)
    }

    /// Waits for the lock.
    pub fn take(self, cancel: &CancelToken) -> io::Result<Lock> {
        if self.try_take()? {
            return Ok(self);
        }
        cancel.detach(move || self.file.lock().at("lock", &self.path).map(|()| self))?
    }
}

pub(super) fn path_beside(item: &Path) -> PathBuf {
    item.with_added_extension("lock")
}

pub fn try_lock(file: &File) -> io::Result<bool> {
    got(file.try_lock())
}

fn got(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Keeps an item of the state folder from being pruned, for as long as it lives.
pub struct InUse(#[expect(dead_code, reason = "it acts by being dropped")] Lock);

impl InUse {
    /// Waits if the item is being pruned just now.
    pub fn share(item: &Path, cancel: &CancelToken) -> io::Result<InUse> {
        let lock = Lock::beside(item)?;
        while !lock.try_share()? {
            cancel.sleep(TICK)?;
        }

        lock.note_use();
        Ok(InUse(lock))
    }

    /// `None` while it is being built or pruned.
    pub fn try_share(item: &Path) -> io::Result<Option<InUse>> {
        let lock = Lock::beside(item)?;
        Ok(if lock.try_share()? {
            Some(InUse(lock))
        } else {
            None
        })
    }

    /// `None` while anybody else uses it.
    pub fn try_alone(item: &Path) -> io::Result<Option<InUse>> {
        let lock = Lock::beside(item)?;
        if !lock.try_take()? {
            return Ok(None);
        }

        lock.note_use();
        Ok(Some(InUse(lock)))
    }
}
