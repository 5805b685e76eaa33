//! A job that runs gates, with a row of its matrix for each instance.

use std::collections::BTreeSet;

use gates_config::eval::param_variable;
use gates_config::{Cell, Problem};
use gates_host::Os;
use serde_saphyr::FlowMap;

use super::expression::{embed, inert};
use super::generator::Generator;
use super::inputs::given_value;
use super::model::{MatrixRow, Strategy, StrategyMatrix, WorkflowJob};
use super::runs_on::runs_on;
use super::shell::variable_name;
use crate::pipeline::{Job, JobVariable};
use crate::yaml::{Inline, Table};

impl Generator<'_> {
    /// The caller adds the job's conditions, and any need of the date.
    pub(super) fn gate_job(&self, job: &Job) -> Result<WorkflowJob, Problem> {
        let first_runner = runs_on(&job.instances[0].runner);
        let mut written = WorkflowJob::new(&job.id.name, inert(&job.title), first_runner);
        if job.id.is_per_cell() {
            written.name += &format!(" ({}, {})", self.cell_name(), embed("matrix.os"));
        } else if job.id.is_per_system {
            written.name += &format!(" ({})", embed("matrix.os"));
        }
        if job.id.has_matrix() {
            written.runs_on = embed("matrix.runner").into();
            written.strategy = Some(self.strategy(job));
        }

        let folder = self.in_workspace(self.pipeline.folder.unwrap_or("."));
        if folder != "." {
            let for_scripts = Table::default().with("working-directory", folder);
            written.defaults.set("run", for_scripts);
        }

        written.needs = job.needs.iter().map(|need| need.name.clone()).collect();
        written.timeout_minutes = job.timeout.map(|timeout| timeout.as_secs().div_ceil(60));
        written.permissions = self.job_permissions(&job.gates)?;
        written.environment = self.job_environment(&job.gates)?;
        written.env = self.env(job);
        written.steps = self.steps(job)?;
        Ok(written)
    }

    fn env(&self, job: &Job) -> Table {
        let mut env = Table::default();

        for param in &self.pipeline.params {
            if let Some(value) = given_value(param) {
                env.set(&param_variable(param.name), embed(&value));
            }
        }
        for ci_override in &job.ci_overrides {
            let value = embed(&format!("vars.{}", ci_override.name));
            env.set(&ci_override.variable, value);
        }

        if job.id.is_per_cell() && self.pipeline.matrix.is_some() {
            env.set(variable_name(JobVariable::Cell), embed("matrix.cell"));
        }
        if job.common_pack_count().is_none() {
            env.set(
                variable_name(JobVariable::ExpectedPacks),
                embed("matrix.expected"),
            );
        }

        // The user's own steps do not name xtask's shell, and must be allowed to run too.
        let has_written_steps = !self.keys.before.is_empty() || !self.keys.after.is_empty();
        if has_written_steps && job.systems.contains(&Os::Windows) {
            env.set("PSExecutionPolicyPreference", "Bypass");
        }

        for &(name, value) in &job.fixed_variables {
            env.set(name, value);
        }
        env
    }

    fn strategy(&self, job: &Job) -> Strategy {
        let has_names = self.has_cell_names();
        let counts_differ = job.common_pack_count().is_none();

        let mut include = Vec::new();
        for instance in &job.instances {
            let name = match instance.cell.as_deref() {
                Some(cell) if has_names => Some(Inline(name_of(cell).into())),
                _ => None,
            };
            include.push(FlowMap(MatrixRow {
                cell: Inline(instance.slug().into()),
                name,
                os: instance.os.name(),
                runner: Inline(runs_on(&instance.runner)),
                expected: counts_differ.then_some(instance.expected_packs),
                senders: self.cells_of_senders(job, instance),
            }));
        }

        let matrix = self.pipeline.matrix.as_ref();
        Strategy {
            fail_fast: matrix.is_none_or(|matrix| matrix.fail_fast),
            max_parallel: matrix.and_then(|matrix| matrix.max_parallel),
            matrix: StrategyMatrix { include },
        }
    }

    /// The text that stands for a cell in the names of jobs and artifacts.
    pub(super) fn cell_name(&self) -> String {
        if self.has_cell_names() {
            embed("matrix.name")
        } else {
            embed("matrix.cell")
        }
    }

    /// Whether the cells' names say more than their slugs, and tell them all apart.
    fn has_cell_names(&self) -> bool {
        let Some(matrix) = &self.pipeline.matrix else {
            return false;
        };

        let cells = matrix.cells;
        let distinct: BTreeSet<String> = cells
            .iter()
            .map(|cell| name_of(cell).to_lowercase())
            .collect();
        distinct.len() == cells.len() && cells.iter().any(|cell| name_of(cell) != cell.slug)
    }
}

/// The cell's `name` in a form that fits an artifact's name, or else its slug.
fn name_of(cell: &Cell) -> String {
    match cell.values.get("name").and_then(|name| name.as_str()) {
        Some(name) if !name.is_empty() => inert(&name.replace(is_refused_in_artifact_name, "-")),
        _ => cell.slug.clone(),
    }
}

fn is_refused_in_artifact_name(c: char) -> bool {
    c.is_control() || "\":<>|*?\\/".contains(c)
}
