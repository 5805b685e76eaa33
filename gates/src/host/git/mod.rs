//! Git: libgit2 first, and the git program wherever libgit2 fails or would be wrong.
//!
//! Object ids are hex text, so that SHA-256 repositories need no second type.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::env::Env;
use super::process::Command;
use super::{files, lock};

pub struct Repo {
    /// The top of the working tree.
    pub top: PathBuf,
    /// None for a repository that libgit2 cannot open: reftable, SHA-256, or another's.
    library: Option<Mutex<git2::Repository>>,
    env: Env,
}

fn line(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8_lossy(&bytes).lines().next().map(str::to_owned)
}

impl Repo {
    /// The repository whose working tree holds `dir`.
    pub fn discover(dir: &Path, env: &Env) -> io::Result<Option<Repo>> {
        let Some(top) = dir.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok()) else {
            return Ok(None);
        };
        let repo =
            Repo { top: top.to_owned(), library: git2::Repository::open(top).ok().map(Mutex::new), env: env.clone() };
        if repo.library.is_none() {
            // Git then says what is wrong, such as `safe.directory`, in its own words.
            repo.git(["rev-parse", "--git-dir"], b"")?;
        }
        Ok(Some(repo))
    }

    /// libgit2's answer, if it has one.
    fn library<T>(&self, ask: impl FnOnce(&git2::Repository) -> Result<T, git2::Error>) -> Option<T> {
        ask(&lock(self.library.as_ref()?)).ok()
    }

    fn command(&self) -> io::Result<Command> {
        let git = Command::find("git", &self.top, &self.env).map_err(|_| {
            io::Error::other(format!(
                "the repository {} needs the git program, which is not on PATH",
                files::slashed(&self.top)
            ))
        })?;
        // A query must not rewrite the user's index, and must not reach into submodules by itself.
        Ok(git.args(["-c", "submodule.recurse=false", "-c", "core.quotePath=false"]).env("GIT_OPTIONAL_LOCKS", "0"))
    }

    /// Git's output; `None` when it answers "no" with exit code 1.
    fn ask_git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let args: Vec<_> = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        let output = self.command()?.args(&args).output(input)?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) if output.stderr.is_empty() => Ok(None),
            _ => {
                let said = String::from_utf8_lossy(&output.stderr);
                Err(io::Error::other(format!("`git {}` failed: {}", args.join(" ".as_ref()).display(), said.trim())))
            }
        }
    }

    fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.ask_git(args, input)?.unwrap_or_default())
    }

    /// The commit that a revision names, through any tag. `None` if there is none.
    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        let found =
            self.library(|repo| match repo.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
                Ok(commit) => Ok(Some(commit.id().to_string())),
                Err(_) if self.command().is_err() => Ok(None),
                Err(error) => Err(error),
            });
        match found {
            Some(found) => Ok(found),
            None => {
                let output = self
                    .command()?
                    .args(["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
                    .output(b"")?;
                Ok(line(output.stdout).filter(|_| output.status.success()))
            }
        }
    }

    /// The branch that is checked out, even before its first commit.
    pub fn branch(&self) -> io::Result<Option<String>> {
        let target = self.library(|repo| Ok(repo.find_reference("HEAD")?.symbolic_target_bytes().map(<[u8]>::to_vec)));
        let target = target.map_or_else(|| self.ask_git(["symbolic-ref", "--quiet", "HEAD"], b""), Ok)?;
        Ok(target.and_then(line).and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    /// Of the tags on a commit, the last by name.
    pub fn tag_at(&self, commit: &str) -> io::Result<Option<String>> {
        let found = self.library(|repo| {
            let tags = repo.references_glob("refs/tags/*")?.flatten();
            let here = tags.filter(|tag| tag.peel_to_commit().is_ok_and(|target| target.id().to_string() == commit));
            Ok(here.map(|tag| String::from_utf8_lossy(&tag.name_bytes()["refs/tags/".len()..]).into_owned()).max())
        });
        match found {
            Some(found) => Ok(found),
            None => Ok(line(self.git(
                ["for-each-ref", "--sort=-refname", "--format=%(refname:strip=2)", "--points-at", commit, "refs/tags"],
                b"",
            )?)),
        }
    }
}
