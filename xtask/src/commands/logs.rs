//! What earlier runs have left: `xtask logs` and `xtask timings`.

use std::path::PathBuf;

use gates_config::syntax;

use crate::cli::{Global, TimingsFormat};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::timeline::Timeline;

const START_ONE: &str = "start one with `xtask gate`";

fn runs(project: &Project) -> Result<Vec<PathBuf>, Error> {
    Ok(gates_engine::run_folders(&project.home()?, &project.root))
}

/// `number` is 1 for the last run.
pub fn run(
    global: &Global,
    project: &Project,
    gate: Option<&str>,
    number: usize,
) -> Result<u8, Error> {
    let runs = runs(project)?;
    let Some(run) = runs.get(number - 1) else {
        return Err(Error::Usage(match runs.len() {
            0 => format!("no run in this checkout has left a log yet; {START_ONE}"),
            kept => {
                format!("--run {number}: the runs that are kept go from 1, the last, to {kept}")
            }
        }));
    };

    let mut logs = gates_engine::logs_in(run)?;
    if let Some(gate) = gate {
        let hint = syntax::suggest(gate, logs.iter().map(|log| log.label.gate.as_str()));
        let names = |name: &str| {
            name == gate
                || name
                    .strip_prefix('[')
                    .and_then(|name| name.strip_suffix(']'))
                    == Some(gate)
        };

        logs.retain(|log| names(&log.label.gate));
        if logs.is_empty() {
            let which = if number == 1 {
                "the last run".to_owned()
            } else {
                format!("run {number}")
            };
            return Err(Error::Usage(format!(
                "{which} has no log of `{gate}`; {hint}"
            )));
        }
    }

    report::logs(global, logs, gate.is_none())?;
    Ok(0)
}

pub fn timings(global: &Global, project: &Project, format: TimingsFormat) -> Result<u8, Error> {
    let numbered = runs(project)?.into_iter().zip(1..);
    let runs = Vec::from_iter(
        numbered.filter_map(|(folder, number)| Some((number, Timeline::load(&folder)?))),
    );
    if runs.is_empty() {
        return Err(Error::Usage(format!(
            "no run in this checkout has left its timings yet; {START_ONE}"
        )));
    }

    report::timings(global, &runs, format)?;
    Ok(0)
}
