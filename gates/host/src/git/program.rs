//! A repository through the git program.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::entry::Entry;
use super::error::GitError;
use super::index_file::FolderIds;
use super::reader::{CommitWithParents, Listing, ObjectKind, Reader, Status};
use crate::RelPath;
use crate::files::At;
use crate::process::{Command, Exit, Output, Owner, Stdio};

/// A checkout or a query may have to fetch gigabytes, so this only catches a git that hangs.
const TIMEOUT: Duration = Duration::from_secs(2 * 3600);

/// The backend that starts git.
#[derive(Clone)]
pub(super) struct Program {
    command: Command,
    owner: Owner,
}

fn first_line(bytes: &[u8]) -> Option<String> {
    String::from_utf8_lossy(bytes)
        .lines()
        .next()
        .map(str::to_owned)
}

/// The records of a `-z` listing.
pub(super) fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == 0)
        .filter(|record| !record.is_empty())
}

/// The input of a command that is given `-z --stdin`.
pub(super) fn path_list(paths: &[&RelPath]) -> Vec<u8> {
    Vec::from_iter(paths.iter().map(|path| path.as_bytes())).join(&0)
}

/// As git reads it in a config file, and in a list of folders.
pub(super) fn double_quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n");
    format!("\"{escaped}\"")
}

impl Program {
    pub fn new(mut command: Command, owner: &Owner) -> Program {
        command.may_prompt = true;

        // A query must not rewrite the user's index, nor reach into submodules by itself.
        let command = command
            .args(["-c", "submodule.recurse=false"])
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_LITERAL_PATHSPECS", "1");

        Program {
            command,
            owner: owner.clone(),
        }
    }

    pub fn with_env(&self, name: &str, value: impl AsRef<OsStr>) -> Program {
        Program {
            command: self.command.clone().env(name, value.as_ref()),
            owner: self.owner.clone(),
        }
    }

    /// For a command that is about another repository than this one.
    pub fn elsewhere(&self) -> Program {
        let mut other = self.clone();
        other.command.env.remove("GIT_DIR");
        other.command.env.remove("GIT_WORK_TREE");
        other
    }

    fn output(&self, args: &[&OsStr], input: Vec<u8>) -> io::Result<Output> {
        let command = self.command.clone().args(args);
        let stdio = Stdio::Capture {
            input,
            limit: usize::MAX,
        };
        Ok(command.run(&self.owner.with_timeout(TIMEOUT), stdio)?)
    }

    fn require_success(args: &[&OsStr], output: Output) -> io::Result<Vec<u8>> {
        if output.exit.success() {
            return Ok(output.stdout);
        }

        let said = String::from_utf8_lossy(&output.stderr)
            .trim()
            .replace('\n', "\n  ");
        let reason = if said.is_empty() {
            output.exit.to_string()
        } else {
            said
        };

        let arguments = args.join(" ".as_ref()).display().to_string();
        Err(GitError::Failed { arguments, reason }.into())
    }

    /// A command that must succeed. Returns its output.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> io::Result<Vec<u8>> {
        self.run_with_input(args, Vec::new())
    }

    pub fn run_with_input(
        &self,
        args: &[impl AsRef<OsStr>],
        input: Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        let args: Vec<&OsStr> = args.iter().map(AsRef::as_ref).collect();
        Program::require_success(&args, self.output(&args, input)?)
    }

    /// A question, to which git answers "no" with exit code 1 and no error.
    pub fn query(&self, args: &[&str]) -> io::Result<Option<Vec<u8>>> {
        let args: Vec<&OsStr> = args.iter().map(AsRef::as_ref).collect();
        let output = self.output(&args, Vec::new())?;
        let only_warns = String::from_utf8_lossy(&output.stderr)
            .lines()
            .all(|line| line.starts_with("warning:"));
        if output.exit == Exit::Code(1) && only_warns {
            return Ok(None);
        }

        Program::require_success(&args, output).map(Some)
    }

    fn query_line(&self, args: &[&str]) -> io::Result<Option<String>> {
        Ok(self.query(args)?.and_then(|answer| first_line(&answer)))
    }

    pub fn setting(&self, key: &str) -> io::Result<Option<String>> {
        self.query_line(&["config", "--get", key])
    }

    pub fn index(&self) -> io::Result<Vec<Entry>> {
        let listed = self.run(&["ls-files", "-z", "--stage", "-v"])?;

        // The words are a status letter, the mode, the id and the merge stage.
        let mut entries = Vec::new();
        for record in records(&listed) {
            if let Some((mut entry, words)) = Entry::parse(record, 1) {
                entry.unwatched = !matches!(words[0], "H" | "M");
                entry.unmerged = words.get(3) != Some(&"0");
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    pub fn unstaged(&self, what: Status) -> io::Result<Vec<RelPath>> {
        let mut args = vec!["status", "--porcelain", "-z", "--no-renames"];
        args.extend(match what {
            Status::TrackedFiles => ["--untracked-files=no", "--ignore-submodules=all"],
            Status::Everything => ["--untracked-files=normal", "--ignore-submodules=none"],
        });

        // A record is a letter for the index, one for the working tree, a space and the path.
        let listed = self.run(&args)?;
        let changed = records(&listed).filter(|record| record.len() > 3 && record[1] != b' ');
        Ok(changed.map(|record| RelPath::from(&record[3..])).collect())
    }

    pub fn write_tree(&self, index: &Path) -> io::Result<String> {
        // `git write-tree` rewrites the index that it reads, so it gets a copy.
        let folder = tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?;
        let copy = folder.path().join("index");
        if index.exists() {
            std::fs::copy(index, &copy).at("read", index)?;
        }

        let git = self.with_env("GIT_INDEX_FILE", &copy);
        let written = git.run(&["-c", "core.splitIndex=false", "write-tree"])?;
        first_line(&written).ok_or_else(|| {
            GitError::NoTreeWritten {
                index: index.to_owned(),
            }
            .into()
        })
    }
}

impl Reader for Program {
    fn peel(&self, revision: &str, kind: ObjectKind) -> io::Result<Option<String>> {
        let peeled = match kind {
            ObjectKind::Commit => format!("{revision}^{{commit}}"),
            ObjectKind::Tree => format!("{revision}^{{tree}}"),
        };

        let args = [
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &peeled,
        ];
        let output = self.output(&args.map(OsStr::new), Vec::new())?;

        // Git fails in several ways for a revision that names nothing, such as `@{upstream}` on a
        // branch that has none.
        if !output.exit.success() {
            return Ok(None);
        }
        Ok(first_line(&output.stdout))
    }

    fn blob(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        // An object that is named and cannot be read is an error, never "no such file".
        match self.query_line(&["rev-parse", "--quiet", "--verify", "--end-of-options", name])? {
            Some(id) => self.run(&["cat-file", "blob", &id]).map(Some),
            None => Ok(None),
        }
    }

    fn symbolic_target(&self, name: &str) -> io::Result<Option<String>> {
        self.query_line(&["symbolic-ref", "--quiet", name])
    }

    fn tags_at(&self, commit: &str) -> io::Result<Vec<String>> {
        let format = "--format=%(refname:strip=2)";
        let listed = self.run(&["for-each-ref", format, "--points-at", commit, "refs/tags"])?;
        Ok(String::from_utf8_lossy(&listed)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    fn merge_base(&self, one: &str, other: &str) -> io::Result<Option<String>> {
        self.query_line(&["merge-base", one, other])
    }

    fn commits_beyond(
        &self,
        commit: &str,
        known: &[String],
        glob: &str,
    ) -> io::Result<Vec<CommitWithParents>> {
        let references = format!("--glob={glob}");
        let mut args = vec!["rev-list", "--parents", commit, "--not", &references];
        args.extend(known.iter().map(String::as_str));
        let listed = self.run(&args)?;

        let mut commits = Vec::new();
        for line in String::from_utf8_lossy(&listed).lines() {
            let mut ids = line.split(' ').map(str::to_owned);
            if let Some(id) = ids.next() {
                commits.push(CommitWithParents {
                    id,
                    parents: ids.collect(),
                });
            }
        }
        Ok(commits)
    }

    fn subject(&self, commit: &str) -> io::Result<String> {
        let printed = self.run(&["log", "-1", "--no-show-signature", "--format=%s", commit])?;
        Ok(first_line(&printed).unwrap_or_default())
    }

    fn list(&self, id: &str, _known: &FolderIds) -> io::Result<Listing> {
        let listed = self.run(&["ls-tree", "-r", "-z", "--full-tree", id])?;
        let entries = records(&listed)
            .filter_map(|record| Some(Entry::parse(record, 0)?.0))
            .collect();
        Ok(Listing {
            entries,
            known_folders: Vec::new(),
        })
    }

    fn attribute(&self, name: &str, paths: &[&RelPath]) -> io::Result<Vec<String>> {
        let listed =
            self.run_with_input(&["check-attr", "-z", "--stdin", name], path_list(paths))?;

        // Each path gives three fields: itself, the attribute and the value.
        let values = listed.split(|&byte| byte == 0).skip(2).step_by(3);
        Ok(values
            .map(|value| String::from_utf8_lossy(value).into_owned())
            .collect())
    }

    fn references(&self) -> io::Result<String> {
        let listed = self.run(&[
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/tags",
            "refs/remotes",
        ])?;
        Ok(String::from_utf8_lossy(&listed).into_owned())
    }

    fn is_on(&self, key: &str) -> bool {
        match self.query_line(&["config", "--bool", "--get", key]) {
            Ok(value) => value.as_deref() != Some("false"),
            Err(error) => {
                tracing::debug!("taking {key} to be true: {error}");
                true
            }
        }
    }
}
