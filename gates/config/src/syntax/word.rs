//! One word of the portable language: quotes, escapes, variables and templates.

use super::command::{Part, Word};
use super::cursor::{Parser, USE_A_SCRIPT};
use super::expr::Expr;
use super::template::refuse_statement;
use super::{SyntaxError, is_identifier, is_identifier_char};

const MAX_DEFAULT_DEPTH: usize = 8;

fn push_text(word: &mut Word, c: char, quoted: bool) {
    match (word.0.last_mut(), quoted) {
        (Some(Part::Bare(text)), false) | (Some(Part::Quoted(text)), true) => text.push(c),
        (_, false) => word.0.push(Part::Bare(c.to_string())),
        (_, true) => word.0.push(Part::Quoted(c.to_string())),
    }
}

impl Parser<'_> {
    pub fn word(&mut self) -> Result<Word, SyntaxError> {
        self.word_until(" \t\r\n;&|<>()", 0)
    }

    fn word_until(&mut self, terminators: &str, depth: usize) -> Result<Word, SyntaxError> {
        let start = self.at;
        let mut word = Word::default();
        if let Some(after) = self.rest().strip_prefix('~')
            && after
                .chars()
                .next()
                .is_none_or(|c| c == '/' || terminators.contains(c))
        {
            self.at += 1;
            word.0.push(Part::Home);
        }

        while let Some(c) = self.peek()
            && !terminators.contains(c)
        {
            if self.template(&mut word)? || self.substitution(&mut word, depth, false)? {
                continue;
            }
            match c {
                '\'' | '"' => self.quoted(&mut word, c, depth)?,
                '\\' => self.escape(&mut word, start)?,
                _ => self.take(&mut word, c, false),
            }
        }

        if word
            .0
            .iter()
            .any(|part| matches!(part, Part::Bare(text) if has_brace_list(text)))
        {
            self.at = start;
            return self.unsupported(
                "brace expansion",
                "write the words out, or quote the braces to pass them as text",
            );
        }
        Ok(word)
    }

    fn take(&mut self, word: &mut Word, c: char, quoted: bool) {
        self.at += c.len_utf8();
        push_text(word, c, quoted);
    }

    /// Consumes a `{{ }}` if one is next, and says whether it did.
    fn template(&mut self, word: &mut Word) -> Result<bool, SyntaxError> {
        refuse_statement(self.text, self.at)?;
        if !self.rest().starts_with("{{") {
            return Ok(false);
        }

        let (expr, end) = Expr::parse_at(self.text, self.at)?;
        word.0.push(Part::Expr(expr));
        self.at = end;
        Ok(true)
    }

    /// Consumes a variable or a `$(...)` if one is next, and says whether it did.
    fn substitution(
        &mut self,
        word: &mut Word,
        depth: usize,
        is_quoted: bool,
    ) -> Result<bool, SyntaxError> {
        let rest = self.rest();
        if rest.starts_with("$((") {
            return self.unsupported("arithmetic", "compute in a template: {{ jobs * 2 }}");
        }
        if rest.starts_with('`') {
            return self.unsupported("backticks", "write $(...)");
        }

        let start = self.at;
        if self.eat("$(") {
            word.0.push(Part::Output {
                script: self.block_until(")", start)?,
                is_quoted,
            });
            return Ok(true);
        }

        let Some(after) = rest.strip_prefix('$') else {
            return Ok(false);
        };
        if after.starts_with("{{") {
            return Ok(false);
        }

        if after.starts_with(|c: char| c.is_ascii_digit() || "?$@*#!-".contains(c)) {
            return self.unsupported(
                &format!("`${}`", &after[..1]),
                "put it in single quotes to pass it as text",
            );
        }

        let braced = after.starts_with('{');
        let name_text = &after[usize::from(braced)..];
        let name = &name_text[..name_text
            .find(|c| !is_identifier_char(c))
            .unwrap_or(name_text.len())];
        if !braced && name.is_empty() {
            return Ok(false);
        }

        self.at += 1 + usize::from(braced) + name.len();
        let mut default = None;
        if braced {
            if depth < MAX_DEFAULT_DEPTH && self.eat(":-") {
                default = Some(self.word_until("}", depth + 1)?);
            }
            if !is_identifier(name) || !self.eat("}") {
                self.at = start;
                return self.unsupported(
                    "such `${...}` form",
                    "it has ${NAME} and ${NAME:-default}; templates have filters",
                );
            }
        }

        word.0.push(Part::Variable {
            name: name.to_owned(),
            default,
            is_quoted,
        });
        Ok(true)
    }

    /// Templates are put in inside either kind of quotes; variables only inside double ones.
    fn quoted(&mut self, word: &mut Word, quote: char, depth: usize) -> Result<(), SyntaxError> {
        let open = self.at;
        self.at += 1;
        if self.peek() == Some(quote) {
            word.0.push(Part::Quoted(String::new()));
        }

        loop {
            if self.template(word)? || (quote == '"' && self.substitution(word, depth, true)?) {
                continue;
            }
            match self.peek() {
                None if self.text[open..].contains("\\\"") => {
                    return Err(vanishing_backslash(open));
                }
                None => {
                    return Err(SyntaxError::new(
                        open,
                        "this quote is never closed",
                        format!("add the closing {quote}"),
                    ));
                }
                Some(c) if c == quote => {
                    self.at += 1;
                    return Ok(());
                }
                Some('\\') if quote == '"' => self.escape_in_quotes(word, open + 1)?,
                Some(c) => self.take(word, c, true),
            }
        }
    }

    fn escape_in_quotes(&mut self, word: &mut Word, content: usize) -> Result<(), SyntaxError> {
        if self.eat_continuation() {
            return Ok(());
        }

        let mut after = self.rest()[1..].chars();
        let Some(escaped) = after.next().filter(|&c| "$`\"\\".contains(c)) else {
            self.take(word, '\\', true);
            return Ok(());
        };

        let before = &self.text[content..self.at];

        // As in "\\server\share".
        let starts_unc_path = before.is_empty()
            && escaped == '\\'
            && after.next().is_some_and(char::is_alphanumeric)
            && after.take_while(|&c| c != '"').any(|c| c == '\\');
        let in_drive_path = escaped == '$'
            && (before.ends_with(':') || before.contains(":\\") || before.ends_with("}}"));
        if starts_unc_path || in_drive_path {
            return Err(vanishing_backslash(self.at));
        }

        self.at += 1;
        self.take(word, escaped, true);
        Ok(())
    }

    /// sh drops every unquoted backslash, so one is accepted only where it clearly escapes something.
    fn escape(&mut self, word: &mut Word, start: usize) -> Result<(), SyntaxError> {
        if self.eat_continuation() {
            return Ok(());
        }

        let after = &self.rest()[1..];
        let after_name =
            self.text[start..self.at].ends_with(|c: char| c.is_alphanumeric() || ":.}".contains(c));
        let Some(escaped) = after.chars().next() else {
            return Err(vanishing_backslash(self.at));
        };

        let is_escape = match escaped {
            '*' | '?' | '$' | '[' | '{' | '~' => !after_name && !after.starts_with("{{"),
            '\\' => self.at > start || !after[1..].starts_with(char::is_alphanumeric),
            _ => " \t'\"`;&|<>()#!]}".contains(escaped),
        };

        if !is_escape {
            return Err(vanishing_backslash(self.at));
        }

        self.at += 1;
        self.take(word, escaped, true);
        Ok(())
    }
}

/// Whether bash would expand it, as it does `{a,b}` and `{1..3}`.
fn has_brace_list(text: &str) -> bool {
    let mut groups = text
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split_once('}'));
    groups.any(|(inside, _)| inside.contains(',') || inside.contains(".."))
}

fn vanishing_backslash(at: usize) -> SyntaxError {
    let hint = format!(
        "use forward slashes, which work on Windows too, or put the text in single quotes; {USE_A_SCRIPT}"
    );
    SyntaxError::new(at, "this backslash would vanish", hint)
}
