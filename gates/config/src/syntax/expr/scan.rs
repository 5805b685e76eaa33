//! What the text of an expression shows without being parsed. Its string literals never count.

use std::iter;

/// Where the `}}` is that closes a template whose body starts the text.
pub(super) fn find_closing_braces(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    for (offset, byte) in without_strings(text).bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            b'}' if text[offset..].starts_with("}}") => return Some(offset),
            _ => {}
        }
    }
    None
}

pub(super) fn closes_unopened_bracket(source: &str) -> bool {
    let mut depth = 0;
    for c in without_strings(source).chars() {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth == 0 => return true,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// Whether the source has `&&`, `||` or `!`, which Jinja spells as words.
pub(super) fn has_c_operator(source: &str) -> bool {
    let code = without_strings(source);
    code.contains("&&") || code.contains("||") || code.replace("!=", "").contains('!')
}

/// The source with all that is inside brackets and strings blanked, byte for byte.
pub(super) fn top_level(source: &str) -> String {
    let mut top = String::new();
    let mut depth = 0usize;
    for c in without_strings(source).chars() {
        if ")]}".contains(c) {
            depth = depth.saturating_sub(1);
        }

        if depth == 0 {
            top.push(c);
        } else {
            top.extend(iter::repeat_n(' ', c.len_utf8()));
        }

        if "([{".contains(c) {
            depth += 1;
        }
    }
    top
}

/// The source with the content of its string literals blanked, byte for byte.
fn without_strings(source: &str) -> String {
    let mut code = String::with_capacity(source.len());
    let mut quote = None;
    let mut escaped = false;

    for c in source.chars() {
        match quote {
            None => {
                quote = matches!(c, '\'' | '"').then_some(c);
                code.push(c);
            }
            Some(open) if c == open && !escaped => {
                quote = None;
                code.push(c);
            }
            Some(_) => {
                escaped = c == '\\' && !escaped;
                code.extend(iter::repeat_n(' ', c.len_utf8()));
            }
        }
    }
    code
}
