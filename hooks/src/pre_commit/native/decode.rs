//! Strict decoding for the parsers, where a malformed byte is a finding.
//!
//! `gates_host::text` does not serve here: each Python hook has its own rule for a file's encoding.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use gates_host::bytes::line_at;

use super::finding::FileFinding;

/// Decodes in `encoding`, unless a byte order mark names another. The mark is dropped.
pub(crate) fn decode<'a>(
    encoding: &'static Encoding,
    bytes: &'a [u8],
) -> Result<Cow<'a, str>, FileFinding> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        return Err(malformed(&text, encoding));
    }
    Ok(text)
}

/// Decodes as UTF-8 and nothing else. A byte order mark of UTF-8 is dropped.
pub(crate) fn decode_utf8(bytes: &[u8]) -> Result<Cow<'_, str>, FileFinding> {
    let (text, is_malformed) = UTF_8.decode_with_bom_removal(bytes);
    if is_malformed {
        return Err(malformed(&text, UTF_8));
    }
    Ok(text)
}

/// Points at the first place that could not be decoded.
fn malformed(text: &str, encoding: &'static Encoding) -> FileFinding {
    let line = match text.find(char::REPLACEMENT_CHARACTER) {
        Some(offset) => line_at(text.as_bytes(), offset),
        None => 1,
    };

    FileFinding::at(line, format!("this is not {}", encoding.name()))
}
