//! Places in the config's files.

use std::ops::{Deref, Range};

/// One of the config's files: an index into its [`SourceFiles`](crate::SourceFiles).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(super) usize);

impl FileId {
    /// The file that was loaded by name, which is usually `.config/gates.toml`.
    pub const MAIN: FileId = FileId(0);
}

/// A range of bytes in one of the config's files. The default stands for the whole config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub(super) file: FileId,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    /// For what has no place of its own, such as a missing table. It is shown as the first line of
    /// the main file.
    pub(crate) const WHOLE_CONFIG: Span = Span::start_of(FileId::MAIN);

    pub(super) const fn new(file: FileId, bytes: Range<usize>) -> Span {
        Span {
            file,
            start: bytes.start,
            end: bytes.end,
        }
    }

    pub(super) const fn start_of(file: FileId) -> Span {
        Span::new(file, 0..0)
    }
}

/// A value and its place in a file.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub span: Span,
    pub value: T,
}

impl<T> Spanned<T> {
    pub(super) fn new(span: Span, value: T) -> Spanned<T> {
        Spanned { span, value }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
