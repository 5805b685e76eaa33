//! Pipes.

use std::fs::File;
use std::io;
use std::os::windows::io::OwnedHandle;

/// The read end and the write end as files, so that one type serves for pipes and redirects.
pub fn open() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    Ok((
        OwnedHandle::from(reader).into(),
        OwnedHandle::from(writer).into(),
    ))
}

/// A pipe keeps the size that it was made with.
pub fn widen(_: &File, _: usize) {}

/// Returns when a read of the pipe would not wait, where the system can tell.
pub fn wait_for_bytes(_: &File) {}

/// Whether the pipe is known to hold no bytes.
pub fn is_drained(_: &File) -> bool {
    false
}
