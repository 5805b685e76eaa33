//! The configs that `xtask exec` and `xtask lint` run: a command or the hooks alone, in the
//! surroundings of the project's gates.

use std::collections::BTreeSet;

use gates_host::Os;
use tracing::debug;

use super::needs::Needs;
use super::{Action, Config, Gate, Map, Node, Span, Spanned, Step, Templated, UnknownGate};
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
            Some(name) => {
                let index = self.require_gate(name)?;
                self.gates.swap_remove(index)
            }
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
            host: model.host,
            runs_on: model.runs_on,
            wrap_compilers: model.wrap_compilers,
            once: model.once,
            partition: model.partition,
            is_task: model.is_task,
            steps: vec![step],
            ..Gate::default()
        };

        self.keep_only(vec![Spanned::new(span, gate)]);
        self.is_exec = true;
        Ok(self)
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
        self.drop_variables_that_read("captured.", env);
        self.drop_variables_that_read("secrets.", env);
    }

    fn drop_variables_that_read(&self, prefix: &str, env: &mut Map<Templated>) {
        env.0.retain(|(variable, value)| {
            let names = self.uses(value.exprs());
            let Some(name) = names.iter().find(|name| name.starts_with(prefix)) else {
                return true;
            };

            debug!("{} is left out, since it reads {name}", variable.value);
            false
        });
    }

    /// The config of `xtask lint`: just the `pre-commit` steps, for all hooks, with the variables
    /// and the tools that they have in their gates. `None` if there is no such step.
    pub fn into_pre_commit_steps(mut self) -> Option<Config> {
        self.remember_secrets();

        let mut hook_files = BTreeSet::new();
        let mut gates = Vec::new();
        for Spanned {
            span,
            value: mut gate,
        } in std::mem::take(&mut self.gates)
        {
            if gate.is_task {
                continue;
            }

            // Steps that divide one file's hooks between them would each run all.
            for step in std::mem::take(&mut gate.steps) {
                if let Some(file) = self.hook_file_as_written(&gate, &step)
                    && hook_files.insert(file)
                {
                    let mut step = for_all_hooks(step);
                    self.drop_variables_that_read("captured.", &mut step.env);
                    gate.steps.push(step);
                }
            }

            if !gate.steps.is_empty() {
                debug!("lint runs the `pre-commit` steps of gate {}", gate.name());
                self.drop_variables_that_read("captured.", &mut gate.env);
                gates.push(Spanned::new(span, with_only_surroundings(gate)));
            }
        }
        if gates.is_empty() {
            return None;
        }
        self.drop_tools_of_the_build(&gates);

        // One cell is enough, and it should be one that can run here.
        let mut cells = std::mem::take(&mut self.cells);
        cells.sort_by_key(|cell| (cell.other_system(Os::HERE).is_some(), !self.is_local(cell)));
        self.cells = cells.into_iter().take(1).collect();

        self.keep_only(gates);
        Some(self)
    }

    /// The text of the keys that say which file a step runs. `None` unless it is a `pre-commit` step.
    fn hook_file_as_written(&self, gate: &Gate, step: &Step) -> Option<[Option<String>; 4]> {
        let Action::PreCommit(keys) = &step.action else {
            return None;
        };

        let values = [&gate.dir, &step.dir, &step.for_each, &keys.config];
        Some(values.map(|value| Some(self.files.text_of(&value.as_ref()?.span)?.to_owned())))
    }

    /// A linter is installed by xtask, or named by its gate. The build's compilers need not be
    /// there.
    fn drop_tools_of_the_build(&mut self, linting: &[Spanned<Gate>]) {
        self.tools.0.retain(|(name, tool)| {
            linting.iter().any(|gate| gate.names_tool(name))
                || self.first_names_used.contains(name.as_str())
                || (tool.is_downloaded() && name.as_str() != "cuda")
        });
    }

    /// The secrets of gates that are taken out must still be hidden from the step that is left.
    fn remember_secrets(&mut self) {
        self.other_secrets = self.secret_names().into_iter().map(str::to_owned).collect();
    }

    fn keep_only(&mut self, gates: Vec<Spanned<Gate>>) {
        self.setup = None;
        self.cleanup = None;
        self.hooks = None;
        self.gates = gates;
        self.needs = Needs::of(&self.gates, &mut Vec::new());
    }
}

/// The `pre-commit` step, made to run every hook, and always.
fn for_all_hooks(mut step: Step) -> Step {
    step.when = None;
    step.allow_failure = None;
    step.before_retry.clear();
    if let Action::PreCommit(keys) = &mut step.action {
        keys.only = None;
        keys.skip = None;
    }
    step
}

/// The gate with its steps, and with just those keys that say where and with what they run.
fn with_only_surroundings(gate: Gate) -> Gate {
    Gate {
        name: gate.name,
        env: gate.env,
        path: gate.path,
        dir: gate.dir,
        tools: gate.tools,
        steps: gate.steps,
        ..Gate::default()
    }
}
