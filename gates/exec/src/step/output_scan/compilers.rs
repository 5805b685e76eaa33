//! The first errors of compilers, linkers and programs that crash.

use std::collections::HashSet;

use super::selection::{Line, Selection, identity};
use super::signs;
use crate::step::diagnostics::{self, Scanner};

const MOST_ERRORS: usize = 4;
/// Enough for the quoted source and its caret, or the text of CMake's message.
const MOST_LINES_AFTER_AN_ERROR: usize = 6;
/// Of the lines in which clang names the templates that led to an error.
const MOST_REQUESTS: usize = 12;

#[derive(Default)]
pub(super) struct Compilers {
    scanner: Scanner,
    /// The identities of the errors that were kept.
    errors: HashSet<u64>,
    /// The last line that led into a template, which places the next error in the user's code.
    instantiation: Option<Line>,
    requests_kept: usize,
    /// How many more lines of the current error may be kept.
    lines_wanted: usize,
    /// Holds from an error that was kept up to the next diagnostic.
    is_inside_error: bool,
    /// gcc is saying why an overload does not fit, which it words as another error.
    is_explaining: bool,
}

impl Compilers {
    pub fn cares_for(&self, output: &[u8]) -> bool {
        self.is_inside_error
            || self.scanner.is_waiting()
            || (self.errors.len() < MOST_ERRORS && signs::may_hold_an_error(output))
    }

    pub fn read(&mut self, line: &Line, selection: &mut Selection) {
        let began_earlier = self.scanner.is_waiting();

        match self.scanner.line(&line.text) {
            Some(error) if error.is_error => {
                self.keep_error(identity(&error), line, began_earlier, selection);
            }
            Some(_) => self.leave_error(),
            None => self.read_other_line(line, selection),
        }
    }

    /// After a warning, or lines that were not read and may have held one.
    pub fn leave_error(&mut self) {
        self.is_inside_error = false;
        self.instantiation = None;
    }

    /// Reads a line that is no diagnostic with a place.
    fn read_other_line(&mut self, line: &Line, selection: &mut Selection) {
        if diagnostics::is_error_without_place(&line.text) {
            self.keep_error(identity(&line.text), line, false, selection);
        } else if line.text.contains(": In substitution of ") {
            self.is_explaining = !self.errors.is_empty();
        } else if line.text.ends_with("required from here") {
            self.instantiation = Some(line.clone());
        } else if self.is_inside_error {
            self.follow_error(line, selection);
        }
    }

    /// Keeps one of the first errors, with the lines that lead up to it.
    fn keep_error(
        &mut self,
        identity: u64,
        line: &Line,
        began_earlier: bool,
        selection: &mut Selection,
    ) {
        selection.explain(line.number);

        let instantiation = self.instantiation.take();
        let is_explanation = std::mem::take(&mut self.is_explaining);
        self.is_inside_error =
            !is_explanation && self.errors.len() < MOST_ERRORS && self.errors.insert(identity);
        if !self.is_inside_error {
            return;
        }

        // The line before may name the function that the error is in.
        let previous = selection.looking_back().next().cloned();
        if let Some(previous) = previous
            && (began_earlier || previous.text.to_lowercase().contains(": in "))
        {
            selection.keep(&previous);
        }
        if let Some(instantiation) = instantiation {
            selection.keep(&instantiation);
        }

        selection.keep(line);
        self.lines_wanted = MOST_LINES_AFTER_AN_ERROR;
    }

    /// Reads a line after an error that was kept.
    fn follow_error(&mut self, line: &Line, selection: &mut Selection) {
        let text = &line.text;
        let is_quoted_source = text.starts_with(|c: char| c.is_whitespace() || c.is_ascii_digit());
        let starts_a_stack = text.ends_with("(most recent call first):");
        if self.lines_wanted > 0 && (is_quoted_source || starts_a_stack || text.is_empty()) {
            selection.keep(line);
            self.lines_wanted -= 1;
            return;
        }

        self.lines_wanted = 0;

        // clang names the user's own line after the error, where gcc does so before it.
        if text.ends_with("requested here") {
            self.instantiation = None;
            self.requests_kept += 1;
            selection.keep(line);
        }

        self.is_inside_error =
            (is_quoted_source || text.contains(": note: ")) && self.requests_kept < MOST_REQUESTS;
    }
}
