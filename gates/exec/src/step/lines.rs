//! A step's output as the lines that a terminal would show.

/// A tool's output without its colours.
pub fn uncolored(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Cuts a step's output into plain lines.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// All lines of some output, also a last one without an end.
    pub fn of(bytes: &[u8]) -> Vec<String> {
        let mut reader = Lines::default();
        let mut lines = reader.push(bytes);
        lines.extend(reader.rest());
        lines
    }

    /// The line that has begun and not ended.
    pub fn rest(&mut self) -> Option<String> {
        if self.0.is_empty() {
            None
        } else {
            self.push(b"\n").pop()
        }
    }

    /// The lines that these bytes complete. Of each, only its start and its last redraw count.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        const LONGEST: usize = 2000;
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.0
                .extend(&piece[..piece.len().min(LONGEST - self.0.len())]);
            if piece.ends_with(b"\n") {
                let mut line = uncolored(
                    String::from_utf8_lossy(&self.0)
                        .trim_end()
                        .rsplit('\r')
                        .next()
                        .unwrap_or_default(),
                );
                if self.0.len() == LONGEST {
                    line += " [cut]";
                }

                lines.push(line);
                self.0.clear();
            }
        }
        lines
    }
}
