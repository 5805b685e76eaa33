//! Making output fit to show, and numbers fit to read.

use std::time::Duration;

/// Spells out the control characters of a text, so that it cannot move the cursor or forge a line.
pub(super) fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());

    for c in text.chars() {
        if c.is_control() && c != '\t' {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Joins the characters that were cut in two at the end of a read.
#[derive(Default)]
pub(super) struct Utf8Joiner {
    /// The start of a character whose other bytes have not come yet.
    incomplete: Vec<u8>,
}

impl Utf8Joiner {
    /// Returns the bytes that were held back and the new ones, less an incomplete last character.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut all = std::mem::take(&mut self.incomplete);
        all.extend_from_slice(bytes);

        // A character has at most four bytes, so an incomplete one starts among the last three.
        let mut starts = all.len().saturating_sub(3)..all.len();
        if let Some(start) = starts.find(|&start| is_incomplete_character(&all[start..])) {
            self.incomplete = all.split_off(start);
        }
        all
    }

    /// The bytes that are still held back at the end of the output.
    pub(super) fn into_rest(self) -> Vec<u8> {
        self.incomplete
    }
}

fn is_incomplete_character(bytes: &[u8]) -> bool {
    str::from_utf8(bytes)
        .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
}

/// `part` of `whole`, as up to `width` blocks.
pub(super) fn bar(part: u64, whole: u64, width: usize) -> String {
    let fraction = part.min(whole) as f64 / whole.max(1) as f64;
    "█".repeat((fraction * width as f64).round() as usize)
}

/// Milliseconds, in the unit that suits them.
pub(super) fn duration(ms: u64) -> String {
    gates_host::time::human(Duration::from_millis(ms))
}

/// A number with its noun, such as `1 warning` and `2 warnings`.
pub(super) fn count(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

/// The width of a column that holds all these texts, as `format!` counts it.
pub(super) fn widest<'a>(texts: impl IntoIterator<Item = &'a str>) -> usize {
    let widths = texts.into_iter().map(|text| text.chars().count());
    widths.max().unwrap_or(0)
}

/// What `[matrix] local` has done to a run.
pub(super) fn cells_left_out(count: usize) -> String {
    match count {
        1 => "1 cell is left out here; --all-cells runs it".to_owned(),
        _ => format!("{count} cells are left out here; --all-cells runs them"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_character_waits_for_its_other_bytes() {
        let mut joiner = Utf8Joiner::default();

        assert_eq!(joiner.push(b"a\xe2\x82"), b"a");
        assert_eq!(joiner.push(b"\xac\xff"), b"\xe2\x82\xac\xff");
        assert_eq!(joiner.push(b"\xc3"), b"");
        assert_eq!(joiner.into_rest(), b"\xc3");
    }
}
