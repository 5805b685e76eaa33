//! Saves each run's timeline: beside its logs, and for `--trace`.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::events::{Event, Timed};
use gates_host::files;
use tracing::debug;

use super::Reporter;
use super::trace::trace;
use crate::timeline::{Kind, Timeline};

pub(super) struct Recorder {
    timeline: Timeline,
    trace_file: Option<PathBuf>,
    /// The result of writing `trace_file`.
    written: io::Result<()>,
}

impl Recorder {
    pub(super) fn new(trace_file: Option<PathBuf>) -> Recorder {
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
        if let Event::RunAbandoned = timed.event {
            self.timeline = Timeline::default();
        }

        let Event::RunFinished { logs, .. } = &timed.event else {
            return;
        };

        // A push of several commits has a run for each, so the next timeline starts empty.
        let timeline = std::mem::take(&mut self.timeline);
        save_beside_logs(&timeline, logs);

        if let Some(file) = &self.trace_file {
            self.written = files::write_atomic(file, trace(&timeline).to_string().as_bytes());
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.written
    }
}

fn save_beside_logs(timeline: &Timeline, logs: &Path) {
    let mut intervals = timeline.intervals.iter();
    if !intervals.any(|interval| interval.kind == Kind::Step) {
        debug!("not saving the run's timings, since no step ran");
        return;
    }

    // If the folder cannot be written, the user has already been warned about the logs.
    if let Err(error) = timeline.save(logs) {
        debug!("going on without saving the run's timings: {error}");
    }
}
