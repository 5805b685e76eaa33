//! Puts values into the words of a command. The words are already split, and stay that way.

use super::evaluation::{Evaluation, too_large};
use super::values::{text_of, texts_of};
use super::{EvalError, Scope};
use crate::config::{Problem, Span, limits};
use crate::host::env::Env;
use crate::host::files;
use crate::host::glob::Pattern;
use crate::syntax::command::{Part, Word};

/// A word with its values in. Globbing is left to whoever runs it.
#[derive(Clone, Debug, Default)]
pub struct Argument {
    pub pattern: Pattern,
    /// It holds no value, so a built-in may read it as a flag.
    pub written: bool,
    /// The first value in it that came out empty. `rm {{ dir }}/*` must not become `rm /*`.
    pub empty_value: Option<String>,
}

impl Argument {
    pub fn text(&self) -> String {
        self.pattern.text()
    }

    fn push_value(&mut self, text: &str, source: impl FnOnce() -> String) {
        self.pattern.push_literal(text);
        if text.trim().is_empty() && self.empty_value.is_none() {
            self.empty_value = Some(source());
        }
    }
}

impl Scope {
    /// One argument; or, for a list alone in the word, one for each item. `variables` gives `$NAME`.
    pub(crate) fn expand(&self, word: &Word, variables: &Env, span: &Span) -> Result<Vec<Argument>, EvalError> {
        let Some(expr) = word.lone() else { return Ok(vec![self.expand_one(word, variables, span)?]) };
        let mut evaluation = Evaluation::new(self);
        let texts = texts_of(&evaluation.expr(expr, span)?, span)?;
        let argument = |text: String| {
            let mut argument = Argument { empty_value: evaluation.empty_value.clone(), ..Argument::default() };
            argument.push_value(&text, || format!("{expr:?}"));
            argument
        };
        Ok(texts.into_iter().map(argument).collect())
    }

    /// Exactly one argument, as a redirect or an assignment needs.
    pub(crate) fn expand_one(&self, word: &Word, variables: &Env, span: &Span) -> Result<Argument, EvalError> {
        let mut argument = Argument { written: word.literal().is_some(), ..Argument::default() };
        let mut evaluation = Evaluation::new(self);
        let mut bytes = 0;
        for part in &word.0 {
            let (text, source) = match part {
                // A shell's globs have no `{a,b}`.
                Part::Bare(text) => {
                    for (index, piece) in text.split(['{', '}']).enumerate() {
                        let start = piece.as_ptr().addr() - text.as_ptr().addr();
                        if index > 0 {
                            argument.pattern.push_literal(&text[start - 1..start]);
                        }
                        argument.pattern.push_wild(piece);
                    }
                    continue;
                }
                Part::Quoted(text) => {
                    argument.pattern.push_literal(text);
                    continue;
                }
                Part::Home => {
                    let home = variables
                        .home()
                        .ok_or_else(|| Problem::new(span, "there is no home folder for `~`", "set HOME"))?;
                    (files::slashed(&home), "~".to_owned())
                }
                Part::Expr(expr) => (
                    text_of(&evaluation.expr(expr, span)?, span).map_err(|fault| fault.problem.near(expr.source()))?,
                    format!("{expr:?}"),
                ),
                Part::Variable { name, default } => {
                    (self.variable(name, default.as_ref(), variables, span)?, format!("${name}"))
                }
            };
            bytes += text.len();
            if bytes > limits::VALUE_BYTES {
                return Err(too_large(span));
            }
            if let Part::Variable { name, .. } = part {
                evaluation.empty_value = evaluation.empty_value.or_else(|| self.empty_in_env.get(name).cloned());
            }
            argument.empty_value = argument.empty_value.or_else(|| evaluation.empty_value.clone());
            argument.push_value(&text, || source);
        }
        Ok(argument)
    }

    fn variable(&self, name: &str, default: Option<&Word>, variables: &Env, span: &Span) -> Result<String, EvalError> {
        let fault = |message: &str, hint: String| {
            EvalError::from(Problem::new(span, format!("${name} {message}"), hint).near(name))
        };
        match (variables.get(name), default) {
            (Some(value), _) => {
                value.to_str().map(str::to_owned).ok_or_else(|| fault("is not valid Unicode", String::new()))
            }
            (None, Some(default)) => Ok(self.expand_one(default, variables, span)?.text()),
            (None, None) if self.secrets().contains_key(name) => {
                Err(fault("is a secret", "list it in this gate's `secrets`".to_owned()))
            }
            (None, None) => {
                Err(fault("is not set", format!("set it (an empty variable counts as unset), or write ${{{name}:-}}")))
            }
        }
    }
}
