//! Compilers' colours. Steps write to a pipe, so compilers send none, and a flag that forced them would make Ninja
//! build everything again whenever a run moved between a terminal and a hook. So they are put back here.

use super::out::{Out, Tone};

const SEVERITIES: [(&str, Tone); 5] = [
    ("fatal error", Tone::Bad),
    ("error", Tone::Bad),
    ("warning", Tone::Warning),
    ("note", Tone::Note),
    ("remark", Tone::Note),
];

/// One line of output, made safe to show.
pub fn line(out: &Out, line: &str) -> String {
    painted(out, line).unwrap_or_else(|| out.paint(Tone::Plain, line))
}

/// Output as it streams. What is no whole line of plain text stays as it is.
pub fn stream(out: &Out, bytes: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        let text = str::from_utf8(piece).unwrap_or_default();
        let (text, end) = text.split_at(text.trim_end_matches(['\r', '\n']).len());
        match painted(out, text) {
            Some(line) if !text.contains(['\x1b', '\r']) => shown.extend((line + end).bytes()),
            _ => shown.extend(piece),
        }
    }
    shown
}

fn painted(out: &Out, line: &str) -> Option<String> {
    let marks = line.trim_start_matches([' ', '|']);
    if marks.contains('^') && marks.chars().all(|c| "^~ ".contains(c)) {
        return Some(format!(
            "{}{}",
            &line[..line.len() - marks.len()],
            out.paint(Tone::Good, marks)
        ));
    }

    for (at, _) in line.match_indices(": ").take(4) {
        let (place, rest) = line.split_at(at + 2);
        for (word, tone) in SEVERITIES {
            if let Some(message) = rest
                .strip_prefix(word)
                .filter(|message| message.starts_with([':', ' ']))
            {
                return Some(
                    out.paint(Tone::Heading, place)
                        + &out.paint(tone, word)
                        + &out.paint(Tone::Plain, message),
                );
            }
        }
    }
    None
}
