//! A whole workflow: the jobs that run gates, and the two small ones around them.

use std::collections::BTreeSet;

use super::expression::{all_of, embed, inert, without_braces};
use super::job::GateJob;
use super::model::{Job, Step, Workflow};
use super::shell::{self, Systems};
use super::triggers::CALLED;
use super::yaml::{self, Table, Yaml};
use super::{Generated, Generator};
use gates_config::Problem;
use gates_host::Os;

const DATE_JOB: &str = "date";
const LAST_JOB: &str = "passed";

pub(super) fn generate(generator: &Generator) -> Result<Generated, Problem> {
    let mut warnings = Vec::new();
    let all = generator.gate_jobs(&mut warnings)?;
    if generator.triggers.has("pull_request_target") && generator.keys.checkout.get("ref").is_none()
    {
        warnings.push("On pull_request_target the gates check the base branch, since `checkout` has no `ref`.".into());
    }

    let running = generator.jobs_that_can_run(&all, &mut warnings)?;
    let has_date_job = generator.config.may_use("date")
        && running.iter().flat_map(|job| &job.instances).count() > 1;

    let mut jobs = Vec::new();
    if has_date_job {
        jobs.push(generator.date_job()?);
    }

    for &job in &running {
        let mut model = generator.job(job, &all)?;
        model.condition = generator.condition_of(job);
        if has_date_job {
            model.needs.insert(0, DATE_JOB.to_owned());
            model.env.set(
                "GATES_DATE",
                embed(&format!("needs.{DATE_JOB}.outputs.date")),
            );
        }
        jobs.push(model);
    }

    jobs.push(generator.last_job(&running)?);

    let mut secrets: BTreeSet<String> =
        running.iter().flat_map(|job| job.secrets.names()).collect();
    secrets.extend(secrets_named_in(&generator.passthrough_text()));
    let workflow = Workflow {
        name: inert(&generator.title()),
        on: generator.on(&secrets)?,
        concurrency: generator.concurrency(),
        permissions: generator.workflow_permissions(),
        jobs,
    };
    let warnings = Vec::from_iter(BTreeSet::from_iter(warnings));
    let mut comments = vec![generator.repository.header()];
    let needs_xtask_on_path = generator.needs_xtask_on_path();
    if needs_xtask_on_path {
        comments.push(yaml::comment(
            "The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.",
        ));
    }

    comments.extend(warnings.iter().map(|warning| yaml::comment(warning)));
    Ok(Generated {
        text: format!(
            "{}\n{}",
            comments.join("\n"),
            yaml::document(&workflow.into())
        ),
        warnings,
        needs_xtask_on_path,
    })
}

fn secrets_named_in(text: &str) -> impl Iterator<Item = String> {
    let expressions = text
        .split("${{")
        .skip(1)
        .filter_map(|rest| rest.split("}}").next());
    let words = expressions
        .flat_map(|code| code.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)));
    words
        .filter_map(|word| word.strip_prefix("secrets."))
        .map(str::to_owned)
}

impl Generator<'_> {
    fn condition(&self) -> Option<String> {
        self.keys
            .condition
            .as_deref()
            .map(|condition| without_braces(condition).to_owned())
    }

    fn condition_of(&self, job: &GateJob) -> Option<String> {
        let mut conditions = Vec::from_iter(self.condition());

        // With one of these in its condition, GitHub would start a job after its needs have failed.
        let asks_for_status = |text: &String| {
            ["always(", "cancelled(", "failure("]
                .iter()
                .any(|call| text.contains(call))
        };

        if conditions.iter().any(asks_for_status) {
            conditions.push("success()".to_owned());
        }

        conditions.extend(self.occasions.condition(&job.skipped));
        all_of(conditions)
    }

    fn concurrency(&self) -> Option<Yaml> {
        if let Some(written) = &self.keys.concurrency {
            return Some(Yaml::from(&written.value));
        }

        // A called workflow has its caller's name, and would wait for it for ever.
        if self.triggers.has(CALLED) {
            return None;
        }

        // Any other run has a group of its own, since GitHub drops all but the newest that wait in one.
        let group =
            "${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}";
        let cancels = embed("startsWith(github.event_name, 'pull_request')");
        Some(
            Table::default()
                .with("group", group)
                .with("cancel-in-progress", cancels)
                .into(),
        )
    }

    fn jobs_that_can_run<'j>(
        &self,
        all: &'j [GateJob],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<&'j GateJob>, Problem> {
        for job in all {
            for gate in self.gates(&job.share.gates) {
                let is_for_an_event = job
                    .instances
                    .iter()
                    .any(|instance| !self.never_runs_in(gate, instance));
                if is_for_an_event && self.occasions.are_all(&self.excluded(gate, &job.instances)) {
                    warnings.push(format!(
                        "The gate {} never runs: its `when` is false on every trigger.",
                        gate.name()
                    ));
                }
            }
        }

        let running = Vec::from_iter(
            all.iter()
                .filter(|job| !self.occasions.are_all(&job.skipped)),
        );
        if running.is_empty() {
            let message = format!(
                "no gate can run on any trigger of the workflow {}",
                self.name
            );
            let hint = "add the event that their `when` asks for to `on`";
            return Err(Problem::new(
                &self.config.gates[self.selected[0]].span,
                message,
                hint,
            ));
        }
        Ok(running)
    }

    /// Jobs may start on either side of midnight.
    fn date_job(&self) -> Result<Job, Problem> {
        let instance = self.default_instance()?;
        let mut job = Job::new(DATE_JOB, DATE_JOB.to_owned(), instance.runs_on.clone());
        job.condition = self.condition();
        job.steps = Systems(instance.systems().into_iter().collect()).steps(|os| {
            let today = if os == Os::Linux {
                "date -u +%F"
            } else {
                "[DateTime]::UtcNow.ToString('s').Substring(0, 10)"
            };
            Step::run(shell::set_output("date", today, os)).with_id("today")
        });
        job.outputs
            .set("date", shell::embedded_output(&job.steps, "date"));
        Ok(job)
    }

    /// The one name for branch protection. It runs after a failure too, since GitHub takes a skipped check for a pass.
    fn last_job(&self, jobs: &[&GateJob]) -> Result<Job, Problem> {
        let name = format!("{} {LAST_JOB}", inert(&self.title()));
        let mut last = Job::new(LAST_JOB, name, self.default_instance()?.runs_on);
        last.needs = jobs.iter().map(|job| job.share.id.clone()).collect();
        last.condition = all_of(["always()".to_owned()].into_iter().chain(self.condition()));
        last.permissions = Some(Table::default().into());
        for job in jobs {
            let step =
                Step::run("exit 1").named(format!("Fail unless {} has passed", job.share.id));
            let has_not_passed = format!("needs.{}.result != 'success'", job.share.id);
            last.steps.push(
                step.only_if([has_not_passed])
                    .only_if(self.occasions.condition(&job.skipped)),
            );
        }
        Ok(last)
    }
}
