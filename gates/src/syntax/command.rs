//! The portable language as data: a subset of POSIX sh, already split into words.

use super::expr::Expr;

/// Lines, which run in order until one fails.
#[derive(Clone, Debug)]
pub struct Script(pub Vec<Line>);

/// Pipelines joined by `&&` and `||`. The first one's join is `Then`.
#[derive(Clone, Debug)]
pub struct Line(pub Vec<(Join, Pipeline)>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    Then,
    And,
    Or,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub negated: bool,
    pub stages: Vec<SimpleCommand>,
}

/// `NAME=value program arguments > redirects`.
#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<(String, Word)>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Debug)]
pub enum Redirect {
    Read(Word),
    Write {
        stream: Stream,
        append: bool,
        file: Word,
    },
    /// The stream goes where the other one goes now: `2>&1`, `>&2`.
    Merge(Stream),
}

#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

#[derive(Clone, Debug)]
pub enum Part {
    /// Unquoted text: its wildcards glob.
    Bare(String),
    Quoted(String),
    /// `$NAME`, `${NAME}` or `${NAME:-default}`.
    Variable {
        name: String,
        default: Option<Word>,
    },
    Expr(Expr),
    /// A leading `~`.
    Home,
}

impl Script {
    pub fn commands(&self) -> impl Iterator<Item = &SimpleCommand> {
        self.0.iter().flat_map(|line| &line.0).flat_map(|(_, pipeline)| &pipeline.stages)
    }

    /// Every part of every word, those in defaults included.
    pub fn parts(&self) -> Vec<&Part> {
        let mut parts = Vec::new();
        for command in self.commands() {
            let files = command.redirects.iter().filter_map(|redirect| match redirect {
                Redirect::Read(file) | Redirect::Write { file, .. } => Some(file),
                Redirect::Merge(_) => None,
            });
            let values = command.assignments.iter().map(|(_, value)| value);
            for word in values.chain(&command.words).chain(files) {
                word.collect_parts(&mut parts);
            }
        }
        parts
    }
}

impl Word {
    /// The text, if no value goes into it.
    pub fn literal(&self) -> Option<String> {
        let mut literal = String::new();
        for part in &self.0 {
            let (Part::Bare(text) | Part::Quoted(text)) = part else { return None };
            literal.push_str(text);
        }
        Some(literal)
    }

    /// The expression, if it is alone in the word. A list there is one argument for each item.
    pub fn sole_expression(&self) -> Option<&Expr> {
        match self.0.as_slice() {
            [Part::Expr(expr)] => Some(expr),
            _ => None,
        }
    }

    fn collect_parts<'a>(&'a self, parts: &mut Vec<&'a Part>) {
        for part in &self.0 {
            parts.push(part);
            if let Part::Variable { default: Some(default), .. } = part {
                default.collect_parts(parts);
            }
        }
    }
}
