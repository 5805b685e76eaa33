//! The report under GitHub Actions: the usual one in folded groups, with annotations and a step summary.
//!
//! Workflow commands are switched off between our own, so that no tool's output can issue one.

mod step_summary;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gates_engine::is_started_by_a_step;
use gates_exec::events::{Event, Events, StepId, TestCase, Timed};
use gates_exec::step::{Diagnostic, Lines, Scanner};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::git;

use self::step_summary::markdown;
use super::Reporter;
use super::ending::Seen;
use super::summary::headline;
use super::terminal::Terminal;
use crate::cli::Global;

/// GitHub shows this many errors, and this many warnings, for a step.
const MOST_ANNOTATIONS: usize = 10;

pub struct Github {
    terminal: Terminal,
    events: Events,
    token: String,
    root: PathBuf,
    /// Groups cannot interleave, so gates that may run side by side have none.
    folds: bool,
    in_group: bool,
    scanners: HashMap<StepId, (Lines, Scanner)>,
    found: Vec<Diagnostic>,
    /// Whether the list of artifacts has reached the runner.
    listed: io::Result<()>,
}

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn annotation(found: &Diagnostic) -> String {
    let kind = if found.is_error { "error" } else { "warning" };
    if found.file.is_empty() {
        return format!("::{kind}::{}", data(&found.message));
    }

    let file = data(&found.file).replace(':', "%3A").replace(',', "%2C");
    let line = found
        .line
        .map(|line| format!(",line={line}"))
        .unwrap_or_default();
    format!("::{kind} file={file}{line}::{}", data(&found.message))
}

/// Adds to the file that the runner names in a variable, if it names one.
fn append(variable: &str, text: &str) -> io::Result<()> {
    let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) else {
        return Ok(());
    };

    let file = std::fs::File::options()
        .append(true)
        .create(true)
        .open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .at("write", path.as_ref())
}

/// Gives the step an output of some lines.
pub fn set_output(name: &str, lines: &[String]) -> io::Result<()> {
    let end = format!("{:016x}", gates_host::random());
    append(
        "GITHUB_OUTPUT",
        &format!("{name}<<{end}\n{}\n{end}\n", lines.join("\n")),
    )
}

/// A path as a line that upload-artifact takes for no glob.
fn pattern_for(path: &Path) -> String {
    files::slashed(path).replace('[', "[[]")
}

/// A folder stands for its files where they are all wanted. The list reaches an action as one variable,
/// which Linux limits to 128 KiB.
fn fewest_paths<'a>(root: &Path, wanted: &'a HashSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut known: HashMap<&Path, bool> = HashMap::new();
    let mut is_whole = |folder: &&'a Path| {
        let is_below_root = folder.starts_with(root) && *folder != root;
        is_below_root
            && *known
                .entry(folder)
                .or_insert_with(|| holds_only(folder, wanted))
    };

    wanted
        .iter()
        .map(|file| {
            file.ancestors()
                .skip(1)
                .take_while(&mut is_whole)
                .last()
                .unwrap_or(file)
                .to_owned()
        })
        .collect()
}

fn holds_only(folder: &Path, wanted: &HashSet<PathBuf>) -> bool {
    let mut stop_at_another = |path: &Path, meta: &std::fs::Metadata| {
        if meta.is_dir() || wanted.contains(path) {
            Ok(())
        } else {
            Err(io::ErrorKind::Other.into())
        }
    };
    files::walk(folder, &mut stop_at_another).is_ok()
}

impl Github {
    pub fn new(global: &Global, events: &Events) -> Github {
        let token = format!("{:016x}{:016x}", gates_host::random(), gates_host::random());
        let mut terminal = Terminal::new(global);
        terminal.out.line(&format!("::stop-commands::{token}"));
        terminal.out.send_buffer();
        Github {
            terminal,
            events: events.clone(),
            token,
            root: PathBuf::new(),
            folds: true,
            in_group: false,
            scanners: HashMap::new(),
            found: Vec::new(),
            listed: Ok(()),
        }
    }

    fn command(&mut self, command: &str) {
        self.terminal.out.line(&format!(
            "::{0}::\n{command}\n::stop-commands::{0}",
            self.token
        ));
    }

    fn is_full(&self, found: &Diagnostic) -> bool {
        self.found
            .iter()
            .filter(|other| other.is_error == found.is_error)
            .count()
            >= MOST_ANNOTATIONS
    }

    fn keep(&mut self, found: Diagnostic) {
        if !self.is_full(&found) && !self.found.contains(&found) {
            self.found.push(found);
        }
    }

    /// Keeps it if its file is in the repository. Compilers name files from a build folder below the root.
    fn note(&mut self, mut found: Diagnostic) {
        if self.is_full(&found) {
            return;
        }

        let top = git::top_of(&self.root).unwrap_or(&self.root);
        let name = found.file.replace('\\', "/");
        let paths = [
            self.root.join(&name),
            self.root.join(name.trim_start_matches("../")),
        ]
        .map(|path| files::normalize(&path));
        if let Some(path) = paths.iter().find(|path| {
            path.starts_with(top) && path.symlink_metadata().is_ok_and(|meta| !meta.is_dir())
        }) {
            found.file = files::shown(path, top);
            self.keep(found);
        }
    }

    fn list_artifacts(&self) -> io::Result<()> {
        let artifacts = &self.terminal.summary.artifacts;
        if artifacts.is_empty() {
            return Ok(());
        }

        let all: HashSet<PathBuf> = artifacts
            .iter()
            .map(|artifact| self.root.join(&artifact.path))
            .collect();

        // With a name in the root, which need not exist, upload-artifact keeps the paths from there.
        let paths = fewest_paths(&self.root, &all)
            .into_iter()
            .chain([self.root.join(".xtask-root")]);
        let lines = paths
            .map(|path| pattern_for(&path))
            .filter(|line| !line.contains('\n'));
        set_output("artifacts", &Vec::from_iter(lines))
    }

    /// Each at its step's line in the config.
    fn failed_steps(&self) -> Vec<Diagnostic> {
        let mut failures = Vec::new();
        for row in &self.terminal.summary.rows {
            for cause in row
                .failures
                .iter()
                .filter(|cause| cause.outcome.is_failure())
            {
                let Some((file, line)) = cause.place.rsplit_once(':') else {
                    continue;
                };

                let message = format!("{}\n{}", headline(&row.label, cause), cause.command);
                failures.push(Diagnostic {
                    is_error: true,
                    file: file.to_owned(),
                    line: line.parse().ok(),
                    message,
                });
            }
        }
        failures
    }

    fn annotate(&mut self) {
        // The failed steps come first, so that the limit never drops them.
        let in_files = std::mem::take(&mut self.found);
        for failure in self.failed_steps() {
            self.note(failure);
        }
        for found in in_files {
            self.keep(found);
        }
        for found in std::mem::take(&mut self.found) {
            self.command(&annotation(&found));
        }
    }
}

impl Reporter for Github {
    fn event(&mut self, timed: &Timed) {
        let event = &timed.event;
        match event {
            Event::RunStarted {
                root, side_by_side, ..
            } => {
                self.root = root.into();
                self.folds = !side_by_side;
                if self.folds {
                    self.terminal.seen = Seen::Nothing;
                }

                // Only a real runner takes this line out of the log.
                if std::env::var_os("GITHUB_ACTIONS").is_some() {
                    let secrets = self.events.secrets();
                    for secret in secrets.needles() {
                        self.command(&format!(
                            "::add-mask::{}",
                            data(&String::from_utf8_lossy(secret))
                        ));
                    }
                }
            }
            Event::GateStarted { label, .. } if self.folds => {
                self.command(&format!("::group::{}", data(&label.to_string())));
                self.in_group = true;
            }
            Event::GateFinished { .. } if self.in_group => {
                self.command("::endgroup::");
                self.in_group = false;
            }
            Event::Output { id, bytes } => {
                let (lines, scanner) = self.scanners.entry(id.clone()).or_default();
                let found: Vec<Diagnostic> = lines
                    .push(bytes)
                    .iter()
                    .filter_map(|line| scanner.line(line))
                    .collect();
                for found in found {
                    self.note(found);
                }
            }
            Event::StepFinished { id, .. } => drop(self.scanners.remove(id)),
            Event::Tests { results, .. } => {
                for (cases, is_error, word) in [
                    (&results.failed, true, "failed"),
                    (&results.flaky, false, "is flaky"),
                ] {
                    for TestCase {
                        name,
                        message,
                        file,
                        line,
                    } in cases
                    {
                        let file = file.clone().unwrap_or_default();
                        let message = format!("{name} {word}\n{message}");
                        let found = Diagnostic {
                            is_error,
                            file,
                            line: *line,
                            message,
                        };
                        if found.file.is_empty() {
                            self.keep(found)
                        } else {
                            self.note(found)
                        }
                    }
                }
            }
            Event::Finding {
                check,
                file,
                line,
                message,
                ..
            } => self.note(Diagnostic {
                is_error: true,
                file: file.clone(),
                line: *line,
                message: format!("{check}: {message}"),
            }),
            _ => {}
        }

        self.terminal.event(timed);
        if let Event::RunFinished { logs, .. } = event {
            if !is_started_by_a_step(&Env::inherited()) {
                // The page of the job can do without its summary.
                let _ = append("GITHUB_STEP_SUMMARY", &markdown(&self.terminal.summary));
                self.listed = self
                    .list_artifacts()
                    .and(set_output("logs", &[pattern_for(logs)]));
            }
            self.annotate();
        }
    }

    fn idle(&mut self) {
        self.terminal.idle();
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        std::mem::replace(&mut self.listed, Ok(()))
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.terminal.out.line(&format!("::{}::", self.token));
    }
}
