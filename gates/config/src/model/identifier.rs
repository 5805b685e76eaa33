//! The rules for names that a config makes up.

use super::{Problem, Spanned};
use crate::syntax;

/// Checks a name that templates refer to. `kind` says what it names.
pub(super) fn check_identifier(name: &Spanned<String>, kind: &str) -> Result<(), Problem> {
    if syntax::is_identifier(name) {
        return Ok(());
    }

    if name.contains('-') {
        let message =
            format!("a {kind}'s name cannot have a hyphen, because a template would subtract");
        let hint = format!("write `{}`", name.replace('-', "_"));
        return Err(Problem::new(&name.span, message, hint));
    }

    let message = format!("`{}` cannot name a {kind}", name.value);
    let hint = "use ASCII letters, digits and `_`, and no digit first";
    Err(Problem::new(&name.span, message, hint))
}

/// Whether a name has only letters, digits, `-` and `_`.
pub(super) fn is_plain_file_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
