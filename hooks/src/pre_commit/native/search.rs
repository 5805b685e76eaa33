//! The checks that search a file's text: conflict markers, private keys and pygrep.

use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

use gates_host::bytes::line_at;
use gates_host::cancel::CancelToken;
use memchr::memmem::Finder;

use super::content::{FileContent, lines};
use super::finding::Problem;
use crate::pre_commit::regex::ContentRegex;

const MAX_PROBLEMS_IN_A_FILE: usize = 100;
const MAX_SHOWN_BYTES: usize = 300;

/// Collects up to `limit` messages from `check`, which gets each line, and `false` for a later part of a long one.
fn check_lines(
    content: &FileContent,
    limit: usize,
    mut check: impl FnMut(&[u8], bool) -> io::Result<Option<String>>,
) -> io::Result<Vec<Problem>> {
    let mut problems = Vec::new();
    let mut number = 0;
    content.find(|piece| {
        for (at, line) in lines(piece.bytes) {
            let starts_line = at > 0 || piece.starts_line;
            if starts_line {
                number += 1;
            }

            if let Some(message) = check(line, starts_line)? {
                problems.push(Problem::at(number, message));
                if problems.len() >= limit {
                    return Ok(Some(()));
                }
            }
        }
        Ok(None)
    })?;
    Ok(problems)
}

pub fn conflict_markers(content: &FileContent) -> io::Result<Vec<Problem>> {
    let markers: [&[u8]; 5] = [
        b"<<<<<<< ",
        b"======= ",
        b"=======\r\n",
        b"=======\n",
        b">>>>>>> ",
    ];
    check_lines(content, MAX_PROBLEMS_IN_A_FILE, |line, starts_line| {
        let is_marker = starts_line
            && matches!(line[0], b'<' | b'=' | b'>')
            && markers.iter().any(|marker| line.starts_with(marker));
        if !is_marker {
            return Ok(None);
        }

        Ok(Some(format!(
            "merge conflict marker `{}`",
            String::from_utf8_lossy(&line[..7])
        )))
    })
}

/// The offset of a private key's header.
fn find_key_header(bytes: &[u8]) -> Option<usize> {
    // Each header is written in two parts, so that this file is not taken for a key.
    const KINDS: [&str; 9] = [
        "RSA PRIVATE KEY",
        "DSA PRIVATE KEY",
        "EC PRIVATE KEY",
        "OPENSSH PRIVATE KEY",
        "PRIVATE KEY",
        "SSH2 ENCRYPTED PRIVATE KEY",
        "PGP PRIVATE KEY BLOCK",
        "ENCRYPTED PRIVATE KEY",
        "OpenVPN Static key V1",
    ];
    static BEGIN: LazyLock<Finder> = LazyLock::new(|| Finder::new("BEGIN "));
    static PUTTY: LazyLock<Finder> =
        LazyLock::new(|| Finder::new(concat!("PuTTY-User", "-Key-File-2")));
    let is_key = |at: &usize| {
        KINDS
            .iter()
            .any(|kind| bytes[at + "BEGIN ".len()..].starts_with(kind.as_bytes()))
    };

    BEGIN
        .find_iter(bytes)
        .find(is_key)
        .or_else(|| PUTTY.find(bytes))
}

/// The line of the first private key.
pub fn private_key(content: &FileContent) -> io::Result<Option<usize>> {
    let found = content.find(|piece| {
        // A header may lie across the place where a very long line was cut.
        if !piece.starts_line && find_key_header(&content.slice(piece.offset - 64, 128)?).is_some()
        {
            return Ok(Some(piece.offset));
        }
        Ok(find_key_header(piece.bytes).map(|at| piece.offset + at as u64))
    })?;
    found.map(|offset| content.line_at(offset)).transpose()
}

/// A pygrep hook.
pub struct Grep<'a> {
    pub regex: &'a ContentRegex,
    pub multiline: bool,
    pub negate: bool,
    /// The pattern sees each CRLF as LF.
    pub as_lf: bool,
}

impl Grep<'_> {
    pub fn run(&self, content: &FileContent, cancel: &CancelToken) -> io::Result<Vec<Problem>> {
        let matches = if self.multiline {
            self.in_whole_file(content, cancel)?
        } else {
            let limit = if self.negate {
                1
            } else {
                MAX_PROBLEMS_IN_A_FILE
            };
            check_lines(content, limit, |line, _| {
                Ok(self
                    .regex
                    .find(&self.seen(line), cancel)?
                    .map(|_| shown(line)))
            })?
        };

        if !self.negate {
            return Ok(matches);
        }
        if matches.is_empty() {
            return Ok(vec![Problem::in_file("the required pattern is missing")]);
        }
        Ok(Vec::new())
    }

    /// Reports only the first match, by the line on which it starts.
    fn in_whole_file(
        &self,
        content: &FileContent,
        cancel: &CancelToken,
    ) -> io::Result<Vec<Problem>> {
        let bytes = content.slice(0, u64::MAX)?;
        let text = self.seen(&bytes);
        let Some(at) = self.regex.find(&text, cancel)? else {
            return Ok(Vec::new());
        };

        let line_start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        let (_, line) = lines(&text[line_start..]).next().unwrap_or_default();
        Ok(vec![Problem::at(line_at(&text, at), shown(line))])
    }

    fn seen<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if !self.as_lf {
            return text.into();
        }
        let starts_crlf = |at: usize| text[at..].starts_with(b"\r\n");
        (0..text.len())
            .filter(|&at| !starts_crlf(at))
            .map(|at| text[at])
            .collect()
    }
}

fn shown(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(MAX_SHOWN_BYTES)])
        .trim_end()
        .to_owned()
}
