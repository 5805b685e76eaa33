//! Steps that run a script in each runner's own shell, and their outputs.

use std::collections::BTreeSet;

use gates_host::Os;

use super::expression::inert;
use super::model::Step;
use crate::pipeline::{CommandLine, JobVariable};
use crate::shell;

/// The environment variable that holds a value in a job. The runner sets the last two.
pub fn variable_name(variable: JobVariable) -> &'static str {
    match variable {
        JobVariable::Cell => "CELL",
        JobVariable::ExpectedPacks => "EXPECTED",
        JobVariable::TempFolder => "RUNNER_TEMP",
        JobVariable::System => "RUNNER_OS",
    }
}

pub fn run_command(command: &CommandLine, os: Os) -> Step {
    Step::run(inert(&shell::command_line(command, os, variable_name)))
}

pub fn run_cancellable_command(command: &CommandLine, os: Os) -> Step {
    let line = shell::cancellable_command_line(command, os, variable_name);
    Step::run(inert(&line))
}

/// A step that sets its output `name` to what `command` prints.
pub fn set_output(name: &str, command: &str, os: Os) -> Step {
    Step::run(match os {
        Os::Linux => format!("echo \"{name}=$({command})\" >> \"$GITHUB_OUTPUT\""),
        Os::Windows => {
            format!("[IO.File]::AppendAllText($env:GITHUB_OUTPUT, \"{name}=$({command})`n\")")
        }
    })
}

/// One step for each system, which runs only there.
pub fn on_each_system(systems: &BTreeSet<Os>, step_for: impl Fn(Os) -> Step) -> Vec<Step> {
    if systems.len() < 2 {
        return systems
            .iter()
            .map(|&os| step_for(os).in_shell_of(os))
            .collect();
    }

    let linux = step_for(Os::Linux);
    let mut windows = step_for(Os::Windows);
    if let Some(id) = &mut windows.id {
        *id += "-windows";
    }
    vec![
        linux.only_if([runner_has(Os::Linux)]),
        windows
            .in_shell_of(Os::Windows)
            .only_if([runner_has(Os::Windows)]),
    ]
}

/// The condition that the job's runner has a system.
pub fn runner_has(os: Os) -> &'static str {
    match os {
        Os::Linux => "runner.os == 'Linux'",
        Os::Windows => "runner.os == 'Windows'",
    }
}

/// The expression for an output of whichever of the steps ran.
pub fn output(steps: &[Step], name: &str) -> String {
    let outputs: Vec<String> = steps
        .iter()
        .filter_map(|step| step.id.as_ref())
        .map(|id| format!("steps.{id}.outputs.{name}"))
        .collect();
    outputs.join(" || ")
}
