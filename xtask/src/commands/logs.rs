//! What earlier runs have left: `xtask logs` and `xtask timings`.

use std::path::PathBuf;

use gates_config::syntax;

use crate::cli::{Global, TimingsFormat};
use crate::error::Error;
use crate::project::Project;
use crate::timeline::Timeline;
use crate::{exit_code, report};

#[derive(Debug, thiserror::Error)]
enum LogsError {
    #[error("no run in this checkout has left a log yet; start one with `xtask gate`")]
    NothingLogged,
    #[error("no run in this checkout has left its timings yet; start one with `xtask gate`")]
    NothingTimed,
    #[error("--run {number}: the runs that are kept go from 1, the last, to {kept}")]
    UnknownRun { number: usize, kept: usize },
    #[error("{} has no log of `{gate}`; {hint}", run_name(*.number))]
    UnknownGate {
        number: usize,
        gate: String,
        hint: String,
    },
}

impl From<LogsError> for Error {
    fn from(error: LogsError) -> Error {
        Error::usage(error)
    }
}

fn run_name(number: usize) -> String {
    match number {
        1 => "the last run".to_owned(),
        _ => format!("run {number}"),
    }
}

/// Shows the logs of one run. `number` is 1 for the last run.
pub fn run(
    global: &Global,
    project: &Project,
    gate: Option<&str>,
    number: usize,
) -> Result<u8, Error> {
    let runs = run_folders(project)?;
    let kept = runs.len();
    if kept == 0 {
        return Err(LogsError::NothingLogged.into());
    }
    let run = runs
        .get(number - 1)
        .ok_or(LogsError::UnknownRun { number, kept })?;

    let mut logs = gates_engine::logs_in(run)?;
    if let Some(gate) = gate {
        let hint = syntax::suggest(gate, logs.iter().map(|log| log.label.gate.as_str()));

        // `[setup]` and `[cleanup]` may be named without their brackets.
        let in_brackets = format!("[{gate}]");
        logs.retain(|log| log.label.gate == gate || log.label.gate == in_brackets);

        if logs.is_empty() {
            let gate = gate.to_owned();
            return Err(LogsError::UnknownGate { number, gate, hint }.into());
        }
    }

    report::logs(global, logs, gate.is_none())?;
    Ok(exit_code::PASSED)
}

pub fn timings(global: &Global, project: &Project, format: TimingsFormat) -> Result<u8, Error> {
    let mut runs = Vec::new();
    for (number, folder) in (1..).zip(run_folders(project)?) {
        if let Some(timeline) = Timeline::load(&folder) {
            runs.push((number, timeline));
        }
    }
    if runs.is_empty() {
        return Err(LogsError::NothingTimed.into());
    }

    report::timings(global, &runs, format)?;
    Ok(exit_code::PASSED)
}

/// The last run comes first.
fn run_folders(project: &Project) -> Result<Vec<PathBuf>, Error> {
    Ok(gates_engine::run_folders(&project.home()?, &project.root))
}
