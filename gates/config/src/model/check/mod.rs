//! The rules that span keys: names, shapes and the order of gates. All problems are reported at
//! once.

mod ci;
mod gate;

use std::sync::Arc;

use super::identifier::{check_identifier, is_plain_file_name};
use super::needs::Needs;
use super::{Config, HookKind, Keys, Map, Problem, Span, Spanned, Templated, shell_syntax, uses};

/// Checks a config. Also fills in the fields of `Config` that are derived from the others.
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
        self.tools();
        self.cache();

        self.ci(&config.ci);
        for (name, workflow) in &config.ci.workflow.0 {
            self.workflow(name, workflow);
        }
        for hook in HookKind::ALL {
            if let Some(names) = config.listed_for(hook) {
                self.gate_names(names);
            }
        }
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

            let clash = params
                .keys()
                .find(|other| *other != name.value && other.eq_ignore_ascii_case(name));
            if let Some(other) = clash {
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

    fn gate_names(&mut self, names: &[Spanned<String>]) {
        let config = self.config;
        for name in names {
            if config.find_gate(name).is_none() {
                let problem = Problem::unknown(&name.span, "gate", name, config.gate_names());
                self.problems.push(problem);
            }
        }
    }

    fn tools(&mut self) {
        for (name, tool) in self.config.tools.iter() {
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
        for (variable, name) in &self.config.cache.dirs.0 {
            self.record(check_identifier(variable, "variable"));

            if !is_plain_file_name(name) {
                let message = "this is a folder's name under GATES_HOME, not a path";
                self.report(&name.span, message, "use letters, digits, `-` and `_`");
            }
        }
    }
}
