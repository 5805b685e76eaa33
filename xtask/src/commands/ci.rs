//! `xtask ci github`: a workflow from the config. Inputs reach xtask through variables, never through
//! shell text.

use std::collections::BTreeSet;
use std::sync::Arc;

use gates::config::{Cell, Config, Gate, GateId, ParamType, Templated};
use gates::eval::Scope;
use gates::host::{Os, files, git};
use gates::plan::{Plan, Request};
use gates::syntax::quote;
use serde_json::{Value, json};

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

/// JSON is YAML, so this is all the quoting that user's text needs. GitHub would evaluate a `${{`.
fn yaml(value: impl Into<Value>) -> String {
    value.into().to_string().replace("${{", "$ {{")
}

struct Workflow<'a> {
    config: &'a Config,
    scope: &'a Scope,
    /// `xtask` or `cargo xtask`.
    program: &'a str,
    /// The project's, from the top of the repository.
    folder: String,
    lfs: bool,
    submodules: bool,
    text: String,
}

pub fn run(global: &Global, project: &Project) -> Result<u8, Error> {
    let (config, root) = (project.config()?, &project.root);
    let plan = Plan::draft(config.clone(), project.facts(&config)?, &project.env, &Request::default())?;
    fits_github(&config)?;
    let top = git::top_of(root).unwrap_or(root);
    let holds = |path: std::path::PathBuf, text: &str| {
        std::fs::read_to_string(path).is_ok_and(|content| content.contains(text))
    };
    let mut workflow = Workflow {
        config: &config,
        scope: &plan.scope,
        program: if holds(root.join(".cargo/config.toml"), "xtask =") { "cargo xtask" } else { "xtask" },
        folder: files::shown(root, top),
        lfs: config.checkout.lfs.unwrap_or_else(|| holds(top.join(".gitattributes"), "filter=lfs")),
        submodules: config.checkout.submodules.unwrap_or_else(|| top.join(".gitmodules").exists()),
        text: String::new(),
    };
    let selected: BTreeSet<usize> = plan
        .jobs
        .iter()
        .filter(|job| job.is_selected())
        .filter_map(|job| if let GateId::Gate(index) = job.gate { Some(index) } else { None })
        .collect();
    workflow.triggers();
    workflow.jobs(&selected)?;
    Ok(report::text(global, &workflow.text))
}

fn fits_github(config: &Config) -> Result<(), Error> {
    const MOST_INPUTS: usize = 25;
    if config.params.0.len() > MOST_INPUTS {
        return Err(Error::Usage(format!(
            "a GitHub workflow takes at most {MOST_INPUTS} inputs; make some params [vars]"
        )));
    }
    match config.secret_names().into_iter().find(|name| name.starts_with("GITHUB_") && *name != "GITHUB_TOKEN") {
        Some(name) => {
            Err(Error::Usage(format!("GitHub keeps the prefix GITHUB_ to itself, so rename the secret {name}")))
        }
        None => Ok(()),
    }
}

impl Workflow<'_> {
    fn triggers(&mut self) {
        let setup = if self.program == "xtask" { "# The runners need xtask on PATH.\n" } else { "" };
        self.text = format!(
            "# Written by `xtask ci github` from .config/gates.toml.\n{setup}name: gates\non:\n  pull_request:\n  workflow_dispatch:\n"
        );
        self.text += if self.config.params.0.is_empty() { "" } else { "    inputs:\n" };
        for (name, param) in self.config.params.iter() {
            let choices =
                param.choices().filter(|_| param.kind() != ParamType::List && param.kind() != ParamType::Bool);
            let kind = if param.kind() == ParamType::Bool {
                "boolean"
            } else if choices.is_some() {
                "choice"
            } else {
                "string"
            };
            self.text += &format!(
                "      {name}:\n        description: {}\n        type: {kind}\n",
                yaml(param.help.as_deref().unwrap_or(name))
            );
            self.text += &match param.default() {
                None => "        required: true\n".to_owned(),
                Some(value @ (Value::Bool(_) | Value::String(_))) => format!("        default: {}\n", yaml(value)),
                Some(other) => format!("        default: {}\n", yaml(other.to_string())),
            };
            choices.into_iter().for_each(|choices| self.text += &format!("        options: {}\n", yaml(choices)));
        }
        self.text += "concurrency:\n  group: ${{ github.workflow }}-${{ github.ref }}\n  cancel-in-progress: ${{ github.event_name == 'pull_request' }}\npermissions:\n  contents: read\njobs:\n";
    }

    fn runner(&self, key: Option<&Templated>, cell: Option<&Arc<Cell>>, os: Os) -> Result<Option<Value>, Error> {
        let scope = self.scope.in_cell(cell).with_facts(|facts| facts.os = os);
        let Some(key) = key else {
            return Ok(Some(if os == Os::Linux { "ubuntu-latest" } else { "windows-latest" }.into()));
        };
        let labels = scope
            .on_this_system(key)
            .map(|key| scope.texts(key))
            .transpose()
            .map_err(|error| Error::Config(self.config.source.error(vec![error.problem])))?;
        Ok(labels.map(|labels| if let [only] = &labels[..] { only.as_str().into() } else { labels.into() }))
    }

    /// A cell runs on its own system. Without one, `[ci] runs-on` may name a runner for each.
    fn entries(&self) -> Result<Vec<Value>, Error> {
        let key = self.config.ci.runs_on.as_ref();
        let cells: Vec<Option<&Arc<Cell>>> =
            if self.config.cells.is_empty() { vec![None] } else { self.config.cells.iter().map(Some).collect() };
        let mut entries = Vec::new();
        for (cell, os) in cells.into_iter().flat_map(|cell| [(cell, Os::Linux), (cell, Os::Windows)]) {
            let is_due = match cell.filter(|cell| cell.values.contains_key("os")) {
                Some(cell) => cell.other_system(os).is_none(),
                None => os == Os::Linux || key.is_some_and(|key| matches!(key.node, gates::config::Node::ByOs(_))),
            };
            let slug = cell.map_or("all", |cell| &cell.slug);
            entries.extend(
                is_due
                    .then(|| self.runner(key, cell, os))
                    .transpose()?
                    .flatten()
                    .map(|runner| json!({ "cell": slug, "os": os.name(), "runner": runner })),
            );
        }
        Ok(entries)
    }

    fn jobs(&mut self, selected: &BTreeSet<usize>) -> Result<(), Error> {
        let config = self.config;
        let (once, usual): (Vec<usize>, Vec<usize>) = selected.iter().partition(|&&index| config.gates[index].once);
        let id = |index: usize| match config.gates[index].once {
            true => format!(
                "once-{index}-{}",
                config.gates[index].name().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            ),
            false => "gates".to_owned(),
        };
        let needs = |gates: &[usize]| {
            gates
                .iter()
                .flat_map(|&gate| config.needs(gate).ones())
                .map(id)
                .filter(|need| *need != id(gates[0]))
                .collect::<BTreeSet<_>>()
        };
        if let Some(&between) = once
            .iter()
            .find(|&&gate| !usual.is_empty() && needs(&usual).contains(&id(gate)) && needs(&[gate]).contains("gates"))
        {
            return Err(Error::Usage(format!(
                "the `once` gate {} stands between other gates, and one job cannot wait halfway; make those after it `once` too",
                config.gates[between].name()
            )));
        }
        let gates = |indices: &[usize]| indices.iter().map(|&index| &config.gates[index].value).collect::<Vec<_>>();
        if !usual.is_empty() {
            let matrix = config.matrix.as_ref();
            for cell in config
                .cells
                .iter()
                .filter(|cell| [Os::Linux, Os::Windows].iter().all(|os| cell.other_system(*os).is_some()))
            {
                self.text += &format!("  # The cell {} has no job: xtask runs on Linux and Windows.\n", cell.slug);
            }
            self.text += "  gates:\n    name: gates (${{ matrix.cell }}, ${{ matrix.os }})\n    runs-on: ${{ matrix.runner }}\n    strategy:\n";
            self.text += &format!("      fail-fast: {}\n", matrix.and_then(|matrix| matrix.fail_fast).unwrap_or(true));
            matrix
                .and_then(|matrix| matrix.max_parallel)
                .into_iter()
                .for_each(|most| self.text += &format!("      max-parallel: {most}\n"));
            self.text += &format!(
                "      matrix:\n        include:\n{}",
                self.entries()?.into_iter().map(|entry| format!("          - {}\n", yaml(entry))).collect::<String>()
            );
            let flags = if matrix.is_some() {
                " --cell \"$CELL\"".to_owned()
            } else {
                once.iter().map(|&gate| format!(" --skip {}", quote(config.gates[gate].name()))).collect()
            };
            self.steps(&gates(&usual), &needs(&usual), &flags, "gates-${{ matrix.cell }}-${{ matrix.os }}");
        }
        for &index in &once {
            let gate = &config.gates[index];
            let shared = || self.runner(config.ci.runs_on.as_ref(), config.cells.first(), Os::Linux);
            let runner = gate.runs_on.as_ref().map_or_else(shared, |key| self.runner(Some(key), None, Os::Linux))?;
            self.text += &format!(
                "  {}:\n    name: {}\n    runs-on: {}\n",
                id(index),
                yaml(gate.name()),
                yaml(runner.unwrap_or("ubuntu-latest".into()))
            );
            self.steps(
                &[gate],
                &needs(&[index]),
                &format!(" --only {}", quote(gate.name())),
                &format!("gates-{}", id(index)),
            );
        }
        Ok(())
    }

    /// The variables of a job's steps, as YAML.
    fn variables(&self, gates: &[&Gate]) -> String {
        let config = self.config;
        let gates: Vec<&Gate> =
            gates.iter().copied().chain(config.setup.as_deref()).chain(config.cleanup.as_deref()).collect();
        let mut secrets: BTreeSet<&str> =
            gates.iter().flat_map(|gate| &gate.secrets).map(|name| name.as_str()).collect();
        for access in config.stores_of(gates.iter().copied()) {
            secrets.extend(access.credentials.map_or(vec!["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], |own| {
                [&own.id, &own.secret].into_iter().chain(&own.token).map(|name| name.as_str()).collect()
            }));
        }
        let remote = config
            .cache
            .remote
            .iter()
            .flat_map(|remote| {
                [Some(&remote.bucket), remote.endpoint.as_ref(), remote.region.as_ref(), remote.prefix.as_ref()]
            })
            .flatten();
        let named = config.uses(remote.flat_map(Templated::exprs));
        let mut lines: Vec<String> = named
            .iter()
            .filter_map(|name| name.strip_prefix("env."))
            .map(|name| format!("{name}: ${{{{ vars.{name} }}}}"))
            .collect();
        lines.extend(secrets.iter().map(|name| format!("{name}: ${{{{ secrets.{name} }}}}")));
        for (name, param) in config.params.iter() {
            // A pull request has no inputs, so a required param comes from the repository's variables then.
            let (variable, is_required) =
                (gates::eval::param_variable(name), param.default().is_none() && param.kind() != ParamType::Bool);
            lines.push(format!(
                "{variable}: ${{{{ inputs.{name}{} }}}}",
                if is_required { format!(" || vars.{variable}") } else { String::new() }
            ));
        }
        lines.iter().map(|line| format!("          {line}\n")).collect()
    }

    fn steps(&mut self, gates: &[&Gate], needs: &BTreeSet<String>, flags: &str, artifact: &str) {
        let (folder, program) = (yaml(self.folder.as_str()), self.program);
        let variables =
            self.variables(gates) + if flags.contains("$CELL") { "          CELL: ${{ matrix.cell }}\n" } else { "" };
        let env = if variables.is_empty() { variables } else { format!("        env:\n{variables}") };
        if !needs.is_empty() {
            self.text += &format!("    needs: {}\n", yaml(Vec::from_iter(needs.iter().map(String::as_str))));
        }
        self.text += &format!(
            "    defaults:\n      run:\n        shell: bash\n        working-directory: {folder}\n    steps:\n      - uses: actions/checkout@v5\n        with:\n"
        );
        self.text += &format!(
            "          persist-credentials: false\n          submodules: {}\n          lfs: {}\n",
            if self.submodules { "recursive" } else { "false" },
            self.lfs
        );
        if !needs.is_empty() && self.config.gates.iter().any(|gate| gate.artifacts.is_some()) {
            self.text += &format!(
                "      - uses: actions/download-artifact@v5\n        with:\n          pattern: gates-*\n          merge-multiple: true\n          path: {folder}\n"
            );
        }
        self.text += &format!(
            "      # With exec, a cancel reaches xtask and not only its shell.\n      - id: gate\n        run: {}\n{env}",
            yaml(format!("exec {program} gate{flags}"))
        );
        self.text += &format!("      - if: always()\n        run: {program} cleanup\n{env}");
        if gates.iter().any(|gate| gate.artifacts.is_some()) {
            self.text +=
                "      - if: steps.gate.outputs.artifacts\n        uses: actions/upload-artifact@v4\n        with:\n";
            self.text += &format!(
                "          name: {artifact}\n          path: ${{{{ steps.gate.outputs.artifacts }}}}\n          include-hidden-files: true\n"
            );
        }
    }
}
