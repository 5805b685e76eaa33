//! Pipes.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, poll};

/// The read end and the write end as files, so that one type serves for pipes and redirects.
pub fn open() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

/// Lets a program that prints much go on for longer before it must wait for its reader.
pub fn widen(pipe: &File, bytes: usize) {
    // Past the user's limit the pipe keeps its size, which costs only speed.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Returns when a read of the pipe would not wait, where the system can tell.
pub fn wait_for_bytes(pipe: &File) {
    // If this fails, the read itself waits.
    let _ = poll(&mut [PollFd::new(pipe, PollFlags::IN)], None);
}

/// Whether the pipe is known to hold no bytes.
pub fn is_drained(pipe: &File) -> bool {
    rustix::io::ioctl_fionread(pipe) == Ok(0)
}
