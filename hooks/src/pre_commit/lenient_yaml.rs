//! What Python's YAML parsers accept, though YAML 1.2 and our parser do not.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, Parser, ScanError};

/// The text with the place of one such error rewritten, so that it means the same. `None` for any other error.
fn repair(text: &str, error: &ScanError) -> Option<String> {
    let at = error.marker().byte_offset()?;
    let (before, rest) = text.split_at_checked(at)?;
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    match error.kind() {
        // `"x"# note`
        ErrorKind::CommentNotSeparated if rest.starts_with('#') && !before.ends_with(' ') => {
            Some(format!("{before} {rest}"))
        }
        // `[--output, -]`
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            Some(format!("{before}'-'{}", rest.strip_prefix('-')?))
        }
        // A `%YAML` line needs no `...` before it.
        ErrorKind::MissingDocumentEndBeforeDirective
            if at == line_start && !before.ends_with("...\n") =>
        {
            Some(format!("{before}...\n{rest}"))
        }
        // Between brackets, a line may be indented with tabs.
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInPlainScalar
            if is_in_brackets(before) =>
        {
            let mut start = line_start;
            for line in text[line_start..].split_inclusive('\n') {
                let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
                if line[..indent].contains('\t') {
                    return Some(format!("{}{}", &text[..start], &text[start + indent..]));
                }
                start += line.len();
            }
            None
        }
        _ => None,
    }
}

fn first_error(text: &str) -> Option<ScanError> {
    Parser::new_from_str(text).find_map(Result::err)
}

fn is_in_brackets(start_of_text: &str) -> bool {
    first_error(start_of_text)
        .is_some_and(|error| matches!(error.kind(), ErrorKind::UnclosedFlowCollection { .. }))
}

/// The text with every such place rewritten.
pub fn repaired(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    while let Some(better) = first_error(&text).and_then(|error| repair(&text, &error)) {
        text = Cow::Owned(better);
    }
    text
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
