//! Reading a target's own `gates.toml` and `.pre-commit-config.yaml`.

use std::io;
use std::sync::Arc;

use gates_config::eval::load_config;
use gates_config::{Config, FILE};
use gates_host::git::Repo;
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};
use hooks::snapshot::Content;

use super::{Mode, Target, TargetError, TargetKind};
use crate::error::Error;
use crate::project::Project;

/// For `lint`, stands in for a config that is missing or has no `pre-commit` step.
const JUST_HOOKS: &str =
    "version = 1\n[[gate]]\nname = 'pre-commit'\nsteps = [{ pre-commit = true }]\n";

impl Target {
    /// The config to run, cut down to one step for `lint` and `exec`. `None` if the target has
    /// none.
    pub fn config(&self, project: &Project) -> Result<Option<Arc<Config>>, Error> {
        let written = self.written_config(project)?;

        let config = match &self.mode {
            Mode::Gates => return Ok(written),
            Mode::Lint => {
                let written = written.and_then(Arc::into_inner);
                match written.and_then(Config::into_pre_commit_step) {
                    Some(config) => config,
                    None => load_config(FILE, JUST_HOOKS.as_bytes())?,
                }
            }
            Mode::Exec(exec) => match written.and_then(Arc::into_inner) {
                Some(config) => config.into_exec_step(exec).map_err(Error::usage)?,
                None => return Ok(None),
            },
        };
        Ok(Some(Arc::new(config)))
    }

    pub fn require_config(&self, project: &Project) -> Result<Arc<Config>, Error> {
        let Some(config) = self.config(project)? else {
            let target = self.to_string();
            return Err(TargetError::NoConfig { target }.into());
        };
        Ok(config)
    }

    fn written_config(&self, project: &Project) -> Result<Option<Arc<Config>>, Error> {
        if project.has_config_override() {
            return project.config().map(Some);
        }

        let may_be_missing = self.is_lint() || self.hook.is_some();
        let repo = match &self.kind {
            TargetKind::WorkingTree if may_be_missing && !project.config_file.exists() => {
                return Ok(None);
            }
            TargetKind::WorkingTree => return project.config().map(Some),
            TargetKind::Commit(_) => project.require_repo("--rev")?,
            TargetKind::Staged => project.require_repo("--staged")?,
        };

        let path = repo.prefix(&project.root) + FILE;
        match self.parse_from_git(repo, &path, |bytes| load_config(FILE, bytes))? {
            Some(config) => Ok(Some(Arc::new(config?))),
            None => Ok(None),
        }
    }

    /// The target's `.pre-commit-config.yaml`, in the project's root or else at the top. For the
    /// index, an untracked one will do. The inner error is a mistake in that file.
    pub fn hooks_file(
        &self,
        project: &Project,
    ) -> Result<Option<Result<ConfigFile, Error>>, Error> {
        let repo = project.require_repo("a git hook")?;

        let in_root = repo.prefix(&project.root) + CONFIG_FILE;
        for path in [&in_root, CONFIG_FILE] {
            // A project without the file should not pay for a listing of the commit's tree.
            if let Some(commit) = self.commit()
                && repo.blob(&format!("{}:{path}", commit.tree))?.is_none()
            {
                continue;
            }

            let parsed = self.parse_from_git(repo, path, |bytes| {
                ConfigFile::from_bytes(repo.top.join(path), bytes).map_err(Error::usage)
            })?;
            if parsed.is_some() {
                return Ok(parsed);
            }
        }

        if self.content() != Content::Index {
            return Ok(None);
        }
        let on_disk = ConfigFile::for_project(&project.root);
        Ok(on_disk.map(|file| file.map_err(Error::usage)))
    }

    /// Parses the file that the commit or the index has at `path`, through any links.
    fn parse_from_git<T, E>(
        &self,
        repo: &Repo,
        path: &str,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> io::Result<Option<Result<T, E>>> {
        let entries = match &self.kind {
            TargetKind::WorkingTree => return Ok(None),
            TargetKind::Staged => repo.index()?,
            TargetKind::Commit(commit) => {
                // The usual case needs no listing of the tree. The text of a link never parses.
                if let Some(bytes) = repo.blob(&format!("{}:{path}", commit.tree))?
                    && let Ok(parsed) = parse(&bytes)
                {
                    return Ok(Some(Ok(parsed)));
                }
                repo.tree_entries(&commit.tree)?
            }
        };

        let bytes = repo.read_through_links(&entries, &path.into())?;
        Ok(bytes.map(|bytes| parse(&bytes)))
    }
}
