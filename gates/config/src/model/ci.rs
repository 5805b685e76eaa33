//! `[ci]`: the workflows to generate, and what their runners need.

use gates_host::hash;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Effect::LeavesBuild;
use super::by_os::SYSTEMS;
use super::de::{self, Map, Raw, schema_as};
use super::{ByOs, Key, Keys, Problem, Shape, Span, Spanned, Templated};

/// GitHub's events that have the base branch's rights, and under which a job may check out a
/// fork's code.
pub const EVENTS_AFTER_A_FORK: [&str; 3] = ["pull_request_target", "workflow_run", "issue_comment"];

const EVENTS: &[&str] = &[
    "branch_protection_rule",
    "check_run",
    "check_suite",
    "create",
    "delete",
    "deployment",
    "deployment_status",
    "discussion",
    "discussion_comment",
    "fork",
    "gollum",
    "image_version",
    "issue_comment",
    "issues",
    "label",
    "merge_group",
    "milestone",
    "page_build",
    "public",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_target",
    "push",
    "registry_package",
    "release",
    "repository_dispatch",
    "schedule",
    "status",
    "watch",
    "workflow_call",
    "workflow_dispatch",
    "workflow_run",
];

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ci {
    /// The runner's label or labels. As `{ linux, windows }`, a runner for each system.
    pub runs_on: Option<Templated>,
    /// How a runner gets xtask: `{ pypi }`, `{ url, sha256 }` or `{ git, rev }`, also for each system. By default `cargo xtask` if
    /// the project has that alias, and else PATH.
    pub xtask: Option<ByOs<XtaskSource>>,
    /// Whether tools, results and the compiler cache are kept with actions/cache. By default, except on self-hosted runners.
    pub cache: Option<bool>,
    /// What the repository may keep with actions/cache. Half is shared out among the jobs' builds. By default "10G".
    pub cache_size: Option<Spanned<String>>,
    /// With `true`, pull requests get the keys that write [cache.remote], and write it where its `write` holds.
    pub pull_requests_write_cache: bool,
    /// "linux" or "windows": a system whose cells and `once` gates get no job if no runner is named for it.
    pub skip_os: Option<Spanned<String>>,
    /// With `true`, workflows use the artifact actions that GitHub Enterprise Server supports.
    pub enterprise_server: bool,
    /// Each is written to .github/workflows/NAME.yml, and all of them to .gitlab-ci.yml.
    pub workflow: Map<WorkflowKeys>,
    /// Settings for `xtask ci gitlab`.
    pub gitlab: Gitlab,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Gitlab {
    /// The `image` of the jobs on Linux.
    pub image: Option<Spanned<Raw>>,
    /// Each job's `rules`, in place of the workflow's `on` and `if`. With several workflows, a list for each by its name.
    pub rules: Option<Spanned<Raw>>,
    /// The tags that stand for a label of `runs-on`, as in `{ ubuntu-latest = [] }`. By default the label itself.
    pub tags: Map<Vec<String>>,
    /// Commands for each job to run first, in place of the workflow's `before`. As `{ linux, windows }`, a list for each system.
    pub before_script: Option<Spanned<Raw>>,
    /// Commands for each job to run last, in place of the workflow's `after`.
    pub after_script: Option<Spanned<Raw>>,
    /// More keys for each job, such as `services`, `id_tokens`, `retry` or `variables`.
    pub job: Map<Spanned<Raw>>,
    /// Another file to write, from the top of the repository, for your own .gitlab-ci.yml to include.
    pub file: Option<Spanned<String>>,
}

impl Ci {
    /// The declaration of each key.
    pub(super) fn keys(&self) -> Keys<'_> {
        let Self {
            runs_on,
            xtask: _,
            cache: _,
            cache_size: _,
            pull_requests_write_cache: _,
            skip_os: _,
            enterprise_server: _,
            workflow: _,
            gitlab: _,
        } = self;

        Keys(vec![
            Key::templates("runs-on", runs_on, Shape::Texts, LeavesBuild),
            Key::plain("xtask", LeavesBuild),
            Key::plain("cache", LeavesBuild),
            Key::plain("cache-size", LeavesBuild),
            Key::plain("pull-requests-write-cache", LeavesBuild),
            Key::plain("skip-os", LeavesBuild),
            Key::plain("enterprise-server", LeavesBuild),
            Key::plain("workflow", LeavesBuild),
            Key::plain("gitlab", LeavesBuild),
        ])
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Workflow")]
pub struct WorkflowKeys {
    /// GitHub's triggers. By default pull requests, by hand, and pushes to a branch that writes the shared store.
    pub on: Option<Triggers>,
    /// The gates to run, with what they need. By default the default gates.
    pub gates: Vec<Spanned<String>>,
    /// GitHub's condition, for every job that runs gates. On a pull request where it is false, the last job fails.
    #[serde(rename = "if")]
    pub condition: Option<Spanned<String>>,
    /// With `false`, no branch requires this workflow's check, so `if` may skip the last job on a pull request too.
    pub required: Option<bool>,
    /// With `true`, the jobs run even if the workflow is not what the config gives.
    pub allow_stale: bool,
    /// GitHub's own. By default a new push cancels a pull request's earlier run.
    pub concurrency: Option<Spanned<Raw>>,
    /// GitHub's own. By default the job may only read the repository.
    pub permissions: Option<Spanned<Raw>>,
    /// GitHub's own, for every job whose gates name none.
    pub environment: Option<Spanned<Raw>>,
    /// The inputs of actions/checkout.
    pub checkout: Map<Spanned<Raw>>,
    /// GitHub's steps, for each job to run after its checkout.
    pub before: Vec<Spanned<Map<Spanned<Raw>>>>,
    /// GitHub's steps, for each job to run last.
    pub after: Vec<Spanned<Map<Spanned<Raw>>>>,
}

/// Each event, with its settings if it has any.
#[derive(Debug)]
pub struct Triggers(pub Map<Option<Raw>>);

impl Triggers {
    fn from_raw(raw: Spanned<Raw>) -> Result<Triggers, Problem> {
        let span = raw.span;
        let mut events = Vec::new();
        match raw.value {
            Raw::Table(table) => {
                for (event, settings) in table.0 {
                    check_settings(&event, &settings)?;
                    events.push((event, Some(settings.value)));
                }
            }
            Raw::List(items) => {
                for item in items {
                    events.push((event_name(item)?, None));
                }
            }
            _ => events.push((event_name(raw)?, None)),
        }

        if events.is_empty() {
            return Err(no_event(&span));
        }

        for (event, _) in &events {
            if !EVENTS.contains(&event.as_str()) {
                let known = EVENTS.iter().copied();
                return Err(Problem::unknown(&event.span, "event", event, known));
            }
        }

        Ok(Triggers(Map(events)))
    }
}

fn event_name(Spanned { span, value }: Spanned<Raw>) -> Result<Spanned<String>, Problem> {
    match value {
        Raw::Text(name) => Ok(Spanned::new(span, name)),
        _ => Err(no_event(&span)),
    }
}

fn no_event(span: &Span) -> Problem {
    let hint = "write on = { push = {}, pull_request = {} }";
    Problem::new(span, "expected an event", hint)
}

fn check_settings(event: &str, settings: &Spanned<Raw>) -> Result<(), Problem> {
    let (message, hint) = match (event, &settings.value) {
        ("schedule", Raw::List(_)) => return Ok(()),
        ("schedule", _) => (
            "a schedule is a list",
            "write schedule = [{ cron = \"0 2 * * *\" }]",
        ),
        (_, Raw::Table(_)) => return Ok(()),
        _ => ("expected a table", "for no settings, write {}"),
    };

    Err(Problem::new(&settings.span, message, hint))
}

impl<'de> Deserialize<'de> for Triggers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Triggers::from_raw)
    }
}

/// Where a CI job gets a pinned xtask.
#[derive(Clone, Debug)]
pub enum XtaskSource {
    Download {
        url: String,
        sha256: String,
    },
    Build {
        git: String,
        rev: String,
    },
    Pypi {
        package: String,
        sha256: Option<String>,
    },
}

impl XtaskSource {
    fn from_raw(raw: Spanned<Raw>) -> Result<XtaskSource, Problem> {
        let mut keys = match &raw.value {
            Raw::Table(table) => Vec::from_iter(table.keys()),
            _ => Vec::new(),
        };
        keys.sort_unstable();

        let text = |key| fixed_text(&raw, key).ok_or_else(|| no_pin(&raw.span));
        match keys[..] {
            ["sha256", "url"] => Ok(XtaskSource::Download {
                url: text("url")?,
                sha256: checked_sha256(&raw.span, text("sha256")?)?,
            }),
            ["git", "rev"] => Ok(XtaskSource::Build {
                git: text("git")?,
                rev: text("rev")?,
            }),
            ["pypi"] => Ok(XtaskSource::Pypi {
                package: checked_package(&raw.span, text("pypi")?)?,
                sha256: None,
            }),
            ["pypi", "sha256"] => Ok(XtaskSource::Pypi {
                package: checked_package(&raw.span, text("pypi")?)?,
                sha256: Some(checked_sha256(&raw.span, text("sha256")?)?),
            }),
            _ => Err(no_pin(&raw.span)),
        }
    }
}

fn no_pin(span: &Span) -> Problem {
    let hint = "write { pypi = \"xtask-gates==VERSION\" }, { url = \"...\", sha256 = \"...\" } or \
                { git = \"...\", rev = \"...\" }, without templates";
    Problem::new(span, "this does not pin an xtask", hint)
}

fn checked_sha256(span: &Span, written: String) -> Result<String, Problem> {
    let sha256 = written.to_lowercase();
    if !hash::is_hex(&sha256, 64) {
        let hint = "write its 64 hex digits";
        return Err(Problem::new(span, "this is no SHA-256", hint).near(&written));
    }
    Ok(sha256)
}

/// A workflow is checked against the very version that wrote it.
fn checked_package(span: &Span, package: String) -> Result<String, Problem> {
    let is_pinned = package.contains("==") || package.contains('@');
    if !is_pinned || package.starts_with('-') || package.contains(char::is_control) {
        return Err(no_pin(span).near(&package));
    }
    Ok(package)
}

/// A table's text under `key`, unless it is empty or a template.
fn fixed_text(table: &Raw, key: &str) -> Option<String> {
    match table.get(key)? {
        Raw::Text(text) if !text.is_empty() && !text.contains("{{") => Some(text.clone()),
        _ => None,
    }
}

impl<'de> Deserialize<'de> for ByOs<XtaskSource> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, |raw: Spanned<Raw>| {
            if SYSTEMS.iter().any(|system| raw.get(system).is_some()) {
                return ByOs::from_raw(raw, XtaskSource::from_raw);
            }

            Ok(ByOs::everywhere(raw.span, XtaskSource::from_raw(raw)?))
        })
    }
}

schema_as!(for ByOs<XtaskSource> => Raw);
schema_as!(for Triggers => Raw);
