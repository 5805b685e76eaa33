//! A whole workflow: the jobs that run gates, and the two small ones around them.

use gates_config::Problem;

use super::events::is_one_of;
use super::expression::{embed, inert, without_braces};
use super::generator::Generator;
use super::model::{Conditions, Step, Workflow, WorkflowJob};
use super::runs_on::runs_on;
use super::shell::{on_each_system, output, set_output};
use crate::pipeline::events::CALLED;
use crate::pipeline::{DATE_VARIABLE, Job};
use crate::shell::print_date;
use crate::yaml::{Table, Value};

const DATE_JOB: &str = "date";
const LAST_JOB: &str = "passed";

/// With one of these in its condition, GitHub starts a job even after its needs have failed.
const STATUS_CALLS: [&str; 3] = ["always(", "cancelled(", "failure("];

impl Generator<'_> {
    pub(super) fn workflow(&self) -> Result<Workflow, Problem> {
        let pipeline = self.pipeline;

        let mut jobs = Vec::new();
        if pipeline.needs_shared_date {
            jobs.push(self.date_job());
        }

        for job in &pipeline.jobs {
            let mut written = self.gate_job(job)?;
            written.conditions = self.conditions_of(job);
            if pipeline.needs_shared_date {
                let date = embed(&format!("needs.{DATE_JOB}.outputs.date"));
                written.needs.insert(0, DATE_JOB.to_owned());
                written.env.set(DATE_VARIABLE, date);
            }
            jobs.push(written);
        }
        jobs.push(self.last_job());

        Ok(Workflow {
            name: inert(&pipeline.title),
            on: self.on()?,
            concurrency: self.concurrency(),
            permissions: self.workflow_permissions(),
            jobs,
        })
    }

    /// The workflow's `if`, which every job has.
    fn written_condition(&self) -> Option<String> {
        let condition = self.keys.condition.as_ref()?;
        Some(without_braces(condition).to_owned())
    }

    fn conditions_of(&self, job: &Job) -> Conditions {
        let mut conditions = Vec::new();

        if let Some(written) = self.written_condition() {
            let asks_for_status = STATUS_CALLS.iter().any(|call| written.contains(call));
            conditions.push(written);
            if asks_for_status {
                conditions.push("success()".to_owned());
            }
        }

        conditions.extend(self.unless_on(&job.skipped_on));
        Conditions(conditions)
    }

    fn concurrency(&self) -> Option<Value> {
        if let Some(written) = &self.keys.concurrency {
            return Some(Value::from(&written.value));
        }

        // A called workflow has its caller's name, and would wait for the caller for ever.
        if self.events.has(CALLED) {
            return None;
        }

        // A run outside a pull request has a group of its own, since GitHub drops all but the
        // newest of the runs that wait in one group.
        let group =
            "${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}";
        let cancels = embed("startsWith(github.event_name, 'pull_request')");
        let concurrency = Table::default()
            .with("group", group)
            .with("cancel-in-progress", cancels);
        Some(concurrency.into())
    }

    fn date_job(&self) -> WorkflowJob {
        let instance = &self.pipeline.default_instance;
        let systems = instance.systems().into_iter().collect();

        let mut job = WorkflowJob::new(DATE_JOB, DATE_JOB.to_owned(), runs_on(&instance.runner));
        job.conditions.0.extend(self.written_condition());
        job.steps = on_each_system(&systems, |os| {
            set_output("date", print_date(os), os).with_id("today")
        });
        job.outputs.set("date", embed(&output(&job.steps, "date")));
        job
    }

    /// Where the check decides a merge, the workflow's `if` fails it and does not skip it.
    fn condition_of_last_job(&self) -> Option<String> {
        let written = self.written_condition()?;
        let deciding = self.events.that_decide_a_merge();
        if deciding.is_empty() || self.keys.required == Some(false) {
            return Some(written);
        }

        Some(format!("{} || ({written})", is_one_of(&deciding)))
    }

    /// The one name for branch protection. The job runs after a failure too, since GitHub takes a
    /// skipped check for a pass.
    fn last_job(&self) -> WorkflowJob {
        let pipeline = self.pipeline;
        let name = format!("{} {LAST_JOB}", inert(&pipeline.title));

        let mut last = WorkflowJob::new(LAST_JOB, name, runs_on(&pipeline.default_instance.runner));
        last.conditions.0.push("always()".to_owned());
        last.conditions.0.extend(self.condition_of_last_job());
        last.permissions = Some(Table::default().into());

        for job in &pipeline.jobs {
            let id = &job.id.name;
            let fail = Step::run("exit 1")
                .in_shell_of(pipeline.default_instance.os)
                .named(format!("Fail unless {id} has passed"))
                .only_if([format!("needs.{id}.result != 'success'")])
                .only_if(self.unless_on(&job.skipped_on));

            last.needs.push(id.clone());
            last.steps.push(fail);
        }
        last
    }
}
