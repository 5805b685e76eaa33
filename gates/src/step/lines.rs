//! A step's output as the lines that a terminal would show.

/// A tool's output without its colours.
pub fn uncolored(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Cuts a step's output into plain lines.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// The lines that these bytes complete. Of each, only its start and its last redraw count.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        const LONGEST: usize = 2000;
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.0.extend(&piece[..piece.len().min(LONGEST - self.0.len())]);
            if piece.ends_with(b"\n") {
                lines.push(uncolored(
                    String::from_utf8_lossy(&self.0).trim_end().rsplit('\r').next().unwrap_or_default(),
                ));
                self.0.clear();
            }
        }
        lines
    }
}
