//! Puts the colours back into compilers' messages.
//!
//! Steps write to a pipe, so compilers send no colours. A flag that forced them would make Ninja
//! build everything again whenever a run moved between a terminal and a hook.

use super::out::{Out, Tone};

const SEVERITIES: [(&str, Tone); 5] = [
    ("fatal error", Tone::Bad),
    ("error", Tone::Bad),
    ("warning", Tone::Warning),
    ("note", Tone::Note),
    ("remark", Tone::Note),
];

/// A severity is looked for after only this many of a line's `: `.
const MOST_SEPARATORS: usize = 4;

/// Highlights one line of output, and makes it safe to show.
pub(super) fn line(out: &Out, line: &str) -> String {
    highlighted(out, line).unwrap_or_else(|| out.paint(Tone::Plain, line))
}

/// Highlights output as it streams. All that is not a compiler's message stays as it is.
pub(super) fn stream(out: &Out, bytes: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());

    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        match highlighted_piece(out, piece) {
            Some(line) => shown.extend_from_slice(line.as_bytes()),
            None => shown.extend_from_slice(piece),
        }
    }
    shown
}

/// As [`highlighted`], for raw bytes with their line end.
fn highlighted_piece(out: &Out, piece: &[u8]) -> Option<String> {
    let piece = str::from_utf8(piece).ok()?;
    let text = piece.trim_end_matches(['\r', '\n']);
    let line = highlighted(out, text)?;

    // Painting would spell out the line's own colours and cursor moves.
    if text.contains(['\x1b', '\r']) {
        return None;
    }
    Some(line + &piece[text.len()..])
}

/// `None` for a line that is no part of a compiler's message.
fn highlighted(out: &Out, line: &str) -> Option<String> {
    highlighted_carets(out, line).or_else(|| highlighted_message(out, line))
}

/// For the line that points into the source, such as `   |   ^~~~`.
fn highlighted_carets(out: &Out, line: &str) -> Option<String> {
    let marks = line.trim_start_matches([' ', '|']);
    if !marks.contains('^') || !marks.chars().all(|c| "^~ ".contains(c)) {
        return None;
    }

    let margin = &line[..line.len() - marks.len()];
    Some(format!("{margin}{}", out.paint(Tone::Good, marks)))
}

/// For a line such as `a.c:1:2: error: ...`.
fn highlighted_message(out: &Out, line: &str) -> Option<String> {
    for (at, separator) in line.match_indices(": ").take(MOST_SEPARATORS) {
        let (place, rest) = line.split_at(at + separator.len());

        for (severity, tone) in SEVERITIES {
            if let Some(message) = rest.strip_prefix(severity)
                && message.starts_with([':', ' '])
            {
                let mut shown = out.paint(Tone::Heading, place);
                shown += &out.paint(tone, severity);
                shown += &out.paint(Tone::Plain, message);
                return Some(shown);
            }
        }
    }
    None
}
