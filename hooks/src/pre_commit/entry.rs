//! Splitting a hook's `entry` as Python's `shlex.split` does.
//!
//! Unlike a shell, that function knows no comments, and between double quotes a backslash escapes
//! only a quote or itself.

/// The words of an entry. `None` if a quote is not closed, or a backslash comes last.
pub(crate) fn split(entry: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut current_word: Option<String> = None;
    let mut open_quote = None;

    let mut chars = entry.chars();
    while let Some(c) = chars.next() {
        if open_quote.is_none() && matches!(c, ' ' | '\t' | '\r' | '\n') {
            words.extend(current_word.take());
            continue;
        }

        // A quote starts a word too, so `''` is an empty word.
        let word = current_word.get_or_insert_default();
        match (open_quote, c) {
            (None, '\'' | '"') => open_quote = Some(c),
            (Some(quote), _) if c == quote => open_quote = None,
            (None, '\\') => word.push(chars.next()?),
            (Some('"'), '\\') => match chars.next()? {
                escaped @ ('"' | '\\') => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            _ => word.push(c),
        }
    }

    if open_quote.is_some() {
        return None;
    }

    words.extend(current_word);
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn words_are_split_as_in_python() {
        assert_eq!(
            split("grep -q #pragma\n").unwrap(),
            ["grep", "-q", "#pragma"]
        );
        assert_eq!(
            split(r#"a "\$Id \" \\" '\' '' b\ c"d""#).unwrap(),
            ["a", r#"\$Id " \"#, "\\", "", "b cd"]
        );
        assert_eq!(split("a\\\nb").unwrap(), ["a\nb"]);
    }

    #[test]
    fn an_unclosed_quote_or_a_last_backslash_is_refused() {
        assert_eq!(split("'a"), None);
        assert_eq!(split("a\\"), None);
    }
}
