//! What a run checks: which files, and for which git hook.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;

use gates_config::HookKind;
use gates_host::RelPath;
use gates_host::files::At;
use gates_host::git::{Index, Repo};
use gates_host::hash::{self, Digest};
use gates_host::stamp::KnownStamps;

use crate::Stage;

/// The files that hooks are given.
#[derive(Clone, Default)]
pub enum Files {
    #[default]
    All,
    /// Paths from the repository's top.
    Changed(HashSet<RelPath>),
    /// Absolute paths of files, tracked or not, and of folders.
    Named(Vec<PathBuf>),
    /// A commit's message, which hooks may edit.
    Message(PathBuf),
}

/// All that a `pre-commit` step is told about the run.
#[derive(Default)]
pub struct HookInput {
    pub files: Files,
    /// The commits that `files` differ from. A file that none of them has counts as added.
    pub bases: Vec<String>,
    pub hook: Option<HookKind>,
    /// What a hook changes and stages is going to be committed, so it does not fail for that.
    pub accepts_staged_fixes: bool,
    /// Only this stage's hooks, in place of those that `hook` asks for.
    pub stage: Option<Stage>,
    /// Only the hooks with these ids or aliases, if there are any.
    pub named_hooks: Vec<String>,
    /// `PRE_COMMIT_*` variables for the hooks.
    pub variables: Vec<(String, String)>,
    /// A pass of this run will stand only for pushes to the same destination.
    pub is_for_one_destination: bool,
    /// Remembers only in a run that has no steps but hooks.
    pub known_stamps: KnownStamps,
}

impl HookInput {
    /// The files that differ from any of `bases`: in `commit`, or else in the index and the working
    /// tree.
    pub fn since(repo: &Repo, bases: Vec<String>, commit: Option<&str>) -> io::Result<HookInput> {
        let entries = match commit {
            Some(commit) => repo.tree_entries(commit)?.into(),
            None => repo.whole_index()?,
        };

        let mut files = HashSet::new();
        for base in &bases {
            files.extend(repo.staged_since(Some(base), &entries)?.into_keys());
        }
        if commit.is_none() {
            files.extend(repo.unstaged()?);
        }

        let mut hook_input = HookInput {
            files: Files::Changed(files),
            ..HookInput::default()
        };
        hook_input.set_range(
            bases.first().map_or("", String::as_str),
            commit.unwrap_or("HEAD"),
        );
        hook_input.bases = bases;
        Ok(hook_input)
    }

    /// The files that a commit of the index would change.
    pub fn staged(repo: &Repo, index: &Index) -> io::Result<HookInput> {
        let files = Files::Changed(repo.files_to_commit(index)?);
        Ok(HookInput {
            files,
            accepts_staged_fixes: true,
            ..HookInput::default()
        })
    }

    /// Gives hooks the variable `PRE_COMMIT_<name>`.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables
            .push((format!("PRE_COMMIT_{name}"), value.to_owned()));
    }

    /// Adds the variables that stand for the arguments which git gives a hook.
    pub fn add_arguments(&mut self, hook: HookKind, arguments: &[String]) {
        // How many arguments have no variable of their own, and the variables of the others.
        let (skipped, names): (usize, &[&str]) = match hook {
            HookKind::PrepareCommitMsg => (1, &["COMMIT_MSG_SOURCE", "COMMIT_OBJECT_NAME"]),
            HookKind::PostCheckout => (2, &["CHECKOUT_TYPE"]),
            HookKind::PostMerge => (0, &["IS_SQUASH_MERGE"]),
            HookKind::PostRewrite => (0, &["REWRITE_COMMAND"]),
            HookKind::PreRebase => (0, &["PRE_REBASE_UPSTREAM", "PRE_REBASE_BRANCH"]),
            HookKind::PrePush => (0, &["REMOTE_NAME", "REMOTE_URL"]),
            HookKind::PreCommit
            | HookKind::PreMergeCommit
            | HookKind::CommitMsg
            | HookKind::PostCommit => return,
        };

        for (name, value) in names.iter().zip(arguments.iter().skip(skipped)) {
            self.set_variable(name, value);
        }
        if let (HookKind::PostCheckout, [from, to, ..]) = (hook, arguments) {
            self.set_range(from, to);
        }
    }

    /// pre-commit has two names for each end of the range, and hooks use both.
    fn set_range(&mut self, from: &str, to: &str) {
        self.set_variable("FROM_REF", from);
        self.set_variable("ORIGIN", from);
        self.set_variable("TO_REF", to);
        self.set_variable("SOURCE", to);
    }

    /// A digest of all that hooks go by, apart from the content of the working tree.
    pub fn digest(&self, repo: Option<&Repo>) -> io::Result<Digest> {
        let variables = self
            .variables
            .iter()
            .flat_map(|(name, value)| [name, value]);
        let mut parts = vec![
            self.files.digest()?,
            hash::of_texts(&self.bases),
            hash::of_texts(self.hook.map(HookKind::name)),
            self.accepts_staged_fixes.to_string(),
            hash::of_texts(variables),
        ];

        if let Some(repo) = repo {
            parts.push(hash::of_texts(repo.branch()?));
            parts.push(repo.is_merging().to_string());
            parts.push(hash::of_texts(repo.resolve("HEAD")?));
            parts.push(digest_of_index(repo)?);
        }

        Ok(hash::digest(hash::of_texts(parts).as_bytes()))
    }
}

impl Files {
    fn digest(&self) -> io::Result<String> {
        let (kind, content) = match self {
            Files::All => ("all", String::new()),
            Files::Changed(paths) => ("changed", hash::of_texts(BTreeSet::from_iter(paths))),
            Files::Named(paths) => {
                let names = paths.iter().map(|path| path.as_os_str().as_encoded_bytes());
                ("named", hash::of_texts(names))
            }
            Files::Message(file) => {
                let message = std::fs::read(file).at("read", file)?;
                ("message", hash::of_texts([message]))
            }
        };

        Ok(hash::of_texts([kind, &content]))
    }
}

fn digest_of_index(repo: &Repo) -> io::Result<String> {
    let mut parts = Vec::new();
    for entry in repo.index()? {
        parts.push(entry.mode.to_le_bytes().to_vec());
        parts.push(entry.id().into_bytes());
        parts.push(entry.path.as_bytes().to_vec());
    }
    Ok(hash::of_texts(parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of_changed(names: &[&str]) -> Digest {
        let files = Files::Changed(names.iter().map(|&name| RelPath::from(name)).collect());
        HookInput {
            files,
            ..HookInput::default()
        }
        .digest(None)
        .unwrap()
    }

    #[test]
    fn the_digest_tells_sets_of_files_apart_and_ignores_their_order() {
        assert_eq!(
            digest_of_changed(&["a", "b"]),
            digest_of_changed(&["b", "a"])
        );
        assert_ne!(digest_of_changed(&["a", "b"]), digest_of_changed(&["ab"]));
        assert_ne!(
            digest_of_changed(&[]),
            HookInput::default().digest(None).unwrap()
        );
    }
}
