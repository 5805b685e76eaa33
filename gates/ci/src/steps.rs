//! The steps of a job that runs gates.

use super::Generator;
use super::crossing::Payload;
use super::expression::{inert, slug};
use super::job::GateJob;
use super::model::{Action, CHECKOUT, DOWNLOAD_ARTIFACT, Step, UPLOAD_ARTIFACT};
use super::shell::{self, Systems, Word};
use super::split::Kind;
use super::yaml::Table;
use gates_config::{Map, Problem, Raw, Spanned};
use gates_host::Os;

/// Folders in the runner's temporary one.
const RECEIVED: &str = "xtask-received";
const SENT: &str = "xtask-sent";
/// For so long, a failed job can be run again without those before it.
const HANDOVER_DAYS: i64 = 7;

fn written(steps: &[Spanned<Map<Spanned<Raw>>>]) -> impl Iterator<Item = Step> {
    steps
        .iter()
        .map(|step| Step::of(Action::Written(Table::from(&step.value))))
}

impl Generator<'_> {
    pub(super) fn steps(&self, job: &GateJob, all: &[GateJob]) -> Result<Vec<Step>, Problem> {
        let systems = self.systems(&job.instances)?;
        let secrets = self.env_of_secrets(&job.secrets, &job.skipped);
        let caches = self.cache_steps(&job.share.gates, &self.instance_name(job), &systems);

        let mut steps = vec![self.checkout()];
        steps.extend(written(&self.keys.before));
        steps.extend(self.install_steps(&systems));
        steps.extend(caches.before);
        steps.extend(self.setup(job, &systems));
        steps.extend(
            job.senders
                .iter()
                .map(|&sender| self.download(&all[sender], job)),
        );

        let words = self.gate_command(job);
        let gate = systems.steps(|os| {
            // With exec, a cancel reaches xtask and not only its shell.
            let start = if os == Os::Linux { "exec " } else { "" };
            let command = format!("{start}{}", shell::command_line(&words, os));
            Step::run(command)
                .named("Run the gates")
                .with_id("gate")
                .with_env(secrets.clone())
        });
        steps.extend(gate.clone());
        let cleanup = self.xtask(&["cleanup"]);
        steps.extend(systems.steps(|os| {
            Step::run(shell::command_line(&cleanup, os))
                .only_if(["always()"])
                .with_env(secrets.clone())
        }));

        steps.extend(self.uploads(job, &gate));
        steps.extend(caches.after);
        steps.extend(written(&self.keys.after));
        Ok(steps)
    }

    fn checkout(&self) -> Step {
        let wanted = self.config.checkout;
        let repository = self.repository;
        let mut with = Table::default().with("persist-credentials", false);
        if wanted.submodules.unwrap_or(repository.has_submodules) {
            with.set("submodules", "recursive");
        }
        if wanted.lfs.unwrap_or(repository.has_lfs) {
            with.set("lfs", true);
        }
        for (key, value) in self.keys.checkout.iter() {
            with.set(key, &value.value);
        }

        Step::uses(CHECKOUT, with)
    }

    /// A path in the repository, from the runner's workspace.
    pub(super) fn in_workspace(&self, path: &str) -> String {
        match self.keys.checkout.get("path").map(|path| &path.value) {
            Some(Raw::Text(checkout)) => {
                format!("{}/{}", checkout.trim_end_matches('/'), inert(path))
            }
            _ => inert(path),
        }
    }

    /// `gate` installs the other tools by itself.
    fn setup(&self, job: &GateJob, systems: &Systems) -> Vec<Step> {
        let gates = self.with_setup_and_cleanup(&job.share.gates);
        let tools = gates.iter().flat_map(|gate| self.config.tools_of(gate));
        let commands =
            Vec::from_iter(tools.filter_map(|name| self.config.tools.get(name)?.install.as_ref()));
        if !systems
            .0
            .iter()
            .any(|&os| commands.iter().any(|command| command.on(os).is_some()))
        {
            return Vec::new();
        }

        let mut words = self.xtask(&["setup", "--install-only"]);
        words.extend(
            self.gates(&job.share.gates)
                .iter()
                .map(|gate| Word::from(gate.name())),
        );
        if job.share.is_per_cell()
            && self
                .config
                .tools
                .keys()
                .any(|name| self.config.tool_differs_by_cell(name))
        {
            words.extend(["--cell".into(), Word::Expanded("${CELL}".to_owned())]);
        }

        systems.steps(|os| Step::run(shell::command_line(&words, os)))
    }

    fn gate_command(&self, job: &GateJob) -> Vec<Word> {
        let share = &job.share;
        let name_of = |gate: &usize| Word::from(self.config.gates[*gate].name());
        let mut words = self.xtask(&["gate"]);
        if share.kind == Kind::Shared(0) {
            // Without `--only`, a new default gate in the cells runs even before the workflow is generated again.
            let mut elsewhere = self.selected.clone();
            elsewhere.retain(|gate| !share.gates.contains(gate));
            if !self.keys.gates.is_empty() {
                let is_needed = |gate: usize| {
                    share
                        .gates
                        .iter()
                        .any(|&other| self.config.needs(other).contains(gate))
                };

                words.extend(
                    share
                        .gates
                        .iter()
                        .filter(|&&gate| !is_needed(gate))
                        .map(name_of),
                );
                elsewhere = share.needed_gates.clone();
            }

            for gate in &elsewhere {
                words.extend(["--skip".into(), name_of(gate)]);
            }
        } else {
            words.push("--only".into());
            words.extend(share.gates.iter().map(name_of));
        }

        let has_cell = share.is_per_cell() && self.config.matrix.is_some();
        if has_cell {
            words.extend(["--cell".into(), Word::Expanded("${CELL}".to_owned())]);
        }

        // Its key would cover the outputs of what it needs, and those may not have crossed.
        if !share.is_per_cell()
            && !share.needs.is_empty()
            && self.gates(&share.gates)[0].sources.is_some()
        {
            words.push("--force".into());
        }

        if !job.senders.is_empty() {
            let count = match job.same_expected() {
                Some(count) => Word::Text(count.to_string()),
                None => Word::Expanded("${EXPECTED}".to_owned()),
            };

            words.extend([
                "--receive".into(),
                Word::Expanded(format!("${{RUNNER_TEMP}}/{RECEIVED}")),
            ]);
            words.extend(["--expect".into(), count]);
        }

        if job.sends != Payload::Nothing {
            // A receiver takes them in the order of their names, so that a later job's file replaces an earlier one's.
            let cell = if has_cell { ".${CELL}" } else { "" };
            let file = format!(
                "${{RUNNER_TEMP}}/{SENT}/{:03}{cell}.${{RUNNER_OS}}.tar.zst",
                job.index
            );
            words.extend(["--send".into(), Word::Expanded(file)]);
        }

        if job.sends == Payload::Outputs {
            words.push("--send-outputs".into());
        }
        words
    }

    /// Starts the names of a job's artifacts and caches.
    fn job_name(&self, job: &GateJob) -> String {
        match job.share.kind {
            Kind::Shared(0) => slug(&self.title()),
            _ => format!("{}-{}", slug(&self.title()), job.share.id),
        }
    }

    fn instance_name(&self, job: &GateJob) -> String {
        let instance = if job.share.is_per_cell() {
            "${{ matrix.cell }}.${{ matrix.os }}"
        } else {
            "once"
        };
        format!("{}.{instance}", self.job_name(job))
    }

    fn download(&self, sender: &GateJob, receiver: &GateJob) -> Step {
        let pattern = if receiver.share.is_per_cell() {
            format!("handover.{}", self.instance_name(sender))
        } else {
            format!("handover.{}.*", self.job_name(sender))
        };

        let with = Table::default()
            .with("pattern", pattern)
            .with("merge-multiple", true);
        Step::uses(
            DOWNLOAD_ARTIFACT,
            with.with("path", format!("${{{{ runner.temp }}}}/{RECEIVED}")),
        )
    }

    /// `gate` holds the steps that ran the gates.
    fn uploads(&self, job: &GateJob, gate: &[Step]) -> Vec<Step> {
        let upload = |name: String, path: String| {
            // A job that is run again uploads under the same names.
            Table::default()
                .with("name", name)
                .with("path", path)
                .with("overwrite", true)
        };

        let mut name = self.job_name(job);
        if job.share.is_per_cell() {
            name += &format!("-{}-${{{{ matrix.os }}}}", self.cell_name());
        }

        let mut steps = Vec::new();
        for (output, name) in [
            ("artifacts", name.clone()),
            ("logs", format!("logs-{name}")),
        ] {
            let with = upload(name, shell::embedded_output(gate, output))
                .with("include-hidden-files", true);
            let step = Step::uses(UPLOAD_ARTIFACT, with).named(format!("Upload the {output}"));
            steps.push(step.only_if(["always()".to_owned(), shell::output(gate, output)]));
        }

        if job.sends != Payload::Nothing {
            let with = upload(
                format!("handover.{}", self.instance_name(job)),
                format!("${{{{ runner.temp }}}}/{SENT}"),
            )
            .with("if-no-files-found", "error")
            .with("compression-level", 0)
            .with("retention-days", HANDOVER_DAYS);
            steps.push(Step::uses(UPLOAD_ARTIFACT, with).named("Hand over to later jobs"));
        }
        steps
    }
}
