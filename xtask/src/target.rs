//! What is checked: the working tree, the index or a commit. This is decided before the config is read,
//! since each has its own.

use std::sync::Arc;

use gates_config::{Config, Exec, HookKind};

use gates_config::plan::{Plan, Request};
use gates_host::files;
use gates_host::hash::Digest;
use gates_toolchain::{ProbeFor, ToolProbe};
use hooks::Checked;
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};
use hooks::snapshot::Content;

use crate::cli::SelectArgs;
use crate::error::{Error, require_tools};
use crate::project::Project;

/// Stands in for a config that is missing, or has no `pre-commit` step.
const JUST_HOOKS: &str =
    "version = 1\n[[gate]]\nname = 'pre-commit'\nsteps = [{ pre-commit = true }]\n";

#[derive(Clone)]
pub enum TargetKind {
    WorkingTree,
    Staged,
    Commit {
        id: String,
        tree: String,
        branch: Option<String>,
    },
}

#[derive(Clone)]
pub struct Target {
    pub kind: TargetKind,
    /// Hooks see the files that differ from these commits. With none, all files, or the staged ones.
    pub bases: Vec<String>,
    /// The git hook that asks.
    pub hook: Option<HookKind>,
    /// `--event`.
    pub event: Option<String>,
    pub task: Task,
}

/// What runs.
#[derive(Clone)]
pub enum Task {
    Gates,
    /// The hooks of `.pre-commit-config.yaml`.
    Lint,
    /// The user's command.
    Exec(Exec),
}

impl Target {
    pub fn working_tree() -> Target {
        Target {
            kind: TargetKind::WorkingTree,
            bases: Vec::new(),
            hook: None,
            event: None,
            task: Task::Gates,
        }
    }

    pub fn is_lint(&self) -> bool {
        matches!(self.task, Task::Lint)
    }

    pub fn from_flags(project: &Project, args: &SelectArgs) -> Result<Target, Error> {
        let kind = match &args.rev {
            None if args.staged => TargetKind::Staged,
            None => TargetKind::WorkingTree,
            Some(revision) => {
                let repo = project.require_repo("--rev")?;
                let id = repo.resolve(revision)?.ok_or_else(|| {
                    Error::Usage(format!("--rev: `{revision}` names no commit here"))
                })?;
                let branch = if revision == "HEAD" {
                    repo.branch()?
                } else {
                    repo.resolve(&format!("refs/heads/{revision}"))?
                        .map(|_| revision.clone())
                };

                TargetKind::Commit {
                    tree: repo.tree_of(&id)?,
                    id,
                    branch,
                }
            }
        };

        let mut bases = Vec::new();
        if let Some(since) = &args.since {
            let tip = if let TargetKind::Commit { id, .. } = &kind {
                id
            } else {
                "HEAD"
            };

            if let Some(repo) = project.repo()?
                && let (Some(base), Some(tip)) = (repo.resolve(since)?, repo.resolve(tip)?)
            {
                bases.extend(repo.merge_base(&base, &tip)?);
            }

            if bases.is_empty() {
                project.engine.events().warn(format!(
                    "no merge base with `{since}` is known here (a shallow clone?), so all files are checked"
                ));
            }
        }

        Ok(Target {
            kind,
            bases,
            hook: None,
            event: args.event.clone(),
            task: Task::Gates,
        })
    }

    /// `None` when the commit or the index has none.
    pub fn config(&self, project: &Project) -> Result<Option<Arc<Config>>, Error> {
        let written = self.written_config(project)?;
        let config = match &self.task {
            Task::Gates => return Ok(written),
            Task::Lint => match written
                .and_then(Arc::into_inner)
                .and_then(Config::into_pre_commit_step)
            {
                Some(config) => config,
                None => gates_config::eval::load_config(gates_config::FILE, JUST_HOOKS.as_bytes())
                    .map_err(Error::Config)?,
            },
            Task::Exec(exec) => match written.and_then(Arc::into_inner) {
                Some(config) => config.into_exec(exec).map_err(Error::Usage)?,
                None => return Ok(None),
            },
        };

        Ok(Some(Arc::new(config)))
    }

    fn written_config(&self, project: &Project) -> Result<Option<Arc<Config>>, Error> {
        let may_be_missing = self.is_lint() || self.hook.is_some();
        let (repo, tree) = match &self.kind {
            _ if project.has_config_override() => return project.config().map(Some),
            TargetKind::WorkingTree if may_be_missing && !project.config_file.exists() => {
                return Ok(None);
            }
            TargetKind::WorkingTree => return project.config().map(Some),
            TargetKind::Commit { tree, .. } => (project.require_repo("--rev")?, Some(tree)),
            TargetKind::Staged => (project.require_repo("--staged")?, None),
        };

        let path = repo.prefix(&project.root) + gates_config::FILE;
        let load = |bytes: Vec<u8>| {
            gates_config::eval::load_config(gates_config::FILE, &bytes)
                .map(Arc::new)
                .map_err(Error::Config)
        };

        // The usual case needs no listing of the tree. The text of a link is never a valid config.
        if let Some(tree) = tree
            && let Some(Ok(config)) = repo.blob(&format!("{tree}:{path}"))?.map(load)
        {
            return Ok(Some(config));
        }

        let entries = match tree {
            Some(tree) => repo.tree_entries(tree)?,
            None => repo.index()?,
        };

        repo.read_through_links(&entries, &path.as_str().into())?
            .map(load)
            .transpose()
    }

    /// Its `.pre-commit-config.yaml`, in the project's root or else at the top. For the index, an untracked one will do.
    pub fn hooks_file(
        &self,
        project: &Project,
    ) -> Result<Option<Result<ConfigFile, String>>, Error> {
        let repo = project.require_repo("a git hook")?;
        for path in [
            repo.prefix(&project.root) + CONFIG_FILE,
            CONFIG_FILE.to_owned(),
        ] {
            let parse = |bytes: Vec<u8>| ConfigFile::parse(repo.top.join(&path), &bytes);
            let file = match &self.kind {
                TargetKind::WorkingTree => None,
                TargetKind::Staged => repo
                    .read_through_links(&repo.index()?, &path.as_str().into())?
                    .map(parse),
                TargetKind::Commit { tree, .. } => {
                    match repo.blob(&format!("{tree}:{path}"))?.map(parse) {
                        // It may be the text of a link. Only then is the tree worth listing.
                        Some(Err(_)) => repo
                            .read_through_links(&repo.tree_entries(tree)?, &path.as_str().into())?
                            .map(parse),
                        other => other,
                    }
                }
            };

            if file.is_some() {
                return Ok(file);
            }
        }

        if self.content() == Content::Index {
            Ok(ConfigFile::of_project(&project.root))
        } else {
            Ok(None)
        }
    }

    /// What hooks check, as far as the key of a gate with `sources` must know it.
    pub fn hook_files(
        &self,
        project: &Project,
        config: &Config,
        checked: &Checked,
    ) -> Result<Digest, Error> {
        let has_keys = config.any_gate_has_sources();
        if !has_keys
            || !config.gates.iter().any(|gate| {
                gate.runs_pre_commit() && (gate.sources.is_some() || !gate.only_checks())
            })
        {
            return Ok(Digest::default());
        }

        Ok(checked.digest(project.repo()?)?)
    }

    pub fn require_config(&self, project: &Project) -> Result<Arc<Config>, Error> {
        self.config(project)?.ok_or_else(|| {
            Error::Usage(format!("{} has no {}", self.describe(), gates_config::FILE))
        })
    }

    pub fn describe(&self) -> String {
        match &self.kind {
            TargetKind::WorkingTree => "the working tree".to_owned(),
            TargetKind::Staged => "the index".to_owned(),
            TargetKind::Commit { id, .. } => format!("the commit {}", &id[..12]),
        }
    }

    /// What its snapshot holds.
    pub fn content(&self) -> Content {
        match self.kind {
            TargetKind::Commit { .. } => Content::Commit,
            TargetKind::Staged | TargetKind::WorkingTree => Content::Index,
        }
    }

    pub fn snapshot_folder(&self, project: &Project) -> Result<std::path::PathBuf, Error> {
        let repo = project.require_repo("a snapshot")?;

        // Through any link in GATES_HOME, so that the root is spelt as every other is.
        let folder = hooks::snapshot::folder(&project.home()?, repo, &project.root, self.content());
        let real = folder.ancestors().find_map(|above| {
            Some(
                files::canonical(above)
                    .ok()?
                    .join(folder.strip_prefix(above).ok()?),
            )
        });
        Ok(files::normalize(&real.unwrap_or(folder)))
    }

    /// `root` is where the steps will run.
    pub fn plan(
        &self,
        project: &Project,
        config: Arc<Config>,
        root: &std::path::Path,
        request: &Request,
        purpose: ProbeFor,
    ) -> Result<(Plan, ToolProbe), Error> {
        let mut facts = project.facts(&config)?;
        facts.root = root.to_owned();
        if let Some(event) = self.hook.map(HookKind::name).or(self.event.as_deref()) {
            facts.event = event.to_owned();
        }

        if let TargetKind::Commit { id, branch, .. } = &self.kind
            && config.may_use("git")
        {
            facts.git.tag = project
                .require_repo("--rev")?
                .tag_at(id)?
                .unwrap_or_default();
            facts.git.sha = Some(id.clone());
            facts.git.branch = branch.clone().unwrap_or_default();
        }

        let (plan, tools) = project.draft(config, facts, request, purpose)?;
        let lacking = tools.lacking_for(&plan, |job| job.runs() && plan.gate(job).when.is_none());
        let has_tools = require_tools(lacking.into_iter().filter(|tool| !tool.installs_itself()));
        match plan.preview() {
            Ok(plan) => Ok((plan, tools)),
            // A missing tool is the cause, where `cuda.nvcc` without a value would only be its symptom.
            Err(mistake) => {
                has_tools?;
                Err(mistake.into())
            }
        }
    }

    pub fn checked(&self, project: &Project) -> Result<Checked, Error> {
        let repo = || project.require_repo("this");
        let commit = if let TargetKind::Commit { id, .. } = &self.kind {
            Some(id.as_str())
        } else {
            None
        };

        let mut checked = match self.kind {
            TargetKind::Staged => Checked::staged(repo()?, &repo()?.whole_index()?)?,
            _ if self.bases.is_empty() => Checked::default(),
            _ => Checked::since(repo()?, self.bases.clone(), commit)?,
        };

        // `--rev` reproduces a refused push, so it runs the same hooks.
        checked.hook = self.hook.or(commit.map(|_| HookKind::PrePush));
        Ok(checked)
    }
}
