//! Commands for each runner's own shell: bash or sh on Linux, and PowerShell on Windows, where there may be no bash.

use std::collections::BTreeSet;

use super::expression::{embed, inert};
use super::model::Step;
use gates_config::syntax;
use gates_host::Os;

pub enum Word {
    Text(String),
    /// Text of xtask's own, in which `${NAME}` stands for a variable.
    Expanded(String),
}

impl From<&str> for Word {
    fn from(text: &str) -> Word {
        Word::Text(text.to_owned())
    }
}

impl Word {
    fn spelled(&self, os: Os) -> String {
        let is_bare = |text: &str| {
            text.chars().all(|c| c.is_ascii_alphabetic() || c == '-')
                || text
                    .parse::<u8>()
                    .is_ok_and(|number| number.to_string() == text)
        };
        match (self, os) {
            (Word::Text(text), Os::Linux) => syntax::quote(&inert(text)),
            (Word::Text(text), Os::Windows) if is_bare(text) => text.clone(),
            (Word::Text(text), Os::Windows) => powershell_string(text),
            (Word::Expanded(text), Os::Linux) => format!("\"{text}\""),
            (Word::Expanded(text), Os::Windows) => format!("\"{}\"", text.replace("${", "${env:")),
        }
    }
}

/// Windows PowerShell reads a script in the system's code page, so what is not ASCII goes by its number.
fn powershell_string(text: &str) -> String {
    let mut spelled = String::new();
    for unit in text.encode_utf16() {
        match char::from_u32(unit.into()).filter(char::is_ascii) {
            Some(c @ ('$' | '`' | '"' | '{')) => spelled.extend(['`', c]),
            Some(c) => spelled.push(c),
            None => spelled += &format!("$([char]{unit})"),
        }
    }

    format!("\"{spelled}\"")
}

pub fn command_line(words: &[Word], os: Os) -> String {
    Vec::from_iter(words.iter().map(|word| word.spelled(os))).join(" ")
}

/// The systems that a job's runners may have.
pub struct Systems(pub BTreeSet<Os>);

impl Systems {
    /// One step if it serves on all; otherwise one for each, which runs only there.
    pub fn steps(&self, step_for: impl Fn(Os) -> Step) -> Vec<Step> {
        if self.0.len() > 1 && step_for(Os::Linux) == step_for(Os::Windows) {
            return vec![step_for(Os::Linux)];
        }

        let mut steps = Vec::from_iter(self.0.iter().map(|&os| step_for(os).for_shell_of(os)));
        if let [linux, windows] = &mut steps[..] {
            linux.conditions.push(condition(Os::Linux));
            windows.conditions.push(condition(Os::Windows));
            if let Some(id) = &mut windows.id {
                *id += "-windows";
            }
        }
        steps
    }
}

pub fn condition(os: Os) -> String {
    format!(
        "runner.os == '{}'",
        if os == Os::Linux { "Linux" } else { "Windows" }
    )
}

/// The expression for an output of whichever of the steps ran.
pub fn output(steps: &[Step], name: &str) -> String {
    let ids = steps.iter().filter_map(|step| step.id.as_ref());
    Vec::from_iter(ids.map(|id| format!("steps.{id}.outputs.{name}"))).join(" || ")
}

pub fn embedded_output(steps: &[Step], name: &str) -> String {
    embed(&output(steps, name))
}

/// A command that sets the step's output to what `command` prints.
pub fn set_output(name: &str, command: &str, os: Os) -> String {
    match os {
        Os::Linux => format!("echo \"{name}=$({command})\" >> \"$GITHUB_OUTPUT\""),
        Os::Windows => {
            format!("[IO.File]::AppendAllText($env:GITHUB_OUTPUT, \"{name}=$({command})`n\")")
        }
    }
}
