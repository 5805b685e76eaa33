//! The forms in which a secret may show in a command or in a tool's output.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use gates_host::{http, markup};

/// A shorter line of a multi-line secret, such as the `}` of a JSON key, would mask innocent output.
const SHORTEST_LINE: usize = 6;
const SHORTEST_BASE64: usize = 8;

/// Journals name a spelling by its place in this list, so new ones go at the end.
pub fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    // Tools re-indent the lines, and change their ends.
    let lines = value
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| line.len() >= SHORTEST_LINE);
    let plain: Vec<&[u8]> = [value, value.trim_ascii()]
        .into_iter()
        .chain(lines)
        .collect();
    let mut all: Vec<Vec<u8>> = plain.iter().map(|bytes| bytes.to_vec()).collect();
    for text in plain.iter().filter_map(|bytes| str::from_utf8(bytes).ok()) {
        all.extend(escaped(text).map(String::into_bytes));
    }

    all.extend(in_base64(value.trim_ascii()));
    all
}

fn escaped(text: &str) -> [String; 19] {
    let in_json = |text: &str| without_quotes(&serde_json::Value::from(text).to_string());
    let in_single_quotes = |text: &str| text.replace('\'', r"'\''");

    [
        // xtask's own echo of a command, and `set -x`; then the same for a command inside a command.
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
        http::percent_encode(text, b"-._~"),
        http::percent_encode(text, b"-._~/"),
        http::percent_encode(text, b"-._~ ").replace(' ', "+"),
    ]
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

/// As part of a longer text, such as the `user:password` of an HTTP header, it has one of three alignments.
/// The characters at its ends, which share bits with its neighbours, are left out.
fn in_base64(value: &[u8]) -> Vec<Vec<u8>> {
    let mut spellings = Vec::new();
    for shift in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&vec![0; shift], value].concat());
        let own = (shift * 8).div_ceil(6)..(shift + value.len()) * 8 / 6;
        let own = encoded.get(own).unwrap_or_default();
        spellings.extend(
            [own.to_owned(), own.replace('+', "-").replace('/', "_")].map(String::into_bytes),
        );
        if shift == 0 {
            // The lines of `base64`, and of `openssl base64`.
            spellings.extend(
                [76, 64]
                    .into_iter()
                    .flat_map(|width| own.as_bytes().chunks(width))
                    .map(<[u8]>::to_vec),
            );
        }
    }

    spellings.retain(|spelling| spelling.len() >= SHORTEST_BASE64);
    spellings
}
