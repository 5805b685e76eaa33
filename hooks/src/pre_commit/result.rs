//! What one hook came to, and how that is told.

use std::collections::HashSet;
use std::fmt::Write;

use gates::events::Event;
use gates::host::process::Exit;

use super::hook::Hook;
use super::hook_run::HookRun;
use super::tree::Tree;

const MAX_DIFF_BYTES: usize = 256 << 10;
const MAX_FINDINGS: usize = 1000;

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
    pub exit: Option<Exit>,
    pub output: String,
    pub diff: String,
    pub findings: Vec<Violation>,
    /// Those that `output` already shows.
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
        let names: HashSet<&str> =
            tree.files.iter().filter(|_| self.exit.is_some()).map(|file| file.name.as_str()).collect();
        let place = |line: &str| {
            let (file, rest) =
                line.trim_start_matches("./").split_once(':').filter(|(file, _)| names.contains(file))?;
            let (number, rest) = rest.split_once(':')?;
            let message = rest
                .split_once(':')
                .filter(|(column, _)| column.parse::<u32>().is_ok())
                .map_or(rest, |(_, message)| message);
            Some(Violation {
                file: file.to_owned(),
                line: Some(number.parse().ok()?),
                message: message.trim().to_owned(),
            })
        };
        self.findings_in_output = self.output.lines().filter_map(place).take(MAX_FINDINGS).collect();
    }
}

impl HookRun<'_> {
    pub(super) fn headline(&self, name: &str, state: &str) -> String {
        format!("{name} {} {state}", ".".repeat(56usize.saturating_sub(name.chars().count()).max(3)))
    }

    pub(super) fn report(&self, hook: &Hook, result: &HookResult) {
        let mut notes = vec![hook.keys.id.clone()];
        notes.extend(result.exit.map(|exit| exit.to_string()));
        notes.extend(result.changed.then(|| "files were changed".to_owned()));
        let state = if result.failed { format!("failed ({})", notes.join(", ")) } else { "passed".to_owned() };
        let mut text = self.headline(hook.name(), &state) + "\n";
        if (result.failed || hook.keys.verbose == Some(true)) && !result.output.trim().is_empty() {
            let _ = writeln!(text, "{}", result.output.trim_end());
        }
        for Violation { file, line, message } in result.findings.iter().take(MAX_FINDINGS) {
            let _ = writeln!(text, "{file}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default());
        }
        if result.findings.len() > MAX_FINDINGS {
            let _ = writeln!(text, "... and {} more", result.findings.len() - MAX_FINDINGS);
        }
        text += &result.diff;
        if !result.has_room_for_a_diff() {
            text += "... `git diff` shows the rest\n";
        }
        self.context.say(text.strip_suffix('\n').unwrap_or(&text));
        let up: String = self
            .context
            .root()
            .strip_prefix(&self.tree.base)
            .map(|below| below.iter().map(|_| "../").collect())
            .unwrap_or_default();
        for Violation { file, line, message } in
            result.findings.iter().chain(&result.findings_in_output).take(MAX_FINDINGS)
        {
            let path = self.tree.base.join(file);
            let file =
                if path.starts_with(self.context.root()) { self.context.shown(&path) } else { format!("{up}{file}") };
            self.context.events.send(Event::Finding {
                label: self.context.label.clone(),
                check: hook.keys.id.clone(),
                file,
                line: *line,
                message: message.clone(),
            });
        }
    }
}
