//! Whether Python's `json` would load a file, with duplicate keys refused.
//!
//! serde_json differs on `NaN`, huge numbers, lone surrogates and depth, so this reads the text itself,
//! as a stream.

use std::collections::HashSet;
use std::io::{self, BufRead};

use super::text::Problem;

/// Where Python runs out of stack.
const MAX_DEPTH: usize = 990;

struct Reader<R> {
    source: R,
    line: usize,
}

pub fn check(source: impl BufRead) -> Result<(), Problem> {
    let mut reader = Reader { source, line: 1 };
    let result = reader.document();
    result.map_err(|error| (Some(reader.line), format!("not valid JSON: {error}")))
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
        Ok(self.peek()?.filter(|&byte| wanted(byte)).inspect(|_| self.source.consume(1)))
    }

    fn expect(&mut self, wanted: impl Fn(u8) -> bool, what: &str) -> io::Result<u8> {
        self.take_if(wanted)?.ok_or_else(|| io::Error::other(format!("expected {what}")))
    }

    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        while let Some(byte) = self.take_if(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))? {
            self.line += usize::from(byte == b'\n');
        }
        self.peek()
    }

    fn word(&mut self, word: &[u8]) -> io::Result<()> {
        word.iter().try_for_each(|&wanted| self.expect(|byte| byte == wanted, "a value").map(drop))
    }

    fn value(&mut self, depth: usize) -> io::Result<()> {
        match self.skip_space()? {
            _ if depth > MAX_DEPTH => Err(io::Error::other("nested too deep")),
            Some(open @ (b'{' | b'[')) => self.members(open == b'{', depth),
            Some(b'"') => self.string(None),
            Some(b't') => self.word(b"true"),
            Some(b'f') => self.word(b"false"),
            Some(b'n') => self.word(b"null"),
            Some(b'N') => self.word(b"NaN"),
            _ => self.number(),
        }
    }

    fn members(&mut self, keyed: bool, depth: usize) -> io::Result<()> {
        let close = if keyed { b'}' } else { b']' };
        self.source.consume(1);
        if self.skip_space()? == Some(close) {
            return self.word(&[close]);
        }
        let mut keys = HashSet::new();
        loop {
            if keyed {
                let mut key = Vec::new();
                self.skip_space()?;
                self.string(Some(&mut key))?;
                if let Some(twin) = keys.replace(key) {
                    return Err(io::Error::other(format!(
                        "the key `{}` is there twice",
                        String::from_utf16_lossy(&twin)
                    )));
                }
                self.skip_space()?;
                self.expect(|byte| byte == b':', "`:`")?;
            }
            self.value(depth + 1)?;
            self.skip_space()?;
            if self.expect(|byte| byte == b',' || byte == close, "`,` or a closing bracket")? == close {
                return Ok(());
            }
        }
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
            let mut units = [0; 2];
            let units: &[u16] = match self.expect(|byte| byte >= b' ', "the closing quote")? {
                b'"' => return Ok(()),
                b'\\' => match self.expect(|byte| b"\"\\/bfnrtu".contains(&byte), "an escape")? {
                    b'u' => {
                        let mut digit = || {
                            self.expect(|byte| byte.is_ascii_hexdigit(), "four hex digits")
                                .map(|byte| char::from(byte).to_digit(16).unwrap_or(0) as u16)
                        };
                        &[digit()? << 12 | digit()? << 8 | digit()? << 4 | digit()?]
                    }
                    letter => &[b"bfnrt"
                        .iter()
                        .position(|&known| known == letter)
                        .map_or(letter, |at| b"\x08\x0c\n\r\t"[at])
                        .into()],
                },
                ascii @ ..0x80 => &[ascii.into()],
                first => {
                    let mut bytes = vec![first];
                    while let Some(next) = self.take_if(|byte| byte & 0xc0 == 0x80 && bytes.len() < 4)? {
                        bytes.push(next);
                    }
                    let text = std::str::from_utf8(&bytes).map_err(|_| io::Error::other("this is not UTF-8"))?;
                    text.chars().next().unwrap_or_default().encode_utf16(&mut units)
                }
            };
            key.iter_mut().for_each(|key| key.extend(units));
        }
    }
}
