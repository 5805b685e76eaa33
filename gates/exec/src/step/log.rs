//! A gate's log, and a step's output on its way there: pipe, mask, log, event.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::output_scan::OutputScan;
use crate::events::{Event, Events, Masker, StepId};
use gates_config::plan::Label;
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::process::OutputPipe;

/// A log's first line is this, which holds the format's version, and then its gate as JSON.
pub const LOG_HEADER: &str = "xtask-log 1 ";
const TAIL_BYTES: usize = 8 << 10;

/// The output of one gate. A log that cannot be written costs one warning and nothing else.
pub struct Log {
    file: Mutex<Option<File>>,
    path: PathBuf,
    events: Events,
}

impl Log {
    pub fn create(path: &Path, label: &Label, events: &Events) -> Arc<Log> {
        let file = files::create_parent(path).and_then(|()| {
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .at("write", path)
        });
        let file = file
            .map_err(|error| events.warn(format!("{error}; the run goes on without this log")))
            .ok();
        let log = Log {
            file: Mutex::new(file),
            path: path.to_owned(),
            events: events.clone(),
        };
        log.write(
            format!(
                "{LOG_HEADER}{}\n",
                serde_json::to_string(label).unwrap_or_default()
            )
            .as_bytes(),
        );
        Arc::new(log)
    }

    fn write(&self, masked: &[u8]) {
        let mut file = lock(&self.file);
        if let Some(Err(error)) = file
            .as_mut()
            .map(|file| file.write_all(masked).at("write", &self.path))
        {
            *file = None;
            self.events
                .warn(format!("{error}; the run goes on without this log"));
        }
    }

    /// Adds a line of the runner's own.
    pub fn line(&self, text: &str) {
        self.write(
            self.events
                .secrets()
                .mask_text(&format!("{text}\n"))
                .as_bytes(),
        );
    }

    /// A pipe whose output is masked, logged, scanned and sent as events. Closing it gives its last few kilobytes.
    pub fn pipe(
        self: Arc<Log>,
        id: StepId,
        cancel: CancelToken,
        scan: Arc<Mutex<OutputScan>>,
    ) -> io::Result<OutputPipe> {
        let mut masker = Masker::new(self.events.secrets());
        OutputPipe::open(move |chunk, last, tail| {
            let bytes = masker.push(chunk, last);
            if bytes.is_empty() {
                return;
            }

            self.write(&bytes);
            lock(&scan).push(&bytes);
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
            self.events.send_output(
                Event::Output {
                    id: id.clone(),
                    bytes,
                },
                &cancel,
            );
        })
    }
}
