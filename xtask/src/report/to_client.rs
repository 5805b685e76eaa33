//! A worker's report: its events go to the client, whose reporters show them.

use std::sync::mpsc;

use gates_exec::events::{Event, Timed};
use gates_link::EventSender;

use super::Reporter;

pub(super) struct ToClient {
    pub(super) sender: EventSender,
    /// Gets the path of each artifact that the run takes back.
    pub(super) withheld: mpsc::Sender<String>,
}

impl Reporter for ToClient {
    fn event(&mut self, timed: &Timed) {
        if let Event::ArtifactWithheld { path } = &timed.event {
            // After a cancel nobody listens, and no artifact is sent.
            let _ = self.withheld.send(path.clone());
        }
        self.sender.send(&timed.event);
    }
}
