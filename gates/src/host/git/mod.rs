//! Git: libgit2 first, and the git program wherever libgit2 fails or would be wrong.
//!
//! Object ids are hex text, so that SHA-256 repositories need no second type. Paths are bytes from
//! the top of the working tree, with `/`.

mod checkout;
mod history;
mod index;
mod index_file;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use index::{Entry, LINK, SUBMODULE};

use super::env::Env;
use super::files::{self, At};
use super::lock;
use super::process::Command;

pub struct Repo {
    /// The top of the working tree.
    pub top: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
    /// The temporary index of `git commit -a`, inside its hooks.
    pub index_file: Option<PathBuf>,
    /// None for a repository that libgit2 cannot open: reftable, SHA-256, or another user's.
    library: Option<Mutex<git2::Repository>>,
    env: Env,
}

fn line(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8_lossy(&bytes).lines().next().map(str::to_owned)
}

/// The records of a `-z` listing.
fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// A path that a small file of git's names, from `base`.
fn named_in(file: &Path, prefix: &str, base: &Path) -> Option<PathBuf> {
    files::canonical(
        &base.join(std::fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])),
    )
    .ok()
}

/// The top of the working tree that holds `dir`.
pub fn top_of(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|folder| folder.join(".git").is_file() || folder.join(".git/HEAD").is_file())
}

fn git_dir_of(top: &Path) -> PathBuf {
    named_in(&top.join(".git"), "gitdir: ", top).unwrap_or_else(|| top.join(".git"))
}

fn shared_by(git_dir: &Path) -> PathBuf {
    named_in(&git_dir.join("commondir"), "", git_dir).unwrap_or_else(|| git_dir.to_owned())
}

/// The folder that all worktrees of a repository share.
pub fn common_dir_of(top: &Path) -> PathBuf {
    shared_by(&git_dir_of(top))
}

/// The folders outside a linked worktree or a snapshot that git needs in order to work there.
pub(crate) fn borrowed_folders(top: &Path) -> Vec<PathBuf> {
    let objects = top.join(".git/objects");
    // With the folder above the objects come those of the submodules.
    let lent = || Some(named_in(&objects.join("info/alternates"), "", &objects)?.parent()?.to_owned());
    lent().into_iter().chain([common_dir_of(top)]).filter(|folder| !folder.starts_with(top)).collect()
}

/// The entries of a working tree's index. It opens the repository only where it must.
pub fn tracked(top: &Path, env: &Env) -> io::Result<Vec<Entry>> {
    index_file::read(&git_dir_of(top).join("index")).map_or_else(|| Repo::open(top, env)?.index(), Ok)
}

impl Repo {
    /// The repository whose working tree holds `dir`.
    pub fn discover(dir: &Path, env: &Env) -> io::Result<Option<Repo>> {
        top_of(dir).map(|top| Repo::open(top, env)).transpose()
    }

    fn open(top: &Path, env: &Env) -> io::Result<Repo> {
        let mut repo = Repo::at(top, git_dir_of(top), env);
        let handed = std::env::var_os("GIT_INDEX_FILE").and_then(|file| files::canonical(Path::new(&file)).ok());
        repo.index_file = handed.filter(|file| file.parent() == Some(&repo.git_dir) && !file.ends_with("index"));
        if repo.library.is_none() {
            // Git then says what is wrong, such as `safe.directory`, in its own words.
            repo.git(["rev-parse", "--git-dir"], b"")?;
        }
        Ok(repo)
    }

    fn at(top: &Path, git_dir: PathBuf, env: &Env) -> Repo {
        let common_dir = shared_by(&git_dir);
        let library = git2::Repository::open(top).ok().map(Mutex::new);
        Repo { top: top.to_owned(), git_dir, common_dir, index_file: None, library, env: env.clone() }
    }

    /// What paths from the top start with when they lie in `dir`: nothing, or a name and a `/`.
    pub fn prefix(&self, dir: &Path) -> String {
        let inside = files::slashed(dir.strip_prefix(&self.top).unwrap_or(Path::new("")));
        if inside.is_empty() { inside } else { inside + "/" }
    }

    /// libgit2's answer, if it has one.
    fn library<T>(&self, ask: impl FnOnce(&git2::Repository) -> Result<T, git2::Error>) -> Option<T> {
        ask(&lock(self.library.as_ref()?)).ok()
    }

    fn library_only<T>(&self, ask: impl FnOnce(&git2::Repository) -> Result<T, git2::Error>) -> io::Result<T> {
        let repo = self.library.as_ref().ok_or_else(|| self.needs_program())?;
        ask(&lock(repo))
            .map_err(|error| io::Error::other(error.message().to_owned()))
            .at("use the repository", &self.top)
    }

    fn needs_program(&self) -> io::Error {
        io::Error::other(format!(
            "the repository {} needs the git program, which is not on PATH",
            files::slashed(&self.top)
        ))
    }

    fn has_program(&self) -> bool {
        self.command().is_ok()
    }

    fn command(&self) -> io::Result<Command> {
        let mut git = Command::find("git", &self.top, &self.env).map_err(|_| self.needs_program())?;
        if let Some(file) = &self.index_file {
            git = git.env("GIT_INDEX_FILE", file);
        }
        if self.top == self.git_dir {
            // A submodule's kept data still names a working tree, which may be gone.
            git = git.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &self.git_dir);
        }
        // A query must not rewrite the user's index, nor reach into submodules by itself.
        Ok(git.args(["-c", "submodule.recurse=false"]).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1"))
    }

    /// Git's output; `None` when it answers "no" with exit code 1.
    fn run(
        &self,
        git: Command,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> io::Result<Option<Vec<u8>>> {
        let args: Vec<_> = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        let output = git.args(&args).output(input)?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) if said.lines().all(|line| line.starts_with("warning:")) => Ok(None),
            _ => Err(io::Error::other(format!(
                "`git {}` failed: {}",
                args.join(" ".as_ref()).display(),
                said.trim().replace('\n', "\n  ")
            ))),
        }
    }

    fn ask_git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.run(self.command()?, args, input)
    }

    fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.ask_git(args, input)?.unwrap_or_default())
    }

    /// A value from git's config. libgit2 does not see `git -c` or `GIT_CONFIG_GLOBAL`, so git is asked first.
    pub fn setting(&self, key: &str) -> io::Result<Option<String>> {
        match self.has_program() {
            true => Ok(self.ask_git(["config", "--get", key], b"")?.and_then(line)),
            false => Ok(self.library(|repo| repo.config()?.get_string(key))),
        }
    }

    /// Whether the working tree's modes mean anything. Where they do not, the index's count.
    pub fn trusts_modes(&self) -> bool {
        let own = self.library(|repo| repo.config()?.get_bool("core.filemode"));
        super::Os::HERE == super::Os::Linux
            && own.unwrap_or_else(|| self.setting("core.filemode").ok().flatten().is_none_or(|value| value != "false"))
    }

    pub fn hooks_dir(&self) -> io::Result<PathBuf> {
        Ok(match self.setting("core.hooksPath")? {
            Some(path) => files::normalize(
                &path
                    .strip_prefix("~/")
                    .and_then(|rest| Some(self.env.home()?.join(rest)))
                    .unwrap_or_else(|| self.top.join(path)),
            ),
            None => self.common_dir.join("hooks"),
        })
    }
}

/// A change to one file, as a patch that `git apply` takes.
pub fn patch(path: &str, before: &[u8], after: &[u8]) -> String {
    let name = Some(Path::new(path));
    let text = git2::Patch::from_buffers(before, name, after, name, None).and_then(|mut patch| patch.to_buf());
    let text = text.map(|text| String::from_utf8_lossy(&text).into_owned()).unwrap_or_default();
    text.split_inclusive('\n').skip_while(|line| line.starts_with("diff ") || line.starts_with("index ")).collect()
}
