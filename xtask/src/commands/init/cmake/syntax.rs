//! CMake's commands, as they are written. Nothing is evaluated, and no text is an error.

/// One call of a command.
#[derive(Debug, Default)]
pub(super) struct Call {
    /// In lower case.
    pub(super) name: String,
    /// Without their quotes or brackets.
    pub(super) arguments: Vec<String>,
    /// The words of all the `if`s around the call, and a `NOT` for each `else` or `elseif`.
    pub(super) conditions: Vec<String>,
}

impl Call {
    /// The first argument, which is empty if there is none.
    pub(super) fn first(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    /// The arguments after the first.
    pub(super) fn rest(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().skip(1).map(String::as_str)
    }

    pub(super) fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|own| own == argument)
    }
}

pub(super) fn parse(text: &str) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut open_ifs: Vec<Vec<String>> = Vec::new();
    let mut call = Call::default();
    let mut depth = 0_usize;

    for token in tokens(text) {
        match token {
            Token::Open => depth += 1,
            Token::Word(word) if depth == 0 => call.name = word.to_lowercase(),
            Token::Word(word) => call.arguments.push(word.to_owned()),
            Token::Close if depth > 1 => depth -= 1,
            Token::Close => {
                depth = 0;
                call.conditions = open_ifs.concat();
                follow_branches(&mut open_ifs, &call);
                calls.push(std::mem::take(&mut call));
            }
        }
    }
    calls
}

/// Updates the conditions of the open `if`s for the calls after this one.
fn follow_branches(open_ifs: &mut Vec<Vec<String>>, call: &Call) {
    match call.name.as_str() {
        "if" => open_ifs.push(call.arguments.clone()),
        "else" | "elseif" => {
            if let Some(innermost) = open_ifs.last_mut() {
                innermost.push("NOT".to_owned());
            }
        }
        "endif" => {
            open_ifs.pop();
        }
        _ => {}
    }
}

enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
}

fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();

    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('(') {
            tokens.push(Token::Open);
            rest = after;
        } else if let Some(after) = rest.strip_prefix(')') {
            tokens.push(Token::Close);
            rest = after;
        } else if let Some(comment) = rest.strip_prefix('#') {
            rest = after_comment(comment);
        } else {
            let (word, after) = split_word(rest);
            tokens.push(Token::Word(word));
            rest = after;
        }

        rest = rest.trim_start();
    }
    tokens
}

/// What follows a comment, which ends with its brackets or else with its line.
fn after_comment(text: &str) -> &str {
    match split_bracketed(text).or_else(|| text.split_once('\n')) {
        Some((_, after)) => after,
        None => "",
    }
}

/// The word at the start, without its quotes or brackets, and what follows it.
fn split_word(text: &str) -> (&str, &str) {
    if let Some(inside) = text.strip_prefix('"') {
        return split_at_closing_quote(inside);
    }
    if let Some(split) = split_bracketed(text) {
        return split;
    }

    let end = text.find(ends_bare_word).unwrap_or(text.len());
    text.split_at(end)
}

fn ends_bare_word(c: char) -> bool {
    c.is_whitespace() || "()#\"".contains(c)
}

/// Escapes stay as they are written. A quote that is never closed takes all the text.
fn split_at_closing_quote(text: &str) -> (&str, &str) {
    let mut chars = text.char_indices();

    while let Some((index, c)) = chars.next() {
        if c == '"' {
            return (&text[..index], &text[index + 1..]);
        }
        if c == '\\' {
            chars.next();
        }
    }
    (text, "")
}

/// As [`split_word`], for a word such as `[=[ ... ]=]`.
fn split_bracketed(text: &str) -> Option<(&str, &str)> {
    let after_first = text.strip_prefix('[')?;
    let after_equals = after_first.trim_start_matches('=');
    let inside = after_equals.strip_prefix('[')?;

    let equals = "=".repeat(after_first.len() - after_equals.len());
    inside.split_once(&format!("]{equals}]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# install(a)\r\n#[=[ install(\nb) ]=] IF (A AND (B))\n \
                        set(x \"é) \\\" # y\" [[z)]]) # c\nendif()\nlast()";

    #[test]
    fn comments_quotes_and_conditions_are_told_apart() {
        let calls = parse(TEXT);
        let [_, set, _, last] = calls.as_slice() else {
            panic!("{calls:?}");
        };

        assert_eq!(set.name, "set");
        assert_eq!(set.arguments, ["x", "é) \\\" # y", "z)"]);
        assert_eq!(set.conditions, ["A", "AND", "B"]);

        assert_eq!(last.name, "last");
        assert!(last.arguments.is_empty() && last.conditions.is_empty());
    }

    #[test]
    fn a_text_that_is_cut_anywhere_gives_fewer_calls() {
        for (end, _) in TEXT.char_indices() {
            assert!(parse(&TEXT[..end]).len() < 4);
        }
    }
}
