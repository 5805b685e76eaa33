//! Whether Python's `tomllib` would load a file.
//!
//! `tomllib` reads TOML 1.0 and the toml crate 1.1, so what 1.1 has added is refused here.

use encoding_rs::Encoding;
use gates_host::bytes::line_at;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::decode::decode_utf8;
use super::finding::FileFinding;

#[derive(Debug, thiserror::Error)]
enum TomlError {
    #[error("it starts with a byte order mark")]
    ByteOrderMark,
    #[error("{}", .0.message())]
    Syntax(toml::de::Error),
    #[error("this number has no digits")]
    NoDigits { offset: usize },
    #[error("this needs TOML 1.1")]
    NewerSyntax { offset: usize },
}

impl TomlError {
    fn offset(&self) -> usize {
        match self {
            TomlError::ByteOrderMark => 0,
            TomlError::Syntax(error) => error.span().map_or(0, |span| span.start),
            TomlError::NoDigits { offset } | TomlError::NewerSyntax { offset } => *offset,
        }
    }

    fn finding_in(&self, bytes: &[u8]) -> FileFinding {
        let line = line_at(bytes, self.offset());
        FileFinding::at(line, format!("not valid TOML: {self}"))
    }
}

pub(crate) fn check(bytes: &[u8]) -> Result<(), FileFinding> {
    if Encoding::for_bom(bytes).is_some() {
        return Err(TomlError::ByteOrderMark.finding_in(bytes));
    }

    let text = decode_utf8(bytes)?;
    parse(&text).map_err(|error| error.finding_in(bytes))
}

fn parse(text: &str) -> Result<(), TomlError> {
    let table = DeTable::parse(text)
        .map_err(TomlError::Syntax)?
        .into_inner();

    if let Some(offset) = table.values().find_map(find_integer_without_digits) {
        return Err(TomlError::NoDigits { offset });
    }
    if let Some(offset) = find_toml_1_1_syntax(text) {
        return Err(TomlError::NewerSyntax { offset });
    }
    Ok(())
}

/// The offset of a bare `0x` or the like. The parser lets that through, and leaves the error to
/// whoever asks for the value.
fn find_integer_without_digits(value: &Spanned<DeValue>) -> Option<usize> {
    match value.get_ref() {
        DeValue::Integer(number) if number.as_str().is_empty() => Some(value.span().start),
        DeValue::Array(items) => items.iter().find_map(find_integer_without_digits),
        DeValue::Table(table) => table.values().find_map(find_integer_without_digits),
        _ => None,
    }
}

/// The offset of the first token that TOML 1.0 does not allow.
fn find_toml_1_1_syntax(text: &str) -> Option<usize> {
    let mut open_brackets = Vec::new();
    let mut previous = TokenKind::Newline;

    for token in toml_parser::Source::new(text).lex() {
        let kind = token.kind();
        let start = token.span().start();
        let written = &text[start..token.span().end()];

        let needs_1_1 = match kind {
            TokenKind::Whitespace => continue,
            TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => {
                open_brackets.push(kind);
                false
            }
            // A trailing comma in an inline table.
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => {
                let closed = open_brackets.pop();
                closed == Some(TokenKind::LeftCurlyBracket) && previous == TokenKind::Comma
            }
            // A line break in an inline table.
            TokenKind::Newline => open_brackets.last() == Some(&TokenKind::LeftCurlyBracket),
            TokenKind::BasicString | TokenKind::MlBasicString => has_1_1_escape(written),
            // After a dot come the fraction of a second and the offset, such as `5-07:00`.
            TokenKind::Atom if previous != TokenKind::Dot => is_time_without_seconds(written),
            _ => false,
        };

        if needs_1_1 {
            return Some(start);
        }
        previous = kind;
    }
    None
}

/// Whether a string has the escape `\e` or `\xHH`.
fn has_1_1_escape(written: &str) -> bool {
    let mut chars = written.chars();
    while let Some(c) = chars.next() {
        if c == '\\' && matches!(chars.next(), Some('e' | 'x')) {
            return true;
        }
    }
    false
}

fn is_time_without_seconds(atom: &str) -> bool {
    match atom.split_once(':') {
        Some((_, from_minutes)) => from_minutes.as_bytes().get(2) != Some(&b':'),
        None => false,
    }
}
