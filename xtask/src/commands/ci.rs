//! `xtask ci github`: a workflow from the config. Inputs reach xtask through variables, never through
//! shell text.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use gates::config::{Cell, Config, Gate, GateId, Node, Param, ParamType, Templated};
use gates::eval::Scope;
use gates::host::{Os, files, git};
use gates::plan::{Plan, Request};
use gates::syntax::quote;
use serde_json::{Value, json};

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

/// The id of the job that runs every gate without `once`.
const MATRIX_JOB: &str = "gates";

const CONCURRENCY_AND_PERMISSIONS: &str = "\
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
permissions:
  contents: read
";

/// JSON is YAML, so this is all the quoting that the user's text needs. GitHub would evaluate a `${{`.
fn yaml(value: impl Into<Value>) -> String {
    value.into().to_string().replace("${{", "$ {{")
}

struct Workflow<'a> {
    config: &'a Config,
    scope: &'a Scope,
    /// `xtask` or `cargo xtask`.
    program: &'a str,
    /// The project's folder, from the top of the repository.
    folder: String,
    lfs: bool,
    submodules: bool,
}

/// What differs between the steps of one job and those of another.
struct Job<'a> {
    gates: Vec<&'a Gate>,
    /// The ids of the jobs that it waits for.
    needs: BTreeSet<String>,
    /// For `xtask gate`.
    flags: String,
    /// The flags read the matrix cell from `$CELL`.
    takes_cell: bool,
    artifact_name: String,
}

pub fn run(global: &Global, project: &Project) -> Result<u8, Error> {
    let config = project.config()?;
    let plan = Plan::draft(config.clone(), project.facts(&config)?, &project.env, &Request::default())?;
    check_github_limits(&config)?;
    let root = &project.root;
    let top = git::top_of(root).unwrap_or(root);
    let has_alias = file_contains(&root.join(".cargo/config.toml"), "xtask =");
    let workflow = Workflow {
        config: &config,
        scope: &plan.scope,
        program: if has_alias { "cargo xtask" } else { "xtask" },
        folder: files::shown(root, top),
        lfs: config.checkout.lfs.unwrap_or_else(|| file_contains(&top.join(".gitattributes"), "filter=lfs")),
        submodules: config.checkout.submodules.unwrap_or_else(|| top.join(".gitmodules").exists()),
    };
    let mut selected = BTreeSet::new();
    for job in &plan.jobs {
        if job.is_selected()
            && let GateId::Gate(index) = job.gate
        {
            selected.insert(index);
        }
    }
    let text = workflow.header() + &workflow.jobs(&selected)?;
    Ok(report::text(global, &text))
}

fn file_contains(path: &Path, text: &str) -> bool {
    std::fs::read_to_string(path).is_ok_and(|content| content.contains(text))
}

fn check_github_limits(config: &Config) -> Result<(), Error> {
    const MAX_INPUTS: usize = 25;
    if config.params.0.len() > MAX_INPUTS {
        let message = format!("a GitHub workflow takes at most {MAX_INPUTS} inputs; make some params [vars]");
        return Err(Error::Usage(message));
    }
    for name in config.secret_names() {
        if name.starts_with("GITHUB_") && name != "GITHUB_TOKEN" {
            let message = format!("GitHub keeps the prefix GITHUB_ to itself, so rename the secret {name}");
            return Err(Error::Usage(message));
        }
    }
    Ok(())
}

/// A param as an input of `workflow_dispatch`.
fn input(name: &str, param: &Param) -> String {
    let choices = match param.kind() {
        ParamType::List | ParamType::Bool => None,
        _ => param.choices(),
    };
    let kind = match param.kind() {
        ParamType::Bool => "boolean",
        _ if choices.is_some() => "choice",
        _ => "string",
    };
    let mut text = format!("      {name}:\n");
    text += &format!("        description: {}\n", yaml(param.help.as_deref().unwrap_or(name)));
    text += &format!("        type: {kind}\n");
    text += &match param.default() {
        None => "        required: true\n".to_owned(),
        Some(value @ (Value::Bool(_) | Value::String(_))) => format!("        default: {}\n", yaml(value)),
        Some(other) => format!("        default: {}\n", yaml(other.to_string())),
    };
    if let Some(choices) = choices {
        text += &format!("        options: {}\n", yaml(choices));
    }
    text
}

impl Workflow<'_> {
    /// Everything before the jobs.
    fn header(&self) -> String {
        let mut text = "# Written by `xtask ci github` from .config/gates.toml.\n".to_owned();
        if self.program == "xtask" {
            text += "# The runners need xtask on PATH.\n";
        }
        text += "name: gates\non:\n  pull_request:\n  workflow_dispatch:\n";
        if !self.config.params.0.is_empty() {
            text += "    inputs:\n";
        }
        for (name, param) in self.config.params.iter() {
            text += &input(name, param);
        }
        text + CONCURRENCY_AND_PERMISSIONS
    }

    /// The value of `runs-on`. `None` if `runs_on` names runners only for other systems.
    fn runner(&self, runs_on: Option<&Templated>, cell: Option<&Arc<Cell>>, os: Os) -> Result<Option<Value>, Error> {
        let Some(runs_on) = runs_on else {
            let hosted = if os == Os::Linux { "ubuntu-latest" } else { "windows-latest" };
            return Ok(Some(hosted.into()));
        };
        let scope = self.scope.in_cell(cell).with_facts(|facts| facts.os = os);
        let Some(runs_on) = scope.on_this_system(runs_on) else { return Ok(None) };
        let labels =
            scope.texts(runs_on).map_err(|error| Error::Config(self.config.source.error(vec![error.problem])))?;
        match &labels[..] {
            [only] => Ok(Some(only.as_str().into())),
            _ => Ok(Some(labels.into())),
        }
    }

    /// A cell with an `os` runs there. Any other runs on Linux, or on each system that `[ci] runs-on` names.
    fn matrix_entries(&self) -> Result<Vec<Value>, Error> {
        let runs_on = self.config.ci.runs_on.as_ref();
        let has_runner_per_os = runs_on.is_some_and(|runs_on| matches!(runs_on.node, Node::ByOs(_)));
        let mut cells: Vec<Option<&Arc<Cell>>> = self.config.cells.iter().map(Some).collect();
        if cells.is_empty() {
            cells.push(None);
        }
        let mut entries = Vec::new();
        for cell in cells {
            let slug = cell.map_or("all", |cell| &cell.slug);
            for os in [Os::Linux, Os::Windows] {
                let runs_here = match cell {
                    Some(cell) if cell.values.contains_key("os") => cell.other_system(os).is_none(),
                    _ => os == Os::Linux || has_runner_per_os,
                };
                if runs_here && let Some(runner) = self.runner(runs_on, cell, os)? {
                    entries.push(json!({ "cell": slug, "os": os.name(), "runner": runner }));
                }
            }
        }
        Ok(entries)
    }

    /// The id of the job that runs a gate.
    fn job_id(&self, index: usize) -> String {
        let gate = &self.config.gates[index];
        if !gate.once {
            return MATRIX_JOB.to_owned();
        }
        format!("once-{index}-{}", gate.name().replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
    }

    /// The ids of the other jobs that the gates of one job need.
    fn needs(&self, gates: &[usize]) -> BTreeSet<String> {
        let needed = gates.iter().flat_map(|&gate| self.config.needs(gate).ones());
        let mut ids: BTreeSet<String> = needed.map(|gate| self.job_id(gate)).collect();
        if let Some(&first) = gates.first() {
            ids.remove(&self.job_id(first));
        }
        ids
    }

    /// One job for each `once` gate, and one matrix job for all the others.
    fn jobs(&self, selected: &BTreeSet<usize>) -> Result<String, Error> {
        let (once, per_cell): (Vec<usize>, Vec<usize>) =
            selected.iter().partition(|&&index| self.config.gates[index].once);
        let matrix_needs = self.needs(&per_cell);
        for &gate in &once {
            if matrix_needs.contains(&self.job_id(gate)) && self.needs(&[gate]).contains(MATRIX_JOB) {
                let name = self.config.gates[gate].name();
                return Err(Error::Usage(format!(
                    "the `once` gate {name} stands between other gates, and one job cannot wait halfway; \
                     make those after it `once` too"
                )));
            }
        }
        let mut text = "jobs:\n".to_owned();
        if !per_cell.is_empty() {
            text += &self.matrix_job(&per_cell, &once)?;
        }
        for &gate in &once {
            text += &self.once_job(gate)?;
        }
        Ok(text)
    }

    fn matrix_job(&self, gates: &[usize], once: &[usize]) -> Result<String, Error> {
        let config = self.config;
        let matrix = config.matrix.as_ref();
        let mut text = String::new();
        for cell in &config.cells {
            if cell.other_system(Os::Linux).is_some() && cell.other_system(Os::Windows).is_some() {
                text += &format!("  # The cell {} has no job: xtask runs on Linux and Windows.\n", cell.slug);
            }
        }
        text += &format!("  {MATRIX_JOB}:\n");
        text += "    name: gates (${{ matrix.cell }}, ${{ matrix.os }})\n";
        text += "    runs-on: ${{ matrix.runner }}\n    strategy:\n";
        text += &format!("      fail-fast: {}\n", matrix.and_then(|matrix| matrix.fail_fast).unwrap_or(true));
        if let Some(max_parallel) = matrix.and_then(|matrix| matrix.max_parallel) {
            text += &format!("      max-parallel: {max_parallel}\n");
        }
        text += "      matrix:\n        include:\n";
        for entry in self.matrix_entries()? {
            text += &format!("          - {}\n", yaml(entry));
        }
        let takes_cell = matrix.is_some();
        let flags = if takes_cell {
            " --cell \"$CELL\"".to_owned()
        } else {
            once.iter().map(|&gate| format!(" --skip {}", quote(config.gates[gate].name()))).collect()
        };
        text += &self.steps(&Job {
            gates: gates.iter().map(|&index| &config.gates[index].value).collect(),
            needs: self.needs(gates),
            flags,
            takes_cell,
            artifact_name: "gates-${{ matrix.cell }}-${{ matrix.os }}".to_owned(),
        });
        Ok(text)
    }

    fn once_job(&self, index: usize) -> Result<String, Error> {
        let gate = &self.config.gates[index];
        let id = self.job_id(index);
        let runner = match &gate.runs_on {
            Some(runs_on) => self.runner(Some(runs_on), None, Os::Linux)?,
            None => self.runner(self.config.ci.runs_on.as_ref(), self.config.cells.first(), Os::Linux)?,
        };
        let runner = yaml(runner.unwrap_or("ubuntu-latest".into()));
        let mut text = format!("  {id}:\n    name: {}\n    runs-on: {runner}\n", yaml(gate.name()));
        text += &self.steps(&Job {
            gates: vec![gate],
            needs: self.needs(&[index]),
            flags: format!(" --only {}", quote(gate.name())),
            takes_cell: false,
            artifact_name: format!("gates-{id}"),
        });
        Ok(text)
    }

    /// The secrets that a job's gates, the setup, the cleanup and their stores read.
    fn secrets<'a>(&'a self, job: &Job<'a>) -> BTreeSet<&'a str> {
        let config = self.config;
        let gates = job.gates.iter().copied().chain(config.setup.as_deref()).chain(config.cleanup.as_deref());
        let gates: Vec<&Gate> = gates.collect();
        let mut secrets: BTreeSet<&str> =
            gates.iter().flat_map(|gate| &gate.secrets).map(|name| name.as_str()).collect();
        for access in config.stores_of(gates) {
            match access.credentials {
                Some(own) => {
                    secrets.extend([&own.id, &own.secret].into_iter().chain(&own.token).map(|name| name.as_str()))
                }
                None => secrets.extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]),
            }
        }
        secrets
    }

    /// The `env` key of a job's steps. Empty if they need no variable.
    fn env(&self, job: &Job) -> String {
        let config = self.config;
        let mut lines = Vec::new();
        let mut remote_settings = Vec::new();
        if let Some(remote) = &config.cache.remote {
            remote_settings.push(&remote.bucket);
            remote_settings.extend([&remote.endpoint, &remote.region, &remote.prefix].into_iter().flatten());
        }
        for used in config.uses(remote_settings.into_iter().flat_map(Templated::exprs)).iter() {
            if let Some(name) = used.strip_prefix("env.") {
                lines.push(format!("{name}: ${{{{ vars.{name} }}}}"));
            }
        }
        for name in self.secrets(job) {
            lines.push(format!("{name}: ${{{{ secrets.{name} }}}}"));
        }
        for (name, param) in config.params.iter() {
            let variable = gates::eval::param_variable(name);
            let mut expression = format!("inputs.{name}");
            // A pull request has no inputs, so a required param comes from the repository's variables then.
            if param.default().is_none() && param.kind() != ParamType::Bool {
                expression += &format!(" || vars.{variable}");
            }
            lines.push(format!("{variable}: ${{{{ {expression} }}}}"));
        }
        if job.takes_cell {
            lines.push("CELL: ${{ matrix.cell }}".to_owned());
        }
        if lines.is_empty() {
            return String::new();
        }
        let variables: String = lines.iter().map(|line| format!("          {line}\n")).collect();
        format!("        env:\n{variables}")
    }

    fn steps(&self, job: &Job) -> String {
        let folder = yaml(self.folder.as_str());
        let program = self.program;
        let env = self.env(job);
        let mut text = String::new();
        if !job.needs.is_empty() {
            let ids: Vec<&str> = job.needs.iter().map(String::as_str).collect();
            text += &format!("    needs: {}\n", yaml(ids));
        }
        text += &format!("    defaults:\n      run:\n        shell: bash\n        working-directory: {folder}\n");
        text += "    steps:\n      - uses: actions/checkout@v5\n        with:\n          persist-credentials: false\n";
        text += &format!("          submodules: {}\n", if self.submodules { "recursive" } else { "false" });
        text += &format!("          lfs: {}\n", self.lfs);
        if !job.needs.is_empty() && self.config.gates.iter().any(|gate| gate.artifacts.is_some()) {
            text += "      - uses: actions/download-artifact@v5\n        with:\n";
            text += &format!("          pattern: gates-*\n          merge-multiple: true\n          path: {folder}\n");
        }
        let command = yaml(format!("exec {program} gate{}", job.flags));
        text += "      # With exec, a cancel reaches xtask and not only its shell.\n";
        text += &format!("      - id: gate\n        run: {command}\n{env}");
        text += &format!("      - if: always()\n        run: {program} cleanup\n{env}");
        if job.gates.iter().any(|gate| gate.artifacts.is_some()) {
            text += "      - if: steps.gate.outputs.artifacts\n        uses: actions/upload-artifact@v4\n";
            text += &format!("        with:\n          name: {}\n", job.artifact_name);
            text += "          path: ${{ steps.gate.outputs.artifacts }}\n          include-hidden-files: true\n";
        }
        text
    }
}
