//! A step: one action, and the keys around it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::de::{self, Either, Raw};
use super::{
    Action, Archive, At, Bundle, ByOs, Condition, Copy, Extract, Index, Map, PreCommit, Problem, Settings, Shape, Span,
    Templated, Upload, limits, value,
};
use crate::syntax::command::Script;
use crate::syntax::expr::Expr;

#[derive(Debug)]
pub struct Step {
    pub span: Span,
    pub action: Action,
    pub name: Option<Templated>,
    pub when: Option<Condition>,
    pub env: Map<Templated>,
    pub path: Option<Templated>,
    pub dir: Option<Templated>,
    pub timeout: Option<Templated>,
    pub allow_failure: Option<Condition>,
    pub retries: u32,
    pub before_retry: Vec<Step>,
    pub capture: Option<At<String>>,
    pub for_each: Option<Templated>,
}

/// A step with exactly one action.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct StepTable {
    /// Action: a command in the portable language, or a list of arguments.
    run: Option<ByOs<At<Script>>>,
    /// Action: a script for `shell`. It is not a template; values reach it through `env`.
    script: Option<ByOs<At<String>>>,
    /// What runs the script: "bash", "pwsh", "python", or a list of a program and its arguments.
    shell: Option<Templated>,
    /// Action: the hooks of .pre-commit-config.yaml. `true`, or a table.
    pre_commit: Option<At<Either<PreCommit>>>,
    /// Action: copy files.
    copy: Option<At<Copy>>,
    /// Action: pack a folder reproducibly, and write its SHA-256 beside it.
    archive: Option<At<Archive>>,
    /// Action: copy in the shared libraries that a folder's binaries need.
    bundle: Option<At<Bundle>>,
    /// Action: add wheels to a PEP 503 index.
    index: Option<At<Index>>,
    /// Action: copy files to S3.
    upload: Option<At<Upload>>,
    /// Action: copy files out of a container image.
    extract: Option<At<Extract>>,

    /// What reports call the step. By default, its command.
    name: Option<Templated>,
    /// A condition. When it is false, the step is skipped.
    when: Option<Condition>,
    /// Environment variables for this step.
    env: Map<Templated>,
    /// Folders, from the root, that go before PATH.
    path: Option<Templated>,
    /// The folder in which it runs, from the gate's.
    dir: Option<Templated>,
    /// The time allowed for one attempt, such as "10m".
    timeout: Option<Templated>,
    /// With `true`, or a condition that holds, a failure is reported and the gate goes on.
    allow_failure: Option<Condition>,
    /// How many more times a failed step is tried.
    retries: u32,
    /// Steps to run before each retry.
    before_retry: Vec<Step>,
    /// Keeps the trimmed standard output as `captured.<id>`.
    capture: Option<At<String>>,
    /// Repeats the step for each `item` of a list.
    for_each: Option<Templated>,
}

impl StepTable {
    fn action(&mut self, span: &Span) -> Result<Action, Problem> {
        let script = match (self.script.take(), self.shell.take()) {
            (Some(text), Some(shell)) => Some(Action::Script { text, shell }),
            (Some(_), None) => return Err(Problem::new(span, "a `script` needs a `shell`", "add shell = \"bash\"")),
            (None, Some(shell)) => {
                return Err(Problem::new(
                    &shell.span,
                    "`shell` goes with `script`",
                    "write `script` in place of `run`",
                ));
            }
            (None, None) => None,
        };
        let pre_commit = self.pre_commit.take().map(|keys| match keys.value {
            Either::Table(keys) => Ok(Action::PreCommit(keys)),
            Either::Plain(Raw::Bool(true)) => Ok(Action::PreCommit(PreCommit::default())),
            Either::Plain(_) => {
                Err(Problem::new(&keys.span, "expected `true`, or a table", "to turn the step off, use `when`"))
            }
        });
        let actions = [
            ("run", self.run.take().map(Action::Run)),
            ("script", script),
            ("pre-commit", pre_commit.transpose()?),
            ("copy", self.copy.take().map(Action::Copy)),
            ("archive", self.archive.take().map(Action::Archive)),
            ("bundle", self.bundle.take().map(Action::Bundle)),
            ("index", self.index.take().map(Action::Index)),
            ("upload", self.upload.take().map(Action::Upload)),
            ("extract", self.extract.take().map(Action::Extract)),
        ];
        let known = actions.each_ref().map(|(key, _)| *key).join(", ");
        let mut given = actions.into_iter().filter_map(|(key, action)| Some((key, action?)));
        match (given.next(), given.next()) {
            (Some((_, action)), None) => Ok(action),
            (None, _) => Err(Problem::new(span, "this step has no action", format!("add one of: {known}"))),
            (Some((first, _)), Some((second, _))) => {
                Err(Problem::new(span, format!("this step has both `{first}` and `{second}`"), "make it two steps"))
            }
        }
    }
}

impl Step {
    fn from_written(written: At<Either<StepTable>>) -> Result<Step, Problem> {
        let span = written.span;
        let mut table = match written.value {
            Either::Table(table) => table,
            Either::Plain(value @ Raw::Text(_)) => {
                let run = ByOs::from_raw(At { span: span.clone(), value }, value::command)?;
                StepTable { run: Some(run), ..StepTable::default() }
            }
            Either::Plain(_) => {
                return Err(Problem::new(
                    &span,
                    "a step is a command in quotes, or a table",
                    "for a list of arguments write { run = [...] }",
                ));
            }
        };
        let action = table.action(&span)?;
        let StepTable {
            name,
            when,
            env,
            path,
            dir,
            timeout,
            allow_failure,
            retries,
            before_retry,
            capture,
            for_each,
            ..
        } = table;
        if retries > limits::RETRIES {
            return Err(Problem::new(
                &span,
                format!("`retries` is above the limit of {}", limits::RETRIES),
                "lower it",
            )
            .near("retries"));
        }
        if retries == 0 && !before_retry.is_empty() {
            return Err(Problem::new(&span, "`before-retry` would never run", "add retries = 1").near("before-retry"));
        }
        if let Some(capture) = capture.as_ref().filter(|_| !matches!(action, Action::Run(_) | Action::Script { .. })) {
            return Err(Problem::new(
                &capture.span,
                "only `run` and `script` have output to capture",
                "remove `capture`",
            ));
        }
        if let Some(capture) = capture.as_ref().filter(|_| for_each.is_some()) {
            return Err(Problem::new(
                &capture.span,
                "each item of `for-each` would overwrite this capture",
                "use one or the other",
            ));
        }
        Ok(Step {
            span,
            action,
            name,
            when,
            env,
            path,
            dir,
            timeout,
            allow_failure,
            retries,
            before_retry,
            capture,
            for_each,
        })
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings { env: &self.env, path: self.path.as_ref(), dir: self.dir.as_ref(), timeout: self.timeout.as_ref() }
    }

    /// The templated keys that are evaluated for each item.
    pub fn values(&self) -> Vec<(&Templated, Shape)> {
        let name = self.name.iter().map(|name| (name, Shape::Text));
        self.settings().values().into_iter().chain(self.action.values()).chain(name).collect()
    }

    /// The expressions that are evaluated for each item, which are all but those of `for-each`.
    pub(crate) fn item_exprs(&self) -> Vec<(&Expr, &Span)> {
        let mut exprs: Vec<_> = self.values().into_iter().flat_map(|(value, _)| value.exprs()).collect();
        exprs.extend(self.when.iter().chain(&self.allow_failure).flat_map(Condition::exprs));
        exprs.extend(self.action.commands().into_iter().flat_map(At::exprs));
        exprs
    }

    /// This step, and those that it runs before a retry.
    pub(crate) fn with_nested(&self) -> Vec<&Step> {
        std::iter::once(self).chain(self.before_retry.iter().flat_map(Step::with_nested)).collect()
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Step::from_written)
    }
}

impl JsonSchema for Step {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let command =
            schemars::json_schema!({ "type": "string", "description": "A command in the portable language." });
        schemars::json_schema!({ "anyOf": [command, generator.subschema_for::<StepTable>()] })
    }
}
