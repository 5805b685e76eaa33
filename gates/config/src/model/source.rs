//! The config's text, and problems shown in place.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::limits;

pub type Span = std::ops::Range<usize>;

const MAX_PROBLEMS_SHOWN: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// One mistake: what is wrong, where, and the likely fix.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    pub hint: String,
    /// Text to underline inside the span. It is searched for, because escapes make an offset into a
    /// TOML string differ from the offset into the file.
    pub needle: String,
}

impl Problem {
    pub fn new(span: &Span, message: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem {
            span: span.clone(),
            message: message.into(),
            hint: hint.into(),
            needle: String::new(),
        }
    }

    pub(crate) fn near(self, needle: &str) -> Problem {
        Problem {
            needle: needle.to_owned(),
            ..self
        }
    }
}

#[derive(Debug)]
pub struct ConfigError {
    source: Source,
    pub problems: Vec<Problem>,
}

impl Source {
    /// Takes UTF-8, and the UTF-16 that Windows PowerShell's `>` writes. Line ends become LF, so that
    /// a multi-line script is the same from any checkout.
    pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Source, ConfigError> {
        let source = |text: &str| Source {
            name: name.to_owned(),
            text: text.replace("\r\n", "\n"),
        };

        if bytes.len() > limits::FILE_BYTES {
            let message = format!(
                "the config is larger than the limit of {} bytes",
                limits::FILE_BYTES
            );
            return Err(source("").error(vec![Problem::new(
                &(0..0),
                message,
                "move long scripts to files of their own",
            )]));
        }

        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let source = source(&text);
        if is_malformed {
            let at = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            let message = format!("this is not {}", encoding.name());
            return Err(source.error(vec![Problem::new(
                &(at..at + 1),
                message,
                "save the file as UTF-8",
            )]));
        }
        Ok(source)
    }

    pub fn error(&self, mut problems: Vec<Problem>) -> ConfigError {
        problems.sort_by_key(|problem| problem.span.start);
        problems.dedup();
        ConfigError {
            source: self.clone(),
            problems,
        }
    }

    fn span_of(&self, problem: &Problem) -> Span {
        let end = self.text.ceil_char_boundary(problem.span.end);
        let start = self.text.floor_char_boundary(problem.span.start.min(end));
        let inside = &self.text[start..end];
        if !problem.needle.is_empty()
            && let Some(offset) = inside.find(&problem.needle)
        {
            return start + offset..start + offset + problem.needle.len();
        }

        // Only the first line: underlining a whole table would bury the message.
        start..start + inside.find('\n').unwrap_or(inside.len())
    }

    pub(crate) fn line_of(&self, span: &Span) -> usize {
        gates_host::bytes::line_at(self.text.as_bytes(), span.start)
    }

    /// `file:line`.
    pub fn place(&self, span: &Span) -> String {
        format!("{}:{}", self.name, self.line_of(span))
    }

    /// The problem on one line, without a snippet, for errors during a run.
    pub fn describe(&self, problem: &Problem) -> String {
        let hint = if problem.hint.is_empty() {
            String::new()
        } else {
            format!("; {}", problem.hint)
        };
        format!(
            "{}: {}{hint}",
            self.place(&self.span_of(problem)),
            problem.message
        )
    }
}

impl ConfigError {
    /// With colours, which the reporter strips where they are not wanted.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let Source { name, text } = &self.source;
        let mut parts = Vec::new();
        for problem in self.problems.iter().take(MAX_PROBLEMS_SHOWN) {
            let mark = AnnotationKind::Primary.span(self.source.span_of(problem));
            let mut group = Level::ERROR
                .primary_title(&problem.message)
                .element(Snippet::source(text).path(name).annotation(mark));
            if !problem.hint.is_empty() {
                group = group.element(Level::HELP.message(&problem.hint));
            }

            parts.push(renderer.render(&[group]));
        }

        if self.problems.len() > MAX_PROBLEMS_SHOWN {
            parts.push(format!(
                "... and {} more",
                self.problems.len() - MAX_PROBLEMS_SHOWN
            ));
        }
        parts.join("\n\n")
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}
