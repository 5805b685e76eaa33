//! The parser's position in a command. `parse`, `compound` and `word` add the grammar.

/// The characters that end a word, unless they are quoted.
pub(super) const WORD_ENDS: &str = " \t\r\n;&|<>()";

pub(super) struct Parser<'a> {
    pub text: &'a str,
    /// The byte that is read next.
    pub at: usize,
    pub open_blocks: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Parser<'a> {
        Parser {
            text,
            at: 0,
            open_blocks: 0,
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    /// Whether the text has ended, or one of these characters is next.
    pub fn is_at_end_or(&self, characters: &str) -> bool {
        is_empty_or_starts_with(self.rest(), characters)
    }

    /// Whether this word is next, and not just the start of a longer one.
    pub fn is_at_word(&self, word: &str) -> bool {
        self.rest()
            .strip_prefix(word)
            .is_some_and(|after| is_empty_or_starts_with(after, WORD_ENDS))
    }

    /// Consumes `expected` if it is next, and says whether it was.
    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            self.at += expected.len();
        }
        found
    }

    /// As `eat`, for a whole word.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.is_at_word(word) && self.eat(word)
    }

    /// As `eat`, for a backslash at the end of a line.
    pub fn eat_continuation(&mut self) -> bool {
        self.eat("\\\n") || self.eat("\\\r\n")
    }

    /// Skips spaces and a comment, but not the end of the line.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\r") || self.eat_continuation() {}

        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub fn skip_blank_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }
}

/// Whether the text is empty, or starts with one of these characters.
pub(super) fn is_empty_or_starts_with(text: &str, characters: &str) -> bool {
    text.chars().next().is_none_or(|c| characters.contains(c))
}
