//! The grammar of one word: quotes, escapes, variables and templates.

use super::command::{Part, Word};
use super::cursor::{Parser, WORD_ENDS, is_empty_or_starts_with};
use super::error::{Mistake, ShellFeature, SyntaxError};
use super::expr::Expr;
use super::names::{is_identifier, leading_name};
use super::template::refuse_statement;

/// How deep `${A:-${B:-...}}` may nest. `depth` below counts the defaults that are open.
const MAX_DEFAULT_DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Quoted,
}

impl Parser<'_> {
    pub fn word(&mut self) -> Result<Word, SyntaxError> {
        self.word_until(WORD_ENDS, 0)
    }

    fn word_until(&mut self, ends: &str, depth: usize) -> Result<Word, SyntaxError> {
        let start = self.at;
        let mut word = Word::default();

        if self.is_at_home_folder(ends) {
            self.at += 1;
            word.0.push(Part::Home);
        }

        while let Some(c) = self.peek()
            && !ends.contains(c)
        {
            if let Some(template) = self.template(Quoting::Bare)? {
                word.0.push(template);
            } else if let Some(substitution) = self.substitution(Quoting::Bare, depth)? {
                word.0.push(substitution);
            } else if c == '\'' || c == '"' {
                self.quoted_text(&mut word, c, depth)?;
            } else if c == '\\' {
                self.bare_escape(&mut word, start)?;
            } else {
                self.take_char(&mut word, c, Quoting::Bare);
            }
        }

        if word.0.iter().any(has_brace_expansion) {
            return Err(ShellFeature::BraceExpansion.at(start));
        }
        Ok(word)
    }

    /// Whether a `~` is next, alone in its word or before a slash.
    fn is_at_home_folder(&self, ends: &str) -> bool {
        self.rest()
            .strip_prefix('~')
            .is_some_and(|after| after.starts_with('/') || is_empty_or_starts_with(after, ends))
    }

    /// Moves `c`, which is next, to the end of the word.
    fn take_char(&mut self, word: &mut Word, c: char, quoting: Quoting) {
        self.at += c.len_utf8();

        match (word.0.last_mut(), quoting) {
            (Some(Part::Bare(text)), Quoting::Bare)
            | (Some(Part::Quoted(text)), Quoting::Quoted) => text.push(c),
            (_, Quoting::Bare) => word.0.push(Part::Bare(c.to_string())),
            (_, Quoting::Quoted) => word.0.push(Part::Quoted(c.to_string())),
        }
    }

    /// Reads a `{{ }}`, if one is next.
    fn template(&mut self, quoting: Quoting) -> Result<Option<Part>, SyntaxError> {
        refuse_statement(self.text, self.at)?;
        if !self.rest().starts_with("{{") {
            return Ok(None);
        }

        let (expr, end) = Expr::parse_at(self.text, self.at)?;
        self.at = end;
        Ok(Some(Part::Expr {
            expr,
            is_quoted: quoting == Quoting::Quoted,
        }))
    }

    /// Reads a variable or a `$(...)`, if one is next.
    fn substitution(
        &mut self,
        quoting: Quoting,
        depth: usize,
    ) -> Result<Option<Part>, SyntaxError> {
        let start = self.at;
        if self.peek() == Some('`') {
            return Err(ShellFeature::Backticks.at(start));
        }
        let Some(after) = self.rest().strip_prefix('$') else {
            return Ok(None);
        };

        if after.starts_with("((") {
            return Err(ShellFeature::Arithmetic.at(start));
        }
        if let Some(c) = after.chars().next()
            && (c.is_ascii_digit() || "?$@*#!-".contains(c))
        {
            return Err(ShellFeature::SpecialParameter(c).at(start));
        }

        // `template` reports `${{` as GitHub's syntax, once the `$` has been taken as text.
        if after.starts_with("{{") {
            return Ok(None);
        }

        let is_quoted = quoting == Quoting::Quoted;
        if self.eat("$(") {
            let script = self.block_until_parenthesis(start)?;
            return Ok(Some(Part::Output { script, is_quoted }));
        }
        if self.eat("${") {
            return self.braced_variable(start, quoting, depth).map(Some);
        }

        let name = leading_name(after);
        if name.is_empty() {
            return Ok(None);
        }

        self.at += 1 + name.len();
        Ok(Some(Part::Variable {
            name: name.to_owned(),
            default: None,
            is_quoted,
        }))
    }

    /// Reads the rest of the `${NAME}` or `${NAME:-default}` that began at `start`.
    fn braced_variable(
        &mut self,
        start: usize,
        quoting: Quoting,
        depth: usize,
    ) -> Result<Part, SyntaxError> {
        let name = leading_name(self.rest());
        self.at += name.len();

        let mut default = None;
        if depth < MAX_DEFAULT_DEPTH && self.eat(":-") {
            default = Some(self.word_until("}", depth + 1)?);
        }

        if !is_identifier(name) || !self.eat("}") {
            return Err(ShellFeature::ParameterExpansion.at(start));
        }
        Ok(Part::Variable {
            name: name.to_owned(),
            default,
            is_quoted: quoting == Quoting::Quoted,
        })
    }

    /// Reads from an opening quote to its closing one. Templates are put in inside either kind of
    /// quotes; variables only inside double ones.
    fn quoted_text(
        &mut self,
        word: &mut Word,
        quote: char,
        depth: usize,
    ) -> Result<(), SyntaxError> {
        let open = self.at;
        let is_double = quote == '"';
        self.at += 1;

        // Empty quotes still make an argument.
        if self.peek() == Some(quote) {
            word.0.push(Part::Quoted(String::new()));
        }

        while let Some(c) = self.peek() {
            if c == quote {
                self.at += 1;
                return Ok(());
            }

            if let Some(template) = self.template(Quoting::Quoted)? {
                word.0.push(template);
            } else if is_double && let Some(part) = self.substitution(Quoting::Quoted, depth)? {
                word.0.push(part);
            } else if is_double && c == '\\' {
                self.quoted_escape(word, open + 1)?;
            } else {
                self.take_char(word, c, Quoting::Quoted);
            }
        }

        // In "C:\dir\", the last backslash has escaped the quote that was meant to close it.
        if self.text[open..].contains("\\\"") {
            return Err(Mistake::VanishingBackslash.at(open));
        }
        Err(Mistake::UnclosedQuote(quote).at(open))
    }

    /// Reads a backslash inside the double quotes whose content began at `content_start`.
    fn quoted_escape(&mut self, word: &mut Word, content_start: usize) -> Result<(), SyntaxError> {
        if self.eat_continuation() {
            return Ok(());
        }

        let before = &self.text[content_start..self.at];
        let after = &self.rest()[1..];
        let Some(escaped @ ('$' | '`' | '"' | '\\')) = after.chars().next() else {
            self.take_char(word, '\\', Quoting::Quoted);
            return Ok(());
        };

        let separates_folders = match escaped {
            '\\' => before.is_empty() && is_server_and_share(&after[1..]),
            '$' => may_be_windows_folder(before),
            _ => false,
        };
        if separates_folders {
            return Err(Mistake::VanishingBackslash.at(self.at));
        }

        self.at += 1;
        self.take_char(word, escaped, Quoting::Quoted);
        Ok(())
    }

    /// Reads a backslash outside quotes. sh drops every such backslash, which would ruin a Windows
    /// path, so one is accepted only where it clearly escapes something.
    fn bare_escape(&mut self, word: &mut Word, word_start: usize) -> Result<(), SyntaxError> {
        if self.eat_continuation() {
            return Ok(());
        }

        let before = &self.text[word_start..self.at];
        let after = &self.rest()[1..];
        let Some(escaped) = after.chars().next() else {
            return Err(Mistake::VanishingBackslash.at(self.at));
        };

        let follows_name = before.ends_with(|c: char| c.is_alphanumeric() || ":.}".contains(c));
        let is_escape = match escaped {
            '*' | '?' | '$' | '[' | '{' | '~' => !follows_name && !after.starts_with("{{"),
            '\\' => !before.is_empty() || !after[1..].starts_with(char::is_alphanumeric),
            _ => " \t'\"`;&|<>()#!]}".contains(escaped),
        };
        if !is_escape {
            return Err(Mistake::VanishingBackslash.at(self.at));
        }

        self.at += 1;
        self.take_char(word, escaped, Quoting::Quoted);
        Ok(())
    }
}

/// Whether the text, up to its closing quote, looks like the `server\share` of a UNC path.
fn is_server_and_share(text: &str) -> bool {
    let mut inside_quotes = text.chars().take_while(|&c| c != '"');
    text.starts_with(char::is_alphanumeric) && inside_quotes.any(|c| c == '\\')
}

/// Whether the text has a drive, or ends with a template that may give a folder.
fn may_be_windows_folder(text: &str) -> bool {
    text.ends_with(':') || text.contains(":\\") || text.ends_with("}}")
}

/// Whether bash would expand the part, as it does `{a,b}` and `{1..3}`.
fn has_brace_expansion(part: &Part) -> bool {
    let Part::Bare(text) = part else {
        return false;
    };

    text.split('{')
        .skip(1)
        .filter_map(|rest| rest.split_once('}'))
        .any(|(inside, _)| inside.contains(',') || inside.contains(".."))
}
