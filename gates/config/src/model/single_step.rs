//! The configs that `xtask exec` and `xtask lint` run: one gate with one step, in the surroundings
//! of a gate of the project's.

use gates_host::Os;
use tracing::debug;

use super::needs::Needs;
use super::{Action, Config, Gate, Map, Node, Span, Spanned, Step, Templated};
use crate::syntax;
use crate::syntax::command::{Part, Script, SimpleCommand, Word};
use crate::syntax::template::{Piece, Template};

/// The command line of `xtask exec`.
#[derive(Clone)]
pub struct Exec {
    /// With none, the command gets `[env]` and the tools of the default gates.
    pub gate: Option<String>,
    /// With none, a shell.
    pub command: Vec<String>,
    /// The user's shell, which a container does not have.
    pub shell: String,
    /// The folder in which the command runs.
    pub dir: String,
}

/// The command line names a gate that the config does not have.
#[derive(Debug, thiserror::Error)]
#[error("unknown gate `{name}`; {hint}")]
pub struct UnknownGate {
    name: String,
    hint: String,
}

impl Exec {
    fn script_in(&self, gate: &Gate) -> Script {
        let mut words = self.command.clone();
        if words.is_empty() {
            let shell = match gate.container {
                Some(_) => "sh",
                None => &self.shell,
            };
            words.push(shell.to_owned());
        }

        let words = words.into_iter().map(|word| Word(vec![Part::Quoted(word)]));
        Script::of(SimpleCommand {
            words: words.collect(),
            is_never_builtin: true,
            ..SimpleCommand::default()
        })
    }
}

impl Config {
    /// The config of `xtask exec`: the user's command, with the variables, tools, container and
    /// GPUs of a gate.
    pub fn into_exec_step(mut self, exec: &Exec) -> Result<Config, UnknownGate> {
        self.remember_secrets();
        let Spanned {
            span,
            value: mut model,
        } = match &exec.gate {
            Some(name) => self.take_gate(name)?,
            None => self.gate_with_default_tools(),
        };

        self.drop_variables_that_need_a_run(&mut model.env);
        let step = Step::interactive(Spanned::new(span, exec.script_in(&model)));
        let dir = Node::Text(Template(vec![Piece::Text(exec.dir.clone())]));
        let gate = Gate {
            name: Some(Spanned::new(span, "exec".to_owned())),
            env: model.env,
            path: model.path,
            dir: Some(Templated { span, node: dir }),
            tools: model.tools,
            container: model.container,
            gpus: model.gpus,
            wrap_compilers: model.wrap_compilers,
            once: model.once,
            steps: vec![step],
            ..Gate::default()
        };

        self.keep_only(Spanned::new(span, gate));
        self.is_exec = true;
        Ok(self)
    }

    fn take_gate(&mut self, name: &str) -> Result<Spanned<Gate>, UnknownGate> {
        match self.find_gate(name) {
            Some(index) => Ok(self.gates.swap_remove(index)),
            None => Err(UnknownGate {
                name: name.to_owned(),
                hint: syntax::suggest(name, self.gate_names()),
            }),
        }
    }

    /// An empty gate with the tools of the gates that always run.
    fn gate_with_default_tools(&self) -> Spanned<Gate> {
        let mut combined = Gate::default();
        for gate in &self.gates {
            if gate.is_default() && gate.when.is_none() {
                combined.tools.extend_from_slice(&gate.tools);
            }
        }

        Spanned::new(Span::WHOLE_CONFIG, combined)
    }

    /// Under `exec` no step runs that could capture a value, and nothing could mask a secret.
    fn drop_variables_that_need_a_run(&self, env: &mut Map<Templated>) {
        env.0.retain(|(variable, value)| {
            let needs_run = self
                .uses(value.exprs())
                .iter()
                .any(|name| name.starts_with("captured.") || name.starts_with("secrets."));
            if needs_run {
                debug!(
                    "exec leaves out {}, which reads a capture or a secret",
                    variable.value
                );
            }

            !needs_run
        });
    }

    /// The config of `xtask lint`: just the first `pre-commit` step, for all hooks, with the
    /// variables and the tools that it has in its gate. `None` if there is no such step.
    pub fn into_pre_commit_step(mut self) -> Option<Config> {
        self.has_dropped_pre_commit_steps = self.count_pre_commit_steps() > 1;
        self.remember_secrets();

        let gate = self.gates.drain(..).find_map(with_only_pre_commit_step)?;
        debug!("lint runs the `pre-commit` step of gate {}", gate.name());
        self.drop_tools_of_the_build(&gate);

        // One cell is enough, and it should be one that can run here.
        self.cells
            .sort_by_key(|cell| cell.other_system(Os::HERE).is_some());
        self.cells.truncate(1);

        self.keep_only(gate);
        Some(self)
    }

    /// A linter is installed by xtask, or named by its gate. The build's compilers need not be
    /// there.
    fn drop_tools_of_the_build(&mut self, linting: &Gate) {
        if self.may_use("tools") {
            return;
        }

        self.tools.0.retain(|(name, tool)| {
            linting.names_tool(name)
                || self.tables_used.contains(name.as_str())
                || (tool.is_downloaded() && name.as_str() != "cuda")
        });
    }

    /// The secrets of gates that are taken out must still be hidden from the step that is left.
    fn remember_secrets(&mut self) {
        self.other_secrets = self.secret_names().into_iter().map(str::to_owned).collect();
    }

    fn keep_only(&mut self, gate: Spanned<Gate>) {
        self.setup = None;
        self.cleanup = None;
        self.hooks = None;
        self.gates = vec![gate];
        self.needs = Needs::of(&self.gates, &mut Vec::new());
    }
}

/// The gate with only its first `pre-commit` step, which then runs every hook, and always.
fn with_only_pre_commit_step(
    Spanned { span, value: gate }: Spanned<Gate>,
) -> Option<Spanned<Gate>> {
    let mut step = gate.steps.into_iter().find(Step::is_pre_commit)?;
    step.when = None;
    step.allow_failure = None;
    step.before_retry.clear();
    if let Action::PreCommit(keys) = &mut step.action {
        keys.only = None;
        keys.skip = None;
    }

    let gate = Gate {
        name: gate.name,
        env: gate.env,
        path: gate.path,
        dir: gate.dir,
        tools: gate.tools,
        steps: vec![step],
        ..Gate::default()
    };
    Some(Spanned::new(span, gate))
}
