//! The report under GitHub Actions: the usual one in folded groups, with annotations and a step summary.
//!
//! Workflow commands are switched off between our own, so that no tool's output can issue one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use gates::events::{Event, Events, StepId, Timed};
use gates::host::{self, files, git};

use super::Reporter;
use super::diagnostics::{Diagnostic, Scanner};
use super::markdown::markdown;
use super::summary::headline;
use super::terminal::Terminal;
use super::text::Lines;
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
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn annotation(found: &Diagnostic) -> String {
    let line = found.line.map(|line| format!(",line={line}")).unwrap_or_default();
    format!(
        "::{} file={}{line}::{}",
        if found.is_error { "error" } else { "warning" },
        data(&found.file).replace(':', "%3A").replace(',', "%2C"),
        data(&found.message)
    )
}

fn append(variable: &str, text: &str) {
    let file =
        std::env::var_os(variable).and_then(|path| std::fs::File::options().append(true).create(true).open(path).ok());
    file.into_iter().for_each(|mut file| drop(file.write_all(text.as_bytes())));
}

/// A folder stands for its files where they are all wanted. The list reaches an action as one variable,
/// which Linux limits to 128 KiB.
fn fewest_paths<'a>(root: &Path, wanted: &'a HashSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut verdicts: HashMap<&Path, bool> = HashMap::new();
    let mut is_whole = |folder: &&'a Path| {
        let mut visit = |path: &Path, meta: &std::fs::Metadata| match meta.is_dir() || wanted.contains(path) {
            true => Ok(()),
            false => Err(std::io::ErrorKind::Other.into()),
        };
        folder.starts_with(root)
            && *folder != root
            && *verdicts.entry(folder).or_insert_with(|| files::walk(folder, &mut visit).is_ok())
    };
    wanted
        .iter()
        .map(|file| file.ancestors().skip(1).take_while(&mut is_whole).last().unwrap_or(file).to_owned())
        .collect()
}

impl Github {
    pub fn new(global: &Global, events: &Events) -> Github {
        let token = format!("{:016x}{:016x}", host::random(), host::random());
        let mut terminal = Terminal::new(global);
        terminal.out.line(&format!("::stop-commands::{token}"));
        terminal.out.push();
        Github {
            terminal,
            events: events.clone(),
            token,
            root: PathBuf::new(),
            folds: true,
            in_group: false,
            scanners: HashMap::new(),
            found: Vec::new(),
        }
    }

    fn command(&mut self, command: &str) {
        self.terminal.out.line(&format!("::{0}::\n{command}\n::stop-commands::{0}", self.token));
    }

    fn is_full(&self, found: &Diagnostic) -> bool {
        self.found.iter().filter(|other| other.is_error == found.is_error).count() >= MOST_ANNOTATIONS
    }

    fn keep(&mut self, found: Diagnostic) {
        self.found.extend((!self.is_full(&found) && !self.found.contains(&found)).then_some(found));
    }

    /// Keeps it if its file is in the repository. Compilers name files from a build folder below the root.
    fn note(&mut self, mut found: Diagnostic) {
        if self.is_full(&found) {
            return;
        }
        let (top, name) = (git::top_of(&self.root).unwrap_or(&self.root), found.file.replace('\\', "/"));
        let paths =
            [self.root.join(&name), self.root.join(name.trim_start_matches("../"))].map(|path| files::normalize(&path));
        if let Some(path) =
            paths.iter().find(|path| path.starts_with(top) && path.symlink_metadata().is_ok_and(|meta| !meta.is_dir()))
        {
            found.file = files::shown(path, top);
            self.keep(found);
        }
    }

    fn finish(&mut self) {
        let summary = &self.terminal.summary;
        let causes = summary.rows.iter().flat_map(|row| {
            row.failures.iter().filter(|cause| cause.outcome.is_failure()).map(move |cause| (&row.label, cause))
        });
        let failures: Vec<Diagnostic> = causes
            .filter_map(|(label, cause)| {
                let (file, line) = cause.place.rsplit_once(':')?;
                Some(Diagnostic {
                    is_error: true,
                    file: file.to_owned(),
                    line: line.parse().ok(),
                    message: format!("{}\n{}", headline(label, cause), cause.command),
                })
            })
            .collect();
        append("GITHUB_STEP_SUMMARY", &markdown(summary));
        if !summary.artifacts.is_empty() {
            let all: HashSet<PathBuf> =
                summary.artifacts.iter().map(|artifact| self.root.join(&artifact.path)).collect();
            // With a name in the root, which need not exist, upload-artifact keeps the paths from there.
            let paths = fewest_paths(&self.root, &all).into_iter().chain([self.root.join(".xtask-root")]);
            let lines = paths.map(|path| files::slashed(&path)).filter(|path| !path.contains('\n'));
            let listed: String = lines.map(|path| path.replace('[', "[[]") + "\n").collect();
            append("GITHUB_OUTPUT", &format!("artifacts<<{0}\n{listed}{0}\n", self.token));
        }
        // The failed gates come first, so that the limit never drops them.
        let in_files = std::mem::take(&mut self.found);
        failures.into_iter().for_each(|found| self.note(found));
        in_files.into_iter().for_each(|found| self.keep(found));
        std::mem::take(&mut self.found).iter().for_each(|found| self.command(&annotation(found)));
    }
}

impl Reporter for Github {
    fn event(&mut self, timed: &Timed) {
        let event = &timed.event;
        match event {
            Event::RunStarted { root, side_by_side, .. } => {
                (self.root, self.folds) = (root.into(), !side_by_side);
                // Only a real runner takes this line out of the log.
                if std::env::var_os("GITHUB_ACTIONS").is_some() {
                    let secrets = self.events.secrets();
                    secrets.needles().for_each(|secret| {
                        self.command(&format!("::add-mask::{}", data(&String::from_utf8_lossy(secret))))
                    });
                }
            }
            Event::GateStarted { label, .. } if self.folds => {
                self.command(&format!("::group::{}", data(&label.to_string())));
                self.in_group = true;
            }
            Event::GateFinished { .. } if std::mem::take(&mut self.in_group) => self.command("::endgroup::"),
            Event::Output { id, bytes } => {
                let (lines, scanner) = self.scanners.entry(id.clone()).or_default();
                let found: Vec<Diagnostic> = lines.push(bytes).iter().filter_map(|line| scanner.line(line)).collect();
                found.into_iter().for_each(|found| self.note(found));
            }
            Event::StepFinished { id, .. } => drop(self.scanners.remove(id)),
            Event::Finding { check, file, line, message, .. } => self.note(Diagnostic {
                is_error: true,
                file: file.clone(),
                line: *line,
                message: format!("{check}: {message}"),
            }),
            _ => {}
        }
        self.terminal.event(timed);
        if matches!(event, Event::RunFinished { .. }) {
            self.finish();
        }
    }

    fn idle(&mut self) {
        self.terminal.idle();
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.terminal.out.line(&format!("::{}::", self.token));
    }
}
