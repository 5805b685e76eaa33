//! Git. Whether libgit2 or the git program reads a repository is decided once, when it is opened.
//!
//! The working tree and the settings always go through the program if it is there, since libgit2 runs no
//! filters, knows no sparse checkout and does not see `git -c`.
//!
//! Object ids are hex text, so that SHA-256 repositories need no second type. Paths are bytes from
//! the top of the working tree, with `/`.

mod checkout;
mod entry;
mod folders;
mod index_file;
mod library;
mod links;
mod patch;
mod program;
mod reader;
mod settings;
mod shared;
mod staging;
mod tags;
mod working_tree;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

pub use self::entry::{Entry, LINK, SUBMODULE};
pub use self::folders::borrowed_folders;
pub use self::folders::{common_dir_of, top_of};
pub use self::index_file::Index;
use self::library::Library;
pub use self::patch::{exact_patch, patch};
use self::program::Program;
use self::reader::{ObjectKind, Reader};
pub use self::shared::SharedCopy;
pub use self::staging::{IndexChanges, merge};
pub use self::working_tree::{tracked, tracked_from};
use super::env::Env;
use super::process::{Command, Owner};
use super::{Os, files};

/// The settings that make a repository a partial clone.
const PROMISORS: &str = r"^(remote\..*\.promisor|extensions\.partialclone)$";

pub struct Repo {
    /// The top of the working tree.
    pub top: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
    /// The temporary index of `git commit -a`, inside its hooks.
    pub index_file: Option<PathBuf>,
    backend: Backend,
    env: Env,
    owner: Owner,
}

enum Backend {
    /// The usual one: libgit2 reads, and the program does the rest.
    Both(Library, Program),
    /// For what libgit2 cannot read whole: reftable, SHA-256, a partial clone, a split or sparse index.
    Program(Program),
    /// On a host without git.
    Library(Library),
}

pub struct NewCommits {
    pub count: usize,
    /// The known commits that they grow from. Empty when one of them has no parent.
    pub bases: Vec<String>,
}

fn needs_program(top: &Path) -> io::Error {
    io::Error::other(format!(
        "the repository {} needs the git program, which is not on PATH",
        files::slashed(top)
    ))
}

fn may_have_special_index(git_dir: &Path) -> bool {
    let mut entries = std::fs::read_dir(git_dir).into_iter().flatten().flatten();
    git_dir.join("info/sparse-checkout").exists()
        || entries.any(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(b"sharedindex.")
        })
}

impl Repo {
    /// The repository whose working tree holds `dir`. `owner` answers for the git processes.
    pub fn discover(dir: &Path, env: &Env, owner: &Owner) -> io::Result<Option<Repo>> {
        top_of(dir)
            .map(|top| Repo::open(top, folders::git_dir_of(top), env, owner))
            .transpose()
    }

    fn open(top: &Path, git_dir: PathBuf, env: &Env, owner: &Owner) -> io::Result<Repo> {
        let handed = std::env::var_os("GIT_INDEX_FILE")
            .and_then(|file| files::canonical(Path::new(&file)).ok());
        let index_file =
            handed.filter(|file| file.parent() == Some(&git_dir) && !file.ends_with("index"));
        let mut command = Command::find("git", top, env).ok();
        if let Some(command) = &mut command {
            if let Some(file) = &index_file {
                command.env.set("GIT_INDEX_FILE", file);
            }
            if top == git_dir {
                // A submodule's kept data still names a working tree, which may be gone.
                command.env.set("GIT_DIR", &git_dir);
                command.env.set("GIT_WORK_TREE", &git_dir);
            }
        }

        let backend = match (
            Library::open(top),
            command.map(|command| Program::new(command, owner)),
        ) {
            (Some(library), Some(program))
                if library.is_partial_clone() || may_have_special_index(&git_dir) =>
            {
                Backend::Program(program)
            }
            (Some(library), Some(program)) => Backend::Both(library, program),
            (Some(library), None) => Backend::Library(library),
            (None, Some(program)) => {
                // If something is wrong, such as `safe.directory`, git says so in its own words.
                program.run(&["rev-parse", "--git-dir"])?;
                Backend::Program(program)
            }
            (None, None) => return Err(needs_program(top)),
        };

        let top = top.to_owned();
        let common_dir = folders::shared_by(&git_dir);
        Ok(Repo {
            top,
            git_dir,
            common_dir,
            index_file,
            backend,
            env: env.clone(),
            owner: owner.clone(),
        })
    }

    fn reader(&self) -> &dyn Reader {
        match &self.backend {
            Backend::Both(library, _) | Backend::Library(library) => library,
            Backend::Program(program) => program,
        }
    }

    fn program(&self) -> io::Result<&Program> {
        match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => Ok(program),
            Backend::Library(_) => Err(needs_program(&self.top)),
        }
    }

    /// What paths from the top start with when they lie in `dir`: nothing, or a name and a `/`.
    pub fn prefix(&self, dir: &Path) -> String {
        let inside = files::slashed(dir.strip_prefix(&self.top).unwrap_or(Path::new("")));
        if inside.is_empty() {
            inside
        } else {
            inside + "/"
        }
    }

    /// A value from git's config.
    pub fn setting(&self, key: &str) -> io::Result<Option<String>> {
        match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => program.setting(key),
            Backend::Library(library) => library.setting(key),
        }
    }

    /// Whether the working tree's modes mean anything. Where they do not, the index's count.
    pub fn trusts_modes(&self) -> bool {
        Os::HERE == Os::Linux && self.reader().is_on("core.filemode")
    }

    /// Whether git checks a link out as a link.
    pub fn has_links(&self) -> bool {
        self.reader().is_on("core.symlinks")
    }

    pub fn hooks_dir(&self) -> io::Result<PathBuf> {
        match self.setting("core.hooksPath")? {
            Some(path) => Ok(files::normalize(
                &self.top.join(self.env.expand_home(path.as_ref())),
            )),
            None => Ok(self.common_dir.join("hooks")),
        }
    }

    /// The commit that a revision names, through any tag. `None` if there is none.
    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        match &self.backend {
            // libgit2 knows only some of the forms with `@`.
            Backend::Both(_, program) if revision.contains('@') => {
                program.peel(revision, ObjectKind::Commit)
            }
            _ => self.reader().peel(revision, ObjectKind::Commit),
        }
    }

    pub fn tree_of(&self, commit: &str) -> io::Result<String> {
        let tree = self.reader().peel(commit, ObjectKind::Tree)?;
        tree.ok_or_else(|| io::Error::other(format!("the commit {commit} has no tree here")))
    }

    /// The content of an object id, or of `<tree>:<path>`.
    pub fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.reader().blob(name)
    }

    /// The branch that is checked out, even before its first commit.
    pub fn branch(&self) -> io::Result<Option<String>> {
        Ok(self
            .reader()
            .symbolic_target("HEAD")?
            .and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    /// Of the tags on a commit, the highest version.
    pub fn tag_at(&self, commit: &str) -> io::Result<Option<String>> {
        Ok(tags::highest(self.reader().tags_at(commit)?))
    }

    /// `None` when there is none here, as in a shallow clone.
    pub fn merge_base(&self, one: &str, other: &str) -> io::Result<Option<String>> {
        self.reader().merge_base(one, other)
    }

    /// What `commit` adds to the `known` commits and to a remote's tracking branches.
    pub fn new_commits(
        &self,
        commit: &str,
        known: &[String],
        remote: &str,
    ) -> io::Result<NewCommits> {
        let commits =
            self.reader()
                .commits_beyond(commit, known, &format!("refs/remotes/{remote}/*"))?;
        if commits.iter().any(|commit| commit.parents.is_empty()) {
            return Ok(NewCommits {
                count: commits.len(),
                bases: Vec::new(),
            });
        }

        let new: HashSet<&String> = commits.iter().map(|commit| &commit.id).collect();
        let parents = commits.iter().flat_map(|commit| &commit.parents);
        let bases: BTreeSet<&String> = parents.filter(|parent| !new.contains(parent)).collect();
        Ok(NewCommits {
            count: commits.len(),
            bases: bases.into_iter().cloned().collect(),
        })
    }

    /// Whether `commit` is `ancestor`, or descends from it.
    pub fn descends_from(&self, commit: &str, ancestor: &str) -> io::Result<bool> {
        Ok(self.merge_base(commit, ancestor)?.as_deref() == Some(ancestor))
    }

    /// The branch that a clone of the remote would check out, if this repository knows it.
    pub fn default_branch_of(&self, remote: &str) -> io::Result<Option<String>> {
        let prefix = format!("refs/remotes/{remote}/");
        let target = self.reader().symbolic_target(&format!("{prefix}HEAD"))?;
        Ok(target.and_then(|name| name.strip_prefix(&prefix).map(str::to_owned)))
    }

    /// The first line of a commit's message.
    pub fn subject(&self, commit: &str) -> String {
        self.reader().subject(commit).unwrap_or_default()
    }

    /// Whether a merge or a rebase has stopped for the user.
    pub fn is_merging(&self) -> bool {
        let has = |name: &str| self.git_dir.join(name).exists();
        has("MERGE_MSG")
            && ["MERGE_HEAD", "rebase-apply", "rebase-merge"]
                .into_iter()
                .any(has)
    }
}
