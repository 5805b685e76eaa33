//! The commands and tests that failed, each with its own output.
//!
//! One rule serves all tools. A part shows its heading. Short output is shown whole. Of long
//! output it shows the causes that were found in it, or else both ends.

use super::edges::Edge;
use super::selection::{Line, Selection};

const SHORT_OUTPUT: usize = 14;
const FIRST_LINES: usize = 4;
const LAST_LINES: usize = SHORT_OUTPUT - FIRST_LINES;
/// A test may go on after a failed check, and then end for another reason.
const LAST_LINES_AFTER_A_CAUSE: usize = 3;
/// One mistake in a header fails every compile that is running.
const MOST_COMMANDS: usize = 4;
/// After this many lines a part no longer makes the scan read every line.
const MOST_LINES_FOLLOWED: usize = 50_000;
/// A compile's flags would fill the screen, so only this many bytes of each end are shown.
const END_OF_A_COMMAND: usize = 100;

/// In the order in which they nest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Command,
    Ctest,
    /// One of GoogleTest's or pytest's.
    Test,
}

struct Part {
    kind: Kind,
    heading: Vec<Line>,
    /// The number of the first line that may be the part's output.
    start: usize,
    /// The recent lines may no longer reach back to these.
    first_lines: Vec<Line>,
    /// Otherwise only the part's end will tell.
    has_failed: bool,
}

#[derive(Default)]
pub(super) struct Parts {
    /// The outermost first.
    open: Vec<Part>,
    commands_kept: usize,
    /// The next line is the command that Ninja has said to have failed.
    awaits_command: bool,
    /// How deep the make was whose recipe failed last.
    failed_make_depth: Option<usize>,
    is_among_pytest_failures: bool,
}

impl Parts {
    /// Whether a part needs its lines, whatever they hold. `next` is the next line's number.
    pub fn is_following(&self, next: usize) -> bool {
        self.is_among_pytest_failures && self.open.is_empty()
            || self
                .open
                .iter()
                .any(|part| part.has_failed && next - part.start < MOST_LINES_FOLLOWED)
    }

    pub fn read(&mut self, line: &Line, edge: Option<&Edge>, selection: &mut Selection) {
        if std::mem::take(&mut self.awaits_command)
            && edge.is_none()
            && let Some(part) = self.open.last_mut()
        {
            part.heading.push(shortened(line));
            part.start = line.number + 1;
            return;
        }

        if let Some(edge) = edge {
            self.read_edge(line, edge, selection);
        }

        for part in &mut self.open {
            if line.number >= part.start && part.first_lines.len() < FIRST_LINES {
                part.first_lines.push(line.clone());
            }
        }
    }

    fn read_edge(&mut self, line: &Line, edge: &Edge, selection: &mut Selection) {
        match *edge {
            Edge::Progress | Edge::NinjaSays => {
                // A test may count its own progress in the same way.
                if self.is_inside(Kind::Command) {
                    self.close(Kind::Command, selection);
                }
            }
            Edge::NinjaFailed => {
                if self.is_inside(Kind::Command) || self.open.is_empty() {
                    self.begin(Kind::Command, line, true, selection);
                    self.awaits_command = true;
                }
            }
            Edge::MakeFailed {
                depth,
                target,
                has_makes_code,
            } => {
                self.close(Kind::Test, selection);

                // Each make above the one that failed repeats the failure.
                let is_repeat = has_makes_code && Some(depth) < self.failed_make_depth;
                if !is_repeat {
                    self.failed_make_depth = Some(depth);
                    self.keep_recipe(line, target, selection);
                }
            }
            // After a failure, make says in this form that it waits for its other jobs.
            Edge::MakeStops if self.failed_make_depth.is_none() && !selection.is_full() => {
                self.failed_make_depth = Some(usize::MAX);
                selection.keep(line);
                selection.explain(line.number);
            }
            Edge::MakeStops | Edge::MakeSays => {}

            Edge::CtestFailed { number } => {
                self.close(Kind::Ctest, selection);
                keep_verbose_test(line, number, selection);
                self.begin(Kind::Ctest, line, true, selection);
            }
            Edge::CtestSays => {
                // Beside other tests, `ctest -V` prints such lines while this one runs.
                if self.is_inside(Kind::Ctest) {
                    self.close(Kind::Ctest, selection);
                }
            }

            Edge::GtestRuns => {
                // Programs that run side by side mix their lines, so this proves no crash.
                self.pass_test(selection);
                self.begin(Kind::Test, line, false, selection);
            }
            Edge::GtestPassed => self.pass_test(selection),
            Edge::GtestFailed => {
                // The list at the end names the tests again, without their times.
                if self.is_inside(Kind::Test) || line.text.ends_with(" ms)") {
                    let has_room = !selection.is_full();
                    self.close(Kind::Test, selection);
                    selection.explain(line.number);
                    if has_room {
                        selection.keep(line);
                    }
                }
            }
            Edge::GtestSays => self.pass_test(selection),
            // A test that is still open has ended the program before this one.
            Edge::GtestStarts => self.close(Kind::Test, selection),

            Edge::PytestSection { has_failures } => {
                if self.is_among_pytest_failures {
                    self.close(Kind::Test, selection);
                }
                self.is_among_pytest_failures = has_failures;
            }
            Edge::PytestTest => {
                if self.is_among_pytest_failures {
                    self.begin(Kind::Test, line, true, selection);
                }
            }
        }
    }

    /// Some lines were not read, and may have ended any part.
    pub fn skip(&mut self, selection: &mut Selection) {
        self.open.retain(|part| part.has_failed);
        self.finish(selection);
    }

    /// A test that is still running when the output ends has crashed or hangs.
    pub fn finish(&mut self, selection: &mut Selection) {
        self.close(Kind::Command, selection);
        self.awaits_command = false;
        self.is_among_pytest_failures = false;
    }

    fn is_inside(&self, kind: Kind) -> bool {
        self.open.iter().any(|part| part.kind == kind)
    }

    fn begin(&mut self, kind: Kind, heading: &Line, has_failed: bool, selection: &mut Selection) {
        self.close(kind, selection);
        self.open.push(Part {
            kind,
            heading: vec![heading.clone()],
            start: heading.number + 1,
            first_lines: Vec::new(),
            has_failed,
        });
    }

    /// A sanitizer may have reported on a test that passed, which is then named.
    fn pass_test(&mut self, selection: &mut Selection) {
        let test = self.open.pop_if(|part| !part.has_failed);
        if let Some(test) = test
            && selection.has_kept_since(test.start)
        {
            selection.keep_all(&test.heading);
        }
    }

    /// Ends the open part of this kind, and those inside it, as failures.
    fn close(&mut self, kind: Kind, selection: &mut Selection) {
        while let Some(mut part) = self.open.pop_if(|part| part.kind >= kind) {
            let mut output = Vec::from_iter(selection.since(part.start).cloned());

            if part.kind == Kind::Command {
                if !self.has_room_for_a_command() {
                    continue;
                }
                if output.is_empty() {
                    (part.start, output) = console_output(part.heading[0].number, selection);
                }
            }
            part.keep(&output, selection);
        }
    }

    fn has_room_for_a_command(&mut self) -> bool {
        self.commands_kept += 1;
        self.commands_kept <= MOST_COMMANDS
    }

    /// make does not mark where a recipe's output starts. It is taken to start after the line that
    /// names the target, or else after make's last own line.
    fn keep_recipe(&mut self, failure: &Line, target: &str, selection: &mut Selection) {
        if !self.has_room_for_a_command() {
            return;
        }

        let command = selection
            .looking_back()
            .find(|line| announces(line.content(), target));
        let before = command.or_else(|| selection.looking_back().find(|line| is_makes(line)));
        let start = before.map_or(0, |line| line.number + 1);

        let mut heading = vec![failure.clone()];
        heading.extend(command.map(shortened));

        let others = selection.since(start).filter(|line| !is_build_tools(line));
        let output = Vec::from_iter(others.cloned());

        // With several jobs, the last lines may all be another recipe's.
        let mut part = Part::ended(Kind::Command, heading, start);
        if selection
            .since(0)
            .next()
            .is_some_and(|oldest| oldest.number <= start)
        {
            part.first_lines = Vec::from_iter(output.iter().take(FIRST_LINES).cloned());
        }
        part.keep(&output, selection);
    }
}

impl Part {
    /// For a part whose output came before the line that says that it failed.
    fn ended(kind: Kind, heading: Vec<Line>, start: usize) -> Part {
        Part {
            kind,
            heading,
            start,
            first_lines: Vec::new(),
            has_failed: true,
        }
    }

    fn keep(&self, output: &[Line], selection: &mut Selection) {
        let has_cause = selection.first_unexplained() > self.start;
        let shows_cause = selection.has_kept_since(self.start);
        if selection.is_full() && !shows_cause {
            return;
        }

        let output = without_blank_end(output);
        let is_command = self.kind == Kind::Command;

        if is_command && has_cause && !shows_cause {
            // Its errors repeat those of another command.
            selection.keep(&self.heading[0]);
        } else {
            selection.keep_all(&self.heading);
            self.keep_output(output, has_cause, selection);
        }

        let lines = self.heading.iter().chain(output.last());
        for line in lines {
            selection.explain(line.number);
        }
    }

    fn keep_output(&self, output: &[Line], has_cause: bool, selection: &mut Selection) {
        if output.len() <= SHORT_OUTPUT {
            selection.keep_all(output);
        } else if !has_cause {
            selection.keep_all(&self.first_lines);
            selection.keep_all(&output[output.len() - LAST_LINES..]);
        } else {
            for line in &output[output.len() - LAST_LINES_AFTER_A_CAUSE..] {
                if line.number >= selection.first_unexplained() && !is_aside(line) {
                    selection.keep(line);
                }
            }
        }
    }
}

/// Under `ctest -V`, a test's output comes before its result, between that of other tests.
fn keep_verbose_test(result: &Line, number: &str, selection: &mut Selection) {
    let is_own = |line: &&Line| {
        line.split_test_number()
            .is_some_and(|(own, _)| own == number)
    };
    let output = Vec::from_iter(selection.since(0).filter(is_own).cloned());

    if let Some(first) = output.first() {
        Part::ended(Kind::Ctest, vec![result.clone()], first.number).keep(&output, selection);
    }
}

/// A command in Ninja's `console` pool prints before Ninja says that it failed. Returns where its
/// output starts, and the output.
fn console_output(failure: usize, selection: &Selection) -> (usize, Vec<Line>) {
    let status = selection
        .looking_back()
        .find(|line| line.number < failure && is_build_tools(line));
    let start = status.map_or(0, |line| line.number + 1);

    let output = selection.since(start).filter(|line| line.number < failure);
    (start, output.cloned().collect())
}

/// Whether a line is the command that makes `target`, or CMake's words for it.
fn announces(line: &str, target: &str) -> bool {
    let Some((before, after)) = line.rsplit_once(target) else {
        return false;
    };

    let is_whole_word = before.ends_with(' ') && (after.is_empty() || after.starts_with(' '));
    is_whole_word && (before.ends_with(" -o ") || Edge::of(line) == Some(Edge::Progress))
}

fn is_makes(line: &Line) -> bool {
    matches!(
        Edge::of(line.content()),
        Some(Edge::MakeFailed { .. } | Edge::MakeStops | Edge::MakeSays)
    )
}

fn is_build_tools(line: &Line) -> bool {
    is_makes(line) || Edge::of(line.content()) == Some(Edge::Progress)
}

/// Whether a line says nothing without those before it, as a compiler's notes, or is a runner's.
fn is_aside(line: &Line) -> bool {
    let text = line.content();
    text.is_empty()
        || text.starts_with(char::is_whitespace)
        || text.contains(": note: ")
        || !text.contains(char::is_alphanumeric)
        || Edge::of(text).is_some()
}

fn without_blank_end(lines: &[Line]) -> &[Line] {
    let last = lines.iter().rposition(|line| !line.content().is_empty());
    &lines[..last.map_or(0, |at| at + 1)]
}

fn shortened(command: &Line) -> Line {
    let text = &command.text;
    if text.len() <= 3 * END_OF_A_COMMAND {
        return command.clone();
    }

    let start = &text[..text.floor_char_boundary(END_OF_A_COMMAND)];
    let end = &text[text.floor_char_boundary(text.len() - END_OF_A_COMMAND)..];
    Line {
        number: command.number,
        text: format!("{start} [cut] {end}"),
    }
}
