//! The steps that upload and download GitHub's artifacts: packs for later jobs, and files for people.
//!
//! GitHub Enterprise Server has only version 3 of these actions, which lacks some inputs.

use super::expression::{embed, literal};
use super::generator::Generator;
use super::model::{
    DOWNLOAD_ARTIFACT, DOWNLOAD_ARTIFACT_ON_SERVER, Step, UPLOAD_ARTIFACT,
    UPLOAD_ARTIFACT_ON_SERVER,
};
use super::shell::output;
use super::value::Table;
use crate::pipeline::{JobId, PACK_RETENTION_DAYS, RECEIVED_FOLDER, SENT_FOLDER, Upload};

impl Generator<'_> {
    pub(super) fn download_packs(&self, sender: &JobId, receiver: &JobId) -> Vec<Step> {
        if self.is_for_enterprise_server {
            return self.download_packs_by_name(sender, receiver);
        }

        let job = self.job_name(sender);
        let pattern = if gets_one_pack(sender, receiver) {
            self.pack_name(sender)
        } else if receiver.is_per_system {
            format!("handover.{job}.*.{}", embed("matrix.os"))
        } else {
            format!("handover.{job}.*")
        };

        let with = Table::default()
            .with("pattern", pattern)
            .with("merge-multiple", true)
            .with("path", in_temp_folder(RECEIVED_FOLDER));
        vec![Step::uses(DOWNLOAD_ARTIFACT, with)]
    }

    fn download_packs_by_name(&self, sender: &JobId, receiver: &JobId) -> Vec<Step> {
        if gets_one_pack(sender, receiver) {
            return vec![download_by_name(self.pack_name(sender))];
        }

        let jobs = self.pipeline.jobs.iter();
        let sending = jobs.filter(|job| job.id.name == sender.name);

        let mut steps = Vec::new();
        for instance in sending.flat_map(|job| &job.instances) {
            let os = instance.os.name();
            let name = self.instance_name_in(sender, instance.slug(), os);
            let is_on_same_system = format!("matrix.os == {}", literal(os));

            let step = download_by_name(format!("handover.{name}"));
            steps.push(step.only_if(receiver.is_per_system.then_some(is_on_same_system)));
        }
        steps
    }

    fn pack_name(&self, job: &JobId) -> String {
        format!("handover.{}", self.instance_name(job))
    }

    pub(super) fn upload_pack(&self, job: &JobId) -> Step {
        let mut with = self
            .upload_inputs(self.pack_name(job), in_temp_folder(SENT_FOLDER))
            .with("if-no-files-found", "error");
        if !self.is_for_enterprise_server {
            with.set("compression-level", 0);
        }
        with.set("retention-days", PACK_RETENTION_DAYS);

        Step::uses(self.upload_action(), with).named("Hand over to later jobs")
    }

    /// The steps in `run_gates` list the files in one of their outputs.
    pub(super) fn upload(&self, job: &JobId, upload: Upload, run_gates: &[Step]) -> Step {
        let mut name = self.job_name(job);
        if job.is_per_cell() {
            name += &format!("-{}", self.cell_name());
        }
        if job.has_matrix() {
            name += &format!("-{}", embed("matrix.os"));
        }

        let (output_name, name) = match upload {
            Upload::Artifacts => ("artifacts", name),
            Upload::Logs => ("logs", format!("logs-{name}")),
        };
        let files = output(run_gates, output_name);
        let with = self
            .upload_inputs(name, embed(&files))
            .with("include-hidden-files", true);

        Step::uses(self.upload_action(), with)
            .named(format!("Upload the {output_name}"))
            .only_if(["always()", &files])
    }

    fn upload_action(&self) -> &'static str {
        if self.is_for_enterprise_server {
            UPLOAD_ARTIFACT_ON_SERVER
        } else {
            UPLOAD_ARTIFACT
        }
    }

    fn upload_inputs(&self, name: String, path: String) -> Table {
        let mut with = Table::default().with("name", name).with("path", path);

        // A job that is run again uploads under the same names. Version 3 always overwrites.
        if !self.is_for_enterprise_server {
            with.set("overwrite", true);
        }
        with
    }
}

/// Whether the receiver's own cell and system name the one pack that it gets.
fn gets_one_pack(sender: &JobId, receiver: &JobId) -> bool {
    receiver.is_per_cell()
        || !sender.has_matrix()
        || (sender.is_per_system && receiver.is_per_system)
}

/// The sender may have no instance on this system. xtask itself fails if a pack is missing.
fn download_by_name(name: String) -> Step {
    let with = Table::default()
        .with("name", name)
        .with("path", in_temp_folder(RECEIVED_FOLDER));

    let mut step = Step::uses(DOWNLOAD_ARTIFACT_ON_SERVER, with);
    step.continues_on_error = true;
    step
}

fn in_temp_folder(name: &str) -> String {
    format!("{}/{name}", embed("runner.temp"))
}
