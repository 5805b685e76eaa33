//! The errors and warnings that GitHub shows on the page of a run, and beside the lines of a diff.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use gates_exec::events::{Event, StepId, TestCase, TestResults};
use gates_exec::step::{Diagnostic, Lines, Scanner};
use gates_host::{files, git};

use super::runner::{escape_data, escape_property};
use crate::report::summary::Summary;

/// GitHub shows this many errors, and this many warnings, for a step.
const MOST_OF_A_SEVERITY: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Error,
    Warning,
}

/// One error or warning. Its `Display` is the workflow command.
#[derive(PartialEq)]
pub(super) struct Annotation {
    severity: Severity,
    /// As the tool named it until the annotation is kept, and then from the repository's top.
    file: Option<String>,
    line: Option<usize>,
    message: String,
}

impl Annotation {
    fn of_test(case: &TestCase, severity: Severity, verdict: &str) -> Annotation {
        Annotation {
            severity,
            file: case.file.clone().filter(|file| !file.is_empty()),
            line: case.line,
            message: format!("{} {verdict}\n{}", case.name, case.message),
        }
    }
}

impl From<Diagnostic> for Annotation {
    fn from(diagnostic: Diagnostic) -> Annotation {
        let severity = if diagnostic.is_error {
            Severity::Error
        } else {
            Severity::Warning
        };

        Annotation {
            severity,
            file: Some(diagnostic.file),
            line: diagnostic.line,
            message: diagnostic.message,
        }
    }
}

impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.severity {
            Severity::Error => f.write_str("::error")?,
            Severity::Warning => f.write_str("::warning")?,
        }

        if let Some(file) = &self.file {
            write!(f, " file={}", escape_property(file))?;
            if let Some(line) = self.line {
                write!(f, ",line={line}")?;
            }
        }

        write!(f, "::{}", escape_data(&self.message))
    }
}

/// Gathers the annotations of a run from compilers' output, test results and hooks' findings.
#[derive(Default)]
pub(super) struct Annotations {
    /// One pair for each running step.
    scanners: HashMap<StepId, (Lines, Scanner)>,
    kept: Vec<Annotation>,
}

impl Annotations {
    pub(super) fn update(&mut self, root: &Path, event: &Event) {
        match event {
            Event::Output { id, bytes } => self.scan_output(root, id, bytes),
            Event::StepFinished { id, .. } => {
                self.scanners.remove(id);
            }
            Event::Tests { results, .. } => self.add_tests(root, results),
            Event::Finding {
                check,
                file,
                line,
                message,
                ..
            } => {
                let annotation = Annotation {
                    severity: Severity::Error,
                    file: Some(file.clone()),
                    line: *line,
                    message: format!("{check}: {message}"),
                };
                self.add(root, annotation);
            }
            _ => {}
        }
    }

    /// Returns the annotations of a finished run, and leaves none for the next run.
    pub(super) fn take(&mut self, root: &Path, summary: &Summary) -> Vec<Annotation> {
        let gathered = std::mem::take(&mut self.kept);

        // The failed steps come first, so that the limit never drops them.
        for annotation in of_failed_steps(summary) {
            self.add(root, annotation);
        }
        for annotation in gathered {
            self.keep(annotation);
        }

        std::mem::take(&mut self.kept)
    }

    fn scan_output(&mut self, root: &Path, id: &StepId, bytes: &[u8]) {
        let (splitter, scanner) = self.scanners.entry(id.clone()).or_default();
        let lines = splitter.push(bytes);
        let found: Vec<Diagnostic> = lines.iter().filter_map(|line| scanner.line(line)).collect();

        for diagnostic in found {
            self.add(root, diagnostic.into());
        }
    }

    fn add_tests(&mut self, root: &Path, results: &TestResults) {
        for case in &results.failed {
            self.add(root, Annotation::of_test(case, Severity::Error, "failed"));
        }
        for case in &results.flaky {
            self.add(
                root,
                Annotation::of_test(case, Severity::Warning, "is flaky"),
            );
        }
    }

    /// Keeps an annotation, unless it names a file that is not in the repository.
    fn add(&mut self, root: &Path, mut annotation: Annotation) {
        // Checked first, so that a build with thousands of warnings does not look for each file.
        if self.is_full(annotation.severity) {
            return;
        }

        if let Some(file) = &mut annotation.file {
            let Some(from_top) = find_in_repository(root, file) else {
                return;
            };
            *file = from_top;
        }
        self.keep(annotation);
    }

    fn keep(&mut self, annotation: Annotation) {
        if !self.is_full(annotation.severity) && !self.kept.contains(&annotation) {
            self.kept.push(annotation);
        }
    }

    fn is_full(&self, severity: Severity) -> bool {
        let alike = self.kept.iter().filter(|kept| kept.severity == severity);
        alike.count() >= MOST_OF_A_SEVERITY
    }
}

/// An annotation for each failed step, at the step's line in the config.
fn of_failed_steps(summary: &Summary) -> Vec<Annotation> {
    let mut annotations = Vec::new();

    for row in &summary.rows {
        for cause in row.failed_steps() {
            let (file, line) = cause.place.rsplit_once(':').unwrap_or((&cause.place, ""));
            if file.is_empty() {
                continue;
            }

            annotations.push(Annotation {
                severity: Severity::Error,
                file: Some(file.to_owned()),
                line: line.parse().ok(),
                message: format!("{}\n{}", row.headline(cause), cause.command),
            });
        }
    }
    annotations
}

/// The path from the repository's top of the file that a tool named, if there is such a file.
fn find_in_repository(root: &Path, name: &str) -> Option<String> {
    let top = git::top_or_itself(root);
    let name = name.replace('\\', "/");

    // A compiler that runs in a build folder below the root starts its names with `../`.
    for candidate in [name.as_str(), name.trim_start_matches("../")] {
        let path = files::normalize(&root.join(candidate));

        if path.starts_with(top) && path.symlink_metadata().is_ok_and(|meta| !meta.is_dir()) {
            return Some(files::shown(&path, top));
        }
    }
    None
}
