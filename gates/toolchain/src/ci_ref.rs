//! Whether this is a CI job, and the branch or the tag that it builds. CI often checks out no
//! branch, and names it in variables instead.

use gates_config::EVENTS_AFTER_A_FORK;
use gates_host::env::Env;
use tracing::debug;

const CI_VARIABLES: [&str; 4] = ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD"];

/// Each service's name for the commit that its other variables describe.
const COMMIT_VARIABLES: [&str; 7] = [
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "BUILD_SOURCEVERSION",
    "BUILDKITE_COMMIT",
    "CIRCLE_SHA1",
    "BITBUCKET_COMMIT",
    "GIT_COMMIT",
];

/// Whether the environment is that of a CI job.
pub fn is_ci(env: &Env) -> bool {
    let mut values = CI_VARIABLES.iter().filter_map(|name| env.text(name));
    values.any(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
}

/// What a CI service says that the job builds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CiRef<'a> {
    Branch(&'a str),
    Tag(&'a str),
    /// The code may be a stranger's, on a branch that they have called `main`.
    PullRequest,
    Unknown,
}

impl<'a> CiRef<'a> {
    /// `head` is the commit that is checked out.
    pub fn of(env: &'a Env, head: Option<&str>) -> CiRef<'a> {
        let by_service = [
            github(env),
            gitlab(env),
            jenkins(env),
            azure(env),
            buildkite(env),
            circleci(env),
            bitbucket(env),
        ];

        if describes_another_commit(env, head) {
            debug!("CI's branch and tag are ignored, since the job has checked out another commit");
            if may_have_checked_out_a_fork(env) {
                return CiRef::PullRequest;
            }
        } else if let Some(named) = by_service.into_iter().find(CiRef::has_name) {
            return named;
        }

        if by_service.contains(&CiRef::PullRequest) {
            CiRef::PullRequest
        } else {
            CiRef::Unknown
        }
    }

    fn has_name(&self) -> bool {
        matches!(self, CiRef::Branch(_) | CiRef::Tag(_))
    }

    /// The tag wins, since some services fill in the branch for a tag as well.
    fn named(branch: Option<&'a str>, tag: Option<&'a str>) -> CiRef<'a> {
        match (branch, tag) {
            (_, Some(tag)) => CiRef::Tag(tag),
            (Some(branch), None) => CiRef::Branch(branch),
            (None, None) => CiRef::Unknown,
        }
    }

    /// From a name such as `refs/heads/main`.
    fn from_full_name(name: Option<&'a str>) -> CiRef<'a> {
        match name {
            None => CiRef::Unknown,
            Some(name) if name.starts_with("refs/pull/") => CiRef::PullRequest,
            Some(name) => CiRef::named(
                name.strip_prefix("refs/heads/"),
                name.strip_prefix("refs/tags/"),
            ),
        }
    }
}

fn describes_another_commit(env: &Env, head: Option<&str>) -> bool {
    let described = COMMIT_VARIABLES.iter().find_map(|name| env.text(name));
    match (described, head) {
        (Some(commit), Some(head)) => commit != "HEAD" && !head.starts_with(commit),
        _ => false,
    }
}

/// Under these events of GitHub's, a commit that the job checks out by itself is a fork's.
fn may_have_checked_out_a_fork(env: &Env) -> bool {
    env.text("GITHUB_EVENT_NAME").is_some_and(|event| {
        event.starts_with("pull_request") || EVENTS_AFTER_A_FORK.contains(&event)
    })
}

fn github(env: &Env) -> CiRef<'_> {
    CiRef::from_full_name(env.text("GITHUB_REF"))
}

fn azure(env: &Env) -> CiRef<'_> {
    CiRef::from_full_name(env.text("BUILD_SOURCEBRANCH"))
}

fn gitlab(env: &Env) -> CiRef<'_> {
    let requests = ["CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"];
    if requests.iter().any(|name| env.get(name).is_some()) {
        return CiRef::PullRequest;
    }
    CiRef::named(env.text("CI_COMMIT_BRANCH"), env.text("CI_COMMIT_TAG"))
}

fn jenkins(env: &Env) -> CiRef<'_> {
    if env.get("JENKINS_URL").is_none() {
        return CiRef::Unknown;
    }
    if env.get("CHANGE_ID").is_some() || env.get("ghprbPullId").is_some() {
        return CiRef::PullRequest;
    }

    // A job that is not multibranch has only `GIT_BRANCH`.
    let branch = env.text("BRANCH_NAME");
    if branch.is_none()
        && let Some(fetched) = env.text("GIT_BRANCH").and_then(fetched_by_jenkins)
    {
        return fetched;
    }
    CiRef::named(branch, env.text("TAG_NAME"))
}

/// From a name such as `origin/main` or `refs/tags/v1`.
fn fetched_by_jenkins(name: &str) -> Option<CiRef<'_>> {
    let name = name
        .trim_start_matches("refs/")
        .trim_start_matches("remotes/")
        .trim_start_matches("heads/");
    let name = name.strip_prefix("origin/").unwrap_or(name);

    match name.strip_prefix("tags/") {
        Some(tag) => Some(CiRef::Tag(tag)),
        None if name.is_empty() => None,
        None => Some(CiRef::Branch(name)),
    }
}

fn buildkite(env: &Env) -> CiRef<'_> {
    let request = env.text("BUILDKITE_PULL_REQUEST");
    if request.is_some_and(|number| number != "false") {
        return CiRef::PullRequest;
    }
    CiRef::named(env.text("BUILDKITE_BRANCH"), env.text("BUILDKITE_TAG"))
}

fn circleci(env: &Env) -> CiRef<'_> {
    if env.get("CIRCLE_PR_NUMBER").is_some() {
        return CiRef::PullRequest;
    }
    CiRef::named(env.text("CIRCLE_BRANCH"), env.text("CIRCLE_TAG"))
}

fn bitbucket(env: &Env) -> CiRef<'_> {
    if env.get("BITBUCKET_PR_ID").is_some() {
        return CiRef::PullRequest;
    }
    CiRef::named(env.text("BITBUCKET_BRANCH"), env.text("BITBUCKET_TAG"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built(variables: &str) -> String {
        let mut env = Env::default();
        for (name, value) in variables
            .split(' ')
            .filter_map(|variable| variable.split_once('='))
        {
            env.set(name, value);
        }

        match CiRef::of(&env, Some("abc123")) {
            CiRef::Branch(branch) => format!("branch {branch}"),
            CiRef::Tag(tag) => format!("tag {tag}"),
            CiRef::PullRequest => "pull request".to_owned(),
            CiRef::Unknown => "unknown".to_owned(),
        }
    }

    #[test]
    fn each_service_is_understood() {
        let cases = [
            ("GITHUB_REF=refs/heads/a/b GITHUB_SHA=abc123", "branch a/b"),
            ("GITHUB_REF=refs/tags/v1", "tag v1"),
            (
                "GITHUB_REF=refs/pull/1/merge GITHUB_HEAD_REF=main",
                "pull request",
            ),
            (
                "GITHUB_REF=refs/heads/main GITHUB_SHA=fff GITHUB_EVENT_NAME=pull_request_target",
                "pull request",
            ),
            (
                "GITHUB_REF=refs/tags/v1 GITHUB_SHA=fff GITHUB_EVENT_NAME=push",
                "unknown",
            ),
            ("CI_COMMIT_TAG=v1", "tag v1"),
            (
                "CI_COMMIT_BRANCH=main CI_EXTERNAL_PULL_REQUEST_IID=1",
                "pull request",
            ),
            (
                "JENKINS_URL=x GIT_BRANCH=origin/release/1",
                "branch release/1",
            ),
            (
                "JENKINS_URL=x GIT_BRANCH=refs/remotes/origin/main",
                "branch main",
            ),
            ("JENKINS_URL=x GIT_BRANCH=origin/tags/v1", "tag v1"),
            (
                "JENKINS_URL=x BRANCH_NAME=v1 TAG_NAME=v1 GIT_BRANCH=v1",
                "tag v1",
            ),
            ("JENKINS_URL=x BRANCH_NAME=PR-7 CHANGE_ID=7", "pull request"),
            ("GIT_BRANCH=main", "unknown"),
            ("BUILD_SOURCEBRANCH=refs/heads/main", "branch main"),
            (
                "BUILDKITE_BRANCH=v1 BUILDKITE_TAG=v1 BUILDKITE_PULL_REQUEST=false \
                 BUILDKITE_COMMIT=HEAD",
                "tag v1",
            ),
            ("CIRCLE_BRANCH=main CIRCLE_PR_NUMBER=3", "pull request"),
            ("BITBUCKET_BRANCH=main BITBUCKET_COMMIT=abc", "branch main"),
        ];
        for (variables, expected) in cases {
            assert_eq!(built(variables), expected, "{variables}");
        }
    }
}
