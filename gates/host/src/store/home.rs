//! The state folder, `GATES_HOME`.

use std::io;
use std::path::{Path, PathBuf};

use crate::Os;
use crate::env::Env;
use crate::files::At;

/// The length of a snapshot's key on Windows.
pub(super) const SHORT_KEY_DIGITS: usize = 8;

#[derive(Debug, thiserror::Error)]
enum HomeError {
    #[error("there is no home folder to keep state in; set GATES_HOME")]
    NoHomeFolder,
    #[error("GATES_HOME is `{}`, which no shell has expanded; give the full path", .0.display())]
    NotExpanded(PathBuf),
    #[error("the state folder is not usable: {0}; free some space, or point GATES_HOME elsewhere")]
    Full(io::Error),
    #[error(
        "the state folder is not usable: {0}; point GATES_HOME at a folder that you can write to"
    )]
    NotWritable(io::Error),
}

impl From<HomeError> for io::Error {
    fn from(error: HomeError) -> io::Error {
        let kind = match &error {
            HomeError::Full(cause) | HomeError::NotWritable(cause) => cause.kind(),
            HomeError::NoHomeFolder | HomeError::NotExpanded(_) => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}

/// The state folder, and the place of each thing in it.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Names a state folder on another machine. Nothing is read.
    pub fn at(path: PathBuf) -> Home {
        Home(path)
    }

    /// Finds the folder without creating it.
    pub fn locate(env: &Env) -> io::Result<Home> {
        let path = match env.get("GATES_HOME") {
            Some(named) => expanded(env, named.as_ref())?,
            None => user_cache(env)
                .ok_or(HomeError::NoHomeFolder)?
                .join("gates"),
        };
        Ok(Home(std::path::absolute(&path).at("find", &path)?))
    }

    /// The folder that holds this journal.
    pub fn of_journal(journal: &Path) -> Option<Home> {
        Some(Home(journal.parent()?.parent()?.to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A file for each run that is live, or whose cleanup is pending.
    pub fn journals(&self) -> PathBuf {
        self.0.join("journal")
    }

    /// Each run's private folder.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// The content hashes of a checkout's files.
    pub fn hashes(&self, root: &Path) -> PathBuf {
        self.checkout(root).join("hashes")
    }

    /// The content hashes of programs and headers outside any checkout.
    pub fn system_hashes(&self) -> PathBuf {
        self.0.join("system-hashes")
    }

    /// For each gate, what its last few runs have read.
    pub fn reads(&self) -> PathBuf {
        self.0.join("reads")
    }

    /// Hook repositories and their environments.
    pub fn hooks(&self) -> PathBuf {
        self.0.join("hooks")
    }

    /// The trial runs of compilers that have passed.
    pub fn trials(&self) -> PathBuf {
        self.0.join("trials")
    }

    /// The tools that xtask has installed.
    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    /// The folders of ccache and sccache.
    pub fn compiler(&self) -> PathBuf {
        self.0.join("compiler")
    }

    /// The lasting folders of `cache.dirs`.
    pub fn dirs(&self) -> PathBuf {
        self.0.join("dirs")
    }

    /// The stored results of gates.
    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    /// The content of those results' files.
    pub fn result_parts(&self) -> PathBuf {
        self.results().join("parts")
    }

    /// The folder that holds the snapshot of `source`. On Windows its path is as short as can be,
    /// since many programs there cannot open one of over 260 characters.
    pub fn snapshot(&self, source: &Path) -> PathBuf {
        match Os::HERE {
            Os::Linux => self.snapshots().join(key_of(source)),
            Os::Windows => self
                .short_snapshots()
                .join(&key_of(source)[..SHORT_KEY_DIGITS]),
        }
    }

    pub(super) fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub(super) fn short_snapshots(&self) -> PathBuf {
        self.0.join("s")
    }

    /// A file for each remembered pass of a gate on a tree.
    pub fn passes(&self) -> PathBuf {
        self.0.join("passes")
    }

    /// What cleaning has taken out of checkouts, and a user may have written.
    pub fn trash(&self) -> PathBuf {
        self.0.join("trash")
    }

    /// A file for each job that has been given to Slurm from here, and has not ended.
    pub fn slurm_jobs(&self) -> PathBuf {
        self.0.join("slurm-jobs")
    }

    pub fn checkouts(&self) -> PathBuf {
        self.0.join("checkouts")
    }

    /// What is remembered about one checkout. Its lock is the checkout's.
    pub fn checkout(&self, root: &Path) -> PathBuf {
        self.checkouts().join(key_of(root))
    }

    pub(super) fn all_logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// The logs of one checkout's runs.
    pub fn logs(&self, root: &Path) -> PathBuf {
        self.all_logs().join(key_of(root))
    }

    /// Every folder that xtask keeps at the top.
    pub(super) fn folders(&self) -> [PathBuf; 15] {
        [
            self.journals(),
            self.tmp(),
            self.reads(),
            self.hooks(),
            self.tools(),
            self.compiler(),
            self.dirs(),
            self.results(),
            self.snapshots(),
            self.short_snapshots(),
            self.passes(),
            self.trash(),
            self.slurm_jobs(),
            self.checkouts(),
            self.all_logs(),
        ]
    }

    /// Adds the way out to an error from writing here.
    pub fn unusable(&self, error: io::Error) -> io::Error {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                HomeError::Full(error).into()
            }
            _ => HomeError::NotWritable(error).into(),
        }
    }
}

fn user_cache(env: &Env) -> Option<PathBuf> {
    let named = match Os::HERE {
        Os::Windows => env.get("LOCALAPPDATA").map(PathBuf::from),
        Os::Linux => env
            .get("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute()),
    };
    named.or_else(|| Some(env.home()?.join(".cache")))
}

/// A workflow's `env` passes `~` and `$HOME` on as they are written. Taken as a relative path,
/// either would put the state folder into the checkout.
fn expanded(env: &Env, named: &Path) -> Result<PathBuf, HomeError> {
    let path = env.expand_home(named);
    if let [b'~' | b'$' | b'%', ..] = path.as_os_str().as_encoded_bytes() {
        return Err(HomeError::NotExpanded(named.to_owned()));
    }
    Ok(path)
}

/// A short, file-safe name for a path.
pub fn key_of(path: &Path) -> String {
    crate::hash::short(path.as_os_str().as_encoded_bytes())
}
