//! The steps that upload and download GitHub's artifacts: packs for later jobs, and files for people.
//!
//! GitHub Enterprise Server has only version 3 of these actions, which lacks some inputs.

use std::collections::BTreeMap;

use super::expression::{embed, literal};
use super::generator::Generator;
use super::model::{
    DOWNLOAD_ARTIFACT, DOWNLOAD_ARTIFACT_ON_SERVER, Step, UPLOAD_ARTIFACT,
    UPLOAD_ARTIFACT_ON_SERVER,
};
use super::shell::output;
use crate::pipeline::{Instance, Job, JobId, PACK_RETENTION_DAYS, RECEIVED_FOLDER, SENT_FOLDER};
use crate::yaml::{Inline, Table};

/// Files that a run of the gates lists for people to download, also after a failure.
#[derive(Clone, Copy)]
pub enum Upload {
    Artifacts,
    Logs,
}

impl Generator<'_> {
    pub(super) fn download_packs(&self, sender: &JobId, receiver: &JobId) -> Vec<Step> {
        if self.is_for_enterprise_server {
            return self.download_packs_by_name(sender, receiver);
        }

        let job = self.job_name(sender);
        let pattern = if receiver.has_other_cells_than(sender) {
            let cells = embed(&format!("matrix.{}", column_of(sender)));
            format!("handover.{job}.{cells}.{}", embed("matrix.os"))
        } else if gets_one_pack(sender, receiver) {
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

    /// The columns of an instance's row in the matrix from which `download_packs` takes its patterns.
    pub(super) fn cells_of_senders(
        &self,
        job: &Job,
        instance: &Instance,
    ) -> BTreeMap<String, Inline> {
        let mut columns = BTreeMap::new();
        for sender in job
            .senders
            .iter()
            .filter(|it| job.id.has_other_cells_than(it))
        {
            let sending = self
                .instances_of(sender)
                .filter(|it| it.pairs_with(instance));
            let pattern = match &Vec::from_iter(sending.map(Instance::slug))[..] {
                [only] => (*only).to_owned(),
                slugs => format!("{{{}}}", slugs.join(",")),
            };
            columns.insert(column_of(sender), Inline(pattern.into()));
        }
        columns
    }

    fn instances_of(&self, id: &JobId) -> impl Iterator<Item = &Instance<'_>> {
        self.pipeline
            .job(id)
            .into_iter()
            .flat_map(|job| &job.instances)
    }

    fn download_packs_by_name(&self, sender: &JobId, receiver: &JobId) -> Vec<Step> {
        let has_other_cells = receiver.has_other_cells_than(sender);
        if gets_one_pack(sender, receiver) && !has_other_cells {
            return vec![download_by_name(self.pack_name(sender))];
        }

        let mut steps = Vec::new();
        for instance in self.instances_of(sender) {
            let os = instance.os.name();
            let mut conditions = Vec::new();
            if receiver.has_matrix() {
                conditions.push(format!("matrix.os == {}", literal(os)));
            }
            if has_other_cells {
                let own = self
                    .instances_of(receiver)
                    .filter(|it| it.pairs_with(instance));
                let slugs = serde_json::json!(Vec::from_iter(own.map(Instance::slug)));
                let slugs = literal(&slugs.to_string());
                conditions.push(format!("contains(fromJSON({slugs}), matrix.cell)"));
            }

            let name = self.instance_name_in(sender, instance.slug(), os);
            steps.push(download_by_name(format!("handover.{name}")).only_if(conditions));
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

fn column_of(sender: &JobId) -> String {
    format!("from-{}", sender.name)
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
