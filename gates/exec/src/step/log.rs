//! A gate's log, and a step's output on its way there: pipe, mask, log, event.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gates_config::plan::Label;
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::process::OutputPipe;

use super::output_scan::OutputScan;
use super::scan_feed::ScanFeed;
use crate::events::{Event, Events, Masker, StepId};

/// Starts a log's first line, and holds the format's version. The job's label follows as JSON.
pub const LOG_HEADER: &str = "xtask-log 1 ";
/// How much of the end of a step's output is kept for the report of a failure.
const TAIL_BYTES: usize = 8 << 10;

/// The output of one gate. A log that cannot be written costs one warning and nothing else.
pub struct Log {
    /// `None` once the log has been given up.
    file: Mutex<Option<File>>,
    path: PathBuf,
    events: Events,
}

impl Log {
    /// Opens the log for appending, and writes its header.
    pub fn create(path: &Path, label: &Label, events: &Events) -> Arc<Log> {
        let log = Log {
            file: Mutex::new(None),
            path: path.to_owned(),
            events: events.clone(),
        };
        match open(path) {
            Ok(file) => *lock(&log.file) = Some(file),
            Err(error) => log.warn(&error),
        }

        let label = serde_json::to_string(label).expect("a label holds only text");
        log.write(format!("{LOG_HEADER}{label}\n").as_bytes());
        Arc::new(log)
    }

    fn write(&self, masked: &[u8]) {
        let mut file = lock(&self.file);
        if let Some(open) = &mut *file
            && let Err(error) = open.write_all(masked).at("write", &self.path)
        {
            *file = None;
            self.warn(&error);
        }
    }

    fn warn(&self, error: &io::Error) {
        let message = format!("{error}; the run goes on without this log");
        self.events.warn(message);
    }

    /// Adds a line of the runner's own.
    pub fn line(&self, text: &str) {
        let masked = self.events.secrets().mask_text(&format!("{text}\n"));
        self.write(masked.as_bytes());
    }

    /// A pipe whose output is masked, logged, scanned and sent as events. Closing the pipe gives
    /// the last few kilobytes.
    pub fn pipe(
        self: Arc<Log>,
        id: StepId,
        cancel: CancelToken,
        scan: Arc<Mutex<OutputScan>>,
    ) -> io::Result<OutputPipe> {
        let mut masker = Masker::new(self.events.secrets());
        let mut scan = ScanFeed::new(scan);
        OutputPipe::open(move |chunk, last, tail| {
            let bytes = masker.push(chunk, last);
            if !bytes.is_empty() {
                scan.push(&bytes);
                self.write(&bytes);
                keep_tail(tail, &bytes);

                let id = id.clone();
                self.events
                    .send_output(Event::Output { id, bytes }, &cancel);
            }

            if last {
                scan.finish();
            }
        })
    }
}

fn open(path: &Path) -> io::Result<File> {
    files::create_parent(path)?;
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .at("write", path)
}

fn keep_tail(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}
