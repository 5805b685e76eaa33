//! The facts about the host, CI and git that templates can ask for. Tools are probed later.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::Config;
use gates_config::eval::{Facts, FoundTools, GitFacts, GpuPool};
use gates_host::env::Env;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::Home;
use gates_host::{Os, time};
use tracing::debug;

use crate::ci_ref::{CiRef, is_ci};
use crate::gpus;
use crate::jobs::jobs;

#[derive(Debug, thiserror::Error)]
#[error("GATES_DATE is `{0}`; write it as YYYY-MM-DD")]
struct InvalidDate(String);

impl From<InvalidDate> for io::Error {
    fn from(error: InvalidDate) -> io::Error {
        io::Error::other(error)
    }
}

/// Gathers the facts. Those that cost time are left out unless the config may use them.
pub fn facts(config: &Config, root: &Path, env: &Env, owner: &Owner) -> io::Result<Facts> {
    let dirs = cache_dirs(config, env)?;

    let jobs = if config.may_use("jobs") {
        jobs(config)
    } else {
        debug!("jobs is not worked out, since the config does not use it");
        1
    };

    let gpus = if config.concerns_gpus() {
        gpus::pool(env, root, owner)?
    } else {
        GpuPool::default()
    };

    let date = date(env)?;
    let git = if config.may_use("git") {
        git_facts(root, env, owner)?
    } else {
        GitFacts::default()
    };

    Ok(Facts {
        os: Os::HERE,
        arch: std::env::consts::ARCH.to_owned(),
        root: root.to_owned(),
        checkout: Some(root.to_owned()),
        jobs,
        jobs_is_default: false,
        found_tools: FoundTools::default(),
        tools_of_cells: BTreeMap::new(),
        gpus,
        dirs,
        date,
        ci: is_ci(env),
        event: event(env).to_owned(),
        args: Vec::new(),
        git,
    })
}

/// The folder for each variable of `[cache.dirs]`.
fn cache_dirs(config: &Config, env: &Env) -> io::Result<BTreeMap<String, PathBuf>> {
    let mut dirs = BTreeMap::new();
    for (variable, name) in config.cache.dirs.iter() {
        let folder = Home::locate(env)?.dirs().join(name.as_str());
        dirs.insert(variable.to_owned(), folder);
    }
    Ok(dirs)
}

fn event(env: &Env) -> &str {
    if !is_ci(env) {
        return "local";
    }

    env.text("GITHUB_EVENT_NAME")
        .or(env.text("CI_PIPELINE_SOURCE"))
        .unwrap_or("ci")
}

/// A workflow gives all its jobs one `GATES_DATE`, since they may start on either side of midnight.
fn date(env: &Env) -> Result<String, InvalidDate> {
    let Some(given) = env.text("GATES_DATE") else {
        return Ok(time::utc_now("%Y-%m-%d"));
    };

    let shape = given.replace(|c: char| c.is_ascii_digit(), "0");
    if shape != "0000-00-00" {
        return Err(InvalidDate(given.to_owned()));
    }
    Ok(given.to_owned())
}

fn git_facts(root: &Path, env: &Env, owner: &Owner) -> io::Result<GitFacts> {
    let Some(repo) = Repo::discover(root, env, owner)? else {
        debug!("there are no facts about git, since the project is in no repository");
        return Ok(GitFacts::default());
    };

    let sha = repo.resolve("HEAD")?;
    let ci_ref = if is_ci(env) {
        CiRef::of(env, sha.as_deref())
    } else {
        CiRef::Unknown
    };

    let branch = match ci_ref {
        CiRef::PullRequest | CiRef::Tag(_) => None,
        CiRef::Branch(named) => repo.branch()?.or_else(|| Some(named.to_owned())),
        CiRef::Unknown => repo.branch()?,
    };

    let tag = if let CiRef::Tag(named) = ci_ref {
        Some(named.to_owned())
    } else if let Some(sha) = &sha {
        repo.tag_at(sha)?
    } else {
        None
    };

    // Templates see an empty text where there is no branch or no tag.
    Ok(GitFacts {
        sha,
        branch: branch.unwrap_or_default(),
        tag: tag.unwrap_or_default(),
    })
}
