//! A workflow in GitHub's terms, as far as xtask uses them.

use super::yaml::{Table, Yaml};
use gates_host::Os;

pub const CHECKOUT: &str = "actions/checkout@v7";
pub const RESTORE_CACHE: &str = "actions/cache/restore@v5";
pub const SAVE_CACHE: &str = "actions/cache/save@v5";
pub const UPLOAD_ARTIFACT: &str = "actions/upload-artifact@v7";
pub const DOWNLOAD_ARTIFACT: &str = "actions/download-artifact@v8";

pub struct Workflow {
    pub name: String,
    pub on: Table,
    pub concurrency: Option<Yaml>,
    pub permissions: Yaml,
    pub jobs: Vec<Job>,
}

pub struct Job {
    pub id: String,
    pub name: String,
    pub needs: Vec<String>,
    pub condition: Option<String>,
    pub runs_on: Yaml,
    pub strategy: Option<Strategy>,
    pub timeout_minutes: Option<i64>,
    pub permissions: Option<Yaml>,
    pub environment: Option<Yaml>,
    pub outputs: Table,
    pub env: Table,
    pub working_directory: Option<String>,
    pub steps: Vec<Step>,
}

pub struct Strategy {
    pub fail_fast: bool,
    pub max_parallel: Option<i64>,
    pub include: Vec<Table>,
}

#[derive(Clone, PartialEq)]
pub struct Step {
    pub name: Option<String>,
    pub id: Option<String>,
    /// All must hold.
    pub conditions: Vec<String>,
    pub action: Action,
    pub env: Table,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Uses {
        action: &'static str,
        with: Table,
    },
    Run(String),
    /// In Windows PowerShell, which every Windows has.
    RunOnWindows(String),
    /// The keys of a step in `before` or `after`.
    Written(Table),
}

impl Job {
    pub fn new(id: &str, name: String, runs_on: Yaml) -> Job {
        Job {
            id: id.to_owned(),
            name,
            needs: Vec::new(),
            condition: None,
            runs_on,
            strategy: None,
            timeout_minutes: None,
            permissions: None,
            environment: None,
            outputs: Table::default(),
            env: Table::default(),
            working_directory: None,
            steps: Vec::new(),
        }
    }
}

impl Step {
    pub fn of(action: Action) -> Step {
        Step {
            name: None,
            id: None,
            conditions: Vec::new(),
            action,
            env: Table::default(),
        }
    }

    pub fn uses(action: &'static str, with: Table) -> Step {
        Step::of(Action::Uses { action, with })
    }

    pub fn run(script: impl Into<String>) -> Step {
        Step::of(Action::Run(script.into()))
    }

    /// Names the shell of a script that is for one system.
    pub fn for_shell_of(self, os: Os) -> Step {
        match (self.action, os) {
            (Action::Run(script), Os::Windows) => Step {
                action: Action::RunOnWindows(script),
                ..self
            },
            (action, _) => Step { action, ..self },
        }
    }

    pub fn named(self, name: impl Into<String>) -> Step {
        Step {
            name: Some(name.into()),
            ..self
        }
    }

    pub fn with_id(self, id: &str) -> Step {
        Step {
            id: Some(id.to_owned()),
            ..self
        }
    }

    pub fn with_env(self, env: Table) -> Step {
        Step { env, ..self }
    }

    pub fn only_if(mut self, conditions: impl IntoIterator<Item = impl Into<String>>) -> Step {
        self.conditions
            .extend(conditions.into_iter().map(Into::into));
        self
    }
}

impl From<Workflow> for Table {
    fn from(workflow: Workflow) -> Table {
        let mut table = Table::default()
            .with("name", workflow.name)
            .with("on", workflow.on);
        table.set_if_some("concurrency", workflow.concurrency);
        table.set("permissions", workflow.permissions);
        table.with(
            "jobs",
            Table(
                workflow
                    .jobs
                    .into_iter()
                    .map(|job| (job.id.clone(), job.into()))
                    .collect(),
            ),
        )
    }
}

impl From<Job> for Yaml {
    fn from(job: Job) -> Yaml {
        let mut table = Table::default().with("name", job.name);
        if !job.needs.is_empty() {
            table.set("needs", job.needs);
        }

        table.set_if_some("if", job.condition);
        table.set("runs-on", job.runs_on);
        table.set_if_some("strategy", job.strategy);
        table.set_if_some("timeout-minutes", job.timeout_minutes);
        table.set_if_some("permissions", job.permissions);
        table.set_if_some("environment", job.environment);
        table.set_unless_empty("outputs", job.outputs);
        table.set_unless_empty("env", job.env);
        if let Some(folder) = job.working_directory {
            table.set(
                "defaults",
                Table::default().with("run", Table::default().with("working-directory", folder)),
            );
        }

        table.with("steps", job.steps).into()
    }
}

impl From<Strategy> for Yaml {
    fn from(strategy: Strategy) -> Yaml {
        let mut table = Table::default().with("fail-fast", strategy.fail_fast);
        table.set_if_some("max-parallel", strategy.max_parallel);
        let include = Vec::from_iter(strategy.include.into_iter().map(Yaml::Row));
        table
            .with("matrix", Table::default().with("include", include))
            .into()
    }
}

impl From<Step> for Yaml {
    fn from(step: Step) -> Yaml {
        let mut table = Table::default();
        table.set_if_some("name", step.name);
        table.set_if_some("id", step.id);
        table.set_if_some("if", super::expression::all_of(step.conditions));
        match step.action {
            Action::Uses { action, with } => {
                table.set("uses", action);
                table.set_unless_empty("with", with);
            }
            Action::Run(script) => table.set("run", script),
            Action::RunOnWindows(script) => {
                table = table.with("shell", "powershell").with("run", script)
            }
            Action::Written(keys) => table.0.extend(keys.0),
        }

        table.set_unless_empty("env", step.env);
        table.into()
    }
}
