//! An event on its way to the client.

use std::io;

use gates_exec::events::Event;
use gates_host::time;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct SentEvent {
    /// As `--format json` has it.
    pub(crate) json: String,
    /// For each excerpt, `has_cause` and `is_whole`.
    excerpts: Vec<(bool, bool)>,
    /// By the worker's clock.
    time_ms: u64,
}

fn now_ms() -> u64 {
    time::since_epoch().as_millis() as u64
}

impl SentEvent {
    pub(crate) fn of(mut event: Event) -> SentEvent {
        let excerpts = event.excerpts_mut().into_iter();
        SentEvent {
            excerpts: excerpts.map(|it| (it.has_cause, it.is_whole)).collect(),
            json: serde_json::to_string(&event).expect("events hold only text and numbers"),
            time_ms: now_ms(),
        }
    }

    pub fn into_event(self, payload: Vec<u8>) -> io::Result<Event> {
        let mut event: Event = serde_json::from_str(&self.json)?;
        for (excerpt, flags) in event.excerpts_mut().into_iter().zip(self.excerpts) {
            (excerpt.has_cause, excerpt.is_whole) = flags;
        }

        match &mut event {
            Event::Output { bytes, .. } => *bytes = payload,
            Event::Compiles { compiles, .. } => {
                for compile in compiles {
                    compile.ended_ms = (compile.ended_ms + now_ms()).saturating_sub(self.time_ms);
                }
            }
            _ => {}
        }
        Ok(event)
    }
}
