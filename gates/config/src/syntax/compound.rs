//! The commands of the portable language that hold others: `if`, `for`, `( )` and `{ }`.

use super::command::{Compound, Script};
use super::cursor::Parser;
use super::{SyntaxError, is_identifier, is_identifier_char};

const DEEPEST: usize = 12;
/// Each ends the lines before it.
pub(super) const CLOSING_WORDS: [&str; 7] = ["then", "elif", "else", "fi", "do", "done", "}"];

impl Parser<'_> {
    /// Whether this word is next, and not just the start of a longer one.
    pub fn is_at_word(&self, word: &str) -> bool {
        let ends_word = |c: char| " \t\r\n;&|<>()".contains(c);
        self.rest()
            .strip_prefix(word)
            .is_some_and(|after| after.chars().next().is_none_or(ends_word))
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.is_at_word(word) && self.eat(word)
    }

    /// `None` if a simple command is next.
    pub fn compound(&mut self) -> Result<Option<Compound>, SyntaxError> {
        let start = self.at;
        if self.rest().starts_with("((") {
            return self.unsupported("arithmetic", "compute in a template: {{ jobs * 2 }}");
        }

        let compound = if self.eat("(") {
            Compound::Subshell(self.block_until(")", start)?)
        } else if self.eat_word("{") {
            Compound::Group(self.block_until("}", start)?)
        } else if self.eat_word("if") {
            self.branches(start)?
        } else if self.eat_word("for") {
            self.for_loop(start)?
        } else {
            return Ok(None);
        };
        Ok(Some(compound))
    }

    fn block(&mut self) -> Result<Script, SyntaxError> {
        if self.depth == DEEPEST {
            return Err(SyntaxError::new(
                self.at,
                format!("this is nested deeper than {DEEPEST}"),
                "make it several steps",
            ));
        }

        self.depth += 1;
        let lines = self.lines()?;
        self.depth -= 1;
        if lines.is_empty() {
            return Err(SyntaxError::new(
                self.at,
                "a command is missing here",
                "write `true` to do nothing",
            ));
        }
        Ok(Script(lines))
    }

    /// `start` is where the construct began that `closing` belongs to.
    pub fn block_until(&mut self, closing: &str, start: usize) -> Result<Script, SyntaxError> {
        let block = self.block()?;
        self.expect(closing, start)?;
        Ok(block)
    }

    fn expect(&mut self, closing: &str, start: usize) -> Result<(), SyntaxError> {
        if closing == ")" && self.eat(")") || self.eat_word(closing) {
            return Ok(());
        }

        let hint = if closing == ")" {
            "add it".to_owned()
        } else {
            format!("put `;` or a new line before the `{closing}`")
        };

        Err(SyntaxError::new(
            start,
            format!("this has no `{closing}`"),
            hint,
        ))
    }

    fn branches(&mut self, start: usize) -> Result<Compound, SyntaxError> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat_word("elif") {
            branches.push((self.block_until("then", start)?, self.block()?));
        }

        let otherwise = if self.eat_word("else") {
            Some(self.block()?)
        } else {
            None
        };

        self.expect("fi", start)?;
        Ok(Compound::If {
            branches,
            otherwise,
        })
    }

    fn for_loop(&mut self, start: usize) -> Result<Compound, SyntaxError> {
        self.skip_blanks();
        let name = self
            .rest()
            .split(|c| !is_identifier_char(c))
            .next()
            .unwrap_or_default();
        self.at += name.len();
        self.skip_blank_lines();
        if !is_identifier(name) || !self.eat_word("in") {
            return Err(SyntaxError::new(
                start,
                "this `for` has no name and list",
                "write for NAME in WORDS; do ...; done",
            ));
        }

        let mut words = Vec::new();
        self.skip_blanks();
        while self.peek().is_some_and(|c| !"\n;&|<>()".contains(c)) {
            words.push(self.word()?);
            self.skip_blanks();
        }

        self.eat(";");
        self.skip_blank_lines();
        self.expect("do", start)?;
        Ok(Compound::For {
            name: name.to_owned(),
            words,
            body: self.block_until("done", start)?,
        })
    }
}
