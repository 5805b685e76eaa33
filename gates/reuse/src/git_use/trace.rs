//! Learning which git commands a gate's steps have run, from git's own trace.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use gates_host::{files, git};
use memchr::memmem;
use serde::Deserialize;
use tracing::debug;

use super::Part;
use super::question::Question;

/// Of git's three traces, this one says which process wrote each line.
const VARIABLE: &str = "GIT_TRACE2_EVENT";

/// The events that matter, as a line starts with them.
const EVENTS: [&str; 3] = ["\"start\"", "\"def_repo\"", "\"cmd_name\""];

/// What counts where there is no trace to read.
const ASSUMED: [Part; 3] = [Part::Head, Part::Tags, Part::Edits];

/// The trace of one run of a gate.
pub struct GitTrace(Target);

enum Target {
    Own(PathBuf),
    /// The user, or an xtask around this one, has git write to this file, which had this length.
    Shared(PathBuf, u64),
    /// The user has git write to a terminal, a socket or a folder.
    Unreadable,
}

impl GitTrace {
    /// `file` is an absolute path in a folder that exists, and is for this gate alone. Call this
    /// before the steps run.
    pub fn new(file: PathBuf) -> GitTrace {
        GitTrace::with_setting(file, std::env::var_os(VARIABLE))
    }

    pub(super) fn with_setting(file: PathBuf, users: Option<OsString>) -> GitTrace {
        let is_on = |value: &OsString| !value.is_empty() && value != "0" && value != "false";
        let Some(users) = users.filter(is_on).map(PathBuf::from) else {
            return GitTrace(Target::Own(file));
        };

        if !users.is_absolute() {
            return GitTrace(Target::Unreadable);
        }

        GitTrace(match users.metadata() {
            Ok(meta) if meta.is_file() => Target::Shared(users, meta.len()),
            Ok(_) => Target::Unreadable,
            Err(_) => Target::Shared(users, 0),
        })
    }

    /// What the steps' environment needs.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        match &self.0 {
            Target::Own(file) => vec![(VARIABLE, files::slashed(file).into())],
            Target::Shared(..) | Target::Unreadable => Vec::new(),
        }
    }

    /// The names of what the steps have asked about the repository that holds `root`.
    pub fn reads(&self, root: &Path) -> Vec<String> {
        let Some(top) = git::top_of(root) else {
            return Vec::new();
        };

        let processes = match &self.0 {
            Target::Own(file) => processes_in(file, 0),
            Target::Shared(file, start) => processes_in(file, *start),
            Target::Unreadable => Err(io::ErrorKind::Unsupported.into()),
        };

        let parts = match processes {
            Ok(processes) => processes
                .values()
                .flat_map(|process| process.parts(top))
                .collect(),
            Err(error) => {
                debug!(
                    "the gate is taken to have run git, since its trace cannot be read: {error}"
                );
                BTreeSet::from(ASSUMED)
            }
        };
        parts
            .into_iter()
            .map(|part| part.name().to_owned())
            .collect()
    }
}

/// One line of the trace.
#[derive(Deserialize)]
struct Event {
    sid: String,
    argv: Option<Vec<String>>,
    worktree: Option<PathBuf>,
    name: Option<String>,
}

#[derive(Default)]
struct Process {
    words: Vec<String>,
    command: String,
    worktrees: Vec<PathBuf>,
}

/// By their session ids.
fn processes_in(path: &Path, start: u64) -> io::Result<BTreeMap<String, Process>> {
    let mut processes: BTreeMap<String, Process> = BTreeMap::new();
    let Some(mut file) = files::if_present(files::open_regular(path))? else {
        return Ok(processes);
    };
    file.seek(SeekFrom::Start(start))?;

    for line in BufReader::new(file).split(b'\n') {
        let line = line?;
        let kind = line.split(|byte| *byte == b',').next().unwrap_or_default();
        if !EVENTS
            .iter()
            .any(|event| memmem::find(kind, event.as_bytes()).is_some())
        {
            continue;
        }

        let event: Event = serde_json::from_str(&String::from_utf8_lossy(&line))?;
        let process = processes.entry(event.sid).or_default();
        process.words.extend(event.argv.into_iter().flatten());
        process.worktrees.extend(event.worktree);
        if let Some(name) = event.name {
            process.command = name;
        }
    }
    Ok(processes)
}

impl Process {
    fn parts(&self, top: &Path) -> Vec<Part> {
        if self.command.is_empty() || !self.works_in(top) {
            return Vec::new();
        }

        // Where an alias or `git-describe` has started it, the command is not among the words.
        let at = self.words.iter().position(|word| *word == self.command);
        let question = Question {
            command: &self.command,
            arguments: self.words.get(at.unwrap_or(0) + 1..).unwrap_or_default(),
        };

        let parts = question.parts();
        debug!("a step ran `git {}`, which sees {parts:?}", self.command);
        parts
    }

    fn works_in(&self, top: &Path) -> bool {
        // With `--git-dir`, git takes the current folder for the work tree. A clone of this
        // repository shows only as the `upload-pack` that serves it.
        let names_repository = self.command == "upload-pack"
            || self.words.iter().any(|word| word.starts_with("--git-dir"));
        if names_repository {
            let values = self
                .words
                .iter()
                .skip(1)
                .filter_map(|word| word.rsplit('=').next());
            let mut places = values
                .map(Path::new)
                .chain(self.worktrees.iter().map(PathBuf::as_path));
            return places.any(|place| lies_in(place, top));
        }

        self.worktrees
            .iter()
            .any(|worktree| is_same_folder(worktree, top))
    }
}

fn lies_in(place: &Path, top: &Path) -> bool {
    place.is_absolute()
        && git::top_of(&files::normalize(place)).is_some_and(|found| is_same_folder(found, top))
}

/// The trace has lost the bytes of a name that is not Unicode.
fn is_same_folder(traced: &Path, top: &Path) -> bool {
    files::slashed(traced) == files::slashed(top)
        || files::canonical(traced)
            .is_ok_and(|real| files::canonical(top).is_ok_and(|top| real == top))
}
