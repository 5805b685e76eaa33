//! `if`, `for`, `( )` and `{ }`.

use std::sync::Arc;

use super::{Shell, ShellError, Streams, exit_as_status};
use crate::step::Failure;
use gates_config::eval::{Argument, EmptyValue};
use gates_config::syntax::command::{Compound, Part, Redirect, Script, Word};

impl Shell<'_> {
    pub(super) fn compound(
        &mut self,
        compound: &Compound,
        redirects: &[Redirect],
        mut io: Streams,
    ) -> Result<(), ShellError> {
        let mut for_container = Vec::new();
        for redirect in redirects {
            match &self.context.scope.environment.container {
                Some(container) => {
                    for_container.extend(self.redirect_block_in(container, redirect, &mut io)?)
                }
                None => self
                    .redirect(redirect, &mut io)
                    .map_err(ShellError::inconclusive)?,
            }
        }

        let outer_streams = std::mem::replace(&mut self.streams, Arc::new(io));
        let result = match compound {
            Compound::If {
                branches,
                otherwise,
            } => self.branch(branches, otherwise.as_ref()),
            Compound::For { name, words, body } => self.for_loop(name, words, body),
            Compound::Subshell(body) => exit_as_status(self.clone().script(body)),
            Compound::Group(body) => self.script(body),
        };

        self.streams = outer_streams;
        for output in for_container {
            self.deliver(output)?;
        }
        result
    }

    fn branch(
        &mut self,
        branches: &[(Script, Script)],
        otherwise: Option<&Script>,
    ) -> Result<(), ShellError> {
        for (condition, body) in branches {
            match self.script(condition) {
                Ok(()) => return self.script(body),
                Err(error) if error.means_no() => {}
                Err(other) => return Err(other),
            }
        }
        otherwise.map_or(Ok(()), |body| self.script(body))
    }

    fn for_loop(&mut self, name: &str, words: &[Word], body: &Script) -> Result<(), ShellError> {
        let was_over_home = self.is_in_loop_over_home;
        let mut items = Vec::new();
        for (word, arguments) in words
            .iter()
            .zip(self.expand_each(words).map_err(ShellError::inconclusive)?)
        {
            for argument in arguments {
                self.is_in_loop_over_home |= self.is_all_of_home(&argument);
                items.extend(
                    self.items_of(word, &argument)?
                        .into_iter()
                        .map(|item| (item, argument.empty_value.clone())),
                );
            }
        }

        let result = self.repeat(name, items, body);
        self.is_in_loop_over_home = was_over_home;
        result
    }

    fn repeat(
        &mut self,
        name: &str,
        items: Vec<(String, Option<EmptyValue>)>,
        body: &Script,
    ) -> Result<(), ShellError> {
        for (item, empty_value) in items {
            self.scope.environment.note_empty_value(name, empty_value);
            self.assign(name, &item, self.env.get(name).is_some());
            self.script(body)?;
        }
        Ok(())
    }

    fn items_of(&self, word: &Word, argument: &Argument) -> Result<Vec<String>, ShellError> {
        let text = argument.text();
        if let [
            Part::Output {
                is_quoted: false, ..
            },
        ] = word.0[..]
        {
            return Ok(text
                .lines()
                .filter(|line| !line.is_empty())
                .map(str::to_owned)
                .collect());
        }

        if text.split_whitespace().count() > 1 {
            self.warn_of_unsplit(word, "several words");
        }
        if let Some(container) = &self.context.scope.environment.container {
            return self.glob_in(container, argument);
        }
        let refuse = |name: std::ffi::OsString| {
            Failure::Error(format!("the name {} is not Unicode", name.display())).into()
        };

        self.glob(argument)?
            .into_iter()
            .map(|name| name.into_string().map_err(refuse))
            .collect()
    }
}
