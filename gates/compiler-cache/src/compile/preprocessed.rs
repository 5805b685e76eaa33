//! What a preprocessed text says about the files that its compile reads.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gates_host::{Os, files};
use memchr::memmem;

use super::Bypass;

/// A file that the text came from.
#[derive(Debug, PartialEq)]
pub(super) struct Source {
    pub path: PathBuf,
    /// Whether the preprocessor has opened it, as opposed to a name from a `#line` directive.
    pub is_certain: bool,
}

/// The files that the text names, in order. Fails if the compile reads others too.
pub(super) fn sources(text: &[u8]) -> Result<Vec<Source>, Bypass> {
    if has_assembler_input(text) {
        return Err(Bypass::AssemblerInput);
    }

    let mut sources = Vec::new();
    let mut seen = BTreeSet::new();
    for line in lines(text) {
        if let Some(marker) = Marker::parse(line) {
            if !marker.name.starts_with(b"<") && seen.insert((marker.name, marker.is_entry)) {
                sources.push(Source {
                    path: path_of(marker.name),
                    is_certain: marker.is_entry,
                });
            }
        } else if is_module_directive(line) {
            return Err(Bypass::Modules);
        }
    }

    // As under `-P`, or for plain assembly, which is not preprocessed.
    if sources.is_empty() {
        return Err(Bypass::Unreadable);
    }
    Ok(sources)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line.trim_ascii()
    })
}

/// `# 1 "a.h" 1`, MSVC's `#line 1 "a.h"`, or gcc's note of a precompiled header.
struct Marker<'a> {
    /// Still with its escapes.
    name: &'a [u8],
    is_entry: bool,
}

impl Marker<'_> {
    fn parse(line: &[u8]) -> Option<Marker<'_>> {
        let is_precompiled = line.starts_with(b"#pragma GCC pch_preprocess ");
        let number = line.strip_prefix(b"# ").or(line.strip_prefix(b"#line "));
        if !is_precompiled && !number?.first()?.is_ascii_digit() {
            return None;
        }

        let open = memchr::memchr(b'"', line)?;
        let close = memchr::memrchr(b'"', line)?;
        let is_first_line = line.starts_with(b"#line 1 ");
        Some(Marker {
            name: line.get(open + 1..close)?,
            is_entry: is_precompiled || is_first_line || line[close..].starts_with(b"\" 1"),
        })
    }
}

fn path_of(escaped: &[u8]) -> PathBuf {
    let mut name = Vec::new();
    let mut rest = escaped;
    loop {
        rest = match rest {
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                after @ ..,
            ] => {
                name.push(((high - b'0') << 6) | ((middle - b'0') << 3) | (low - b'0'));
                after
            }
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => {
                name.push(*byte);
                after
            }
            [] => break,
        };
    }

    // MinGW writes in the system's code page. If that is not a Western one, no file is found.
    if Os::HERE == Os::Windows && str::from_utf8(&name).is_err() {
        return name.into_iter().map(char::from).collect::<String>().into();
    }
    files::path_from_bytes(&name)
}

fn has_assembler_input(text: &[u8]) -> bool {
    let starts = memmem::find_iter(text, ".inc").chain(memmem::find_iter(text, ".INC"));
    starts
        .filter(|&at| is_assembler_input(&text[at..]))
        .any(|at| {
            // A macro counts where it is used.
            let line = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
            text[line] != b'#'
        })
}

/// In C, `.include` is also a member's name. No quote or backslash follows one.
fn is_assembler_input(text: &[u8]) -> bool {
    let length = text[1..]
        .iter()
        .take_while(|&&byte| is_in_name(byte))
        .count();
    let (name, rest) = text[1..].split_at(length);
    let is_before_string = matches!(rest.trim_ascii_start(), [b'"' | b'\\', ..]);

    name.eq_ignore_ascii_case(b"incbin")
        || (name.eq_ignore_ascii_case(b"include") && is_before_string)
}

pub(super) fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// `import a.b;`, `export import <a>;` or `export module a:b;`. A plain `module a;` could also
/// declare a variable, and cannot be compiled without a flag that names the interface.
fn is_module_directive(line: &[u8]) -> bool {
    let unexported = line.strip_prefix(b"export ").unwrap_or(line);
    let name = unexported
        .strip_prefix(b"import ")
        .or(line.strip_prefix(b"export module "));
    let Some(name) = name.and_then(|name| name.strip_suffix(b";")) else {
        return false;
    };

    matches!(name, [b'<' | b'"', ..])
        || name
            .iter()
            .all(|&byte| is_in_name(byte) || b".: ".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_name_the_files_and_only_an_entry_is_certain() {
        let text = r#"# 0 "a.c"
# 1 "<built-in>" 1
# 1 "caf\303\251 \"x\".h" 1 3
# 7 "grammar.y"
#pragma GCC pch_preprocess "p.h.gch"
#line 1 "C:\\b.h"
#define NAME "c.h"
# 2 "a.c" 2"#;

        let found = sources(text.as_bytes()).unwrap();
        let found: Vec<_> = found
            .iter()
            .map(|source| (source.path.to_str().unwrap(), source.is_certain))
            .collect();
        assert_eq!(
            found,
            [
                ("a.c", false),
                ("café \"x\".h", true),
                ("grammar.y", false),
                ("p.h.gch", true),
                ("C:\\b.h", true)
            ]
        );
    }

    #[test]
    fn only_real_directives_bypass_the_cache() {
        for (line, expected) in [
            (
                r#"asm(".incbin \"" "a" "\"");"#,
                Some(Bypass::AssemblerInput),
            ),
            (r#"asm(".INCBIN\t\"a\"");"#, Some(Bypass::AssemblerInput)),
            (r#"  .include "a.s""#, Some(Bypass::AssemblerInput)),
            (r#"#define EMBED ".incbin ""#, None),
            ("options.include = a.include(b.incbins);", None),
            ("import a.b;", Some(Bypass::Modules)),
            ("export import <vector>;", Some(Bypass::Modules)),
            ("export module a:b;", Some(Bypass::Modules)),
            ("import (name);", None),
            ("module m;", None),
        ] {
            let text = format!("# 1 \"a.c\"\n{line}\n");
            assert_eq!(sources(text.as_bytes()).err(), expected, "{line}");
        }
        assert_eq!(sources(b"int a;"), Err(Bypass::Unreadable));
    }
}
