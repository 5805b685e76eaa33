//! The rules for one gate and its steps.

use super::{Checker, span_of, span_of_templated};
use crate::model::host::check_host_name;
use crate::model::identifier::check_identifier;
use crate::model::{
    Action, Config, Gate, GateId, Node, Problem, Step, Templated, VISIBLE_DEVICES, shell_syntax,
};
use crate::syntax;

impl Checker<'_> {
    pub(super) fn gate(&mut self, id: GateId) {
        let config = self.config;
        let gate = config.gate(id);
        self.gate_tools(gate);
        match id {
            GateId::Gate(index) => self.record(check_gate_name(config, index)),
            GateId::Setup | GateId::Cleanup => self.record(check_setup_or_cleanup(config, id)),
        }

        if gate.is_task {
            self.task(gate);
        } else {
            for need in gate.needs.iter().flat_map(|needs| needs.iter()) {
                self.refuse_task(need);
            }
        }

        self.record(check_axes(config, gate));
        self.gate_keys(gate);
        self.gpus(id);

        for step in gate.all_steps() {
            if step.is_interactive {
                self.record(check_interactive(config, id, step));
            }
            self.step(step);
        }

        for step in all_cleanup_steps(config, id) {
            if step.is_pre_commit() {
                self.report(
                    &step.span,
                    "`pre-commit` cannot be a cleanup step",
                    "move it to a gate's `steps`",
                );
            }
        }
    }

    fn gpus(&mut self, id: GateId) {
        let config = self.config;
        let gate = config.gate(id);

        let cleanup_steps = all_cleanup_steps(config, id);
        let mut in_cleanup = Vec::from_iter(cleanup_steps.flat_map(|step| &step.gpus));
        if id == GateId::Cleanup {
            in_cleanup.extend(&gate.gpus);
        }

        for gpus in in_cleanup {
            self.report(
                &gpus.span,
                "cleanup cannot wait for a GPU",
                "put `gpus` on a gate, whose cleanup then has them too",
            );
        }

        for step in gate.all_steps() {
            let has_lease = step.gpus.is_some() || gate.gpus.is_some();
            if has_lease && let Some(devices) = step.env.get(VISIBLE_DEVICES) {
                self.report(
                    &devices.span,
                    format!("`gpus` decides {VISIBLE_DEVICES} here"),
                    "remove it; a step with gpus = 0 sees none",
                );
            }
        }
    }

    fn gate_tools(&mut self, gate: &Gate) {
        let tools = &self.config.tools;
        for name in &gate.tools {
            if tools.get(name).is_some() {
                continue;
            }

            let hint = match syntax::closest(name, tools.keys()) {
                Some(other) => format!("did you mean `{other}`?"),
                None => format!("add {} = \"*\" to [tools]", name.value),
            };

            self.report(&name.span, format!("unknown tool `{}`", name.value), hint);
        }
    }

    fn gate_keys(&mut self, gate: &Gate) {
        self.env(&gate.env);
        if let Some(host) = &gate.host {
            self.record(check_host_name(host));
        }
        self.permissions(gate.permissions.as_ref());
        self.name_or_table(gate.environment.as_ref(), "name");

        if let Some(key) = &gate.wrap_compilers
            && key.value
            && self.config.cache.compiler.is_none()
            && self.config.cache.dist.is_none()
        {
            self.report(
                &key.span,
                "there is no compiler cache to go through",
                "add compiler = \"auto\" to [cache]",
            );
        }

        if let Some(key) = &gate.key
            && gate.sources.is_none()
        {
            self.report(
                &key.span,
                "without `sources` a gate always runs, so `key` means nothing",
                "add `sources`",
            );
        }

        // [setup] and [cleanup] are told that they take no such key.
        if let Some(key) = &gate.hermetic
            && key.value
            && gate.sources.is_none()
            && gate.name.is_some()
        {
            self.report(
                &key.span,
                "without `sources` a gate always runs, so `hermetic` means nothing",
                "add `sources`",
            );
        }

        for patterns in gate.sources.iter().chain(&gate.keep) {
            self.file_patterns(patterns);
        }

        // `outputs = []` says that the gate leaves nothing for later ones.
        if let Some(outputs) = &gate.outputs
            && !matches!(&outputs.node, Node::List(items) if items.is_empty())
        {
            self.file_patterns(outputs);
        }

        for path in gate.dir.iter().chain(&gate.path) {
            self.record(shell_syntax::check_path(path));
        }

        self.shapes(&gate.keys());
        for name in &gate.secrets {
            self.record(check_identifier(name, "secret"));
        }
    }

    fn file_patterns(&mut self, patterns: &Templated) {
        self.record(shell_syntax::check_path(patterns));

        if only_excludes(patterns) {
            self.report(
                &patterns.span,
                "this list names no file",
                "add a path or a glob, or remove the key",
            );
        }
    }

    fn step(&mut self, step: &Step) {
        self.env(&step.env);
        self.shapes(&step.keys());
        if let Some(name) = &step.capture {
            self.record(check_identifier(name, "capture"));
        }

        self.record(step.action.check());

        // A script's only templated key is `shell`, whose arguments may hold shell syntax.
        if !matches!(step.action, Action::Script { .. }) {
            for given in step.action.keys().values() {
                self.record(shell_syntax::check_path(given.value));
            }
        }

        for path in step.dir.iter().chain(&step.path).chain(&step.tests) {
            self.record(shell_syntax::check_path(path));
        }
    }
}

/// The cleanup steps, and those that they run before a retry.
fn all_cleanup_steps(config: &Config, id: GateId) -> impl Iterator<Item = &Step> {
    config.cleanup_steps(id).flat_map(Step::with_nested)
}

fn check_axes(config: &Config, gate: &Gate) -> Result<(), Problem> {
    let Some(axes) = gate.axes.as_ref().filter(|axes| !axes.is_empty()) else {
        return Ok(());
    };

    if gate.once {
        let message = "a gate with `once` has no axes";
        return Err(Problem::new(
            &axes.span,
            message,
            "remove one of the two keys",
        ));
    }
    if config.matrix.is_none() {
        let hint = "add one, or remove `axes`";
        return Err(Problem::new(&axes.span, "there is no [matrix]", hint));
    }
    Ok(())
}

fn check_interactive(config: &Config, id: GateId, step: &Step) -> Result<(), Problem> {
    let gate = config.gate(id);
    let is_cleanup = all_cleanup_steps(config, id).any(|other| other.span == step.span);

    let (message, hint) = if !step.is_command() {
        (
            "only `run` and `script` can be interactive",
            "remove `interactive`",
        )
    } else if is_cleanup {
        (
            "cleanup may have to run with nobody there, so it cannot be interactive",
            "remove `interactive`",
        )
    } else if !gate.secrets.is_empty() {
        (
            "nothing could mask this gate's secrets on the terminal",
            "move the step to a gate without `secrets`",
        )
    } else if gate.sources.is_some() {
        (
            "a result that depends on what is typed cannot be reused",
            "move the step to a gate without `sources`",
        )
    } else {
        return Ok(());
    };

    Err(Problem::new(&step.span, message, hint).near("interactive"))
}

fn only_excludes(patterns: &Templated) -> bool {
    let Node::List(items) = &patterns.node else {
        return false;
    };
    items
        .iter()
        .all(|item| item.literal().is_some_and(|text| text.starts_with('!')))
}

/// `[setup]` and `[cleanup]` are read as gates, but some keys make no sense for them.
fn check_setup_or_cleanup(config: &Config, id: GateId) -> Result<(), Problem> {
    let gate = config.gate(id);
    let table = config.name_of(id);
    if gate.once || (id == GateId::Cleanup && gate.container.is_some()) {
        let hint = "`once` is for gates, and [cleanup] runs on the host";
        return Err(Problem::new(
            &gate.span,
            format!("{table} takes no such key"),
            hint,
        ));
    }

    if let (GateId::Cleanup, Some(key)) = (id, &gate.wrap_compilers) {
        return Err(Problem::new(
            &key.span,
            "[cleanup] starts no compiler cache",
            "remove it",
        ));
    }

    if let (GateId::Cleanup, Some(key)) = (id, &gate.keep) {
        return Err(Problem::new(
            &key.span,
            "[cleanup] builds nothing, so `keep` means nothing here",
            "remove it",
        ));
    }

    let gate_only_keys = [
        ("name", span_of(&gate.name)),
        ("help", span_of(&gate.help)),
        ("sources", span_of_templated(&gate.sources)),
        ("outputs", span_of_templated(&gate.outputs)),
        ("artifacts", span_of_templated(&gate.artifacts)),
        ("runs-on", span_of_templated(&gate.runs_on)),
        ("host", span_of(&gate.host)),
        ("permissions", span_of(&gate.permissions)),
        ("environment", span_of(&gate.environment)),
        ("hermetic", span_of(&gate.hermetic)),
        ("axes", span_of(&gate.axes)),
        ("needs", span_of(&gate.needs)),
        ("default", span_of(&gate.default)),
    ];
    for (key, span) in gate_only_keys {
        if let Some(span) = span {
            let message = format!("{table} runs once in every run, so `{key}` means nothing here");
            return Err(Problem::new(span, message, "remove it"));
        }
    }

    Ok(())
}

fn check_gate_name(config: &Config, index: usize) -> Result<(), Problem> {
    let gate = &config.gates[index];
    let Some(name) = &gate.name else {
        return Err(Problem::new(
            &gate.span,
            "this gate has no name",
            "add name = \"build\"",
        ));
    };

    if name.is_empty()
        || name.starts_with(['-', '['])
        || name.contains(char::is_control)
        || name.contains("{{")
    {
        let hint = "a name is plain text on one line, and does not start with `-` or `[`";
        return Err(Problem::new(&name.span, "this cannot name a gate", hint));
    }

    if let Some(first) = config.find_gate(name)
        && first != index
    {
        let kind = if gate.is_task {
            "gates or tasks"
        } else {
            "gates"
        };
        let hint = format!(
            "the first is at {}; rename one",
            config.files.place(&config.gates[first].span)
        );
        return Err(Problem::new(
            &name.span,
            format!("two {kind} are named `{}`", name.value),
            hint,
        ));
    }

    Ok(())
}
