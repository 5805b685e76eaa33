//! What stops a command before it has a result. A failed gate is a result, and not one of these.

use gates_config::eval::Container;
use gates_config::plan::{Plan, PlanError};
use gates_config::{ConfigError, GpuCount};
use gates_exec::step::ContainerCommands;
use gates_toolchain::MissingTool;

#[derive(Debug)]
pub enum Error {
    Usage(String),
    Config(ConfigError),
    /// The host is not ready.
    Host(String),
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    pub fn usage(cause: impl Into<Cause>) -> Error {
        Error::Usage(cause.into().to_string())
    }

    pub fn host(cause: impl Into<Cause>) -> Error {
        Error::Host(cause.into().to_string())
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Usage(_) | Error::Config(_) => 2,
            Error::Host(_) => 3,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::host(error)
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

pub fn require_tools<'a>(missing: impl IntoIterator<Item = &'a MissingTool>) -> Result<(), Error> {
    let mut lines = Vec::new();
    for line in missing.into_iter().map(|tool| tool.problem.to_string()) {
        // Several cells may lack the same.
        if !lines.contains(&line) {
            lines.push(line);
        }
    }

    if lines.is_empty() {
        Ok(())
    } else {
        Err(Error::Host(lines.join("\n")))
    }
}

/// Describes the first gate that will ask for more GPUs than there are.
pub fn missing_gpus(plan: &Plan) -> Option<String> {
    let pool = &plan.scope.facts().gpus;
    for job in plan.jobs.iter().filter(|job| job.runs()) {
        if let Some(count) = job
            .gpus
            .iter()
            .find(|count| count.out_of(pool.gpus.len()).is_none())
        {
            let guard = match count {
                GpuCount::Exactly(count) if *count > 1 => format!("gpu.count >= {count}"),
                _ => "gpu.found".to_owned(),
            };

            let fix = format!("to skip it on such a host, write when = \"{guard}\"");
            return Some(format!(
                "{} needs {count}, and {}; {fix}",
                job.label,
                pool.shortage()
            ));
        }
    }
    None
}

/// Describes the first gate that needs a container engine and has none.
pub fn missing_container_engine(plan: &Plan) -> Option<String> {
    for job in plan.jobs.iter().filter(|job| job.runs()) {
        let gate = plan.gate(job);
        if gate.container.is_some()
            && let Ok(scope) = plan.scope.in_cell(job.cell.as_ref()).inside(gate)
            && let Err(engine) = Container::find_engine(&scope)
        {
            return Some(format!("{} needs {engine}", job.label));
        }
    }
    None
}
