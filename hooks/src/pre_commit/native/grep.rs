//! The language `pygrep`: a regex that no file may match, or that every file must.

use std::borrow::Cow;
use std::io;

use gates_host::bytes::line_at;
use gates_host::cancel::CancelToken;

use super::content::FileContent;
use super::finding::FileFinding;
use super::search::{MAX_FINDINGS_IN_A_FILE, check_lines};
use crate::crlf;
use crate::pre_commit::regex::ContentRegex;

/// How much of a matching line is shown.
const MAX_SHOWN_BYTES: usize = 300;

/// A pygrep hook.
pub(crate) struct Grep {
    pub regex: ContentRegex,
    /// The regex is matched against the whole file, and not against each line.
    pub multiline: bool,
    /// A file fails if the regex does not match.
    pub negate: bool,
}

/// How the regex sees a CRLF.
#[derive(Clone, Copy)]
pub(crate) enum CrLf {
    AsItIs,
    AsLf,
}

impl CrLf {
    fn convert(self, text: &[u8]) -> Cow<'_, [u8]> {
        match self {
            CrLf::AsItIs => Cow::Borrowed(text),
            CrLf::AsLf => Cow::Owned(crlf::to_lf(text)),
        }
    }
}

impl Grep {
    /// What the hook objects to in one file.
    pub(crate) fn run(
        &self,
        content: &FileContent,
        crlf: CrLf,
        cancel: &CancelToken,
    ) -> io::Result<Vec<FileFinding>> {
        let matches = if self.multiline {
            self.match_in_whole_file(content, crlf, cancel)?
        } else {
            self.matching_lines(content, crlf, cancel)?
        };

        if !self.negate {
            Ok(matches)
        } else if matches.is_empty() {
            Ok(vec![FileFinding::in_file(
                "the required pattern is missing",
            )])
        } else {
            Ok(Vec::new())
        }
    }

    fn matching_lines(
        &self,
        content: &FileContent,
        crlf: CrLf,
        cancel: &CancelToken,
    ) -> io::Result<Vec<FileFinding>> {
        // Under `negate`, the first match settles the verdict.
        let limit = if self.negate {
            1
        } else {
            MAX_FINDINGS_IN_A_FILE
        };

        check_lines(content, limit, |line| {
            match self.regex.find(&crlf.convert(line.bytes), cancel)? {
                Some(_) => Ok(Some(excerpt(line.bytes))),
                None => Ok(None),
            }
        })
    }

    /// Reports only the first match, by the line on which it starts.
    fn match_in_whole_file(
        &self,
        content: &FileContent,
        crlf: CrLf,
        cancel: &CancelToken,
    ) -> io::Result<Vec<FileFinding>> {
        let bytes = content.whole()?;
        let text = crlf.convert(&bytes);
        let Some(start) = self.regex.find(&text, cancel)? else {
            return Ok(Vec::new());
        };

        let message = excerpt(line_around(&text, start));
        Ok(vec![FileFinding::at(line_at(&text, start), message)])
    }
}

/// The line that holds the byte at `offset`, without its `\n`.
fn line_around(text: &[u8], offset: usize) -> &[u8] {
    let from_line_start = match memchr::memrchr(b'\n', &text[..offset]) {
        Some(newline) => &text[newline + 1..],
        None => text,
    };

    match memchr::memchr(b'\n', from_line_start) {
        Some(newline) => &from_line_start[..newline],
        None => from_line_start,
    }
}

/// The start of a line, for a message.
fn excerpt(line: &[u8]) -> String {
    let start = &line[..line.len().min(MAX_SHOWN_BYTES)];
    String::from_utf8_lossy(start).trim_end().to_owned()
}
