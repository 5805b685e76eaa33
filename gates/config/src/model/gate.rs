//! A gate: steps that pass or fail together.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Effect::{ChangesBuild, LeavesBuild};
use super::{
    Action, Condition, ContainerKeys, Key, Keys, Map, Raw, Settings, Shape, Spanned, Step,
    Templated,
};

/// A gate by its index in `Config::gates`, or one of the two tables that are read as gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GateId {
    Setup,
    Gate(usize),
    Cleanup,
}

/// The command line names a gate that the config does not have.
#[derive(Debug, thiserror::Error)]
#[error("unknown gate `{name}`; {hint}")]
pub struct UnknownGate {
    pub(super) name: String,
    pub(super) hint: String,
}

/// Steps that pass or fail together.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table with `steps`"
)]
pub struct Gate {
    /// What the command line and `needs` call it.
    pub(super) name: Option<Spanned<String>>,
    /// One line for `xtask list` and for completions.
    pub help: Option<Spanned<String>>,
    /// A condition. When it is false, the gate is skipped.
    pub when: Option<Condition>,
    /// Environment variables for its steps.
    #[serde(default)]
    pub env: Map<Templated>,
    /// Folders, from the root, that go before PATH.
    pub path: Option<Templated>,
    /// The folder, from the root, in which its steps run.
    pub dir: Option<Templated>,
    /// The time allowed for its steps, but not its cleanup, such as "60m".
    pub timeout: Option<Templated>,
    /// How many GPUs to lease for its steps and its cleanup: a number, or "all". It waits for them.
    pub gpus: Option<Templated>,
    /// With `true`, the compilers that its steps call by name go through the compiler cache.
    pub wrap_compilers: Option<Spanned<bool>>,
    /// What it does, in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// They run when the gate ends, however it ends, once it has started.
    #[serde(default)]
    pub cleanup: Vec<Step>,
    /// With `false`, the gate runs only when it is named or needed.
    pub(super) default: Option<Spanned<bool>>,
    /// The gates that must pass first. By default, every earlier default gate.
    pub(super) needs: Option<Spanned<Vec<Spanned<String>>>>,
    /// The entries of [tools] that this gate needs, and that other gates then do not.
    #[serde(default)]
    pub tools: Vec<Spanned<String>>,
    /// Paths and globs from the root, and `!globs` to leave out. With these, the gate's result is reused.
    pub sources: Option<Templated>,
    /// What the gate makes: paths and globs from the root. They are stored, and restored.
    pub outputs: Option<Templated>,
    /// Paths and globs from the root that cleaning spares, such as downloads.
    pub keep: Option<Templated>,
    /// Anything else that the result depends on.
    pub key: Option<Templated>,
    /// With `true`, its `sources`, `tools` and `key` are complete, so that unlike machines can share its result.
    pub hermetic: Option<Spanned<bool>>,
    /// With `true`, the gate runs a single time, without `matrix`, after every cell has passed what it needs.
    #[serde(default)]
    pub once: bool,
    /// The matrix's axes for whose values it runs. By default all; `[]` means once.
    pub(crate) axes: Option<Spanned<Vec<Spanned<String>>>>,
    /// The container in which its commands run.
    pub container: Option<ContainerKeys>,
    /// The entry of [hosts] on which it runs, with the gates that it needs. If there is no such entry, it runs here.
    pub host: Option<Spanned<String>>,
    /// Paths and globs from the root that CI keeps, and hands to later jobs.
    pub artifacts: Option<Templated>,
    /// Its CI runner. With this, the gate has a job of its own for each cell.
    pub runs_on: Option<Templated>,
    /// GitHub's `permissions`, for the job that runs it.
    pub permissions: Option<Spanned<Raw>>,
    /// GitHub's `environment`, for the job that runs it.
    pub environment: Option<Spanned<Raw>>,
    /// Environment variables that only this gate receives, and that are masked in all output.
    #[serde(default)]
    pub secrets: Vec<Spanned<String>>,

    /// It is a `[[task]]`: work that gives no verdict, and of which no record is kept.
    #[serde(skip)]
    pub is_task: bool,
    /// The index of its cells in `Config::wide_cells`, if it has fewer axes than the matrix.
    #[serde(skip)]
    pub partition: Option<usize>,
}

impl Gate {
    /// The declaration of each key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            name: _,
            help: _,
            when,
            env,
            path,
            dir,
            timeout,
            gpus,
            wrap_compilers: _,
            steps: _,
            cleanup: _,
            default: _,
            needs: _,
            tools: _,
            sources,
            outputs,
            keep,
            key,
            hermetic: _,
            once: _,
            axes: _,
            container,
            host: _,
            artifacts,
            runs_on,
            permissions: _,
            environment: _,
            secrets: _,
            // The rest are not keys.
            is_task: _,
            partition: _,
        } = self;

        Keys(vec![
            Key::plain("name", LeavesBuild),
            Key::plain("help", LeavesBuild),
            // A gate that is skipped builds nothing, and one that runs builds the same.
            Key::condition("when", when, LeavesBuild),
            Key::templates("env", env.values(), Shape::Text, ChangesBuild),
            Key::templates("path", path, Shape::Texts, ChangesBuild),
            Key::templates("dir", dir, Shape::Text, ChangesBuild),
            Key::templates("timeout", timeout, Shape::Duration, LeavesBuild),
            // A build may compile for the GPUs that it sees.
            Key::templates("gpus", gpus, Shape::GpuCount, ChangesBuild),
            Key::plain("wrap-compilers", ChangesBuild),
            Key::sequence("steps", ChangesBuild),
            Key::sequence("cleanup", ChangesBuild),
            Key::plain("default", LeavesBuild),
            Key::plain("needs", ChangesBuild),
            Key::plain("tools", ChangesBuild),
            // These three describe what the steps read and make. No step sees them.
            Key::templates("sources", sources, Shape::Texts, LeavesBuild),
            Key::templates("outputs", outputs, Shape::Texts, LeavesBuild),
            Key::templates("keep", keep, Shape::Texts, LeavesBuild),
            Key::templates("key", key, Shape::Any, ChangesBuild),
            Key::plain("hermetic", LeavesBuild),
            Key::plain("once", ChangesBuild),
            Key::plain("axes", ChangesBuild),
            Key::tables(
                "container",
                container.iter().map(ContainerKeys::keys),
                ChangesBuild,
            ),
            Key::plain("host", LeavesBuild),
            Key::templates("artifacts", artifacts, Shape::Texts, LeavesBuild),
            Key::templates("runs-on", runs_on, Shape::Texts, LeavesBuild),
            Key::plain("permissions", LeavesBuild),
            Key::plain("environment", LeavesBuild),
            Key::plain("secrets", ChangesBuild),
        ])
    }

    /// Empty for `[setup]` and `[cleanup]`.
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or("", |name| name)
    }

    /// Whether the gate runs when the command line names none.
    pub fn is_default(&self) -> bool {
        !self.is_task && self.default.as_ref().is_none_or(|default| default.value)
    }

    /// The names that it lists in `axes`. Empty without that key, where it has all axes.
    pub fn axis_names(&self) -> impl Iterator<Item = &str> {
        let listed = self.axes.iter().flat_map(|axes| axes.iter());
        listed.map(|axis| axis.as_str())
    }

    /// Whether the gate, or one of its steps, has `gpus`.
    pub fn leases_gpus(&self) -> bool {
        self.gpus.is_some() || self.all_steps().any(|step| step.gpus.is_some())
    }

    pub fn is_hermetic(&self) -> bool {
        self.hermetic
            .as_ref()
            .is_some_and(|hermetic| hermetic.value)
    }

    /// Whether a second run could do harm outside the checkout, so that xtask never starts one by
    /// itself.
    pub fn must_run_once(&self) -> bool {
        !self.secrets.is_empty()
            || self
                .all_steps()
                .any(|step| matches!(step.action, Action::Upload(_)))
    }

    pub fn wraps_compilers(&self) -> bool {
        self.wrap_compilers
            .as_ref()
            .is_some_and(|wraps| wraps.value)
    }

    /// The keys that a step has too.
    pub fn settings(&self) -> Settings<'_> {
        Settings {
            env: &self.env,
            path: self.path.as_ref(),
            dir: self.dir.as_ref(),
            timeout: self.timeout.as_ref(),
            gpus: self.gpus.as_ref(),
        }
    }

    /// Its steps and cleanup steps, and those that they run before a retry.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .chain(&self.cleanup)
            .flat_map(Step::with_nested)
    }

    /// The name of each `capture` among the gate's steps.
    pub fn capture_names(&self) -> impl Iterator<Item = &str> {
        self.all_steps()
            .filter_map(|step| Some(step.capture.as_ref()?.as_str()))
    }

    pub(super) fn names_tool(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name.value == tool)
    }

    pub fn is_interactive(&self) -> bool {
        self.all_steps().any(|step| step.is_interactive)
    }

    pub fn bundles(&self) -> bool {
        self.all_steps()
            .any(|step| matches!(step.action, Action::Bundle(_)))
    }

    pub fn runs_pre_commit(&self) -> bool {
        self.all_steps().any(Step::is_pre_commit)
    }

    /// Whether its steps are all `pre-commit`, so that it compiles nothing and leaves nothing. This
    /// holds for a gate without steps too, and says nothing of its cleanup.
    pub fn only_checks(&self) -> bool {
        self.steps.iter().all(Step::is_pre_commit)
    }

    /// The secrets that must be set. One that a `when` reads is optional.
    pub fn required_secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets
            .iter()
            .map(|name| name.as_str())
            .filter(|name| !self.condition_reads_secret(name))
    }

    fn condition_reads_secret(&self, name: &str) -> bool {
        let of_steps = self.all_steps().flat_map(|step| &step.when);

        self.when
            .iter()
            .chain(of_steps)
            .flat_map(Condition::exprs)
            .flat_map(|(expr, _)| expr.names())
            .any(|used| used.strip_prefix("secrets.") == Some(name))
    }
}
