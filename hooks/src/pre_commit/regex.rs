//! Python's regular expressions, translated where Rust's read the same text differently.

use std::io;

use fancy_regex::{BytesMode, Regex, RegexBuilder, RuntimeError};
use gates_host::cancel::CancelToken;

/// Some milliseconds of backtracking.
const QUICK_STEPS: usize = 1 << 20;
const MAX_STEPS: usize = 1 << 30;
/// A search through this much text is quick, unless it backtracks.
const QUICK_BYTES: usize = 1 << 20;

/// A pattern for file names.
pub fn for_names(pattern: &str) -> Result<Regex, String> {
    Regex::new(&translate(pattern, Haystack::Name)).map_err(|error| invalid(pattern, &error))
}

fn invalid(pattern: &str, error: &fancy_regex::Error) -> String {
    format!("`{}` is not a valid regex: {error}", pattern.trim())
}

/// A pattern for file content, which pygrep matches as bytes.
pub struct ContentRegex {
    code: String,
    quick: Regex,
}

fn compile_for_bytes(code: &str, backtrack_limit: usize) -> Result<Regex, fancy_regex::Error> {
    RegexBuilder::new(code)
        .bytes_mode(BytesMode::Ascii)
        .backtrack_limit(backtrack_limit)
        .build()
}

pub fn for_bytes(
    pattern: &str,
    ignore_case: bool,
    multiline: bool,
) -> Result<ContentRegex, String> {
    let mut code = String::new();
    if ignore_case {
        code += "(?i)";
    }
    if multiline {
        code += "(?ms)";
    }

    code += &translate(
        pattern,
        if multiline {
            Haystack::WholeFile
        } else {
            Haystack::Line
        },
    );
    let quick = compile_for_bytes(&code, QUICK_STEPS).map_err(|error| invalid(pattern, &error))?;
    Ok(ContentRegex { code, quick })
}

impl ContentRegex {
    /// Where the first match starts. A search cannot be stopped, so one that turns out long is detached.
    pub fn find(&self, text: &[u8], cancel: &CancelToken) -> io::Result<Option<usize>> {
        cancel.check()?;
        let start_in = |regex: &Regex, text: &[u8]| {
            regex
                .find(text)
                .map(|found| found.map(|found| found.start()))
        };

        if text.len() <= QUICK_BYTES {
            match start_in(&self.quick, text) {
                Err(fancy_regex::Error::RuntimeError(RuntimeError::BacktrackLimitExceeded)) => {}
                other => return other.map_err(io::Error::other),
            }
        }

        let code = self.code.clone();
        let text = text.to_vec();
        cancel
            .detach(move || start_in(&compile_for_bytes(&code, MAX_STEPS)?, &text))?
            .map_err(io::Error::other)
    }
}

/// What a pattern is matched against. A name is text, and the others are bytes.
#[derive(Clone, Copy, PartialEq)]
enum Haystack {
    Name,
    Line,
    WholeFile,
}

/// Splits leading groups such as `(?ix)` off a pattern, and returns their letters and the rest.
fn split_global_flags(pattern: &str) -> (String, &str) {
    let mut flags = String::new();

    // Older Pythons took the global flags after white space too.
    let mut rest = if pattern.trim_start().starts_with("(?x") {
        pattern.trim_start()
    } else {
        pattern
    };

    while let Some(group) = rest.strip_prefix("(?")
        && let Some((letters, after)) = group.split_once(')')
        && letters.chars().all(|c| "aiLmsux".contains(c))
    {
        flags += letters;
        rest = after;
    }
    (flags, rest)
}

/// Appends a character so that it matches only itself.
fn push_literal(out: &mut String, c: char, haystack: Haystack) {
    if haystack == Haystack::Name && !c.is_ascii() {
        out.push(c);
        return;
    }
    for byte in c.to_string().bytes() {
        *out += &format!("\\x{byte:02x}");
    }
}

fn translate(pattern: &str, haystack: Haystack) -> String {
    let (flags, rest) = split_global_flags(pattern);
    let verbose = flags.contains('x');
    let mut out = String::new();
    for flag in flags.chars() {
        if "ims".contains(flag) {
            out += &format!("(?{flag})");
        }
    }

    // Inside a character class: the offset in `out` of its first member.
    let mut class: Option<usize> = None;
    let mut chars = rest.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, class) {
            ('\\', _) => match chars.next() {
                Some('Z') => out += r"\z",
                Some('0') if !chars.peek().is_some_and(char::is_ascii_digit) => out += r"\x00",
                Some(next) if next.is_ascii_alphanumeric() => out.extend(['\\', next]),
                Some(next) => push_literal(&mut out, next, haystack),
                None => out.push('\\'),
            },
            ('[', None) => {
                out.push('[');
                if chars.next_if_eq(&'^').is_some() {
                    out.push('^');
                }

                class = Some(out.len());
            }
            (']', Some(first)) if out.len() > first => {
                out.push(']');
                class = None;
            }
            // Rust gives these a meaning inside a class.
            ('[' | ']' | '&' | '~' | ' ' | '#', Some(_)) => push_literal(&mut out, c, haystack),
            ('#', None) if verbose => while chars.next_if(|&next| next != '\n').is_some() {},
            (_, None) if verbose && c.is_ascii_whitespace() => {}
            ('{', None) if chars.peek() == Some(&',') => out += "{0",
            // Python's `$` also matches before a last line end, which pygrep's lines have.
            ('$', None) if haystack == Haystack::Line && !flags.contains('m') => {
                out += r"(?=\n?\z)"
            }
            _ if !c.is_ascii() => push_literal(&mut out, c, haystack),
            _ => out.push(c),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_as_in_python() {
        for (pattern, yes, no) in [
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
            assert_eq!(
                (regex.is_match(yes).unwrap(), regex.is_match(no).unwrap()),
                (true, false),
                "{pattern}"
            );
        }
        assert!(for_names("(").is_err());
    }

    #[test]
    fn content_is_bytes_and_a_line_ends_before_its_newline() {
        let regex = for_bytes("é.x$", false, false).unwrap();
        let find = |text: &[u8]| regex.find(text, &CancelToken::default()).unwrap();
        assert_eq!(
            [find(b"-\xc3\xa9\xffx\n"), find(b"\xc3\xa9\xffx\r\n")],
            [Some(1), None]
        );
    }

    #[test]
    fn a_long_search_finds_its_match_and_an_endless_one_can_be_stopped() {
        let regex = for_bytes(r"(a+)+\1b|c", false, false).unwrap();
        assert_eq!(
            regex
                .find(&[&[b'a'; 20][..], b"c"].concat(), &CancelToken::default())
                .unwrap(),
            Some(20)
        );
        let soon = CancelToken::default().with_timeout(std::time::Duration::from_millis(50));
        assert_eq!(
            regex.find(&[b'a'; 60], &soon).unwrap_err().to_string(),
            "it timed out"
        );
    }
}
