//! Reporting a hook's result, as text and as events.

use std::fmt;

use gates_exec::events::Event;

use super::hook::Hook;
use super::hook_run::HookRun;
use super::result::{HookResult, MAX_FINDINGS};

/// The width of a hook's name and the dots after it.
const NAME_COLUMNS: usize = 56;
const MIN_DOTS: usize = 3;

/// Why a hook that is listed did not run.
pub(crate) enum NotRun {
    Skipped,
    NoFiles,
}

impl fmt::Display for NotRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            NotRun::Skipped => "skipped",
            NotRun::NoFiles => "no files",
        })
    }
}

impl HookRun<'_> {
    pub(super) fn report_not_run(&self, name: &str, reason: NotRun) {
        self.context.say(&headline(name, reason));
    }

    pub(super) fn report(&self, hook: &Hook, result: &HookResult) {
        let text = HookReport { hook, result }.to_string();
        self.context.say(text.strip_suffix('\n').unwrap_or(&text));
        if result.failed {
            self.context.note_failed_part(&text);
        }

        let findings = result.findings.iter().chain(&result.findings_in_output);
        for finding in findings.take(MAX_FINDINGS) {
            self.context.events.send(Event::Finding {
                label: self.context.label.clone(),
                check: hook.id().to_owned(),
                file: self.path_from_root(&finding.file),
                line: finding.line,
                message: finding.message.clone(),
            });
        }
    }

    /// Names a file from the project's root. Hooks name it from the tree's base, which may be above
    /// that root.
    fn path_from_root(&self, file: &str) -> String {
        let root = self.context.root();
        let path = self.tree.base.join(file);
        if path.starts_with(root) {
            return self.context.shown(&path);
        }

        match root.strip_prefix(&self.tree.base) {
            Ok(root_from_base) => "../".repeat(root_from_base.iter().count()) + file,
            Err(_) => file.to_owned(),
        }
    }
}

/// `name ........ status`
fn headline(name: &str, status: impl fmt::Display) -> String {
    let dots = NAME_COLUMNS
        .saturating_sub(name.chars().count())
        .max(MIN_DOTS);
    format!("{name} {} {status}", ".".repeat(dots))
}

/// The lines that the user reads about a hook that ran.
struct HookReport<'a> {
    hook: &'a Hook,
    result: &'a HookResult,
}

impl HookReport<'_> {
    fn status(&self) -> String {
        let result = self.result;
        if !result.failed && result.changed {
            return "passed (files were changed and staged)".to_owned();
        }
        if !result.failed {
            return "passed".to_owned();
        }

        let mut notes = vec![self.hook.id().to_owned()];
        if let Some(exit) = result.exit {
            notes.push(exit.to_string());
        }
        if result.changed {
            notes.push("files were changed".to_owned());
        }

        format!("failed ({})", notes.join(", "))
    }
}

impl fmt::Display for HookReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let result = self.result;
        writeln!(f, "{}", headline(self.hook.name(), self.status()))?;

        let shows_output = result.failed || self.hook.is_verbose();
        let output = result.output.trim_end();
        if shows_output && !output.is_empty() {
            writeln!(f, "{output}")?;
        }

        for finding in result.findings.iter().take(MAX_FINDINGS) {
            writeln!(f, "{finding}")?;
        }
        if result.findings.len() > MAX_FINDINGS {
            writeln!(f, "... and {} more", result.findings.len() - MAX_FINDINGS)?;
        }

        f.write_str(&result.diff)?;
        if !result.has_room_for_a_diff() {
            writeln!(f, "... `git diff` shows the rest")?;
        }
        Ok(())
    }
}
