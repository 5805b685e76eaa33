//! The facts about the host, CI and git that templates can ask for. Tools are probed later.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::ci_ref::CiRef;
use super::gpus;
use super::jobs::affordable;
use gates_config::Config;
use gates_config::eval::{Facts, GitFacts};
use gates_host::env::Env;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::Home;
use gates_host::{Os, time};

/// Facts that cost time are left out unless the config may use them.
pub fn facts(config: &Config, root: &Path, env: &Env, owner: &Owner) -> io::Result<Facts> {
    let ci = is_ci(env);
    let event = if ci {
        env.text("GITHUB_EVENT_NAME")
            .or(env.text("CI_PIPELINE_SOURCE"))
            .unwrap_or("ci")
    } else {
        "local"
    };

    let mut dirs = BTreeMap::new();
    for (variable, name) in config.cache.dirs.iter() {
        dirs.insert(
            variable.to_owned(),
            Home::locate(env)?.dirs().join(name.as_str()),
        );
    }

    Ok(Facts {
        os: Os::HERE,
        arch: std::env::consts::ARCH.to_owned(),
        root: root.to_owned(),
        jobs: if config.may_use("jobs") {
            jobs(config)
        } else {
            1
        },
        found_tools: Default::default(),
        tools_of_cells: Default::default(),
        gpus: if config.concerns_gpus() {
            gpus::pool(env, root, owner)?
        } else {
            Default::default()
        },
        dirs,
        date: date(env)?,
        ci,
        event: event.to_owned(),
        args: Vec::new(),
        git: if config.may_use("git") {
            git_facts(root, env, owner, ci)?
        } else {
            GitFacts::default()
        },
    })
}

pub fn is_ci(env: &Env) -> bool {
    let is_on = |name: &str| {
        env.text(name)
            .is_some_and(|value| !["false", "0"].contains(&&*value.to_lowercase()))
    };
    ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD"]
        .into_iter()
        .any(is_on)
}

/// The jobs of one workflow are all given the same, since they may start on either side of midnight.
fn date(env: &Env) -> io::Result<String> {
    match env.text("GATES_DATE") {
        None => Ok(time::utc_now("%Y-%m-%d")),
        Some(given) if given.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00" => {
            Ok(given.to_owned())
        }
        Some(given) => Err(io::Error::other(format!(
            "GATES_DATE is `{given}`; write it as YYYY-MM-DD"
        ))),
    }
}

pub fn jobs(config: &Config) -> usize {
    let compiles_cuda = config.tools.get("cuda").is_some() || config.may_use("cuda");
    affordable(
        gates_host::cores(),
        gates_host::free_memory(),
        compiles_cuda,
    )
}

fn git_facts(root: &Path, env: &Env, owner: &Owner, ci: bool) -> io::Result<GitFacts> {
    let Some(repo) = Repo::discover(root, env, owner)? else {
        return Ok(GitFacts::default());
    };

    let sha = repo.resolve("HEAD")?;
    let named = if ci {
        CiRef::of(env, sha.as_deref())
    } else {
        CiRef::default()
    };

    let mut branch = None;
    if !named.is_pull_request && named.tag.is_none() {
        branch = repo.branch()?.or(named.branch.map(str::to_owned));
    }

    let mut tag = named.tag.map(str::to_owned);
    if let (None, Some(sha)) = (&tag, &sha) {
        tag = repo.tag_at(sha)?;
    }

    Ok(GitFacts {
        sha,
        branch: branch.unwrap_or_default(),
        tag: tag.unwrap_or_default(),
    })
}
