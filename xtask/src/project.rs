//! Finding the project, and reading its config.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gates_config::Config;
use gates_config::eval::Facts;
use gates_config::plan::{Plan, Request};
use gates_engine::{CheckoutLock, Engine};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::git::{self, Repo};
use gates_host::store::Home;
use gates_toolchain::{ProbeFor, ToolProbe};

use crate::cli::Global;
use crate::error::Error;

pub struct Project<'a> {
    pub engine: &'a Engine,
    pub root: PathBuf,
    pub config_file: PathBuf,
    pub env: Env,
    repo: OnceLock<Option<Repo>>,
}

fn usage(error: std::io::Error) -> Error {
    Error::Usage(error.to_string())
}

impl<'a> Project<'a> {
    /// The nearest folder upward that holds a config; else the starting folder, which then has none.
    pub fn locate(global: &Global, engine: &'a Engine) -> Result<Project<'a>, Error> {
        let start = files::canonical(global.start_dir()).map_err(usage)?;
        if start.to_str().is_none() {
            return Err(Error::Usage(format!(
                "the path {} is not valid Unicode; rename the folder",
                start.display()
            )));
        }

        let nearest = || {
            start
                .ancestors()
                .find(|folder| folder.join(gates_config::FILE).is_file())
                .unwrap_or(&start)
                .to_owned()
        };

        let (root, config_file) = match &global.config {
            None => (nearest(), nearest().join(gates_config::FILE)),
            Some(file) => {
                let file = files::locate(&start.join(file)).map_err(usage)?;
                let own_root = file
                    .parent()
                    .filter(|folder| folder.ends_with(".config"))
                    .and_then(Path::parent);
                (own_root.map_or_else(nearest, Path::to_owned), file)
            }
        };

        Ok(Project {
            config_file,
            ..Project::at(root, engine)
        })
    }

    pub fn at(root: PathBuf, engine: &'a Engine) -> Project<'a> {
        Project {
            engine,
            config_file: root.join(gates_config::FILE),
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

    pub fn home(&self) -> Result<Home, Error> {
        Ok(Home::locate(&self.env)?)
    }

    pub fn facts(&self, config: &Config) -> Result<Facts, Error> {
        Ok(gates_toolchain::facts(
            config,
            &self.root,
            &self.env,
            self.engine.owner(),
        )?)
    }

    /// Waits for any other run that works in `root`, which is the project's or a snapshot's.
    pub fn lock(&self, root: &Path) -> Result<CheckoutLock, Error> {
        let events = self.engine.events();
        let cancel = &self.engine.owner().cancel;
        Ok(CheckoutLock::take(
            &self.home()?,
            root,
            &self.root,
            &self.env,
            events,
            cancel,
        )?)
    }

    /// `None` if another run works in the checkout.
    pub fn try_lock(&self) -> Result<Option<CheckoutLock>, Error> {
        Ok(CheckoutLock::try_take(
            &self.home()?,
            &self.root,
            &self.root,
            &self.env,
        )?)
    }

    pub fn config(&self) -> Result<Arc<Config>, Error> {
        let path = &self.config_file;
        if !self.has_config() {
            let root = files::slashed(&self.root);
            return Err(Error::Usage(format!(
                "there is no {} in {root} or above it; `xtask init` writes a first one",
                gates_config::FILE
            )));
        }

        let mut bytes = Vec::new();
        let most = gates_config::limits::FILE_BYTES as u64 + 1;
        std::fs::File::open(path)
            .and_then(|file| file.take(most).read_to_end(&mut bytes))
            .at("read", path)
            .map_err(usage)?;
        gates_config::eval::load_config(&files::shown(path, &self.root), &bytes)
            .map(Arc::new)
            .map_err(Error::Config)
    }

    /// A plan without its preview, and the host's tools for it.
    pub fn draft(
        &self,
        config: Arc<Config>,
        facts: Facts,
        request: &Request,
        purpose: ProbeFor,
    ) -> Result<(Plan, ToolProbe), Error> {
        let plan = Plan::draft(config.clone(), facts, &self.env, request)?;
        let tools = ToolProbe::run(&plan, &self.home()?, self.engine.owner(), purpose)
            .map_err(|error| Error::Config(config.source.error(vec![error.problem])))?;
        Ok((plan.with_facts(tools.facts.clone()), tools))
    }

    pub fn draft_every_gate(&self, purpose: ProbeFor) -> Result<(Plan, ToolProbe), Error> {
        let config = self.config()?;
        let request = Request {
            gates: config.gate_names().map(str::to_owned).collect(),
            ..Request::default()
        };
        self.draft(config.clone(), self.facts(&config)?, &request, purpose)
    }

    /// Whether `--config` names another file than the project's usual one.
    pub fn has_config_override(&self) -> bool {
        self.config_file != self.root.join(gates_config::FILE)
    }

    /// Opened on first use, since most runs never ask.
    pub fn repo(&self) -> Result<Option<&Repo>, Error> {
        if self.repo.get().is_none() {
            let _ = self
                .repo
                .set(Repo::discover(&self.root, &self.env, self.engine.owner())?);
        }
        Ok(self.repo.get().and_then(Option::as_ref))
    }

    pub fn require_repo(&self, what: &str) -> Result<&Repo, Error> {
        self.repo()?.ok_or_else(|| {
            Error::Usage(format!(
                "{what} needs a git repository, and {} is in none",
                files::slashed(&self.root)
            ))
        })
    }
}
