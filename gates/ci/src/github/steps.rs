//! The steps of a job that runs gates.

use gates_config::{Map, Problem, Raw, Spanned};

use super::expression::embed;
use super::generator::Generator;
use super::model::{Action, CHECKOUT, DOWNLOAD_ARTIFACT, Step, UPLOAD_ARTIFACT};
use super::shell::{on_each_system, output, run_cancellable_command, run_command};
use super::value::Table;
use crate::pipeline::{
    Job, JobId, PACK_RETENTION_DAYS, Payload, RECEIVED_FOLDER, SENT_FOLDER, Upload, slug,
};

impl Generator<'_> {
    pub(super) fn steps(&self, job: &Job) -> Result<Vec<Step>, Problem> {
        let commands = &job.commands;
        let secrets = self.secrets_env(job)?;
        let caches = self.cache_steps(job, &self.instance_name(&job.id));

        let mut steps = vec![self.checkout()];
        steps.extend(written_steps(&self.keys.before));
        steps.extend(self.install_steps(job));
        steps.extend(caches.before_gates);
        if let Some(command) = &commands.install_tools {
            steps.extend(on_each_system(&job.systems, |os| run_command(command, os)));
        }
        for sender in &job.senders {
            steps.push(self.download_packs(sender, &job.id));
        }

        let run_gates = on_each_system(&job.systems, |os| {
            run_cancellable_command(&commands.run_gates, os)
                .named("Run the gates")
                .with_id("gate")
                .with_env(secrets.clone())
        });
        steps.extend(run_gates.clone());
        steps.extend(on_each_system(&job.systems, |os| {
            run_command(&commands.cleanup, os)
                .only_if(["always()"])
                .with_env(secrets.clone())
        }));

        for &upload in job.uploads {
            steps.push(self.upload(&job.id, upload, &run_gates));
        }
        if job.sends != Payload::Nothing {
            steps.push(self.upload_pack(&job.id));
        }

        steps.extend(caches.after_gates);
        steps.extend(written_steps(&self.keys.after));
        Ok(steps)
    }

    fn checkout(&self) -> Step {
        let mut with = Table::default().with("persist-credentials", false);
        if self.pipeline.checkout.submodules {
            with.set("submodules", "recursive");
        }
        if self.pipeline.checkout.lfs {
            with.set("lfs", true);
        }

        for (key, value) in self.keys.checkout.iter() {
            with.set(key, &value.value);
        }
        Step::uses(CHECKOUT, with)
    }

    /// The start of the names of a job's artifacts and caches.
    fn job_name(&self, job: &JobId) -> String {
        let workflow = slug(&self.pipeline.title);
        if job.is_main() {
            workflow
        } else {
            format!("{workflow}-{}", job.name)
        }
    }

    /// Tells an instance of a job from all others in the repository.
    fn instance_name(&self, job: &JobId) -> String {
        let instance = if job.is_per_cell() {
            "${{ matrix.cell }}.${{ matrix.os }}"
        } else {
            "once"
        };

        format!("{}.{instance}", self.job_name(job))
    }

    fn download_packs(&self, sender: &JobId, receiver: &JobId) -> Step {
        let pattern = if receiver.is_per_cell() {
            format!("handover.{}", self.instance_name(sender))
        } else {
            format!("handover.{}.*", self.job_name(sender))
        };

        let with = Table::default()
            .with("pattern", pattern)
            .with("merge-multiple", true)
            .with("path", in_temp_folder(RECEIVED_FOLDER));
        Step::uses(DOWNLOAD_ARTIFACT, with)
    }

    fn upload_pack(&self, job: &JobId) -> Step {
        let name = format!("handover.{}", self.instance_name(job));
        let with = upload_inputs(name, in_temp_folder(SENT_FOLDER))
            .with("if-no-files-found", "error")
            .with("compression-level", 0)
            .with("retention-days", PACK_RETENTION_DAYS);

        Step::uses(UPLOAD_ARTIFACT, with).named("Hand over to later jobs")
    }

    /// The steps in `run_gates` list the files in one of their outputs.
    fn upload(&self, job: &JobId, upload: Upload, run_gates: &[Step]) -> Step {
        let mut name = self.job_name(job);
        if job.is_per_cell() {
            name += &format!("-{}-{}", self.cell_name(), embed("matrix.os"));
        }

        let (output_name, name) = match upload {
            Upload::Artifacts => ("artifacts", name),
            Upload::Logs => ("logs", format!("logs-{name}")),
        };
        let files = output(run_gates, output_name);
        let with = upload_inputs(name, embed(&files)).with("include-hidden-files", true);

        Step::uses(UPLOAD_ARTIFACT, with)
            .named(format!("Upload the {output_name}"))
            .only_if(["always()", &files])
    }
}

fn written_steps(steps: &[Spanned<Map<Spanned<Raw>>>]) -> impl Iterator<Item = Step> {
    steps
        .iter()
        .map(|step| Step::new(Action::Written(Table::from(&step.value))))
}

fn upload_inputs(name: String, path: String) -> Table {
    // A job that is run again uploads under the same names.
    Table::default()
        .with("name", name)
        .with("path", path)
        .with("overwrite", true)
}

fn in_temp_folder(name: &str) -> String {
    format!("{}/{name}", embed("runner.temp"))
}
