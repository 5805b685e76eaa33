//! The digests of the parts of git's state.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::{RelPath, hash};

use super::Part;
use crate::listing::{ABSENT, FileDigests};

/// What git would tell a gate.
pub struct GitState {
    root: PathBuf,
    commit: Option<String>,
}

impl GitState {
    /// In `root`, as that is at the time of asking.
    pub fn of_checkout(root: &Path) -> GitState {
        GitState {
            root: root.to_owned(),
            commit: None,
        }
    }

    /// In a snapshot of a commit of the repository at `checkout`: on no branch, and with no file
    /// changed. `commit` is a full id.
    pub fn of_commit(checkout: &Path, commit: &str) -> GitState {
        GitState {
            root: checkout.to_owned(),
            commit: Some(commit.to_owned()),
        }
    }

    pub(crate) fn digests_of(
        &self,
        names: &[&String],
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        let owner = Owner::standalone().with_token(cancel.clone());
        let repo = Repo::discover(&self.root, &Env::inherited(), &owner)?;

        let mut digests = FileDigests::new();
        for &name in names {
            let digest = match (&repo, Part::named(name)) {
                // With a letter in front, it cannot be taken for the digest of a folder.
                (Some(repo), Some(part)) => format!("g{}", hash::of_texts(self.lines(repo, part)?)),
                _ => ABSENT.to_owned(),
            };
            digests.insert(name.clone(), digest);
        }
        Ok(digests)
    }

    fn lines(&self, repo: &Repo, part: Part) -> io::Result<BTreeSet<String>> {
        Ok(match (part, &self.commit) {
            (Part::Tags, _) => references(repo, " refs/tags/")?,
            (Part::RemoteBranches, _) => references(repo, " refs/remotes/")?,

            (Part::Head, Some(commit)) => BTreeSet::from([commit.clone()]),
            (Part::Branch | Part::Dirty | Part::Edits | Part::Untracked, Some(_)) => {
                BTreeSet::new()
            }

            (Part::Head, None) => BTreeSet::from_iter(repo.resolve("HEAD")?),
            (Part::Branch, None) => BTreeSet::from_iter(repo.branch()?),
            (Part::Dirty, None) if edits(repo)?.is_empty() => BTreeSet::new(),
            (Part::Dirty, None) => BTreeSet::from(["dirty".to_owned()]),
            (Part::Edits, None) => edits(repo)?,
            (Part::Untracked, None) => repo.unstaged()?.iter().map(RelPath::to_string).collect(),
        })
    }
}

fn references(repo: &Repo, kind: &str) -> io::Result<BTreeSet<String>> {
    let all = repo.references()?;

    // Only one of the two backends lists a remote's HEAD, which repeats one of its branches.
    let wanted = all
        .lines()
        .filter(|line| line.contains(kind) && !line.ends_with("/HEAD"));
    Ok(wanted.map(str::to_owned).collect())
}

/// The tracked files that differ from HEAD, in the index or in the working tree.
fn edits(repo: &Repo) -> io::Result<BTreeSet<String>> {
    let head = repo.resolve("HEAD")?;
    let index = repo.whole_index()?;

    let mut edits = BTreeSet::new();
    edits.extend(repo.edited()?.iter().map(|path| format!("edited {path}")));
    for path in repo.staged_since(head.as_deref(), &index)?.keys() {
        edits.insert(format!("staged {path}"));
    }

    if let Some(head) = &head {
        let mut removed = repo.tree_by_path(head)?;
        for entry in repo.index()? {
            removed.remove(&entry.path);
        }
        edits.extend(removed.keys().map(|path| format!("removed {path}")));
    }
    Ok(edits)
}
