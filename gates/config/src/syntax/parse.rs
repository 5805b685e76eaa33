//! The grammar of lines, pipelines, simple commands and redirects.

use super::builtin;
use super::command::{
    Command, Join, Line, Part, Pipeline, Redirect, Script, SimpleCommand, Stream, Word,
};
use super::cursor::{Parser, WORD_ENDS};
use super::error::{Mistake, ShellFeature, SyntaxError};
use super::names::{is_identifier, leading_name};
use super::template::{Piece, Template};

/// The characters that end a command, unless they are quoted.
const COMMAND_ENDS: &str = "\n;&|)";
/// Each of these ends the lines before it.
const CLOSING_WORDS: [&str; 7] = ["then", "elif", "else", "fi", "do", "done", "}"];

const UNSUPPORTED_KEYWORDS: &[&str] = &[
    "while", "until", "case", "esac", "function", "select", "[[", "break", "continue",
];
/// Commands that exist only inside a shell, so that looking for them on PATH would mislead.
const SHELL_ONLY_COMMANDS: &[&str] = &[
    ".", "source", "unset", "eval", "exec", "trap", "alias", "ulimit", "umask", "pushd", "popd",
    "read", "wait", "local", "declare", "readonly", "shift", "return", "shopt", "type", "hash",
];

impl Script {
    /// Parses a command of the portable language.
    pub fn parse(text: &str) -> Result<Script, SyntaxError> {
        if let Some(at) = text.find('\0') {
            return Err(Mistake::Nul.at(at));
        }

        let mut parser = Parser::new(text);
        let lines = parser.lines()?;

        if !parser.rest().is_empty() {
            return Err(Mistake::ClosesNothing.at(parser.at));
        }
        if lines.is_empty() {
            return Err(Mistake::EmptyCommand.at(0));
        }
        Ok(Script(lines))
    }

    /// One command whose words are given as a list, so that only templates are put in.
    pub(crate) fn from_arguments(arguments: Vec<Template>) -> Result<Script, SyntaxError> {
        if arguments.is_empty() {
            return Err(Mistake::EmptyArgumentList.at(0));
        }

        let words: Vec<Word> = arguments.into_iter().map(quoted_word).collect();
        builtin::check(&words).map_err(|mistake| mistake.at(0))?;

        Ok(Script::of(SimpleCommand {
            words,
            ..SimpleCommand::default()
        }))
    }
}

fn quoted_word(template: Template) -> Word {
    let parts = template.0.into_iter().map(|piece| match piece {
        Piece::Text(text) => Part::Quoted(text),
        Piece::Expr(expr) => Part::Expr {
            expr,
            is_quoted: true,
        },
    });
    Word(parts.collect())
}

impl<'a> Parser<'a> {
    /// Reads up to the end of the text, or to what closes a block.
    pub fn lines(&mut self) -> Result<Vec<Line>, SyntaxError> {
        let mut lines = Vec::new();
        loop {
            self.skip_blank_lines();
            if self.is_at_end_or(")") || self.is_at_closing_word() {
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
        while let Some(join) = self.eat_join() {
            self.skip_blank_lines();
            pipelines.push((join, self.pipeline()?));
        }

        if self.peek() == Some('&') {
            return Err(ShellFeature::BackgroundJobs.at(self.at));
        }
        Ok(Line(pipelines))
    }

    fn eat_join(&mut self) -> Option<Join> {
        if self.eat("&&") {
            Some(Join::And)
        } else if self.eat("||") {
            Some(Join::Or)
        } else {
            None
        }
    }

    fn pipeline(&mut self) -> Result<Pipeline, SyntaxError> {
        let negated = self.eat("! ");

        let mut stages = vec![self.command()?];
        while !self.rest().starts_with("||") && self.eat("|") {
            if self.peek() == Some('&') {
                return Err(ShellFeature::PipeOfBothStreams.at(self.at));
            }

            self.skip_blank_lines();
            stages.push(self.command()?);
        }

        Ok(Pipeline { negated, stages })
    }

    fn command(&mut self) -> Result<Command, SyntaxError> {
        self.skip_blanks();
        let Some(compound) = self.compound()? else {
            return Ok(Command::Simple(self.simple_command()?));
        };

        let mut redirects = Vec::new();
        self.skip_blanks();
        while self.eat_redirect(&mut redirects)? {
            self.skip_blanks();
        }

        if !self.is_at_end_or(COMMAND_ENDS) && !self.is_at_closing_word() {
            return Err(Mistake::TextAfterBlock.at(self.at));
        }
        Ok(Command::Compound(compound, redirects))
    }

    fn simple_command(&mut self) -> Result<SimpleCommand, SyntaxError> {
        let start = self.at;
        if self.is_at_closing_word() {
            return Err(Mistake::NoCommandInBlock.at(start));
        }

        let mut command = SimpleCommand::default();
        loop {
            self.skip_blanks();
            if self.eat_redirect(&mut command.redirects)? {
                continue;
            }
            if self.is_at_end_or(COMMAND_ENDS) {
                break;
            }
            if self.peek() == Some('(') {
                return Err(ShellFeature::FunctionsOrArrays.at(self.at));
            }

            if !command.words.is_empty() {
                command.words.push(self.word()?);
            } else if let Some(name) = self.eat_assignment_name() {
                command.assignments.push((name.to_owned(), self.word()?));
            } else {
                command.words.push(self.program_name()?);
            }
        }

        let only_assigns = !command.assignments.is_empty() && command.redirects.is_empty();
        if command.words.is_empty() && !only_assigns {
            return Err(Mistake::NoCommandAtOperator.at(start));
        }

        builtin::check(&command.words).map_err(|mistake| mistake.at(start))?;
        Ok(command)
    }

    /// Reads a command's first word, and refuses one that only a full shell knows.
    fn program_name(&mut self) -> Result<Word, SyntaxError> {
        let start = self.at;
        let word = self.word()?;

        if let [Part::Bare(name)] = word.0.as_slice()
            && needs_full_shell(name)
        {
            return Err(ShellFeature::Keyword(name.clone()).at(start));
        }
        Ok(word)
    }

    /// Consumes `NAME=` if it is next, and returns the name.
    fn eat_assignment_name(&mut self) -> Option<&'a str> {
        let name = leading_name(self.rest());
        let after = &self.rest()[name.len()..];
        if !is_identifier(name) || !after.starts_with('=') {
            return None;
        }

        self.at += name.len() + 1;
        Some(name)
    }

    /// Consumes a redirect if one is next, and says whether one was.
    fn eat_redirect(&mut self, redirects: &mut Vec<Redirect>) -> Result<bool, SyntaxError> {
        let (prefix, operator) = split_stream_prefix(self.rest());
        if !operator.starts_with(['<', '>']) {
            return Ok(false);
        }
        if operator.starts_with("<<") {
            return Err(ShellFeature::HereDocuments.at(self.at));
        }

        let output = match (prefix, &operator[..1]) {
            ("" | "0", "<") => None,
            ("" | "1" | "&", ">") => Some(Stream::Out),
            ("2", ">") => Some(Stream::Err),
            _ => return Err(ShellFeature::OtherStreams.at(self.at)),
        };
        self.at += prefix.len() + 1;

        let redirect = match output {
            Some(stream) => self.output_redirect(stream)?,
            None => Redirect::Read(self.redirect_file()?),
        };
        let writes_both_streams = prefix == "&" && matches!(redirect, Redirect::Write { .. });

        redirects.push(redirect);
        if writes_both_streams {
            redirects.push(Redirect::Merge(Stream::Err));
        }
        Ok(true)
    }

    /// Reads what follows the first `>`.
    fn output_redirect(&mut self, stream: Stream) -> Result<Redirect, SyntaxError> {
        let other_stream = match stream {
            Stream::Out => "&2",
            Stream::Err => "&1",
        };
        if self.eat(other_stream) {
            return Ok(Redirect::Merge(stream));
        }

        let append = self.eat(">");
        let file = self.redirect_file()?;
        Ok(Redirect::Write {
            stream,
            append,
            file,
        })
    }

    fn redirect_file(&mut self) -> Result<Word, SyntaxError> {
        self.skip_blanks();
        if self.is_at_end_or(WORD_ENDS) {
            return Err(Mistake::RedirectWithoutFile.at(self.at));
        }
        self.word()
    }
}

fn needs_full_shell(name: &str) -> bool {
    UNSUPPORTED_KEYWORDS.contains(&name) || SHELL_ONLY_COMMANDS.contains(&name)
}

/// Splits off what would name a redirect's stream: digits, the `&` of `&>`, or nothing.
fn split_stream_prefix(text: &str) -> (&str, &str) {
    if text.starts_with("&>") {
        return text.split_at(1);
    }

    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    text.split_at(digits)
}
