//! The pipeline, as a provider's module gets it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gates_config::{Cell, Gate, Param, Spanned};
use gates_host::Os;

use super::alias::CargoAlias;
use super::request::TriggerSet;

/// The folder, in the runner's temporary one, where a job expects the packs of earlier jobs.
pub const RECEIVED_FOLDER: &str = "xtask-received";

/// The folder, in the runner's temporary one, where a job leaves its pack for later jobs.
pub const SENT_FOLDER: &str = "xtask-sent";

/// For so many days a failed job can be run again without the jobs before it.
pub const PACK_RETENTION_DAYS: i64 = 7;

/// The variable that gives every job of a run the same `date`.
pub const DATE_VARIABLE: &str = "GATES_DATE";

pub struct Pipeline<'a> {
    /// No other workflow of the repository has the same title.
    pub title: String,
    /// The project's folder, from the top of the repository, in which all commands run.
    pub folder: Option<&'a str>,
    pub checkout: Checkout,
    pub params: Vec<PipelineParam<'a>>,
    /// Each job comes after the jobs that it needs. A job that no trigger reaches is left out.
    pub jobs: Vec<Job<'a>>,
    pub matrix: Option<Matrix<'a>>,
    /// Whether one date must be taken before the jobs start, and given to each in
    /// [`DATE_VARIABLE`], since they may start on either side of midnight.
    pub needs_shared_date: bool,
    /// Where a provider runs any small job of its own.
    pub default_instance: Instance<'a>,
    pub cache_policy: CachePolicy,
    /// The most bytes of results, and of the compiler cache, that an instance may save.
    pub cache_limit: u64,
    /// The secrets that write the remote cache, and that proposed changes must not get.
    pub cache_write_keys: Vec<&'a str>,
    pub warnings: Vec<Warning>,
}

impl Pipeline<'_> {
    /// As `GATES_CACHE_LIMIT` takes it.
    pub fn cache_limit_as_text(&self) -> String {
        format!("{}M", (self.cache_limit >> 20).max(1))
    }

    pub fn job(&self, id: &JobId) -> Option<&Job<'_>> {
        self.jobs.iter().find(|job| job.id.name == id.name)
    }
}

/// What a job's checkout must fetch besides the commit.
pub struct Checkout {
    pub submodules: bool,
    pub lfs: bool,
}

pub struct Matrix<'a> {
    pub cells: &'a [Arc<Cell>],
    pub fail_fast: bool,
    pub max_parallel: Option<i64>,
}

/// A param, and how its value reaches a job.
#[derive(Clone, Copy)]
pub struct PipelineParam<'a> {
    pub name: &'a Spanned<String>,
    pub definition: &'a Param,
    pub source: ParamSource,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ParamSource {
    /// Nothing can give the param a value, so it has its default.
    Default,
    /// The run's input. If that is empty, the default counts.
    Input,
    /// The repository's variable `GATES_PARAM_<NAME>`.
    Variable,
    /// The run's input on a trigger that has inputs, and the repository's variable on any other.
    InputOrVariable,
}

/// A group of gates that run together, once in each instance.
///
/// Its steps are, in order: check out, install xtask, check that the pipeline is current, restore
/// the caches, install the tools, fetch the packs of `senders`, run the gates, clean up, upload, and
/// save the caches.
pub struct Job<'a> {
    pub id: JobId,
    /// The name to show.
    pub title: String,
    pub gates: Vec<&'a Gate>,
    /// The jobs that must have passed before this one starts.
    pub needs: Vec<JobId>,
    /// Never empty. A job without a matrix has one.
    pub instances: Vec<Instance<'a>>,
    /// The systems that the job's steps must work on.
    pub systems: BTreeSet<Os>,
    /// The triggers on which neither this job nor any job that needs it has anything to do.
    pub skipped_on: TriggerSet,
    /// The jobs whose packs this one gets. An instance in a cell gets those that it pairs with.
    pub senders: Vec<JobId>,
    pub sends: Payload,
    /// The repository's variables that the job reads.
    pub ci_overrides: Vec<CiOverride>,
    /// Variables that have the same value in every run.
    pub fixed_variables: Vec<(&'static str, &'static str)>,
    /// By the name of the variable that holds each. Only `run_gates` and `cleanup` get them.
    pub secrets: BTreeMap<String, Secret<'a>>,
    /// `None` if the job keeps nothing from run to run.
    pub caches: Option<Caches>,
    /// `None` if nothing in the job has a timeout.
    pub timeout: Option<Duration>,
    pub install: Install<'a>,
    /// Whether a tool of the job may have to be installed from conda-forge.
    pub may_need_conda: bool,
    pub commands: Commands,
}

impl Job<'_> {
    /// How many packs each instance gets. `None` if the instances differ in that, and so need
    /// [`JobVariable::ExpectedPacks`].
    pub fn common_pack_count(&self) -> Option<usize> {
        common_pack_count(&self.instances)
    }
}

pub(super) fn common_pack_count(instances: &[Instance]) -> Option<usize> {
    let first = instances.first()?.expected_packs;
    let all_agree = instances.iter().all(|other| other.expected_packs == first);
    all_agree.then_some(first)
}

#[derive(Clone)]
pub struct JobId {
    /// Letters, digits, `_` and `-`. No other job of the pipeline has the same.
    pub name: String,
    pub kind: JobKind,
    /// Whether this is the job of a `once` gate that runs on each system.
    pub is_per_system: bool,
    /// The index of its gates' cells in `Config::wide_cells`. `None` for the matrix's own.
    pub partition: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobKind {
    /// Gates that share a job, since they have the same cells. A job's stage is above those of the
    /// shared jobs that it needs.
    Shared {
        stage: usize,
        /// As in `Gate`.
        partition: Option<usize>,
    },
    /// The gate with this index, which has a `runs-on`.
    OwnRunner { gate: usize },
    /// The `once` gate with this index.
    Once { gate: usize },
}

impl JobId {
    pub fn is_per_cell(&self) -> bool {
        !matches!(self.kind, JobKind::Once { .. })
    }

    /// Whether the job's instances are told apart, by their systems at least.
    pub fn has_matrix(&self) -> bool {
        self.is_per_cell() || self.is_per_system
    }

    /// Whether an instance of this job gets the packs of other cells than its own from `sender`.
    pub fn has_other_cells_than(&self, sender: &JobId) -> bool {
        self.is_per_cell() && sender.is_per_cell() && self.partition != sender.partition
    }

    /// Whether this job's `instance` gets the pack of the `sending` instance of `sender`.
    pub fn gets_pack(&self, instance: &Instance, sender: &JobId, sending: &Instance) -> bool {
        !sender.has_matrix() || !self.has_matrix() || sending.pairs_with(instance)
    }

    /// Whether this is the first shared job, which is the only job of most pipelines.
    pub fn is_main(&self) -> bool {
        self.kind
            == JobKind::Shared {
                stage: 0,
                partition: None,
            }
    }
}

/// A job in one cell on one system.
#[derive(Clone)]
pub struct Instance<'a> {
    pub cell: Option<Arc<Cell>>,
    pub os: Os,
    /// If not, `os` is a guess, and the steps must work on both systems.
    pub is_os_known: bool,
    pub runner: Runner<'a>,
    /// How many packs the instance gets from earlier jobs.
    pub expected_packs: usize,
}

impl Instance<'_> {
    pub fn slug(&self) -> &str {
        self.cell.as_ref().map_or("all", |cell| &cell.slug)
    }

    /// The systems that the runner may have.
    pub fn systems(&self) -> Vec<Os> {
        if self.is_os_known {
            vec![self.os]
        } else {
            vec![Os::Linux, Os::Windows]
        }
    }

    /// Whether instances of two jobs belong together, so that one gets the other's pack.
    pub fn pairs_with(&self, other: &Instance) -> bool {
        let are_apart = match (&self.cell, &other.cell) {
            (Some(own), Some(other)) => own.is_apart_from(other),
            _ => false,
        };
        self.os == other.os && !are_apart
    }

    /// The same runner, for a job that has no cell.
    pub(super) fn outside_cells(&self) -> Self {
        Instance {
            cell: None,
            ..self.clone()
        }
    }

    pub(super) fn place(&self) -> Place {
        Place {
            cell: self.cell.as_ref().map(|cell| cell.slug.clone()),
            os: self.os,
        }
    }
}

/// The labels that a runner must have.
#[derive(Clone)]
pub enum Runner<'a> {
    /// With no label, any runner will do.
    Labels(Vec<Label<'a>>),
    /// The labels of the first case that holds. The last case serves if none does, and xtask then
    /// says what is wrong with the param.
    Cases(Vec<RunnerCase<'a>>),
}

/// One label. No two pieces of text stand side by side.
#[derive(Clone, Default)]
pub struct Label<'a>(pub Vec<LabelPiece<'a>>);

#[derive(Clone)]
pub enum LabelPiece<'a> {
    Text(String),
    Param(PipelineParam<'a>),
    /// A variable of the repository.
    Variable {
        name: String,
        default: Option<String>,
    },
}

#[derive(Clone)]
pub struct RunnerCase<'a> {
    /// The case holds if each of these params has its value, as text.
    pub values: Vec<(PipelineParam<'a>, String)>,
    pub labels: Vec<Label<'a>>,
}

/// What a job puts in its pack. Each variant includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Payload {
    /// The job sends no pack.
    Nothing,
    /// Artifacts and captures.
    Artifacts,
    /// The gates' `outputs` too.
    Outputs,
}

/// A repository's variable, passed under a prefix, so that an empty one leaves alone what the
/// runner or an earlier step has set.
pub struct CiOverride {
    /// The job's variable.
    pub variable: String,
    /// The repository's name for the value.
    pub name: String,
}

pub struct Secret<'a> {
    /// The repository's name for the secret.
    pub name: String,
    /// The triggers on which the job runs and nothing in it can use the secret.
    pub withheld_on: TriggerSet,
    /// The gates that list the secret in `secrets`. Empty for a store's keys and address.
    pub declared_by: Vec<&'a Gate>,
}

/// Where the provider's cache is used.
#[derive(Clone, Copy, PartialEq)]
pub enum CachePolicy {
    Never,
    Always,
    /// Not for the state folder on a runner that keeps it from job to job.
    WhereStateIsLost,
}

/// Which of the [`CachedFolders`](super::CachedFolders) a job keeps from run to run.
#[derive(Clone, Copy)]
pub struct Caches {
    pub tools: bool,
    pub builds: bool,
    /// Whether `builds` has results or a compiler cache, to which [`Pipeline::cache_limit`] applies.
    pub is_limited: bool,
}

/// How a fresh runner gets xtask.
pub enum Install<'a> {
    /// The config does not say, so the runner must have xtask on PATH.
    OnPath,
    /// The first `cargo xtask` builds it.
    CargoAlias(&'a CargoAlias),
    /// From `[ci] xtask`, for each of the job's systems.
    Pinned(BTreeMap<Os, PinnedXtask<'a>>),
}

pub enum PinnedXtask<'a> {
    Download {
        url: &'a str,
        sha256: &'a str,
        packaging: Packaging,
    },
    Build {
        git: &'a str,
        rev: &'a str,
        /// Stands for `git` and `rev` in the key of a cache.
        key_part: String,
    },
    Pypi {
        /// A line of pip's requirements file.
        requirement: String,
    },
}

/// What a downloaded file is.
#[derive(Clone, Copy)]
pub enum Packaging {
    Tar,
    Zip,
    Program,
}

/// The xtask commands of a job.
pub struct Commands {
    /// `xtask ci PROVIDER`, to which a provider adds the words that say what to check. `None` if
    /// the workflow may be out of date.
    pub check_freshness: Option<CommandLine>,
    /// Tells the provider where the cached folders are.
    pub locate_caches: CommandLine,
    /// `None` if no tool of the job has an `install` command.
    pub install_tools: Option<CommandLine>,
    pub run_gates: CommandLine,
    /// The name of the file in [`SENT_FOLDER`], if the job sends a pack.
    pub pack_name: Vec<WordPiece>,
    /// Must also run after a failure or a cancel.
    pub cleanup: CommandLine,
}

#[derive(Clone)]
pub struct CommandLine {
    pub words: Vec<Word>,
}

#[derive(Clone)]
pub enum Word {
    /// Any text, which reaches the program as it is.
    Text(String),
    /// A word that the job's shell puts together.
    Expanded(Vec<WordPiece>),
}

#[derive(Clone)]
pub enum WordPiece {
    /// Text of xtask's own, which needs no escaping inside double quotes.
    Text(String),
    Variable(JobVariable),
}

/// A value that only the running job has. The provider keeps each in an environment variable.
#[derive(Clone, Copy)]
pub enum JobVariable {
    /// The slug of the instance's cell.
    Cell,
    ExpectedPacks,
    /// A temporary folder outside the checkout.
    TempFolder,
    /// A name for the runner's system.
    System,
}

/// Something that a local run does and the pipeline does not.
#[derive(Debug, thiserror::Error)]
pub enum Warning {
    #[error("The gate {gate} never runs: its `when` is false on every trigger.")]
    GateOnNoTrigger { gate: String },
    #[error("The gate {gate} has no job for {place}: its `runs-on` names no runner there.")]
    GateWithoutRunner { gate: String, place: Place },
    #[error("The cell {cell} has no job: xtask runs on Linux and Windows.")]
    CellOnOtherSystem { cell: String },
    #[error(
        "No file of {sender} reaches the job of {receiver}: name them in `outputs`, or write \
         outputs = []."
    )]
    NoFileTransferred { sender: String, receiver: String },
}

/// An instance's cell and system, for messages.
#[derive(Debug)]
pub struct Place {
    cell: Option<String>,
    os: Os,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(cell) = &self.cell {
            write!(f, "the cell {cell} on ")?;
        }

        f.write_str(match self.os {
            Os::Linux => "Linux",
            Os::Windows => "Windows",
        })
    }
}
