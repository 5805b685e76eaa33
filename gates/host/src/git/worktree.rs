//! Making a copy act as a linked worktree for a while, so that git sees there what it would see in
//! the repository itself.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::Repo;
use crate::files::{self, At};

/// What git keeps once for all worktrees, or what belongs to one working tree's files.
const NOT_LINKED: [&str; 17] = [
    "HEAD",
    "branches",
    "commondir",
    "config",
    "config.worktree",
    "description",
    "gitdir",
    "hooks",
    "index",
    "info",
    "logs",
    "modules",
    "objects",
    "packed-refs",
    "refs",
    "shallow",
    "worktrees",
];
/// Git's other folders. Any further one is a tool's.
const STATE_FOLDERS: [&str; 8] = [
    "fsmonitor--daemon",
    "lfs",
    "rebase-apply",
    "rebase-merge",
    "reftable",
    "remotes",
    "rr-cache",
    "sequencer",
];

/// While this lasts, a copy is like a linked worktree on the repository's own branch: it has the
/// same settings, references, objects and unfinished merge. Only its files and its index are its
/// own.
pub struct TemporaryWorktree {
    top: PathBuf,
}

/// Where a copy's own git folder waits. If the run is killed, the next checkout makes a new one.
fn own_git_dir(top: &Path) -> PathBuf {
    top.with_added_extension("own-git")
}

fn entries_to_link(git_dir: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = files::list(git_dir)?;
    entries.retain(|entry| {
        let name = entry.file_name();
        let bytes = name.as_encoded_bytes();
        !NOT_LINKED.iter().any(|own| name == *own)
            && !bytes.ends_with(b".lock")
            && !bytes.starts_with(b"sharedindex.")
    });
    Ok(entries)
}

/// On a file system without links, hooks still get the branch and the settings. A tool that needs
/// the entry after all says so in its own error.
fn link_if_possible(target: &Path, link: &Path) {
    if let Err(error) = files::link_to_existing(target, link) {
        debug!("going on without the link {}: {error}", link.display());
    }
}

impl Repo {
    /// `top` is a copy that `check_out` has made.
    pub fn attach_worktree(&self, top: &Path) -> io::Result<TemporaryWorktree> {
        let git_dir = top.join(".git");
        let own = own_git_dir(top);
        files::remove(&own)?;
        files::rename(&git_dir, &own).at("move", &git_dir)?;

        // From here on, an error puts the copy's own git folder back.
        let worktree = TemporaryWorktree {
            top: top.to_owned(),
        };
        files::create_dir_all(&git_dir)?;

        for (folder, name) in [(&self.git_dir, "HEAD"), (&own, "index")] {
            let from = folder.join(name);
            fs::copy(&from, git_dir.join(name)).at("copy", &from)?;
        }

        for (name, folder) in [("commondir", &self.common_dir), ("gitdir", &git_dir)] {
            let file = git_dir.join(name);
            fs::write(&file, files::slashed(folder) + "\n").at("write", &file)?;
        }

        link_if_possible(&own.join("modules"), &git_dir.join("modules"));
        for entry in entries_to_link(&self.git_dir)? {
            link_if_possible(&entry.path(), &git_dir.join(entry.file_name()));
        }
        Ok(worktree)
    }

    /// A filter such as git-crypt keeps its key in a folder of its own, in the git folder.
    pub(super) fn link_folders_of_filters(&self, copys_git_dir: &Path) -> io::Result<()> {
        let mut entries = entries_to_link(&self.git_dir)?;
        entries.extend(entries_to_link(&self.common_dir)?);

        for entry in entries {
            let link = copys_git_dir.join(entry.file_name());
            let is_gits = STATE_FOLDERS.iter().any(|name| entry.file_name() == *name);
            if entry.path().is_dir() && !is_gits && !link.exists() {
                files::remove(&link)?;
                link_if_possible(&entry.path(), &link);
            }
        }
        Ok(())
    }
}

impl Drop for TemporaryWorktree {
    fn drop(&mut self) {
        let git_dir = self.top.join(".git");
        let own = own_git_dir(&self.top);

        // The next checkout makes a new git folder if this fails.
        if let Err(error) = files::remove(&git_dir).and_then(|()| files::rename(&own, &git_dir)) {
            debug!("{} is not put back: {error}", git_dir.display());
        }
    }
}
