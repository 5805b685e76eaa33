//! The first errors of compilers, linkers and programs that crash, and how many warnings there were.

use std::collections::HashSet;

use super::selection::{Line, Selection, identity};
use crate::events::Warnings;
use crate::step::diagnostics::{self, Diagnostic, Scanner};

const MOST_ERRORS: usize = 4;
/// Enough for the quoted source and its caret, or the text of CMake's message.
const MOST_LINES_AFTER_AN_ERROR: usize = 6;
/// Of the lines in which clang names the templates that led to an error.
const MOST_REQUESTS: usize = 12;
/// Reading more warnings would hold up the step that prints them.
pub(super) const MOST_WARNINGS_READ: usize = 10_000;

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
    /// The identities of the warnings. A header's warning comes again for each file that includes
    /// the header.
    warnings: HashSet<u64>,
    warnings_read: usize,
}

impl Compilers {
    pub fn cares_for(&self, output: &[u8]) -> bool {
        self.is_inside_error
            || self.scanner.is_waiting()
            || (self.warnings_read < MOST_WARNINGS_READ && diagnostics::may_hold_a_warning(output))
            || (self.errors.len() < MOST_ERRORS && diagnostics::may_hold_an_error(output))
    }

    pub fn read(&mut self, line: &Line, selection: &mut Selection) {
        let began_earlier = self.scanner.is_waiting();

        match self.scanner.line(&line.text) {
            Some(error) if error.is_error => {
                self.keep_error(identity(&error), line, began_earlier, selection);
            }
            Some(warning) => self.count_warning(&warning),
            None => self.read_other_line(line, selection),
        }
    }

    /// How many different warnings there were.
    pub fn warnings(&self) -> Warnings {
        Warnings {
            count: self.warnings.len(),
            are_more: self.warnings_read >= MOST_WARNINGS_READ,
        }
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
