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
mod program;
mod reader;
mod settings;
mod shared;
mod staging;
mod tags;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

pub use self::entry::{Entry, LINK, SUBMODULE};
pub(crate) use self::folders::borrowed_folders;
pub use self::folders::{common_dir_of, top_of};
use self::index_file::FolderIds;
pub use self::index_file::Index;
use self::library::Library;
use self::program::Program;
use self::reader::{ObjectKind, Reader, Status};
pub use self::shared::SharedCopy;
pub use self::staging::{IndexChanges, merge};
use super::env::Env;
use super::process::{Command, Owner};
use super::{Os, files, letter_case};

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

/// The entries of a working tree's index. It opens the repository only where it must.
pub fn tracked(top: &Path, env: &Env, owner: &Owner) -> io::Result<Vec<Entry>> {
    match index_file::read(&folders::git_dir_of(top).join("index")) {
        Some(index) => Ok(index.entries),
        None => Repo::open(top, folders::git_dir_of(top), env, owner)?.index(),
    }
}

/// The paths from `root` of all files that git tracks, in submodules too. None outside a repository.
pub fn tracked_from(root: &Path, env: &Env, owner: &Owner) -> io::Result<HashSet<String>> {
    let mut names = HashSet::new();
    let mut tops = Vec::from_iter(top_of(root).map(Path::to_owned));
    while let Some(top) = tops.pop() {
        for entry in tracked(&top, env, owner)? {
            let path = top.join(files::path_from_bytes(&entry.path));
            if entry.mode == SUBMODULE && path.join(".git").exists() {
                tops.push(path);
            } else {
                let mut bases = root.ancestors().enumerate();
                let from_nearest = bases.find_map(|(up, base)| Some((up, path.strip_prefix(base).ok()?)));
                names.extend(from_nearest.map(|(up, inside)| "../".repeat(up) + &files::slashed(inside)));
            }
        }
    }
    Ok(names)
}

fn needs_program(top: &Path) -> io::Error {
    io::Error::other(format!("the repository {} needs the git program, which is not on PATH", files::slashed(top)))
}

fn may_have_special_index(git_dir: &Path) -> bool {
    let mut entries = std::fs::read_dir(git_dir).into_iter().flatten().flatten();
    git_dir.join("info/sparse-checkout").exists()
        || entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"sharedindex."))
}

impl Repo {
    /// The repository whose working tree holds `dir`. `owner` answers for the git processes.
    pub fn discover(dir: &Path, env: &Env, owner: &Owner) -> io::Result<Option<Repo>> {
        top_of(dir).map(|top| Repo::open(top, folders::git_dir_of(top), env, owner)).transpose()
    }

    fn open(top: &Path, git_dir: PathBuf, env: &Env, owner: &Owner) -> io::Result<Repo> {
        let handed = std::env::var_os("GIT_INDEX_FILE").and_then(|file| files::canonical(Path::new(&file)).ok());
        let index_file = handed.filter(|file| file.parent() == Some(&git_dir) && !file.ends_with("index"));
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
        let backend = match (Library::open(top), command.map(|command| Program::new(command, owner))) {
            (Some(library), Some(program)) if library.is_partial_clone() || may_have_special_index(&git_dir) => {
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
        let (top, common_dir) = (top.to_owned(), folders::shared_by(&git_dir));
        Ok(Repo { top, git_dir, common_dir, index_file, backend, env: env.clone(), owner: owner.clone() })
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
        if inside.is_empty() { inside } else { inside + "/" }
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
            Some(path) => Ok(files::normalize(&self.top.join(self.env.expand_home(path.as_ref())))),
            None => Ok(self.common_dir.join("hooks")),
        }
    }

    /// The commit that a revision names, through any tag. `None` if there is none.
    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        match &self.backend {
            // libgit2 knows only some of the forms with `@`.
            Backend::Both(_, program) if revision.contains('@') => program.peel(revision, ObjectKind::Commit),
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
        Ok(self.reader().symbolic_target("HEAD")?.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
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
    pub fn new_commits(&self, commit: &str, known: &[String], remote: &str) -> io::Result<NewCommits> {
        let commits = self.reader().commits_beyond(commit, known, &format!("refs/remotes/{remote}/*"))?;
        if commits.iter().any(|commit| commit.parents.is_empty()) {
            return Ok(NewCommits { count: commits.len(), bases: Vec::new() });
        }
        let new: HashSet<&String> = commits.iter().map(|commit| &commit.id).collect();
        let parents = commits.iter().flat_map(|commit| &commit.parents);
        let bases: BTreeSet<&String> = parents.filter(|parent| !new.contains(parent)).collect();
        Ok(NewCommits { count: commits.len(), bases: bases.into_iter().cloned().collect() })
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
        has("MERGE_MSG") && ["MERGE_HEAD", "rebase-apply", "rebase-merge"].into_iter().any(has)
    }

    pub fn index_path(&self) -> PathBuf {
        self.index_file.clone().unwrap_or_else(|| self.git_dir.join("index"))
    }

    /// One entry for each path, sorted.
    pub fn index(&self) -> io::Result<Vec<Entry>> {
        Ok(self.whole_index()?.entries)
    }

    /// As `index`, with what makes `staged_since` quick.
    pub fn whole_index(&self) -> io::Result<Index> {
        let mut index = match index_file::read(&self.index_path()) {
            Some(index) => index,
            None => self.program()?.index()?.into(),
        };
        index.entries.dedup_by(|a, b| a.path == b.path);
        Ok(index)
    }

    /// Every file, link and submodule of a commit or a tree.
    pub fn tree_entries(&self, id: &str) -> io::Result<Vec<Entry>> {
        Ok(self.reader().list(id, &FolderIds::new())?.entries)
    }

    pub fn tree_by_path(&self, id: &str) -> io::Result<HashMap<Vec<u8>, Entry>> {
        Ok(self.tree_entries(id)?.into_iter().map(|entry| (entry.path.clone(), entry)).collect())
    }

    /// The paths whose content or mode in the working tree is not the index's, and the untracked ones
    /// that are not ignored. An untracked folder counts as one path.
    pub fn unstaged(&self) -> io::Result<Vec<Vec<u8>>> {
        self.status(Status::Everything)
    }

    /// As `unstaged`, without untracked files and submodules.
    pub fn edited(&self) -> io::Result<Vec<Vec<u8>>> {
        self.status(Status::TrackedFiles)
    }

    fn status(&self, what: Status) -> io::Result<Vec<Vec<u8>>> {
        match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => program.unstaged(what),
            Backend::Library(library) => library.unstaged(self.index_file.as_deref(), what),
        }
    }

    /// From the top, those of submodules included.
    pub fn tracked_files(&self) -> io::Result<HashSet<String>> {
        tracked_from(&self.top, &self.env, &self.owner)
    }

    /// Whether the working tree holds exactly the index. When git may not be looking, the answer is no.
    pub fn equals_index(&self, index: &[Entry]) -> io::Result<bool> {
        if index.iter().any(|entry| entry.unwatched || entry.unmerged) || !self.unstaged()?.is_empty() {
            return Ok(false);
        }
        // With core.ignorecase, git does not see that `Src` has become `src`.
        Ok(letter_case::all_match(&self.top, index.iter().map(|entry| files::path_from_bytes(&entry.path))))
    }

    /// Stores the index as a tree, and leaves the index file as it is.
    pub fn staged_tree(&self) -> io::Result<String> {
        // libgit2 would store a file that was added with `git add -N` as an empty one.
        let is_plain = !self.index()?.iter().any(|entry| entry.unmerged);
        match &self.backend {
            Backend::Both(library, _) | Backend::Library(library) if is_plain => {
                library.write_tree(self.index_file.as_deref())
            }
            _ => self.program()?.write_tree(&self.index_path()),
        }
    }

    /// The value of a git attribute for each path: `set`, `unset`, `unspecified` or its text.
    pub fn attribute(&self, name: &str, paths: &[&[u8]]) -> io::Result<Vec<String>> {
        self.reader().attribute(name, paths)
    }

    /// Whether git turns this file's CRLF into LF when it stores it.
    pub fn stores_lf(&self, entry: &Entry) -> io::Result<bool> {
        let value = |name| self.attribute(name, &[&entry.path]).map(|values| values.concat());
        let is_on = |value: String| !["false", "no", "off", "0"].contains(&&*value.to_lowercase());
        let automatic = match value("text")?.as_str() {
            "unset" => return Ok(false),
            "set" => return Ok(true),
            "auto" => true,
            _ if matches!(value("eol")?.as_str(), "lf" | "crlf") => return Ok(true),
            _ => self.setting("core.autocrlf")?.is_some_and(is_on),
        };
        // Left to itself, git keeps the CRLF of a file that it has already stored so.
        Ok(automatic && memchr::memmem::find(&self.blob(&entry.id())?.unwrap_or_default(), b"\r\n").is_none())
    }
}

/// A change to one file, as a patch that `git apply` takes.
pub fn exact_patch(path: &str, before: &[u8], after: &[u8]) -> Vec<u8> {
    patch_with(path, before, after, git2::DiffOptions::new().show_binary(true).id_abbrev(40))
}

fn patch_with(path: &str, before: &[u8], after: &[u8], options: &mut git2::DiffOptions) -> Vec<u8> {
    let name = Some(Path::new(path));
    let text = git2::Patch::from_buffers(before, name, after, name, Some(options)).and_then(|mut patch| patch.to_buf());
    text.map(|text| text.to_vec()).unwrap_or_default()
}

/// The same, for people to read.
pub fn patch(path: &str, before: &[u8], after: &[u8]) -> String {
    let text = String::from_utf8_lossy(&patch_with(path, before, after, &mut git2::DiffOptions::new())).into_owned();
    text.split_inclusive('\n').skip_while(|line| line.starts_with("diff ") || line.starts_with("index ")).collect()
}
