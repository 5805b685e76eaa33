//! `[hosts]`, in the project's config and in the user's own file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::identifier::is_plain_file_name;
use super::{ConfigError, Map, Problem, SourceFiles, Spanned, read};

/// The name by which `--host` and `host` mean this machine.
pub const LOCAL_HOST: &str = "local";

/// The flags with which srun redirects or rewrites what a job reads and prints.
const ABOUT_STREAMS: &str = "-i --input -l --label -o --output -u --unbuffered --pty";

/// Another machine, or a cluster. With neither `ssh` nor `slurm`, its gates run here.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `ssh` or `slurm`")]
pub struct Host {
    /// What you give to ssh, such as "gpubox" or "me@login.example".
    pub ssh: Option<Spanned<String>>,
    /// Arguments for srun, such as ["--partition", "gpu"]. With `ssh`, srun is started there.
    pub slurm: Option<Vec<String>>,
    /// GATES_HOME there, which holds the checkouts and the caches.
    pub home: Option<Spanned<String>>,
}

impl Host {
    pub fn is_elsewhere(&self) -> bool {
        self.ssh.is_some() || self.slurm.is_some()
    }

    /// Whether the arguments for srun ask for GPUs, which each job then gets.
    pub fn names_gpus(&self) -> bool {
        let words = Vec::from_iter(self.slurm.iter().flatten().map(String::as_str));

        words.iter().enumerate().any(|(index, word)| {
            let is_gres = word.starts_with("--gres=") || words[..index].ends_with(&["--gres"]);
            word.starts_with("--gpus") || word.starts_with("-G") || is_gres && word.contains("gpu")
        })
    }

    pub(super) fn check(&self, name: &Spanned<String>) -> Result<(), Problem> {
        if name.value == LOCAL_HOST {
            let message = format!("`{LOCAL_HOST}` always means this machine");
            return Err(Problem::new(&name.span, message, "choose another name"));
        }
        check_host_name(name)?;

        if let Some(ssh) = &self.ssh
            && (ssh.is_empty() || ssh.starts_with('-') || ssh.contains([' ', '{']))
        {
            return Err(Problem::new(
                &ssh.span,
                "this is a destination alone, without options or templates",
                "write a name from ~/.ssh/config, user@host, or ssh://user@host:port",
            ));
        }

        let mut flags = self
            .slurm
            .iter()
            .flatten()
            .filter_map(|word| word.split('=').next());
        if let Some(flag) = flags.find(|flag| ABOUT_STREAMS.split(' ').any(|it| it == *flag)) {
            let message =
                format!("`slurm` has {flag}, but xtask talks to the job through its streams");
            return Err(Problem::new(
                &name.span,
                message,
                "leave it out; `xtask logs` has the output",
            ));
        }

        if let Some(home) = &self.home
            && !home.starts_with("~/")
            && !home.starts_with('/')
        {
            let message = "this is a folder on that host, and must be a whole path";
            return Err(Problem::new(&home.span, message, "start it with / or ~/"));
        }
        Ok(())
    }
}

pub(super) fn check_host_name(name: &Spanned<String>) -> Result<(), Problem> {
    if is_plain_file_name(name) {
        return Ok(());
    }

    Err(Problem::new(
        &name.span,
        format!("`{}` cannot name an entry of [hosts]", name.value),
        "use letters, digits, `-` and `_`, and put the address into that entry's `ssh`",
    ))
}

/// `gates/hosts.toml` in the user's config folder.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UsersHosts {
    #[serde(default)]
    pub hosts: Map<Host>,
}

impl UsersHosts {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<UsersHosts, ConfigError> {
        let mut files = SourceFiles::default();
        let file = files.add(name, bytes)?;
        let parsed: UsersHosts =
            read::without_version(&files, file).map_err(|problem| files.error(vec![problem]))?;

        let checked = parsed.hosts.0.iter().map(|(name, host)| host.check(name));
        let problems = Vec::from_iter(checked.filter_map(Result::err));
        if !problems.is_empty() {
            return Err(files.error(problems));
        }
        Ok(parsed)
    }
}
