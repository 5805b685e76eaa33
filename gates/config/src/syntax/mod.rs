//! Templates and the portable language, parsed. Nothing here knows a value or touches the machine.

pub mod builtin;
pub mod command;
mod compound;
mod cursor;
pub mod expr;
mod parse;
pub mod template;
#[cfg(test)]
mod tests;
mod word;

/// A mistake in a template or a command.
#[derive(Clone, Debug, PartialEq)]
pub struct SyntaxError {
    /// The byte at which it starts.
    pub at: usize,
    pub message: String,
    pub hint: String,
}

impl SyntaxError {
    fn new(at: usize, message: impl Into<String>, hint: impl Into<String>) -> SyntaxError {
        SyntaxError {
            at,
            message: message.into(),
            hint: hint.into(),
        }
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_identifier_char)
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The candidate that `wrong` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    wrong: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let fold = |text: &str| {
        text.to_lowercase()
            .replace('_', "-")
            .chars()
            .take(100)
            .collect::<String>()
    };

    let wrong = fold(wrong);
    let distances = candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&wrong, &fold(name)), name));
    distances
        .filter(|(distance, _)| *distance <= wrong.len().div_ceil(3))
        .min()
        .map(|(_, name)| name)
}

/// "did you mean ...?", or else the list to choose from.
pub fn suggest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match closest(wrong, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "none is defined".to_owned(),
        None => format!(
            "choose from: {}",
            candidates[..candidates.len().min(40)].join(", ")
        ),
    }
}

/// Quotes text so that a POSIX shell, and the portable language, reads it as one word.
pub fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=%@:,./".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
