//! Writing one script for sh or for PowerShell.

use gates_host::Os;

use super::variables::variable_name;
use crate::install::Script;
use crate::pipeline::CommandLine;
use crate::shell::{command_line, quote};

/// The conditions under which a script does something.
#[derive(Clone, Copy)]
pub enum Condition {
    /// The runner is a container or a machine that serves only this job.
    Disposable,
    MergeRequest,
}

/// The commands of one script, each an entry of GitLab's list.
pub struct ScriptWriter {
    pub os: Os,
    pub lines: Vec<String>,
}

impl ScriptWriter {
    pub fn add(&mut self, sh: &str, powershell: &str) {
        self.lines.push(match self.os {
            Os::Linux => sh.to_owned(),
            Os::Windows => powershell.to_owned(),
        });
    }

    pub fn run(&mut self, command: &CommandLine) {
        self.lines
            .push(command_line(command, self.os, variable_name));
    }

    /// The text by which a string in double quotes gets a variable's value.
    pub fn value(&self, name: &str) -> String {
        match self.os {
            Os::Linux => format!("${name}"),
            Os::Windows => format!("${{env:{name}}}"),
        }
    }

    /// The value goes between double quotes.
    pub fn assignment(&self, name: &str, value: &str) -> String {
        match self.os {
            Os::Linux => format!("export {name}=\"{value}\""),
            Os::Windows => format!("$env:{name} = \"{value}\""),
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.lines.push(self.assignment(name, value));
    }

    pub fn set_if(&mut self, when: Condition, variables: &[(&str, String)]) {
        let assignments = variables
            .iter()
            .map(|(name, value)| self.assignment(name, value));
        let body = Vec::from_iter(assignments).join("; ");

        let name = match when {
            Condition::Disposable => "CI_DISPOSABLE_ENVIRONMENT",
            Condition::MergeRequest => "CI_MERGE_REQUEST_IID",
        };
        self.add(
            &format!("if [ -n \"${name}\" ]; then {body}; fi"),
            &format!("if ($env:{name}) {{ {body} }}"),
        );
    }

    pub fn unset(&mut self, name: &str) {
        self.add(&format!("unset {name}"), &format!("$env:{name} = $null"));
    }

    /// Runs a script without keeping its variables or its folder.
    pub fn run_isolated(&mut self, script: &Script) {
        let mut sh = "(\n".to_owned();
        let mut powershell = "Push-Location\n".to_owned();
        for (name, value) in &script.variables {
            sh += &format!("{name}={}\n", quote(value, Os::Linux));
            powershell += &format!("$env:{name} = {}\n", quote(value, Os::Windows));
        }

        powershell += &script.text;
        for (name, _) in &script.variables {
            powershell += &format!("$env:{name} = $null\n");
        }
        self.add(
            &format!("{sh}{})\n", script.text),
            &format!("{powershell}Pop-Location\n"),
        );
    }
}
