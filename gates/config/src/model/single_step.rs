//! The config that `xtask exec` runs: one gate with another's surroundings, and the user's command for its only step.

use super::needs::Needs;
use super::{Config, Gate, Map, Node, Span, Spanned, Templated, step_table};
use crate::syntax;
use crate::syntax::command::{Part, Script, SimpleCommand, Word};
use crate::syntax::template::{Piece, Template};

#[derive(Clone)]
pub struct Exec {
    /// With none, the command gets `[env]` and the tools of the default gates.
    pub gate: Option<String>,
    /// With none, a shell.
    pub command: Vec<String>,
    /// The user's shell, which a container does not have.
    pub shell: String,
    pub dir: String,
}

impl Config {
    /// The error is a mistake on the command line.
    pub fn into_exec(mut self, exec: &Exec) -> Result<Config, String> {
        self.other_secrets = self.secret_names().into_iter().map(str::to_owned).collect();
        let Spanned { span, value: model } = match &exec.gate {
            Some(name) => {
                let unknown = || {
                    format!(
                        "unknown gate `{name}`; {}",
                        syntax::suggest(name, self.gate_names())
                    )
                };

                let index = self.find_gate(name).ok_or_else(unknown)?;
                self.gates.swap_remove(index)
            }
            None => {
                let certain = self
                    .gates
                    .iter()
                    .filter(|gate| gate.is_default() && gate.when.is_none());
                let tools = certain.flat_map(|gate| gate.tools.clone()).collect();
                Spanned {
                    span: Span::WHOLE_CONFIG,
                    value: Gate {
                        tools,
                        ..Gate::default()
                    },
                }
            }
        };

        let Gate {
            mut env,
            path,
            tools,
            container,
            gpus,
            wrap_compilers,
            once,
            ..
        } = model;
        self.keep_known(&mut env);
        let shell = [if container.is_some() {
            "sh".to_owned()
        } else {
            exec.shell.clone()
        }];
        let words = if exec.command.is_empty() {
            &shell
        } else {
            &exec.command[..]
        };

        let words = words
            .iter()
            .map(|word| Word(vec![Part::Quoted(word.clone())]))
            .collect();
        let script = Script::of(SimpleCommand {
            words,
            is_never_builtin: true,
            ..SimpleCommand::default()
        });
        let step = step_table::interactive_step(Spanned {
            span: span,
            value: script,
        })
        .map_err(|problem| problem.message)?;
        let name = Some(Spanned {
            span: span,
            value: "exec".to_owned(),
        });
        let dir = Some(Templated {
            span: span,
            node: Node::Text(Template(vec![Piece::Text(exec.dir.clone())])),
        });
        let gate = Gate {
            name,
            env,
            path,
            dir,
            tools,
            container,
            gpus,
            wrap_compilers,
            once,
            steps: vec![step],
            ..Gate::default()
        };

        (self.setup, self.cleanup, self.hooks, self.gates) =
            (None, None, None, vec![Spanned { span, value: gate }]);
        self.needs = Needs::of(&self.gates, &mut Vec::new());
        self.is_exec = true;
        Ok(self)
    }

    /// No step runs that could capture a value, and nothing could mask a secret.
    fn keep_known(&self, env: &mut Map<Templated>) {
        let is_unknown =
            |name: &String| name.starts_with("captured.") || name.starts_with("secrets.");
        env.0
            .retain(|(_, value)| !self.uses(value.exprs()).iter().any(is_unknown));
    }
}
