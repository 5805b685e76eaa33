//! The forms in which a secret may show in a command or in a tool's output.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use gates_host::{http, markup};

/// A shorter line of a secret, such as the `}` of a JSON key, would mask innocent output.
const SHORTEST_LINE: usize = 6;
/// A shorter piece of base64 could turn up in innocent output too.
const SHORTEST_BASE64: usize = 8;
/// The line widths of `base64`, and of `openssl base64`.
const BASE64_LINE_WIDTHS: [usize; 2] = [76, 64];

/// Every form of a secret that is masked. Journals name a spelling by its place in this list, so
/// the order is a stored format, and a new spelling goes at the end.
pub(super) fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let mut plain = vec![value, value.trim_ascii()];

    // Tools re-indent the lines of a secret, and change their ends.
    for line in value.split(|&byte| byte == b'\n') {
        let line = line.trim_ascii();
        if line.len() >= SHORTEST_LINE {
            plain.push(line);
        }
    }

    let mut all: Vec<Vec<u8>> = plain.iter().map(|bytes| bytes.to_vec()).collect();
    for bytes in plain {
        if let Ok(text) = str::from_utf8(bytes) {
            all.extend(escaped(text).map(String::into_bytes));
        }
    }

    all.extend(in_base64(value.trim_ascii()));
    all
}

fn escaped(text: &str) -> [String; 19] {
    [
        // xtask's own echo of a command, and `set -x`; then the same for a nested command.
        in_single_quotes(text),
        in_single_quotes(&in_single_quotes(text)),
        // Python's shlex.
        text.replace('\'', r#"'"'"'"#),
        // PowerShell and YAML; cmd and CSV.
        text.replace('\'', "''"),
        text.replace('"', "\"\""),
        // A shell's double quotes; Python's repr; `printf %q`.
        with_backslashes(text, "\\\"$`"),
        with_backslashes(text, "\\'"),
        with_backslashes(text, "\\'\"$` !&()*,;<>?[]^{|}"),
        in_json(text),
        in_json(&in_json(text)),
        with_unicode_escapes(&in_json(text)),
        // Rust's debug form of a text, and Python's of bytes.
        without_quotes(&format!("{text:?}")),
        text.as_bytes()
            .escape_ascii()
            .to_string()
            .replace("\\\"", "\""),
        // xtask's own messages about a path, on Windows.
        text.replace('\\', "/"),
        markup::escape(text),
        markup::escape(text).replace('\'', "&#x27;"),
        // A part of a URL; a URL's path; a form's field.
        http::url_encode(text, http::URL_PART),
        http::url_encode(text, http::URL_PATH),
        http::url_encode(text, http::URL_PART).replace("%20", "+"),
    ]
}

fn in_single_quotes(text: &str) -> String {
    text.replace('\'', r"'\''")
}

fn in_json(text: &str) -> String {
    without_quotes(&serde_json::Value::from(text).to_string())
}

fn without_quotes(quoted: &str) -> String {
    quoted[1..quoted.len() - 1].to_owned()
}

fn with_unicode_escapes(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}

fn with_backslashes(text: &str, special: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if special.contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// As part of a longer text, such as the `user:password` of an HTTP header, a secret is encoded in
/// one of three alignments.
fn in_base64(value: &[u8]) -> Vec<Vec<u8>> {
    let mut spellings = Vec::new();
    for bytes_before in 0..3 {
        let standard = base64_after(bytes_before, value);
        let url_safe = standard.replace('+', "-").replace('/', "_");
        spellings.push(standard.as_bytes().to_vec());
        spellings.push(url_safe.into_bytes());

        if bytes_before == 0 {
            for width in BASE64_LINE_WIDTHS {
                spellings.extend(standard.as_bytes().chunks(width).map(<[u8]>::to_vec));
            }
        }
    }

    spellings.retain(|spelling| spelling.len() >= SHORTEST_BASE64);
    spellings
}

/// The value's base64 when so many bytes come before it. The characters at its ends, which share
/// bits with the bytes around it, are left out.
fn base64_after(bytes_before: usize, value: &[u8]) -> String {
    let encoded = STANDARD_NO_PAD.encode([&vec![0; bytes_before], value].concat());

    // Each character holds six bits. An empty value may end before it starts.
    let start = (bytes_before * 8).div_ceil(6);
    let end = (bytes_before + value.len()) * 8 / 6;
    encoded[start..end.max(start)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_keep_the_places_that_journals_name() {
        let all = spellings(b" it's a?>\n");

        for (index, expected) in [
            (0, " it's a?>\n"),
            (1, "it's a?>"),
            (22, r"it'\''s a?>"),
            (40, "it%27s+a%3F%3E"),
            (60, "aXQncyBhPz"),
        ] {
            assert_eq!(all[index], expected.as_bytes(), "{index}");
        }
    }
}
