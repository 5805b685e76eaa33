//! The grammar of the commands that hold others: `if`, `for`, `( )` and `{ }`.
//!
//! `start` is always the byte at which the command began. The error for a missing end points there.

use super::command::{Compound, Script};
use super::cursor::{Parser, WORD_ENDS};
use super::error::{Mistake, ShellFeature, SyntaxError};
use super::names::{is_identifier, leading_name};

/// Bounds the stack that parsing and running a command need.
const MAX_OPEN_BLOCKS: usize = 12;

impl Parser<'_> {
    /// Reads a compound command. Returns `None` if a simple command is next.
    pub fn compound(&mut self) -> Result<Option<Compound>, SyntaxError> {
        let start = self.at;
        if self.rest().starts_with("((") {
            return Err(ShellFeature::Arithmetic.at(start));
        }

        let compound = if self.eat("(") {
            Compound::Subshell(self.block_until_parenthesis(start)?)
        } else if self.eat_word("{") {
            Compound::Group(self.block_until_keyword("}", start)?)
        } else if self.eat_word("if") {
            self.if_branches(start)?
        } else if self.eat_word("for") {
            self.for_loop(start)?
        } else {
            return Ok(None);
        };
        Ok(Some(compound))
    }

    fn block(&mut self) -> Result<Script, SyntaxError> {
        let limit = MAX_OPEN_BLOCKS;
        if self.open_blocks == limit {
            return Err(Mistake::NestedTooDeep { limit }.at(self.at));
        }

        self.open_blocks += 1;
        let lines = self.lines()?;
        self.open_blocks -= 1;

        if lines.is_empty() {
            return Err(Mistake::NoCommandInBlock.at(self.at));
        }
        Ok(Script(lines))
    }

    /// Reads the rest of a `( )` or a `$( )`.
    pub(crate) fn block_until_parenthesis(&mut self, start: usize) -> Result<Script, SyntaxError> {
        let block = self.block()?;
        if !self.eat(")") {
            return Err(Mistake::UnclosedParenthesis.at(start));
        }
        Ok(block)
    }

    fn block_until_keyword(
        &mut self,
        keyword: &'static str,
        start: usize,
    ) -> Result<Script, SyntaxError> {
        let block = self.block()?;
        self.expect_keyword(keyword, start)?;
        Ok(block)
    }

    fn expect_keyword(&mut self, keyword: &'static str, start: usize) -> Result<(), SyntaxError> {
        if !self.eat_word(keyword) {
            return Err(Mistake::MissingKeyword(keyword).at(start));
        }
        Ok(())
    }

    fn if_branches(&mut self, start: usize) -> Result<Compound, SyntaxError> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat_word("elif") {
            let condition = self.block_until_keyword("then", start)?;
            let body = self.block()?;
            branches.push((condition, body));
        }

        let mut otherwise = None;
        if self.eat_word("else") {
            otherwise = Some(self.block()?);
        }

        self.expect_keyword("fi", start)?;
        Ok(Compound::If {
            branches,
            otherwise,
        })
    }

    fn for_loop(&mut self, start: usize) -> Result<Compound, SyntaxError> {
        self.skip_blanks();
        let name = leading_name(self.rest());
        self.at += name.len();

        self.skip_blank_lines();
        if !is_identifier(name) || !self.eat_word("in") {
            return Err(Mistake::IncompleteFor.at(start));
        }

        let mut words = Vec::new();
        self.skip_blanks();
        while !self.is_at_end_or(WORD_ENDS) {
            words.push(self.word()?);
            self.skip_blanks();
        }

        self.eat(";");
        self.skip_blank_lines();
        self.expect_keyword("do", start)?;
        let body = self.block_until_keyword("done", start)?;

        Ok(Compound::For {
            name: name.to_owned(),
            words,
            body,
        })
    }
}
