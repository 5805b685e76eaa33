//! The parser's position in a command. `parse` and `word` add the grammar.

use super::SyntaxError;

pub(super) const USE_A_SCRIPT: &str =
    "for a full shell, write { script = \"...\", shell = \"bash\" }";

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    /// How many blocks are open.
    pub depth: usize,
}

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            self.at += expected.len();
        }
        found
    }

    pub fn eat_continuation(&mut self) -> bool {
        self.eat("\\\n") || self.eat("\\\r\n")
    }

    pub fn unsupported<T>(&self, what: &str, hint: &str) -> Result<T, SyntaxError> {
        Err(SyntaxError::new(
            self.at,
            format!("the portable language has no {what}"),
            hint,
        ))
    }
}
