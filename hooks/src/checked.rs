//! What a run checks: which files, and for which git hook.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use gates::config::HookKind;
use gates::host::git::Repo;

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

    /// The files that a commit of the index would change.
    pub fn staged(repo: &Repo) -> io::Result<Checked> {
        let files = repo.staged_since(repo.resolve("HEAD")?.as_deref(), &repo.index()?)?;
        Ok(Checked { files: Some(files.into_iter().collect()), ..Checked::default() })
    }
}
