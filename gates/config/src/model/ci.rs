//! `[ci]`: the workflows to generate, and what their runners need.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Effect::LeavesBuild;
use super::Spanned;
use super::by_os::SYSTEMS;
use super::de::{self, Map, Raw, schema_as};
use super::{ByOs, Key, Keys, Problem, Shape, Span, Templated};
use crate::syntax;
use gates_host::hash;

/// GitHub's events that have the base branch's rights, and under which a job may check out a fork's code.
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
    /// How a runner gets xtask: `{ url, sha256 }` or `{ git, rev }`, also for each system. By default `cargo xtask` if
    /// the project has that alias, and else PATH.
    pub xtask: Option<ByOs<XtaskSource>>,
    /// Whether tools, results and the compiler cache are kept with actions/cache. By default, except on self-hosted runners.
    pub cache: Option<bool>,
    /// Each is written to .github/workflows/NAME.yml.
    pub workflow: Map<WorkflowKeys>,
}

impl Ci {
    /// The declaration of each key.
    pub(super) fn keys(&self) -> Keys<'_> {
        let Self {
            runs_on,
            xtask: _,
            cache: _,
            workflow: _,
        } = self;

        Keys(vec![
            Key::templates("runs-on", runs_on, Shape::Texts, LeavesBuild),
            Key::plain("xtask", LeavesBuild),
            Key::plain("cache", LeavesBuild),
            Key::plain("workflow", LeavesBuild),
        ])
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Workflow")]
pub struct WorkflowKeys {
    /// GitHub's triggers. By default pull requests, by hand, and pushes to a branch that writes the shared store.
    pub on: Option<Triggers>,
    /// The gates to run, with what they need. By default the default gates.
    pub gates: Vec<Spanned<String>>,
    /// GitHub's condition, for every job.
    #[serde(rename = "if")]
    pub condition: Option<String>,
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
        let malformed = |span: &Span| {
            Problem::new(
                span,
                "expected an event",
                "write on = { push = {}, pull_request = {} }",
            )
        };

        let named = |item: Spanned<Raw>| match item.value {
            Raw::Text(value) => Ok((
                Spanned {
                    span: item.span,
                    value,
                },
                None,
            )),
            _ => Err(malformed(&item.span)),
        };

        let span = raw.span;
        let mut events = Vec::new();
        match raw.value {
            Raw::Table(table) => {
                for (event, settings) in table.0 {
                    match (&settings.value, event.as_str()) {
                        (Raw::List(_), "schedule") => {}
                        (_, "schedule") => {
                            let hint = "write schedule = [{ cron = \"0 2 * * *\" }]";
                            return Err(Problem::new(&settings.span, "a schedule is a list", hint));
                        }
                        (Raw::Table(_), _) => {}
                        _ => {
                            return Err(Problem::new(
                                &settings.span,
                                "expected a table",
                                "for no settings, write {}",
                            ));
                        }
                    }
                    events.push((event, Some(settings.value)));
                }
            }
            Raw::List(items) => events = items.into_iter().map(named).collect::<Result<_, _>>()?,
            _ => events.push(named(raw)?),
        }

        if let Some((event, _)) = events
            .iter()
            .find(|(event, _)| !EVENTS.contains(&event.as_str()))
        {
            let hint = syntax::suggest(event, EVENTS.iter().copied());
            return Err(Problem::new(
                &event.span,
                format!("unknown event `{}`", event.value),
                hint,
            ));
        }

        if events.is_empty() {
            Err(malformed(&span))
        } else {
            Ok(Triggers(Map(events)))
        }
    }
}

impl<'de> Deserialize<'de> for Triggers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Triggers::from_raw)
    }
}

#[derive(Clone, Debug)]
pub enum XtaskSource {
    Download { url: String, sha256: String },
    Build { git: String, rev: String },
}

impl XtaskSource {
    fn from_raw(raw: Spanned<Raw>) -> Result<XtaskSource, Problem> {
        let text = |key: &str| match raw.get(key) {
            Some(Raw::Text(text)) if !text.is_empty() && !text.contains("{{") => Some(text.clone()),
            _ => None,
        };

        let has_two_keys = matches!(&raw.value, Raw::Table(table) if table.0.len() == 2);
        match (text("url"), text("sha256"), text("git"), text("rev")) {
            (Some(_), Some(sha256), ..) if !hash::is_hex(&sha256.to_lowercase(), 64) => Err(
                Problem::new(&raw.span, "this is no SHA-256", "write its 64 hex digits")
                    .near(&sha256),
            ),
            (Some(url), Some(sha256), ..) if has_two_keys => Ok(XtaskSource::Download {
                url,
                sha256: sha256.to_lowercase(),
            }),
            (.., Some(git), Some(rev)) if has_two_keys => Ok(XtaskSource::Build { git, rev }),
            _ => {
                let hint = "write { url = \"...\", sha256 = \"...\" } or { git = \"...\", rev = \"...\" }, without templates";
                Err(Problem::new(&raw.span, "this does not pin an xtask", hint))
            }
        }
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

/// GitHub's `permissions`, of a workflow or a gate.
pub(super) fn check_permissions(permissions: &Spanned<Raw>) -> Result<(), Problem> {
    let is_one_of = |value: &Raw, known: &[&str]| matches!(value, Raw::Text(text) if known.contains(&text.as_str()));
    let is_valid = match &permissions.value {
        Raw::Table(scopes) => scopes
            .values()
            .all(|level| is_one_of(level, &["none", "read", "write"])),
        other => is_one_of(other, &["read-all", "write-all"]),
    };

    if is_valid {
        return Ok(());
    }

    Err(Problem::new(
        &permissions.span,
        "these are no permissions of GitHub's",
        "write { contents = \"write\" }",
    ))
}

/// GitHub's `environment` or `concurrency`: a name, or a table that has one under `key`.
pub(super) fn check_named(value: &Spanned<Raw>, key: &str) -> Result<(), Problem> {
    match value.get(key).unwrap_or(value) {
        Raw::Text(name) if !name.is_empty() => Ok(()),
        _ => Err(Problem::new(
            &value.span,
            format!("expected a name, or a table with `{key}`"),
            "",
        )),
    }
}

impl WorkflowKeys {
    pub(super) fn problems(&self, name: &Spanned<String>) -> Vec<Problem> {
        let mut results = Vec::new();
        if name.is_empty()
            || name.starts_with('-')
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            results.push(Err(Problem::new(
                &name.span,
                "this names a file",
                "use letters, digits, `-` and `_`",
            )));
        }

        results.extend(self.permissions.as_ref().map(check_permissions));
        results.extend(
            self.environment
                .as_ref()
                .map(|environment| check_named(environment, "name")),
        );
        results.extend(
            self.concurrency
                .as_ref()
                .map(|concurrency| check_named(concurrency, "group")),
        );
        for step in self.before.iter().chain(&self.after) {
            if step.get("uses").is_some() == step.get("run").is_some() {
                let hint = "this is a step of GitHub's, not of a gate";
                results.push(Err(Problem::new(
                    &step.span,
                    "this step needs either `uses` or `run`",
                    hint,
                )));
            }
        }

        results.into_iter().filter_map(Result::err).collect()
    }
}
