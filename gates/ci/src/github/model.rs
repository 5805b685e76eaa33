//! A workflow in GitHub's terms, as far as xtask uses them. Fields are written in their order.
//!
//! Text that may have several lines is a [`Value`], which knows when a block is safe.

use std::collections::BTreeMap;

use gates_host::Os;
use serde::{Serialize, Serializer};
use serde_saphyr::{FlowMap, FlowSeq};

use super::expression::all_of;
use crate::yaml::{Inline, Table, Value};

pub const CHECKOUT: &str = "actions/checkout@v7";
pub const RESTORE_CACHE: &str = "actions/cache/restore@v5";
pub const SAVE_CACHE: &str = "actions/cache/save@v5";
pub const UPLOAD_ARTIFACT: &str = "actions/upload-artifact@v7";
pub const DOWNLOAD_ARTIFACT: &str = "actions/download-artifact@v8";
pub const UPLOAD_ARTIFACT_ON_SERVER: &str = "actions/upload-artifact@v3.2.2-node20";
pub const DOWNLOAD_ARTIFACT_ON_SERVER: &str = "actions/download-artifact@v3.1.0-node20";

/// Every Windows has Windows PowerShell, but by default 10 and 11 let it run no script.
const POWERSHELL: &str = "powershell -NoProfile -ExecutionPolicy Bypass -Command \". '{0}'\"";

#[derive(Serialize)]
pub struct Workflow {
    pub name: String,
    pub on: Table,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Value>,
    pub permissions: Value,
    #[serde(serialize_with = "jobs_by_id")]
    pub jobs: Vec<WorkflowJob>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct WorkflowJob {
    #[serde(skip)]
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "on_one_line")]
    pub needs: Vec<String>,
    #[serde(rename = "if", skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    pub runs_on: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_minutes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Value>,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub outputs: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub env: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub defaults: Table,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Strategy {
    pub fail_fast: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_parallel: Option<i64>,
    pub matrix: StrategyMatrix,
}

#[derive(Serialize)]
pub struct StrategyMatrix {
    pub include: Vec<FlowMap<MatrixRow>>,
}

/// One instance of a job. Expressions read its fields as `matrix.NAME`.
#[derive(Serialize)]
pub struct MatrixRow {
    pub cell: Inline,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Inline>,
    pub os: &'static str,
    pub runner: Inline,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<usize>,
    /// For each job with other cells that sends packs: a pattern for the slugs of those to get.
    #[serde(flatten)]
    pub senders: BTreeMap<String, Inline>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(rename = "if", skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(
        rename = "continue-on-error",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub continues_on_error: bool,
    #[serde(flatten)]
    pub action: Action,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub env: Table,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Action {
    Uses {
        uses: &'static str,
        with: Table,
    },
    Run {
        #[serde(skip_serializing_if = "Option::is_none")]
        shell: Option<&'static str>,
        run: Value,
    },
    /// The keys of a step in `before` or `after`.
    Written(Table),
}

/// The value of an `if`: conditions that must all hold.
#[derive(Clone, Default, PartialEq)]
pub struct Conditions(pub Vec<String>);

impl Conditions {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Conditions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        all_of(self.0.clone())
            .map(Value::Text)
            .serialize(serializer)
    }
}

fn jobs_by_id<S: Serializer>(jobs: &[WorkflowJob], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(jobs.iter().map(|job| (&job.id, job)))
}

fn on_one_line<S: Serializer>(items: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    FlowSeq(items).serialize(serializer)
}

impl WorkflowJob {
    pub fn new(id: &str, name: String, runs_on: Value) -> WorkflowJob {
        WorkflowJob {
            id: id.to_owned(),
            name,
            needs: Vec::new(),
            conditions: Conditions::default(),
            runs_on,
            strategy: None,
            timeout_minutes: None,
            permissions: None,
            environment: None,
            outputs: Table::default(),
            env: Table::default(),
            defaults: Table::default(),
            steps: Vec::new(),
        }
    }
}

impl Step {
    pub fn new(action: Action) -> Step {
        Step {
            name: None,
            id: None,
            conditions: Conditions::default(),
            continues_on_error: false,
            action,
            env: Table::default(),
        }
    }

    pub fn uses(action: &'static str, with: Table) -> Step {
        Step::new(Action::Uses { uses: action, with })
    }

    pub fn run(script: impl Into<String>) -> Step {
        Step::new(Action::Run {
            shell: None,
            run: Value::Text(script.into()),
        })
    }

    /// Names the shell of a script that is for one system.
    pub fn in_shell_of(mut self, os: Os) -> Step {
        if let Action::Run { shell, .. } = &mut self.action
            && os == Os::Windows
        {
            *shell = Some(POWERSHELL);
        }
        self
    }

    pub fn named(mut self, name: impl Into<String>) -> Step {
        self.name = Some(name.into());
        self
    }

    pub fn with_id(mut self, id: &str) -> Step {
        self.id = Some(id.to_owned());
        self
    }

    pub fn with_env(mut self, env: Table) -> Step {
        self.env = env;
        self
    }

    /// Adds conditions, such as those of an array or an `Option`.
    pub fn only_if(mut self, conditions: impl IntoIterator<Item = impl Into<String>>) -> Step {
        self.conditions
            .0
            .extend(conditions.into_iter().map(Into::into));
        self
    }
}
