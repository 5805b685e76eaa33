//! A worker's lasting copy of a client's checkout. To a prune it is a snapshot.
//!
//! Only the files that a client has sent are compared and removed. What gates have built is judged by
//! their records, as in any checkout.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_host::cancel::{CancelToken, TICK};
use gates_host::env::Env;
use gates_host::process::Owner;
use gates_host::store::{Format, Home, InUse, Lock};
use gates_host::{RelPath, files, git};

use crate::content::Content;
use crate::message::{MirrorName, Start};
use crate::transfer::inside;

/// The paths that have been sent.
const SENT_FORMAT: Format = Format::with_first_line("xtask-mirror", 1);
/// The worker of an earlier part of the run is just leaving, which is not worth a word.
const SHORT_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Mirror {
    pub top: PathBuf,
    /// Holds the files that describe the mirror.
    state: PathBuf,
    sent: BTreeSet<RelPath>,
    lock: Option<Lock>,
    _in_use: InUse,
}

impl Mirror {
    /// Waits for any other worker that has the mirror, and calls `on_wait` before a long wait.
    pub fn take(
        home: &Home,
        name: &MirrorName,
        cancel: &CancelToken,
        on_wait: impl FnOnce(),
    ) -> io::Result<Mirror> {
        home.make_private();
        let holder = home.snapshot(Path::new(&name.key));
        let in_use = InUse::share(&holder, cancel).map_err(|error| home.unusable(error))?;
        files::create_private_dir(&holder).map_err(|error| home.unusable(error))?;

        // Every root is spelt without links.
        let holder = files::canonical(&holder)?;
        let state = holder.join(".xtask-mirror");
        let lock = Lock::beside(&state)?;

        let patience = cancel.with_timeout(SHORT_WAIT);
        let mut on_wait = Some(on_wait);
        while !lock.try_take()? {
            cancel.sleep(TICK)?;
            if patience.is_stopped()
                && let Some(on_wait) = on_wait.take()
            {
                on_wait();
            }
        }

        let mut mirror = Mirror {
            top: inside(&holder, &name.folder.as_str().into())?,
            sent: BTreeSet::new(),
            state,
            lock: Some(lock),
            _in_use: in_use,
        };
        match SENT_FORMAT.read_if_usable(&mirror.state.join("sent")) {
            Some(sent) => mirror.sent = sent,
            None => mirror.empty()?,
        }
        Ok(mirror)
    }

    /// Marks the mirror with `token`. Says whether it was as `start` requires.
    pub fn begin(&mut self, start: Start, token: u64) -> io::Result<bool> {
        let file = self.state.join("token");
        match start {
            Start::AsItIs => {}
            Start::Empty => self.empty()?,
            Start::After(last) => {
                if files::read_if_readable(&file) != Some(last.to_string().into_bytes()) {
                    return Ok(false);
                }
            }
        }

        files::write_atomic(&file, token.to_string().as_bytes())?;
        Ok(true)
    }

    fn empty(&mut self) -> io::Result<()> {
        self.sent.clear();
        files::remove(&self.state)?;
        files::remove(&self.top)?;
        files::create_dir_all(&self.top)
    }

    /// Lets other workers have the mirror, which is still not pruned.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// The files that have been sent, as they are now.
    pub fn content(&self, cancel: &CancelToken) -> io::Result<Content> {
        Content::of(
            &self.top,
            &self.sent,
            Some(&self.state.join("hashes")),
            cancel,
        )
    }

    /// Removes files, and notes those that are about to be written, so that a transfer which breaks
    /// off leaves none unknown.
    pub fn prepare(&mut self, removed: &[RelPath], written: Vec<RelPath>) -> io::Result<()> {
        for path in removed.iter().rev() {
            self.remove(path)?;
            self.sent.remove(path);
        }

        let known = self.sent.len();
        self.sent.extend(written);
        if removed.is_empty() && self.sent.len() == known {
            return Ok(());
        }
        SENT_FORMAT.write(&self.state.join("sent"), &self.sent)
    }

    /// Forgets files that were sent and are gone, so that a gate may make them.
    pub fn forget_all_but(&mut self, present: &Content) -> io::Result<()> {
        let gone = Vec::from_iter(self.sent.iter().filter(|path| !present.has(path)).cloned());
        self.prepare(&gone, Vec::new())
    }

    /// Also removes the folders that this leaves empty, as git does.
    fn remove(&self, path: &RelPath) -> io::Result<()> {
        let path = inside(&self.top, path)?;
        let above = path.ancestors().skip(1);
        let above = Vec::from_iter(above.take_while(|folder| *folder != self.top));

        // What lies behind a link is not the mirror's.
        if above.iter().any(|folder| folder.is_symlink()) {
            return Ok(());
        }

        // A folder may hold what gates have built, or files that have just become sources.
        if path.is_dir() && !path.is_symlink() && !path.ends_with(".git") {
            files::remove_if_empty(&path);
        } else {
            files::remove(&path)?;
        }

        for folder in above {
            if !self.sent.contains(&RelPath::of(folder, &self.top)) {
                files::remove_if_empty(folder);
            }
        }
        Ok(())
    }

    /// Makes each repository in the mirror ready for git.
    pub fn adopt_indexes(&self, env: &Env) -> io::Result<()> {
        for path in self.sent.iter().filter(|path| path.file_name() == b".git") {
            let top = path.parent().unwrap_or_default().under(&self.top);
            git::adopt_index(&top, env, &Owner::standalone())?;
        }
        Ok(())
    }
}
