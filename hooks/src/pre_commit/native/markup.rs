//! Whether Python would load a TOML or an XML file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use gates_host::bytes::line_at;
use toml::de::DeValue;
use toml_parser::lexer::TokenKind;

use super::finding::Problem;

/// A byte order mark overrides `encoding`.
pub fn decode<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        Err(malformed(&text, encoding))
    } else {
        Ok(text)
    }
}

/// Points at the first place that could not be decoded.
pub fn malformed(text: &str, encoding: &'static Encoding) -> Problem {
    let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
    Problem::at(
        line_at(text.as_bytes(), offset),
        format!("this is not {}", encoding.name()),
    )
}

/// `tomllib` reads TOML 1.0, and the toml crate 1.1; so what 1.1 added is refused here.
pub fn toml(bytes: &[u8]) -> Result<(), Problem> {
    let refuse = |offset: usize, reason: &str| {
        Err(Problem::at(
            line_at(bytes, offset),
            format!("not valid TOML: {reason}"),
        ))
    };

    if Encoding::for_bom(bytes).is_some() {
        return refuse(0, "it starts with a byte order mark");
    }

    let text = &*decode(UTF_8, bytes)?;
    let table = match toml::de::DeTable::parse(text) {
        Ok(table) => table.into_inner(),
        Err(error) => return refuse(error.span().map_or(0, |span| span.start), error.message()),
    };

    if let Some(offset) = table.values().find_map(find_integer_without_digits) {
        return refuse(offset, "this number has no digits");
    }

    match find_toml_1_1_syntax(text) {
        Some(offset) => refuse(offset, "this needs TOML 1.1"),
        None => Ok(()),
    }
}

/// The parser lets `0x` through, and leaves it to whoever asks for the value.
fn find_integer_without_digits(value: &toml::Spanned<DeValue>) -> Option<usize> {
    match value.get_ref() {
        DeValue::Integer(number) if number.as_str().is_empty() => Some(value.span().start),
        DeValue::Array(items) => items.iter().find_map(find_integer_without_digits),
        DeValue::Table(table) => table.values().find_map(find_integer_without_digits),
        _ => None,
    }
}

/// The offset of the first token that TOML 1.0 does not allow.
fn find_toml_1_1_syntax(text: &str) -> Option<usize> {
    let mut open = Vec::new();
    let mut previous = TokenKind::Newline;
    for token in toml_parser::Source::new(text)
        .lex()
        .filter(|token| token.kind() != TokenKind::Whitespace)
    {
        let kind = token.kind();
        let start = token.span().start();
        let written = &text[start..token.span().end()];
        let is_newer = match kind {
            TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => {
                open.push(kind);
                false
            }
            // A trailing comma in an inline table.
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => {
                open.pop() == Some(TokenKind::LeftCurlyBracket) && previous == TokenKind::Comma
            }
            // A line break in an inline table.
            TokenKind::Newline => open.last() == Some(&TokenKind::LeftCurlyBracket),
            // The escapes `\e` and `\xHH`.
            TokenKind::BasicString | TokenKind::MlBasicString => written
                .replace(r"\\", "")
                .split('\\')
                .skip(1)
                .any(|escape| escape.starts_with(['e', 'x'])),
            // A time without seconds.
            TokenKind::Atom if previous != TokenKind::Dot => written
                .split_once(':')
                .is_some_and(|(_, minutes)| minutes.as_bytes().get(2) != Some(&b':')),
            _ => false,
        };

        if is_newer {
            return Some(start);
        }
        previous = kind;
    }
    None
}

/// What `<?xml ... encoding="..."?>` names.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let rest = bytes.strip_prefix(b"<?xml")?;
    let declaration = str::from_utf8(&rest[..memchr::memmem::find(rest, b"?>")?]).ok()?;
    let label = declaration
        .split_once("encoding")?
        .1
        .split(['"', '\''])
        .nth(1)?;

    // Python also takes `latin-1` for `latin1`.
    Encoding::for_label(label.to_lowercase().replace("latin-", "latin").as_bytes())
}

/// Whether the DOCTYPE refers to a DTD in another file.
fn has_external_dtd(text: &str) -> bool {
    let Some((_, doctype)) = text.split_once("<!DOCTYPE") else {
        return false;
    };

    let head = doctype.split(['>', '[']).next().unwrap_or_default();
    head.contains("SYSTEM") || head.contains("PUBLIC")
}

pub fn xml(bytes: &[u8]) -> Result<(), Problem> {
    // The Python hook ignores namespaces, and roxmltree cannot. So each colon becomes a letter that names may hold.
    const COLON_STAND_IN: &str = "\u{2d0}";
    let text = decode(declared_encoding(bytes).unwrap_or(UTF_8), bytes)?;
    let mut text = text.replace(':', COLON_STAND_IN);
    let has_external_dtd = has_external_dtd(&text);
    loop {
        let options = roxmltree::ParsingOptions {
            allow_dtd: true,
            ..Default::default()
        };
        let Err(error) = roxmltree::Document::parse_with_options(&text, options) else {
            return Ok(());
        };

        // An external DTD is never fetched, and may define the entity. So parse again without it.
        if has_external_dtd && let roxmltree::Error::UnknownEntityReference(name, _) = &error {
            let reference = format!("&{name};");
            if text.contains(&reference) {
                text = text.replace(&reference, "");
                continue;
            }
        }

        let message = format!("not valid XML: {error}").replace(COLON_STAND_IN, ":");
        return Err(Problem::at(error.pos().row as usize, message));
    }
}
