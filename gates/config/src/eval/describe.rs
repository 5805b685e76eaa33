//! A step as people read it: with the values that are known, and with secrets by name.

use super::convert::texts_of;
use super::error::EvalError;
use super::evaluation::Evaluation;
use super::scope::Scope;
use crate::model::{Action, ByOs, KeyValue, Node, Shape, Span, Spanned, Step, Templated, limits};
use crate::syntax::command::{
    Command, Compound, Join, Part, Redirect, Script, SimpleCommand, Stream, Word,
};
use crate::syntax::expr::Expr;
use crate::syntax::quote;
use crate::syntax::template::Piece;

/// A step as reports show it.
pub struct Description {
    pub name: Option<String>,
    pub command: String,
    /// Why some templates had no value. Those stand in the text as they were written.
    pub errors: Vec<EvalError>,
}

struct CommandWriter<'a> {
    scope: &'a Scope,
    errors: Vec<EvalError>,
    /// The size of the values so far.
    bytes: usize,
}

impl Scope {
    /// Describes a step. `self` is the scope inside the step.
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
    /// The value, or else `None` with the error noted.
    fn note<T>(&mut self, result: Result<T, impl Into<EvalError>>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.errors.push(error.into());
                None
            }
        }
    }

    fn note_missing_capture(&mut self, variable: &str, span: &Span) {
        let error = EvalError::pending(span, variable, "needs a capture that is missing");
        self.errors.push(error);
    }

    fn action(&mut self, action: &Action) -> String {
        match action {
            Action::Run(run) => match self.note(run.require(self.scope.facts().os)) {
                Some(script) => self.script(script, &script.span),
                None => "run".to_owned(),
            },
            Action::Script { text, shell } => self.shell_script(text, shell),
            _ => {
                let mut text = action.key().to_owned();
                for KeyValue { name, value, shape } in action.keys().values() {
                    text += &format!(" {name} {}", self.templated(value, shape).join(", "));
                }

                text
            }
        }
    }

    /// A `script` step, by its shell and its first line.
    fn shell_script(&mut self, text: &ByOs<Spanned<String>>, shell: &Templated) -> String {
        // A script may read any variable.
        if let Some(variable) = self.scope.environment.pending.first() {
            self.note_missing_capture(variable, &text.span);
        }

        let text = self.note(text.require(self.scope.facts().os));
        let shell = self.templated(shell, Shape::Texts).join(" ");

        let lines = text.into_iter().flat_map(|text| text.lines());
        let mut lines = lines.map(str::trim).filter(|line| !line.is_empty());
        match (lines.next(), lines.next()) {
            (Some(first), Some(_)) => format!("{shell}: {first} ..."),
            (Some(only), None) => format!("{shell}: {only}"),
            (None, _) => format!("{shell}: "),
        }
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
                let mut text = String::new();
                for piece in &template.0 {
                    match piece {
                        Piece::Text(written) => text += written,
                        Piece::Expr(expr) => {
                            text += &self
                                .expr(expr, &value.span)
                                .unwrap_or_else(|| expr.to_string())
                        }
                    }
                }
                vec![text]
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
        if self.bytes > limits::COMMAND_BYTES {
            self.errors.push(EvalError::too_large(span));
            return None;
        }

        Some(text)
    }

    fn script(&mut self, script: &Script, span: &Span) -> String {
        let mut text = String::new();
        for (join, pipeline) in script.pipelines() {
            text += match join {
                Join::Then if text.is_empty() => "",
                Join::Then => "; ",
                Join::And => " && ",
                Join::Or => " || ",
            };
            if pipeline.negated {
                text += "! ";
            }

            let stages = pipeline
                .stages
                .iter()
                .map(|stage| self.command(stage, span));
            text += &Vec::from_iter(stages).join(" | ");
        }

        text
    }

    fn command(&mut self, command: &Command, span: &Span) -> String {
        let mut words = match command {
            Command::Simple(simple) => self.simple(simple, span),
            Command::Compound(compound, _) => vec![self.compound(compound, span)],
        };

        for redirect in command.redirects() {
            words.push(self.redirect(redirect, span));
        }
        words.join(" ")
    }

    fn redirect(&mut self, redirect: &Redirect, span: &Span) -> String {
        match redirect {
            Redirect::Read(file) => format!("< {}", self.word(file, span)),
            Redirect::Write {
                stream,
                append,
                file,
            } => {
                let descriptor = if *stream == Stream::Err { "2" } else { "" };
                let operator = if *append { ">>" } else { ">" };
                format!("{descriptor}{operator} {}", self.word(file, span))
            }
            Redirect::Merge(Stream::Err) => "2>&1".to_owned(),
            Redirect::Merge(Stream::Out) => ">&2".to_owned(),
        }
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
                    None => words.push(expr.to_string()),
                },
                None => words.push(self.word(word, span)),
            }
        }

        words
    }

    fn word(&mut self, word: &Word, span: &Span) -> String {
        let mut text = String::new();
        for (index, part) in word.0.iter().enumerate() {
            let is_last = index + 1 == word.0.len();
            text += &self.part(part, is_last, span);
        }

        if text.is_empty() { quote("") } else { text }
    }

    fn part(&mut self, part: &Part, is_last: bool, span: &Span) -> String {
        match part {
            Part::Bare(bare) => bare.clone(),
            Part::Quoted(text) => quote_part(text),
            Part::Home => "~".to_owned(),
            Part::Variable { name, default, .. } => {
                if let Some(default) = default {
                    return format!("${{{name}:-{}}}", self.word(default, span));
                }
                if self.scope.environment.pending.contains(name) {
                    self.note_missing_capture(name, span);
                }

                // Braces keep the name apart from what follows it.
                if is_last {
                    format!("${name}")
                } else {
                    format!("${{{name}}}")
                }
            }
            Part::Output { script, is_quoted } => {
                let output = format!("$({})", self.script(script, span));
                if *is_quoted {
                    format!("\"{output}\"")
                } else {
                    output
                }
            }
            Part::Expr { expr, .. } => match self.expr(expr, span) {
                Some(value) => quote_part(&value),
                None => expr.to_string(),
            },
        }
    }
}

/// An empty part of a word needs no quotes of its own.
fn quote_part(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        quote(text)
    }
}
