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
    pub stages: Vec<Command>,
}

#[derive(Clone, Debug)]
pub enum Command {
    Simple(SimpleCommand),
    Compound(Compound, Vec<Redirect>),
}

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
    /// Its first word names a program, even where a built-in has that name.
    pub is_never_builtin: bool,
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
        is_quoted: bool,
    },
    /// `$(...)`
    Output {
        script: Script,
        is_quoted: bool,
    },
    Expr(Expr),
    /// A leading `~`.
    Home,
}

impl Script {
    /// One command, alone.
    pub fn of(command: SimpleCommand) -> Script {
        Script(vec![Line(vec![(
            Join::Then,
            Pipeline {
                negated: false,
                stages: vec![Command::Simple(command)],
            },
        )])])
    }

    /// Those at its top, without the ones inside them.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.0
            .iter()
            .flat_map(|line| &line.0)
            .flat_map(|(_, pipeline)| &pipeline.stages)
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
    /// Its own, those of its assignments and redirects included.
    pub fn words(&self) -> Vec<&Word> {
        let (mut words, redirects) = match self {
            Command::Simple(simple) => {
                let values = simple.assignments.iter().map(|(_, value)| value);
                (values.chain(&simple.words).collect(), &simple.redirects)
            }
            Command::Compound(Compound::For { words, .. }, redirects) => {
                (words.iter().collect(), redirects)
            }
            Command::Compound(_, redirects) => (Vec::new(), redirects),
        };

        for redirect in redirects {
            if let Redirect::Read(file) | Redirect::Write { file, .. } = redirect {
                words.push(file);
            }
        }
        words
    }
}

impl Compound {
    pub fn scripts(&self) -> Vec<&Script> {
        match self {
            Compound::If {
                branches,
                otherwise,
            } => branches
                .iter()
                .flat_map(|(condition, body)| [condition, body])
                .chain(otherwise)
                .collect(),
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
            [Part::Expr(expr)] => Some(expr),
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
