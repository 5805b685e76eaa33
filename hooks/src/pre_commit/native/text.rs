//! The checks and fixes of plain text.

use std::io::{self, Read, Write};
use std::sync::LazyLock;

use gates::host::cancel::CancelToken;
use memchr::memmem::Finder;

use super::check::Endings;
use super::content::{FileContent, Piece};
use crate::pre_commit::regex::ContentRegex;

/// What Python's `bytes.rstrip()` takes off.
pub const WHITESPACE: &[u8] = b" \t\n\r\x0b\x0c";
const MAX_PROBLEMS_IN_A_FILE: usize = 100;

/// A line's number, and what is wrong there.
pub type Problem = (Option<usize>, String);

pub enum Fix<'a> {
    Trim {
        markdown: bool,
        chars: &'a [u8],
    },
    /// Keeps this range of the file, and adds these bytes.
    Splice(std::ops::Range<u64>, &'static [u8]),
    Endings(&'static [u8]),
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', bytes)
        .map(|at| at + 1)
        .chain((!bytes.is_empty() && !bytes.ends_with(b"\n")).then_some(bytes.len()));
    ends.map(move |end| (start, &bytes[std::mem::replace(&mut start, end)..end]))
}

/// The range of a line that is to go.
fn trailing_range(line: &[u8], markdown: bool, chars: &[u8]) -> std::ops::Range<usize> {
    let body = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    // In Markdown, two spaces end a line on purpose.
    let body = body
        .strip_suffix(b"  ")
        .filter(|_| markdown && !body.iter().all(|byte| WHITESPACE.contains(byte)))
        .unwrap_or(body);
    body.iter().rposition(|byte| !chars.contains(byte)).map_or(0, |at| at + 1)..body.len()
}

pub fn trailing_whitespace(content: &FileContent, markdown: bool, chars: &[u8]) -> io::Result<Option<usize>> {
    let mut may_go = [false; 256];
    chars.iter().for_each(|&byte| may_go[usize::from(byte)] = true);
    (may_go[usize::from(b'\r')], may_go[usize::from(b' ')]) = (true, true);
    let found = content.find(|Piece { bytes, ends_line, offset, .. }| {
        let suspect = |line: &[u8]| {
            line.strip_suffix(b"\n").unwrap_or(line).last().is_some_and(|&last| may_go[usize::from(last)])
        };
        Ok(lines(bytes)
            .find(|(_, line)| ends_line && suspect(line) && !trailing_range(line, markdown, chars).is_empty())
            .map(|(at, _)| offset + at as u64))
    })?;
    found.map(|offset| content.line_at(offset)).transpose()
}

/// The fix that leaves exactly one line end, or an empty file. `ending` is asked for only if one is missing.
pub fn end_of_file(
    content: &FileContent,
    ending: impl FnOnce() -> io::Result<&'static [u8]>,
) -> io::Result<Option<Fix<'static>>> {
    let (length, mut text_end) = (content.len(), content.len());
    while text_end > 0 {
        let from = text_end.saturating_sub(4096);
        let last = content.slice(from, text_end - from)?.iter().rposition(|byte| !b"\r\n".contains(byte));
        text_end = last.map_or(from, |at| from + at as u64 + 1);
        if last.is_some() {
            break;
        }
    }
    let keep = match text_end {
        0 => 0,
        _ if text_end == length => return Ok(Some(Fix::Splice(0..length, ending()?))),
        _ => text_end + if *content.slice(text_end, 2)? == *b"\r\n" { 2 } else { 1 },
    };
    Ok((keep < length).then_some(Fix::Splice(0..keep, b"")))
}

/// How many lines end in CR, CRLF and LF.
pub fn count_endings(content: &FileContent) -> io::Result<[(&'static [u8], usize); 3]> {
    let (mut cr, mut crlf, mut lf) = (0, 0, 0);
    content.each(|Piece { bytes, .. }| {
        lf += memchr::memchr_iter(b'\n', bytes).count();
        memchr::memchr_iter(b'\r', bytes)
            .for_each(|at| if bytes.get(at + 1) == Some(&b'\n') { crlf += 1 } else { cr += 1 });
        Ok(())
    })?;
    Ok([(b"\r", cr), (b"\r\n", crlf), (b"\n", lf - crlf)])
}

/// The ending that all lines should have, if some have another.
pub fn wanted_ending(counts: &[(&'static [u8], usize); 3], rule: Endings) -> Option<&'static [u8]> {
    let wanted = match rule {
        Endings::Force(ending) => ending,
        // Of equal counts, the last: LF before CRLF before CR.
        Endings::Report | Endings::MostCommon => counts.iter().max_by_key(|(_, count)| *count)?.0,
    };
    counts.iter().any(|(ending, count)| *ending != wanted && *count > 0).then_some(wanted)
}

pub fn apply(content: &FileContent, fix: &Fix, out: &mut dyn Write) -> io::Result<()> {
    match *fix {
        Fix::Splice(ref kept, added) => {
            io::copy(&mut content.reader(kept.start)?.take(kept.end - kept.start).chain(added), out).map(drop)
        }
        Fix::Trim { markdown, chars } => content.each(|piece| {
            lines(piece.bytes).try_for_each(|(_, line)| {
                let gone = if piece.ends_line { trailing_range(line, markdown, chars) } else { 0..0 };
                out.write_all(&line[..gone.start]).and_then(|()| out.write_all(&line[gone.end..]))
            })
        }),
        Fix::Endings(ending) => content.each(|Piece { mut bytes, ends_line, .. }| {
            while let Some(at) = memchr::memchr2(b'\r', b'\n', bytes) {
                out.write_all(&bytes[..at]).and_then(|()| out.write_all(ending))?;
                bytes = &bytes[at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 }..];
            }
            // As in the original, a last line without an end gets one.
            out.write_all(bytes).and_then(|()| out.write_all(if ends_line && !bytes.is_empty() { ending } else { b"" }))
        }),
    }
}

/// Calls `judge` on each line, and collects what it says.
fn each_line(
    content: &FileContent,
    most: usize,
    mut check: impl FnMut(&[u8], bool) -> io::Result<Option<String>>,
) -> io::Result<Vec<Problem>> {
    let (mut problems, mut number) = (Vec::new(), 0);
    content.find(|piece| {
        for (at, line) in lines(piece.bytes) {
            let starts_line = at > 0 || piece.starts_line;
            number += usize::from(starts_line);
            problems.extend(check(line, starts_line)?.map(|message| (Some(number), message)));
            if problems.len() >= most {
                return Ok(Some(()));
            }
        }
        Ok(None)
    })?;
    Ok(problems)
}

pub fn conflict_markers(content: &FileContent) -> io::Result<Vec<Problem>> {
    let markers: [&[u8]; 5] = [b"<<<<<<< ", b"======= ", b"=======\r\n", b"=======\n", b">>>>>>> "];
    each_line(content, MAX_PROBLEMS_IN_A_FILE, |line, starts_line| {
        let is_marker = starts_line
            && matches!(line[0], b'<' | b'=' | b'>')
            && markers.iter().any(|marker| line.starts_with(marker));
        Ok(is_marker.then(|| format!("merge conflict marker `{}`", String::from_utf8_lossy(&line[..7]))))
    })
}

pub fn private_key(content: &FileContent) -> io::Result<Option<usize>> {
    // In two parts, so that this file is not taken for a key.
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
    static PUTTY: LazyLock<Finder> = LazyLock::new(|| Finder::new(concat!("PuTTY-User", "-Key-File-2")));
    let search = |bytes: &[u8]| {
        let is_key = |at: &usize| KINDS.iter().any(|kind| bytes[at + "BEGIN ".len()..].starts_with(kind.as_bytes()));
        BEGIN.find_iter(bytes).find(is_key).or_else(|| PUTTY.find(bytes))
    };
    let found = content.find(|piece| {
        let across_the_cut =
            if piece.starts_line { None } else { search(&content.slice(piece.offset - 64, 128)?).map(|_| 0) };
        Ok(across_the_cut.or_else(|| search(piece.bytes)).map(|at| piece.offset + at as u64))
    })?;
    found.map(|offset| content.line_at(offset)).transpose()
}

pub fn grep(
    content: &FileContent,
    regex: &ContentRegex,
    multiline: bool,
    negate: bool,
    cancel: &CancelToken,
) -> io::Result<Vec<Problem>> {
    let shown = |line: &[u8]| String::from_utf8_lossy(&line[..line.len().min(300)]).trim_end().to_owned();
    let problems = if multiline {
        let all = content.slice(0, u64::MAX)?;
        let problem = |at: usize| {
            let start = memchr::memrchr(b'\n', &all[..at]).map_or(0, |end| end + 1);
            (Some(gates::host::bytes::line_at(&all, at)), shown(lines(&all[start..]).next().unwrap_or_default().1))
        };
        Vec::from_iter(regex.find(&all, cancel)?.map(problem))
    } else {
        each_line(content, if negate { 1 } else { MAX_PROBLEMS_IN_A_FILE }, |line, _| {
            Ok(regex.find(line, cancel)?.map(|_| shown(line)))
        })?
    };
    Ok(if negate {
        Vec::from_iter(problems.is_empty().then(|| (None, "the required pattern is missing".to_owned())))
    } else {
        problems
    })
}
