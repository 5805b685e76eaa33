//! The branch or the tag that a CI job builds. CI often checks out no branch, and says so in variables.

use gates_config::EVENTS_AFTER_A_FORK;
use gates_host::env::Env;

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

#[derive(Debug, Default, PartialEq)]
pub(super) struct CiRef<'a> {
    pub branch: Option<&'a str>,
    pub tag: Option<&'a str>,
    /// What is checked out may be a stranger's, on a branch that they have called `main`.
    pub is_pull_request: bool,
}

impl<'a> CiRef<'a> {
    /// `head` is the commit that is checked out.
    pub fn of(env: &'a Env, head: Option<&str>) -> CiRef<'a> {
        let services = [
            github, gitlab, jenkins, azure, buildkite, circleci, bitbucket,
        ]
        .map(|service| service(env));
        let described = COMMIT_VARIABLES
            .iter()
            .find_map(|name| env.text(name))
            .filter(|commit| *commit != "HEAD");
        if described.is_some_and(|commit| head.is_some_and(|head| !head.starts_with(commit))) {
            // The job has checked out something else. These events are the ones under which that is a fork's code.
            let event = env.text("GITHUB_EVENT_NAME").unwrap_or_default();
            let follows_one =
                event.starts_with("pull_request") || EVENTS_AFTER_A_FORK.contains(&event);
            let is_pull_request = follows_one || services.iter().any(|named| named.is_pull_request);
            return CiRef {
                is_pull_request,
                ..CiRef::default()
            };
        }

        let is_pull_request = services.iter().any(|named| named.is_pull_request);
        let named = services
            .into_iter()
            .find(|named| named.branch.is_some() || named.tag.is_some());
        named.unwrap_or(CiRef {
            is_pull_request,
            ..CiRef::default()
        })
    }

    /// For a tag or a pull request, some services fill in the branch as well.
    fn new(branch: Option<&'a str>, tag: Option<&'a str>, is_pull_request: bool) -> CiRef<'a> {
        if is_pull_request {
            CiRef {
                is_pull_request,
                ..CiRef::default()
            }
        } else if tag.is_some() {
            CiRef {
                tag,
                ..CiRef::default()
            }
        } else {
            CiRef {
                branch,
                ..CiRef::default()
            }
        }
    }

    fn from_full_name(name: Option<&'a str>) -> CiRef<'a> {
        let name = name.unwrap_or_default();
        CiRef::new(
            name.strip_prefix("refs/heads/"),
            name.strip_prefix("refs/tags/"),
            name.starts_with("refs/pull/"),
        )
    }
}

fn github(env: &Env) -> CiRef<'_> {
    CiRef::from_full_name(env.text("GITHUB_REF"))
}

fn azure(env: &Env) -> CiRef<'_> {
    CiRef::from_full_name(env.text("BUILD_SOURCEBRANCH"))
}

fn gitlab(env: &Env) -> CiRef<'_> {
    let requests = ["CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"];
    let is_pull_request = requests.iter().any(|name| env.get(name).is_some());
    CiRef::new(
        env.text("CI_COMMIT_BRANCH"),
        env.text("CI_COMMIT_TAG"),
        is_pull_request,
    )
}

fn jenkins(env: &Env) -> CiRef<'_> {
    if env.get("JENKINS_URL").is_none() {
        return CiRef::default();
    }

    let is_pull_request = env.get("CHANGE_ID").is_some() || env.get("ghprbPullId").is_some();

    // A job that is not multibranch has only this, such as `origin/main` or `refs/tags/v1`.
    let fetched = env.text("GIT_BRANCH").unwrap_or_default();
    let fetched = fetched
        .trim_start_matches("refs/")
        .trim_start_matches("remotes/")
        .trim_start_matches("heads/");
    let fetched = fetched.strip_prefix("origin/").unwrap_or(fetched);
    match (env.text("BRANCH_NAME"), fetched.strip_prefix("tags/")) {
        (None, Some(tag)) => CiRef::new(None, Some(tag), is_pull_request),
        (None, None) if !fetched.is_empty() => CiRef::new(Some(fetched), None, is_pull_request),
        (branch, _) => CiRef::new(branch, env.text("TAG_NAME"), is_pull_request),
    }
}

fn buildkite(env: &Env) -> CiRef<'_> {
    let is_pull_request = env
        .text("BUILDKITE_PULL_REQUEST")
        .is_some_and(|number| number != "false");
    CiRef::new(
        env.text("BUILDKITE_BRANCH"),
        env.text("BUILDKITE_TAG"),
        is_pull_request,
    )
}

fn circleci(env: &Env) -> CiRef<'_> {
    CiRef::new(
        env.text("CIRCLE_BRANCH"),
        env.text("CIRCLE_TAG"),
        env.get("CIRCLE_PR_NUMBER").is_some(),
    )
}

fn bitbucket(env: &Env) -> CiRef<'_> {
    CiRef::new(
        env.text("BITBUCKET_BRANCH"),
        env.text("BITBUCKET_TAG"),
        env.get("BITBUCKET_PR_ID").is_some(),
    )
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
            CiRef {
                branch: Some(branch),
                ..
            } => format!("branch {branch}"),
            CiRef { tag: Some(tag), .. } => format!("tag {tag}"),
            CiRef {
                is_pull_request: true,
                ..
            } => "pull request".to_owned(),
            _ => "unknown".to_owned(),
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
                "BUILDKITE_BRANCH=v1 BUILDKITE_TAG=v1 BUILDKITE_PULL_REQUEST=false BUILDKITE_COMMIT=HEAD",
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
