//! A step's output as the lines that a terminal would show.

/// A line is cut after this many bytes.
const LONGEST_LINE: usize = 2000;

/// A tool's output without its colours.
pub fn uncolored(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Cuts a step's output into plain lines.
#[derive(Default)]
pub struct Lines {
    /// The start of the line that has not ended yet.
    open: Vec<u8>,
}

impl Lines {
    /// All lines of some output, also a last one without an end.
    pub fn of(bytes: &[u8]) -> Vec<String> {
        let mut reader = Lines::default();
        let mut lines = reader.push(bytes);
        lines.extend(reader.rest());
        lines
    }

    pub(super) fn is_inside_line(&self) -> bool {
        !self.open.is_empty()
    }

    /// The line that has begun and not ended.
    pub fn rest(&mut self) -> Option<String> {
        if self.open.is_empty() {
            None
        } else {
            self.push(b"\n").pop()
        }
    }

    /// The lines that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_LINE - self.open.len();
            self.open.extend(&piece[..piece.len().min(room)]);

            if piece.ends_with(b"\n") {
                lines.push(as_shown(&self.open));
                self.open.clear();
            }
        }
        lines
    }
}

/// Of a line that was redrawn after a carriage return, only the last drawing counts.
fn as_shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_end();
    let mut line = match text.rsplit_once('\r') {
        Some((_, last)) => uncolored(last),
        None => uncolored(text),
    };

    if bytes.len() == LONGEST_LINE {
        line += " [cut]";
    }
    line
}
