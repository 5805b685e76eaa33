//! The lines that were picked for an excerpt, and the latest lines, from which more can be picked.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::events::Excerpt;

const RECENT_LINES: usize = 1000;
/// No further failure is begun once this many lines are kept.
const MOST_LINES: usize = 120;
/// A line of up to this length takes no more room than the note that it was left out.
const ONE_ROW: usize = 80;

/// A line of output, and how many came before it.
#[derive(Clone)]
pub(super) struct Line {
    pub number: usize,
    pub text: String,
}

impl Line {
    /// `ctest -V` puts the test's number before each line that a test prints.
    pub fn split_test_number(&self) -> Option<(&str, &str)> {
        let digits = self.text.bytes().take_while(u8::is_ascii_digit).count();
        let (number, rest) = self.text.split_at(digits);

        match rest.strip_prefix(':')? {
            _ if number.is_empty() => None,
            "" => Some((number, "")),
            text => Some((number, text.strip_prefix(' ')?)),
        }
    }

    /// The line as its program wrote it.
    pub fn content(&self) -> &str {
        self.split_test_number()
            .map_or(&self.text, |(_, content)| content)
    }
}

/// Tells a repeated message from a new one, without keeping its text.
pub(super) fn identity(message: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    message.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub(super) struct Selection {
    /// The lines just before the one that is being read, with none missing between them.
    recent: VecDeque<Line>,
    kept: BTreeMap<usize, String>,
    /// The last line that belongs to a known cause, whether or not it was kept.
    last_explained: Option<usize>,
}

impl Selection {
    pub fn remember(&mut self, line: Line) {
        if self.recent.len() == RECENT_LINES {
            self.recent.pop_front();
        }
        self.recent.push_back(line);
    }

    pub fn forget_recent(&mut self) {
        self.recent.clear();
    }

    /// The earlier lines, the latest first.
    pub fn looking_back(&self) -> impl Iterator<Item = &Line> {
        self.recent.iter().rev()
    }

    /// The recent lines whose number is at least `start`, in order.
    pub fn since(&self, start: usize) -> impl Iterator<Item = &Line> {
        let older = self.recent.partition_point(|line| line.number < start);
        self.recent.range(older..)
    }

    pub fn keep(&mut self, line: &Line) {
        self.kept.insert(line.number, line.text.clone());

        self.close_gap_at(line.number.saturating_sub(1));
        self.close_gap_at(line.number + 1);
    }

    pub fn keep_all(&mut self, lines: &[Line]) {
        for line in lines {
            self.keep(line);
        }
    }

    fn close_gap_at(&mut self, number: usize) {
        let is_between_kept = number > 0
            && self.kept.contains_key(&(number - 1))
            && self.kept.contains_key(&(number + 1));
        if !is_between_kept {
            return;
        }

        let line = self.since(number).next();
        if let Some(line) = line.filter(|line| line.number == number && line.text.len() <= ONE_ROW)
        {
            let text = line.text.clone();
            self.kept.entry(number).or_insert(text);
        }
    }

    pub fn has_kept_since(&self, start: usize) -> bool {
        self.kept.range(start..).next().is_some()
    }

    pub fn is_full(&self) -> bool {
        self.kept.len() >= MOST_LINES
    }

    /// Notes that a line is part of a cause, so that the output around it need not be shown.
    pub fn explain(&mut self, number: usize) {
        self.last_explained = self.last_explained.max(Some(number));
    }

    /// The number of the first line after all known causes.
    pub fn first_unexplained(&self) -> usize {
        self.last_explained.map_or(0, |number| number + 1)
    }

    /// The kept lines, with a note for each gap. The output had `line_count` lines.
    pub fn into_lines(self, line_count: usize) -> (Vec<String>, bool) {
        let is_whole = self.kept.len() == line_count;

        let mut lines = Vec::new();
        let mut next = 0;
        for (number, line) in self.kept {
            lines.extend(Excerpt::gap(number - next));
            lines.push(line);
            next = number + 1;
        }
        lines.extend(Excerpt::gap(line_count - next));

        (lines, is_whole)
    }
}
