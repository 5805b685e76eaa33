//! The portable language as data: a subset of POSIX sh, already split into words.

use super::expr::Expr;

/// Lines, which run in order until one fails.
#[derive(Clone, Debug)]
pub struct Script(pub Vec<Line>);

/// Pipelines joined by `&&` and `||`. The first one's join is `Then`.
#[derive(Clone, Debug)]
pub struct Line(pub Vec<(Join, Pipeline)>);

/// What stands before a pipeline: nothing, `&&` or `||`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    Then,
    And,
    Or,
}

/// Commands joined by `|`.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// The pipeline starts with `!`.
    pub negated: bool,
    pub stages: Vec<Command>,
}

/// One stage of a pipeline.
#[derive(Clone, Debug)]
pub enum Command {
    Simple(SimpleCommand),
    Compound(Compound, Vec<Redirect>),
}

/// A command that holds others.
#[derive(Clone, Debug)]
pub enum Compound {
    /// Each branch is a condition and a body: that of `if`, then those of `elif`.
    If {
        branches: Vec<(Script, Script)>,
        otherwise: Option<Script>,
    },
    For {
        name: String,
        words: Vec<Word>,
        body: Script,
    },
    /// `( )`
    Subshell(Script),
    /// `{ }`
    Group(Script),
}

/// `NAME=value program arguments > redirects`.
#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<(String, Word)>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// The first word names a program, even where a built-in has that name.
    pub is_never_builtin: bool,
}

/// Standard output or standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Where one of a command's streams leads.
#[derive(Clone, Debug)]
pub enum Redirect {
    /// `< file`
    Read(Word),
    /// `> file` or `>> file`
    Write {
        stream: Stream,
        append: bool,
        file: Word,
    },
    /// The stream goes where the other one goes now: `2>&1`, `>&2`.
    Merge(Stream),
}

/// What stands between blanks. A value in a word is never split.
#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

/// A stretch of a word.
#[derive(Clone, Debug)]
pub enum Part {
    /// Unquoted text: its wildcards glob.
    Bare(String),
    /// Text that was quoted or escaped.
    Quoted(String),
    /// `$NAME`, `${NAME}` or `${NAME:-default}`.
    Variable {
        name: String,
        default: Option<Word>,
        is_quoted: bool,
    },
    /// `$(...)`
    Output { script: Script, is_quoted: bool },
    /// `{{ ... }}`
    Expr { expr: Expr, is_quoted: bool },
    /// A leading `~`.
    Home,
}

impl Script {
    /// The script that has this command alone.
    pub fn of(command: SimpleCommand) -> Script {
        let pipeline = Pipeline {
            negated: false,
            stages: vec![Command::Simple(command)],
        };
        Script(vec![Line(vec![(Join::Then, pipeline)])])
    }

    /// The outermost pipelines of all lines, each with what stands before it.
    pub(crate) fn pipelines(&self) -> impl Iterator<Item = &(Join, Pipeline)> {
        self.0.iter().flat_map(|line| &line.0)
    }

    /// The outermost commands, without those inside blocks and `$(...)`.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.pipelines().flat_map(|(_, pipeline)| &pipeline.stages)
    }

    /// Every part of every word, however deep.
    pub fn parts(&self) -> Vec<&Part> {
        let mut parts = Vec::new();
        for command in self.commands() {
            for word in command.words() {
                word.collect_parts(&mut parts);
            }
            if let Command::Compound(compound, _) = command {
                parts.extend(compound.scripts().into_iter().flat_map(Script::parts));
            }
        }
        parts
    }
}

impl Command {
    /// The command's own words, with those of its assignments and redirects.
    pub fn words(&self) -> Vec<&Word> {
        let mut words = Vec::new();
        match self {
            Command::Simple(simple) => {
                words.extend(simple.assignments.iter().map(|(_, value)| value));
                words.extend(&simple.words);
            }
            Command::Compound(Compound::For { words: items, .. }, _) => words.extend(items),
            Command::Compound(..) => {}
        }

        words.extend(self.redirected_files());
        words
    }

    /// The words that name the files of its redirects.
    pub(crate) fn redirected_files(&self) -> impl Iterator<Item = &Word> {
        self.redirects()
            .iter()
            .filter_map(|redirect| match redirect {
                Redirect::Read(file) | Redirect::Write { file, .. } => Some(file),
                Redirect::Merge(_) => None,
            })
    }

    pub(crate) fn redirects(&self) -> &[Redirect] {
        match self {
            Command::Simple(simple) => &simple.redirects,
            Command::Compound(_, redirects) => redirects,
        }
    }
}

impl Compound {
    /// The conditions and bodies, in the order written.
    pub fn scripts(&self) -> Vec<&Script> {
        match self {
            Compound::If {
                branches,
                otherwise,
            } => {
                let mut scripts = Vec::new();
                for (condition, body) in branches {
                    scripts.extend([condition, body]);
                }

                scripts.extend(otherwise);
                scripts
            }
            Compound::For { body, .. } | Compound::Subshell(body) | Compound::Group(body) => {
                vec![body]
            }
        }
    }
}

impl Word {
    /// The text, if no value goes into it.
    pub fn literal(&self) -> Option<String> {
        let mut literal = String::new();
        for part in &self.0 {
            let (Part::Bare(text) | Part::Quoted(text)) = part else {
                return None;
            };
            literal.push_str(text);
        }
        Some(literal)
    }

    /// The expression, if it is alone in the word. A list there is one argument for each item.
    pub fn sole_expression(&self) -> Option<&Expr> {
        match self.0.as_slice() {
            [Part::Expr { expr, .. }] => Some(expr),
            _ => None,
        }
    }

    /// Whether the word is just a `$(...)` without quotes, which is one argument for each line.
    pub fn is_unquoted_output(&self) -> bool {
        matches!(self.0[..], [Part::Output { is_quoted, .. }] if !is_quoted)
    }

    /// The text that the word starts with, unless it starts with a value.
    pub(crate) fn leading_text(&self) -> Option<&str> {
        match self.0.first()? {
            Part::Bare(text) | Part::Quoted(text) => Some(text),
            _ => None,
        }
    }

    fn collect_parts<'a>(&'a self, parts: &mut Vec<&'a Part>) {
        for part in &self.0 {
            parts.push(part);
            match part {
                Part::Variable {
                    default: Some(default),
                    ..
                } => default.collect_parts(parts),
                Part::Output { script, .. } => parts.extend(script.parts()),
                _ => {}
            }
        }
    }
}
