//! The latest output that was not worth cutting into lines.

/// Tools name a failure after its output, so this much is held back for when they do.
const KEPT_BYTES: usize = 64 << 10;
/// How far into an earlier piece of output a line's sign is looked for.
const OVERLAP: usize = 256;

#[derive(Default)]
pub(super) struct Backlog {
    bytes: Vec<u8>,
    dropped_lines: usize,
}

impl Backlog {
    /// Returns the new bytes together with the start of their first line.
    pub fn push(&mut self, bytes: &[u8]) -> &[u8] {
        if self.bytes.len() > 4 * KEPT_BYTES {
            self.drop_oldest();
        }

        let earliest = self.bytes.len().saturating_sub(OVERLAP);
        let line_start = memchr::memrchr(b'\n', &self.bytes[earliest..]).map_or(0, |at| at + 1);

        self.bytes.extend_from_slice(bytes);
        &self.bytes[earliest + line_start..]
    }

    /// Cuts at the end of a line, unless one line fills all that is kept.
    fn drop_oldest(&mut self) {
        let excess = self.bytes.len() - KEPT_BYTES;
        let end = memchr::memchr(b'\n', &self.bytes[excess..]).map_or(excess, |at| excess + at + 1);

        self.dropped_lines += memchr::memchr_iter(b'\n', &self.bytes[..end]).count();
        self.bytes.drain(..end);
    }

    /// How many lines were dropped, and the output after them.
    pub fn take(&mut self) -> (usize, Vec<u8>) {
        let taken = std::mem::take(self);
        (taken.dropped_lines, taken.bytes)
    }
}
