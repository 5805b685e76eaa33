//! Whether Python would load a TOML or an XML file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use gates::host::bytes::line_at;
use toml_parser::lexer::TokenKind;

use super::text::Problem;

/// A byte order mark overrides `encoding`.
pub fn decode<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if is_malformed { Err(malformed(&text, encoding)) } else { Ok(text) }
}

/// Points at the first place that could not be decoded.
pub fn malformed(text: &str, encoding: &'static Encoding) -> Problem {
    let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
    (Some(line_at(text.as_bytes(), offset)), format!("this is not {}", encoding.name()))
}

/// `tomllib` reads TOML 1.0, and the toml crate 1.1; so what 1.1 added is refused here.
pub fn toml(bytes: &[u8]) -> Result<(), Problem> {
    let refuse = |offset: usize, reason: &str| Err((Some(line_at(bytes, offset)), format!("not valid TOML: {reason}")));
    if Encoding::for_bom(bytes).is_some() {
        return refuse(0, "it starts with a byte order mark");
    }
    let text = &*decode(UTF_8, bytes)?;
    if let Err(error) = toml::de::DeTable::parse(text) {
        return refuse(error.span().map_or(0, |span| span.start), error.message());
    }
    let (mut open, mut previous) = (Vec::new(), TokenKind::Newline);
    for token in toml_parser::Source::new(text).lex().filter(|token| token.kind() != TokenKind::Whitespace) {
        let (kind, start) = (token.kind(), token.span().start());
        let written = &text[start..token.span().end()];
        let is_newer = match kind {
            TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => {
                open.push(kind);
                false
            }
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => {
                open.pop() == Some(TokenKind::LeftCurlyBracket) && previous == TokenKind::Comma
            }
            TokenKind::Newline => open.last() == Some(&TokenKind::LeftCurlyBracket),
            TokenKind::BasicString | TokenKind::MlBasicString => {
                written.replace(r"\\", "").split('\\').skip(1).any(|escape| escape.starts_with(['e', 'x']))
            }
            TokenKind::Atom if previous != TokenKind::Dot => {
                written.split_once(':').is_some_and(|(_, minutes)| minutes.as_bytes().get(2) != Some(&b':'))
            }
            _ => false,
        };
        if is_newer {
            return refuse(start, "this needs TOML 1.1");
        }
        previous = kind;
    }
    Ok(())
}

/// What `<?xml ... encoding="..."?>` names.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let rest = bytes.strip_prefix(b"<?xml")?;
    let declaration = str::from_utf8(&rest[..memchr::memmem::find(rest, b"?>")?]).ok()?;
    let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    // Python also takes `latin-1` for `latin1`.
    Encoding::for_label(label.to_lowercase().replace("latin-", "latin").as_bytes())
}

pub fn xml(bytes: &[u8]) -> Result<(), Problem> {
    let text = decode(declared_encoding(bytes).unwrap_or(UTF_8), bytes)?;
    // The original knows no namespaces: to it a colon is one more letter of a name.
    let mut text = text.replace(':', "\u{2d0}");
    let has_outside_dtd = text
        .split_once("<!DOCTYPE")
        .and_then(|(_, rest)| rest.split(['>', '[']).next())
        .is_some_and(|head| head.contains("SYSTEM") || head.contains("PUBLIC"));
    loop {
        match roxmltree::Document::parse_with_options(
            &text,
            roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
        )
        .map(drop)
        {
            Ok(()) => return Ok(()),
            // The DTD, which nobody fetches, may define it.
            Err(roxmltree::Error::UnknownEntityReference(name, _))
                if has_outside_dtd && text.contains(&format!("&{name};")) =>
            {
                text = text.replace(&format!("&{name};"), "")
            }
            Err(error) => {
                return Err((
                    Some(error.pos().row as usize),
                    format!("not valid XML: {error}").replace('\u{2d0}', ":"),
                ));
            }
        }
    }
}
