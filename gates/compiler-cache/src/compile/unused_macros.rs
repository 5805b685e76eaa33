//! The macros of `-DNAME=value` whose value cannot reach the result.
//!
//! Many builds give each compile the version or the commit, which one file uses. With those values
//! in the digest, no compile would hit after a commit.

use std::io;
use std::path::Path;

use gates_host::files::At;
use memchr::memmem;

use super::arguments::{Arguments, starts_with_any};
use super::preprocessed::is_in_name;

const SOURCE_ENDINGS: [&str; 5] = [".c", ".cc", ".cpp", ".cxx", ".cu"];
const RECORDING_FLAGS: &str = "-fdebug-macro -debug-info-macro -frecord -grecord -fembed";
const DEFINE: &[u8] = b"\n#define ";

#[derive(Default)]
pub(super) struct UnusedMacros<'a> {
    names: Vec<&'a str>,
}

impl<'a> UnusedMacros<'a> {
    /// A macro is unused if no file names it, and each of the `texts` only where it is defined.
    pub fn find<'f>(
        arguments: &'a Arguments,
        texts: &[Vec<u8>],
        files: impl Iterator<Item = &'f Path>,
    ) -> io::Result<UnusedMacros<'a>> {
        let mut names = Vec::new();
        if !records_macros(arguments) {
            names.extend(arguments.words.iter().filter_map(|word| plain_macro(word)));
        }
        names.retain(|name| texts.iter().all(|text| is_only_defined(text, name)));

        for file in files {
            let is_precompiled = file
                .extension()
                .is_some_and(|it| it == "gch" || it == "pch");
            if names.is_empty() || is_precompiled {
                return Ok(UnusedMacros::default());
            }

            let content = std::fs::read(file).at("read", file)?;
            names.retain(|name| mentions(&content, name).next().is_none());
        }
        Ok(UnusedMacros { names })
    }

    /// The word, without the value if it defines an unused macro.
    pub fn keyed_part<'w>(&self, word: &'w str) -> &'w str {
        match plain_macro(word) {
            Some(name) if self.names.contains(&name) => &word[.."-D=".len() + name.len()],
            _ => word,
        }
    }

    /// The pieces of one of the texts, around the values.
    pub fn keyed_pieces<'t>(&self, text: &'t [u8]) -> Vec<&'t [u8]> {
        let mut values = Vec::new();
        for name in &self.names {
            values.extend(mentions(text, name).map(|at| at + name.len()));
        }
        values.sort_unstable();

        let mut pieces = Vec::new();
        let mut start = 0;
        for value in values {
            pieces.push(&text[start..value]);
            start = memchr::memchr(b'\n', &text[value..]).map_or(text.len(), |end| value + end);
        }
        pieces.push(&text[start..]);
        pieces
    }
}

/// Whether the result may hold all macros, as a precompiled header does, or an object with `-g3`.
fn records_macros(arguments: &Arguments) -> bool {
    let is_source = |part: &str| SOURCE_ENDINGS.iter().any(|ending| part.ends_with(ending));

    !arguments.parts().any(is_source)
        || arguments.parts().any(|part| {
            part.ends_with("-header")
                || (part.starts_with("-g") && part.ends_with('3'))
                || starts_with_any(part, RECORDING_FLAGS)
        })
}

/// The name in `-DNAME=value`, if the value is too plain to draw a warning by itself.
fn plain_macro(word: &str) -> Option<&str> {
    let (name, value) = word.strip_prefix("-D")?.split_once('=')?;
    let in_quotes = value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));

    let is_plain = match in_quotes {
        Some(text) => text
            .bytes()
            .all(|byte| is_in_name(byte) || b" .+-:/~".contains(&byte)),
        None => value
            .bytes()
            .all(|byte| is_in_name(byte) || b".+-".contains(&byte)),
    };
    let is_name = name.starts_with(char::is_alphabetic) && name.bytes().all(is_in_name);
    (is_plain && is_name && !value.contains("__VA_")).then_some(name)
}

fn is_only_defined(text: &[u8], name: &str) -> bool {
    let places: Vec<usize> = mentions(text, name).take(2).collect();
    matches!(places[..], [at] if text[..at].ends_with(DEFINE))
}

/// Where the name stands as a whole.
fn mentions(text: &[u8], name: &str) -> impl Iterator<Item = usize> {
    memmem::find_iter(text, name).filter(|&at| {
        let before = text[..at].last();
        let after = text.get(at + name.len());
        !before
            .into_iter()
            .chain(after)
            .any(|&byte| is_in_name(byte))
    })
}
