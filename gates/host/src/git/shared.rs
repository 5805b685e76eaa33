//! Letting git in a copy see what it would in the repository itself.

use std::io;
use std::path::{Path, PathBuf};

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

/// While this lasts, a copy is like a linked worktree on the repository's own branch: it has the same settings,
/// references, objects and unfinished merge. Only its files and its index are its own.
pub struct SharedCopy {
    top: PathBuf,
}

/// Where a copy's own git folder waits. If the run is killed, the next checkout makes a new one.
fn own_git_dir(top: &Path) -> PathBuf {
    top.with_added_extension("own-git")
}

fn entries_to_link(git_dir: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
    let mut entries = files::list(git_dir)?;
    entries.retain(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !NOT_LINKED.contains(&name.as_str())
            && !name.ends_with(".lock")
            && !name.starts_with("sharedindex.")
    });
    Ok(entries)
}

impl Repo {
    /// `top` is a copy that `check_out` has made.
    pub fn share_with(&self, top: &Path) -> io::Result<SharedCopy> {
        let git_dir = top.join(".git");
        let own = own_git_dir(top);
        files::remove(&own)?;
        files::rename(&git_dir, &own).at("move", &git_dir)?;
        let shared = SharedCopy {
            top: top.to_owned(),
        };
        files::create_dir_all(&git_dir)?;
        for (from, name) in [(&self.git_dir, "HEAD"), (&own, "index")] {
            std::fs::copy(from.join(name), git_dir.join(name)).at("copy", &from.join(name))?;
        }

        for (name, path) in [("commondir", &self.common_dir), ("gitdir", &git_dir)] {
            std::fs::write(git_dir.join(name), files::slashed(path) + "\n")
                .at("write", &git_dir.join(name))?;
        }

        // A file system without links still gives hooks the branch and the settings.
        let _ = files::link_to_existing(&own.join("modules"), &git_dir.join("modules"));
        for entry in entries_to_link(&self.git_dir)? {
            let _ = files::link_to_existing(&entry.path(), &git_dir.join(entry.file_name()));
        }
        Ok(shared)
    }

    /// A filter such as git-crypt keeps its key in a folder of its own, in the git folder.
    pub(super) fn link_folders_of_filters(&self, copys_git_dir: &Path) -> io::Result<()> {
        for entry in entries_to_link(&self.git_dir)?
            .into_iter()
            .chain(entries_to_link(&self.common_dir)?)
        {
            let link = copys_git_dir.join(entry.file_name());
            let is_gits = STATE_FOLDERS.iter().any(|name| entry.file_name() == *name);
            if entry.path().is_dir() && !is_gits && !link.exists() {
                files::remove(&link)?;
                // If the filter needs it after all, its own error says so.
                let _ = files::link_to_existing(&entry.path(), &link);
            }
        }
        Ok(())
    }
}

impl Drop for SharedCopy {
    fn drop(&mut self) {
        let git_dir = self.top.join(".git");
        let _ =
            files::remove(&git_dir).and_then(|()| files::rename(&own_git_dir(&self.top), &git_dir));
    }
}
