//! A file's content as the hooks of one group see it: in memory if it is small, and else in pieces.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use gates_host::cancel::CancelToken;

/// The size of the largest piece, and of the largest file that is held in memory.
const PIECE_BYTES: usize = 4 << 20;
/// A line that is longer than a piece is cut this far before the piece's end, so that the end of
/// the line lies whole in a later piece.
const CUT_MARGIN_BYTES: usize = 64 << 10;

/// The bytes of a file, as it is on disk or as a fixer has left it.
pub(crate) enum FileContent {
    Small(Vec<u8>),
    Large {
        file: File,
        size: u64,
        cancel: CancelToken,
    },
}

/// Whole lines, or a part of one very long line.
pub(crate) struct Piece<'a> {
    pub bytes: &'a [u8],
    /// Where the piece starts in the file.
    pub offset: u64,
    pub starts_line: bool,
    pub ends_line: bool,
}

/// The offset of each line, and the line with its ending. Only `\n` ends a line.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let unterminated_end = if bytes.is_empty() || bytes.ends_with(b"\n") {
        None
    } else {
        Some(bytes.len())
    };
    let ends = memchr::memchr_iter(b'\n', bytes)
        .map(|newline| newline + 1)
        .chain(unterminated_end);

    let mut next_start = 0;
    ends.map(move |end| {
        let start = next_start;
        next_start = end;
        (start, &bytes[start..end])
    })
}

impl FileContent {
    /// Opens a file whose size is known from its stamp.
    pub(crate) fn open(path: &Path, size: u64, cancel: &CancelToken) -> io::Result<FileContent> {
        let file = File::open(path)?;
        if size > PIECE_BYTES as u64 {
            let cancel = cancel.clone();
            return Ok(FileContent::Large { file, size, cancel });
        }

        // `File::read_to_end` would stat the file again; `take` avoids that.
        let mut bytes = Vec::with_capacity(size as usize + 1);
        file.take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(FileContent::Small(bytes))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            FileContent::Small(bytes) => bytes.len() as u64,
            FileContent::Large { size, .. } => *size,
        }
    }

    /// Reads from an offset on. The readers of a large file share one position, so use one at a
    /// time.
    pub(crate) fn reader(&self, from: u64) -> io::Result<Box<dyn Read + '_>> {
        match self {
            FileContent::Small(bytes) => {
                let start = (from as usize).min(bytes.len());
                Ok(Box::new(&bytes[start..]))
            }
            FileContent::Large { file, cancel, .. } => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(from))?;
                Ok(Box::new(cancel.reader(file)))
            }
        }
    }

    /// Up to `length` bytes from an offset on.
    pub(crate) fn slice(&self, from: u64, length: u64) -> io::Result<Cow<'_, [u8]>> {
        if let FileContent::Small(bytes) = self {
            let start = from.min(self.len()) as usize;
            let end = from.saturating_add(length).min(self.len()) as usize;
            return Ok(Cow::Borrowed(&bytes[start..end]));
        }

        let mut bytes = Vec::new();
        self.reader(from)?.take(length).read_to_end(&mut bytes)?;
        Ok(Cow::Owned(bytes))
    }

    /// All the bytes at once, however large the file is.
    pub(crate) fn whole(&self) -> io::Result<Cow<'_, [u8]>> {
        self.slice(0, u64::MAX)
    }

    pub(crate) fn starts_with(&self, prefix: &[u8]) -> io::Result<bool> {
        let start = self.slice(0, prefix.len() as u64)?;
        Ok(*start == *prefix)
    }

    pub(crate) fn contains(&self, byte: u8) -> io::Result<bool> {
        let found = self.find(|piece| Ok(memchr::memchr(byte, piece.bytes)))?;
        Ok(found.is_some())
    }

    /// Visits the pieces in order, until one gives a result.
    pub(crate) fn find<T>(
        &self,
        mut visit: impl FnMut(Piece) -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        let max_length = match self {
            FileContent::Small(_) => u64::MAX,
            FileContent::Large { .. } => PIECE_BYTES as u64,
        };

        let mut offset = 0;
        let mut starts_line = true;
        while offset < self.len() {
            let bytes = self.slice(offset, max_length)?;
            let is_last = bytes.len() < PIECE_BYTES || offset + bytes.len() as u64 >= self.len();

            let end_of_last_line = if is_last {
                Some(bytes.len())
            } else {
                memchr::memrchr(b'\n', &bytes).map(|newline| newline + 1)
            };
            let ends_line = end_of_last_line.is_some();
            let length = end_of_last_line.unwrap_or(PIECE_BYTES - CUT_MARGIN_BYTES);

            let found = visit(Piece {
                bytes: &bytes[..length],
                offset,
                starts_line,
                ends_line,
            })?;
            if found.is_some() || is_last {
                return Ok(found);
            }

            offset += length as u64;
            starts_line = ends_line;
        }
        Ok(None)
    }

    /// As `find`, where `visit` gives an offset in the file. Returns the number of that line.
    pub(crate) fn find_line(
        &self,
        visit: impl FnMut(Piece) -> io::Result<Option<u64>>,
    ) -> io::Result<Option<usize>> {
        match self.find(visit)? {
            Some(offset) => Ok(Some(self.line_at(offset)?)),
            None => Ok(None),
        }
    }

    pub(crate) fn for_each_piece(
        &self,
        mut visit: impl FnMut(Piece) -> io::Result<()>,
    ) -> io::Result<()> {
        self.find::<()>(|piece| {
            visit(piece)?;
            Ok(None)
        })?;
        Ok(())
    }

    /// The number of the line that holds the byte at `offset`.
    pub(crate) fn line_at(&self, offset: u64) -> io::Result<usize> {
        let mut line = 1;

        self.find(|piece| {
            let remaining = (offset - piece.offset) as usize;
            let before = &piece.bytes[..remaining.min(piece.bytes.len())];
            line += memchr::memchr_iter(b'\n', before).count();

            if remaining <= piece.bytes.len() {
                Ok(Some(()))
            } else {
                Ok(None)
            }
        })?;
        Ok(line)
    }

    /// New content, which `write` produces. If the old content is large, the new one goes to an
    /// unnamed file in `tmp`.
    pub(crate) fn rewritten(
        &self,
        tmp: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<FileContent> {
        match self {
            FileContent::Small(old) => {
                // Most fixes add one line ending at most.
                let mut bytes = Vec::with_capacity(old.len() + 2);
                write(&mut bytes)?;
                Ok(FileContent::Small(bytes))
            }
            FileContent::Large { cancel, .. } => {
                let mut out = BufWriter::new(tempfile::tempfile_in(tmp)?);
                write(&mut out)?;

                let mut file = out.into_inner()?;
                let size = file.stream_position()?;
                let cancel = cancel.clone();
                Ok(FileContent::Large { file, size, cancel })
            }
        }
    }
}
