//! Reading what a process prints.
//!
//! A process is over when it exits, but a server that it started may keep the pipe open. So the
//! runner then writes a fence into the pipe itself: all before the fence was the process's output.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use crate::bytes::partial_match;
use crate::{lock, threads};

const CHUNK_BYTES: usize = 64 << 10;

/// The write end of a pipe that a thread reads.
pub struct OutputPipe {
    pub pipe: File,
    reader: Arc<PipeReader>,
    result: mpsc::Receiver<Vec<u8>>,
}

/// What the reading thread and the [`OutputPipe`] both hold.
struct PipeReader {
    /// Random bytes, which no program prints by chance.
    fence: [u8; 16],
    /// The fence is on its way. Until then, the output need not be searched for it.
    is_fenced: AtomicBool,
    /// Held from before a read until its bytes have been handled.
    sink: Mutex<Sink>,
}

/// Gets some bytes, whether they are the step's last, and what is kept for `OutputPipe::close`.
type Handler = Box<dyn FnMut(&[u8], bool, &mut Vec<u8>) + Send>;

struct Sink {
    handler: Handler,
    kept: Vec<u8>,
    /// Until the step's own output has ended.
    result: Option<mpsc::Sender<Vec<u8>>>,
}

impl Sink {
    fn pass(&mut self, bytes: &[u8], last: bool) {
        (self.handler)(bytes, last, &mut self.kept);
        if last && let Some(result) = self.result.take() {
            // Nobody receives if the pipe was dropped without being closed.
            let _ = result.send(std::mem::take(&mut self.kept));
        }
    }
}

impl PipeReader {
    fn write_fence(&self, mut pipe: &File) {
        self.is_fenced.store(true, Ordering::SeqCst);

        // A child may have made the pipe non-blocking, for this process too.
        while let Err(error) = pipe.write_all(&self.fence)
            && error.kind() == io::ErrorKind::WouldBlock
        {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    fn read_all(&self, mut pipe: File) {
        // Most steps say little, so the buffer grows only for those that fill it.
        let mut buffer = vec![0; 1024];

        // The bytes at the buffer's start that are held back, since the fence may start with them.
        let mut held = 0;
        loop {
            crate::pipe::wait_for_bytes(&pipe);
            let mut sink = lock(&self.sink);
            let end = match pipe.read(&mut buffer[held..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return sink.pass(&buffer[..held], true),
                Ok(count) => held + count,
            };

            super::writes::note_printed(end - held);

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
                crate::pipe::widen(&pipe, 4 * CHUNK_BYTES);
                buffer.resize(CHUNK_BYTES, 0);
            }
        }
    }
}

impl OutputPipe {
    /// Output that is kept, up to `limit` bytes. Closing the pipe gives it.
    pub fn keeping(limit: usize) -> io::Result<OutputPipe> {
        OutputPipe::open(move |chunk, _, kept| {
            let room = limit - kept.len();
            kept.extend_from_slice(&chunk[..chunk.len().min(room)]);
        })
    }

    /// `handler` is called with some bytes, whether they are the step's last, and a buffer that
    /// `close` returns. It goes on getting what a lingering process prints after that.
    pub fn open(
        handler: impl FnMut(&[u8], bool, &mut Vec<u8>) + Send + 'static,
    ) -> io::Result<OutputPipe> {
        let mut fence = [0xff; 16];
        fence[1..9].copy_from_slice(&crate::random().to_le_bytes());

        let (sender, result) = mpsc::channel();
        let sink = Sink {
            handler: Box::new(handler),
            kept: Vec::new(),
            result: Some(sender),
        };
        let reader = Arc::new(PipeReader {
            fence,
            is_fenced: AtomicBool::new(false),
            sink: Mutex::new(sink),
        });

        let (read_end, pipe) = crate::pipe::open()?;
        let threads_reader = reader.clone();
        threads::spawn(move || threads_reader.read_all(read_end))?;
        Ok(OutputPipe {
            pipe,
            reader,
            result,
        })
    }

    /// Waits until all that was written so far has been handled.
    pub fn close(self) -> Vec<u8> {
        let OutputPipe {
            pipe,
            reader,
            result,
        } = self;

        // Mostly the reader has caught up, and waking it would be much of a short step's cost.
        if let Ok(mut sink) = reader.sink.try_lock()
            && crate::pipe::is_drained(&pipe)
        {
            sink.pass(&[], true);
        } else {
            reader.write_fence(&pipe);
        }

        drop((pipe, reader));

        // No result comes only if the handler has panicked.
        result.recv().unwrap_or_default()
    }
}
