//! The checks and fixes of trailing whitespace and line endings.

use std::io::{self, Read, Write};
use std::ops::Range;

use super::check::Endings;
use super::content::{FileContent, Piece, lines};

/// What Python's `bytes.rstrip()` takes off.
pub const WHITESPACE: &[u8] = b" \t\n\r\x0b\x0c";

pub enum Fix<'a> {
    /// Takes `chars` off the end of each line.
    Trim { markdown: bool, chars: &'a [u8] },
    /// Keeps one range of the file, and adds bytes after it.
    Splice {
        keep: Range<u64>,
        append: &'static [u8],
    },
    /// Gives every line this ending.
    Endings(&'static [u8]),
}

/// How many lines have each ending.
#[derive(Default)]
pub struct EndingCounts {
    pub cr: usize,
    pub crlf: usize,
    pub lf: usize,
}

/// The range of a line's trailing whitespace, without its line end.
fn trailing_range(line: &[u8], markdown: bool, chars: &[u8]) -> Range<usize> {
    let mut body = line
        .strip_suffix(b"\r\n")
        .or(line.strip_suffix(b"\n"))
        .unwrap_or(line);

    // In Markdown, two spaces after text are a line break.
    if markdown
        && let Some(before_break) = body.strip_suffix(b"  ")
        && !body.iter().all(|byte| WHITESPACE.contains(byte))
    {
        body = before_break;
    }

    let start = body
        .iter()
        .rposition(|byte| !chars.contains(byte))
        .map_or(0, |at| at + 1);
    start..body.len()
}

/// The first line that has trailing whitespace.
pub fn trailing_whitespace(
    content: &FileContent,
    markdown: bool,
    chars: &[u8],
) -> io::Result<Option<usize>> {
    // Most lines are ruled out by one lookup of their last byte.
    let mut needs_closer_look = [false; 256];
    for &byte in chars.iter().chain(b"\r ") {
        needs_closer_look[usize::from(byte)] = true;
    }

    let found = content.find(|piece| {
        if !piece.ends_line {
            return Ok(None);
        }

        for (at, line) in lines(piece.bytes) {
            if let Some(&last) = line.strip_suffix(b"\n").unwrap_or(line).last()
                && needs_closer_look[usize::from(last)]
                && !trailing_range(line, markdown, chars).is_empty()
            {
                return Ok(Some(piece.offset + at as u64));
            }
        }
        Ok(None)
    })?;
    found.map(|offset| content.line_at(offset)).transpose()
}

/// The length of the content without the line ends at its end.
fn text_length(content: &FileContent) -> io::Result<u64> {
    let mut end = content.len();
    while end > 0 {
        let start = end.saturating_sub(4096);
        let block = content.slice(start, end - start)?;
        if let Some(last) = block.iter().rposition(|byte| !b"\r\n".contains(byte)) {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// The fix that leaves exactly one line end, or an empty file. `ending` is called only if one is missing.
pub fn end_of_file(
    content: &FileContent,
    ending: impl FnOnce() -> io::Result<&'static [u8]>,
) -> io::Result<Option<Fix<'static>>> {
    let text_end = text_length(content)?;
    let wanted_length = if text_end == 0 {
        0
    } else if text_end == content.len() {
        return Ok(Some(Fix::Splice {
            keep: 0..text_end,
            append: ending()?,
        }));
    } else if *content.slice(text_end, 2)? == *b"\r\n" {
        text_end + 2
    } else {
        text_end + 1
    };

    if wanted_length >= content.len() {
        return Ok(None);
    }

    Ok(Some(Fix::Splice {
        keep: 0..wanted_length,
        append: b"",
    }))
}

pub fn count_endings(content: &FileContent) -> io::Result<EndingCounts> {
    let mut counts = EndingCounts::default();
    let mut newlines = 0;
    content.each(|Piece { bytes, .. }| {
        newlines += memchr::memchr_iter(b'\n', bytes).count();
        for at in memchr::memchr_iter(b'\r', bytes) {
            if bytes.get(at + 1) == Some(&b'\n') {
                counts.crlf += 1;
            } else {
                counts.cr += 1;
            }
        }
        Ok(())
    })?;
    counts.lf = newlines - counts.crlf;
    Ok(counts)
}

/// The ending that all lines should have, if some have another.
pub fn wanted_ending(counts: &EndingCounts, rule: Endings) -> Option<&'static [u8]> {
    let counts: [(&'static [u8], usize); 3] = [
        (b"\r", counts.cr),
        (b"\r\n", counts.crlf),
        (b"\n", counts.lf),
    ];
    let wanted = match rule {
        Endings::Force(ending) => ending,
        // On a tie `max_by_key` takes the last, so LF wins over CRLF, and CRLF over CR.
        Endings::Report | Endings::MostCommon => counts.iter().max_by_key(|(_, count)| *count)?.0,
    };

    let has_others = counts
        .iter()
        .any(|(ending, count)| *ending != wanted && *count > 0);
    if has_others { Some(wanted) } else { None }
}

pub fn apply(content: &FileContent, fix: &Fix, out: &mut dyn Write) -> io::Result<()> {
    match fix {
        Fix::Splice { keep, append } => {
            let mut kept = content.reader(keep.start)?.take(keep.end - keep.start);
            io::copy(&mut kept, out)?;
            out.write_all(append)
        }
        Fix::Trim { markdown, chars } => {
            content.each(|piece| write_trimmed(&piece, *markdown, chars, out))
        }
        Fix::Endings(ending) => content.each(|piece| write_with_ending(&piece, ending, out)),
    }
}

fn write_trimmed(
    piece: &Piece,
    markdown: bool,
    chars: &[u8],
    out: &mut dyn Write,
) -> io::Result<()> {
    if !piece.ends_line {
        return out.write_all(piece.bytes);
    }

    for (_, line) in lines(piece.bytes) {
        let trailing = trailing_range(line, markdown, chars);
        out.write_all(&line[..trailing.start])?;
        out.write_all(&line[trailing.end..])?;
    }
    Ok(())
}

fn write_with_ending(piece: &Piece, ending: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let mut rest = piece.bytes;
    while let Some(at) = memchr::memchr2(b'\r', b'\n', rest) {
        out.write_all(&rest[..at])?;
        out.write_all(ending)?;
        let old_length = if rest[at..].starts_with(b"\r\n") {
            2
        } else {
            1
        };

        rest = &rest[at + old_length..];
    }

    out.write_all(rest)?;

    // As in the Python hook, a last line without an end gets one.
    if piece.ends_line && !rest.is_empty() {
        out.write_all(ending)?;
    }
    Ok(())
}
