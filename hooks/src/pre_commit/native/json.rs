//! Whether Python's `json` would load a file, with duplicate keys refused.
//!
//! serde_json differs on `NaN`, huge numbers, lone surrogates and depth, so this reads the text itself,
//! as a stream.

use std::collections::HashSet;
use std::io::{self, BufRead};

use super::finding::Problem;

/// Where Python runs out of stack.
const MAX_DEPTH: usize = 990;

struct Reader<R> {
    source: R,
    line: usize,
}

pub fn check(source: impl BufRead) -> Result<(), Problem> {
    let mut reader = Reader { source, line: 1 };
    let result = reader.document();
    result.map_err(|error| Problem::at(reader.line, format!("not valid JSON: {error}")))
}

impl<R: BufRead> Reader<R> {
    fn document(&mut self) -> io::Result<()> {
        self.value(0)?;
        match self.skip_space()? {
            Some(_) => Err(io::Error::other("text follows the value")),
            None => Ok(()),
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.source.fill_buf()?.first().copied())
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

    fn expect(&mut self, wanted: impl Fn(u8) -> bool, what: &str) -> io::Result<u8> {
        self.take_if(wanted)?
            .ok_or_else(|| io::Error::other(format!("expected {what}")))
    }

    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        while let Some(byte) = self.take_if(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))? {
            if byte == b'\n' {
                self.line += 1;
            }
        }
        self.peek()
    }

    fn word(&mut self, word: &[u8]) -> io::Result<()> {
        for &wanted in word {
            self.expect(|byte| byte == wanted, "a value")?;
        }
        Ok(())
    }

    fn value(&mut self, depth: usize) -> io::Result<()> {
        let first = self.skip_space()?;
        if depth > MAX_DEPTH {
            return Err(io::Error::other("nested too deep"));
        }

        match first {
            Some(open @ (b'{' | b'[')) => self.members(open == b'{', depth),
            Some(b'"') => self.string(None),
            Some(b't') => self.word(b"true"),
            Some(b'f') => self.word(b"false"),
            Some(b'n') => self.word(b"null"),
            Some(b'N') => self.word(b"NaN"),
            _ => self.number(),
        }
    }

    fn members(&mut self, is_object: bool, depth: usize) -> io::Result<()> {
        let close = if is_object { b'}' } else { b']' };
        self.source.consume(1);
        if self.skip_space()? == Some(close) {
            return self.word(&[close]);
        }

        let mut keys = HashSet::new();
        loop {
            if is_object {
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
    fn key(&mut self, seen: &mut HashSet<Vec<u16>>) -> io::Result<()> {
        let mut key = Vec::new();
        self.skip_space()?;
        self.string(Some(&mut key))?;
        if let Some(duplicate) = seen.replace(key) {
            let duplicate = String::from_utf16_lossy(&duplicate);
            return Err(io::Error::other(format!(
                "the key `{duplicate}` is there twice"
            )));
        }

        self.skip_space()?;
        self.expect(|byte| byte == b':', "`:`")?;
        Ok(())
    }

    fn digits(&mut self) -> io::Result<()> {
        self.expect(|byte| byte.is_ascii_digit(), "a value")?;
        while self.take_if(|byte| byte.is_ascii_digit())?.is_some() {}
        Ok(())
    }

    fn number(&mut self) -> io::Result<()> {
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

    /// Keys are compared as UTF-16, in which an escaped pair equals the character itself.
    fn string(&mut self, mut key: Option<&mut Vec<u16>>) -> io::Result<()> {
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
    fn escape(&mut self) -> io::Result<u16> {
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

    fn four_hex_digits(&mut self) -> io::Result<u16> {
        let mut unit = 0;
        for _ in 0..4 {
            let digit = self.expect(|byte| byte.is_ascii_hexdigit(), "four hex digits")?;
            unit = unit << 4 | char::from(digit).to_digit(16).unwrap_or(0) as u16;
        }
        Ok(unit)
    }

    /// Reads the rest of the UTF-8 sequence that starts with `first`.
    fn multibyte_char(&mut self, first: u8) -> io::Result<char> {
        let mut bytes = vec![first];
        while let Some(next) = self.take_if(|byte| byte & 0xc0 == 0x80 && bytes.len() < 4)? {
            bytes.push(next);
        }

        let text = str::from_utf8(&bytes).map_err(|_| io::Error::other("this is not UTF-8"))?;
        Ok(text.chars().next().unwrap_or_default())
    }
}
