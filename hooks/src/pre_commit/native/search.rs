//! Searching a file's lines, and the checks for conflict markers and private keys.

use std::io;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::content::{FileContent, lines};
use super::finding::FileFinding;

pub(crate) const MAX_FINDINGS_IN_A_FILE: usize = 100;

const CONFLICT_MARKERS: [&[u8]; 5] = [
    b"<<<<<<< ",
    b"======= ",
    b"=======\r\n",
    b"=======\n",
    b">>>>>>> ",
];
/// How many times a conflict marker repeats its character.
const MARKER_LENGTH: usize = 7;

// Each header of a key is written in two parts, so that this file is not taken for a key.
const KEY_HEADER_START: &str = "BEGIN ";
const KEY_HEADER_ENDS: [&str; 9] = [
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
const PUTTY_HEADER: &str = concat!("PuTTY-User", "-Key-File-2");
/// No header of a key is longer.
const MAX_HEADER_BYTES: u64 = 64;

/// A line with its ending, or a part of a very long line. It is never empty.
pub(crate) struct Line<'a> {
    pub bytes: &'a [u8],
    /// Whether an earlier part of the same line came before.
    pub is_continuation: bool,
}

/// Collects up to `limit` findings. `check` gives the message for a line that it objects to.
pub(crate) fn check_lines(
    content: &FileContent,
    limit: usize,
    mut check: impl FnMut(Line) -> io::Result<Option<String>>,
) -> io::Result<Vec<FileFinding>> {
    let mut findings = Vec::new();
    let mut number = 0;

    content.find(|piece| {
        for (start, bytes) in lines(piece.bytes) {
            let is_continuation = start == 0 && !piece.starts_line;
            if !is_continuation {
                number += 1;
            }

            let line = Line {
                bytes,
                is_continuation,
            };
            if let Some(message) = check(line)? {
                findings.push(FileFinding::at(number, message));
                if findings.len() >= limit {
                    return Ok(Some(()));
                }
            }
        }
        Ok(None)
    })?;
    Ok(findings)
}

/// A finding for each line that a merge has left behind.
pub(crate) fn conflict_markers(content: &FileContent) -> io::Result<Vec<FileFinding>> {
    check_lines(content, MAX_FINDINGS_IN_A_FILE, |line| {
        if line.is_continuation || !starts_with_marker(line.bytes) {
            return Ok(None);
        }

        let marker = String::from_utf8_lossy(&line.bytes[..MARKER_LENGTH]);
        Ok(Some(format!("merge conflict marker `{marker}`")))
    })
}

fn starts_with_marker(line: &[u8]) -> bool {
    // The first byte rules out most lines.
    matches!(line, [b'<' | b'=' | b'>', ..])
        && CONFLICT_MARKERS
            .iter()
            .any(|marker| line.starts_with(marker))
}

/// The line of the first private key.
pub(crate) fn private_key(content: &FileContent) -> io::Result<Option<usize>> {
    content.find_line(|piece| {
        // A header may lie across the place where a very long line was cut.
        if !piece.starts_line {
            let around_cut =
                content.slice(piece.offset - MAX_HEADER_BYTES, 2 * MAX_HEADER_BYTES)?;
            if find_key_header(&around_cut).is_some() {
                return Ok(Some(piece.offset));
            }
        }

        Ok(find_key_header(piece.bytes).map(|start| piece.offset + start as u64))
    })
}

/// The offset of a private key's header.
fn find_key_header(bytes: &[u8]) -> Option<usize> {
    static START: LazyLock<Finder> = LazyLock::new(|| Finder::new(KEY_HEADER_START));
    static PUTTY: LazyLock<Finder> = LazyLock::new(|| Finder::new(PUTTY_HEADER));

    for start in START.find_iter(bytes) {
        let rest = &bytes[start + KEY_HEADER_START.len()..];
        if KEY_HEADER_ENDS
            .iter()
            .any(|end| rest.starts_with(end.as_bytes()))
        {
            return Some(start);
        }
    }

    PUTTY.find(bytes)
}
