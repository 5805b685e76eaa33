//! The text of the config's files, and problems shown in place.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use gates_host::{bytes, text};

use super::{FileId, Problem, Span, limits};

const MAX_PROBLEMS_SHOWN: usize = 20;

/// The text of each included file, by its path from the project's root.
pub type IncludedTexts = BTreeMap<String, String>;

/// One file of the config.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// What messages call the file.
    pub name: String,
    /// Line ends are LF, so that a multi-line script is the same from any checkout.
    pub text: String,
    /// xtask has made the text up for the file of that name, so its lines mean nothing to the user.
    is_stand_in: bool,
}

/// The files that a config was read from. Each [`Span`] names one of them. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct SourceFiles(Vec<Arc<SourceFile>>);

impl SourceFiles {
    /// Adds a file in UTF-8, or in the UTF-16 that Windows PowerShell's `>` writes.
    pub(super) fn add(&mut self, name: &str, bytes: &[u8]) -> Result<FileId, ConfigError> {
        if bytes.len() > limits::FILE_BYTES {
            let file = self.add_text(name, "");
            let message = format!(
                "the config is larger than the limit of {} bytes",
                limits::FILE_BYTES
            );
            let hint = "move long scripts to files of their own";
            return Err(self.error(vec![Problem::new(&Span::start_of(file), message, hint)]));
        }

        let decoded = text::decode(bytes);
        let file = self.add_text(name, &decoded.text);
        if decoded.is_malformed {
            let first_bad = self.get(file).text.find(char::REPLACEMENT_CHARACTER);
            let at = first_bad.unwrap_or(0);
            let span = Span::new(file, at..at + 1);
            let message = format!("this is not {}", decoded.encoding);
            return Err(self.error(vec![Problem::new(&span, message, "save the file as UTF-8")]));
        }

        Ok(file)
    }

    fn add_text(&mut self, name: &str, text: &str) -> FileId {
        self.0.push(Arc::new(SourceFile {
            name: name.to_owned(),
            text: text.replace("\r\n", "\n"),
            is_stand_in: false,
        }));
        FileId(self.0.len() - 1)
    }

    /// From now on, places in the main file have no line.
    pub fn mark_as_stand_in(&mut self) {
        Arc::make_mut(&mut self.0[FileId::MAIN.0]).is_stand_in = true;
    }

    pub(super) fn get(&self, file: FileId) -> &SourceFile {
        &self.0[file.0]
    }

    /// The file that was loaded by name.
    pub fn main(&self) -> &SourceFile {
        self.get(FileId::MAIN)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|file| file.name == name)
    }

    /// With these and the main file, `eval::load_saved_config` gives the same config anywhere.
    pub fn included(&self) -> IncludedTexts {
        let others = self.0.iter().skip(1);
        others
            .map(|file| (file.name.clone(), file.text.clone()))
            .collect()
    }

    /// The text of every file, the main one first.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|file| file.text.as_str())
    }

    /// An error that shows the problems file by file, from top to bottom.
    pub fn error(&self, mut problems: Vec<Problem>) -> ConfigError {
        problems.sort_by_key(|problem| (problem.span.file, problem.span.start));
        problems.dedup();

        ConfigError {
            files: self.clone(),
            problems,
        }
    }

    /// The part of a problem's span to underline.
    fn underlined(&self, problem: &Problem) -> Span {
        let Problem { span, needle, .. } = problem;
        let text = &self.get(span.file).text;
        let end = text.ceil_char_boundary(span.end);
        let start = text.floor_char_boundary(span.start.min(end));
        let inside = &text[start..end];

        if !needle.is_empty()
            && let Some(offset) = inside.find(needle)
        {
            return Span::new(span.file, start + offset..start + offset + needle.len());
        }

        // Only the first line: underlining a whole table would bury the message.
        let length = inside.find('\n').unwrap_or(inside.len());
        Span::new(span.file, start..start + length)
    }

    /// What is written at a place.
    pub(super) fn text_of(&self, span: &Span) -> Option<&str> {
        self.get(span.file).text.get(span.start..span.end)
    }

    pub(crate) fn line_of(&self, span: &Span) -> usize {
        bytes::line_at(self.get(span.file).text.as_bytes(), span.start)
    }

    /// `file:line`.
    pub fn place(&self, span: &Span) -> String {
        let file = self.get(span.file);
        if file.is_stand_in {
            return file.name.clone();
        }
        format!("{}:{}", file.name, self.line_of(span))
    }

    /// The problem on one line, without a snippet, for errors during a run.
    pub fn describe(&self, problem: &Problem) -> String {
        let Problem { message, hint, .. } = problem;
        let place = self.place(&self.underlined(problem));

        if hint.is_empty() {
            format!("{place}: {message}")
        } else {
            format!("{place}: {message}; {hint}")
        }
    }

    fn render(&self, problem: &Problem, renderer: &Renderer) -> String {
        let span = self.underlined(problem);
        let file = self.get(span.file);
        let snippet = Snippet::source(&file.text)
            .path(&file.name)
            .annotation(AnnotationKind::Primary.span(span.start..span.end));

        let mut group = Level::ERROR
            .primary_title(&problem.message)
            .element(snippet);
        if !problem.hint.is_empty() {
            group = group.element(Level::HELP.message(&problem.hint));
        }

        renderer.render(&[group])
    }
}

/// Problems, with the files in which to show them.
#[derive(Debug)]
pub struct ConfigError {
    pub(super) files: SourceFiles,
    pub problems: Vec<Problem>,
}

impl ConfigError {
    /// With colours, which the reporter strips where they are not wanted.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let mut parts = Vec::new();
        for problem in self.problems.iter().take(MAX_PROBLEMS_SHOWN) {
            parts.push(self.files.render(problem, renderer));
        }

        let left_out = self.problems.len() - parts.len();
        if left_out > 0 {
            parts.push(format!("... and {left_out} more"));
        }

        parts.join("\n\n")
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl std::error::Error for ConfigError {}
