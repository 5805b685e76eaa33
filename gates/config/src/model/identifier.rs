//! The rule for names that templates refer to.

use super::{Problem, Spanned};
use crate::syntax;

pub(super) fn check_identifier(name: &Spanned<String>, kind: &str) -> Result<(), Problem> {
    match name.as_str() {
        text if syntax::is_identifier(text) => Ok(()),
        text if text.contains('-') => {
            let message =
                format!("a {kind}'s name cannot have a hyphen, because a template would subtract");
            Err(Problem::new(
                &name.span,
                message,
                format!("write `{}`", text.replace('-', "_")),
            ))
        }
        text => Err(Problem::new(
            &name.span,
            format!("`{text}` cannot name a {kind}"),
            "use ASCII letters, digits and `_`, and no digit first",
        )),
    }
}
