//! From a file's text to a document.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::document::Item;
use super::{FileId, Problem, SourceFiles, Span, deserializer, limits};

/// The project's config, or a file that it includes.
pub(super) fn config_file(files: &SourceFiles, file: FileId) -> Result<Item, Problem> {
    let text = &files.get(file).text;
    let reader = FileReader { file, text };
    let table = DeTable::parse(text).map_err(|error| reader.syntax_problem(&error))?;

    // Versions come first: a file for a newer xtask should say so, and not fail on an unknown key.
    if file == FileId::MAIN || table.get_ref().contains_key("version") {
        reader.check_version(table.get_ref())?;
    }
    reader.check_min_version(table.get_ref())?;
    reader.document(table)
}

/// For a file that is no project's config.
pub(super) fn without_version<T: DeserializeOwned>(
    files: &SourceFiles,
    file: FileId,
) -> Result<T, Problem> {
    let text = &files.get(file).text;
    let reader = FileReader { file, text };
    let table = DeTable::parse(text).map_err(|error| reader.syntax_problem(&error))?;
    deserializer::from_document(&reader.document(table)?)
}

struct FileReader<'a> {
    file: FileId,
    text: &'a str,
}

impl FileReader<'_> {
    fn document(&self, table: toml::Spanned<DeTable>) -> Result<Item, Problem> {
        for value in table.get_ref().values() {
            self.check_value(value, 0)?;
        }
        Ok(Item::of_file(self.file, table))
    }

    fn span_of(&self, value: &toml::Spanned<DeValue>) -> Span {
        Span::new(self.file, value.span())
    }

    fn check_version(&self, table: &DeTable) -> Result<(), Problem> {
        let Some(version) = table.get("version") else {
            return Err(Problem::new(
                &Span::start_of(self.file),
                "the config has no `version`",
                "make `version = 1` its first line",
            ));
        };

        match version.get_ref() {
            DeValue::Integer(number) if number.as_str() == "1" => Ok(()),
            _ => Err(Problem::new(
                &self.span_of(version),
                "this xtask reads only `version = 1`",
                "write just that, without quotes; a higher version needs a newer xtask",
            )),
        }
    }

    fn check_min_version(&self, table: &DeTable) -> Result<(), Problem> {
        let Some(oldest) = table.get("min-version") else {
            return Ok(());
        };
        let span = self.span_of(oldest);

        let Some(range) = versions_from(oldest.get_ref()) else {
            let hint = "write it like min-version = \"0.1\"";
            return Err(Problem::new(&span, "this is not a version", hint));
        };

        let own = env!("CARGO_PKG_VERSION");
        if !semver::Version::parse(own).is_ok_and(|own| range.matches(&own)) {
            let message = format!("this config needs xtask {range}, and this is {own}");
            return Err(Problem::new(&span, message, "update xtask"));
        }

        Ok(())
    }

    /// Refuses the values that are wrong under any key.
    fn check_value(&self, value: &toml::Spanned<DeValue>, depth: usize) -> Result<(), Problem> {
        let span = self.span_of(value);
        if depth > limits::NESTING {
            let message = format!(
                "this is nested deeper than the limit of {} levels",
                limits::NESTING
            );
            return Err(Problem::new(&span, message, "flatten it"));
        }

        match value.get_ref() {
            DeValue::Array(items) => {
                for item in items.iter() {
                    self.check_value(item, depth + 1)?;
                }
            }
            DeValue::Table(table) => {
                for item in table.values() {
                    self.check_value(item, depth + 1)?;
                }
            }
            DeValue::Datetime(_) => {
                let message = "a date is not allowed here";
                return Err(Problem::new(&span, message, "put it in quotes"));
            }
            DeValue::String(string) => self.check_string(string, span)?,
            DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_) => {}
        }

        Ok(())
    }

    fn check_string(&self, string: &str, span: Span) -> Result<(), Problem> {
        if string.contains('\0') {
            let message = "text cannot hold a NUL character";
            return Err(Problem::new(&span, message, "remove it"));
        }

        if let Some(written) = self.text.get(span.start..span.end)
            && let Some(offset) = find_swallowed_backslash(written.as_bytes())
        {
            let at = span.start + offset;
            return Err(Problem::new(
                &Span::new(self.file, at..at + 2),
                "TOML reads this backslash as an escape, so it would vanish from the path",
                "use forward slashes, or a 'single-quoted' string; for a real tab write \\u0009",
            ));
        }

        Ok(())
    }

    /// For text that is not TOML.
    fn syntax_problem(&self, error: &toml::de::Error) -> Problem {
        let span = match error.span() {
            Some(bytes) => Span::new(self.file, bytes),
            None => Span::start_of(self.file),
        };
        let message = error.message();

        // The parser's errors have no kind, so only their wording tells of a bad escape.
        let hint = if self.line_at(span.start).contains(LOOKALIKES) {
            "this line has a non-breaking space or a curly quote; retype it"
        } else if message.contains("escape") || message.contains("unicode") {
            "for a Windows path, use forward slashes or a 'single-quoted' string"
        } else {
            ""
        };

        Problem::new(&span, message, hint)
    }

    fn line_at(&self, offset: usize) -> &str {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let end = before.len() + after.find('\n').unwrap_or(after.len());

        &self.text[start..end]
    }
}

/// What a paste from a web page puts in place of a space or an opening quote.
const LOOKALIKES: [char; 3] = ['\u{a0}', '\u{201c}', '\u{2018}'];

/// The versions from `oldest` on. `None` if it is no version.
fn versions_from(oldest: &DeValue) -> Option<semver::VersionReq> {
    semver::VersionReq::parse(&format!(">={}", oldest.as_str()?)).ok()
}

/// Finds the likes of `"C:\new"` and `"build\tools"`, which are valid TOML and never what was
/// meant.
fn find_swallowed_backslash(written: &[u8]) -> Option<usize> {
    // Only double quotes have escapes.
    if !written.starts_with(b"\"") {
        return None;
    }

    let mut at = 0;
    while at + 2 < written.len() {
        if written[at] != b'\\' {
            at += 1;
        } else if is_meant_as_separator(written, at) {
            return Some(at);
        } else {
            at += 2;
        }
    }

    None
}

/// Whether the backslash at `at`, which TOML reads as an escape, looks like part of a Windows path.
fn is_meant_as_separator(written: &[u8], at: usize) -> bool {
    let is_before_name = written[at + 2].is_ascii_alphanumeric();
    if !is_before_name {
        return false;
    }

    let previous = written[at - 1];
    let is_after_name = previous.is_ascii_alphanumeric() || b".}".contains(&previous);
    let is_after_drive = match written[..at] {
        [.., before, letter, b':'] => {
            letter.is_ascii_alphabetic() && !before.is_ascii_alphanumeric()
        }
        _ => false,
    };

    // Tabs and newlines have real uses, so they need more evidence.
    match written[at + 1] {
        b'b' | b'f' | b'r' | b'e' => is_after_drive || is_after_name,
        b't' => {
            let starts_word = written.get(at + 3).is_some_and(u8::is_ascii_lowercase);
            is_after_drive || (is_after_name && starts_word)
        }
        b'n' => is_after_drive,
        _ => false,
    }
}
