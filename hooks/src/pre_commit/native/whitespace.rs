//! The checks and fixes of trailing white space and line endings.

use std::io::{self, Read, Write};
use std::ops::Range;

use super::content::{FileContent, Piece, lines};

/// What Python's `bytes.rstrip()` takes off.
pub(crate) const WHITESPACE: &[u8] = b" \t\n\r\x0b\x0c";
/// How much is read at a time in the search for the end of a file's text.
const TAIL_BYTES: u64 = 4096;

/// How to rewrite a file.
pub(crate) enum Fix<'a> {
    Trim(Trim<'a>),
    /// Keeps this range of the file, and nothing else.
    Keep(Range<u64>),
    /// Adds a line ending at the end of the file.
    Append(LineEnding),
    /// Gives every line this ending.
    SetEndings(LineEnding),
}

impl Fix<'_> {
    /// Writes the fixed content to `out`.
    pub(crate) fn apply(&self, content: &FileContent, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Fix::Trim(trim) => content.for_each_piece(|piece| trim.write(&piece, out)),
            Fix::Keep(range) => copy_range(content, range, out),
            Fix::Append(ending) => {
                copy_range(content, &(0..content.len()), out)?;
                out.write_all(ending.as_bytes())
            }
            Fix::SetEndings(ending) => {
                content.for_each_piece(|piece| write_with_ending(&piece, *ending, out))
            }
        }
    }
}

fn copy_range(content: &FileContent, range: &Range<u64>, out: &mut dyn Write) -> io::Result<()> {
    let mut kept = content.reader(range.start)?.take(range.end - range.start);
    io::copy(&mut kept, out)?;
    Ok(())
}

/// What trailing-whitespace takes off the end of each line.
pub(crate) struct Trim<'a> {
    /// The bytes that count as white space.
    pub chars: &'a [u8],
    /// Two spaces after text are a line break in Markdown, and stay.
    pub is_markdown: bool,
}

impl Trim<'_> {
    /// The number of the first line that has something to take off.
    pub(crate) fn first_line_to_trim(&self, content: &FileContent) -> io::Result<Option<usize>> {
        // Most lines are ruled out by one lookup of their last byte.
        let mut needs_closer_look = [false; 256];
        for &byte in self.chars.iter().chain(b"\r ") {
            needs_closer_look[usize::from(byte)] = true;
        }

        content.find_line(|piece| {
            if !piece.ends_line {
                return Ok(None);
            }

            for (start, line) in lines(piece.bytes) {
                if let Some(&last) = line.strip_suffix(b"\n").unwrap_or(line).last()
                    && needs_closer_look[usize::from(last)]
                    && !self.trailing_range(line).is_empty()
                {
                    return Ok(Some(piece.offset + start as u64));
                }
            }
            Ok(None)
        })
    }

    /// The range to take out of a line. The line's ending is not part of it.
    fn trailing_range(&self, line: &[u8]) -> Range<usize> {
        let mut body = match line {
            [body @ .., b'\r', b'\n'] | [body @ .., b'\n'] => body,
            _ => line,
        };

        if self.is_markdown
            && let Some(before_break) = body.strip_suffix(b"  ")
            && !body.iter().all(|byte| WHITESPACE.contains(byte))
        {
            body = before_break;
        }

        match body.iter().rposition(|byte| !self.chars.contains(byte)) {
            Some(last_kept) => last_kept + 1..body.len(),
            None => 0..body.len(),
        }
    }

    fn write(&self, piece: &Piece, out: &mut dyn Write) -> io::Result<()> {
        if !piece.ends_line {
            return out.write_all(piece.bytes);
        }

        for (_, line) in lines(piece.bytes) {
            let trailing = self.trailing_range(line);
            out.write_all(&line[..trailing.start])?;
            out.write_all(&line[trailing.end..])?;
        }
        Ok(())
    }
}

/// How a file ends. It should be empty, or have exactly one line ending after its text.
pub(crate) enum FileEnd {
    Correct,
    MissingEnding,
    /// Everything after `correct_length` is line endings that must go.
    ExtraEndings {
        correct_length: u64,
    },
}

impl FileEnd {
    pub(crate) fn of(content: &FileContent) -> io::Result<FileEnd> {
        let text_end = text_length(content)?;
        let correct_length = if text_end == 0 {
            0
        } else if text_end == content.len() {
            return Ok(FileEnd::MissingEnding);
        } else if *content.slice(text_end, 2)? == *b"\r\n" {
            text_end + 2
        } else {
            text_end + 1
        };

        if correct_length < content.len() {
            Ok(FileEnd::ExtraEndings { correct_length })
        } else {
            Ok(FileEnd::Correct)
        }
    }
}

/// The length of the content without the line endings at its end.
fn text_length(content: &FileContent) -> io::Result<u64> {
    let mut end = content.len();
    while end > 0 {
        let start = end.saturating_sub(TAIL_BYTES);
        let block = content.slice(start, end - start)?;

        if let Some(last) = block.iter().rposition(|byte| !b"\r\n".contains(byte)) {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LineEnding {
    Cr,
    CrLf,
    Lf,
}

impl LineEnding {
    fn as_bytes(self) -> &'static [u8] {
        match self {
            LineEnding::Cr => b"\r",
            LineEnding::CrLf => b"\r\n",
            LineEnding::Lf => b"\n",
        }
    }
}

/// The `--fix` of mixed-line-ending.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EndingRule {
    /// Fails on mixed endings, and fixes nothing.
    Report,
    MostCommon,
    Force(LineEnding),
}

impl EndingRule {
    pub(crate) fn allows_lf(self) -> bool {
        !matches!(self, EndingRule::Force(LineEnding::Cr | LineEnding::CrLf))
    }
}

/// How many lines have each ending.
#[derive(Default)]
pub(crate) struct EndingCounts {
    pub cr: usize,
    pub crlf: usize,
    pub lf: usize,
}

impl EndingCounts {
    pub(crate) fn of(content: &FileContent) -> io::Result<EndingCounts> {
        let mut counts = EndingCounts::default();
        let mut newlines = 0;

        content.for_each_piece(|Piece { bytes, .. }| {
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

    /// The ending that `rule` wants for all lines. `None` if no line has another.
    pub(crate) fn ending_to_set(&self, rule: EndingRule) -> Option<LineEnding> {
        let wanted = match rule {
            EndingRule::Force(ending) => ending,
            EndingRule::Report | EndingRule::MostCommon => self.most_common(),
        };

        let other_endings = match wanted {
            LineEnding::Cr => self.crlf + self.lf,
            LineEnding::CrLf => self.cr + self.lf,
            LineEnding::Lf => self.cr + self.crlf,
        };
        if other_endings > 0 {
            Some(wanted)
        } else {
            None
        }
    }

    /// On a tie LF wins over CRLF, and CRLF over CR.
    fn most_common(&self) -> LineEnding {
        if self.lf >= self.crlf && self.lf >= self.cr {
            LineEnding::Lf
        } else if self.crlf >= self.cr {
            LineEnding::CrLf
        } else {
            LineEnding::Cr
        }
    }
}

fn write_with_ending(piece: &Piece, ending: LineEnding, out: &mut dyn Write) -> io::Result<()> {
    let mut rest = piece.bytes;
    while let Some(line_end) = memchr::memchr2(b'\r', b'\n', rest) {
        out.write_all(&rest[..line_end])?;
        out.write_all(ending.as_bytes())?;

        rest = match rest[line_end..].strip_prefix(b"\r\n") {
            Some(next_line) => next_line,
            None => &rest[line_end + 1..],
        };
    }
    out.write_all(rest)?;

    // As in the Python hook, a last line without an ending gets one.
    if piece.ends_line && !rest.is_empty() {
        out.write_all(ending.as_bytes())?;
    }
    Ok(())
}
