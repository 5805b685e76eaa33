//! Whether Python's SAX parser would read an XML file.

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use roxmltree::{Document, ParsingOptions};

use super::decode::decode;
use super::finding::FileFinding;

/// The Python hook ignores namespaces, and roxmltree cannot. So each colon is replaced by this
/// letter, which names may hold.
const COLON_STAND_IN: &str = "\u{2d0}";

pub(crate) fn check(bytes: &[u8]) -> Result<(), FileFinding> {
    let encoding = declared_encoding(bytes).unwrap_or(UTF_8);
    let mut text = decode(encoding, bytes)?.replace(':', COLON_STAND_IN);
    let has_external_dtd = has_external_dtd(&text);

    while let Err(error) = parse(&text) {
        // An external DTD is never fetched, and may define the entity. So parse again without the
        // references to that entity.
        if has_external_dtd && let roxmltree::Error::UnknownEntityReference(name, _) = &error {
            let reference = format!("&{name};");
            if text.contains(&reference) {
                text = text.replace(&reference, "");
                continue;
            }
        }

        let message = format!("not valid XML: {error}").replace(COLON_STAND_IN, ":");
        return Err(FileFinding::at(error.pos().row as usize, message));
    }
    Ok(())
}

fn parse(text: &str) -> Result<(), roxmltree::Error> {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };

    Document::parse_with_options(text, options)?;
    Ok(())
}

/// The encoding that `<?xml ... encoding="..."?>` names.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let rest = bytes.strip_prefix(b"<?xml")?;
    let end = memmem::find(rest, b"?>")?;
    let declaration = str::from_utf8(&rest[..end]).ok()?;

    let (_, after_name) = declaration.split_once("encoding")?;
    let label = after_name.split(['"', '\'']).nth(1)?;

    // Python also takes `latin-1` for `latin1`.
    let label = label.to_lowercase().replace("latin-", "latin");
    Encoding::for_label(label.as_bytes())
}

/// Whether the DOCTYPE refers to a DTD in another file.
fn has_external_dtd(text: &str) -> bool {
    let Some((_, doctype)) = text.split_once("<!DOCTYPE") else {
        return false;
    };

    let head = match doctype.split_once(['>', '[']) {
        Some((head, _)) => head,
        None => doctype,
    };
    head.contains("SYSTEM") || head.contains("PUBLIC")
}
