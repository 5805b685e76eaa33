//! Python's regular expressions, translated where Rust's read the same text differently.

use std::io;
use std::iter::Peekable;
use std::str::Chars;

use fancy_regex::{BytesMode, Regex, RegexBuilder, RuntimeError};
use gates_host::cancel::CancelToken;

/// This many steps of backtracking take some milliseconds.
const QUICK_STEPS: usize = 1 << 20;
const MAX_STEPS: usize = 1 << 30;
/// A search through this much text is quick, unless it backtracks.
const QUICK_BYTES: usize = 1 << 20;

/// A pattern that does not compile.
#[derive(Debug, thiserror::Error)]
#[error("`{}` is not a valid regex: {error}", pattern.trim())]
pub(crate) struct InvalidRegex {
    pattern: String,
    error: Box<fancy_regex::Error>,
}

impl InvalidRegex {
    fn new(pattern: &str, error: fancy_regex::Error) -> InvalidRegex {
        InvalidRegex {
            pattern: pattern.to_owned(),
            error: Box::new(error),
        }
    }
}

/// Compiles a pattern for the names of files or branches.
pub(crate) fn for_names(pattern: &str) -> Result<Regex, InvalidRegex> {
    let translated = translate(pattern, Haystack::Name);
    Regex::new(&translated).map_err(|error| InvalidRegex::new(pattern, error))
}

/// The flags of pygrep that change what a pattern means.
#[derive(Clone, Copy, Default)]
pub(crate) struct ContentOptions {
    pub ignore_case: bool,
    /// The pattern is matched against the whole file, and not against each line.
    pub multiline: bool,
}

/// A pattern for the content of files, which pygrep matches as bytes.
pub(crate) struct ContentRegex {
    translated: String,
    /// Gives up after `QUICK_STEPS`.
    quick: Regex,
}

impl ContentRegex {
    pub(crate) fn new(
        pattern: &str,
        options: ContentOptions,
    ) -> Result<ContentRegex, InvalidRegex> {
        let mut translated = String::new();
        if options.ignore_case {
            translated += "(?i)";
        }

        if options.multiline {
            translated += "(?ms)";
            translated += &translate(pattern, Haystack::WholeFile);
        } else {
            translated += &translate(pattern, Haystack::Line);
        }

        let quick = compile_for_bytes(&translated, QUICK_STEPS)
            .map_err(|error| InvalidRegex::new(pattern, error))?;
        Ok(ContentRegex { translated, quick })
    }

    /// Where the first match starts.
    ///
    /// A search cannot be interrupted. So one that turns out to be long starts again on a thread
    /// that a cancel can abandon.
    pub(crate) fn find(&self, text: &[u8], cancel: &CancelToken) -> io::Result<Option<usize>> {
        cancel.check()?;

        if text.len() <= QUICK_BYTES {
            match match_start(&self.quick, text) {
                Err(fancy_regex::Error::RuntimeError(RuntimeError::BacktrackLimitExceeded)) => {}
                result => return result.map_err(io::Error::other),
            }
        }

        let translated = self.translated.clone();
        let text = text.to_vec();
        let result = cancel.detach(move || {
            let patient = compile_for_bytes(&translated, MAX_STEPS)?;
            match_start(&patient, &text)
        })?;
        result.map_err(io::Error::other)
    }
}

fn compile_for_bytes(pattern: &str, backtrack_limit: usize) -> Result<Regex, fancy_regex::Error> {
    RegexBuilder::new(pattern)
        .bytes_mode(BytesMode::Ascii)
        .backtrack_limit(backtrack_limit)
        .build()
}

fn match_start(regex: &Regex, text: &[u8]) -> Result<Option<usize>, fancy_regex::Error> {
    let found = regex.find(text)?;
    Ok(found.map(|found| found.start()))
}

/// What a pattern is matched against. A name is text; a line and a whole file are bytes.
#[derive(Clone, Copy, PartialEq)]
enum Haystack {
    Name,
    Line,
    WholeFile,
}

/// Rewrites a Python pattern so that fancy-regex gives it the same meaning.
fn translate(pattern: &str, haystack: Haystack) -> String {
    let (flags, body) = split_global_flags(pattern);

    let mut out = String::new();
    for flag in flags.chars() {
        if "ims".contains(flag) {
            out += &format!("(?{flag})");
        }
    }

    let translator = Translator {
        chars: body.chars().peekable(),
        out,
        haystack,
        verbose: flags.contains('x'),
        multiline: flags.contains('m'),
    };
    translator.finish()
}

/// Splits leading groups such as `(?ix)` off a pattern, and returns their letters and the rest.
fn split_global_flags(pattern: &str) -> (String, &str) {
    // Older Pythons take the global flags after white space too.
    let mut rest = if pattern.trim_start().starts_with("(?x") {
        pattern.trim_start()
    } else {
        pattern
    };

    let mut flags = String::new();
    while let Some(group) = rest.strip_prefix("(?")
        && let Some((letters, after)) = group.split_once(')')
        && letters.chars().all(|c| "aiLmsux".contains(c))
    {
        flags += letters;
        rest = after;
    }
    (flags, rest)
}

/// Translates what follows a pattern's global flags.
struct Translator<'a> {
    chars: Peekable<Chars<'a>>,
    out: String,
    haystack: Haystack,
    /// The pattern has `(?x)`, so its white space and comments are dropped.
    verbose: bool,
    /// The pattern has `(?m)`.
    multiline: bool,
}

impl Translator<'_> {
    fn finish(mut self) -> String {
        while let Some(c) = self.chars.next() {
            match c {
                '\\' => self.escape(),
                '[' => self.class(),
                '#' if self.verbose => self.skip_comment(),
                _ if self.verbose && c.is_ascii_whitespace() => {}
                '{' if self.chars.peek() == Some(&',') => self.out += "{0",
                // Python's `$` also matches before a last line end, which pygrep's lines have.
                '$' if self.haystack == Haystack::Line && !self.multiline => {
                    self.out += r"(?=\n?\z)";
                }
                _ if !c.is_ascii() => self.literal(c),
                _ => self.out.push(c),
            }
        }
        self.out
    }

    /// Translates what follows a backslash.
    fn escape(&mut self) {
        match self.chars.next() {
            Some('Z') => self.out += r"\z",
            Some('0') if !self.chars.peek().is_some_and(char::is_ascii_digit) => {
                self.out += r"\x00";
            }
            Some(c) if c.is_ascii_alphanumeric() => self.out.extend(['\\', c]),
            Some(c) => self.literal(c),
            None => self.out.push('\\'),
        }
    }

    /// Translates a character class, whose `[` has been read.
    fn class(&mut self) {
        self.out.push('[');
        if self.chars.next_if_eq(&'^').is_some() {
            self.out.push('^');
        }

        let mut has_members = false;
        while let Some(c) = self.chars.next() {
            match c {
                '\\' => self.escape(),
                ']' if has_members => {
                    self.out.push(']');
                    return;
                }
                // Rust gives these a meaning inside a class.
                '[' | ']' | '&' | '~' | ' ' | '#' => self.literal(c),
                _ if !c.is_ascii() => self.literal(c),
                _ => self.out.push(c),
            }
            has_members = true;
        }
    }

    fn skip_comment(&mut self) {
        while self.chars.next_if(|&c| c != '\n').is_some() {}
    }

    /// Appends a character so that it matches only itself.
    fn literal(&mut self, c: char) {
        if self.haystack == Haystack::Name && !c.is_ascii() {
            self.out.push(c);
            return;
        }

        for byte in c.to_string().bytes() {
            self.out += &format!("\\x{byte:02x}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn for_lines(pattern: &str) -> ContentRegex {
        ContentRegex::new(pattern, ContentOptions::default()).unwrap()
    }

    #[test]
    fn names_match_as_in_python() {
        for (pattern, matching, other) in [
            (
                "(?x)^(\n  a\\ b/.*|  # a comment\n  [ #]c\n)$\n",
                "#c",
                "ab/x",
            ),
            (r"^(?!docs/).*\.md\Z", "src/a.md", "docs/a.md"),
            (r"\<a\>|[[&&]x", "<a>", "a"),
            (r"^[]a]{,2}$", "]a", "aaa"),
            (r"(?i)^(?P<n>é)(?P=n)", "ÉÉ", "éa"),
        ] {
            let regex = for_names(pattern).unwrap();

            assert!(regex.is_match(matching).unwrap(), "{pattern}");
            assert!(!regex.is_match(other).unwrap(), "{pattern}");
        }

        assert!(for_names("(").is_err());
    }

    #[test]
    fn content_is_bytes_and_a_line_ends_before_its_newline() {
        let regex = for_lines("é.x$");
        let cancel = CancelToken::default();

        assert_eq!(regex.find(b"-\xc3\xa9\xffx\n", &cancel).unwrap(), Some(1));
        assert_eq!(regex.find(b"\xc3\xa9\xffx\r\n", &cancel).unwrap(), None);
    }

    #[test]
    fn a_long_search_finds_its_match_and_an_endless_one_can_be_stopped() {
        let regex = for_lines(r"(a+)+\1b|c");
        let cancel = CancelToken::default();

        let text = "a".repeat(20) + "c";
        assert_eq!(regex.find(text.as_bytes(), &cancel).unwrap(), Some(20));

        let soon = cancel.with_timeout(Duration::from_millis(50));
        let error = regex.find(&[b'a'; 60], &soon).unwrap_err();
        assert_eq!(error.to_string(), "it timed out");
    }
}
