//! What matters in a step's output, found while it streams by: the first errors, and how many warnings there were.

use std::collections::{BTreeMap, HashSet};

use super::diagnostics::{self, Scanner};
use super::lines::Lines;
use crate::events::{Excerpt, Warnings};
use gates_host::hash;

const MOST_ERRORS: usize = 4;
/// The quoted source and its caret, or the text of CMake's message.
const MOST_LINES_AFTER_AN_ERROR: usize = 6;
/// Reading more would hold up the step that prints them.
const MOST_WARNINGS_READ: usize = 10_000;
/// Output of up to this many lines is shown whole. Of longer output with no known error, these are the last.
const SHORT_OUTPUT: usize = 20;
const LAST_LINES_AFTER_ERRORS: usize = 4;
const MOST_LINES_OF_A_FAILED_PART: usize = 40;
const MOST_LINES_OF_FAILED_PARTS: usize = 200;

#[derive(Default)]
pub struct OutputScan {
    reader: Lines,
    scanner: Scanner,
    /// The lines that have ended so far.
    line_count: usize,
    /// The lines of the first errors, by their numbers.
    kept: BTreeMap<usize, String>,
    errors: HashSet<String>,
    /// The line that was read last, and the last one that led into a template. An error after them needs them.
    previous: Option<(usize, String)>,
    instantiation: Option<(usize, String)>,
    lines_wanted: usize,
    /// From an error that was kept up to the next diagnostic.
    is_inside_error: bool,
    /// gcc is saying why an overload does not fit, which it words as another error.
    is_explaining: bool,
    /// A header's warning comes again for each file that includes it.
    warnings: HashSet<hash::Digest>,
    warnings_read: usize,
    failed_parts: Vec<String>,
}

impl OutputScan {
    pub fn push(&mut self, bytes: &[u8]) {
        let first_end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        let (first, mut rest) = bytes.split_at(first_end);
        self.read(first);

        // Most output has no diagnostic, and cutting it into lines would take longer than all else that is done to it.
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
            || (self.warnings_read < MOST_WARNINGS_READ && diagnostics::may_hold_a_warning(bytes))
            || (self.errors.len() < MOST_ERRORS && diagnostics::may_hold_an_error(bytes))
    }

    fn read(&mut self, bytes: &[u8]) {
        for line in self.reader.push(bytes) {
            self.read_line(line);
            self.line_count += 1;
        }
    }

    fn read_line(&mut self, line: String) {
        let began_earlier = self.scanner.is_waiting();
        let numbered = (self.line_count, line);
        let line = &numbered.1;
        match self.scanner.line(line) {
            Some(found) if found.is_error => {
                self.keep_error(format!("{found:?}"), &numbered, began_earlier)
            }
            Some(found) => {
                self.warnings_read += 1;
                if self.warnings_read <= MOST_WARNINGS_READ {
                    self.warnings
                        .insert(hash::digest(format!("{found:?}").as_bytes()));
                }

                (self.is_inside_error, self.instantiation) = (false, None);
            }
            None if diagnostics::is_error_without_place(line) => {
                self.keep_error(line.clone(), &numbered, false)
            }
            None if line.contains(": In substitution of ") => {
                self.is_explaining = !self.errors.is_empty()
            }
            None if line.ends_with("required from here") => {
                self.instantiation = Some(numbered.clone())
            }
            None if self.is_inside_error => self.follow_error(&numbered),
            None => {}
        }

        self.previous = Some(numbered);
    }

    fn keep_error(&mut self, identity: String, numbered: &(usize, String), began_earlier: bool) {
        let instantiation = self.instantiation.take();
        let is_explanation = std::mem::take(&mut self.is_explaining);
        self.is_inside_error =
            !is_explanation && self.errors.len() < MOST_ERRORS && self.errors.insert(identity);
        if !self.is_inside_error {
            return;
        }

        if let Some((number, previous)) = self.previous.take()
            && number + 1 == numbered.0
            && (began_earlier || previous.to_lowercase().contains(": in "))
        {
            self.kept.insert(number, previous);
        }

        self.kept
            .extend(instantiation.into_iter().chain([numbered.clone()]));
        self.lines_wanted = MOST_LINES_AFTER_AN_ERROR;
    }

    fn follow_error(&mut self, (number, line): &(usize, String)) {
        let is_quoted_source = line.starts_with(|c: char| c.is_whitespace() || c.is_ascii_digit());
        if self.lines_wanted > 0 && (is_quoted_source || line.is_empty()) {
            self.kept.insert(*number, line.clone());
            self.lines_wanted -= 1;
            return;
        }

        self.lines_wanted = 0;

        // clang names the user's own line after the error, where gcc does so before it.
        if line.ends_with("requested here") {
            self.instantiation = None;
            self.kept.insert(*number, line.clone());
        }

        self.is_inside_error = (is_quoted_source || line.contains(": note: "))
            && self.kept.len() < MOST_LINES_OF_A_FAILED_PART;
    }

    /// For a step that knows which of its parts failed, such as a hook or a test. These then are its excerpt.
    pub fn add_failed_part(&mut self, text: &str) {
        let lines = Lines::of(text.as_bytes());
        let shown = lines.len().min(MOST_LINES_OF_A_FAILED_PART);
        if self.failed_parts.len() < MOST_LINES_OF_FAILED_PARTS {
            self.failed_parts.extend_from_slice(&lines[..shown]);
            self.failed_parts.extend(Excerpt::gap(lines.len() - shown));
        }
    }

    pub fn warnings(&self) -> Warnings {
        Warnings {
            count: self.warnings.len(),
            are_more: self.warnings_read >= MOST_WARNINGS_READ,
        }
    }

    /// `tail` is the end of all that was pushed.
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

        for (number, line) in (0..self.line_count)
            .rev()
            .zip(Lines::of(tail).into_iter().rev())
            .take(wanted)
        {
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
        let output = "a.cpp:5:1: error: no match\nv:1:1: note: candidate\nv: In substitution of 'x':\nv:7:5: error: no type\n";
        let excerpt =
            scan_of(&(output.to_owned() + &"more\n".repeat(30)), 4096).into_excerpt(b"more\n");
        assert_eq!(
            excerpt.lines,
            ["a.cpp:5:1: error: no match", "[32 lines left out]", "more"]
        );
    }

    #[test]
    fn short_output_is_whole_and_a_repeated_warning_counts_once() {
        let output = "a.h:1:1: warning: x\nb.cu(2): warning #177-D: y\na.h:1:1: warning: x\nwarning: no place\n";
        let scan = scan_of(output, 7);
        assert_eq!(scan.warnings().count, 2);

        let excerpt = scan.into_excerpt(output.as_bytes());
        assert!(excerpt.is_whole && !excerpt.has_cause && excerpt.lines.len() == 4);
    }
}
