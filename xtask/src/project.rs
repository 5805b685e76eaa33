//! Finding the project, and reading its config.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gates_config::eval::Facts;
use gates_config::plan::{Plan, Request};
use gates_config::{Config, FILE, UsersHosts};
use gates_engine::{CheckoutLock, Engine};
use gates_exec::debug_log;
use gates_exec::remote::all_secrets;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::git::{self, Repo};
use gates_host::store::Home;
use gates_toolchain::{ProbeFor, ToolProbe};
use tracing::debug;

use crate::cli::Global;
use crate::config_files::{self, nearest_root, read_up_to_limit};
use crate::error::Error;

const HOSTS_FILE: &str = "gates/hosts.toml";

/// The folder that a command works in, with the engine and the environment for it.
pub struct Project<'a> {
    pub engine: &'a Engine,
    pub root: PathBuf,
    pub config_file: PathBuf,
    pub env: Env,
    repo: OnceLock<Option<Repo>>,
}

#[derive(Debug, thiserror::Error)]
enum ProjectError {
    #[error("the path {} is not valid Unicode; rename the folder", .0.display())]
    NotUnicode(PathBuf),
    #[error("there is no {FILE} in {} or above it; `xtask init` writes a first one", files::slashed(.0))]
    NoConfig(PathBuf),
    #[error("{needed_by} needs a git repository, and {} is in none", files::slashed(.root))]
    NoRepository {
        needed_by: &'static str,
        root: PathBuf,
    },
}

impl From<ProjectError> for Error {
    fn from(error: ProjectError) -> Error {
        Error::usage(error)
    }
}

impl<'a> Project<'a> {
    /// Finds the project that the command line means. It need not have a config.
    pub fn locate(global: &Global, engine: &'a Engine) -> Result<Project<'a>, Error> {
        let start = files::canonical(global.start_dir()).map_err(Error::usage)?;
        if start.to_str().is_none() {
            return Err(ProjectError::NotUnicode(start).into());
        }

        let Some(named) = &global.config else {
            return Ok(Project::at(nearest_root(&start), engine));
        };

        let config_file = files::locate(&start.join(named)).map_err(Error::usage)?;
        let root = root_of(&config_file).unwrap_or_else(|| nearest_root(&start));
        Ok(Project {
            config_file,
            ..Project::at(root, engine)
        })
    }

    pub fn at(root: PathBuf, engine: &'a Engine) -> Project<'a> {
        debug!("the project's root is {}", root.display());
        Project {
            engine,
            config_file: root.join(FILE),
            root,
            env: Env::inherited(),
            repo: OnceLock::new(),
        }
    }

    /// Without a config, the project is the whole repository.
    pub fn or_repository(self) -> Project<'a> {
        match git::top_of(&self.root) {
            Some(top) if !self.has_config() => Project::at(top.to_owned(), self.engine),
            _ => self,
        }
    }

    pub fn has_config(&self) -> bool {
        self.config_file.exists() || self.has_config_override()
    }

    /// Whether `--config` names another file than the project's usual one.
    pub fn has_config_override(&self) -> bool {
        self.config_file != self.root.join(FILE)
    }

    /// Reads and checks the config in the working tree.
    pub fn config(&self) -> Result<Arc<Config>, Error> {
        self.read_config().map(Arc::new)
    }

    /// As `config`, for a caller that changes it.
    pub fn read_config(&self) -> Result<Config, Error> {
        if !self.has_config() {
            return Err(ProjectError::NoConfig(self.root.clone()).into());
        }

        config_files::load(&self.config_file, &self.root, |_| {})
    }

    /// The config's own file and those that it includes, as far as it can be read.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.config_file.clone()];
        let loaded = config_files::load(&self.config_file, &self.root, |path| {
            paths.push(path.to_owned())
        });
        if loaded.is_err() {
            debug!("the config has a mistake, and may include more files once that is mended");
        }
        paths
    }

    pub fn home(&self) -> Result<Home, Error> {
        Ok(Home::locate(&self.env)?)
    }

    /// For a run, which leaves sources, outputs and logs there. This creates the folder.
    pub fn private_home(&self) -> Result<Home, Error> {
        let home = self.home()?;
        home.make_private();
        Ok(home)
    }

    pub fn facts(&self, config: &Config) -> Result<Facts, Error> {
        let owner = self.engine.owner();
        Ok(gates_toolchain::facts(
            config, &self.root, &self.env, owner,
        )?)
    }

    /// Waits for any other run that works in `root`, which is the project's or a snapshot's.
    pub fn lock(&self, root: &Path) -> Result<CheckoutLock, Error> {
        let home = self.private_home()?;
        let events = self.engine.events();
        let cancel = &self.engine.owner().cancel;

        let lock = CheckoutLock::take(&home, root, &self.root, &self.env, events, cancel)?;
        Ok(lock)
    }

    /// `None` if another run works in the checkout.
    pub fn try_lock(&self) -> Result<Option<CheckoutLock>, Error> {
        let home = self.private_home()?;
        Ok(CheckoutLock::try_take(
            &home, &self.root, &self.root, &self.env,
        )?)
    }

    /// For work that builds nothing, and so need not wait for the run that holds the lock.
    pub fn lock_beside_the_holder(&self) -> Result<CheckoutLock, Error> {
        let home = self.private_home()?;
        Ok(CheckoutLock::beside_the_holder(
            &home, &self.root, &self.root,
        ))
    }

    /// A plan without its preview, whose jobs are all on this machine. No tool is probed.
    pub fn draft_without_hosts(
        &self,
        config: Arc<Config>,
        request: &Request,
    ) -> Result<Plan, Error> {
        let facts = self.facts(&config)?;
        Ok(Plan::draft(config, facts, &self.env, request)?)
    }

    /// A plan without its preview, whose jobs are on their hosts.
    pub fn draft_without_tools(
        &self,
        config: Arc<Config>,
        facts: Facts,
        request: &Request,
    ) -> Result<Plan, Error> {
        let plan = Plan::draft(config, facts, &self.env, request)?;
        if !plan.names_a_host() {
            return Ok(plan);
        }
        plan.with_hosts(&self.users_hosts()?).map_err(Error::usage)
    }

    /// `gates/hosts.toml` in the user's config folder.
    pub fn users_hosts(&self) -> Result<UsersHosts, Error> {
        let Some(path) = self
            .env
            .config_folder()
            .map(|folder| folder.join(HOSTS_FILE))
        else {
            return Ok(UsersHosts::default());
        };

        match files::if_present(read_up_to_limit(&path)).at("read", &path) {
            Ok(Some(bytes)) => Ok(UsersHosts::parse(&files::slashed(&path), &bytes)?),
            Ok(None) => Ok(UsersHosts::default()),
            Err(error) => Err(Error::usage(error)),
        }
    }

    /// A plan without its preview, and the host's tools for it.
    pub fn draft(
        &self,
        config: Arc<Config>,
        facts: Facts,
        request: &Request,
        purpose: ProbeFor,
    ) -> Result<(Plan, ToolProbe), Error> {
        let plan = self.draft_without_tools(config.clone(), facts, request)?;
        if debug_log::is_on() {
            debug_log::add_secrets(&all_secrets(&plan.scope));
        }

        let tools = ToolProbe::run(&plan, &self.home()?, self.engine.owner(), purpose)
            .map_err(|error| config.files.error(vec![error.problem]))?;

        Ok((plan.with_facts(tools.facts.clone()), tools))
    }

    /// The repository is opened on first use, since most runs never ask.
    pub fn repo(&self) -> Result<Option<&Repo>, Error> {
        if let Some(repo) = self.repo.get() {
            return Ok(repo.as_ref());
        }

        let found = Repo::discover(&self.root, &self.env, self.engine.owner())?;
        Ok(self.repo.get_or_init(|| found).as_ref())
    }

    /// The top of the repository, or the root outside of any.
    pub fn top(&self) -> Result<&Path, Error> {
        Ok(self.repo()?.map_or(&self.root, |repo| &repo.top))
    }

    /// `needed_by` is the flag or the feature that the error names.
    pub fn require_repo(&self, needed_by: &'static str) -> Result<&Repo, Error> {
        let Some(repo) = self.repo()? else {
            let root = self.root.clone();
            return Err(ProjectError::NoRepository { needed_by, root }.into());
        };
        Ok(repo)
    }
}

/// A config in a `.config` folder belongs to the folder above that.
fn root_of(config_file: &Path) -> Option<PathBuf> {
    let folder = config_file.parent()?;
    if !folder.ends_with(".config") {
        return None;
    }
    folder.parent().map(Path::to_owned)
}
