//! Whether Python's `json` would load a file, with duplicate keys refused.
//!
//! serde_json differs on `NaN`, huge numbers, lone surrogates and depth, so this module reads the
//! text itself, as a stream.

use std::collections::HashSet;
use std::io::{self, BufRead};

use encoding_rs::UTF_8;

use super::decode::decode;
use super::finding::FileFinding;

/// The depth at which Python runs out of stack.
const MAX_DEPTH: usize = 990;

#[derive(Debug, thiserror::Error)]
enum JsonError {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("text follows the value")]
    TrailingText,
    #[error("nested too deep")]
    TooDeep,
    #[error("the key `{0}` is there twice")]
    DuplicateKey(String),
    #[error("this is not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Read(#[from] io::Error),
}

/// Checks UTF-8 text without a byte order mark.
pub(crate) fn check(source: impl BufRead) -> Result<(), FileFinding> {
    let mut reader = Reader { source, line: 1 };

    match reader.document() {
        Ok(()) => Ok(()),
        Err(error) => Err(FileFinding::at(
            reader.line,
            format!("not valid JSON: {error}"),
        )),
    }
}

/// Checks a file whose byte order mark names its encoding.
pub(crate) fn check_with_bom(bytes: &[u8]) -> Result<(), FileFinding> {
    let text = decode(UTF_8, bytes)?;
    check(text.as_bytes())
}

#[derive(Clone, Copy, PartialEq)]
enum Collection {
    Object,
    Array,
}

/// A recursive descent parser that keeps nothing but the keys of the open objects.
struct Reader<R> {
    source: R,
    line: usize,
}

impl<R: BufRead> Reader<R> {
    fn document(&mut self) -> Result<(), JsonError> {
        self.value(0)?;

        match self.skip_space()? {
            Some(_) => Err(JsonError::TrailingText),
            None => Ok(()),
        }
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        let first = self.skip_space()?;
        if depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }

        match first {
            Some(b'{') => self.collection(Collection::Object, depth),
            Some(b'[') => self.collection(Collection::Array, depth),
            Some(b'"') => self.string(None),
            Some(b't') => self.word(b"true"),
            Some(b'f') => self.word(b"false"),
            Some(b'n') => self.word(b"null"),
            Some(b'N') => self.word(b"NaN"),
            _ => self.number(),
        }
    }

    /// Reads an object or an array, from its opening bracket on.
    fn collection(&mut self, kind: Collection, depth: usize) -> Result<(), JsonError> {
        let close = match kind {
            Collection::Object => b'}',
            Collection::Array => b']',
        };

        self.source.consume(1);
        if self.skip_space()? == Some(close) {
            self.source.consume(1);
            return Ok(());
        }

        let mut keys = HashSet::new();
        loop {
            if kind == Collection::Object {
                self.key(&mut keys)?;
            }
            self.value(depth + 1)?;

            self.skip_space()?;
            let separator = self.expect(
                |byte| byte == b',' || byte == close,
                "`,` or a closing bracket",
            )?;
            if separator == close {
                return Ok(());
            }
        }
    }

    /// Reads a key and its colon, and adds the key to those `seen` in its object.
    ///
    /// Keys are compared as UTF-16, in which an escaped surrogate pair equals the character itself.
    fn key(&mut self, seen: &mut HashSet<Vec<u16>>) -> Result<(), JsonError> {
        let mut key = Vec::new();
        self.skip_space()?;
        self.string(Some(&mut key))?;

        if let Some(duplicate) = seen.replace(key) {
            return Err(JsonError::DuplicateKey(String::from_utf16_lossy(
                &duplicate,
            )));
        }

        self.skip_space()?;
        self.expect(|byte| byte == b':', "`:`")?;
        Ok(())
    }

    fn word(&mut self, word: &[u8]) -> Result<(), JsonError> {
        for &wanted in word {
            self.expect(|byte| byte == wanted, "a value")?;
        }
        Ok(())
    }

    fn number(&mut self) -> Result<(), JsonError> {
        self.take_if(|byte| byte == b'-')?;
        match self.peek()? {
            Some(b'I') => return self.word(b"Infinity"),
            Some(b'0') => self.source.consume(1),
            _ => self.digits()?,
        }

        if self.take_if(|byte| byte == b'.')?.is_some() {
            self.digits()?;
        }

        if self.take_if(|byte| matches!(byte, b'e' | b'E'))?.is_some() {
            self.take_if(|byte| matches!(byte, b'+' | b'-'))?;
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        self.expect(|byte| byte.is_ascii_digit(), "a value")?;
        while self.take_if(|byte| byte.is_ascii_digit())?.is_some() {}
        Ok(())
    }

    /// Reads a string, and appends it to `key` as UTF-16 if that is given.
    fn string(&mut self, mut key: Option<&mut Vec<u16>>) -> Result<(), JsonError> {
        self.expect(|byte| byte == b'"', "a key in double quotes")?;

        loop {
            let mut buffer = [0; 2];
            let units: &[u16] = match self.expect(|byte| byte >= b' ', "the closing quote")? {
                b'"' => return Ok(()),
                b'\\' => &[self.escape()?],
                ascii @ ..0x80 => &[ascii.into()],
                first => self.multibyte_char(first)?.encode_utf16(&mut buffer),
            };

            if let Some(key) = &mut key {
                key.extend(units);
            }
        }
    }

    /// Reads what follows a backslash, as one UTF-16 unit.
    fn escape(&mut self) -> Result<u16, JsonError> {
        let byte = match self.expect(|byte| b"\"\\/bfnrtu".contains(&byte), "an escape")? {
            b'u' => return self.four_hex_digits(),
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            literal => literal,
        };
        Ok(byte.into())
    }

    fn four_hex_digits(&mut self) -> Result<u16, JsonError> {
        let mut unit = 0;
        for _ in 0..4 {
            let next = self.take_if(|_| true)?;
            let Some(digit) = next.and_then(|byte| char::from(byte).to_digit(16)) else {
                return Err(JsonError::Expected("four hex digits"));
            };
            unit = unit * 16 + digit as u16;
        }
        Ok(unit)
    }

    /// Reads the rest of the UTF-8 sequence that starts with `first`.
    fn multibyte_char(&mut self, first: u8) -> Result<char, JsonError> {
        let mut bytes = [first, 0, 0, 0];
        let mut length = 1;
        while length < bytes.len()
            && let Some(next) = self.take_if(is_utf8_continuation)?
        {
            bytes[length] = next;
            length += 1;
        }

        let text = str::from_utf8(&bytes[..length]).map_err(|_| JsonError::NotUtf8)?;
        text.chars().next().ok_or(JsonError::NotUtf8)
    }

    /// Skips white space, and returns the next byte without taking it.
    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        while let Some(byte) = self.take_if(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))? {
            if byte == b'\n' {
                self.line += 1;
            }
        }
        self.peek()
    }

    /// Takes the next byte, which must be `wanted`. `what` describes such a byte for the error.
    fn expect(&mut self, wanted: impl Fn(u8) -> bool, what: &'static str) -> Result<u8, JsonError> {
        match self.take_if(wanted)? {
            Some(byte) => Ok(byte),
            None => Err(JsonError::Expected(what)),
        }
    }

    fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        match self.peek()? {
            Some(byte) if wanted(byte) => {
                self.source.consume(1);
                Ok(Some(byte))
            }
            _ => Ok(None),
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.source.fill_buf()?.first().copied())
    }
}

fn is_utf8_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
