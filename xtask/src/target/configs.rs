//! Reading a target's own `gates.toml` and `.pre-commit-config.yaml`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use gates_config::eval::{load_config, load_saved_config};
use gates_config::{Config, FILE};
use gates_host::files;
use gates_host::git::{Entry, Repo};
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};

use super::{Mode, Target, TargetError, TargetKind};
use crate::config_files;
use crate::error::Error;
use crate::project::Project;

/// For `lint`, stands in for a config that is missing or has no `pre-commit` step.
const JUST_HOOKS: &str =
    "version = 1\n[[gate]]\nname = 'pre-commit'\nsteps = [{ pre-commit = true }]\n";

#[derive(Debug, thiserror::Error)]
#[error("{0} does not have it; `git add` it")]
struct NotInTarget(String);

impl Target {
    /// The config to run, cut down for `lint` and `exec`. `None` if the target has none.
    pub fn config(&self, project: &Project) -> Result<Option<Arc<Config>>, Error> {
        let written = self.written_config(project)?;

        let config = match (&self.mode, written) {
            (Mode::Lint, written) => config_for_lint(written)?,
            (_, None) => return Ok(None),
            (Mode::Exec(exec), Some(config)) => {
                config.into_exec_step(exec).map_err(Error::usage)?
            }
            (Mode::Gates | Mode::Order(_), Some(config)) => config,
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

    fn written_config(&self, project: &Project) -> Result<Option<Config>, Error> {
        if let Mode::Order(order) = &self.mode {
            let config = load_saved_config(&order.config_name, &order.config, &order.included)?;
            return Ok(Some(config));
        }
        if project.has_config_override() {
            return project.read_config().map(Some);
        }

        let may_be_missing = self.is_lint() || self.hook.is_some();
        let repo = match &self.kind {
            TargetKind::WorkingTree if may_be_missing && !project.config_file.exists() => {
                return Ok(None);
            }
            TargetKind::WorkingTree => return project.read_config().map(Some),
            TargetKind::Commit(_) => project.require_repo("--rev")?,
            TargetKind::Staged => project.require_repo("--staged")?,
        };

        let path = repo.prefix(&project.root) + FILE;
        let mut read_included = |name: &str| self.read_included(repo, &project.root, name);

        // The usual case needs no listing of the tree. The text of a link never parses.
        if let Some(bytes) = self.blob_of_commit(repo, &path)?
            && let Ok(config) = load_config(FILE, &bytes, &mut read_included)
        {
            return Ok(Some(config));
        }

        match self.read_through_links(repo, &path)? {
            Some(bytes) => Ok(Some(load_config(FILE, &bytes, &mut read_included)?)),
            None => Ok(None),
        }
    }

    fn read_included(&self, repo: &Repo, root: &Path, name: &str) -> io::Result<Vec<u8>> {
        let path = files::shown(&config_files::locate_included(root, name)?, &repo.top);
        let entries = self.entries(repo)?;
        let allow_outside =
            |file: &Path| config_files::require_inside(&files::normalize(file), root);

        match repo.read_through_links(&entries, &path.as_str().into(), &allow_outside)? {
            Some(bytes) => Ok(bytes),
            None => Err(io::Error::other(NotInTarget(self.to_string()))),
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
            let file = repo.top.join(path);

            // Only a file that does not parse may be a link, and is worth a listing of the tree.
            if self.commit().is_some() {
                let Some(bytes) = self.blob_of_commit(repo, path)? else {
                    continue;
                };
                if let Ok(parsed) = ConfigFile::from_bytes(file.clone(), &bytes) {
                    return Ok(Some(Ok(parsed)));
                }
            }

            if let Some(bytes) = self.read_through_links(repo, path)? {
                return Ok(Some(
                    ConfigFile::from_bytes(file, &bytes).map_err(Error::usage),
                ));
            }
        }

        if self.commit().is_some() {
            return Ok(None);
        }
        let on_disk = ConfigFile::for_project(&project.root);
        Ok(on_disk.map(|file| file.map_err(Error::usage)))
    }

    /// What the commit has at `path`, which for a link is the link's text. `None` for other targets.
    fn blob_of_commit(&self, repo: &Repo, path: &str) -> io::Result<Option<Vec<u8>>> {
        match self.commit() {
            Some(commit) => repo.blob(&format!("{}:{path}", commit.tree)),
            None => Ok(None),
        }
    }

    /// The file that a checkout of the commit or the index would have at `path`.
    fn read_through_links(&self, repo: &Repo, path: &str) -> io::Result<Option<Vec<u8>>> {
        repo.read_through_links(&self.entries(repo)?, &path.into(), &|_| Ok(()))
    }

    /// Empty for the working tree.
    fn entries(&self, repo: &Repo) -> io::Result<Vec<Entry>> {
        match &self.kind {
            TargetKind::WorkingTree => Ok(Vec::new()),
            TargetKind::Staged => repo.index(),
            TargetKind::Commit(commit) => repo.tree_entries(&commit.tree),
        }
    }
}

fn config_for_lint(written: Option<Config>) -> Result<Config, Error> {
    if let Some(config) = written.and_then(Config::into_pre_commit_steps) {
        return Ok(config);
    }

    let mut config = load_saved_config(CONFIG_FILE, JUST_HOOKS, &Default::default())?;
    config.files.mark_as_stand_in();
    Ok(config)
}
