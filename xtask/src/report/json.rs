//! `--format json`: one event a line.

use std::collections::HashMap;

use base64::Engine;
use gates_exec::events::{Event, StepId, Timed};

use super::Reporter;
use super::out::Out;
use super::text::Utf8;
use crate::cli::Global;

pub struct Json {
    out: Out,
    cut: HashMap<StepId, Utf8>,
}

#[derive(serde::Serialize)]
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
    pub fn new(global: &Global) -> Json {
        let mut out = Out::stdout(global);
        out.if_closed = Some(super::terminal::IF_CLOSED);
        Json {
            out,
            cut: HashMap::new(),
        }
    }

    fn print(&mut self, value: &impl serde::Serialize) {
        self.out
            .line(&serde_json::to_string(value).unwrap_or_default());
    }

    fn output(&mut self, id: &StepId, bytes: &[u8], time_ms: u64) {
        if bytes.is_empty() {
            return;
        }

        let base64 = match str::from_utf8(bytes) {
            Ok(_) => None,
            Err(_) => Some(base64::engine::general_purpose::STANDARD.encode(bytes)),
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
        let event = &timed.event;
        match event {
            Event::Output { id, bytes } => {
                let whole = self.cut.entry(id.clone()).or_default().whole(bytes);
                return self.output(id, &whole, timed.time_ms);
            }
            Event::StepFinished { id, .. } => {
                let rest = self.cut.remove(id).map(Utf8::rest).unwrap_or_default();
                self.output(id, &rest, timed.time_ms);
            }
            _ => {}
        }
        self.print(timed);
    }

    fn idle(&mut self) {
        self.out.send_buffer();
    }

    fn finish(self: Box<Self>) -> std::io::Result<()> {
        self.out.finish()
    }
}
