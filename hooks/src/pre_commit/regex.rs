//! Python's regular expressions, translated where Rust's read the same text differently.

use std::io;

use fancy_regex::{BytesMode, Regex, RegexBuilder, RuntimeError};
use gates::host::cancel::CancelToken;

/// Some milliseconds of backtracking.
const QUICK_STEPS: usize = 1 << 20;
const MAX_STEPS: usize = 1 << 30;
/// A search through this much text is quick, unless it backtracks.
const QUICK_BYTES: usize = 1 << 20;

/// A pattern for file names.
pub fn for_names(pattern: &str) -> Result<Regex, String> {
    Regex::new(&translate(pattern, false, false))
        .map_err(|error| format!("`{}` is not a valid regex: {error}", pattern.trim()))
}

/// A pattern for file content, which pygrep matches as bytes.
pub struct ContentRegex {
    code: String,
    quick: Regex,
}

fn compile_for_bytes(code: &str, backtrack_limit: usize) -> Result<Regex, fancy_regex::Error> {
    RegexBuilder::new(code).bytes_mode(BytesMode::Ascii).backtrack_limit(backtrack_limit).build()
}

pub fn for_bytes(pattern: &str, ignore_case: bool, multiline: bool) -> Result<ContentRegex, String> {
    let flags = format!("{}{}", if ignore_case { "(?i)" } else { "" }, if multiline { "(?ms)" } else { "" });
    let code = flags + &translate(pattern, true, multiline);
    match compile_for_bytes(&code, QUICK_STEPS) {
        Ok(quick) => Ok(ContentRegex { code, quick }),
        Err(error) => Err(format!("`{}` is not a valid regex: {error}", pattern.trim())),
    }
}

impl ContentRegex {
    /// Where the first match starts. A search cannot be stopped, so one that turns out long is detached.
    pub fn find(&self, text: &[u8], cancel: &CancelToken) -> io::Result<Option<usize>> {
        cancel.check()?;
        let start_in = |regex: &Regex, text: &[u8]| regex.find(text).map(|found| found.map(|found| found.start()));
        if text.len() <= QUICK_BYTES {
            match start_in(&self.quick, text) {
                Err(fancy_regex::Error::RuntimeError(RuntimeError::BacktrackLimitExceeded)) => {}
                other => return other.map_err(io::Error::other),
            }
        }
        let (code, text) = (self.code.clone(), text.to_vec());
        cancel.detach(move || start_in(&compile_for_bytes(&code, MAX_STEPS)?, &text))?.map_err(io::Error::other)
    }
}

fn translate(pattern: &str, bytes: bool, mut multiline: bool) -> String {
    let mut out = String::new();
    let mut verbose = false;
    // Older Pythons took the global flags after white space too.
    let mut rest = if pattern.trim_start().starts_with("(?x") { pattern.trim_start() } else { pattern };
    while let Some((flags, after)) = rest
        .strip_prefix("(?")
        .and_then(|tail| tail.split_once(')'))
        .filter(|(flags, _)| flags.chars().all(|c| "aiLmsux".contains(c)))
    {
        verbose |= flags.contains('x');
        multiline |= flags.contains('m');
        flags.chars().filter(|&flag| "ims".contains(flag)).for_each(|flag| out += &format!("(?{flag})"));
        rest = after;
    }
    let literal = |out: &mut String, c: char| match bytes && !c.is_ascii() {
        true => c.to_string().bytes().for_each(|byte| *out += &format!("\\x{byte:02x}")),
        false if c.is_ascii() => *out += &format!("\\x{:02x}", c as u32),
        false => out.push(c),
    };
    // Where the open class's first member goes, in `out`.
    let mut class: Option<usize> = None;
    let mut chars = rest.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, class) {
            ('\\', _) => match chars.next() {
                Some('Z') => out += r"\z",
                Some('0') if !chars.peek().is_some_and(char::is_ascii_digit) => out += r"\x00",
                Some(next) if next.is_ascii_alphanumeric() => out.extend(['\\', next]),
                Some(next) => literal(&mut out, next),
                None => out.push('\\'),
            },
            ('[', None) => {
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                class = Some(out.len());
            }
            (']', Some(first)) if out.len() > first => {
                out.push(']');
                class = None;
            }
            // Rust gives these a meaning inside a class.
            ('[' | ']' | '&' | '~' | ' ' | '#', Some(_)) => literal(&mut out, c),
            ('#', None) if verbose => while chars.next_if(|&next| next != '\n').is_some() {},
            (_, None) if verbose && c.is_ascii_whitespace() => {}
            ('{', None) if chars.peek() == Some(&',') => out += "{0",
            // Python's `$` also matches before a last line end, which pygrep's lines have.
            ('$', None) if bytes && !multiline => out += r"(?=\n?\z)",
            _ if !c.is_ascii() => literal(&mut out, c),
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
            ("(?x)^(\n  a\\ b/.*|  # a comment\n  [ #]c\n)$\n", "#c", "ab/x"),
            (r"^(?!docs/).*\.md\Z", "src/a.md", "docs/a.md"),
            (r"\<a\>|[[&&]x", "<a>", "a"),
            (r"^[]a]{,2}$", "]a", "aaa"),
            (r"(?i)^(?P<n>é)(?P=n)", "ÉÉ", "éa"),
        ] {
            let regex = for_names(pattern).unwrap();
            assert_eq!((regex.is_match(yes).unwrap(), regex.is_match(no).unwrap()), (true, false), "{pattern}");
        }
        assert!(for_names("(").is_err());
    }

    #[test]
    fn content_is_bytes_and_a_line_ends_before_its_newline() {
        let regex = for_bytes("é.x$", false, false).unwrap();
        let find = |text: &[u8]| regex.find(text, &CancelToken::default()).unwrap();
        assert_eq!([find(b"-\xc3\xa9\xffx\n"), find(b"\xc3\xa9\xffx\r\n")], [Some(1), None]);
    }

    #[test]
    fn a_long_search_finds_its_match_and_an_endless_one_can_be_stopped() {
        let regex = for_bytes(r"(a+)+\1b|c", false, false).unwrap();
        assert_eq!(regex.find(&[&[b'a'; 20][..], b"c"].concat(), &CancelToken::default()).unwrap(), Some(20));
        let soon = CancelToken::default().with_timeout(std::time::Duration::from_millis(50));
        assert_eq!(regex.find(&[b'a'; 60], &soon).unwrap_err().to_string(), "it timed out");
    }
}
