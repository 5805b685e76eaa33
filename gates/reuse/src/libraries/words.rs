//! The words of a build description, read loosely: a word that comes out wrong names no file.

use std::collections::{BTreeSet, HashMap};

use gates_config::plan::commands::PlannedCommand;
use gates_host::Os;
use gates_host::env::Env;
use memchr::{memchr, memmem, memrchr};

/// A line without any of these names no library and no folder of libraries.
const MARKS: [&str; 10] = [
    "-l", "-L", ".a", ".so", ".lib", ".LIB", ".Lib", ".dll", "/LIBPATH", "/libpath",
];

/// For one word. This cuts off variables that multiply, or that use one another in a circle.
const MOST_EXPANSIONS: usize = 200;

/// Most lines are about objects and headers, and are not worth splitting.
pub(super) fn lines_about_libraries(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut lines = BTreeSet::new();

    for mark in MARKS {
        let finder = memmem::Finder::new(mark);
        let mut end = 0;
        while let Some(offset) = finder.find(&bytes[end..]) {
            let at = end + offset;
            let start = memrchr(b'\n', &bytes[..at]).map_or(0, |before| before + 1);
            end = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
            lines.insert((start, end));
        }
    }

    lines.into_iter().map(|(start, end)| &text[start..end])
}

/// Splits at blanks, and at what joins values in `-Wl,a,b`, `A=b` and XML. It knows quotes, and the
/// escapes of Ninja and the shell.
pub(super) fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;

    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '$' if let Some(escaped) = letters.next_if(|next| " :$".contains(*next)) => {
                word.push(escaped);
            }
            '\\' if Os::HERE == Os::Linux && letters.next_if_eq(&' ').is_some() => word.push(' '),
            _ if quote == Some(letter) => quote = None,
            _ if quote.is_some() => word.push(letter),
            '"' | '\'' => quote = Some(letter),
            ' ' | '\t' | '\r' | ',' | ';' | '=' | '|' | '<' | '>' => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.push(letter),
        }
    }

    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// The variables of a gate's makefiles, for the likes of `-L$(SDK)/lib`.
pub(crate) struct MakeVariables<'a> {
    /// Conditions are not evaluated, so a variable has each value that it is given anywhere.
    values: HashMap<&'a str, Vec<&'a str>>,
    environments: Vec<&'a Env>,
}

impl<'a> MakeVariables<'a> {
    pub fn of(
        makefiles: impl Iterator<Item = &'a str>,
        commands: &'a [PlannedCommand],
    ) -> MakeVariables<'a> {
        let arguments = commands.iter().flat_map(|command| &command.arguments);
        let lines = makefiles.flat_map(str::lines);

        let mut values: HashMap<&str, Vec<&str>> = HashMap::new();
        for (name, value) in lines
            .chain(arguments.map(String::as_str))
            .filter_map(assignment)
        {
            let known = values.entry(name).or_default();
            if !known.contains(&value) {
                known.push(value);
            }
        }

        let mut environments = Vec::from_iter(commands.iter().map(|command| &command.env));
        environments.dedup_by(|one, other| one.is_clone_of(other));
        MakeVariables {
            values,
            environments,
        }
    }

    /// The words of the lines about libraries, each once for every value of its variables.
    pub fn words_of(&self, text: &str) -> Vec<String> {
        let words = lines_about_libraries(text).flat_map(split);
        words.flat_map(|word| self.expansions(word)).collect()
    }

    /// The word once for every value of its variables.
    pub fn expansions(&self, word: String) -> Vec<String> {
        let mut words = Vec::new();
        let mut pending = vec![word];
        for _ in 0..MOST_EXPANSIONS {
            let Some(word) = pending.pop() else {
                break;
            };
            match self.expand_first(&word) {
                Some(expanded) => pending.extend(expanded),
                None => words.push(word),
            }
        }
        words
    }

    /// What the word becomes with each value of its first variable. `None` if it has no variable.
    fn expand_first(&self, word: &str) -> Option<Vec<String>> {
        let (before, rest) = word.split_once("$(").or_else(|| word.split_once("${"))?;
        let (name, after) = rest.split_once([')', '}'])?;

        let mut values =
            BTreeSet::from_iter(self.environments.iter().filter_map(|env| env.text(name)));
        values.extend(self.values.get(name).into_iter().flatten());
        if values.is_empty() {
            // make runs a makefile's commands in its folder.
            values.insert(if name == "CURDIR" { "." } else { "" });
        }

        let mut expanded = Vec::new();
        for value in values {
            // The word may have had quotes, or the value may be several words.
            let whole = format!("{before}{value}{after}");
            expanded.extend(split(&whole).into_iter().filter(|word| *word != whole));
            expanded.push(whole);
        }
        Some(expanded)
    }
}

/// The name and the value in `A = b`, `A ?= b`, `export A := b` and the like.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=')?;
    let name = left
        .trim_end_matches([':', '?', '+'])
        .split_whitespace()
        .last()?;
    let value = value.split('#').next()?.trim();

    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value))
}
