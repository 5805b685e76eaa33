//! Messages through a pipe, with a heartbeat.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use gates_host::{lock, threads};
use tracing::debug;

use crate::message::Message;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A payload waits while this much is unsent.
const MOST_QUEUED_BYTES: usize = 1 << 20;
/// Any four letters, read as a length, are more.
const LONGEST_PART: usize = 1 << 29;
/// The size of the buffer through which frames are read.
pub(crate) const READ_BUFFER_BYTES: usize = 256 << 10;
/// How many frames may wait for whoever handles them.
pub(crate) const BACKLOG: usize = 64;

/// On the wire: the session, the lengths of the other two parts, the message as JSON, the payload and
/// a newline. srun holds output back until it sees that.
pub(crate) struct Frame {
    pub session: u32,
    pub message: Message,
    pub payload: Vec<u8>,
}

/// Why no more frames come.
#[derive(Debug, thiserror::Error)]
pub(crate) enum End {
    #[error("the connection has closed")]
    Closed,
    #[error("nothing has come from it for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("something else has written into the connection: {0}")]
    Garbled(io::Error),
}

impl Frame {
    pub fn read(input: &mut impl BufRead) -> Result<Frame, End> {
        Frame::read_parts(input).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => End::Garbled(error),
            _ => End::Closed,
        })
    }

    fn read_parts(input: &mut impl BufRead) -> io::Result<Frame> {
        let mut header = [[0; 4]; 3];
        input.read_exact(header.as_flattened_mut())?;
        let [session, json_bytes, payload_bytes] = header.map(u32::from_le_bytes);

        let message = serde_json::from_slice(&read_part(input, json_bytes)?)?;
        let payload = read_part(input, payload_bytes)?;
        input.read_exact(&mut [0])?;

        Ok(Frame {
            session,
            message,
            payload,
        })
    }
}

fn read_part(input: &mut impl Read, length: u32) -> io::Result<Vec<u8>> {
    if length as usize > LONGEST_PART {
        return Err(io::ErrorKind::InvalidData.into());
    }

    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Hands each frame but the heartbeats to `handle`, until they end. Time in `handle` is no silence.
pub(crate) fn receive_all(
    mut input: impl BufRead + Send + 'static,
    longest_silence: Duration,
    mut handle: impl FnMut(Frame),
) -> End {
    let (sender, frames) = mpsc::sync_channel(BACKLOG);
    let reading = threads::spawn(move || {
        loop {
            let frame = Frame::read(&mut input);
            let is_last = frame.is_err();
            if sender.send(frame).is_err() || is_last {
                return;
            }
        }
    });
    if let Err(error) = reading {
        return End::Garbled(error);
    }

    loop {
        match frames.recv_timeout(longest_silence) {
            Ok(Ok(frame)) if matches!(frame.message, Message::Heartbeat) => {}
            Ok(Ok(frame)) => handle(frame),
            Ok(Err(end)) => return end,
            Err(RecvTimeoutError::Timeout) => return End::Silent(longest_silence),
            Err(RecvTimeoutError::Disconnected) => return End::Closed,
        }
    }
}

/// The frames that are still to be written. A dead link holds a sender up only until it is closed.
#[derive(Clone, Default)]
pub(crate) struct Outbox(Arc<(Mutex<Unsent>, Condvar)>);

#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    is_closed: bool,
}

impl Outbox {
    /// What is sent after `close` is dropped. The receiving side is the one to notice a dead link.
    pub fn send(&self, session: u32, message: &Message, payload: &[u8]) {
        let json = serde_json::to_vec(message).expect("messages hold only text and numbers");
        let header = [session, json.len() as u32, payload.len() as u32].map(u32::to_le_bytes);

        let (unsent, changed) = &*self.0;
        let is_full = |unsent: &mut Unsent| {
            !payload.is_empty() && unsent.bytes.len() > MOST_QUEUED_BYTES && !unsent.is_closed
        };
        let waited = changed.wait_while(lock(unsent), is_full);
        let mut unsent = waited.unwrap_or_else(PoisonError::into_inner);

        if !unsent.is_closed {
            for part in [header.as_flattened(), &json, payload, b"\n"] {
                unsent.bytes.extend_from_slice(part);
            }
            changed.notify_all();
        }
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.0.0).is_closed
    }

    /// What has been sent so far is still written.
    pub fn close(&self) {
        lock(&self.0.0).is_closed = true;
        self.0.1.notify_all();
    }

    /// Writes the frames on a thread of their own, and drops `output` after the last.
    pub fn drain_into(
        &self,
        mut output: impl Write + Send + 'static,
    ) -> io::Result<threads::Task<()>> {
        let outbox = self.clone();
        threads::spawn(move || {
            while let Some(bytes) = outbox.take() {
                if let Err(error) = output.write_all(&bytes).and_then(|()| output.flush()) {
                    debug!("the link takes no more: {error}");
                    return outbox.close();
                }
            }
        })
    }

    /// `None` once it is closed and empty.
    fn take(&self) -> Option<Vec<u8>> {
        let (unsent, changed) = &*self.0;
        loop {
            let is_idle = |unsent: &mut Unsent| unsent.bytes.is_empty() && !unsent.is_closed;
            let waited = changed.wait_timeout_while(lock(unsent), HEARTBEAT, is_idle);
            let (mut unsent, _) = waited.unwrap_or_else(PoisonError::into_inner);

            if !unsent.bytes.is_empty() {
                changed.notify_all();
                return Some(std::mem::take(&mut unsent.bytes));
            }
            if unsent.is_closed {
                return None;
            }

            drop(unsent);
            self.send(0, &Message::Heartbeat, &[]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn frames_arrive_whole_and_in_order_though_they_are_more_than_the_queue_holds() {
        let (reader, writer) = io::pipe().unwrap();
        let outbox = Outbox::default();
        outbox.drain_into(writer).unwrap();
        std::thread::spawn(move || {
            for session in 0..40 {
                outbox.send(session, &Message::Input, &vec![b'\n'; 100_000]);
            }
            outbox.close();
        });

        let mut seen = Vec::new();
        let end = receive_all(BufReader::new(reader), PATIENCE, |frame| {
            seen.push((frame.session, frame.payload.len()));
        });
        assert!(matches!(end, End::Closed));
        assert_eq!(
            seen,
            Vec::from_iter((0..40).map(|session| (session, 100_000)))
        );
    }

    #[test]
    fn silence_and_foreign_text_each_end_the_link() {
        let (reader, _writer) = io::pipe().unwrap();
        let end = receive_all(BufReader::new(reader), Duration::from_millis(1), |_| {});
        assert!(matches!(end, End::Silent(_)));

        let end = receive_all(&b"Welcome to the cluster!\n"[..], PATIENCE, |_| {});
        assert!(matches!(end, End::Garbled(_)));
    }
}
