//! The rules that span keys: names, shapes and the order of gates. All problems are reported at once.

use super::identifier::check_identifier;
use super::needs::Needs;
use super::{Action, Config, Gate, GateId, Map, Problem, Shape, Step, Templated, Tool, uses};
use crate::syntax;

pub(super) fn check(config: &mut Config) -> Vec<Problem> {
    let mut results = Vec::new();
    if config.gates.is_empty() {
        results.push(Err(Problem::new(&(0..0), "the config has no gate", "add a [[gate]] with a `name` and `steps`")));
    }
    for (name, param) in &config.params.0 {
        results.extend([check_identifier(name, "param"), param.check(&name.span)]);
        let twin = config.params.keys().find(|other| *other != name.value && other.eq_ignore_ascii_case(name));
        if let Some(twin) = twin {
            results.push(Err(Problem::new(
                &name.span,
                format!("this param and `{twin}` would share a GATES_PARAM_ variable"),
                "rename one",
            )));
        }
    }
    results.extend(config.vars.0.iter().map(|(name, _)| check_identifier(name, "var")));
    results.extend(config.jobs.iter().map(|jobs| jobs.check_shape(Shape::Count)));
    results.extend(config.env.values().map(|value| value.check_shape(Shape::Text)));
    results.extend(variable_names(&config.env));
    results.extend(config.ci.runs_on.iter().map(|key| key.check_shape(Shape::Texts)));
    for name in config
        .hooks
        .iter()
        .flat_map(|hooks| hooks.all())
        .flat_map(|(_, gates)| gates)
        .filter(|name| config.find_gate(name).is_none())
    {
        results.push(Err(Problem::new(
            &name.span,
            format!("unknown gate `{}`", name.value),
            syntax::suggest(name, config.gate_names()),
        )));
    }
    results.extend(
        config
            .tools
            .values()
            .flat_map(Tool::values)
            .chain(config.cache.values())
            .map(|(value, shape)| value.check_shape(shape)),
    );
    for (variable, name) in &config.cache.dirs.0 {
        results.push(check_identifier(variable, "variable"));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            results.push(Err(Problem::new(
                &name.span,
                "this is a folder's name under GATES_HOME, not a path",
                "use letters, digits, `-` and `_`",
            )));
        }
    }
    for id in config.gate_ids() {
        for name in config.gate(id).tools.iter().filter(|name| config.tools.get(name).is_none()) {
            let hint = syntax::closest(name, config.tools.keys()).map_or_else(
                || format!("add {} = \"*\" to [tools]", name.value),
                |other| format!("did you mean `{other}`?"),
            );
            results.push(Err(Problem::new(&name.span, format!("unknown tool `{}`", name.value), hint)));
        }
        results.push(gate_name(config, id));
        check_gate(config.gate(id), &mut results);
        let cleanup = config.cleanup_steps(id).flat_map(Step::with_nested);
        for step in cleanup.filter(|step| matches!(step.action, Action::PreCommit(_))) {
            results.push(Err(Problem::new(
                &step.span,
                "`pre-commit` cannot be a cleanup step",
                "move it to a gate's `steps`",
            )));
        }
    }
    let mut problems: Vec<Problem> = results.into_iter().filter_map(Result::err).collect();
    match config.matrix.as_ref().map(|matrix| matrix.cells(&matrix.span)).transpose() {
        Ok(cells) => config.cells = cells.into_iter().flatten().map(Into::into).collect(),
        Err(problem) => problems.push(problem),
    }
    config.needs = Needs::of(&config.gates, &mut problems);
    config.named_tools =
        config.gate_ids().flat_map(|id| &config.gate(id).tools).map(|name| name.value.clone()).collect();
    config.var_uses = uses::var_uses(config, &mut problems);

    problems
}

/// Only a command knows `~` and `$NAME`. In a path they would silently name a new folder.
fn no_shell_syntax(value: &Templated, is_meant: impl Fn(&str) -> bool) -> Result<(), Problem> {
    for text in value.written_texts() {
        let name = |rest: &str| {
            rest.trim_start_matches('{')
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let variable = text
            .split(['$', '%'])
            .skip(1)
            .map(name)
            .find(|name| is_meant(name))
            .or_else(|| text.starts_with("~/").then(|| "HOME".to_owned()));
        if let Some(variable) = variable {
            let hint = if variable == "PATH" {
                "use the key `path`, which goes before PATH".to_owned()
            } else {
                format!("write {{{{ env.{variable} }}}}")
            };
            return Err(Problem::new(&value.span, "`~` and variables are put in only inside a command", hint));
        }
    }
    Ok(())
}

fn no_shell_syntax_in_paths<'a>(
    paths: impl IntoIterator<Item = &'a Templated>,
) -> impl Iterator<Item = Result<(), Problem>> {
    paths.into_iter().map(|path| {
        no_shell_syntax(path, |name| {
            name.len() > 2 && name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(char::is_lowercase)
        })
    })
}

fn variable_names(env: &Map<Templated>) -> impl Iterator<Item = Result<(), Problem>> {
    let bad = env.0.iter().filter(|(name, _)| name.is_empty() || name.contains(['=', '\0']));
    bad.map(|(name, _)| {
        Err(Problem::new(&name.span, "this cannot name an environment variable", "a name is not empty and has no `=`"))
    })
    .chain(env.iter().map(|(own, value)| no_shell_syntax(value, |name| name == own)))
}

fn gate_name(config: &Config, id: GateId) -> Result<(), Problem> {
    let gate = config.gate(id);
    let GateId::Gate(index) = id else {
        let keys = [
            ("name", gate.name.as_ref().map(|key| &key.span)),
            ("sources", gate.sources.as_ref().map(|key| &key.span)),
            ("outputs", gate.outputs.as_ref().map(|key| &key.span)),
            ("artifacts", gate.artifacts.as_ref().map(|key| &key.span)),
            ("needs", gate.needs.as_ref().map(|key| &key.span)),
            ("default", gate.default.as_ref().map(|key| &key.span)),
        ];
        if gate.once || (id == GateId::Cleanup && gate.container.is_some()) {
            return Err(Problem::new(
                &gate.span,
                format!("{} takes no such key", config.name_of(id)),
                "`once` is for gates, and [cleanup] runs on the host",
            ));
        }
        return match keys.into_iter().find_map(|(key, span)| Some((key, span?))) {
            Some((key, span)) => Err(Problem::new(
                span,
                format!("{} runs once in every run, so `{key}` means nothing here", config.name_of(id)),
                "remove it",
            )),
            None => Ok(()),
        };
    };
    let Some(name) = &gate.name else {
        return Err(Problem::new(&gate.span, "this gate has no name", "add name = \"build\""));
    };
    if name.is_empty() || name.starts_with(['-', '[']) || name.contains(char::is_control) || name.contains("{{") {
        let hint = "a name is plain text on one line, and does not start with `-` or `[`";
        return Err(Problem::new(&name.span, "this cannot name a gate", hint));
    }
    match config.find_gate(name).filter(|&first| first != index) {
        Some(first) => {
            let hint = format!("the first is at {}; rename one", config.source.place(&config.gates[first].span));
            Err(Problem::new(&name.span, format!("two gates are named `{}`", name.value), hint))
        }
        None => Ok(()),
    }
}

fn check_gate(gate: &Gate, results: &mut Vec<Result<(), Problem>>) {
    results.extend(variable_names(&gate.env));
    if let Some(key) = gate.runs_on.as_ref().filter(|_| !gate.once) {
        results.push(Err(Problem::new(
            &key.span,
            "only a `once` gate has a job, and so a runner, of its own",
            "use [ci] runs-on",
        )));
    }
    if let Some(key) = gate.key.as_ref().filter(|_| gate.sources.is_none()) {
        results.push(Err(Problem::new(
            &key.span,
            "without `sources` a gate always runs, so `key` means nothing",
            "add `sources`",
        )));
    }
    for value in gate.sources.iter().chain(&gate.outputs) {
        results.extend(no_shell_syntax_in_paths([value]));
        if matches!(&value.node, super::Node::List(items) if items.iter().all(|item| item.literal().is_some_and(|text| text.starts_with('!'))))
        {
            results.push(Err(Problem::new(
                &value.span,
                "this list names no file",
                "add a path or a glob, or remove the key",
            )));
        }
    }
    results.extend(no_shell_syntax_in_paths(gate.dir.iter().chain(&gate.path)));
    results.extend(gate.values().into_iter().map(|(value, shape)| value.check_shape(shape)));
    results.extend(gate.secrets.iter().map(|name| check_identifier(name, "secret")));
    for step in gate.all_steps() {
        results.extend(variable_names(&step.env));
        results.extend(step.values().into_iter().map(|(value, shape)| value.check_shape(shape)));
        results.extend(step.for_each.iter().map(|list| list.check_shape(Shape::List)));
        results.extend(step.capture.iter().map(|name| check_identifier(name, "capture")));
        results.push(step.action.check());
        let paths = step.action.fields().into_iter().filter(|(key, ..)| *key != "shell").map(|(_, value, _)| value);
        results.extend(no_shell_syntax_in_paths(paths.chain(&step.dir).chain(&step.path)));
    }
}
