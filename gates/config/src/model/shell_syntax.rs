//! Catches `~` and `$NAME` outside commands. Only a command expands them; in a path they would
//! silently name a new folder.

use super::{Problem, Templated};
use crate::syntax::leading_name;

/// Checks a path. Only names in capitals count, since `$` and `%` are legal in a file's name.
pub(super) fn check_path(path: &Templated) -> Result<(), Problem> {
    check(path, |name| {
        name.len() > 2
            && name.starts_with(|c: char| c.is_ascii_uppercase())
            && !name.contains(char::is_lowercase)
    })
}

/// Checks an `env` entry. Only the variable's own name counts, as in `PATH = "bin:$PATH"`.
/// Others may be meant for a program.
pub(super) fn check_env_value(own_name: &str, value: &Templated) -> Result<(), Problem> {
    check(value, |name| name == own_name)
}

fn check(value: &Templated, is_variable: impl Fn(&str) -> bool) -> Result<(), Problem> {
    for text in value.literal_pieces() {
        let Some(variable) = find_variable(text, &is_variable) else {
            continue;
        };

        let hint = if variable == "PATH" {
            "use the key `path`, which goes before PATH".to_owned()
        } else {
            format!("write {{{{ env.{variable} }}}}")
        };

        return Err(Problem::new(
            &value.span,
            "`~` and variables are put in only inside a command",
            hint,
        ));
    }

    Ok(())
}

fn find_variable(text: &str, is_variable: impl Fn(&str) -> bool) -> Option<&str> {
    for after_sign in text.split(['$', '%']).skip(1) {
        let name = leading_name(after_sign.trim_start_matches('{'));
        if is_variable(name) {
            return Some(name);
        }
    }

    if text.starts_with("~/") {
        Some("HOME")
    } else {
        None
    }
}
