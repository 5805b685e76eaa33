//! `.config/gates.toml`: text in, a checked config out. Every part has its place in the text.
//!
//! The doc comments on the deserialized types are the descriptions in the JSON schema.

mod action;
mod architecture;
mod axes;
mod by_os;
mod cache;
mod cell;
mod check;
mod ci;
mod container;
mod de;
mod deserializer;
mod document;
mod gate;
mod git;
mod gpus;
mod hook_kind;
mod host;
mod identifier;
mod include;
mod key;
mod matrix;
mod matrix_uses;
mod needs;
mod param;
mod problem;
mod read;
mod s3;
mod settings;
mod shape;
mod shell_syntax;
mod single_step;
mod slug;
mod source;
mod span;
mod step;
mod step_table;
#[cfg(test)]
mod tests;
mod tool;
mod units;
mod uses;
mod value;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use fixedbitset::FixedBitSet;
use schemars::JsonSchema;
use serde::Deserialize;

use Effect::{ChangesBuild, LeavesBuild};
pub use action::*;
pub use architecture::{Architecture, CodeKind, parse_architectures};
pub use by_os::ByOs;
pub use cache::{COMPILER_CACHES, Cache, Dist, RemoteKeys};
pub use cell::Cell;
pub use ci::{Ci, EVENTS_AFTER_A_FORK, Gitlab, WorkflowKeys, XtaskSource};
pub use container::ContainerKeys;
pub use de::{Map, Raw};
pub use gate::{Gate, GateId, UnknownGate};
pub use git::{Checkout, Hooks};
pub use gpus::{DEVICE_ORDER, GpuCount, VISIBLE_DEVICES};
pub use hook_kind::HookKind;
pub use host::{Host, LOCAL_HOST, UsersHosts};
pub use include::ReadFile;
pub(crate) use key::Evaluated;
pub use key::{Effect, Key, KeyValue, Keys};
pub use matrix::Matrix;
pub(crate) use param::unquoted;
pub use param::{Param, ParamType, ParamValueError};
pub use problem::Problem;
pub use s3::{Access, Addressing, Credentials};
pub use settings::Settings;
pub use shape::Shape;
pub use single_step::Exec;
pub use source::{ConfigError, IncludedTexts, SourceFile, SourceFiles};
pub use span::{FileId, Span, Spanned};
pub use step::Step;
pub use tool::Tool;
pub use units::{parse_duration, parse_size, parse_version_number};
pub(crate) use uses::DottedName;
pub use value::{Condition, Node, Templated};
pub use written::Written;

/// Where a project keeps its config, from its root.
pub const FILE: &str = ".config/gates.toml";

/// The file that a `pre-commit` step reads, unless it names another.
pub const PRE_COMMIT_FILE: &str = ".pre-commit-config.yaml";

/// The limits that `docs/reference/config.md` states. Each is far above real use.
pub mod limits {
    pub const FILE_BYTES: usize = 1 << 20;
    pub(crate) const GATES: usize = 1000;
    pub(crate) const INCLUDES: usize = 100;
    pub(crate) const NESTING: usize = 16;
    pub(crate) const VAR_CHAIN: usize = 32;
    pub use crate::syntax::expr::VALUE_BYTES;
    /// All the words of one command. No system passes as much to a program.
    pub const COMMAND_BYTES: usize = 16 << 20;
    pub(crate) const RETRIES: u32 = 100;
}

/// The gates of a project, and what they share.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// The version of this file's format: 1.
    #[schemars(extend("const" = 1))]
    pub version: u32,
    /// The oldest xtask that may run this file, such as "0.1".
    pub min_version: Option<String>,
    /// Files of the same repository, which are read first. Tables are merged, and this file wins. A gate or a task replaces one of its name.
    #[serde(default)]
    pub include: Vec<String>,
    /// The value of `jobs` in templates. By default it follows the cores and the free memory.
    pub jobs: Option<Templated>,
    /// Inputs, set with `-p NAME=VALUE` or `GATES_PARAM_<NAME>`.
    #[serde(default)]
    pub params: Map<Param>,
    /// Named templates, evaluated where they are used.
    #[serde(default)]
    pub vars: Map<Templated>,
    /// Environment variables for every step.
    #[serde(default)]
    pub env: Map<Templated>,
    /// Secrets that artifacts, archives and uploads may hold, such as a key that is built into the product.
    #[serde(default)]
    pub shipped_secrets: Vec<Spanned<String>>,
    /// What the host must have: programs, and `cuda` and `msvc`.
    #[serde(default)]
    pub tools: Map<Tool>,
    /// The compiler cache, and the store that machines share.
    #[serde(default)]
    pub cache: Cache,
    /// Combinations of values, for each of which the gates run.
    pub matrix: Option<Spanned<Matrix>>,
    /// Other machines, on which the gates with `host` run. The user's gates/hosts.toml wins over these.
    #[serde(default)]
    pub hosts: Map<Host>,
    /// For `xtask ci github` and `xtask ci gitlab`.
    #[serde(default)]
    pub ci: Ci,
    /// The gates that each git hook runs.
    pub hooks: Option<Hooks>,
    /// What a snapshot and a CI job must fetch.
    #[serde(default)]
    pub checkout: Checkout,
    /// Runs once before the gates, whichever are selected.
    pub setup: Option<Spanned<Gate>>,
    /// The gates, in order.
    #[serde(default, rename = "gate")]
    pub gates: Vec<Spanned<Gate>>,
    /// Chores such as `format` and `clean`. Each has a gate's keys for running steps.
    // They are moved to the end of `gates` once they are read.
    #[serde(default, rename = "task")]
    tasks: Vec<Spanned<Gate>>,
    /// Runs once after the gates, however the run ends.
    pub cleanup: Option<Spanned<Gate>>,

    /// The text that it was read from.
    #[serde(skip)]
    pub files: SourceFiles,
    /// Empty without a matrix.
    #[serde(skip)]
    pub cells: Vec<Arc<Cell>>,
    /// The cells of the gates with `axes`: a list for each way in which they divide `cells`.
    #[serde(skip)]
    pub(crate) wide_cells: Vec<Vec<Arc<Cell>>>,
    /// The one gate stands for `xtask exec`, which is no check. The run takes no lock and keeps no
    /// history, the command has the runner's own streams even in a pipe, and a Ctrl-C that ends the
    /// command is no cancel.
    #[serde(skip)]
    pub is_exec: bool,
    /// The secrets of the gates that `lint` and `exec` have taken out.
    #[serde(skip)]
    other_secrets: Vec<String>,
    #[serde(skip)]
    needs: needs::Needs,
    /// The tools that some gate names.
    #[serde(skip)]
    named_tools: BTreeSet<String>,
    /// For each var, every name that it reads, directly or through other vars.
    #[serde(skip)]
    var_uses: BTreeMap<String, BTreeSet<String>>,
    /// The first part of every name that some template reads.
    #[serde(skip)]
    pub(crate) first_names_used: BTreeSet<String>,
    /// All files, merged.
    #[serde(skip)]
    document: Option<document::Item>,
    #[serde(skip)]
    written: OnceLock<Written>,
}

/// The JSON schema of the config file.
pub fn schema() -> String {
    let schema = schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Config>();

    serde_json::to_string_pretty(&schema).expect("a schema is JSON") + "\n"
}

impl Config {
    /// Reads a config, and checks the rules between its keys. `eval::load_config` also checks its
    /// templates.
    pub(crate) fn parse(
        name: &str,
        bytes: &[u8],
        read_file: ReadFile,
    ) -> Result<(Config, Vec<Problem>), ConfigError> {
        let mut files = SourceFiles::default();
        let main = files.add(name, bytes)?;
        let document = include::read_all(&mut files, main, read_file)?;
        let mut config: Config =
            deserializer::from_document(&document).map_err(|problem| files.error(vec![problem]))?;
        config.document = Some(document);

        for mut task in std::mem::take(&mut config.tasks) {
            task.value.is_task = true;
            config.gates.push(task);
        }

        if let Some(extra) = config.gates.get(limits::GATES) {
            let message = format!("there are more gates than the limit of {}", limits::GATES);
            return Err(files.error(vec![Problem::new(&extra.span, message, "merge some")]));
        }

        config.files = files;

        let problems = check::check(&mut config);
        Ok((config, problems))
    }

    /// The declaration of each top-level key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            version: _,
            min_version: _,
            include: _,
            params: _,
            vars,
            jobs,
            env,
            shipped_secrets: _,
            tools,
            cache,
            matrix: _,
            hosts: _,
            ci,
            hooks: _,
            checkout: _,
            setup: _,
            gates: _,
            tasks: _,
            cleanup: _,
            // The rest are not keys.
            files: _,
            cells: _,
            wide_cells: _,
            is_exec: _,
            other_secrets: _,
            needs: _,
            named_tools: _,
            var_uses: _,
            first_names_used: _,
            document: _,
            written: _,
        } = self;

        Keys(vec![
            Key::plain("version", ChangesBuild),
            Key::plain("min-version", LeavesBuild),
            Key::plain("include", ChangesBuild),
            Key::plain("params", ChangesBuild),
            // Vars come before the other templates, so that a mistake in a var is reported only
            // there.
            Key::templates("vars", vars.values(), Shape::Any, ChangesBuild)
                .evaluated(Evaluated::WhereUsed),
            Key::templates("jobs", jobs, Shape::Count, LeavesBuild),
            Key::templates("env", env.values(), Shape::Text, ChangesBuild)
                .evaluated(Evaluated::InEachCell),
            Key::plain("shipped-secrets", LeavesBuild),
            Key::tables("tools", tools.values().map(Tool::keys), ChangesBuild)
                .evaluated(Evaluated::InEachCell),
            Key::tables("cache", [cache.keys()], ChangesBuild),
            Key::plain("matrix", ChangesBuild),
            Key::plain("hosts", LeavesBuild),
            Key::tables("ci", [ci.keys()], LeavesBuild).evaluated(Evaluated::InEachCell),
            Key::plain("hooks", LeavesBuild),
            Key::plain("checkout", ChangesBuild),
            Key::sequence("setup", ChangesBuild),
            Key::sequence("gate", ChangesBuild),
            Key::sequence("task", ChangesBuild),
            Key::sequence("cleanup", ChangesBuild),
        ])
    }

    /// The config as it is written, for cache keys.
    pub fn written(&self) -> &Written {
        let document = self.document.as_ref().expect("`parse` sets it");
        self.written.get_or_init(|| Written::of(document))
    }

    /// A gate, `[setup]` or `[cleanup]`.
    pub fn gate(&self, id: GateId) -> &Spanned<Gate> {
        let gate = match id {
            GateId::Setup => self.setup.as_ref(),
            GateId::Gate(index) => self.gates.get(index),
            GateId::Cleanup => self.cleanup.as_ref(),
        };
        gate.expect("a GateId comes from the config that it is used with")
    }

    /// `[setup]`, the gates and `[cleanup]`, as far as they exist.
    pub fn gate_ids(&self) -> impl Iterator<Item = GateId> + use<> {
        let setup = self.setup.as_ref().map(|_| GateId::Setup);
        let cleanup = self.cleanup.as_ref().map(|_| GateId::Cleanup);
        setup
            .into_iter()
            .chain((0..self.gates.len()).map(GateId::Gate))
            .chain(cleanup)
    }

    /// What messages call the gate.
    pub fn name_of(&self, id: GateId) -> &str {
        match id {
            GateId::Setup => "[setup]",
            GateId::Gate(index) => self.gates[index].name(),
            GateId::Cleanup => "[cleanup]",
        }
    }

    /// The steps that run however the gate ends. For `[cleanup]`, that is all of its steps.
    pub fn cleanup_steps(&self, id: GateId) -> impl Iterator<Item = &Step> {
        let gate = self.gate(id);
        let steps: &[Step] = if id == GateId::Cleanup {
            &gate.steps
        } else {
            &[]
        };

        steps.iter().chain(&gate.cleanup)
    }

    /// Whether the gate runs in each cell of a matrix.
    pub fn is_per_cell(&self, id: GateId) -> bool {
        self.matrix.is_some() && matches!(id, GateId::Gate(_)) && !self.gate(id).once
    }

    pub(crate) fn find_gate(&self, name: &str) -> Option<usize> {
        self.gates.iter().position(|gate| gate.name() == name)
    }

    /// As `find_gate`, for a name from the command line.
    pub(crate) fn require_gate(&self, name: &str) -> Result<usize, UnknownGate> {
        self.find_gate(name).ok_or_else(|| UnknownGate {
            name: name.to_owned(),
            hint: crate::syntax::suggest(name, self.names()),
        })
    }

    pub fn any_gate_has_sources(&self) -> bool {
        self.gates.iter().any(|gate| gate.sources.is_some())
    }

    pub fn gates_without_tasks(&self) -> impl Iterator<Item = &Spanned<Gate>> {
        self.gates.iter().filter(|gate| !gate.is_task)
    }

    /// The names of the gates, without those of the tasks.
    pub fn gate_names(&self) -> impl Iterator<Item = &str> {
        self.gates_without_tasks().map(|gate| gate.name())
    }

    /// The names of the gates and the tasks.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.gates.iter().map(|gate| gate.name())
    }

    pub fn is_task(&self, name: &str) -> bool {
        self.find_gate(name)
            .is_some_and(|index| self.gates[index].is_task)
    }

    /// Whether `[setup]` runs before the gate. A task has it only through a gate that it needs.
    pub(crate) fn needs_setup(&self, index: usize) -> bool {
        self.with_needs(index).any(|gate| !self.gates[gate].is_task)
    }

    /// Every gate that gate `index` needs, directly or not.
    pub fn needs(&self, index: usize) -> &FixedBitSet {
        &self.needs.all[index]
    }

    /// The gates that gate `index` needs, and then itself.
    pub(crate) fn with_needs(&self, index: usize) -> impl Iterator<Item = usize> {
        self.needs(index).ones().chain([index])
    }

    /// The edges of the graph from gate `index`. `needs` is their transitive closure.
    pub(crate) fn direct_needs(&self, index: usize) -> &[usize] {
        &self.needs.direct[index]
    }

    /// The name of every `capture` in any gate.
    pub fn capture_names(&self) -> BTreeSet<&str> {
        self.gate_ids()
            .flat_map(|id| self.gate(id).capture_names())
            .collect()
    }

    /// The keys that some cell has. `None` without cells.
    pub(crate) fn matrix_keys(&self) -> Option<Vec<&str>> {
        if self.cells.is_empty() {
            return None;
        }

        let keys = self.cells.iter().flat_map(|cell| cell.values.keys());
        let distinct: BTreeSet<&str> = keys.map(String::as_str).collect();
        Some(Vec::from_iter(distinct))
    }

    /// The variables that some gate, or `[cache]`, declares as secrets.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::from_iter(self.other_secrets.iter().map(String::as_str));
        for id in self.gate_ids() {
            names.extend(self.gate(id).secrets.iter().map(|name| name.as_str()));
        }
        if let Some(remote) = &self.cache.remote {
            names.extend(remote.secret_names());
        }
        names.extend(self.cache.dist_token());

        names
    }
}
