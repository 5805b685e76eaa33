//! What matters in a step's output, found while it streams by: what failed, and how many warnings
//! there were.
//!
//! `compilers`, `assertions` and `sanitizers` each pick the lines of one kind of cause. `parts`
//! adds the command or test that a cause belongs to, and its output where no cause is known.

mod assertions;
mod backlog;
mod compilers;
mod edges;
mod parts;
mod sanitizers;
mod selection;
mod signs;
mod warnings;

use self::assertions::Assertions;
use self::backlog::Backlog;
use self::compilers::Compilers;
use self::edges::Edge;
use self::parts::Parts;
use self::sanitizers::Sanitizers;
use self::selection::{Line, Selection};
use self::warnings::WarningCount;
use super::ctest;
use super::lines::Lines;
use crate::events::{Excerpt, Warnings};

/// Output of up to this many lines is shown whole. Longer output with no known cause shows this
/// many of its last lines.
const SHORT_OUTPUT: usize = 20;
const LAST_LINES_AFTER_CAUSES: usize = 4;
const MOST_LINES_OF_A_FAILED_PART: usize = 40;
const MOST_LINES_OF_FAILED_PARTS: usize = 200;

/// Reads one attempt's output, and keeps what the report of a failure would show.
#[derive(Default)]
pub struct OutputScan {
    backlog: Backlog,
    reader: Lines,
    /// How many lines came before the backlog.
    line_count: usize,
    selection: Selection,
    compilers: Compilers,
    assertions: Assertions,
    sanitizers: Sanitizers,
    parts: Parts,
    warnings: WarningCount,
    /// What the step itself has said to have failed.
    failed_parts: Vec<String>,
    pub ctest: ctest::Watch,
}

impl OutputScan {
    /// What to show of some output that is already complete, such as a test's in a report.
    pub fn excerpt_of(output: &str) -> Excerpt {
        let mut scan = OutputScan::default();
        scan.push(output.as_bytes());
        scan.into_excerpt()
    }

    /// Reads the next bytes of the output.
    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        self.warnings.push(bytes);

        if self.reader.is_inside_line() {
            let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            self.read(&bytes[..end]);
            bytes = &bytes[end..];
        }

        // Most output tells of no failure, and cutting it into lines would take longer than all
        // else that is done to it.
        let seeks_failures = !self.selection.is_full();
        let is_following = self.is_following();
        let new = self.backlog.push(bytes);
        if is_following
            || self.ctest.cares_for(new)
            || self.compilers.cares_for(new)
            || (seeks_failures && signs::may_hold_a_failure(new))
        {
            self.read_backlog();
        }
    }

    fn is_following(&self) -> bool {
        self.assertions.is_following()
            || self.sanitizers.is_following()
            || self.parts.is_following(self.line_count)
    }

    fn read_backlog(&mut self) {
        let (dropped_lines, bytes) = self.backlog.take();
        if dropped_lines > 0 {
            self.parts.skip(&mut self.selection);
            self.compilers.leave_error();
            self.selection.forget_recent();
            self.line_count += dropped_lines;
        }
        self.read(&bytes);
    }

    fn read(&mut self, bytes: &[u8]) {
        for text in self.reader.push(bytes) {
            self.read_line(text);
        }
    }

    fn read_line(&mut self, text: String) {
        self.ctest.read_line(&text);

        let line = Line {
            number: self.line_count,
            text,
        };
        self.line_count += 1;

        let selection = &mut self.selection;
        let edge = Edge::of(line.content());
        self.parts.read(&line, edge.as_ref(), selection);
        self.compilers.read(&line, selection);

        let is_in_report = self.sanitizers.read(&line, selection);
        if edge.is_some() {
            self.sanitizers.end_test();
            self.assertions.end_test();
        } else if is_in_report {
            self.assertions.end_test();
        } else {
            self.assertions.read(&line, selection);
        }

        selection.remember(line);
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
        self.warnings.total()
    }

    /// What to show of a failed step's output.
    pub fn into_excerpt(mut self) -> Excerpt {
        self.read_backlog();
        if let Some(text) = self.reader.rest() {
            self.read_line(text);
        }
        self.parts.finish(&mut self.selection);

        if !self.failed_parts.is_empty() {
            return self.into_failed_parts();
        }

        let has_cause = self.selection.has_kept_since(0);
        let start = if self.line_count <= SHORT_OUTPUT {
            0
        } else if has_cause {
            let start = self.line_count - LAST_LINES_AFTER_CAUSES;
            start.max(self.selection.first_unexplained())
        } else {
            self.line_count - SHORT_OUTPUT
        };
        let last_lines = Vec::from_iter(self.selection.since(start).cloned());
        self.selection.keep_all(&last_lines);

        let (lines, is_whole) = self.selection.into_lines(self.line_count);
        Excerpt {
            lines,
            has_cause,
            is_whole,
        }
    }

    fn into_failed_parts(self) -> Excerpt {
        let mut lines = self.failed_parts;

        // Only ctest copies a sanitizer's report into its JUnit file.
        let reports = self.sanitizers.lines;
        if !reports.iter().any(|line| lines.contains(line)) {
            lines.extend(reports);
        }

        lines.push("[the rest of the output is left out]".to_owned());
        Excerpt {
            lines,
            has_cause: true,
            is_whole: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::warnings::MOST_WARNINGS_READ;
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
            "unit: a.c:3: main: Assertion `n > 0' failed.\n",
            "terminate called after throwing an instance of 'E'\n  what():  no\n",
            "Fatal Python error: Aborted\n\nCurrent thread 0x1 (most recent call first):\n  File\n",
            "Unable to find executable: /build/unit\n",
        ] {
            let output = format!("{noise}{error}{noise}stopped");
            let expected = format!(
                "[30 lines left out]\n{error}[27 lines left out]\n{}stopped",
                "building\n".repeat(3)
            );
            for chunk in 1..=output.len() {
                assert_eq!(
                    scan_of(&output, chunk).into_excerpt().lines.join("\n"),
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
            scan.into_excerpt().lines[..2],
            ["[30000 lines left out]", "a.c:1:1: error: y"]
        );
    }

    #[test]
    fn why_an_overload_does_not_fit_is_no_second_error() {
        let output = "a.cpp:5:1: error: no match\nv:1:1: note: candidate\n\
                      v: In substitution of 'x':\nv:7:5: error: no type\n";
        let excerpt = scan_of(&(output.to_owned() + &"more\n".repeat(30)), 4096).into_excerpt();
        assert_eq!(
            excerpt.lines[..3],
            ["a.cpp:5:1: error: no match", "[29 lines left out]", "more"]
        );
    }

    #[test]
    fn short_output_is_whole_and_a_repeated_warning_counts_once() {
        let output = "a.h:1:1: warning: x\nb.cu(2): warning #177-D: y\n\
                      a.h:1:1: warning: x\nwarning: no place\n";
        let scan = scan_of(output, 7);
        assert_eq!(scan.warnings().count, 2);

        let excerpt = scan.into_excerpt();
        assert!(excerpt.is_whole && !excerpt.has_cause && excerpt.lines.len() == 4);
    }

    /// The lines of an excerpt, which must not depend on where reads cut the output.
    fn excerpt(output: &str) -> Vec<String> {
        let whole = OutputScan::excerpt_of(output).lines;
        for chunk in [7, 4096, 65536] {
            assert_eq!(
                scan_of(output, chunk).into_excerpt().lines,
                whole,
                "{chunk}"
            );
        }
        whole
    }

    #[test]
    fn a_recipes_output_is_found_between_more_output_than_is_held_back() {
        let noise = "building the next of very many files\n".repeat(20_000);
        let failure = "sh gen -o a.h\nno schema\nmake[1]: *** [Makefile:2: a.h] Error 1\n";
        let repeat = "make: *** [Makefile:5: all] Error 2\n";

        let lines = excerpt(&format!("{noise}{failure}{noise}{repeat}{noise}"));
        assert_eq!(
            lines[..5].join("\n"),
            format!("[20000 lines left out]\n{failure}[39997 lines left out]")
        );
    }

    #[test]
    fn an_error_that_fails_many_commands_is_shown_once() {
        let failure = |n| format!("[{n}/9] cc\nFAILED: {n}.o\ncc {n}.c\na.h:1:1: error: no\n");
        let lines = excerpt(&String::from_iter((1..=9).map(failure)));

        assert_eq!(
            lines.iter().filter(|line| line.contains("error")).count(),
            1
        );
        assert!(lines.contains(&"cc 1.c".to_owned()) && !lines.contains(&"cc 2.c".to_owned()));
    }

    proptest::proptest! {
        #[test]
        fn any_mix_of_tools_gives_a_bounded_excerpt(
            lines in proptest::collection::vec(proptest::sample::select(&MIXED_LINES), 0..600),
        ) {
            let excerpt = OutputScan::excerpt_of(&lines.join("\n"));
            proptest::prop_assert!(excerpt.lines.len() < 400);
        }
    }

    const MIXED_LINES: [&str; 22] = [
        "",
        "é",
        "1: é",
        "[1/2] a",
        "FAILED: a",
        "cc -o a",
        "make: *** [a] Error 1",
        "make: *** Stop.",
        "1/2 Test #1: a ***Failed",
        "    Start 1: a",
        "[ RUN      ] a",
        "[  FAILED  ] a (0 ms)",
        "[       OK ] a (0 ms)",
        "= FAILURES =",
        "_ a _",
        "E   a",
        "a.c:1: FAILED:",
        "a.c:1:1: error: a",
        "==1==ERROR: AddressSanitizer: a",
        "    #0 a",
        "SUMMARY: a",
        "========= a",
    ];
}
