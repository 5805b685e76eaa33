//! The result of one hook.

use std::collections::HashSet;

use gates_host::process::Exit;

use super::tree::Tree;

const MAX_DIFF_BYTES: usize = 256 << 10;
pub const MAX_FINDINGS: usize = 1000;

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Default)]
pub struct HookResult {
    pub failed: bool,
    pub changed: bool,
    /// It passed a file that it would refuse in a push.
    pub partial: bool,
    /// How the program ended, if it failed.
    pub exit: Option<Exit>,
    pub output: String,
    pub diff: String,
    pub findings: Vec<Violation>,
    /// Findings parsed from `output`. They become events, but are not printed a second time.
    pub findings_in_output: Vec<Violation>,
}

impl HookResult {
    pub fn fail(&mut self, finding: Violation) {
        self.failed = true;
        self.findings.push(finding);
    }

    pub fn has_room_for_a_diff(&self) -> bool {
        self.diff.len() < MAX_DIFF_BYTES
    }

    /// Picks out the lines of a failed program's output that start with `file:line:`.
    pub fn parse_findings(&mut self, tree: &Tree) {
        if self.exit.is_none() {
            return;
        }

        let names: HashSet<&str> = tree.files.iter().map(|file| file.name.as_str()).collect();
        let findings = self
            .output
            .lines()
            .filter_map(|line| parse_finding(line, &names));
        self.findings_in_output = findings.take(MAX_FINDINGS).collect();
    }
}

/// Reads `file:line: message` or `file:line:column: message`, where the file is one of `names`.
fn parse_finding(text: &str, names: &HashSet<&str>) -> Option<Violation> {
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

    Some(Violation {
        file: file.to_owned(),
        line: Some(line),
        message: message.trim().to_owned(),
    })
}
