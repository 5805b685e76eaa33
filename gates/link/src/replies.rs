//! What a worker sends to its client.

use std::collections::HashMap;

use gates_exec::events::{Event, Level, StepId};

use crate::channel::Outbox;
use crate::event::SentEvent;
use crate::message::Message;
use crate::translation::Translation;

/// Sends messages to the client. Any thread may have a clone.
#[derive(Clone)]
pub struct Replies(pub(crate) Outbox);

impl Replies {
    pub fn send(&self, message: &Message, payload: &[u8]) {
        // The agent knows whose worker this is.
        self.0.send(0, message, payload);
    }

    pub fn notice(&self, level: Level, message: String) {
        let event = SentEvent::of(Event::Notice { level, message });
        self.send(&Message::Event(event), &[]);
    }
}

/// Sends a worker's events.
pub struct EventSender {
    replies: Replies,
    translation: Translation,
    /// One for each step that is printing.
    outputs: HashMap<StepId, Translation>,
}

impl EventSender {
    pub(crate) fn new(replies: Replies, translation: Translation) -> EventSender {
        EventSender {
            replies,
            translation,
            outputs: HashMap::new(),
        }
    }

    pub fn send(&mut self, event: &Event) {
        if let Event::Output { id, bytes } = event {
            let translation = self.outputs.entry(id.clone());
            let translation = translation.or_insert_with(|| self.translation.clone());
            let translated = translation.push(bytes, false);
            return self.send_output(id, &translated);
        }

        if let Event::StepFinished { id, .. } = event
            && let Some(mut translation) = self.outputs.remove(id)
        {
            self.send_output(id, &translation.push(&[], true));
        }

        let mut sent = SentEvent::of(event.clone());
        sent.json = self.translation.in_json(&sent.json);
        self.replies.send(&Message::Event(sent), &[]);
    }

    fn send_output(&self, id: &StepId, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }

        // The bytes travel as the payload.
        let event = SentEvent::of(Event::Output {
            id: id.clone(),
            bytes: Vec::new(),
        });
        self.replies.send(&Message::Event(event), bytes);
    }
}
