//! The state folder, `GATES_HOME`, and the locks on what it holds.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::Os;
use super::env::Env;
use super::files::{self, At};

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Finds the folder without creating it.
    pub fn locate(env: &Env) -> io::Result<Home> {
        let user_cache = || match Os::HERE {
            Os::Windows => env.get("LOCALAPPDATA").map(PathBuf::from),
            Os::Linux => env.get("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute()),
        };
        let path = (env.get("GATES_HOME").map(PathBuf::from))
            .or_else(|| Some(user_cache().or_else(|| Some(env.home()?.join(".cache")))?.join("gates")))
            .ok_or_else(|| io::Error::other("there is no home folder to keep state in; set GATES_HOME"))?;
        Ok(Home(std::path::absolute(&path).at("find", &path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journals(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// The content hashes of a checkout's files.
    pub fn hashes(&self, root: &Path) -> PathBuf {
        self.checkout(root).join("hashes")
    }

    /// Hook repositories and their environments.
    pub fn hooks(&self) -> PathBuf {
        self.0.join("hooks")
    }

    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    pub fn compiler(&self) -> PathBuf {
        self.0.join("compiler")
    }

    /// The lasting folders of `cache.dirs`.
    pub(crate) fn dirs(&self) -> PathBuf {
        self.0.join("dirs")
    }

    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// A file for each remembered pass of a gate on a tree.
    pub fn passes(&self) -> PathBuf {
        self.0.join("passes")
    }

    pub fn checkouts(&self) -> PathBuf {
        self.0.join("checkouts")
    }

    /// What is remembered about one checkout. Its lock is the checkout's.
    pub fn checkout(&self, root: &Path) -> PathBuf {
        self.checkouts().join(key_of(root))
    }

    pub fn logs(&self, root: &Path) -> PathBuf {
        self.0.join("logs").join(key_of(root))
    }

    /// Adds the way out to an error from writing here.
    pub(crate) fn unusable(&self, error: io::Error) -> io::Error {
        let advice = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some space, or point GATES_HOME elsewhere"
            }
            _ => "point GATES_HOME at a folder that you can write to",
        };
        io::Error::new(error.kind(), format!("the state folder is not usable: {error}; {advice}"))
    }
}

/// A short, file-safe name for a path.
pub fn key_of(path: &Path) -> String {
    super::hash::short(path.as_os_str().as_encoded_bytes())
}

/// A lock that the system releases when its holder dies.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Opens the lock file without taking the lock.
    pub fn open(path: &Path) -> io::Result<Lock> {
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = match open() {
            Err(error) if files::is_missing(&error) => files::create_parent(path).map(|()| open())?,
            other => other,
        };
        Ok(Lock { file: file.at("open", path)?, path: path.to_owned() })
    }

    pub(crate) fn open_existing(path: &Path) -> io::Result<Lock> {
        Ok(Lock { file: File::open(path).at("open", path)?, path: path.to_owned() })
    }

    /// The lock of an item under the state folder lies beside it, and outlives it.
    pub fn beside(item: &Path) -> io::Result<Lock> {
        Lock::open(&item.with_added_extension("lock"))
    }

    /// The lock file's time says when its item was last used.
    pub(crate) fn note_use(&self) {
        let _ = self.file.set_modified(std::time::SystemTime::now());
    }

    /// Takes the lock if it is free.
    pub fn try_take(&self) -> io::Result<bool> {
        try_lock(&self.file).at("lock", &self.path)
    }

    /// Takes the lock beside others who share it, if nobody has it alone.
    pub(crate) fn try_share(&self) -> io::Result<bool> {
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

    pub fn take(&self) -> io::Result<()> {
        self.file.lock().at("lock", &self.path)
    }
}

pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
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
    pub fn share(item: &Path) -> io::Result<InUse> {
        let lock = Lock::beside(item)?;
        lock.file.lock_shared().at("lock", &lock.path)?;
        lock.note_use();
        Ok(InUse(lock))
    }

    /// `None` while anybody else uses it.
    pub(crate) fn try_alone(item: &Path) -> io::Result<Option<InUse>> {
        let lock = Lock::beside(item)?;
        Ok(lock.try_take()?.then(|| lock.note_use()).map(|()| InUse(lock)))
    }
}
