//! The built-in `test`.

use std::ffi::OsStr;

use gates_config::eval::Argument;
use gates_config::syntax::builtin::Builtin;
use gates_host::process::lookup;

use super::args::{BuiltinArgs, starts_with_flag};
use super::error::Refusal;
use super::{Shell, ShellError};

impl Shell<'_> {
    pub(super) fn test(
        &self,
        builtin: Builtin,
        arguments: &[Argument],
        args: &BuiltinArgs,
    ) -> Result<(), ShellError> {
        let mut words = args.operands.as_slice();
        let is_negated = starts_with_flag(arguments, "!");
        if is_negated {
            words = &words[1..];
        }
        if builtin == Builtin::Bracket
            && let Some((_closing_bracket, inside)) = words.split_last()
        {
            words = inside;
        }

        let holds = match words {
            [] => Some(false),
            [text] => Some(!text.is_empty()),
            [operator, operand] => self.unary_test(operator, operand),
            [left, operator, right] => binary_test(left, operator, right),
            _ => None,
        };

        match holds {
            Some(holds) if holds != is_negated => Ok(()),
            Some(_) => Err(ShellError::exit_code(1)),
            None => Err(Refusal::TestWords(words.join(OsStr::new(" "))).into()),
        }
    }

    /// `None` for an unknown operator.
    fn unary_test(&self, operator: &OsStr, operand: &OsStr) -> Option<bool> {
        let path = self.dir().join(operand);
        let holds = match operator.to_str()? {
            "-z" => return Some(operand.is_empty()),
            "-n" => return Some(!operand.is_empty()),
            "-e" => path.exists(),
            "-f" => path.is_file(),
            "-d" => path.is_dir(),
            "-L" | "-h" => path.is_symlink(),
            "-s" => path
                .metadata()
                .is_ok_and(|meta| meta.is_dir() || meta.len() > 0),
            "-x" => path.is_dir() || lookup::program(&path, self.dir(), &self.env).is_some(),
            _ => return None,
        };

        // An empty name would mean the current folder. A name that only Windows would find counts
        // as missing there too.
        Some(holds && !operand.is_empty() && self.check_case(operand).is_ok())
    }
}

/// `None` for an unknown operator, or for one that compares numbers and is given other text.
fn binary_test(left: &OsStr, operator: &OsStr, right: &OsStr) -> Option<bool> {
    Some(match operator.to_str()? {
        "=" | "==" => left == right,
        "!=" => left != right,
        "-eq" => number(left)? == number(right)?,
        "-ne" => number(left)? != number(right)?,
        "-lt" => number(left)? < number(right)?,
        "-le" => number(left)? <= number(right)?,
        "-gt" => number(left)? > number(right)?,
        "-ge" => number(left)? >= number(right)?,
        _ => return None,
    })
}

fn number(text: &OsStr) -> Option<i64> {
    text.to_str()?.trim().parse().ok()
}
