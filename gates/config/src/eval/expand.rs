//! Puts values into the words of a command. The words are already split, and stay that way.

use gates_host::env::Env;
use gates_host::files;
use gates_host::glob::Pattern;

use super::convert::texts_of;
use super::environment::EmptyValue;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::Scope;
use crate::model::{Problem, Span, limits};
use crate::syntax::command::{Part, Word};

/// A word with its values in. Globbing is left to whoever runs it.
#[derive(Clone, Debug, Default)]
pub struct Argument {
    pub pattern: Pattern,
    /// The word was written out, with no value put in, so a built-in may read it as a flag.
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
    /// One argument; or, for a list alone in the word, one for each item. `variables` gives
    /// `$NAME`.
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
                empty_value.get_or_insert_with(|| EmptyValue(expr.to_string()));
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
                    let Some(home) = variables.home() else {
                        return Err(Problem::new(
                            span,
                            "there is no home folder for `~`",
                            "set HOME",
                        )
                        .into());
                    };
                    files::slashed(&home)
                }
                Part::Expr { expr, .. } => evaluation.part(expr, span)?,
                // A running shell replaces `$(...)` by its output before it expands the word.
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

    /// The text of `$name` or `${name:-default}`, and the empty value inside that text.
    fn variable(
        &self,
        name: &str,
        default: Option<&Word>,
        variables: &Env,
        span: &Span,
    ) -> Result<(String, Option<EmptyValue>), EvalError> {
        if let Some(value) = variables.get(name) {
            let Some(text) = value.to_str() else {
                return Err(bad_variable(span, name, "is not valid Unicode", ""));
            };
            return Ok((text.to_owned(), self.environment.empty_in_variable(name)));
        }

        if let Some(default) = default {
            let argument = self.expand_one(default, variables, span)?;
            return Ok((argument.text(), argument.empty_value));
        }

        if self.environment.assigned.contains(name) {
            return Ok((String::new(), None));
        }

        if self.secrets().contains_key(name) {
            let hint = "list it in this gate's `secrets`";
            return Err(bad_variable(span, name, "is a secret", hint));
        }

        let hint = format!("set it (an empty variable counts as unset), or write ${{{name}:-}}");
        Err(bad_variable(span, name, "is not set", &hint))
    }
}

fn bad_variable(span: &Span, name: &str, what: &str, hint: &str) -> EvalError {
    Problem::new(span, format!("${name} {what}"), hint)
        .near(name)
        .into()
}
