//! Reading what a process prints.
//!
//! A process is over when it exits, and a server that it started may keep the pipe open. So the runner
//! then writes a fence into the pipe itself: all that comes before the fence was the process's.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use crate::bytes::partial_match;
use crate::lock;

const CHUNK_BYTES: usize = 64 << 10;

/// The write end of a pipe that a thread reads.
pub struct OutputPipe {
    pub pipe: File,
    shared: Arc<SharedSink>,
    result: mpsc::Receiver<Vec<u8>>,
}

struct SharedSink {
    fence: [u8; 16],
    is_fenced: AtomicBool,
    /// Held from before a read until its bytes have been handled.
    sink: Mutex<Sink>,
}

/// Gets some bytes, whether they are the step's last, and what is kept for `OutputPipe::close`.
type Take = Box<dyn FnMut(&[u8], bool, &mut Vec<u8>) + Send>;

struct Sink {
    take: Take,
    kept: Vec<u8>,
    /// Until the step's own output has ended.
    result: Option<mpsc::Sender<Vec<u8>>>,
}

impl Sink {
    fn pass(&mut self, bytes: &[u8], last: bool) {
        (self.take)(bytes, last, &mut self.kept);
        if let Some(result) = self.result.take_if(|_| last) {
            let _ = result.send(std::mem::take(&mut self.kept));
        }
    }
}

impl SharedSink {
    fn read_all(&self, mut reader: File) {
        // Most steps say little, so the buffer grows only for those that fill it.
        let mut buffer = vec![0; 1024];
        let mut held = 0;
        loop {
            crate::pipe::wait_for_bytes(&reader);
            let mut sink = lock(&self.sink);
            let end = match reader.read(&mut buffer[held..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return sink.pass(&buffer[..held], true),
                Ok(count) => held + count,
            };

            let read = &buffer[..end];
            held = 0;
            if sink.result.is_none() || !self.is_fenced.load(Ordering::SeqCst) {
                sink.pass(read, false);
            } else if let Some(at) = memchr::memmem::find(read, &self.fence) {
                sink.pass(&read[..at], true);
                sink.pass(&read[at + self.fence.len()..], false);
            } else {
                held = partial_match(read, &self.fence);
                sink.pass(&read[..end - held], false);
                buffer.copy_within(end - held..end, 0);
            }

            if end == buffer.len() && end < CHUNK_BYTES {
                crate::pipe::widen(&reader, 4 * CHUNK_BYTES);
                buffer.resize(CHUNK_BYTES, 0);
            }
        }
    }
}

impl OutputPipe {
    /// Output that is kept, up to `limit` bytes. Closing the pipe gives it.
    pub fn keeping(limit: usize) -> io::Result<OutputPipe> {
        OutputPipe::open(move |chunk, _, kept| {
            kept.extend_from_slice(&chunk[..chunk.len().min(limit - kept.len())])
        })
    }

    pub fn open(
        take: impl FnMut(&[u8], bool, &mut Vec<u8>) + Send + 'static,
    ) -> io::Result<OutputPipe> {
        let (reader, pipe) = crate::pipe::open()?;
        let (sender, result) = mpsc::channel();
        let mut fence = [0xff; 16];
        fence[1..9].copy_from_slice(&crate::random().to_le_bytes());
        let sink = Mutex::new(Sink {
            take: Box::new(take),
            kept: Vec::new(),
            result: Some(sender),
        });
        let shared = Arc::new(SharedSink {
            fence,
            is_fenced: AtomicBool::new(false),
            sink,
        });
        let own = shared.clone();
        crate::threads::spawn(move || own.read_all(reader))?;
        Ok(OutputPipe {
            pipe,
            shared,
            result,
        })
    }

    /// Waits until all that was written so far has been handled.
    pub fn close(self) -> Vec<u8> {
        let OutputPipe {
            pipe,
            shared,
            result,
        } = self;

        // Mostly it has been, and waking the reader would be much of a short step's cost.
        if let Ok(mut sink) = shared.sink.try_lock()
            && crate::pipe::is_drained(&pipe)
        {
            sink.pass(&[], true);
        } else {
            shared.is_fenced.store(true, Ordering::SeqCst);
            // A child may have made the pipe non-blocking, for us too.
            while (&pipe)
                .write_all(&shared.fence)
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }

        drop((pipe, shared));
        result.recv().unwrap_or_default()
    }
}
