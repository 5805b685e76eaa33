//! Puts values into the words of a command. The words are already split, and stay that way.

use super::convert::texts_of;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::{EmptyValue, Scope};
use crate::model::{Problem, Span, limits};
use crate::syntax::command::{Part, Word};
use gates_host::env::Env;
use gates_host::files;
use gates_host::glob::Pattern;

/// A word with its values in. Globbing is left to whoever runs it.
#[derive(Clone, Debug, Default)]
pub struct Argument {
    pub pattern: Pattern,
    /// It holds no value, so a built-in may read it as a flag.
    pub written: bool,
    /// The first value in it that came out empty. `rm {{ dir }}/*` must not become `rm /*`.
    pub empty_value: Option<EmptyValue>,
}

impl Argument {
    pub fn text(&self) -> String {
        self.pattern.text()
    }
}

/// Unquoted text. A shell's globs have no `{a,b}`, so braces are literal.
fn push_bare(pattern: &mut Pattern, text: &str) {
    for piece in text.split_inclusive(['{', '}']) {
        let wild = piece.strip_suffix(['{', '}']).unwrap_or(piece);
        pattern.push_wild(wild);
        if wild.len() < piece.len() {
            pattern.push_literal(&piece[wild.len()..]);
        }
    }
}

impl Scope {
    /// One argument; or, for a list alone in the word, one for each item. `variables` gives `$NAME`.
    pub fn expand(
        &self,
        word: &Word,
        variables: &Env,
        span: &Span,
    ) -> Result<Vec<Argument>, EvalError> {
        let Some(expr) = word.sole_expression() else {
            return Ok(vec![self.expand_one(word, variables, span)?]);
        };

        let mut evaluation = Evaluation::new(self);
        let mut arguments = Vec::new();
        for text in texts_of(&evaluation.expr(expr, span)?, span)? {
            let mut empty_value = evaluation.empty_value.clone();
            if text.trim().is_empty() {
                empty_value.get_or_insert_with(|| EmptyValue(format!("{expr:?}")));
            }

            arguments.push(Argument {
                pattern: Pattern::literal(&text),
                written: false,
                empty_value,
            });
        }
        Ok(arguments)
    }

    /// Exactly one argument, as a redirect or an assignment needs.
    pub fn expand_one(
        &self,
        word: &Word,
        variables: &Env,
        span: &Span,
    ) -> Result<Argument, EvalError> {
        let mut pattern = Pattern::default();
        let mut evaluation = Evaluation::new(self);
        let mut bytes = 0;
        for part in &word.0 {
            let text = match part {
                Part::Bare(text) => {
                    push_bare(&mut pattern, text);
                    continue;
                }
                Part::Quoted(text) => text.clone(),
                Part::Home => {
                    let no_home =
                        || Problem::new(span, "there is no home folder for `~`", "set HOME");
                    files::slashed(&variables.home().ok_or_else(no_home)?)
                }
                Part::Expr(expr) => evaluation.part(expr, span)?,
                // The shell puts the text in before it asks.
                Part::Output { .. } => {
                    return Err(EvalError::pending(span, "$(...)", "is not known yet"));
                }
                Part::Variable { name, default, .. } => {
                    let (text, empty_value) =
                        self.variable(name, default.as_ref(), variables, span)?;
                    evaluation.note_empty_value(empty_value);
                    if text.trim().is_empty() {
                        evaluation.note_empty_value(Some(EmptyValue(format!("${name}"))));
                    }
                    text
                }
            };

            bytes += text.len();
            if bytes > limits::VALUE_BYTES {
                return Err(EvalError::too_large(span));
            }

            pattern.push_literal(&text);
        }

        Ok(Argument {
            pattern,
            written: word.literal().is_some(),
            empty_value: evaluation.empty_value,
        })
    }

    fn variable(
        &self,
        name: &str,
        default: Option<&Word>,
        variables: &Env,
        span: &Span,
    ) -> Result<(String, Option<EmptyValue>), EvalError> {
        let (message, hint) = match (variables.get(name), default) {
            (Some(value), _) => match value.to_str() {
                Some(text) => {
                    return Ok((text.to_owned(), self.environment.empty_in_variable(name)));
                }
                None => ("is not valid Unicode", String::new()),
            },
            (None, Some(default)) => {
                let argument = self.expand_one(default, variables, span)?;
                return Ok((argument.text(), argument.empty_value));
            }
            (None, None) if self.environment.assigned.contains(name) => {
                return Ok((String::new(), None));
            }
            (None, None) if self.secrets().contains_key(name) => {
                ("is a secret", "list it in this gate's `secrets`".to_owned())
            }
            (None, None) => (
                "is not set",
                format!("set it (an empty variable counts as unset), or write ${{{name}:-}}"),
            ),
        };
        Err(Problem::new(span, format!("${name} {message}"), hint)
            .near(name)
            .into())
    }
}
