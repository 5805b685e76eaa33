//! Whether the host has what a plan needs. A run checks this before its first step.

use gates_config::GpuCount;

use gates_config::plan::Plan;
use gates_exec::container::{MissingEngine, find_engine};
use gates_toolchain::{HostProblem, MissingTool};

use crate::error::Error;

#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    #[error("no selected cell can run on {0}")]
    OtherSystem(&'static str),
    #[error("{}", one_on_each_line(.0))]
    Tools(Vec<HostProblem>),
    #[error("{}", one_on_each_line(.0))]
    Secrets(Vec<MissingSecret>),
    #[error(
        "{job} needs {wanted}, and {shortage}; to skip it on such a host, write when = \"{}\"",
        condition_for(.wanted)
    )]
    Gpus {
        job: String,
        wanted: GpuCount,
        shortage: String,
    },
    #[error(
        "{job} depends on the GPUs, and nvidia-smi says: {problem}; repair the driver, or set \
         CUDA_VISIBLE_DEVICES=-1 to run as on a host without a GPU"
    )]
    Driver { job: String, problem: String },
    #[error("{job} needs {engine}")]
    ContainerEngine { job: String, engine: MissingEngine },
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{job} needs the secret {name}; set that variable, or guard its use with \
     when = \"secrets.{name}\""
)]
pub struct MissingSecret {
    job: String,
    name: String,
}

impl From<NotReady> for Error {
    fn from(error: NotReady) -> Error {
        Error::host(error)
    }
}

fn one_on_each_line(problems: &[impl ToString]) -> String {
    let lines: Vec<String> = problems.iter().map(ToString::to_string).collect();
    lines.join("\n")
}

/// The `when` that holds on a host with this many GPUs.
fn condition_for(wanted: &GpuCount) -> String {
    match wanted {
        GpuCount::Exactly(count) if *count > 1 => format!("gpu.count >= {count}"),
        _ => "gpu.found".to_owned(),
    }
}

pub fn require_own_system(plan: &Plan) -> Result<(), NotReady> {
    if plan.is_for_other_systems() {
        return Err(NotReady::OtherSystem(plan.scope.facts().os.name()));
    }
    Ok(())
}

/// Fails if `missing` holds any tool.
pub fn require_tools<'a>(
    missing: impl IntoIterator<Item = &'a MissingTool>,
) -> Result<(), NotReady> {
    let mut problems = Vec::new();
    for tool in missing {
        // Several cells may lack the same tool.
        if !problems.contains(&tool.problem) {
            problems.push(tool.problem.clone());
        }
    }

    if problems.is_empty() {
        Ok(())
    } else {
        Err(NotReady::Tools(problems))
    }
}

/// As [`require_tools`], apart from the tools that a run installs by itself.
pub fn require_installable(missing: Vec<&MissingTool>) -> Result<(), NotReady> {
    require_tools(missing.into_iter().filter(|tool| !tool.installs_itself()))
}

pub fn require_secrets(plan: &Plan) -> Result<(), NotReady> {
    let mut missing = Vec::new();
    for job in &plan.jobs {
        for name in plan.missing_secrets(job) {
            missing.push(MissingSecret {
                job: job.label.to_string(),
                name: name.to_string(),
            });
        }
    }

    if missing.is_empty() {
        Ok(())
    } else {
        Err(NotReady::Secrets(missing))
    }
}

/// A broken driver must not pass for a host without a GPU, on which the tests are skipped.
pub fn require_gpu_driver(plan: &Plan) -> Result<(), NotReady> {
    if let Some(problem) = &plan.scope.facts().gpus.driver_problem
        && let Some(job) = plan.job_that_reads_gpus()
    {
        return Err(NotReady::Driver {
            job: job.label.to_string(),
            problem: problem.clone(),
        });
    }
    Ok(())
}

/// Fails for the first gate that will ask for more GPUs than there are.
pub fn require_gpus(plan: &Plan) -> Result<(), NotReady> {
    require_gpu_driver(plan)?;

    let pool = &plan.scope.facts().gpus;
    for job in plan.running_jobs() {
        for &wanted in &job.gpus {
            if wanted.out_of(pool.gpus.len()).is_none() {
                return Err(NotReady::Gpus {
                    job: job.label.to_string(),
                    wanted,
                    shortage: pool.shortage().to_string(),
                });
            }
        }
    }
    Ok(())
}

/// Fails for the first gate that needs a container engine and has none.
pub fn require_container_engine(plan: &Plan) -> Result<(), NotReady> {
    for job in plan.running_jobs() {
        let gate = plan.gate(job);
        if gate.container.is_some()
            && let Ok(scope) = plan.scope.in_cell(job.cell.as_ref()).inside(gate)
            && let Err(engine) = find_engine(&scope)
        {
            return Err(NotReady::ContainerEngine {
                job: job.label.to_string(),
                engine,
            });
        }
    }
    Ok(())
}
