//! Turning written words into arguments, which may mean running the commands of a `$(...)`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use gates_config::eval::{Argument, EmptyValue};
use gates_config::limits;
use gates_config::syntax::builtin::Builtin;
use gates_config::syntax::command::{Part, Script, SimpleCommand, Word};
use gates_host::glob::Pattern;
use gates_host::lock;
use gates_host::process::OutputPipe;
use tracing::debug;

use super::error::Refusal;
use super::{Shell, ShellError, Streams, exit_as_status};
use crate::step::captured_text;

/// What gets the arguments, which decides how a value with several words or lines is treated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UsedBy {
    Program,
    /// A built-in takes no value for a flag.
    Builtin,
    /// `test` and `[` go by the number of their arguments, so `[ -n $(...) ]` must always have one.
    Test,
    /// The list of a `for`.
    Loop,
}

impl UsedBy {
    pub(super) fn of(command: &SimpleCommand) -> UsedBy {
        let name = command.words.first().and_then(Word::literal);
        match name.and_then(|name| Builtin::named(&name)) {
            _ if command.is_never_builtin => UsedBy::Program,
            Some(Builtin::Test | Builtin::Bracket) => UsedBy::Test,
            Some(_) => UsedBy::Builtin,
            None => UsedBy::Program,
        }
    }
}

impl Shell<'_> {
    /// Exactly one argument, as a redirect or an assignment needs.
    pub(super) fn expand_one(&self, word: &Word) -> Result<Argument, ShellError> {
        let mut empty_value = None;
        let known = self.with_outputs(word, &mut empty_value)?;
        self.argument_of(word, &known, empty_value)
    }

    /// `known` and `empty_value` are what `with_outputs` has made of the word.
    fn argument_of(
        &self,
        word: &Word,
        known: &Word,
        empty_value: Option<EmptyValue>,
    ) -> Result<Argument, ShellError> {
        let argument = self.scope.expand_one(known, &self.variables, self.span)?;

        Ok(Argument {
            written: word.literal().is_some(),
            empty_value: argument.empty_value.or(empty_value),
            ..argument
        })
    }

    /// One argument. A list that is alone in the word gives one for each item, and an unquoted
    /// `$(...)` one for each line.
    fn expand(&self, word: &Word, used_by: UsedBy) -> Result<Vec<Argument>, ShellError> {
        let mut empty_value = None;
        let known = self.with_outputs(word, &mut empty_value)?;
        let arguments = match word.sole_expression() {
            Some(_) => self.scope.expand(word, &self.variables, self.span)?,
            None => vec![self.argument_of(word, &known, empty_value)?],
        };

        if word.is_unquoted_output() && used_by != UsedBy::Test {
            let lines = lines_of(&arguments[0]);
            self.refuse_unsplit_lines(&lines, used_by)?;
            return Ok(lines);
        }

        if let [only] = &arguments[..]
            && only.text().contains(char::is_whitespace)
        {
            self.refuse_unsplit_values(word, &known, used_by)?;
        }
        Ok(arguments)
    }

    /// The arguments of each word.
    pub(super) fn expand_each(
        &self,
        words: &[Word],
        used_by: UsedBy,
    ) -> Result<Vec<Vec<Argument>>, ShellError> {
        let mut by_word = Vec::new();
        let mut bytes = 0;

        for word in words {
            let arguments = self.expand(word, used_by)?;

            for argument in &arguments {
                let text = argument.text();
                bytes += text.len() + 1;
                if bytes > limits::COMMAND_BYTES {
                    return Err(Refusal::CommandTooLong.into());
                }

                if let Some(value) = &argument.empty_value {
                    lock(self.args_with_empty_value).push((text, value.clone()));
                }
            }

            by_word.push(arguments);
        }
        Ok(by_word)
    }

    /// Expands wildcards on the host. As in sh, a pattern that matches nothing stays as it is.
    pub(super) fn glob(&self, argument: &Argument) -> Result<Vec<OsString>, ShellError> {
        if argument.pattern.is_wild() {
            let expanded = argument.pattern.expand(self.dir(), self.context.cancel());
            self.context.cancel().check()?;

            match expanded {
                Ok(paths) if paths.is_empty() => {}
                Ok(paths) => return Ok(paths.into_iter().map(PathBuf::into_os_string).collect()),
                // As in sh, what cannot be read does not match.
                Err(error) => debug!("a pattern stays as it is written: {error}"),
            }
        }
        Ok(vec![argument.text().into()])
    }

    /// The word with the text of each `$(...)` in its place. The first empty value that is met
    /// goes into `empty_value`.
    fn with_outputs(
        &self,
        word: &Word,
        empty_value: &mut Option<EmptyValue>,
    ) -> Result<Word, ShellError> {
        let mut parts = Vec::new();
        for part in &word.0 {
            parts.push(match part {
                Part::Output { script, .. } => Part::Quoted(self.output_of(script, empty_value)?),
                Part::Variable {
                    name,
                    default: Some(default),
                    is_quoted,
                } if self.variables.get(name).is_none() => {
                    let default = Some(self.with_outputs(default, empty_value)?);
                    Part::Variable {
                        name: name.clone(),
                        default,
                        is_quoted: *is_quoted,
                    }
                }
                other => other.clone(),
            });
        }
        Ok(Word(parts))
    }

    /// Runs the commands of a `$(...)`, and returns what they print.
    fn output_of(
        &self,
        script: &Script,
        empty_value: &mut Option<EmptyValue>,
    ) -> Result<String, ShellError> {
        let inner_empty_values = Mutex::default();
        let bytes = self.collect_output(|streams| {
            let mut inner = Shell {
                streams: Arc::new(streams),
                args_with_empty_value: &inner_empty_values,
                ..self.clone()
            };
            exit_as_status(inner.script(script))
        })?;
        let text = captured_text(&bytes)?.trim_end_matches('\n').to_owned();

        // What a command makes of an empty value cannot be told, so all that it prints counts as
        // having one, and `rm` refuses it.
        let in_output = if text.trim().is_empty() {
            Some(EmptyValue("$(...)".to_owned()))
        } else if let Some((_, value)) = lock(&inner_empty_values).pop() {
            Some(value)
        } else {
            self.scope.environment.empty_in_dir.clone()
        };

        if empty_value.is_none() {
            *empty_value = in_output;
        }
        Ok(text)
    }

    /// Gives `work` the shell's streams with another standard output, and returns what was written
    /// there.
    pub(super) fn collect_output(
        &self,
        work: impl FnOnce(Streams) -> Result<(), ShellError>,
    ) -> Result<Vec<u8>, ShellError> {
        // One byte more than the limit shows that the output was too long.
        let output = OutputPipe::keeping(limits::VALUE_BYTES + 1)?;
        let streams = Streams {
            stdout: output.pipe.try_clone()?,
            ..self.streams.try_clone()?
        };

        work(streams)?;
        Ok(output.close())
    }
}

/// One argument for each line that is not empty.
fn lines_of(output: &Argument) -> Vec<Argument> {
    let text = output.text();
    text.lines()
        .filter(|line| !line.is_empty())
        .map(|line| Argument {
            pattern: Pattern::literal(line),
            written: false,
            empty_value: output.empty_value.clone(),
        })
        .collect()
}
