//! `xtask logs`.

use gates::syntax;

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, project: &Project, gate: Option<&str>) -> Result<u8, Error> {
    let mut logs = gates::run::last_logs(&project.home()?, &project.root)?;
    if logs.is_empty() {
        return Err(Error::Usage("no run in this checkout has left a log yet; start one with `xtask gate`".to_owned()));
    }
    if let Some(gate) = gate {
        let hint = syntax::suggest(gate, logs.iter().map(|log| log.label.gate.as_str()));
        let names =
            |name: &str| name == gate || name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) == Some(gate);
        logs.retain(|log| names(&log.label.gate));
        if logs.is_empty() {
            return Err(Error::Usage(format!("the last run has no log of `{gate}`; {hint}")));
        }
    }
    report::logs(global, logs, gate.is_none())?;
    Ok(0)
}
