//! Keeps each run's timeline: beside its logs, and for `--trace`.

use std::io;
use std::path::PathBuf;

use gates_exec::events::{Event, Timed};
use gates_host::files;

use super::Reporter;
use super::trace::trace;
use crate::timeline::{Kind, Timeline};

pub struct Recorder {
    timeline: Timeline,
    trace_file: Option<PathBuf>,
    written: io::Result<()>,
}

impl Recorder {
    pub fn new(trace_file: Option<PathBuf>) -> Recorder {
        Recorder {
            timeline: Timeline::default(),
            trace_file,
            written: Ok(()),
        }
    }
}

impl Reporter for Recorder {
    fn event(&mut self, timed: &Timed) {
        self.timeline.note(timed);
        let Event::RunFinished { logs, .. } = &timed.event else {
            return;
        };

        // A push of several commits has a run for each.
        let timeline = std::mem::take(&mut self.timeline);
        if timeline
            .intervals
            .iter()
            .any(|interval| interval.kind == Kind::Step)
        {
            // A folder that cannot be written has had its warning, for the logs.
            let _ = timeline.save(logs);
        }

        if let Some(file) = &self.trace_file {
            self.written = files::write_atomic(file, trace(&timeline).to_string().as_bytes());
        }
    }

    fn idle(&mut self) {}

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.written
    }
}
