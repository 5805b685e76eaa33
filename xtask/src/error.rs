//! What stops a command before it has a result. A failed gate is a result, and not one of these.

use gates::config::ConfigError;
use gates::eval::Container;
use gates::plan::{Plan, PlanError};

#[derive(Debug)]
pub enum Error {
    Usage(String),
    Config(ConfigError),
    /// The host is not ready.
    Host(String),
}

impl Error {
    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Usage(_) | Error::Config(_) => 2,
            Error::Host(_) => 3,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Host(error.to_string())
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Error {
        match error {
            PlanError::Usage(message) => Error::Usage(message),
            PlanError::Config(error) => Error::Config(error),
        }
    }
}

pub fn require_tools<'a>(missing: impl IntoIterator<Item = &'a gates::toolchain::Missing>) -> Result<(), Error> {
    let lines: Vec<String> = missing.into_iter().map(|tool| format!("{}\n  fix: {}", tool.fault, tool.fix)).collect();
    if lines.is_empty() { Ok(()) } else { Err(Error::Host(lines.join("\n"))) }
}

/// What the first gate that lacks a container engine says.
pub fn engine_fault(plan: &Plan) -> Option<String> {
    plan.jobs.iter().filter(|job| job.runs()).find_map(|job| {
        let gate = Some(plan.config.gate(job.gate)).filter(|gate| gate.container.is_some())?;
        let lack = Container::find_engine(&plan.scope.in_cell(job.cell.as_ref()).inside(gate).ok()?).err()?;
        Some(format!("{} needs {lack}", job.label))
    })
}
