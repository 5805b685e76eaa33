//! The rules that span keys: names, shapes and the order of gates. All problems are reported at
//! once.

mod ci;
mod gate;
mod task;

use std::sync::Arc;

use super::identifier::{check_identifier, is_plain_file_name};
use super::needs::Needs;
use super::{
    Config, HookKind, Keys, Map, Problem, Span, Spanned, Templated, axes, shell_syntax, uses,
};

/// Checks a config. Also fills in the fields of `Config` that are derived from the others.
pub(super) fn check(config: &mut Config) -> Vec<Problem> {
    let mut checker = Checker {
        config,
        problems: Vec::new(),
    };
    checker.config();
    let mut problems = checker.problems;

    for gate in &mut config.gates {
        let has_no_axis = gate
            .axes
            .as_ref()
            .map_or(gate.is_task, |axes| axes.is_empty());
        gate.value.once |= has_no_axis;
    }
    problems.extend(fill_in_cells(config).err());

    config.needs = Needs::of(&config.gates, &mut problems);
    config.var_uses = uses::var_uses(config, &mut problems);

    // The config's text can be read again only if all its values are valid.
    if problems.is_empty() {
        config.named_tools = config.tools_named_by_some();
    }
    problems
}

fn fill_in_cells(config: &mut Config) -> Result<(), Problem> {
    let Some(matrix) = &config.matrix else {
        return Ok(());
    };

    let span = matrix.span;
    config.cells = matrix.cells(&span)?.into_iter().map(Arc::new).collect();
    matrix.check_local(config)?;

    let keys = config.matrix_keys().unwrap_or_default();
    let listed = config.gates.iter().filter_map(|gate| gate.axes.as_ref());
    for axis in listed.flat_map(|axes| axes.iter()) {
        if !keys.contains(&axis.as_str()) {
            return Err(Problem::unknown(&axis.span, "axis", axis, keys));
        }
    }

    axes::assign_cells(config, &span)
}

fn span_of<T>(key: &Option<Spanned<T>>) -> Option<&Span> {
    key.as_ref().map(|value| &value.span)
}

fn span_of_templated(key: &Option<Templated>) -> Option<&Span> {
    key.as_ref().map(|value| &value.span)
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
        for (name, host) in &config.hosts.0 {
            self.record(host.check(name));
        }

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
            self.refuse_task(name);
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
        if let Some(dist) = &self.config.cache.dist
            && let Some(token) = &dist.token
            && !crate::syntax::is_identifier(token)
        {
            let message = "this is the name of the variable that holds the token, not the token";
            self.report(&token.span, message, "write it like token = \"DIST_TOKEN\"");
        }

        for (variable, name) in &self.config.cache.dirs.0 {
            self.record(check_identifier(variable, "variable"));

            if !is_plain_file_name(name) {
                let message = "this is a folder's name under GATES_HOME, not a path";
                self.report(&name.span, message, "use letters, digits, `-` and `_`");
            }
        }
    }
}
