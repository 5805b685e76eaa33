//! What matters in a step's output, found while it streams by: the first errors, and how many
//! warnings there were.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::ctest;
use super::diagnostics::{self, Diagnostic, Scanner};
use super::lines::Lines;
use crate::events::{Excerpt, Warnings};

const MOST_ERRORS: usize = 4;
/// Enough for the quoted source and its caret, or the text of CMake's message.
const MOST_LINES_AFTER_AN_ERROR: usize = 6;
/// Reading more warnings would hold up the step that prints them.
const MOST_WARNINGS_READ: usize = 10_000;
/// Output of up to this many lines is shown whole. Longer output with no known error shows this
/// many of its last lines.
const SHORT_OUTPUT: usize = 20;
const LAST_LINES_AFTER_ERRORS: usize = 4;
const MOST_LINES_OF_A_FAILED_PART: usize = 40;
const MOST_LINES_OF_FAILED_PARTS: usize = 200;

/// A line of output, and how many came before it.
#[derive(Clone)]
struct Line {
    number: usize,
    text: String,
}

/// Reads one attempt's output, and keeps what the report of a failure would show.
#[derive(Default)]
pub struct OutputScan {
    reader: Lines,
    scanner: Scanner,
    /// How many lines have ended so far.
    line_count: usize,
    /// The lines of the first errors, by their numbers.
    kept: BTreeMap<usize, String>,
    /// The identities of the errors that were kept.
    errors: HashSet<u64>,
    /// The line that was read last, which may name the function that the next error is in.
    previous: Option<Line>,
    /// The last line that led into a template, which places the next error in the user's code.
    instantiation: Option<Line>,
    /// How many more lines of the current error may be kept.
    lines_wanted: usize,
    /// Holds from an error that was kept up to the next diagnostic.
    is_inside_error: bool,
    /// gcc is saying why an overload does not fit, which it words as another error.
    is_explaining: bool,
    /// The identities of the warnings. A header's warning comes again for each file that includes
    /// the header.
    warnings: HashSet<u64>,
    warnings_read: usize,
    failed_parts: Vec<String>,
    pub ctest: ctest::Watch,
}

/// Tells a repeated diagnostic from a new one, without keeping its text.
fn identity(diagnostic: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    diagnostic.hash(&mut hasher);
    hasher.finish()
}

impl OutputScan {
    /// Reads the next bytes of the output.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let first_end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        let (first, mut rest) = bytes.split_at(first_end);
        self.read(first);

        // Most output has no diagnostic, and cutting it into lines would take longer than all else
        // that is done to it.
        if !self.is_worth_reading(rest) {
            // The last whole line may lead up to an error in the next bytes.
            let skipped = memchr::memrchr_iter(b'\n', rest)
                .nth(1)
                .map_or(0, |at| at + 1);
            self.line_count += memchr::memchr_iter(b'\n', &rest[..skipped]).count();
            rest = &rest[skipped..];
        }
        self.read(rest);
    }

    fn is_worth_reading(&self, bytes: &[u8]) -> bool {
        self.is_inside_error
            || self.scanner.is_waiting()
            || self.ctest.cares_for(bytes)
            || (self.warnings_read < MOST_WARNINGS_READ && diagnostics::may_hold_a_warning(bytes))
            || (self.errors.len() < MOST_ERRORS && diagnostics::may_hold_an_error(bytes))
    }

    fn read(&mut self, bytes: &[u8]) {
        for line in self.reader.push(bytes) {
            self.read_line(line);
            self.line_count += 1;
        }
    }

    fn read_line(&mut self, text: String) {
        self.ctest.read_line(&text);

        let began_earlier = self.scanner.is_waiting();
        let line = Line {
            number: self.line_count,
            text,
        };

        match self.scanner.line(&line.text) {
            Some(error) if error.is_error => {
                self.keep_error(identity(&error), &line, began_earlier)
            }
            Some(warning) => self.count_warning(&warning),
            None => self.read_other_line(&line),
        }

        self.previous = Some(line);
    }

    fn count_warning(&mut self, warning: &Diagnostic) {
        self.warnings_read += 1;
        if self.warnings_read <= MOST_WARNINGS_READ {
            self.warnings.insert(identity(warning));
        }

        self.is_inside_error = false;
        self.instantiation = None;
    }

    /// Reads a line that is no diagnostic with a place.
    fn read_other_line(&mut self, line: &Line) {
        if diagnostics::is_error_without_place(&line.text) {
            self.keep_error(identity(&line.text), line, false);
        } else if line.text.contains(": In substitution of ") {
            self.is_explaining = !self.errors.is_empty();
        } else if line.text.ends_with("required from here") {
            self.instantiation = Some(line.clone());
        } else if self.is_inside_error {
            self.follow_error(line);
        }
    }

    fn keep(&mut self, line: Line) {
        self.kept.insert(line.number, line.text);
    }

    /// Keeps one of the first errors, with the lines that lead up to it.
    fn keep_error(&mut self, identity: u64, line: &Line, began_earlier: bool) {
        let instantiation = self.instantiation.take();
        let is_explanation = std::mem::take(&mut self.is_explaining);
        self.is_inside_error =
            !is_explanation && self.errors.len() < MOST_ERRORS && self.errors.insert(identity);
        if !self.is_inside_error {
            return;
        }

        if let Some(previous) = self.previous.take()
            && previous.number + 1 == line.number
            && (began_earlier || previous.text.to_lowercase().contains(": in "))
        {
            self.keep(previous);
        }
        if let Some(instantiation) = instantiation {
            self.keep(instantiation);
        }

        self.keep(line.clone());
        self.lines_wanted = MOST_LINES_AFTER_AN_ERROR;
    }

    /// Reads a line after an error that was kept.
    fn follow_error(&mut self, line: &Line) {
        let text = &line.text;
        let is_quoted_source = text.starts_with(|c: char| c.is_whitespace() || c.is_ascii_digit());
        if self.lines_wanted > 0 && (is_quoted_source || text.is_empty()) {
            self.keep(line.clone());
            self.lines_wanted -= 1;
            return;
        }

        self.lines_wanted = 0;

        // clang names the user's own line after the error, where gcc does so before it.
        if text.ends_with("requested here") {
            self.instantiation = None;
            self.keep(line.clone());
        }

        self.is_inside_error = (is_quoted_source || text.contains(": note: "))
            && self.kept.len() < MOST_LINES_OF_A_FAILED_PART;
    }

    /// For a step that knows which of its parts failed, such as a hook or a test. Those parts are
    /// then its excerpt.
    pub(super) fn add_failed_part(&mut self, text: &str) {
        let lines = Lines::of(text.as_bytes());
        let shown = lines.len().min(MOST_LINES_OF_A_FAILED_PART);
        if self.failed_parts.len() < MOST_LINES_OF_FAILED_PARTS {
            self.failed_parts.extend_from_slice(&lines[..shown]);
            self.failed_parts.extend(Excerpt::gap(lines.len() - shown));
        }
    }

    /// How many different warnings there were.
    pub fn warnings(&self) -> Warnings {
        Warnings {
            count: self.warnings.len(),
            are_more: self.warnings_read >= MOST_WARNINGS_READ,
        }
    }

    /// What to show of a failed step's output. `tail` is the end of all that was pushed.
    pub fn into_excerpt(mut self, tail: &[u8]) -> Excerpt {
        if !self.failed_parts.is_empty() {
            self.failed_parts
                .push("[the rest of the output is left out]".to_owned());
            return Excerpt {
                lines: self.failed_parts,
                has_cause: true,
                is_whole: false,
            };
        }

        if tail.last().is_some_and(|&byte| byte != b'\n') {
            self.read(b"\n");
        }

        let has_cause = !self.kept.is_empty();
        let wanted = if has_cause && self.line_count > SHORT_OUTPUT {
            LAST_LINES_AFTER_ERRORS
        } else {
            SHORT_OUTPUT
        };

        let numbers = (0..self.line_count).rev();
        let last_lines = Lines::of(tail).into_iter().rev();
        for (number, line) in numbers.zip(last_lines).take(wanted) {
            self.kept.entry(number).or_insert(line);
        }

        let is_whole = self.kept.len() == self.line_count;
        let mut lines = Vec::new();
        let mut next = 0;
        for (number, line) in self.kept {
            lines.extend(Excerpt::gap(number - next));
            lines.push(line);
            next = number + 1;
        }

        Excerpt {
            lines,
            has_cause,
            is_whole,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_of(output: &str, chunk: usize) -> OutputScan {
        let mut scan = OutputScan::default();
        for piece in output.as_bytes().chunks(chunk) {
            scan.push(piece);
        }
        scan
    }

    #[test]
    fn the_first_errors_are_kept_with_their_context_wherever_reads_cut_the_output() {
        let noise = "building\n".repeat(30);
        for error in [
            "a.cpp: In function 'f':\na.cpp:3:5: error: no match\n    3 | x << p;\n      | ^\n",
            "a.cpp:9:2:   required from here\n/usr/include/v:70:1: error: deleted\n",
            "v:70:1: error: deleted\na.cpp:9:2: note: in instantiation of 'v' requested here\n",
            "CMake Error at CMakeLists.txt:4 (find_package):\n  No package\n\n  Add its prefix\n",
            "ld: a.o: in function `main':\na.c:(.text+0x5): undefined reference to `f'\n",
            "nvcc fatal   : Unsupported gpu architecture 'compute_35'\n",
        ] {
            let output = format!("{noise}{error}{noise}stopped");
            let expected = format!(
                "[30 lines left out]\n{error}[27 lines left out]\n{}stopped",
                "building\n".repeat(3)
            );
            for chunk in 1..=output.len() {
                assert_eq!(
                    scan_of(&output, chunk)
                        .into_excerpt(output.as_bytes())
                        .lines
                        .join("\n"),
                    expected,
                    "{chunk}"
                );
            }
        }
    }

    #[test]
    fn an_error_is_found_after_more_warnings_than_are_read() {
        let output = "a.h:1:1: warning: x\n".repeat(3 * MOST_WARNINGS_READ)
            + "a.c:1:1: error: y\n"
            + &"more\n".repeat(30);
        let scan = scan_of(&output, 4096);
        assert!(scan.warnings().are_more);
        assert_eq!(
            scan.into_excerpt(b"more\n").lines[..2],
            ["[30000 lines left out]", "a.c:1:1: error: y"]
        );
    }

    #[test]
    fn why_an_overload_does_not_fit_is_no_second_error() {
        let output = "a.cpp:5:1: error: no match\nv:1:1: note: candidate\n\
                      v: In substitution of 'x':\nv:7:5: error: no type\n";
        let excerpt =
            scan_of(&(output.to_owned() + &"more\n".repeat(30)), 4096).into_excerpt(b"more\n");
        assert_eq!(
            excerpt.lines,
            ["a.cpp:5:1: error: no match", "[32 lines left out]", "more"]
        );
    }

    #[test]
    fn short_output_is_whole_and_a_repeated_warning_counts_once() {
        let output = "a.h:1:1: warning: x\nb.cu(2): warning #177-D: y\n\
                      a.h:1:1: warning: x\nwarning: no place\n";
        let scan = scan_of(output, 7);
        assert_eq!(scan.warnings().count, 2);

        let excerpt = scan.into_excerpt(output.as_bytes());
        assert!(excerpt.is_whole && !excerpt.has_cause && excerpt.lines.len() == 4);
    }
}
