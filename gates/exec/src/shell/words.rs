//! Turning written words into arguments, which may mean running the commands of a `$(...)`.

use std::fmt;
use std::sync::{Arc, Mutex};

use gates_config::eval::{Argument, EmptyValue};
use gates_config::limits;
use gates_config::syntax::command::{Part, Script, Word};
use gates_host::lock;
use gates_host::process::OutputPipe;

use super::error::Refusal;
use super::{Shell, ShellError, Streams, exit_as_status};
use crate::step::captured_text;

/// What an unquoted value holds that make or sh would have split.
#[derive(Clone, Copy)]
pub(super) enum Unsplit {
    Flags,
    Words,
}

impl fmt::Display for Unsplit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Unsplit::Flags => "several flags",
            Unsplit::Words => "several words",
        })
    }
}

impl Shell<'_> {
    /// Exactly one argument, as a redirect or an assignment needs.
    pub(super) fn expand_one(&self, word: &Word) -> Result<Argument, ShellError> {
        let mut empty_value = None;
        let known = self.with_outputs(word, &mut empty_value)?;
        let argument = self.scope.expand_one(&known, &self.variables, self.span)?;

        Ok(Argument {
            written: word.literal().is_some(),
            empty_value: argument.empty_value.or(empty_value),
            ..argument
        })
    }

    /// The arguments of each word: one, or for a list alone in it, one for each item.
    pub(super) fn expand_each(&self, words: &[Word]) -> Result<Vec<Vec<Argument>>, ShellError> {
        let mut by_word = Vec::new();
        let mut bytes = 0;

        for word in words {
            let arguments = match word.sole_expression() {
                Some(_) => self.scope.expand(word, &self.variables, self.span)?,
                None => vec![self.expand_one(word)?],
            };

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

    /// In make or sh, `$CFLAGS` would be split. A compiler takes the one word `-Iinclude -DNDEBUG`
    /// for a folder, and says nothing.
    pub(super) fn warn_of_flags_in_one_word(&self, words: &[Word], by_word: &[Vec<Argument>]) {
        for (word, arguments) in words.iter().zip(by_word) {
            if let Some(argument) = arguments.first()
                && holds_several_flags(&argument.text())
            {
                self.warn_of_unsplit(word, Unsplit::Flags);
            }
        }
    }

    /// Warns once, if the word is just a variable or a `$(...)`, and has no quotes.
    pub(super) fn warn_of_unsplit(&self, word: &Word, content: Unsplit) {
        let [part] = word.0.as_slice() else {
            return;
        };

        let (written, fix) = match part {
            Part::Variable {
                name,
                is_quoted: false,
                ..
            } => (format!("${name}"), self.how_to_split_variable(name)),
            Part::Output {
                is_quoted: false, ..
            } => {
                let fix =
                    "`capture` it in an earlier step, and write {{ captured.ID | shellwords }}";
                ("$(...)".to_owned(), fix.to_owned())
            }
            _ => return,
        };

        let place = self.scope.config.files.place(self.span);
        let warning = format!(
            "{place}: {written} holds {content}, and stays one argument; to split it, {fix}"
        );
        if lock(self.warnings).insert(warning.clone()) {
            self.context.events.warn(warning);
        }
    }

    fn how_to_split_variable(&self, name: &str) -> String {
        // A template cannot see a variable that the step itself has assigned.
        if self.scope.environment.assigned.contains(name) {
            "make it a var, and write {{ vars.NAME | shellwords }}".to_owned()
        } else {
            format!("write {{{{ env.{name} | shellwords }}}}")
        }
    }
}

fn holds_several_flags(text: &str) -> bool {
    text.split_whitespace().count() > 1 && text.split_whitespace().any(|word| word.starts_with('-'))
}
