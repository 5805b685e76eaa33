//! What a run checks: which files, and for which git hook.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use gates::config::HookKind;
use gates::host::git::Repo;
use gates::host::hash::{self, Digest};

#[derive(Default)]
pub struct Checked {
    /// Paths from the repository's top. `None` is all files.
    pub files: Option<HashSet<Vec<u8>>>,
    /// The commits that `files` differ from. A file that none of them has counts as added.
    pub bases: Vec<String>,
    pub hook: Option<HookKind>,
    pub message_file: Option<PathBuf>,
    /// Set in a snapshot, whose own HEAD is detached.
    pub origin_state: Option<OriginState>,
    /// `PRE_COMMIT_*` variables for the hooks.
    pub variables: Vec<(String, String)>,
}

/// The state of the user's checkout.
#[derive(Default)]
pub struct OriginState {
    /// The branch that a commit would go to.
    pub branch: Option<String>,
    pub is_merging: bool,
}

impl Checked {
    /// The files that differ from any of `bases`: in `commit`, or else in the index and the working tree.
    pub fn since(repo: &Repo, bases: Vec<String>, commit: Option<&str>) -> io::Result<Checked> {
        let entries = match commit {
            Some(commit) => repo.tree_entries(commit)?,
            None => repo.index()?,
        };
        let mut files = HashSet::new();
        for base in &bases {
            files.extend(repo.staged_since(Some(base), &entries)?);
        }
        if commit.is_none() {
            files.extend(repo.unstaged()?);
        }
        let from = bases.first().cloned().unwrap_or_default();
        let to = commit.unwrap_or("HEAD").to_owned();
        let names = [
            ("PRE_COMMIT_FROM_REF", &from),
            ("PRE_COMMIT_ORIGIN", &from),
            ("PRE_COMMIT_TO_REF", &to),
            ("PRE_COMMIT_SOURCE", &to),
        ];
        let variables = names.map(|(name, value)| (name.to_owned(), value.clone())).to_vec();
        Ok(Checked { files: Some(files), bases, variables, ..Checked::default() })
    }

    /// Stands for all that hooks go by, apart from the content of the working tree.
    pub fn digest(&self, repo: Option<&Repo>) -> io::Result<Digest> {
        let mut files: Vec<&Vec<u8>> = self.files.iter().flatten().collect();
        files.sort();
        let message = self.message_file.as_ref().map(std::fs::read).transpose()?;
        let origin = self.origin_state.as_ref().map(|origin| (&origin.branch, origin.is_merging));
        let mut text =
            format!("{:?}", (self.files.is_some(), files, &self.bases, self.hook.map(HookKind::name), message, origin));
        if let Some(repo) = repo {
            text += &format!("{:?}", (repo.branch()?, repo.is_merging(), repo.resolve("HEAD")?));
            for entry in repo.index()? {
                text += &format!("{:o} {} {}\0", entry.mode, entry.id(), String::from_utf8_lossy(&entry.path));
            }
        }
        Ok(hash::digest(text.as_bytes()))
    }

    /// The files that a commit of the index would change.
    pub fn staged(repo: &Repo) -> io::Result<Checked> {
        let files = repo.staged_since(repo.resolve("HEAD")?.as_deref(), &repo.index()?)?;
        Ok(Checked { files: Some(files.into_iter().collect()), ..Checked::default() })
    }
}
