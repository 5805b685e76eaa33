//! Progress of long work in the runner's own code, which is also where that work can be stopped.

use std::io::{self, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::cancel::CancelToken;
use crate::lock;

const INTERVAL: Duration = Duration::from_millis(250);

/// Counts the bytes of one piece of work.
pub struct Meter<'a> {
    pub cancel: &'a CancelToken,
    report: Box<dyn Fn(u64) + Sync + 'a>,
    progress: Mutex<Progress>,
}

struct Progress {
    bytes_done: u64,
    last_report: Instant,
}

impl<'a> Meter<'a> {
    /// `report` gets the number of bytes done, a few times a second at most.
    pub fn new(cancel: &'a CancelToken, report: impl Fn(u64) + Sync + 'a) -> Meter<'a> {
        let progress = Progress {
            bytes_done: 0,
            last_report: Instant::now(),
        };
        Meter {
            cancel,
            report: Box::new(report),
            progress: Mutex::new(progress),
        }
    }

    /// Adds to the count. Fails once the token has stopped.
    pub fn advance(&self, bytes: u64) -> io::Result<()> {
        let mut progress = lock(&self.progress);
        progress.bytes_done += bytes;

        if progress.last_report.elapsed() >= INTERVAL {
            progress.last_report = Instant::now();
            (self.report)(progress.bytes_done);
        }

        Ok(self.cancel.check()?)
    }

    /// A reader that advances this meter by what it reads.
    pub fn reader<R: Read>(&self, source: R) -> impl Read {
        MeteredReader {
            meter: self,
            source,
        }
    }
}

struct MeteredReader<'a, R> {
    meter: &'a Meter<'a>,
    source: R,
}

impl<R: Read> Read for MeteredReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.meter.advance(count as u64)?;
        Ok(count)
    }
}
