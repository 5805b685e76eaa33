//! What is checked: the working tree, the index or a commit. This is decided before the config is
//! read, since each has its own.

mod configs;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_config::{Config, Exec, HookKind};
use gates_host::hash::Digest;
use gates_link::RunOrder;
use gates_toolchain::{ProbeFor, ToolProbe};
use hooks::HookInput;
use tracing::debug;

use crate::cli::SelectArgs;
use crate::error::Error;
use crate::project::Project;
use crate::readiness::require_installable;

#[derive(Clone)]
pub struct Target {
    pub kind: TargetKind,
    /// Hooks see the files that differ from these commits. With none, they see all files, or the
    /// staged ones.
    pub bases: Vec<String>,
    /// The git hook that asks for the run.
    pub hook: Option<HookKind>,
    /// A digest of where a push goes, if a hook may refuse the push for that.
    pub destination: Option<String>,
    /// `--event`.
    pub event: Option<String>,
    pub mode: Mode,
}

#[derive(Clone)]
pub enum TargetKind {
    WorkingTree,
    Staged,
    Commit(Commit),
}

#[derive(Clone)]
pub struct Commit {
    pub id: String,
    pub tree: String,
    /// The branch that the commit was named by, if any.
    pub branch: Option<String>,
}

/// What runs on the target.
#[derive(Clone)]
pub enum Mode {
    Gates,
    /// The hooks of `.pre-commit-config.yaml`.
    Lint,
    /// The user's command.
    Exec(Exec),
    /// The part of its run that another machine has sent here.
    Order(Arc<RunOrder>),
}

#[derive(Debug, thiserror::Error)]
enum TargetError {
    #[error("--rev: `{0}` names no commit here")]
    NoSuchCommit(String),
    #[error("{target} has no {}", gates_config::FILE)]
    NoConfig { target: String },
}

impl From<TargetError> for Error {
    fn from(error: TargetError) -> Error {
        Error::usage(error)
    }
}

/// A commit's id as messages show it.
pub fn short_id(id: &str) -> &str {
    &id[..12]
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            TargetKind::WorkingTree => f.write_str("the working tree"),
            TargetKind::Staged => f.write_str("the index"),
            TargetKind::Commit(commit) => write!(f, "the commit {}", short_id(&commit.id)),
        }
    }
}

impl Target {
    pub fn working_tree() -> Target {
        Target {
            kind: TargetKind::WorkingTree,
            bases: Vec::new(),
            hook: None,
            destination: None,
            event: None,
            mode: Mode::Gates,
        }
    }

    pub fn from_flags(project: &Project, args: &SelectArgs) -> Result<Target, Error> {
        let kind = match &args.rev {
            Some(revision) => TargetKind::Commit(resolve(project, revision)?),
            None if args.staged => TargetKind::Staged,
            None => TargetKind::WorkingTree,
        };
        let mut target = Target {
            kind,
            event: args.event.clone(),
            ..Target::working_tree()
        };

        if let Some(since) = &args.since {
            match target.merge_base(project, since)? {
                Some(base) => target.bases.push(base),
                None => project.engine.events().warn(format!(
                    "no merge base with `{since}` is known here (a shallow clone?), so all files \
                     are checked"
                )),
            }
        }
        Ok(target)
    }

    fn merge_base(&self, project: &Project, revision: &str) -> Result<Option<String>, Error> {
        let Some(repo) = project.repo()? else {
            return Ok(None);
        };

        let tip = self.commit().map_or("HEAD", |commit| &commit.id);
        match (repo.resolve(revision)?, repo.resolve(tip)?) {
            (Some(other), Some(tip)) => Ok(repo.merge_base(&other, &tip)?),
            _ => Ok(None),
        }
    }

    pub fn with_mode(&self, mode: Mode) -> Target {
        Target {
            mode,
            ..self.clone()
        }
    }

    pub fn commit(&self) -> Option<&Commit> {
        match &self.kind {
            TargetKind::Commit(commit) => Some(commit),
            TargetKind::WorkingTree | TargetKind::Staged => None,
        }
    }

    pub fn is_lint(&self) -> bool {
        matches!(self.mode, Mode::Lint)
    }

    /// Plans a run of the target. `root` is where the steps will run.
    pub fn plan(
        &self,
        project: &Project,
        config: Arc<Config>,
        root: &Path,
        request: &Request,
        purpose: ProbeFor,
    ) -> Result<(Plan, ToolProbe), Error> {
        debug!("planning for {self}, to run in {}", root.display());
        let mut facts = project.facts(&config)?;
        facts.root = root.to_owned();

        if let Some(event) = self.hook.map(HookKind::name).or(self.event.as_deref()) {
            facts.event = event.to_owned();
        }

        // Templates have an empty text for a missing tag or branch.
        if let Some(commit) = self.commit()
            && config.may_use("git")
        {
            let tag = project.require_repo("--rev")?.tag_at(&commit.id)?;
            facts.git.tag = tag.unwrap_or_default();
            facts.git.sha = Some(commit.id.clone());
            facts.git.branch = commit.branch.clone().unwrap_or_default();
        }

        if let Mode::Order(order) = &self.mode {
            facts.git = order.git.clone();
            facts.event = order.event.clone();
            facts.date = order.date.clone();
            facts.ci = order.ci;
        }

        let (plan, tools) = project.draft(config, facts, request, purpose)?;
        let lacking = tools.lacking_for(&plan, |job| job.runs() && plan.gate(job).when.is_none());
        let has_tools = require_installable(lacking);

        match plan.preview() {
            Ok(plan) => Ok((plan, tools)),
            Err(mistake) => {
                // A missing tool is the cause, and `cuda.nvcc` without a value only its symptom.
                has_tools?;
                Err(mistake.into())
            }
        }
    }

    /// The files that hooks get, and the stage that they run for. This is for the working tree or a
    /// commit. The staged files come from `IndexWatch`, which has read the index already.
    pub fn hook_input(&self, project: &Project) -> Result<HookInput, Error> {
        let commit = self.commit().map(|commit| commit.id.as_str());

        let mut hook_input = if self.bases.is_empty() {
            HookInput::default()
        } else {
            HookInput::since(project.require_repo("this")?, self.bases.clone(), commit)?
        };

        // `--rev` reproduces a refused push, so it runs the same hooks.
        hook_input.hook = self.hook.or(commit.map(|_| HookKind::PrePush));
        hook_input.is_for_one_destination = self.destination.is_some();
        Ok(hook_input)
    }
}

/// The part of a key that stands for what hooks check. It is computed only if some key needs it.
pub fn hook_files_digest(
    project: &Project,
    config: &Config,
    hook_input: &HookInput,
) -> Result<Digest, Error> {
    let mut hook_gates = config
        .gates_without_tasks()
        .filter(|gate| gate.runs_pre_commit());
    let counts_in_a_key = config.any_gate_has_sources()
        && hook_gates.any(|gate| gate.sources.is_some() || !gate.only_checks());

    if !counts_in_a_key {
        return Ok(Digest::default());
    }
    Ok(hook_input.digest(project.repo()?)?)
}

fn resolve(project: &Project, revision: &str) -> Result<Commit, Error> {
    let repo = project.require_repo("--rev")?;
    let Some(id) = repo.resolve(revision)? else {
        return Err(TargetError::NoSuchCommit(revision.to_owned()).into());
    };

    let branch = if revision == "HEAD" {
        repo.branch()?
    } else if repo.resolve(&format!("refs/heads/{revision}"))?.is_some() {
        Some(revision.to_owned())
    } else {
        None
    };

    Ok(Commit {
        tree: repo.tree_of(&id)?,
        id,
        branch,
    })
}
