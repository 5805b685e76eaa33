//! The sccache-dist cluster of `[cache.dist]`.
//!
//! sccache fails each compile on a wrong token, and with no build server compiles locally and says
//! nothing, at a `jobs` that is meant for the cluster. So the scheduler is asked first.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_config::eval::{EvalError, Scope};
use gates_host::{Os, files, http, text};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A cluster that has just answered.
pub struct Cluster {
    scheduler: String,
    token: String,
    status: Status,
    /// The value of `jobs`, if the config gives one.
    pub jobs: Option<usize>,
}

#[derive(Deserialize)]
struct Status {
    num_servers: usize,
    num_cpus: usize,
}

/// Why the cluster cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("{0}")]
    Config(String),
    #[error("only sccache reaches it, and `compiler` is ccache")]
    OtherCache,
    #[error("the secret {0} is not set")]
    NoToken(String),
    #[error("its scheduler does not answer: {0}")]
    Unreachable(io::Error),
    #[error("its address answers with status {0}, and not as a scheduler of sccache-dist")]
    NoScheduler(u16),
    #[error("it has no build server")]
    NoServer,
    #[error("its scheduler refuses the token")]
    Refused,
}

impl ClusterError {
    pub fn fix(&self) -> &'static str {
        match self {
            ClusterError::Config(_) | ClusterError::OtherCache => "correct [cache]",
            ClusterError::NoToken(_) => "set that variable",
            ClusterError::Unreachable(_) | ClusterError::NoScheduler(_) => {
                "check `scheduler` in [cache.dist], and that it runs"
            }
            ClusterError::NoServer => "start `sccache-dist server` on a build machine",
            ClusterError::Refused => {
                "give the variable in `token` the scheduler's `client_auth` token"
            }
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Status {
            num_servers,
            num_cpus,
        } = self.status;
        write!(
            f,
            "{}; build servers: {num_servers}, cores: {num_cpus}",
            self.scheduler
        )
    }
}

impl Cluster {
    /// `None` if the config names no cluster.
    pub fn reach(scope: &Scope) -> Result<Option<Cluster>, ClusterError> {
        let config = &scope.config;
        let Some(dist) = &config.cache.dist else {
            return Ok(None);
        };

        let mistake =
            |error: EvalError| ClusterError::Config(config.files.describe(&error.problem));
        let scheduler = scope
            .optional_text(Some(&dist.scheduler))
            .map_err(mistake)?;
        let Some(scheduler) = scheduler.filter(|address| !address.is_empty()) else {
            return Ok(None);
        };
        let jobs = dist.jobs.as_ref().map(|jobs| scope.count(jobs));

        let token = match config.cache.dist_token() {
            Some(name) => match scope.secrets().get(name) {
                Some(token) => token.display().to_string(),
                None => return Err(ClusterError::NoToken(name.to_owned())),
            },
            None => String::new(),
        };

        let ask = |what: &str, token| {
            let url = format!(
                "{}/api/v1/scheduler/{what}",
                scheduler.trim_end_matches('/')
            );
            http::ask(&url, token, scope.env(), TIMEOUT).map_err(ClusterError::Unreachable)
        };

        let (code, body) = ask("status", None)?;
        let status: Status =
            serde_json::from_str(&body).map_err(|_| ClusterError::NoScheduler(code))?;
        if status.num_servers == 0 {
            return Err(ClusterError::NoServer);
        }

        // The scheduler looks at the token before it finds that this asks for nothing.
        if let (401 | 403, _) = ask("alloc_job", Some(&token))? {
            return Err(ClusterError::Refused);
        }

        Ok(Some(Cluster {
            jobs: jobs.transpose().map_err(mistake)?.flatten(),
            scheduler,
            token,
            status,
        }))
    }

    /// The config file of an sccache server that keeps its packed toolchains in `folder`.
    pub(crate) fn settings(&self, folder: &Path) -> String {
        // A string of JSON is one of TOML too.
        let [scheduler, folder, token] = [&self.scheduler, &files::slashed(folder), &self.token]
            .map(|text| serde_json::Value::from(text.as_str()));

        format!(
            "[dist]\nscheduler_url = {scheduler}\ncache_dir = {folder}\n\
             auth = {{ type = \"token\", token = {token} }}\n"
        )
    }
}

/// The user's own config of sccache, if that names a cluster. `scope` has `[env]`.
pub(crate) fn users_settings(scope: &Scope) -> Option<PathBuf> {
    let usual = match Os::HERE {
        Os::Linux => "sccache/config",
        Os::Windows => "Mozilla/sccache/config/config",
    };
    let file = match scope.env().get("SCCACHE_CONF") {
        Some(named) => scope.root().join(named),
        None => scope.env().config_folder()?.join(usual),
    };

    let settings: serde_json::Value = toml::from_str(&text::read(&file).ok()?).ok()?;
    settings["dist"]["scheduler_url"]
        .is_string()
        .then_some(file)
}
