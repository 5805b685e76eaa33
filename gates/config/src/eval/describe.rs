//! A step as people read it: with the values that are known, and with secrets by name.

use super::convert::texts_of;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::Scope;
use crate::model::{Action, KeyValue, Node, Shape, Span, Step, Templated, limits};
use crate::syntax::command::{
    Command, Compound, Join, Part, Redirect, Script, SimpleCommand, Stream, Word,
};
use crate::syntax::expr::Expr;
use crate::syntax::quote;
use crate::syntax::template::Piece;

pub struct Description {
    pub name: Option<String>,
    pub command: String,
    /// What had no value. It stands in the text as it was written.
    pub errors: Vec<EvalError>,
}

struct CommandWriter<'a> {
    scope: &'a Scope,
    errors: Vec<EvalError>,
    /// Of the values so far.
    bytes: usize,
}

impl Scope {
    /// `self` is the scope inside the step.
    pub fn describe(&self, step: &Step) -> Description {
        let scope = self.with_secrets_by_name();
        let mut writer = CommandWriter {
            scope: &scope,
            errors: Vec::new(),
            bytes: 0,
        };
        let name = step
            .name
            .as_ref()
            .map(|name| writer.templated(name, Shape::Text).join(" "));
        let command = writer.action(&step.action);
        Description {
            name,
            command,
            errors: writer.errors,
        }
    }
}

impl CommandWriter<'_> {
    fn note<T>(&mut self, result: Result<T, impl Into<EvalError>>) -> Option<T> {
        result.map_err(|error| self.errors.push(error.into())).ok()
    }

    fn action(&mut self, action: &Action) -> String {
        let os = self.scope.facts().os;
        let mut text = match action {
            Action::Run(run) => {
                return self.note(run.require(os)).map_or_else(
                    || "run".to_owned(),
                    |script| self.script(script, &script.span),
                );
            }
            Action::Script { text, shell } => {
                // A script may read any variable.
                if let Some(name) = self.scope.environment.pending.first() {
                    self.errors.push(EvalError::pending(
                        &text.span,
                        name,
                        "needs a capture that is missing",
                    ));
                }

                let mut lines = self
                    .note(text.require(os))
                    .map_or("", |text| text.as_str())
                    .lines()
                    .filter(|line| !line.trim().is_empty());
                let first = lines.next().unwrap_or_default().trim();
                return format!(
                    "{}: {first}{}",
                    self.templated(shell, Shape::Texts).join(" "),
                    if lines.next().is_some() { " ..." } else { "" }
                );
            }
            other => other.key().to_owned(),
        };

        for KeyValue { name, value, shape } in action.keys().values() {
            text += &format!(" {name} {}", self.templated(value, shape).join(", "));
        }
        text
    }

    fn templated(&mut self, value: &Templated, shape: Shape) -> Vec<String> {
        let texts = if shape == Shape::Text {
            self.scope.text(value).map(|text| vec![text])
        } else {
            self.scope.texts(value)
        };
        self.note(texts)
            .unwrap_or_else(|| self.as_far_as_known(value))
    }

    fn as_far_as_known(&mut self, value: &Templated) -> Vec<String> {
        match self.scope.on_this_system(value).map(|value| &value.node) {
            Some(Node::List(items)) => items
                .iter()
                .flat_map(|item| self.templated(item, Shape::Texts))
                .collect(),
            Some(Node::Text(template)) => {
                let piece = |piece: &Piece| match piece {
                    Piece::Text(text) => text.clone(),
                    Piece::Expr(expr) => self
                        .expr(expr, &value.span)
                        .unwrap_or_else(|| format!("{expr:?}")),
                };
                vec![template.0.iter().map(piece).collect()]
            }
            _ => Vec::new(),
        }
    }

    fn expr(&mut self, expr: &Expr, span: &Span) -> Option<String> {
        let text = Evaluation::new(self.scope).part(expr, span);
        self.note_text(text, span)
    }

    fn words(&mut self, expr: &Expr, span: &Span) -> Option<Vec<String>> {
        let value = self.note(Evaluation::new(self.scope).expr(expr, span))?;
        let texts = self.note(texts_of(&value, span))?;
        texts
            .into_iter()
            .map(|text| self.note_text(Ok(text), span))
            .collect()
    }

    /// Also keeps the whole description within a limit, however many large values it has.
    fn note_text(&mut self, text: Result<String, EvalError>, span: &Span) -> Option<String> {
        let text = self.note(text)?;
        self.bytes += text.len() + 1;
        self.note(if self.bytes > limits::COMMAND_BYTES {
            Err(EvalError::too_large(span))
        } else {
            Ok(text)
        })
    }

    fn script(&mut self, script: &Script, span: &Span) -> String {
        let mut text = String::new();
        for (join, pipeline) in script.0.iter().flat_map(|line| &line.0) {
            text += match join {
                Join::Then if text.is_empty() => "",
                Join::Then => "; ",
                Join::And => " && ",
                Join::Or => " || ",
            };
            text += if pipeline.negated { "! " } else { "" };
            text += &pipeline
                .stages
                .iter()
                .map(|stage| self.command(stage, span))
                .collect::<Vec<_>>()
                .join(" | ");
        }
        text
    }

    fn command(&mut self, command: &Command, span: &Span) -> String {
        let (mut words, redirects) = match command {
            Command::Simple(simple) => (self.simple(simple, span), &simple.redirects),
            Command::Compound(compound, redirects) => {
                (vec![self.compound(compound, span)], redirects)
            }
        };

        for redirect in redirects {
            words.push(match redirect {
                Redirect::Read(file) => format!("< {}", self.word(file, span)),
                Redirect::Write {
                    stream,
                    append,
                    file,
                } => {
                    format!(
                        "{}{} {}",
                        if *stream == Stream::Err { "2" } else { "" },
                        if *append { ">>" } else { ">" },
                        self.word(file, span)
                    )
                }
                Redirect::Merge(Stream::Err) => "2>&1".to_owned(),
                Redirect::Merge(Stream::Out) => ">&2".to_owned(),
            });
        }
        words.join(" ")
    }

    fn compound(&mut self, compound: &Compound, span: &Span) -> String {
        match compound {
            Compound::If {
                branches,
                otherwise,
            } => {
                let mut text = String::new();
                for (condition, body) in branches {
                    let word = if text.is_empty() { "if" } else { "elif" };
                    text += &format!(
                        "{word} {}; then {}; ",
                        self.script(condition, span),
                        self.script(body, span)
                    );
                }

                if let Some(body) = otherwise {
                    text += &format!("else {}; ", self.script(body, span));
                }
                text + "fi"
            }
            Compound::For { name, words, body } => {
                format!(
                    "for {name} in {}; do {}; done",
                    self.arguments(words, span).join(" "),
                    self.script(body, span)
                )
            }
            Compound::Subshell(body) => format!("( {} )", self.script(body, span)),
            Compound::Group(body) => format!("{{ {}; }}", self.script(body, span)),
        }
    }

    fn simple(&mut self, command: &SimpleCommand, span: &Span) -> Vec<String> {
        let mut words: Vec<String> = command
            .assignments
            .iter()
            .map(|(name, value)| format!("{name}={}", self.word(value, span)))
            .collect();
        words.extend(self.arguments(&command.words, span));
        words
    }

    fn arguments(&mut self, written: &[Word], span: &Span) -> Vec<String> {
        let mut words = Vec::new();
        for word in written {
            match word.sole_expression() {
                Some(expr) => match self.words(expr, span) {
                    Some(texts) => words.extend(texts.iter().map(|text| quote(text))),
                    None => words.push(format!("{expr:?}")),
                },
                None => words.push(self.word(word, span)),
            }
        }
        words
    }

    fn word(&mut self, word: &Word, span: &Span) -> String {
        let mut text = String::new();
        for (index, part) in word.0.iter().enumerate() {
            if let Part::Variable {
                name,
                default: None,
                ..
            } = part
                && self.scope.environment.pending.contains(name)
            {
                self.errors.push(EvalError::pending(
                    span,
                    name,
                    "needs a capture that is missing",
                ));
            }
            text += &match part {
                Part::Bare(bare) => bare.clone(),
                Part::Quoted(quoted) if quoted.is_empty() => continue,
                Part::Quoted(quoted) => quote(quoted),
                Part::Home => "~".to_owned(),
                Part::Variable {
                    name,
                    default: Some(default),
                    ..
                } => {
                    format!("${{{name}:-{}}}", self.word(default, span))
                }
                Part::Variable {
                    name,
                    default: None,
                    ..
                } if index + 1 == word.0.len() => format!("${name}"),
                Part::Variable {
                    name,
                    default: None,
                    ..
                } => format!("${{{name}}}"),
                Part::Output {
                    script,
                    is_quoted: false,
                } => format!("$({})", self.script(script, span)),
                Part::Output {
                    script,
                    is_quoted: true,
                } => format!("\"$({})\"", self.script(script, span)),
                Part::Expr(expr) => match self.expr(expr, span) {
                    Some(value) if value.is_empty() => continue,
                    Some(value) => quote(&value),
                    None => format!("{expr:?}"),
                },
            };
        }

        if text.is_empty() { quote("") } else { text }
    }
}
