//! When a workflow's jobs run: its `on` as GitLab's `rules`, or the user's own.

use std::collections::BTreeMap;

use gates_config::{Config, Problem, Raw, Span, Spanned, WorkflowKeys};

use super::patterns::{NoRule, glob_of, regex_of, texts_in};
use crate::pipeline::events::{BY_HAND, CALLED, Events, MERGE_GROUP, PULL_REQUEST, PUSH, SCHEDULE};
use crate::pipeline::{
    Inputs, KnownFacts, Selection, Trigger, TriggerSet, Triggers, workflow_names,
};
use crate::yaml::{Table, Value};

const MERGE_REQUEST: &str = "merge_request_event";

/// The values of `CI_PIPELINE_SOURCE`, and so of `event`, for each of GitHub's events. A merge train's
/// pipelines are those of its merge requests.
const SOURCES: [(&str, &[&str]); 6] = [
    (PULL_REQUEST, &[MERGE_REQUEST]),
    (MERGE_GROUP, &[MERGE_REQUEST]),
    (PUSH, &["push"]),
    (SCHEDULE, &["schedule"]),
    (BY_HAND, &["web", "api"]),
    (CALLED, &["pipeline", "parent_pipeline", "trigger"]),
];

/// A runner may keep tags from earlier jobs, and a project's variable can set any param.
const NOTHING_KNOWN: KnownFacts = KnownFacts {
    never_has_tag: false,
    never_has_branch: false,
    always_has_default_params: false,
};

const RULES_HINT: &str = "say when the jobs run with `rules` in [ci.gitlab]";

pub(super) struct Rules {
    list: Vec<Value>,
    pub triggers: Triggers,
    /// Whether `on` has a schedule, which GitLab keeps in the project's settings.
    pub has_schedule: bool,
}

impl Rules {
    pub fn of(
        config: &Config,
        name: &str,
        keys: &WorkflowKeys,
        selection: &Selection,
    ) -> Result<Rules, Problem> {
        if let Some(list) = written_rules(config, name)? {
            let sources = SOURCES
                .iter()
                .flat_map(|(_, sources)| sources.iter().copied());
            return Ok(Rules {
                list: list.iter().map(|rule| Value::from(&rule.value)).collect(),
                triggers: triggers(sources, true),
                has_schedule: false,
            });
        }
        if let Some(condition) = &keys.condition {
            let message = "GitLab cannot evaluate GitHub's `if`";
            return Err(Problem::new(&condition.span, message, RULES_HINT));
        }

        let events = Events::new(keys, selection);
        let mut list = Vec::new();
        let mut all_sources = Vec::new();
        for (event, settings) in events.iter() {
            let refusal = |message| Problem::new(&span_of(keys, event), message, RULES_HINT);
            let Some((_, sources)) = SOURCES.iter().find(|(own, _)| *own == event) else {
                return Err(refusal(format!("GitLab has no event like {event}")));
            };

            for rule in
                rules_of_event(event, sources, settings).map_err(|it| refusal(it.to_string()))?
            {
                if !list.contains(&rule) {
                    list.push(rule);
                }
            }
            all_sources.extend(sources.iter().copied());
        }

        Ok(Rules {
            list,
            triggers: triggers(all_sources, false),
            has_schedule: events.has(SCHEDULE),
        })
    }

    /// For a job that has nothing to do on some triggers.
    pub fn except_on(&self, skipped: &TriggerSet) -> Vec<Value> {
        let mut list = Vec::new();
        if !skipped.is_empty() {
            let sources = Vec::from_iter(skipped.iter().map(|trigger| trigger.event.as_str()));
            let never = Table::default()
                .with("if", has_source(&sources))
                .with("when", "never");
            list.push(never.into());
        }

        list.extend(self.list.iter().cloned());
        list
    }
}

/// A template sees GitLab's name of the event, so a test for GitHub's alone would go the wrong way.
pub(super) fn check_event_names(config: &Config) -> Result<(), Problem> {
    let mut exprs = config.keys().exprs();
    for id in config.gate_ids() {
        let gate = config.gate(id);
        exprs.extend(gate.keys().exprs());
        exprs.extend(gate.all_steps().flat_map(|step| step.keys().exprs()));
    }
    exprs.retain(|(expr, _)| expr.names().iter().any(|name| name == "event"));

    for (expr, span) in exprs {
        let texts = Vec::from_iter(expr.source().split(['\'', '"']).skip(1).step_by(2));

        for (event, sources) in SOURCES {
            if texts.contains(&event) && !sources.iter().any(|source| texts.contains(source)) {
                let message = format!("on GitLab, `event` is never '{event}'");
                let hint = format!(
                    "name GitLab's too, as in event in ['{event}', '{}']",
                    sources.join("', '")
                );
                return Err(Problem::new(span, message, hint));
            }
        }
    }
    Ok(())
}

fn written_rules<'a>(
    config: &'a Config,
    name: &str,
) -> Result<Option<&'a [Spanned<Raw>]>, Problem> {
    let Some(written) = &config.ci.gitlab.rules else {
        return Ok(None);
    };
    let names = workflow_names(config);

    let own = match &written.value {
        Raw::Table(by_workflow) => {
            if let Some((unknown, _)) = by_workflow
                .0
                .iter()
                .find(|(key, _)| !names.contains(&key.as_str()))
            {
                let message = format!("there is no workflow `{}`", unknown.value);
                let hint = format!(
                    "write a list of rules, or one for each of {}",
                    names.join(", ")
                );
                return Err(Problem::new(&unknown.span, message, hint));
            }
            by_workflow.get(name)
        }
        // The rules of the checks would start the release too.
        _ if names.len() > 1 => {
            let hint = format!("write rules.{name} = [...], and so on");
            return Err(Problem::new(
                &written.span,
                "each workflow needs rules of its own",
                hint,
            ));
        }
        _ => Some(written),
    };

    let Some(own) = own else {
        return Ok(None);
    };
    match &own.value {
        Raw::List(list)
            if !list.is_empty() && list.iter().all(|rule| matches!(rule.value, Raw::Table(_))) =>
        {
            Ok(Some(list))
        }
        _ => {
            let hint = "write [{ if = '$CI_COMMIT_BRANCH == \"main\"' }]";
            Err(Problem::new(
                &own.span,
                "expected a list of GitLab's rules",
                hint,
            ))
        }
    }
}

fn span_of(keys: &WorkflowKeys, event: &str) -> Span {
    let mut written = keys.on.iter().flat_map(|on| &on.0.0);
    let found = written.find(|(name, _)| name.value == event);
    found.map_or(Span::default(), |(name, _)| name.span)
}

fn triggers<'a>(sources: impl IntoIterator<Item = &'a str>, has_others: bool) -> Triggers {
    let mut known = BTreeMap::new();
    for source in sources {
        let trigger = Trigger {
            event: source.to_owned(),
            pushed: None,
        };
        known.insert(trigger, NOTHING_KNOWN);
    }

    Triggers {
        known,
        has_others,
        inputs: Inputs::Always,
    }
}

fn has_source(sources: &[&str]) -> String {
    match sources {
        [only] => format!("$CI_PIPELINE_SOURCE == \"{only}\""),
        _ => format!("$CI_PIPELINE_SOURCE =~ /^({})$/", sources.join("|")),
    }
}

fn rules_of_event(event: &str, sources: &[&str], settings: &Value) -> Result<Vec<Value>, NoRule> {
    let source = has_source(sources);
    let (Value::Table(filters), PUSH | PULL_REQUEST | MERGE_GROUP) = (settings, event) else {
        return Ok(vec![Table::default().with("if", source).into()]);
    };

    let known = [
        "branches",
        "branches-ignore",
        "tags",
        "tags-ignore",
        "paths",
    ];
    if let Some(other) = filters.keys().find(|key| !known.contains(key)) {
        return Err(NoRule::Filter(other.to_owned()));
    }

    let mut conditions = Vec::new();
    if event == PUSH {
        // With a filter for one kind of ref only, pushes of the other start nothing.
        conditions.extend(filter_of_refs(filters, "branches", "$CI_COMMIT_BRANCH")?);
        conditions.extend(filter_of_refs(filters, "tags", "$CI_COMMIT_TAG")?);
    } else {
        conditions.extend(filter_of_refs(
            filters,
            "branches",
            "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
        )?);
    }

    let mut conditions = Vec::from_iter(conditions.iter().map(|it| format!("{source} && {it}")));
    if conditions.is_empty() {
        conditions.push(source);
    }

    let mut rules = Vec::new();
    for condition in conditions {
        let mut rule = Table::default().with("if", condition);
        if let Some(paths) = filters.get("paths") {
            let globs: Result<Vec<String>, NoRule> =
                texts_in(paths).into_iter().map(glob_of).collect();
            rule.set("changes", globs?);
        }

        // A new push cancels a merge request's earlier run.
        if sources == [MERGE_REQUEST] {
            rule.set("interruptible", true);
        }
        rules.push(rule.into());
    }
    Ok(rules)
}

/// `variable` holds the name of a ref of this kind. `None` if there is no filter for the kind.
///
/// The variable is tested by itself first, since GitLab matches one that is not set as empty text.
fn filter_of_refs(filters: &Table, kind: &str, variable: &str) -> Result<Option<String>, NoRule> {
    if let Some(patterns) = filters.get(kind) {
        return Ok(Some(format!(
            "{variable} && {variable} =~ {}",
            regex_of(patterns)?
        )));
    }
    if let Some(patterns) = filters.get(&format!("{kind}-ignore")) {
        return Ok(Some(format!(
            "{variable} && {variable} !~ {}",
            regex_of(patterns)?
        )));
    }
    Ok(None)
}
