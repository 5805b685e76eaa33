//! Runs `if`, `for`, `( )` and `{ }`.

use std::sync::Arc;

use gates_config::eval::{Argument, EmptyValue};
use gates_config::syntax::command::{Compound, Redirect, Script, Word};

use super::container::BlockOutput;
use super::error::Refusal;
use super::words::UsedBy;
use super::{Shell, ShellError, Streams, exit_as_status};
use crate::executor::Executor;

/// One value of a `for` loop's variable.
struct LoopItem {
    text: String,
    /// The value that came out empty in the word that gave this item.
    empty_value: Option<EmptyValue>,
}

impl<'a> Shell<'a> {
    pub(super) fn compound(
        &mut self,
        compound: &Compound,
        redirects: &[Redirect],
        mut io: Streams,
    ) -> Result<(), ShellError> {
        let mut spooled = Vec::new();
        for redirect in redirects {
            let output = self.redirect_block(redirect, &mut io);
            spooled.extend(output.map_err(ShellError::inconclusive)?);
        }

        let outer_streams = std::mem::replace(&mut self.streams, Arc::new(io));
        let result = match compound {
            Compound::If {
                branches,
                otherwise,
            } => self.if_branches(branches, otherwise.as_ref()),
            Compound::For { name, words, body } => self.for_loop(name, words, body),
            Compound::Subshell(body) => exit_as_status(self.clone().script(body)),
            Compound::Group(body) => self.script(body),
        };
        self.streams = outer_streams;

        for output in spooled {
            self.deliver(output).map_err(ShellError::inconclusive)?;
        }
        result
    }

    /// Applies one redirect of a block. Any output that this returns goes to `deliver` after the
    /// block.
    fn redirect_block(
        &self,
        redirect: &Redirect,
        io: &mut Streams,
    ) -> Result<Option<BlockOutput<'a>>, ShellError> {
        if let Executor::Container(container) = self.executor {
            return self.redirect_block_in_container(container, redirect, io);
        }

        self.redirect(redirect, io)?;
        Ok(None)
    }

    fn if_branches(
        &mut self,
        branches: &[(Script, Script)],
        otherwise: Option<&Script>,
    ) -> Result<(), ShellError> {
        for (condition, body) in branches {
            if self.holds(condition)? {
                return self.script(body);
            }
        }

        match otherwise {
            Some(body) => self.script(body),
            None => Ok(()),
        }
    }

    fn for_loop(&mut self, name: &str, words: &[Word], body: &Script) -> Result<(), ShellError> {
        let was_over_home = self.is_in_loop_over_home;
        let by_word = self
            .expand_each(words, UsedBy::Loop)
            .map_err(ShellError::inconclusive)?;

        let mut items = Vec::new();
        for argument in by_word.concat() {
            self.is_in_loop_over_home |= self.is_all_of_home(&argument);

            let names = self.glob_names(&argument);
            for text in names.map_err(ShellError::inconclusive)? {
                let empty_value = argument.empty_value.clone();
                items.push(LoopItem { text, empty_value });
            }
        }

        let result = self.run_for_each(name, items, body);
        self.is_in_loop_over_home = was_over_home;
        result
    }

    /// The names that a word stands for, where the step's commands run.
    fn glob_names(&self, argument: &Argument) -> Result<Vec<String>, ShellError> {
        if let Executor::Container(container) = self.executor {
            return self.glob_in_container(container, argument);
        }

        let mut names = Vec::new();
        for name in self.glob(argument)? {
            names.push(name.into_string().map_err(Refusal::NameNotUnicode)?);
        }
        Ok(names)
    }

    fn run_for_each(
        &mut self,
        name: &str,
        items: Vec<LoopItem>,
        body: &Script,
    ) -> Result<(), ShellError> {
        for LoopItem { text, empty_value } in items {
            self.assign(name, &text, empty_value);
            self.script(body)?;
        }
        Ok(())
    }
}
