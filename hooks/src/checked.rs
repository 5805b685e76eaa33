//! What a run checks: which files, and for which git hook.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use gates_config::HookKind;
use gates_host::RelPath;
use gates_host::git::{Index, Repo};
use gates_host::hash::{self, Digest};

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

#[derive(Default)]
pub struct Checked {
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
}

impl Checked {
    /// The files that differ from any of `bases`: in `commit`, or else in the index and the working tree.
    pub fn since(repo: &Repo, bases: Vec<String>, commit: Option<&str>) -> io::Result<Checked> {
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

        let variables = range_variables(
            bases.first().map_or("", String::as_str),
            commit.unwrap_or("HEAD"),
        );
        Ok(Checked {
            files: Files::Changed(files),
            bases,
            variables,
            ..Checked::default()
        })
    }

    /// The files that a commit of the index would change.
    pub fn staged(repo: &Repo, index: &Index) -> io::Result<Checked> {
        let files = Files::Changed(repo.files_to_commit(index)?);
        Ok(Checked {
            files,
            accepts_staged_fixes: true,
            ..Checked::default()
        })
    }

    /// Adds the variables that stand for the arguments which git gives a hook.
    pub fn add_arguments(&mut self, hook: HookKind, arguments: &[String]) {
        let names: &[&str] = match hook {
            HookKind::PrepareCommitMsg => &["", "COMMIT_MSG_SOURCE", "COMMIT_OBJECT_NAME"],
            HookKind::PostCheckout => &["", "", "CHECKOUT_TYPE"],
            HookKind::PostMerge => &["IS_SQUASH_MERGE"],
            HookKind::PostRewrite => &["REWRITE_COMMAND"],
            HookKind::PreRebase => &["PRE_REBASE_UPSTREAM", "PRE_REBASE_BRANCH"],
            HookKind::PrePush => &["REMOTE_NAME", "REMOTE_URL"],
            HookKind::PreCommit
            | HookKind::PreMergeCommit
            | HookKind::CommitMsg
            | HookKind::PostCommit => &[],
        };

        for (name, value) in names
            .iter()
            .zip(arguments)
            .filter(|(name, _)| !name.is_empty())
        {
            self.variables
                .push((format!("PRE_COMMIT_{name}"), value.clone()));
        }

        if let (HookKind::PostCheckout, [from, to, ..]) = (hook, arguments) {
            self.variables.extend(range_variables(from, to));
        }
    }

    /// Stands for all that hooks go by, apart from the content of the working tree.
    pub fn digest(&self, repo: Option<&Repo>) -> io::Result<Digest> {
        let files = match &self.files {
            Files::All => "all".to_owned(),
            Files::Changed(paths) => {
                let sorted =
                    std::collections::BTreeSet::from_iter(paths.iter().map(RelPath::as_bytes));
                format!("{sorted:?}")
            }
            Files::Named(paths) => format!("{paths:?}"),
            Files::Message(file) => format!("message {:?}", std::fs::read(file)?),
        };

        let mut text = format!(
            "{:?}",
            (
                files,
                &self.bases,
                self.hook,
                self.accepts_staged_fixes,
                &self.variables
            )
        );
        if let Some(repo) = repo {
            text += &format!(
                "{:?}",
                (repo.branch()?, repo.is_merging(), repo.resolve("HEAD")?)
            );
            for entry in repo.index()? {
                text += &format!("{:o} {} {}\0", entry.mode, entry.id(), entry.path);
            }
        }

        Ok(hash::digest(text.as_bytes()))
    }
}

/// Each end has an older name too.
fn range_variables(from: &str, to: &str) -> Vec<(String, String)> {
    let names = [
        ("FROM_REF", from),
        ("ORIGIN", from),
        ("TO_REF", to),
        ("SOURCE", to),
    ];
    names
        .map(|(name, value)| (format!("PRE_COMMIT_{name}"), value.to_owned()))
        .to_vec()
}
