//! CMake's commands, as they are written. Nothing is evaluated.

#[derive(Debug, Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<String>,
    /// The words of all the `if`s around it.
    pub conditions: Vec<String>,
}

impl Call {
    pub fn first(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    pub fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|own| own == argument)
    }
}

pub fn parse(text: &str) -> Vec<Call> {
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
                match call.name.as_str() {
                    "if" => open_ifs.push(call.arguments.clone()),
                    "else" | "elseif" => {
                        if let Some(innermost) = open_ifs.last_mut() {
                            innermost.push("NOT".to_owned());
                        }
                    }
                    "endif" => drop(open_ifs.pop()),
                    _ => {}
                }

                calls.push(std::mem::take(&mut call));
            }
        }
    }
    calls
}

enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
}

fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, after) = match first {
            '(' => (Some(Token::Open), &rest[1..]),
            ')' => (Some(Token::Close), &rest[1..]),
            '#' => (
                None,
                split_brackets(&rest[1..])
                    .or(rest.split_once('\n'))
                    .unwrap_or_default()
                    .1,
            ),
            _ => {
                let (word, after) = split_word(rest);
                (Some(Token::Word(word)), after)
            }
        };

        tokens.extend(token);
        rest = after.trim_start();
    }
    tokens
}

/// The word at the start, without its quotes, and what follows it.
fn split_word(text: &str) -> (&str, &str) {
    if let Some(quoted) = text.strip_prefix('"') {
        let mut chars = quoted.char_indices();
        while let Some((index, c)) = chars.next() {
            match c {
                '"' => return (&quoted[..index], &quoted[index + 1..]),
                '\\' => drop(chars.next()),
                _ => {}
            }
        }
        return (quoted, "");
    }

    let end = text
        .find(|c: char| c.is_whitespace() || "()#\"".contains(c))
        .unwrap_or(text.len());
    split_brackets(text).unwrap_or(text.split_at(end))
}

/// As `split_word`, for one such as `[=[ ... ]=]`.
fn split_brackets(text: &str) -> Option<(&str, &str)> {
    let after_first = text.strip_prefix('[')?;
    let inside = after_first.trim_start_matches('=');
    let end = format!("]{}]", "=".repeat(after_first.len() - inside.len()));
    inside.strip_prefix('[')?.split_once(&end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_quotes_and_conditions_are_told_apart() {
        let text = "# install(a)\r\n#[=[ install(\nb) ]=] IF (A AND (B))\n set(x \"é) \\\" # y\" [[z)]]) # c\nendif()\nlast()";
        let shown = Vec::from_iter(
            parse(text)
                .into_iter()
                .map(|c| format!("{} {:?} {:?}", c.name, c.arguments, c.conditions)),
        );
        assert_eq!(
            shown[1],
            r#"set ["x", "é) \\\" # y", "z)"] ["A", "AND", "B"]"#
        );
        assert_eq!(shown[3..], ["last [] []"]);

        for (end, _) in text.char_indices() {
            assert!(parse(&text[..end]).len() < 4);
        }
    }
}
