//! The built-in `test`.

use std::ffi::{OsStr, OsString};

use super::args::starts_with_flag;
use super::{Shell, ShellError};
use crate::step::Failure;
use gates_config::eval::Argument;
use gates_config::syntax::builtin::Builtin;
use gates_host::process::lookup;

impl Shell<'_> {
    pub(super) fn test(
        &self,
        builtin: Builtin,
        arguments: &[Argument],
        words: &[OsString],
    ) -> Result<(), ShellError> {
        let negated = starts_with_flag(arguments, "!");
        let words = &words[usize::from(negated)..];
        let words = &words[..words
            .len()
            .saturating_sub(usize::from(builtin == Builtin::Bracket))];
        let holds = match words {
            [] => Some(false),
            [text] => Some(!text.is_empty()),
            [operator, operand] => self.unary(operator, operand),
            [left, operator, right] => binary(left, operator, right),
            _ => None,
        };

        match holds {
            Some(holds) if holds != negated => Ok(()),
            Some(_) => Err(ShellError::exit_code(1)),
            None => Err(Failure::Error(format!(
                "test cannot evaluate `{}`",
                words.join(" ".as_ref()).display()
            ))
            .into()),
        }
    }

    fn unary(&self, operator: &OsStr, operand: &OsStr) -> Option<bool> {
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

        Some(holds && !operand.is_empty() && self.check_case(operand).is_ok())
    }
}

fn binary(left: &OsStr, operator: &OsStr, right: &OsStr) -> Option<bool> {
    let number = |text: &OsStr| text.to_str()?.trim().parse::<i64>().ok();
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
