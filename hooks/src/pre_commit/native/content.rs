//! A file's content as the hooks of one pass see it: in memory if it is small, and else in pieces.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use gates_host::cancel::CancelToken;

const PIECE_BYTES: usize = 4 << 20;
/// A line longer than a piece is cut this far before the piece's end, so its own end stays whole.
const KEPT_BYTES: usize = 64 << 10;

pub enum FileContent {
    Small(Vec<u8>),
    Large {
        file: File,
        size: u64,
        cancel: CancelToken,
    },
}

/// Whole lines, or a part of one very long line.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub starts_line: bool,
    pub ends_line: bool,
    pub offset: u64,
}

/// Each line with its end, after its offset.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let unterminated_end = if bytes.is_empty() || bytes.ends_with(b"\n") {
        None
    } else {
        Some(bytes.len())
    };

    let ends = memchr::memchr_iter(b'\n', bytes)
        .map(|at| at + 1)
        .chain(unterminated_end);
    let mut next_start = 0;
    ends.map(move |end| {
        let start = next_start;
        next_start = end;
        (start, &bytes[start..end])
    })
}

impl FileContent {
    pub fn open(path: &Path, size: u64, cancel: &CancelToken) -> io::Result<FileContent> {
        let mut file = File::open(path)?;
        if size > PIECE_BYTES as u64 {
            return Ok(FileContent::Large {
                file,
                size,
                cancel: cancel.clone(),
            });
        }

        let mut bytes = Vec::with_capacity(size as usize + 1);

        // `File::read_to_end` would stat the file again; `take` avoids that.
        (&mut file).take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(FileContent::Small(bytes))
    }

    pub fn len(&self) -> u64 {
        match self {
            FileContent::Small(bytes) => bytes.len() as u64,
            FileContent::Large { size, .. } => *size,
        }
    }

    pub fn reader(&self, from: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            FileContent::Small(bytes) => Box::new(&bytes[(from as usize).min(bytes.len())..]),
            FileContent::Large { file, cancel, .. } => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(from))?;
                Box::new(cancel.reader(file))
            }
        })
    }

    pub fn slice(&self, from: u64, length: u64) -> io::Result<Cow<'_, [u8]>> {
        if let FileContent::Small(bytes) = self {
            let start = from.min(self.len()) as usize;
            let end = from.saturating_add(length).min(self.len()) as usize;
            return Ok(Cow::Borrowed(&bytes[start..end]));
        }

        let mut bytes = Vec::new();
        self.reader(from)?.take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    pub fn starts_with(&self, prefix: &[u8]) -> io::Result<bool> {
        Ok(*self.slice(0, prefix.len() as u64)? == *prefix)
    }

    pub fn has_nul_byte(&self) -> io::Result<bool> {
        Ok(self
            .find(|piece| Ok(memchr::memchr(0, piece.bytes)))?
            .is_some())
    }

    /// Visits the pieces in order, until one gives a result.
    pub fn find<T>(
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
            let end = if is_last {
                Some(bytes.len())
            } else {
                memchr::memrchr(b'\n', &bytes).map(|at| at + 1)
            };

            let length = end.unwrap_or(PIECE_BYTES - KEPT_BYTES);
            let found = visit(Piece {
                bytes: &bytes[..length],
                starts_line,
                ends_line: end.is_some(),
                offset,
            })?;
            if found.is_some() || is_last {
                return Ok(found);
            }

            offset += length as u64;
            starts_line = end.is_some();
        }
        Ok(None)
    }

    pub fn each(&self, mut visit: impl FnMut(Piece) -> io::Result<()>) -> io::Result<()> {
        self.find::<()>(|piece| {
            visit(piece)?;
            Ok(None)
        })?;
        Ok(())
    }

    /// The number of the line that holds a byte.
    pub fn line_at(&self, offset: u64) -> io::Result<usize> {
        let mut line = 1;
        self.find(|piece| {
            let before = &piece.bytes[..piece.bytes.len().min((offset - piece.offset) as usize)];
            line += memchr::memchr_iter(b'\n', before).count();
            let piece_end = piece.offset + piece.bytes.len() as u64;
            if piece_end >= offset {
                Ok(Some(()))
            } else {
                Ok(None)
            }
        })?;
        Ok(line)
    }

    /// New content, which `write` produces. It goes to an unnamed file in `tmp` if this is large.
    pub fn rewritten(
        &self,
        tmp: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<FileContent> {
        let cancel = match self {
            FileContent::Small(old) => {
                let mut bytes = Vec::with_capacity(old.len() + 2);
                write(&mut bytes)?;
                return Ok(FileContent::Small(bytes));
            }
            FileContent::Large { cancel, .. } => cancel.clone(),
        };

        let mut out = io::BufWriter::new(tempfile::tempfile_in(tmp)?);
        write(&mut out)?;
        let mut file = out.into_inner()?;
        let size = file.stream_position()?;
        Ok(FileContent::Large { file, size, cancel })
    }
}
