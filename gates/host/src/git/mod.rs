//! Git. Whether libgit2 or the git program reads a repository is decided once, when it is opened.
//!
//! The working tree and the settings always go through the program if it is there, since libgit2
//! runs no filters, knows no sparse checkout and does not see `git -c`.
//!
//! Object ids are hex text, so that SHA-256 repositories need no second type. Each [`RelPath`] is
//! from the top of the working tree.

mod checkout;
mod entry;
mod error;
mod excludes;
mod folders;
mod index_file;
mod library;
mod line_ends;
mod links;
mod patch;
mod portable;
mod program;
mod reader;
mod settings;
mod staging;
mod submodules;
mod tags;
mod working_tree;
mod worktree;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use tracing::debug;

pub use self::entry::{Entry, LINK, SUBMODULE, Seen};
use self::error::GitError;
pub(crate) use self::excludes::excludes_file;
pub use self::folders::{borrowed_folders, common_dir_of, top_of, top_or_itself};
pub use self::index_file::Index;
use self::library::Library;
pub use self::patch::{exact_patch, merge, patch};
pub use self::portable::adopt_index;
use self::program::Program;
pub use self::reader::Untracked;
use self::reader::{ObjectKind, Reader};
pub use self::staging::IndexChanges;
pub use self::working_tree::{tracked, tracked_from};
pub use self::worktree::TemporaryWorktree;
use crate::env::Env;
use crate::process::{Command, Owner};
use crate::{Os, RelPath, files, walk};

/// The settings that make a repository a partial clone.
const PROMISORS: &str = r"^(remote\..*\.promisor|extensions\.partialclone)$";

/// An open repository with a working tree.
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
    /// For what libgit2 cannot read whole: reftable, SHA-256, a partial clone, and a split or
    /// sparse index.
    Program(Program),
    /// On a host without git.
    Library(Library),
}

/// The commits that a push would add to a remote.
pub struct NewCommits {
    pub count: usize,
    /// The known commits that they grow from. Empty when one of them has no parent.
    pub bases: Vec<String>,
}

impl Backend {
    fn choose(top: &Path, git_dir: &Path, program: Option<Program>) -> io::Result<Backend> {
        let shown = top.display();
        match (Library::open(top), program) {
            (Some(library), Some(program)) if library.is_partial_clone() => {
                debug!("the git program reads {shown}, since that is a partial clone");
                Ok(Backend::Program(program))
            }
            (Some(_), Some(program)) if may_have_special_index(git_dir) => {
                debug!("the git program reads {shown}, since its index may be split or sparse");
                Ok(Backend::Program(program))
            }
            (Some(library), Some(program)) => {
                debug!("libgit2 reads {shown}, and the git program does the rest");
                Ok(Backend::Both(library, program))
            }
            (Some(library), None) => {
                debug!("libgit2 alone works on {shown}, since there is no git program");
                Ok(Backend::Library(library))
            }
            (None, Some(program)) => {
                debug!("the git program reads {shown}, since libgit2 cannot open it");

                // If something is wrong, such as `safe.directory`, git says so in its own words.
                program.run(&["rev-parse", "--git-dir"])?;
                Ok(Backend::Program(program))
            }
            (None, None) => Err(needs_program(top)),
        }
    }
}

fn needs_program(top: &Path) -> io::Error {
    GitError::NeedsProgram {
        top: top.to_owned(),
    }
    .into()
}

fn may_have_special_index(git_dir: &Path) -> bool {
    if git_dir.join("info/sparse-checkout").exists() {
        return true;
    }

    walk::read(git_dir).is_ok_and(|entries| {
        entries
            .iter()
            .any(|entry| entry.name.as_encoded_bytes().starts_with(b"sharedindex."))
    })
}

/// The index that `git commit -a` hands to its hooks, if this process runs in one of those hooks.
fn temporary_index(git_dir: &Path) -> Option<PathBuf> {
    let named = std::env::var_os("GIT_INDEX_FILE")?;
    let file = files::canonical(Path::new(&named)).ok()?;

    let is_temporary = file.parent() == Some(git_dir) && !file.ends_with("index");
    is_temporary.then_some(file)
}

/// The git program with the variables that point it at this repository. `None` without one.
fn find_git(top: &Path, git_dir: &Path, index_file: Option<&Path>, env: &Env) -> Option<Command> {
    let mut command = Command::find("git", top, env).ok()?;
    if let Some(file) = index_file {
        command.env.set("GIT_INDEX_FILE", file);
    }

    // A submodule's kept data still names a working tree, which may be gone.
    if top == git_dir {
        command.env.set("GIT_DIR", git_dir);
        command.env.set("GIT_WORK_TREE", git_dir);
    }
    Some(command)
}

impl Repo {
    /// The repository whose working tree holds `dir`. `owner` owns the git processes.
    pub fn discover(dir: &Path, env: &Env, owner: &Owner) -> io::Result<Option<Repo>> {
        let Some(top) = top_of(dir) else {
            debug!("{} lies in no git repository", dir.display());
            return Ok(None);
        };
        Repo::open(top, folders::git_dir_of(top), env, owner).map(Some)
    }

    fn open(top: &Path, git_dir: PathBuf, env: &Env, owner: &Owner) -> io::Result<Repo> {
        let index_file = temporary_index(&git_dir);
        let command = find_git(top, &git_dir, index_file.as_deref(), env);
        let program = command.map(|command| Program::new(command, owner));

        Ok(Repo {
            top: top.to_owned(),
            backend: Backend::choose(top, &git_dir, program)?,
            common_dir: folders::common_dir_behind(&git_dir),
            git_dir,
            index_file,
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

    /// Whether the git program is there. Without it, nothing can be staged.
    pub fn has_program(&self) -> bool {
        !matches!(self.backend, Backend::Library(_))
    }

    /// A folder of the working tree, from the top. A folder outside counts as the top.
    pub fn path_of(&self, dir: &Path) -> RelPath {
        match dir.strip_prefix(&self.top) {
            Ok(inside) => RelPath::from(inside),
            Err(_) => RelPath::default(),
        }
    }

    /// As `path_of`, to put in front of a name in a message or a key: empty, or ending in `/`.
    pub fn prefix(&self, dir: &Path) -> String {
        self.path_of(dir).join("").to_string()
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

    /// The folder in which git looks for hooks.
    pub fn hooks_dir(&self) -> io::Result<PathBuf> {
        let Some(configured) = self.setting("core.hooksPath")? else {
            return Ok(self.common_dir.join("hooks"));
        };

        let expanded = self.env.expand_home(configured.as_ref());
        Ok(files::normalize(&self.top.join(expanded)))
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

    /// The id of a commit's tree.
    pub fn tree_of(&self, commit: &str) -> io::Result<String> {
        match self.reader().peel(commit, ObjectKind::Tree)? {
            Some(tree) => Ok(tree),
            None => Err(GitError::NoTree {
                commit: commit.to_owned(),
            }
            .into()),
        }
    }

    /// The content of an object id, or of `<tree>:<path>`.
    pub fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.reader().blob(name)
    }

    /// The branch that is checked out, even before its first commit.
    pub fn branch(&self) -> io::Result<Option<String>> {
        self.target_below("HEAD", "refs/heads/")
    }

    /// What a symbolic reference points at, less `prefix`. `None` if it points elsewhere.
    fn target_below(&self, reference: &str, prefix: &str) -> io::Result<Option<String>> {
        let Some(target) = self.reader().symbolic_target(reference)? else {
            return Ok(None);
        };
        Ok(target.strip_prefix(prefix).map(str::to_owned))
    }

    /// Of the tags on a commit, the highest version.
    pub fn tag_at(&self, commit: &str) -> io::Result<Option<String>> {
        Ok(tags::highest(self.reader().tags_at(commit)?))
    }

    /// The tags and the remote-tracking branches, in the format of `packed-refs`.
    pub fn references(&self) -> io::Result<String> {
        self.reader().references()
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
        let tracking_branches = format!("refs/remotes/{remote}/*");
        let commits = self
            .reader()
            .commits_beyond(commit, known, &tracking_branches)?;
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
        self.target_below(&format!("{prefix}HEAD"), &prefix)
    }

    /// The first line of a commit's message, for a note to the user. Empty if it cannot be read.
    pub fn subject(&self, commit: &str) -> String {
        self.reader().subject(commit).unwrap_or_else(|error| {
            debug!("the subject of {commit} is left out: {error}");
            String::new()
        })
    }

    /// Whether a merge or a rebase has stopped for the user.
    pub fn is_merging(&self) -> bool {
        const MARKERS: [&str; 3] = ["MERGE_HEAD", "rebase-apply", "rebase-merge"];

        self.git_dir.join("MERGE_MSG").exists()
            && MARKERS.iter().any(|name| self.git_dir.join(name).exists())
    }
}
