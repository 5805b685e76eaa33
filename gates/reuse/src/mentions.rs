//! Whether a text names a file.
//!
//! Nothing sees a program test whether a file exists. But it has the name from somewhere: from a
//! listing, from a command, or from a file that it read. So a file that none of these mentions can
//! hardly matter.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use aho_corasick::AhoCorasick;
use gates_host::files;
use memchr::memmem;

/// A larger file is data, and is searched only this far.
const MOST_BYTES: u64 = 8 << 20;
/// A NUL among these marks a file that is no text.
const FIRST_BYTES: u64 = 4096;

/// The start of a file, to search in. Empty for one that is gone, or is no text.
pub(crate) fn text_of(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    let read = files::open_regular(path).and_then(|file| {
        (&file).take(FIRST_BYTES).read_to_end(&mut text)?;
        if text.len() as u64 == FIRST_BYTES && !text.contains(&0) {
            file.take(MOST_BYTES).read_to_end(&mut text)?;
        }
        Ok(())
    });

    if read.is_err()
        || text
            .iter()
            .take(FIRST_BYTES as usize)
            .any(|&byte| byte == 0)
    {
        text.clear();
    }
    text
}

/// Whether `name` stands in `text` as a whole part of a path, and not in a comment or a sentence.
pub(crate) fn mentions(text: &[u8], name: &str) -> bool {
    paths_after(text, name).next().is_some()
}

/// Looks for many names in one pass over a text.
pub(crate) struct NameSearch<'n> {
    names: Vec<&'n str>,
    automaton: AhoCorasick,
}

impl<'n> NameSearch<'n> {
    pub fn new(names: &BTreeSet<&'n str>) -> NameSearch<'n> {
        NameSearch {
            names: names.iter().copied().collect(),
            automaton: AhoCorasick::new(names).expect("its limit is billions of bytes of names"),
        }
    }

    pub fn mentioned_in(&self, text: &[u8]) -> BTreeSet<&'n str> {
        let mut mentioned = BTreeSet::new();
        for found in self.automaton.find_overlapping_iter(text) {
            let name = self.names[found.pattern()];
            if is_mention_at(text, found.start(), name) {
                mentioned.insert(name);
            }
        }
        mentioned
    }
}

fn is_mention_at(text: &[u8], start: usize, name: &str) -> bool {
    let before = &text[..start];
    let after = &text[start + name.len()..];
    if before.last().is_some_and(is_in_names) || after.first().is_some_and(is_in_names) {
        return false;
    }

    let may_be_a_word = name.bytes().all(|byte| byte.is_ascii_alphabetic());
    !(is_in_comment(before) || (may_be_a_word && is_in_sentence(before, after)))
}

/// For each mention of `name`, the rest of that path, such as `/installed`.
pub(crate) fn paths_after<'t>(text: &'t [u8], name: &'t str) -> impl Iterator<Item = Cow<'t, str>> {
    memmem::find_iter(text, name).filter_map(move |start| {
        if !is_mention_at(text, start, name) {
            return None;
        }

        let after = &text[start + name.len()..];
        let length = after
            .iter()
            .take_while(|byte| is_in_names(byte) || **byte == b'/')
            .count();
        Some(String::from_utf8_lossy(&after[..length]))
    })
}

fn is_in_names(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-+".contains(byte)
}

/// `#include` and `#if` are no comments.
fn is_in_comment(before: &[u8]) -> bool {
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |end| end + 1);
    let line = before[line_start..].trim_ascii_start();

    if let Some(rest) = line.strip_prefix(b"#") {
        let directives: [&[u8]; 5] = [b"include", b"if", b"elif", b"define", b"embed"];
        return !directives
            .iter()
            .any(|word| rest.trim_ascii_start().starts_with(word));
    }
    [&b"//"[..], b"/*", b"* "]
        .iter()
        .any(|mark| line.starts_with(mark))
}

/// Between two words, as in "Setting build type".
fn is_in_sentence(before: &[u8], after: &[u8]) -> bool {
    matches!(before, [.., first, last, b' '] if first.is_ascii_alphabetic() && last.is_ascii_lowercase())
        && matches!(after, [b' ', next, ..] if next.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn a_name_counts_as_a_path_and_not_as_prose() {
        let table = [
            ("if(EXISTS ${ROOT}/sdk/installed)", "sdk", true),
            ("test -d sdk && echo yes", "sdk", true),
            ("$(wildcard sdk)", "sdk", true),
            ("#  if __has_include(<w.h>)", "w.h", true),
            ("cp a local.h out", "local.h", true),
            ("cmake --build out", "build", false),
            ("x\n  # build/ holds it", "build", false),
            ("// see a.c", "a.c", false),
            ("message(\"Setting build type\")", "build", false),
            ("cc data.c a.cpp", "a.c", false),
        ];

        for (text, name, expected) in table {
            assert_eq!(mentions(text.as_bytes(), name), expected, "{text}");
        }
    }
}
