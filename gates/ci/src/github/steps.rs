//! The steps of a job that runs gates.

use gates_config::{Map, Problem, Raw, Spanned};

use super::artifacts::Upload;
use super::events::{PULL_REQUEST_TARGET, is_one_of};
use super::expression::embed;
use super::generator::Generator;
use super::install::install_conda;
use super::model::{Action, CHECKOUT, Step};
use super::shell::{on_each_system, run_cancellable_command, run_command};
use crate::pipeline::{Job, JobId, Payload, slug};
use crate::yaml::Table;

impl Generator<'_> {
    pub(super) fn steps(&self, job: &Job) -> Result<Vec<Step>, Problem> {
        let commands = &job.commands;
        let secrets = self.secrets_env(job)?;
        let caches = self.cache_steps(job, &self.instance_name(&job.id));

        let mut steps = vec![Step::uses(CHECKOUT, self.checkout_inputs())];
        steps.extend(written_steps(&self.keys.before));
        steps.extend(self.install_steps(job));
        steps.extend(self.freshness_steps(job));
        steps.extend(caches.before_gates);
        steps.extend(install_conda(job));
        if let Some(command) = &commands.install_tools {
            steps.extend(on_each_system(&job.systems, |os| run_command(command, os)));
        }
        for sender in &job.senders {
            steps.extend(self.download_packs(sender, &job.id));
        }

        let mut gates_env = secrets.clone();
        gates_env.0.extend(caches.gates_env.0);
        let run_gates = on_each_system(&job.systems, |os| {
            run_cancellable_command(&commands.run_gates, os)
                .named("Run the gates")
                .with_id("gate")
                .with_env(gates_env.clone())
        });
        steps.extend(run_gates.clone());
        steps.extend(on_each_system(&job.systems, |os| {
            run_command(&commands.cleanup, os)
                .only_if(["always()"])
                .with_env(secrets.clone())
        }));

        for upload in [Upload::Artifacts, Upload::Logs] {
            steps.push(self.upload(&job.id, upload, &run_gates));
        }
        if job.sends != Payload::Nothing {
            steps.push(self.upload_pack(&job.id));
        }

        steps.extend(caches.after_gates);
        steps.extend(written_steps(&self.keys.after));
        Ok(steps)
    }

    pub(super) fn checkout_inputs(&self) -> Table {
        let mut with = Table::default().with("persist-credentials", false);
        if self.pipeline.checkout.submodules {
            with.set("submodules", "recursive");
        }
        if self.pipeline.checkout.lfs {
            with.set("lfs", true);
        }

        // Left alone, the action takes the base branch, whose pass says nothing of the change.
        // It refuses a fork's commit unless `checkout` allows that.
        if self.events.may_check_a_change_on(PULL_REQUEST_TARGET) {
            let is_target = is_one_of(&[PULL_REQUEST_TARGET]);
            let commit = format!("{is_target} && github.event.pull_request.head.sha || ''");
            if self.keys.checkout.get("repository").is_none() {
                with.set("ref", embed(&commit));
            }
        }

        for (key, value) in self.keys.checkout.iter() {
            with.set(key, &value.value);
        }
        with
    }

    /// The start of the names of a job's artifacts and caches.
    pub(super) fn job_name(&self, job: &JobId) -> String {
        let workflow = slug(&self.pipeline.title);
        if job.is_main() {
            workflow
        } else {
            format!("{workflow}-{}", job.name)
        }
    }

    /// Tells an instance of a job from all others in the repository.
    pub(super) fn instance_name(&self, job: &JobId) -> String {
        self.instance_name_in(job, &embed("matrix.cell"), &embed("matrix.os"))
    }

    pub(super) fn instance_name_in(&self, job: &JobId, cell: &str, os: &str) -> String {
        let name = self.job_name(job);

        if job.is_per_cell() {
            format!("{name}.{cell}.{os}")
        } else if job.is_per_system {
            format!("{name}.once.{os}")
        } else {
            format!("{name}.once")
        }
    }
}

fn written_steps(steps: &[Spanned<Map<Spanned<Raw>>>]) -> impl Iterator<Item = Step> {
    steps
        .iter()
        .map(|step| Step::new(Action::Written(Table::from(&step.value))))
}
