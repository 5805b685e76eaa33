//! The result of one hook.

use std::collections::HashSet;
use std::fmt;

use gates_host::process::Exit;

use super::tree::Tree;

/// A hook's diff takes no further file once it has this size.
const MAX_DIFF_BYTES: usize = 256 << 10;
/// Changes to a larger file are reported without a diff.
pub(crate) const LARGEST_DIFFED_FILE: u64 = 2 << 20;
/// No more findings of one hook are printed, or sent as events.
pub(crate) const MAX_FINDINGS: usize = 1000;

/// Something that a hook objects to.
pub(crate) struct Finding {
    /// Relative to the folder in which hooks run.
    pub file: String,
    /// `None` if the finding concerns the whole file.
    pub line: Option<usize>,
    pub message: String,
}

impl Finding {
    pub(crate) fn in_file(file: &str, message: impl Into<String>) -> Finding {
        Finding {
            file: file.to_owned(),
            line: None,
            message: message.into(),
        }
    }

    /// Reads `file:line: message` or `file:line:column: message`, where the file is among `names`.
    fn parse(text: &str, names: &HashSet<&str>) -> Option<Finding> {
        let (file, rest) = text.trim_start_matches("./").split_once(':')?;
        if !names.contains(file) {
            return None;
        }

        let (line, rest) = rest.split_once(':')?;
        let line = line.parse().ok()?;
        let message = match rest.split_once(':') {
            Some((column, message)) if column.parse::<u32>().is_ok() => message,
            _ => rest,
        };

        Some(Finding {
            file: file.to_owned(),
            line: Some(line),
            message: message.trim().to_owned(),
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// What one hook found and did. The default is a hook that passed and changed nothing.
#[derive(Default)]
pub(crate) struct HookResult {
    pub failed: bool,
    /// Whether the hook changed a file.
    pub changed: bool,
    /// Whether the hook accepted a file that it might refuse in a push.
    pub partial: bool,
    /// How the program ended, if it failed.
    pub exit: Option<Exit>,
    pub output: String,
    pub diff: String,
    pub findings: Vec<Finding>,
    /// Findings parsed from `output`. They become events, but are not printed a second time.
    pub findings_in_output: Vec<Finding>,
}

impl HookResult {
    pub(crate) fn fail(&mut self, finding: Finding) {
        self.failed = true;
        self.findings.push(finding);
    }

    pub(crate) fn has_room_for_a_diff(&self) -> bool {
        self.diff.len() < MAX_DIFF_BYTES
    }

    /// Picks out the lines of a failed program's output that start with `file:line:`.
    pub(crate) fn parse_findings(&mut self, tree: &Tree) {
        if self.exit.is_none() {
            return;
        }

        let names: HashSet<&str> = tree.files.iter().map(|file| file.name.as_str()).collect();
        self.findings_in_output = self
            .output
            .lines()
            .filter_map(|line| Finding::parse(line, &names))
            .take(MAX_FINDINGS)
            .collect();
    }
}
