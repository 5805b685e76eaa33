//! Splitting a hook's `entry` as Python's `shlex.split` does. Unlike a shell it knows no comments, and between
//! double quotes a backslash escapes only a quote or itself.

/// `None` if a quote is not closed, or a backslash comes last.
pub fn split(entry: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut chars = entry.chars();
    while let Some(c) = chars.next() {
        if quote.is_none() && matches!(c, ' ' | '\t' | '\r' | '\n') {
            words.extend(word.take());
            continue;
        }

        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.push(chars.next()?),
            (Some('"'), '\\') => match chars.next()? {
                escaped @ ('"' | '\\') => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            _ => word.push(c),
        }
    }

    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn words_are_pythons() {
        assert_eq!(
            split("grep -q #pragma\n").unwrap(),
            ["grep", "-q", "#pragma"]
        );
        assert_eq!(
            split(r#"a "\$Id \" \\" '\' '' b\ c"d""#).unwrap(),
            ["a", r#"\$Id " \"#, "\\", "", "b cd"]
        );
        assert_eq!(split("a\\\nb").unwrap(), ["a\nb"]);
        assert_eq!([split("'a"), split("a\\")], [None, None]);
    }
}
