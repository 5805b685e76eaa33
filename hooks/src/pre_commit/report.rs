//! Reporting a hook's result, as text and as events.

use std::fmt::Write;

use gates_exec::events::Event;

use super::hook::Hook;
use super::hook_run::HookRun;
use super::result::{HookResult, MAX_FINDINGS, Violation};

/// The width of a hook's name and the dots after it.
const NAME_COLUMNS: usize = 56;

impl HookRun<'_> {
    pub(super) fn report_not_run(&self, name: &str, reason: &str) {
        self.context.say(&headline(name, reason));
    }

    pub(super) fn report(&self, hook: &Hook, result: &HookResult) {
        let text = render(hook, result);
        self.context.say(text.strip_suffix('\n').unwrap_or(&text));
        if result.failed {
            self.context.note_failed_part(&text);
        }

        for finding in result
            .findings
            .iter()
            .chain(&result.findings_in_output)
            .take(MAX_FINDINGS)
        {
            self.context.events.send(Event::Finding {
                label: self.context.label.clone(),
                check: hook.keys.id.clone(),
                file: self.path_from_root(&finding.file),
                line: finding.line,
                message: finding.message.clone(),
            });
        }
    }

    /// Hooks name files from their own folder, which may be above the project's root.
    fn path_from_root(&self, file: &str) -> String {
        let root = self.context.root();
        let path = self.tree.base.join(file);
        if path.starts_with(root) {
            return self.context.shown(&path);
        }

        let depth = root
            .strip_prefix(&self.tree.base)
            .map_or(0, |below| below.iter().count());
        "../".repeat(depth) + file
    }
}

fn headline(name: &str, status: &str) -> String {
    let dots = NAME_COLUMNS.saturating_sub(name.chars().count()).max(3);
    format!("{name} {} {status}", ".".repeat(dots))
}

fn status(hook: &Hook, result: &HookResult) -> String {
    if !result.failed {
        return if result.changed {
            "passed (files were changed and staged)"
        } else {
            "passed"
        }
        .to_owned();
    }

    let mut notes = vec![hook.keys.id.clone()];
    if let Some(exit) = result.exit {
        notes.push(exit.to_string());
    }
    if result.changed {
        notes.push("files were changed".to_owned());
    }

    format!("failed ({})", notes.join(", "))
}

fn render(hook: &Hook, result: &HookResult) -> String {
    let mut text = headline(hook.name(), &status(hook, result)) + "\n";
    if (result.failed || hook.is_verbose()) && !result.output.trim().is_empty() {
        let _ = writeln!(text, "{}", result.output.trim_end());
    }

    for Violation {
        file,
        line,
        message,
    } in result.findings.iter().take(MAX_FINDINGS)
    {
        let _ = match line {
            Some(line) => writeln!(text, "{file}:{line}: {message}"),
            None => writeln!(text, "{file}: {message}"),
        };
    }

    if result.findings.len() > MAX_FINDINGS {
        let _ = writeln!(
            text,
            "... and {} more",
            result.findings.len() - MAX_FINDINGS
        );
    }

    text += &result.diff;
    if !result.has_room_for_a_diff() {
        text += "... `git diff` shows the rest\n";
    }
    text
}
