//! The forms in which a secret may show in a command or in a tool's output.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::host::{http, markup};

/// A shorter line of a multi-line secret, such as the `}` of a JSON key, would mask innocent output.
const SHORTEST_LINE: usize = 6;
const SHORTEST_BASE64: usize = 8;

/// Journals name a spelling by its place in this list, so new ones go at the end.
pub fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    // Tools re-indent the lines, and change their ends.
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.len() >= SHORTEST_LINE);
    let plain: Vec<&[u8]> = [value, value.trim_ascii()].into_iter().chain(lines).collect();
    let mut all: Vec<Vec<u8>> = plain.iter().map(|bytes| bytes.to_vec()).collect();
    for text in plain.iter().filter_map(|bytes| str::from_utf8(bytes).ok()) {
        all.extend(escaped(text).map(String::into_bytes));
    }
    all.extend(in_base64(value.trim_ascii()));
    all
}

fn escaped(text: &str) -> [String; 13] {
    let in_single_quotes = |text: &str| text.replace('\'', r"'\''");
    let without_quotes = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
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
        without_quotes(serde_json::Value::from(text).to_string()),
        without_quotes(format!("{text:?}")),
        markup::escape(text),
        http::percent_encode(text, b"-._~"),
        http::percent_encode(text, b"-._~/"),
    ]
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
        if own.len() >= SHORTEST_BASE64 {
            spellings.push(encoded.as_bytes()[own].to_vec());
        }
    }
    spellings
}
