//! `--format json`: one event a line.

use std::collections::HashMap;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use gates_exec::events::{Event, StepId, Timed};
use serde::Serialize;

use super::out::Out;
use super::text::Utf8Joiner;
use super::{ReportError, Reporter};
use crate::cli::Global;

pub(super) struct Json {
    out: Out,
    /// One for each running step, so that no event ends in the middle of a character.
    joiners: HashMap<StepId, Utf8Joiner>,
    /// Why an event is missing from the report.
    failure: Option<serde_json::Error>,
}

/// [`Event::Output`] as it is printed, with text in place of bytes.
#[derive(Serialize)]
struct OutputEvent<'a> {
    event: &'static str,
    #[serde(flatten)]
    id: &'a StepId,
    text: &'a str,
    /// The exact bytes, when they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Json {
    pub(super) fn new(global: &Global) -> Json {
        Json {
            out: Out::stdout_of_run(global),
            joiners: HashMap::new(),
            failure: None,
        }
    }

    fn print(&mut self, event: &impl Serialize) {
        match serde_json::to_string(event) {
            Ok(line) => self.out.line(&line),
            Err(error) => self.failure = Some(error),
        }
    }

    fn print_output(&mut self, id: &StepId, bytes: &[u8], time_ms: u64) {
        if bytes.is_empty() {
            return;
        }

        let base64 = match str::from_utf8(bytes) {
            Ok(_) => None,
            Err(_) => Some(BASE64_STANDARD.encode(bytes)),
        };
        let event = OutputEvent {
            event: "output",
            id,
            text: &String::from_utf8_lossy(bytes),
            base64,
        };

        self.print(&Timed { event, time_ms });
    }
}

impl Reporter for Json {
    fn event(&mut self, timed: &Timed) {
        match &timed.event {
            Event::Output { id, bytes } => {
                let whole = self.joiners.entry(id.clone()).or_default().push(bytes);
                self.print_output(id, &whole, timed.time_ms);
            }
            Event::StepFinished { id, .. } => {
                if let Some(joiner) = self.joiners.remove(id) {
                    self.print_output(id, &joiner.into_rest(), timed.time_ms);
                }
                self.print(timed);
            }
            _ => self.print(timed),
        }
    }

    fn idle(&mut self) {
        self.out.send_buffer();
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.out.finish()?;

        match self.failure {
            Some(error) => Err(ReportError::Json(error).into()),
            None => Ok(()),
        }
    }
}
