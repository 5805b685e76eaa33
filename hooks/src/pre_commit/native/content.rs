//! A file's content as the hooks of one pass see it: in memory if it is small, and else in pieces.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use gates::host::cancel::CancelToken;

const PIECE_BYTES: usize = 4 << 20;
/// A line longer than a piece is cut this far before the piece's end, so its own end stays whole.
const KEPT_BYTES: usize = 64 << 10;

pub enum FileContent {
    Small(Vec<u8>),
    /// With its size, and the token that stops the reading of it.
    Large(File, u64, CancelToken),
}

/// Whole lines; or, of a very long line, a part.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub starts_line: bool,
    pub ends_line: bool,
    pub offset: u64,
}

impl FileContent {
    pub fn open(path: &Path, size: u64, cancel: &CancelToken) -> io::Result<FileContent> {
        let mut file = File::open(path)?;
        if size > PIECE_BYTES as u64 {
            return Ok(FileContent::Large(file, size, cancel.clone()));
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        // Through `take`, the size is not asked for a second time.
        (&mut file).take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(FileContent::Small(bytes))
    }

    pub fn len(&self) -> u64 {
        match self {
            FileContent::Small(bytes) => bytes.len() as u64,
            FileContent::Large(_, size, _) => *size,
        }
    }

    pub fn reader(&self, from: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            FileContent::Small(bytes) => Box::new(&bytes[(from as usize).min(bytes.len())..]),
            FileContent::Large(file, _, cancel) => {
                { file }.seek(SeekFrom::Start(from))?;
                Box::new(cancel.reader(file))
            }
        })
    }

    pub fn slice(&self, from: u64, length: u64) -> io::Result<std::borrow::Cow<'_, [u8]>> {
        if let FileContent::Small(bytes) = self {
            return Ok(
                bytes[from.min(self.len()) as usize..from.saturating_add(length).min(self.len()) as usize].into()
            );
        }
        let mut bytes = Vec::new();
        self.reader(from)?.take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Visits the pieces in order, until one gives a result.
    pub fn find<T>(&self, mut visit: impl FnMut(Piece) -> io::Result<Option<T>>) -> io::Result<Option<T>> {
        let (mut offset, mut starts_line) = (0, true);
        while offset < self.len() {
            let bytes =
                self.slice(offset, if matches!(self, FileContent::Small(_)) { u64::MAX } else { PIECE_BYTES as u64 })?;
            let is_last = bytes.len() < PIECE_BYTES || offset + bytes.len() as u64 >= self.len();
            let end = if is_last { Some(bytes.len()) } else { memchr::memrchr(b'\n', &bytes).map(|at| at + 1) };
            let length = end.unwrap_or(PIECE_BYTES - KEPT_BYTES);
            let found = visit(Piece { bytes: &bytes[..length], starts_line, ends_line: end.is_some(), offset })?;
            if found.is_some() || is_last {
                return Ok(found);
            }
            (offset, starts_line) = (offset + length as u64, end.is_some());
        }
        Ok(None)
    }

    pub fn each(&self, mut visit: impl FnMut(Piece) -> io::Result<()>) -> io::Result<()> {
        self.find(|piece| visit(piece).map(|()| None::<()>)).map(drop)
    }

    /// The number of the line that holds a byte.
    pub fn line_at(&self, offset: u64) -> io::Result<usize> {
        let mut line = 1;
        self.find(|piece| {
            let before = &piece.bytes[..piece.bytes.len().min((offset - piece.offset) as usize)];
            line += memchr::memchr_iter(b'\n', before).count();
            Ok((piece.offset + piece.bytes.len() as u64 >= offset).then_some(()))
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
            FileContent::Large(_, _, cancel) => cancel.clone(),
        };
        let mut out = io::BufWriter::new(tempfile::tempfile_in(tmp)?);
        write(&mut out)?;
        let mut file = out.into_inner()?;
        let size = file.stream_position()?;
        Ok(FileContent::Large(file, size, cancel))
    }
}
