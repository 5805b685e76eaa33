//! Keeps GitHub's runner from taking a tool's output for a workflow command.
//!
//! The runner prints the lines that switch commands off and on. So they are switched off only just
//! before a line that could be a command, and on again only for a command of xtask's own.

use std::borrow::Cow;

/// A longer line is not held until it ends, so that it costs bounded memory.
const LONGEST_HELD_LINE: usize = 64 << 10;

/// Filters a stream. Each method returns the bytes to write.
pub(super) struct CommandGuard {
    /// The word that switches commands back on. It is random, so no tool can print it.
    token: String,
    is_stopped: bool,
    /// The start of the last line. The runner shows nothing of a line before its end either.
    held: Vec<u8>,
}

impl CommandGuard {
    pub(super) fn new() -> CommandGuard {
        CommandGuard {
            token: format!("{:016x}{:016x}", gates_host::random(), gates_host::random()),
            is_stopped: false,
            held: Vec::new(),
        }
    }

    /// Passes on output in which no command may take effect.
    pub(super) fn filter<'a>(&mut self, output: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_stopped {
            return Cow::Borrowed(output);
        }

        let mut pending = std::mem::take(&mut self.held);
        pending.extend_from_slice(output);

        let mut harmless = 0;
        for line in pending.split_inclusive(|&byte| byte == b'\n') {
            let is_whole = line.ends_with(b"\n");
            if may_hold_command(line) || (!is_whole && line.len() > LONGEST_HELD_LINE) {
                let stop = self.stop();
                return Cow::Owned([&pending[..harmless], &stop, &pending[harmless..]].concat());
            }
            if is_whole {
                harmless += line.len();
            }
        }

        self.held = pending.split_off(harmless);
        Cow::Owned(pending)
    }

    /// Switches commands off.
    pub(super) fn stop(&mut self) -> Vec<u8> {
        if std::mem::replace(&mut self.is_stopped, true) {
            return Vec::new();
        }

        let mut bytes = format!("::stop-commands::{}\n", self.token).into_bytes();
        bytes.append(&mut self.held);
        bytes
    }

    /// Switches commands on. The output must be at the start of a line.
    pub(super) fn resume(&mut self) -> Vec<u8> {
        if std::mem::replace(&mut self.is_stopped, false) {
            format!("::{}::\n", self.token).into_bytes()
        } else {
            Vec::new()
        }
    }
}

/// The runner takes `::` at the start of a line, and `##[` anywhere. It also ends a line at a
/// carriage return, and its comparisons pass over invisible characters.
pub(super) fn may_hold_command(text: &[u8]) -> bool {
    let has_old_form = memchr::memchr_iter(b'#', text).any(|at| starts_with(&text[at..], b"##["));
    let mut lines = text.split(|byte| b"\r\n".contains(byte));

    has_old_form || lines.any(|line| starts_with(line, b"::"))
}

/// Only visible ASCII counts.
fn starts_with(text: &[u8], start: &[u8]) -> bool {
    let visible = text.iter().filter(|byte| byte.is_ascii_graphic());
    visible.take(start.len()).eq(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `OFF` for the line that switches commands off.
    fn filtered(output: &str, piece_bytes: usize) -> String {
        let mut guard = CommandGuard::new();
        let mut written = Vec::new();
        for piece in output.as_bytes().chunks(piece_bytes) {
            written.extend_from_slice(&guard.filter(piece));
        }

        let stop = format!("::stop-commands::{}", guard.token);
        String::from_utf8(written).unwrap().replace(&stop, "OFF")
    }

    #[test]
    fn commands_are_off_from_the_first_line_that_could_be_one_however_it_is_cut() {
        let harmless = "std::vector<int> # [1]\n####\n";
        for line in [
            "::error::x",
            " \t::add-mask::a",
            "50%\r::group::g",
            "\u{a0}:\u{200b}:error::x",
            "a ###[error]x",
        ] {
            for piece_bytes in [1, 2, 7, 100] {
                assert_eq!(
                    filtered(&format!("{harmless}{line}\n{line}\n"), piece_bytes),
                    format!("{harmless}OFF\n{line}\n{line}\n")
                );
            }
        }
    }

    #[test]
    fn a_line_without_an_end_is_not_held_for_ever() {
        let long = "a".repeat(LONGEST_HELD_LINE + 1);
        assert_eq!(filtered(&long, 4096), format!("OFF\n{long}"));
    }
}
