//! Whether ruamel.yaml's safe loader would load a file.
//!
//! The parser finds the errors of syntax. `loader` finds those that come up when Python builds the
//! values, such as an unknown tag or a duplicate key.

mod error;
mod loader;
mod scalar;
mod value;

use std::fmt;

use gates_host::bytes::line_at;
use serde_saphyr::granit_parser::{self, Parser};

use self::error::YamlError;
use self::loader::Loader;
use super::decode::decode_utf8;
use super::finding::FileFinding;
use crate::pre_commit::lenient_yaml;

/// The options of check-yaml.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub multiple_documents: bool,
    /// `--unsafe`: the file is parsed, but not loaded.
    pub syntax_only: bool,
}

pub(crate) fn check(bytes: &[u8], options: Options) -> Result<(), FileFinding> {
    // The Python hook opens the file as UTF-8, so it refuses UTF-16.
    let text = decode_utf8(bytes)?;

    if let Some(offset) = text.find(is_forbidden) {
        let line = line_at(text.as_bytes(), offset);
        return Err(invalid(line, YamlError::ControlCharacter));
    }

    // Looking for something to repair costs a parse of its own, so only a file that fails gets one.
    if load(&text, options).is_ok() {
        return Ok(());
    }
    load(&lenient_yaml::repaired(&text), options)
}

/// Whether YAML forbids a character anywhere in a file.
fn is_forbidden(c: char) -> bool {
    match c {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        '\u{fffe}' | '\u{ffff}' => true,
        _ => c.is_control(),
    }
}

fn load(text: &str, options: Options) -> Result<(), FileFinding> {
    // An unknown alias is an error in loading, not in syntax.
    let mut parser_options = granit_parser::Options::default();
    parser_options.emit_unresolved_aliases = options.syntax_only;

    let mut loader = Loader::new(text, options);
    for parsed in Parser::new_from_str_with_options(text, parser_options) {
        let (event, span) = parsed.map_err(|error| invalid(error.marker().line(), error.info()))?;

        if let Err(error) = loader.accept(&event, &span) {
            return Err(invalid(span.start.line(), error));
        }
    }
    Ok(())
}

fn invalid(line: usize, reason: impl fmt::Display) -> FileFinding {
    FileFinding::at(line, format!("not valid YAML: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(text: &str) -> Option<String> {
        let finding = check(text.as_bytes(), Options::default()).err()?;
        Some(finding.message)
    }

    #[test]
    fn lists_are_the_same_key_only_if_their_items_are() {
        assert_eq!(message("? [a, b]\n: 1\n? ['a,sb']\n: 2\n"), None);
    }

    #[test]
    fn a_duplicate_list_is_shown_as_a_list() {
        assert_eq!(
            message("? [1, a]\n: x\n? [0x1, 'a']\n: y\n").unwrap(),
            "not valid YAML: the key `[1, a]` is there twice"
        );
    }

    #[test]
    fn integers_are_equal_as_in_python() {
        assert_eq!(
            message("123456789012345678: a\n123456789012345679: b\n"),
            None
        );
        assert!(message("1000: a\n1.0e3: b\n").is_some());
    }
}
