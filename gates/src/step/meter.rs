//! Progress of long work in the runner's own code, which is also where that work can be stopped.

use std::io::{self, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::events::{Event, Events};
use crate::host::cancel::CancelToken;
use crate::host::lock;

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Meter<'a> {
    events: &'a Events,
    pub cancel: &'a CancelToken,
    what: String,
    /// Zero when unknown.
    total: u64,
    /// Bytes done, and when that was last said.
    state: Mutex<(u64, Instant)>,
}

struct Metered<'a, R>(&'a Meter<'a>, R);

impl<'a> Meter<'a> {
    pub fn new(events: &'a Events, cancel: &'a CancelToken, what: String, total: u64) -> Meter<'a> {
        Meter {
            events,
            cancel,
            what,
            total,
            state: Mutex::new((0, Instant::now())),
        }
    }

    pub(crate) fn advance(&self, bytes: u64) -> io::Result<()> {
        let (done, said) = &mut *lock(&self.state);
        *done += bytes;
        if said.elapsed() >= INTERVAL {
            *said = Instant::now();
            self.events.send(Event::Progress {
                what: self.what.clone(),
                done: *done,
                total: self.total,
            });
        }
        Ok(self.cancel.check()?)
    }

    pub fn reader<R: Read>(&self, source: R) -> impl Read {
        Metered(self, source)
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.1.read(buffer)?;
        self.0.advance(count as u64).map(|()| count)
    }
}
