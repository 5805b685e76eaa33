//! A step as it is written, and its conversion to a `Step`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::action::{self, Action, PreCommit, action_table};
use super::de::{self, Raw, ValueOrTable};
use super::{ByOs, Condition, Map, Problem, Span, Spanned, Step, Templated, limits, value};
use crate::syntax::command::Script;

macro_rules! define_step_table {
    ($($(#[$doc:meta])* $Table:ident { key: $key:literal, field: $field:ident })*) => {
        /// A step with exactly one action.
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        struct StepTable {
            /// Action: a command in the portable language, or a list of arguments.
            run: Option<ByOs<Spanned<Script>>>,
            /// Action: a script for `shell`. It is not a template; values reach it through `env`.
            script: Option<ByOs<Spanned<String>>>,
            /// What runs the script: "bash", "sh", "pwsh", "powershell", "cmd", "python", "node", or a list of a program and its arguments.
            shell: Option<Templated>,
            /// Action: the hooks of .pre-commit-config.yaml. `true`, or a table.
            pre_commit: Option<Spanned<ValueOrTable<PreCommit>>>,
            $(
                $(#[$doc])*
                #[serde(rename = $key)]
                $field: Option<Spanned<action::$Table>>,
            )*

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
            /// How many GPUs to lease for each attempt: a number, or "all". It waits for them.
            gpus: Option<Templated>,
            /// With `true`, or a condition that holds, a failure is reported and the gate goes on.
            allow_failure: Option<Condition>,
            /// How many more times a failed step is tried.
            retries: u32,
            /// Steps to run before each retry.
            before_retry: Vec<Step>,
            /// Keeps the trimmed standard output as `captured.<id>`.
            capture: Option<Spanned<String>>,
            /// Repeats the step for each `item` of a list.
            for_each: Option<Templated>,
            /// With `true`, it gets the terminal and standard input, and no other gate runs beside its own.
            interactive: bool,
            /// The JUnit files that it writes: paths and globs from its folder. It fails if they name no test that ran.
            tests: Option<Templated>,
            /// With `true`, it passes if it writes no file of `tests`, or one without a test that ran, and a gate that did nothing else is shown as skipped.
            allow_no_tests: bool,
            /// Advice that is added to the report if the step fails. An empty text adds nothing.
            hint: Option<Templated>,
        }

        impl StepTable {
            /// The key of every action, each with the action if this step has it.
            fn take_actions(
                &mut self,
                span: &Span,
            ) -> Result<Vec<(&'static str, Option<Action>)>, Problem> {
                Ok(vec![
                    ("run", self.run.take().map(Action::Run)),
                    ("script", self.take_script(span)?),
                    ("pre-commit", self.take_pre_commit()?),
                    $(($key, self.$field.take().map(Action::$Table)),)*
                ])
            }
        }
    };
}
action_table!(define_step_table);

impl StepTable {
    fn take_script(&mut self, span: &Span) -> Result<Option<Action>, Problem> {
        match (self.script.take(), self.shell.take()) {
            (Some(text), Some(shell)) => Ok(Some(Action::Script { text, shell })),
            (Some(_), None) => Err(Problem::new(
                span,
                "a `script` needs a `shell`",
                "add shell = \"bash\"",
            )),
            (None, Some(shell)) => Err(Problem::new(
                &shell.span,
                "`shell` goes with `script`",
                "write `script` in place of `run`",
            )),
            (None, None) => Ok(None),
        }
    }

    fn take_pre_commit(&mut self) -> Result<Option<Action>, Problem> {
        let Some(Spanned { span, value }) = self.pre_commit.take() else {
            return Ok(None);
        };

        match value {
            ValueOrTable::Table(keys) => Ok(Some(Action::PreCommit(keys))),
            ValueOrTable::Value(Raw::Bool(true)) => {
                Ok(Some(Action::PreCommit(PreCommit::default())))
            }
            ValueOrTable::Value(_) => Err(Problem::new(
                &span,
                "expected `true`, or a table",
                "to turn the step off, use `when`",
            )),
        }
    }

    fn take_only_action(&mut self, span: &Span) -> Result<Action, Problem> {
        let actions = self.take_actions(span)?;
        let known: Vec<&str> = actions.iter().map(|(key, _)| *key).collect();
        let mut given = actions.into_iter().filter_map(|(_, action)| action);

        let Some(action) = given.next() else {
            return Err(Problem::new(
                span,
                "this step has no action",
                format!("add one of: {}", known.join(", ")),
            ));
        };

        if let Some(second) = given.next() {
            let message = format!(
                "this step has both `{}` and `{}`",
                action.key(),
                second.key()
            );
            return Err(Problem::new(span, message, "make it two steps"));
        }

        Ok(action)
    }

    fn into_step(self, span: Span, action: Action) -> Step {
        Step {
            span,
            action,
            name: self.name,
            when: self.when,
            env: self.env,
            path: self.path,
            dir: self.dir,
            timeout: self.timeout,
            gpus: self.gpus,
            allow_failure: self.allow_failure,
            retries: self.retries,
            before_retry: self.before_retry,
            capture: self.capture,
            for_each: self.for_each,
            is_interactive: self.interactive,
            tests: self.tests,
            allows_no_tests: self.allow_no_tests,
            hint: self.hint,
        }
    }
}

impl Step {
    /// A step that runs one command on the terminal.
    pub(super) fn interactive(command: Spanned<Script>) -> Step {
        let span = command.span;
        let table = StepTable {
            interactive: true,
            ..StepTable::default()
        };

        table.into_step(span, Action::Run(ByOs::everywhere(span, command)))
    }
}

fn to_step(Spanned { span, value }: Spanned<ValueOrTable<StepTable>>) -> Result<Step, Problem> {
    let mut table = match value {
        ValueOrTable::Table(table) => table,
        ValueOrTable::Value(text @ Raw::Text(_)) => StepTable {
            run: Some(ByOs::from_raw(Spanned::new(span, text), value::command)?),
            ..StepTable::default()
        },
        ValueOrTable::Value(_) => {
            return Err(Problem::new(
                &span,
                "a step is a command in quotes, or a table",
                "for a list of arguments write { run = [...] }",
            ));
        }
    };

    let action = table.take_only_action(&span)?;
    let step = table.into_step(span, action);

    check_retries(&step)?;
    check_capture(&step)?;
    if step.allows_no_tests && step.tests.is_none() {
        let message = "`allow-no-tests` goes with `tests`";
        let hint = "name the JUnit file that the step writes";
        return Err(Problem::new(&span, message, hint).near("allow-no-tests"));
    }
    Ok(step)
}

fn check_retries(step: &Step) -> Result<(), Problem> {
    if step.retries > limits::RETRIES {
        let message = format!("`retries` is above the limit of {}", limits::RETRIES);
        return Err(Problem::new(&step.span, message, "lower it").near("retries"));
    }

    if step.retries == 0 && !step.before_retry.is_empty() {
        return Err(Problem::new(
            &step.span,
            "`before-retry` would never run",
            "add retries = 1",
        )
        .near("before-retry"));
    }

    Ok(())
}

fn check_capture(step: &Step) -> Result<(), Problem> {
    let Some(capture) = &step.capture else {
        return Ok(());
    };

    if !step.is_command() {
        let message = "only `run` and `script` have output to capture";
        return Err(Problem::new(&capture.span, message, "remove `capture`"));
    }

    if step.for_each.is_some() {
        let message = "each item of `for-each` would overwrite this capture";
        return Err(Problem::new(&capture.span, message, "use one or the other"));
    }

    Ok(())
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, to_step)
    }
}

impl JsonSchema for Step {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let command = schemars::json_schema!({
            "type": "string",
            "description": "A command in the portable language.",
        });

        schemars::json_schema!({ "anyOf": [command, generator.subschema_for::<StepTable>()] })
    }
}
