//! Making output fit to show, and numbers fit to read.

/// Text with its control characters spelt out, so that it cannot move the cursor or forge a line.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\t' {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Joins characters that a read cut in two.
#[derive(Default)]
pub struct Utf8(Vec<u8>);

impl Utf8 {
    /// The bytes so far, less a character that is not complete yet.
    pub fn whole(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut all = std::mem::take(&mut self.0);
        all.extend_from_slice(bytes);
        let is_cut = |start: &usize| {
            std::str::from_utf8(&all[*start..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };

        if let Some(start) = (all.len().saturating_sub(3)..all.len()).find(is_cut) {
            self.0 = all.split_off(start);
        }
        all
    }

    pub fn rest(self) -> Vec<u8> {
        self.0
    }
}

/// `part` of `whole`, as up to `width` blocks.
pub fn bar(part: u64, whole: u64, width: usize) -> String {
    "█".repeat((part.min(whole) as f64 / whole.max(1) as f64 * width as f64).round() as usize)
}

pub fn duration(ms: u64) -> String {
    gates_host::time::human(std::time::Duration::from_millis(ms))
}

/// Such as `1 warning` and `2 warnings`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
