//! Rewriting what Python's YAML parsers accept, though YAML 1.2 and our parser do not.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, Parser, ScanError};

/// The text in a form that our parser takes, and that means what it means to Python. An error that
/// Python reports too stays in it.
pub(crate) fn repaired(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    while let Some(error) = first_error(&text)
        && let Some(better) = repair(&text, &error)
    {
        text = Cow::Owned(better);
    }
    text
}

fn first_error(text: &str) -> Option<ScanError> {
    Parser::new_from_str(text).find_map(Result::err)
}

/// The text with the place of one error rewritten. `None` if Python refuses that place too.
fn repair(text: &str, error: &ScanError) -> Option<String> {
    let offset = error.marker().byte_offset()?;
    let (before, rest) = text.split_at_checked(offset)?;
    let line_start = match before.rfind('\n') {
        Some(line_end) => line_end + 1,
        None => 0,
    };

    match error.kind() {
        // `"x"# note`
        ErrorKind::CommentNotSeparated if rest.starts_with('#') && !before.ends_with(' ') => {
            Some(format!("{before} {rest}"))
        }
        // `[--output, -]`
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            let after_dash = rest.strip_prefix('-')?;
            Some(format!("{before}'-'{after_dash}"))
        }
        // A `%YAML` line needs no `...` before it.
        ErrorKind::MissingDocumentEndBeforeDirective
            if offset == line_start && !before.ends_with("...\n") =>
        {
            Some(format!("{before}...\n{rest}"))
        }
        // Between brackets, a line may be indented with tabs.
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInPlainScalar
            if ends_in_brackets(before) =>
        {
            without_next_tab_indent(text, line_start)
        }
        _ => None,
    }
}

/// Whether a `[` or a `{` is still open at the end of this part of a text.
fn ends_in_brackets(start_of_text: &str) -> bool {
    match first_error(start_of_text) {
        Some(error) => matches!(error.kind(), ErrorKind::UnclosedFlowCollection { .. }),
        None => false,
    }
}

/// The text without the first indent that holds a tab, from the line at `line_start` on.
fn without_next_tab_indent(text: &str, mut line_start: usize) -> Option<String> {
    for line in text[line_start..].split_inclusive('\n') {
        let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
        if line[..indent].contains('\t') {
            let before = &text[..line_start];
            let after = &text[line_start + indent..];
            return Some(format!("{before}{after}"));
        }
        line_start += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_python_reads_keeps_its_meaning() {
        for (text, value) in [
            (
                "é: [-, --output, -]",
                json!({ "é": ["-", "--output", "-"] }),
            ),
            (
                "a: {b: -}\nc: \"x\"# note\nd: [1]#\n",
                json!({ "a": { "b": "-" }, "c": "x", "d": [1] }),
            ),
            (
                "a:\n  b: [\n\t1,\n \t2\n\t]\n",
                json!({ "a": { "b": [1, 2] } }),
            ),
        ] {
            assert_eq!(
                serde_saphyr::from_str::<Value>(&repaired(text)).unwrap(),
                value
            );
        }
    }

    #[test]
    fn other_errors_stay() {
        for text in ["a:\n\tb: 1\n", "a: [1\n", "a: b: c\n"] {
            assert!(first_error(&repaired(text)).is_some(), "{text}");
        }
    }
}
