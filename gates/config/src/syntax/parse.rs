//! The grammar of the portable language above the level of words.

use super::command::{
    Command, Join, Line, Part, Pipeline, Redirect, Script, SimpleCommand, Stream, Word,
};
use super::compound::CLOSING_WORDS;
use super::cursor::{Parser, USE_A_SCRIPT};
use super::template::{Piece, Template};
use super::{SyntaxError, builtin, is_identifier, is_identifier_char};

const KEYWORDS: &[&str] = &[
    "while", "until", "case", "esac", "function", "select", "[[", "break", "continue",
];
/// Commands that exist only inside a shell, so that looking for them on PATH would mislead.
const SHELL_ONLY: &[&str] = &[
    ".", "source", "unset", "eval", "exec", "trap", "alias", "ulimit", "umask", "pushd", "popd",
    "read", "wait", "local", "declare", "readonly", "shift", "return", "shopt", "type", "hash",
];

impl Script {
    pub fn parse(text: &str) -> Result<Script, SyntaxError> {
        if let Some(at) = text.find('\0') {
            return Err(SyntaxError::new(
                at,
                "a command cannot hold a NUL character",
                "remove it",
            ));
        }

        let mut parser = Parser {
            text,
            at: 0,
            depth: 0,
        };
        let lines = parser.lines()?;
        if !parser.rest().is_empty() {
            return Err(SyntaxError::new(
                parser.at,
                "this closes nothing",
                "remove it, or quote it to pass it as text",
            ));
        }

        if lines.is_empty() {
            return Err(SyntaxError::new(
                0,
                "the command is empty",
                "write `true` for a step that does nothing",
            ));
        }
        Ok(Script(lines))
    }

    /// One command whose words are given, so that only templates are put in.
    pub(crate) fn from_arguments(arguments: Vec<Template>) -> Result<Script, SyntaxError> {
        let part = |piece| match piece {
            Piece::Text(text) => Part::Quoted(text),
            Piece::Expr(expr) => Part::Expr(expr),
        };

        let words: Vec<Word> = arguments
            .into_iter()
            .map(|text| Word(text.0.into_iter().map(part).collect()))
            .collect();
        if words.is_empty() {
            return Err(SyntaxError::new(
                0,
                "the command is empty",
                "name a program first: [\"cmake\", \"--version\"]",
            ));
        }

        builtin::check(&words, 0)?;
        Ok(Script::of(SimpleCommand {
            words,
            ..SimpleCommand::default()
        }))
    }
}

impl<'a> Parser<'a> {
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

    /// Up to the end of the text, or to what closes a block.
    pub fn lines(&mut self) -> Result<Vec<Line>, SyntaxError> {
        let mut lines = Vec::new();
        loop {
            self.skip_blank_lines();
            if self.peek().is_none_or(|c| c == ')') || self.is_at_closing_word() {
                return Ok(lines);
            }

            lines.push(self.line()?);
            self.eat(";");
        }
    }

    fn is_at_closing_word(&self) -> bool {
        CLOSING_WORDS.iter().any(|word| self.is_at_word(word))
    }

    fn line(&mut self) -> Result<Line, SyntaxError> {
        let mut pipelines = vec![(Join::Then, self.pipeline()?)];
        loop {
            let join = if self.eat("&&") {
                Join::And
            } else if self.eat("||") {
                Join::Or
            } else if self.peek() == Some('&') {
                let hint = "let a `script` step start the server, or quote the `&`";
                return self.unsupported("background jobs (`&`)", hint);
            } else {
                return Ok(Line(pipelines));
            };

            self.skip_blank_lines();
            pipelines.push((join, self.pipeline()?));
        }
    }

    fn pipeline(&mut self) -> Result<Pipeline, SyntaxError> {
        let negated = self.eat("! ");
        let mut stages = vec![self.command()?];
        while !self.rest().starts_with("||") && self.eat("|") {
            if self.peek() == Some('&') {
                return self.unsupported("`|&`", "write `2>&1 |`");
            }

            self.skip_blank_lines();
            stages.push(self.command()?);
        }

        Ok(Pipeline { negated, stages })
    }

    fn command(&mut self) -> Result<Command, SyntaxError> {
        self.skip_blanks();
        let Some(compound) = self.compound()? else {
            return self.simple().map(Command::Simple);
        };

        let mut redirects = Vec::new();
        self.skip_blanks();
        while self.redirect(&mut redirects)? {
            self.skip_blanks();
        }

        if self.peek().is_some_and(|c| !"\n;&|)".contains(c)) && !self.is_at_closing_word() {
            return Err(SyntaxError::new(
                self.at,
                "this follows a block",
                "put `;` or a new line before it",
            ));
        }

        Ok(Command::Compound(compound, redirects))
    }

    fn simple(&mut self) -> Result<SimpleCommand, SyntaxError> {
        if self.is_at_closing_word() {
            return Err(SyntaxError::new(
                self.at,
                "a command is missing here",
                "write `true` to do nothing",
            ));
        }

        let start = self.at;
        let mut command = SimpleCommand::default();
        loop {
            self.skip_blanks();
            if self.redirect(&mut command.redirects)? {
                continue;
            }

            match self.peek() {
                None | Some('\n' | ';' | '&' | '|') => break,
                Some(')') => break,
                Some('(') => {
                    return self
                        .unsupported("functions or arrays; quote a literal bracket", USE_A_SCRIPT);
                }
                Some(_) => {}
            }

            if command.words.is_empty()
                && let Some(name) = self.eat_assignment_name()
            {
                command.assignments.push((name.to_owned(), self.word()?));
                continue;
            }

            let word_start = self.at;
            let word = self.word()?;
            if command.words.is_empty() {
                refuse_shell_word(&word, word_start)?;
            }

            command.words.push(word);
        }

        if command.words.is_empty()
            && (command.assignments.is_empty() || !command.redirects.is_empty())
        {
            return Err(SyntaxError::new(
                start,
                "a command is missing here",
                "quote `;`, `|`, `&` and `>` to pass them as text",
            ));
        }

        builtin::check(&command.words, start)?;
        Ok(command)
    }

    /// Consumes `NAME=`.
    fn eat_assignment_name(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let (name, after) = rest.split_at(rest.find(|c| !is_identifier_char(c))?);
        if !is_identifier(name) || !after.starts_with('=') {
            return None;
        }

        self.at += name.len() + 1;
        Some(name)
    }

    /// Consumes a redirect if one is next, and says whether it did.
    fn redirect(&mut self, redirects: &mut Vec<Redirect>) -> Result<bool, SyntaxError> {
        let rest = self.rest();
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (number, operator) = rest.split_at(if rest.starts_with("&>") { 1 } else { digits });
        if !operator.starts_with(['<', '>']) {
            return Ok(false);
        }
        if operator.starts_with("<<") {
            return self.unsupported("here-documents", USE_A_SCRIPT);
        }

        let stream = match (number, operator.starts_with('<')) {
            ("" | "0", true) => None,
            ("" | "1" | "&", false) => Some(Stream::Out),
            ("2", false) => Some(Stream::Err),
            _ => {
                return self.unsupported(
                    "streams other than 0, 1 and 2",
                    "put a space between the number and the redirect",
                );
            }
        };

        self.at += number.len() + 1;
        let Some(stream) = stream else {
            redirects.push(Redirect::Read(self.file()?));
            return Ok(true);
        };

        let other_stream = if stream == Stream::Out { "&2" } else { "&1" };
        if self.eat(other_stream) {
            redirects.push(Redirect::Merge(stream));
            return Ok(true);
        }

        let append = self.eat(">");
        redirects.push(Redirect::Write {
            stream,
            append,
            file: self.file()?,
        });
        if number == "&" {
            redirects.push(Redirect::Merge(Stream::Err));
        }
        Ok(true)
    }

    fn file(&mut self) -> Result<Word, SyntaxError> {
        self.skip_blanks();
        if self.peek().is_none_or(|c| "\n;&|<>()".contains(c)) {
            return Err(SyntaxError::new(
                self.at,
                "this redirect names no file",
                "write `> file`, `2>&1` or `>&2`",
            ));
        }
        self.word()
    }
}

fn refuse_shell_word(word: &Word, at: usize) -> Result<(), SyntaxError> {
    let [Part::Bare(name)] = word.0.as_slice() else {
        return Ok(());
    };

    if KEYWORDS.contains(&name.as_str()) || SHELL_ONLY.contains(&name.as_str()) {
        return Err(SyntaxError::new(
            at,
            format!("the portable language has no `{name}`"),
            USE_A_SCRIPT,
        ));
    }
    Ok(())
}
