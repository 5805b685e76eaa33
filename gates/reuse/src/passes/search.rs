//! Searching many texts for many names, with one pass over each text.

use std::collections::BTreeSet;
use std::path::Path;

use aho_corasick::{AhoCorasick, BuildError};
use memchr::memmem;

use crate::mentions::{mentions, text_of};

/// In these a bare word is an identifier.
const C_LIKE: [&str; 14] = [
    "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "ipp", "cppm", "rs",
];

pub(super) struct Search {
    names: Vec<String>,
    automaton: AhoCorasick,
}

impl Search {
    pub fn new(names: BTreeSet<&str>) -> Result<Search, BuildError> {
        Ok(Search {
            automaton: AhoCorasick::new(&names)?,
            names: names.into_iter().map(str::to_owned).collect(),
        })
    }

    /// The names that the text mentions.
    pub fn in_text(&self, text: &[u8]) -> Vec<&str> {
        let found = self.automaton.find_overlapping_iter(text);
        let present: BTreeSet<usize> = found.map(|found| found.pattern().as_usize()).collect();

        present
            .into_iter()
            .map(|index| self.names[index].as_str())
            .filter(|name| mentions(text, name))
            .collect()
    }

    pub fn in_file(&self, path: &Path) -> Vec<&str> {
        let text = text_of(path);
        let mut names = self.in_text(&text);

        let ending = path.extension().and_then(|ending| ending.to_str());
        if ending.is_some_and(|ending| C_LIKE.contains(&ending)) {
            names.retain(|name| name.contains(['.', '/', '-']) || is_in_a_path(&text, name));
        }
        names
    }
}

/// Whether the name stands next to a quote or a slash.
fn is_in_a_path(text: &[u8], name: &str) -> bool {
    memmem::find_iter(text, name).any(|start| {
        let neighbours = [text[..start].last(), text.get(start + name.len())];
        let mut neighbours = neighbours.into_iter().flatten();

        let is_whole = !neighbours
            .clone()
            .any(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        is_whole && neighbours.any(|byte| b"\"'/\\".contains(byte))
    })
}

#[cfg(test)]
mod tests {
    use super::is_in_a_path;

    #[test]
    fn an_identifier_is_no_path() {
        let table = [
            ("int data = 0;", false),
            ("f(data); g(\"metadata\");", false),
            ("stat(\"data\", &s)", true),
            ("open(ROOT \"/data/x\")", true),
        ];

        for (text, expected) in table {
            assert_eq!(is_in_a_path(text.as_bytes(), "data"), expected, "{text}");
        }
    }
}
