//! The questions that `if` and `!` ask. Exit code 0 is a yes, 1 is a no, and all else fails.

use gates_config::syntax::command::Script;
use gates_host::process::Exit;

use super::{Shell, ShellError};
use crate::step::Failure;

impl Shell<'_> {
    /// Whether the condition of an `if` holds. In `a || b`, the no of `b` must not hide that `a`
    /// broke down.
    pub(super) fn holds(&mut self, condition: &Script) -> Result<bool, ShellError> {
        self.ask(|shell| {
            for line in &condition.0 {
                shell.line(line, ShellError::means_no)?;
            }
            Ok(())
        })
    }

    /// Runs the commands of a condition, and returns their answer.
    pub(super) fn ask(
        &mut self,
        commands: impl FnOnce(&mut Self) -> Result<(), ShellError>,
    ) -> Result<bool, ShellError> {
        let was_in_condition = std::mem::replace(&mut self.is_in_condition, true);
        let result = commands(self);
        self.is_in_condition = was_in_condition;

        let Err(error) = result else {
            return Ok(true);
        };
        if error.means_no() {
            return Ok(false);
        }

        if let ShellError::Failed(Failure::Exit(Exit::Code(code))) = &error {
            self.streams.print_error(format!(
                "exit code {code} is no answer to `if` or `!`, where only 1 means no; \
                 to take any failure for a no, write {{ COMMAND || false; }}"
            ));
        }
        Err(error.inconclusive())
    }
}
