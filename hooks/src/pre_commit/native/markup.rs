//! Whether Python would load a TOML or an XML file.

use gates::host::bytes::line_at;
use gates::host::text::from_utf16;
use toml_parser::lexer::TokenKind;

use super::text::Hit;

pub fn utf8(bytes: &[u8]) -> Result<&str, Hit> {
    std::str::from_utf8(bytes)
        .map_err(|error| (Some(line_at(bytes, error.valid_up_to())), "this is not UTF-8".to_owned()))
}

/// `tomllib` reads TOML 1.0, and the toml crate 1.1; so what 1.1 added is refused here.
pub fn toml(bytes: &[u8]) -> Result<(), Hit> {
    let text = utf8(bytes)?;
    let refuse = |offset: usize, reason: &str| Err((Some(line_at(bytes, offset)), format!("not valid TOML: {reason}")));
    if text.starts_with('\u{feff}') {
        return refuse(0, "it starts with a byte order mark");
    }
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

pub fn xml(bytes: &[u8]) -> Result<(), Hit> {
    let declaration = String::from_utf8_lossy(&bytes[..bytes.len().min(120)]).to_lowercase();
    let is_single_byte = declaration.starts_with("<?xml")
        && ["iso-8859", "latin", "windows-125"]
            .iter()
            .any(|name| declaration.split("?>").next().is_some_and(|inside| inside.contains(name)));
    let text = match from_utf16(bytes) {
        Some(text) => text,
        None if is_single_byte => bytes.iter().map(|&byte| char::from(byte)).collect(),
        None => utf8(bytes)?.to_owned(),
    };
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
