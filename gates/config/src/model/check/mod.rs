//! The rules that span keys: names, shapes and the order of gates. All problems are reported at once.

mod gate;

use std::sync::Arc;

use super::identifier::check_identifier;
use super::needs::Needs;
use super::{Config, HookKind, Keys, Map, Problem, Span, Spanned, Templated, shell_syntax, uses};
use crate::syntax;

/// Also fills in the fields of `Config` that are derived from the others.
pub(super) fn check(config: &mut Config) -> Vec<Problem> {
    let mut checker = Checker {
        config,
        problems: Vec::new(),
    };
    checker.config();
    let mut problems = checker.problems;

    if let Some(matrix) = &config.matrix {
        match matrix.cells(&matrix.span) {
            Ok(cells) => config.cells = cells.into_iter().map(Arc::new).collect(),
            Err(problem) => problems.push(problem),
        }
    }

    config.needs = Needs::of(&config.gates, &mut problems);
    let named_tools = config.gate_ids().flat_map(|id| &config.gate(id).tools);
    config.named_tools = named_tools.map(|name| name.value.clone()).collect();
    config.var_uses = uses::var_uses(config, &mut problems);
    problems
}

struct Checker<'a> {
    config: &'a Config,
    problems: Vec<Problem>,
}

impl Checker<'_> {
    fn report(&mut self, span: &Span, message: impl Into<String>, hint: impl Into<String>) {
        self.problems.push(Problem::new(span, message, hint));
    }

    fn record(&mut self, result: Result<(), Problem>) {
        if let Err(problem) = result {
            self.problems.push(problem);
        }
    }

    fn config(&mut self) {
        let config = self.config;
        if config.gates.is_empty() {
            self.report(
                &Span::WHOLE_CONFIG,
                "the config has no gate",
                "add a [[gate]] with a `name` and `steps`",
            );
        }

        self.params();
        for (name, _) in &config.vars.0 {
            self.record(check_identifier(name, "var"));
        }

        self.shapes(&config.keys());
        self.env(&config.env);
        self.ci();
        self.gate_names(
            HookKind::ALL
                .iter()
                .filter_map(|&hook| config.hooks.as_ref()?.gates_of(hook))
                .flatten(),
        );
        self.tools();
        self.cache();
        for id in config.gate_ids() {
            self.gate(id);
        }
    }

    fn shapes(&mut self, keys: &Keys) {
        for given in keys.values() {
            self.record(given.value.check_shape(given.shape));
        }
    }

    fn params(&mut self) {
        let params = &self.config.params;
        for (name, param) in &params.0 {
            self.record(check_identifier(name, "param"));
            self.record(param.check(&name.span));
            if let Some(other) = params
                .keys()
                .find(|other| *other != name.value && other.eq_ignore_ascii_case(name))
            {
                let message =
                    format!("this param and `{other}` would share a GATES_PARAM_ variable");
                self.report(&name.span, message, "rename one");
            }
        }
    }

    fn env(&mut self, env: &Map<Templated>) {
        for (name, value) in &env.0 {
            if name.is_empty() || name.contains(['=', '\0']) {
                let hint = "a name is not empty and has no `=`";
                self.report(&name.span, "this cannot name an environment variable", hint);
            }
            self.record(shell_syntax::check_env_value(name, value));
        }
    }

    fn ci(&mut self) {
        let ci = &self.config.ci;
        for (name, workflow) in &ci.workflow.0 {
            self.problems.extend(workflow.problems(name));
            self.gate_names(&workflow.gates);
        }
    }

    fn gate_names<'n>(&mut self, names: impl IntoIterator<Item = &'n Spanned<String>>) {
        let config = self.config;
        for name in names {
            if config.find_gate(name).is_none() {
                let hint = syntax::suggest(name, config.gate_names());
                self.report(&name.span, format!("unknown gate `{}`", name.value), hint);
            }
        }
    }

    fn tools(&mut self) {
        let tools = &self.config.tools;
        for (name, tool) in tools.iter() {
            if let Some(libraries) = &tool.libraries
                && name != "cuda"
            {
                self.report(
                    &libraries.span,
                    "only `cuda` takes `libraries`",
                    "remove it",
                );
            }
        }
    }

    fn cache(&mut self) {
        let cache = &self.config.cache;
        for (variable, name) in &cache.dirs.0 {
            self.record(check_identifier(variable, "variable"));
            if name.is_empty()
                || !name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                let message = "this is a folder's name under GATES_HOME, not a path";
                self.report(&name.span, message, "use letters, digits, `-` and `_`");
            }
        }
    }
}
