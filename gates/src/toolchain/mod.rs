//! Finds out what a plan needs to know about the host.

mod cuda;
mod download;
mod install;

mod jobs;
mod msvc;
pub mod python;
mod tools;
mod version;

use std::io;
use std::path::{Path, PathBuf};

pub use cuda::gpus;
pub use install::install;

pub(crate) use jobs::ran_out_of_memory;
pub use tools::{Missing, ToolProbe};
pub(crate) use version::parse as parse_version;

use crate::config::Config;
use crate::eval::{Facts, GitFacts};
use crate::host::env::Env;
use crate::host::git::Repo;
use crate::host::process::{Command, Owner};
use crate::host::{self, Os, time};
use crate::store::Home;

pub fn facts(config: &Config, root: &Path, env: &Env, owner: &Owner) -> io::Result<Facts> {
    let is_on = |name: &str| env.text(name).is_some_and(|value| !["false", "0"].contains(&&*value.to_lowercase()));
    let ci = ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD"].into_iter().any(is_on);
    let ci_event =
        || ["GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE"].into_iter().find_map(|name| env.text(name)).unwrap_or("ci");
    Ok(Facts {
        os: Os::HERE,
        arch: std::env::consts::ARCH.to_owned(),
        root: root.to_owned(),

        jobs: if config.may_use("jobs") { jobs(config) } else { 1 },
        cuda: Default::default(),
        tools: Default::default(),
        dirs: config
            .cache
            .dirs
            .iter()
            .map(|(variable, name)| Ok((variable.to_owned(), Home::locate(env)?.dirs().join(name.as_str()))))
            .collect::<io::Result<_>>()?,
        date: time::utc_now("%Y-%m-%d"),
        ci,
        event: if ci { ci_event() } else { "local" }.to_owned(),
        git: if config.may_use("git") { git_facts(root, env, owner, ci)? } else { GitFacts::default() },
    })
}

pub fn jobs(config: &Config) -> usize {
    jobs::affordable(host::cores(), host::free_memory(), config.tools.get("cuda").is_some() || config.may_use("cuda"))
}

fn git_facts(root: &Path, env: &Env, owner: &Owner, ci: bool) -> io::Result<GitFacts> {
    let Some(repo) = Repo::discover(root, env, owner)? else { return Ok(GitFacts::default()) };
    let sha = repo.resolve("HEAD")?;
    let mut branch = repo.branch()?;
    let mut tag = None;
    if ci {
        // CI checks out no branch. A pull request's own branch is not asked: a fork may call it `main`.
        let github = |prefix: &str| env.text("GITHUB_REF").and_then(|name| name.strip_prefix(prefix));
        let jenkins =
            |name: &str| env.text(name).filter(|_| env.get("JENKINS_URL").is_some() && env.get("CHANGE_ID").is_none());
        tag = github("refs/tags/").or(env.text("CI_COMMIT_TAG")).or(jenkins("TAG_NAME")).map(str::to_owned);
        let named =
            github("refs/heads/").or(env.text("CI_COMMIT_BRANCH")).or(jenkins("BRANCH_NAME").filter(|_| tag.is_none()));
        branch = branch.or(named.map(str::to_owned));
    }
    if let (None, Some(sha)) = (&tag, &sha) {
        tag = repo.tag_at(sha)?;
    }
    Ok(GitFacts { sha, branch: branch.unwrap_or_default(), tag: tag.unwrap_or_default() })
}

/// As `Command::find`, but `python`, `bash` and `sh` mean the same on both systems.
pub fn find_interpreter(program: &str, dir: &Path, env: &Env) -> io::Result<Command> {
    let find = |name: &Path| Command::find(name, dir, env);
    let first_choices: Vec<PathBuf> = match (program, Os::HERE) {
        ("python", Os::Linux) => vec!["python".into(), "python3".into()],
        ("python3", Os::Windows) => vec!["python".into()],
        // Git's bash is rarely on PATH, and the one in System32 starts WSL.
        ("bash" | "sh", Os::Windows) => env
            .which("git", dir)
            .iter()
            .flat_map(|git| git.ancestors().skip(2).take(2))
            .map(|top| top.join("bin").join(program))
            .collect(),
        _ => Vec::new(),
    };
    first_choices.iter().find_map(|name| find(name).ok()).map_or_else(|| find(program.as_ref()), Ok)
}
