//! A job of GitLab's for each instance. What the instances on one system share stands in a hidden job
//! that they extend.
//!
//! `parallel: matrix` would not do: each instance has its own tags, and gets the files of its own senders.

use std::collections::BTreeSet;

use gates_config::Problem;
use gates_host::Os;

use super::generator::Generator;
use super::is_included;
use super::script::{JUNIT_FILE, KEPT_FOLDER, TEMP_FOLDER};
use super::settings::commands_on;
use super::variables::{PACKS, defaults_of_params, expanded_in, value_in, variable_name};
use crate::pipeline::{Instance, Job, JobVariable, Payload, SENT_FOLDER, slug};
use crate::yaml::{Table, Value};

/// GitLab's limits.
const MOST_NEEDS: usize = 50;
const LONGEST_STAGE: usize = 100;

/// An instance that another one waits for.
struct Need {
    name: String,
    /// The name of the pack that comes from it.
    pack: Option<String>,
}

impl Generator<'_> {
    /// An included file has none, since its list would replace the including file's.
    pub fn stages(&self) -> Vec<String> {
        if is_included(self.config) {
            return Vec::new();
        }
        self.pipeline
            .jobs
            .iter()
            .map(|job| self.name(job))
            .collect()
    }

    pub fn jobs(&self) -> Result<Table, Problem> {
        let mut jobs = Table::default();

        for job in &self.pipeline.jobs {
            let systems = BTreeSet::from_iter(job.instances.iter().map(|it| system_of(job, it)));
            for os in systems {
                jobs.set(&self.template_name(job, os), self.template(job, os)?);
            }

            for (index, instance) in job.instances.iter().enumerate() {
                jobs.set(
                    &self.instance_name(job, instance),
                    self.instance(job, instance, index)?,
                );
            }
        }
        Ok(jobs)
    }

    /// No other job of the repository has the same.
    fn name(&self, job: &Job) -> String {
        let workflow = slug(&self.pipeline.title);
        if job.id.is_main() {
            return workflow;
        }

        let namesakes = self
            .pipeline
            .jobs
            .iter()
            .filter(|other| other.title == job.title);
        let name = format!("{workflow}/{}", job.title);
        if namesakes.count() > 1 || name.len() > LONGEST_STAGE {
            return format!("{workflow}/{}", job.id.name);
        }
        name
    }

    /// GitLab shows the jobs whose names differ only in such brackets as one.
    fn instance_name(&self, job: &Job, instance: &Instance) -> String {
        let name = self.name(job);
        let os = instance.os.name();

        match &instance.cell {
            Some(cell) => format!("{name}: [{}, {os}]", cell.slug),
            None => format!("{name}: [{os}]"),
        }
    }

    fn template_name(&self, job: &Job, os: Os) -> String {
        format!(".{} on {}", self.name(job), os.name())
    }

    fn template(&self, job: &Job, os: Os) -> Result<Table, Problem> {
        let gitlab = &self.config.ci.gitlab;
        let mut written = Table::default();

        if !is_included(self.config) {
            written.set("stage", self.name(job));
        }
        if let (Some(image), Os::Linux) = (&gitlab.image, os) {
            written.set("image", &image.value);
        }
        written.set("rules", self.rules.except_on(&job.skipped_on));
        if let Some(timeout) = job.timeout {
            written.set(
                "timeout",
                format!("{} minutes", timeout.as_secs().div_ceil(60)),
            );
        }
        if let Some(environment) = self.environment(job)? {
            written.set("environment", environment);
        }

        let mut variables = self.checkout_variables()?;
        if is_included(self.config) {
            variables.extend(defaults_of_params(self.pipeline));
        }
        for &(name, value) in &job.fixed_variables {
            variables.set(name, value);
        }
        for (key, value) in gitlab.job.iter() {
            match (key, Value::from(&value.value)) {
                ("variables", Value::Table(own)) => variables.extend(own),
                (_, value) => written.set(key, value),
            }
        }
        if !variables.is_empty() {
            written.set("variables", variables);
        }

        let caches = self.caches(job, os);
        if !caches.is_empty() {
            written.set("cache", caches);
        }

        let before = commands_on(gitlab.before_script.as_ref(), os)?;
        if !before.is_empty() {
            written.set("before_script", Value::Lines(before));
        }
        written.set("script", Value::Lines(self.script(job, os)));
        written.set("after_script", Value::Lines(self.after_script(job, os)?));
        Ok(written)
    }

    fn instance(&self, job: &Job, instance: &Instance, index: usize) -> Result<Table, Problem> {
        let mut written =
            Table::default().with("extends", self.template_name(job, system_of(job, instance)));
        let needs = self.needs(job, instance);

        let mut variables = Table::default();
        let tags = self.tags(job, &instance.runner, &mut variables)?;
        if !tags.is_empty() {
            written.set("tags", tags);
        }

        let mut known = vec![JobVariable::Cell, JobVariable::System];
        if job.common_pack_count().is_none() {
            known.push(JobVariable::ExpectedPacks);
        }
        for variable in known {
            variables.set(
                variable_name(variable),
                value_in(instance, variable).unwrap_or_default(),
            );
        }
        if !job.senders.is_empty() {
            let packs = Vec::from_iter(needs.iter().filter_map(|need| need.pack.as_deref()));
            variables.set(PACKS, packs.join(" "));
        }
        written.set("variables", variables);

        // Jobs of one group take turns.
        if let Some(most) = self
            .pipeline
            .matrix
            .as_ref()
            .and_then(|matrix| matrix.max_parallel)
            && job.instances.len() as i64 > most
        {
            let group = format!(
                "{}-$CI_PIPELINE_ID-{}",
                slug(&self.name(job)),
                index as i64 % most
            );
            written.set("resource_group", group);
        }

        self.add_needs(&mut written, job, needs)?;
        written.set("artifacts", artifacts(job, instance));
        Ok(written)
    }

    /// Every instance of each job that this one needs.
    fn needs(&self, job: &Job, instance: &Instance) -> Vec<Need> {
        let mut needs = Vec::new();

        for needed in job.needs.iter().filter_map(|id| self.pipeline.job(id)) {
            let is_sender = job.senders.iter().any(|id| id.name == needed.id.name);
            for other in &needed.instances {
                let sends = is_sender && job.id.gets_pack(instance, &needed.id, other);
                needs.push(Need {
                    name: self.instance_name(needed, other),
                    pack: sends.then(|| expanded_in(other, &needed.commands.pack_name)),
                });
            }
        }
        needs
    }

    fn add_needs(&self, written: &mut Table, job: &Job, needs: Vec<Need>) -> Result<(), Problem> {
        if needs.len() <= MOST_NEEDS {
            let entries = needs.into_iter().map(|need| {
                Table::default()
                    .with("job", need.name)
                    .with("artifacts", need.pack.is_some())
            });
            written.set("needs", Vec::from_iter(entries));
            return Ok(());
        }

        if is_included(self.config)
            && let Some(file) = &self.config.ci.gitlab.file
        {
            let message = format!(
                "{} waits for {} jobs, and without stages of its own GitLab allows {MOST_NEEDS}",
                job.title,
                needs.len()
            );
            return Err(Problem::new(
                &file.span,
                message,
                "remove `file`, or exclude some cells",
            ));
        }

        // Without `needs`, a job waits for all earlier stages.
        let senders = needs.into_iter().filter(|need| need.pack.is_some());
        written.set(
            "dependencies",
            Value::Lines(senders.map(|need| need.name).collect()),
        );
        Ok(())
    }
}

/// A runner whose system is not known gets the script for a system that has an xtask.
fn system_of(job: &Job, instance: &Instance) -> Os {
    match job.systems.first() {
        Some(&other) if !job.systems.contains(&instance.os) => other,
        _ => instance.os,
    }
}

/// xtask collects only the files that hold no secret, so they can be kept after a failure too.
fn artifacts(job: &Job, instance: &Instance) -> Table {
    let mut paths = vec![format!("{TEMP_FOLDER}/{KEPT_FOLDER}")];
    if job.sends != Payload::Nothing {
        let pack = expanded_in(instance, &job.commands.pack_name);
        paths.push(format!("{TEMP_FOLDER}/{SENT_FOLDER}/{pack}"));
    }

    let reports = Table::default().with("junit", format!("{TEMP_FOLDER}/{JUNIT_FILE}"));
    Table::default()
        .with("when", "always")
        .with("paths", paths)
        .with("reports", reports)
}
