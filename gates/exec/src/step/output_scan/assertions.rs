//! The checks that failed in GoogleTest, Catch2, doctest and pytest. Each is a paragraph whose first
//! line has a fixed form.

use std::collections::HashSet;

use super::selection::{Line, Selection, identity};
use crate::step::diagnostics;

const MOST_LINES: usize = 10;
/// A check in a loop may fail thousands of times.
const MOST_IN_A_TEST: usize = 3;
/// How far above a check its test's name or its source is looked for.
const MOST_LINES_ABOVE: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Framework {
    /// `a.cpp:4: Failure`.
    GoogleTest,
    /// `a.cpp:4: FAILED:`.
    Catch2,
    /// `a.cpp:4: ERROR: CHECK( a ) is NOT correct!`.
    Doctest,
    /// `E   assert 4 == 5`.
    Pytest,
}

struct Paragraph {
    framework: Framework,
    lines_wanted: usize,
    lines_read: usize,
}

#[derive(Default)]
pub(super) struct Assertions {
    open: Option<Paragraph>,
    /// The identities of the current test's failed checks.
    seen: HashSet<u64>,
    /// pytest names the place after the message.
    awaits_place: bool,
}

impl Assertions {
    pub fn is_following(&self) -> bool {
        self.open.is_some()
    }

    /// A line of a build tool or a test runner has come.
    pub fn end_test(&mut self) {
        self.open = None;
        self.awaits_place = false;
        self.seen.clear();
    }

    pub fn read(&mut self, line: &Line, selection: &mut Selection) {
        let text = line.content();
        let framework = Framework::of(text);

        if let Some(open) = &mut self.open
            && open.goes_on_with(text, framework)
        {
            if open.lines_read < open.lines_wanted {
                selection.keep(line);
            }
            open.lines_read += 1;
            selection.explain(line.number);
            return;
        }

        self.open = None;
        if let Some(framework) = framework {
            self.begin(framework, line, selection);
        } else if is_rule(text, '-') || is_rule(text, '=') {
            // Catch2 and doctest start the report of each test with one.
            self.seen.clear();
        } else if !text.is_empty() && std::mem::take(&mut self.awaits_place) && is_placed(text) {
            selection.keep(line);
        }
    }

    fn begin(&mut self, framework: Framework, line: &Line, selection: &mut Selection) {
        let is_wanted = !selection.is_full()
            && self.seen.len() < MOST_IN_A_TEST
            && self.seen.insert(identity(&line.content()));

        self.awaits_place = is_wanted && framework == Framework::Pytest;
        self.open = Some(Paragraph {
            framework,
            lines_wanted: if is_wanted { MOST_LINES } else { 0 },
            lines_read: 1,
        });

        selection.explain(line.number);
        if is_wanted {
            let above = framework.lines_above(selection);
            selection.keep_all(&above);
            selection.keep(line);
        }
    }
}

impl Paragraph {
    /// `begins` says whose first line `text` could be.
    fn goes_on_with(&self, text: &str, begins: Option<Framework>) -> bool {
        match self.framework {
            Framework::Pytest => text == "E" || text.starts_with("E "),
            // Before 1.13, GoogleTest does not end a message with a blank line.
            _ => !text.is_empty() && begins.is_none() && self.lines_read < MOST_LINES,
        }
    }
}

impl Framework {
    fn of(line: &str) -> Option<Framework> {
        if line.starts_with("E   ") {
            return Some(Framework::Pytest);
        }

        let (place, rest) = line.split_once(": ")?;
        let framework = match rest.split(':').next()? {
            "Failure" => Framework::GoogleTest,
            "FAILED" => Framework::Catch2,
            "ERROR" | "FATAL ERROR" => Framework::Doctest,
            _ => return None,
        };

        // GoogleTest knows no place for an exception.
        (place == "unknown file" || diagnostics::place(place).is_some()).then_some(framework)
    }

    /// The lines that name the test or show the check, where no part's heading does.
    fn lines_above(self, selection: &Selection) -> Vec<Line> {
        let mut above = selection.looking_back().take(MOST_LINES_ABOVE);
        let line = match self {
            Framework::GoogleTest => None,
            Framework::Doctest => above.find(|line| line.content().starts_with("TEST CASE:")),
            Framework::Pytest => above.find(|line| is_failing_statement(line.content())),
            Framework::Catch2 => {
                // The names of the test and its sections stand between two rules.
                let names = above
                    .skip_while(|line| !is_rule(line.content(), '-'))
                    .skip(1);
                let names = names.take_while(|line| !is_rule(line.content(), '-'));
                return names.take(MOST_LINES).cloned().collect();
            }
        };
        line.into_iter().cloned().collect()
    }
}

/// pytest marks the statement, or under `--tb=short` names its place.
fn is_failing_statement(line: &str) -> bool {
    line.starts_with("> ") || is_placed(line)
}

fn is_placed(line: &str) -> bool {
    line.split_once(": ")
        .is_some_and(|(place, _)| diagnostics::place(place).is_some())
}

fn is_rule(line: &str, stroke: char) -> bool {
    line.len() >= 40 && line.chars().all(|c| c == stroke)
}
