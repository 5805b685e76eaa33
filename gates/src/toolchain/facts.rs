//! The facts about the host, CI and git that templates can ask for. Tools are probed later.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::jobs::affordable;
use crate::config::Config;
use crate::eval::{Facts, GitFacts};
use crate::host::env::Env;
use crate::host::git::Repo;
use crate::host::process::Owner;
use crate::host::{self, Os, time};
use crate::store::Home;

/// Facts that cost time are left out unless the config may use them.
pub fn facts(config: &Config, root: &Path, env: &Env, owner: &Owner) -> io::Result<Facts> {
    let is_on = |name: &str| env.text(name).is_some_and(|value| !["false", "0"].contains(&&*value.to_lowercase()));
    let ci = ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD"].into_iter().any(is_on);
    let event =
        if ci { env.text("GITHUB_EVENT_NAME").or(env.text("CI_PIPELINE_SOURCE")).unwrap_or("ci") } else { "local" };
    let mut dirs = BTreeMap::new();
    for (variable, name) in config.cache.dirs.iter() {
        dirs.insert(variable.to_owned(), Home::locate(env)?.dirs().join(name.as_str()));
    }
    Ok(Facts {
        os: Os::HERE,
        arch: std::env::consts::ARCH.to_owned(),
        root: root.to_owned(),
        jobs: if config.may_use("jobs") { jobs(config) } else { 1 },
        cuda: Default::default(),
        tools: Default::default(),
        dirs,
        date: time::utc_now("%Y-%m-%d"),
        ci,
        event: event.to_owned(),
        git: if config.may_use("git") { git_facts(root, env, owner, ci)? } else { GitFacts::default() },
    })
}

pub fn jobs(config: &Config) -> usize {
    let compiles_cuda = config.tools.get("cuda").is_some() || config.may_use("cuda");
    affordable(host::cores(), host::free_memory(), compiles_cuda)
}

fn git_facts(root: &Path, env: &Env, owner: &Owner, ci: bool) -> io::Result<GitFacts> {
    let Some(repo) = Repo::discover(root, env, owner)? else { return Ok(GitFacts::default()) };
    let sha = repo.resolve("HEAD")?;
    let mut branch = repo.branch()?;
    let mut tag = None;
    if ci {
        // CI checks out no branch, and says in variables what it builds.
        tag = ci_tag(env).map(str::to_owned);
        branch = branch.or(ci_branch(env).map(str::to_owned));
    }
    if let (None, Some(sha)) = (&tag, &sha) {
        tag = repo.tag_at(sha)?;
    }
    Ok(GitFacts { sha, branch: branch.unwrap_or_default(), tag: tag.unwrap_or_default() })
}

fn ci_tag(env: &Env) -> Option<&str> {
    github_ref(env, "refs/tags/").or(env.text("CI_COMMIT_TAG")).or(jenkins(env, "TAG_NAME"))
}

/// A pull request's own branch is not asked: a fork may call it `main`.
fn ci_branch(env: &Env) -> Option<&str> {
    let named = github_ref(env, "refs/heads/").or(env.text("CI_COMMIT_BRANCH"));
    // For a tag, Jenkins puts its name into BRANCH_NAME too.
    if named.is_none() && ci_tag(env).is_none() { jenkins(env, "BRANCH_NAME") } else { named }
}

fn github_ref<'a>(env: &'a Env, prefix: &str) -> Option<&'a str> {
    env.text("GITHUB_REF")?.strip_prefix(prefix)
}

fn jenkins<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let is_pull_request = env.get("CHANGE_ID").is_some();
    if env.get("JENKINS_URL").is_some() && !is_pull_request { env.text(name) } else { None }
}
