//! Writing text so that it parses back as one word.

/// Quotes text so that a POSIX shell, and the portable language, reads it as one word.
pub fn quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(needs_no_quotes) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn needs_no_quotes(c: char) -> bool {
    c.is_alphanumeric() || "_-+=%@:,./".contains(c)
}
