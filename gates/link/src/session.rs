//! The client's talk with one worker.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use gates_exec::events::{Event, Events};
use gates_host::RelPath;
use gates_host::cancel::{CancelToken, TICK};
use gates_host::meter::Meter;

use crate::address::Address;
use crate::channel::Frame;
use crate::client::{Link, LinkError};
use crate::content::{self, Content, FileKind, Listed};
use crate::message::{Examination, Message, MirrorName, Opening, Start};
use crate::transfer::{self, FileWriter};

/// A worker, or the wait for one. Dropping it cancels what the worker does, and ends its job.
pub struct Session {
    link: Arc<Link>,
    number: u32,
    frames: Receiver<Frame>,
    pub address: Address,
    /// The worker's machine, once it has started.
    pub node: Option<String>,
    /// When Slurm told of its time limit, and how much was left then.
    time_left: Option<(Instant, Duration)>,
}

/// A mirror that a worker has taken.
pub struct Entered {
    /// Where it is on that host.
    pub top: String,
    /// The files that it must lose.
    removed: Vec<RelPath>,
    /// The buckets in which it differs, and its files in those.
    differing: BTreeSet<u8>,
    files: BTreeMap<RelPath, Listed>,
}

impl Link {
    fn new_session(self: &Arc<Link>, address: &Address) -> Session {
        let (number, frames) = self.add_session();
        Session {
            link: self.clone(),
            number,
            frames,
            address: address.clone(),
            node: None,
            time_left: None,
        }
    }

    /// Asks for a worker, which gets none of the `withheld` variables.
    pub fn open(self: &Arc<Link>, address: &Address, withheld: &[String]) -> Session {
        let session = self.new_session(address);
        session.send(&Message::Open(Opening {
            address: address.clone(),
            withheld: withheld.to_vec(),
        }));
        session
    }

    /// Asks the agent about its host. No job is queued.
    pub fn examine(
        self: &Arc<Link>,
        address: &Address,
        cancel: &CancelToken,
    ) -> Result<Examination, LinkError> {
        let mut session = self.new_session(address);
        session.send(&Message::Examine(address.clone()));

        match session.receive(cancel)? {
            (Message::Examined(examination), _) => Ok(examination),
            _ => Err(LinkError::OutOfTurn),
        }
    }
}

impl Session {
    pub fn send(&self, message: &Message) {
        self.send_with(message, &[]);
    }

    pub fn send_with(&self, message: &Message, payload: &[u8]) {
        self.link.outbox.send(self.number, message, payload);
    }

    /// The next message and its payload, if one comes within a moment.
    pub fn poll(&mut self) -> Result<Option<(Message, Vec<u8>)>, LinkError> {
        let frame = match self.frames.recv_timeout(TICK) {
            Ok(frame) => frame,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => return Err(self.link.why_lost()),
        };

        match frame.message {
            Message::Opened { node } => self.node = Some(node),
            Message::TimeLeft(seconds) => {
                self.time_left = Some((Instant::now(), Duration::from_secs(seconds)));
            }
            Message::Closed(reason) | Message::Failed(reason) => {
                return Err(LinkError::Lost(reason));
            }
            message => return Ok(Some((message, frame.payload))),
        }
        Ok(None)
    }

    pub fn receive(&mut self, cancel: &CancelToken) -> Result<(Message, Vec<u8>), LinkError> {
        loop {
            cancel.check()?;
            if let Some(received) = self.poll()? {
                return Ok(received);
            }
        }
    }

    /// Waits for the worker, which under Slurm is the time in the queue.
    pub fn wait_until_open(&mut self, cancel: &CancelToken) -> Result<(), LinkError> {
        while self.node.is_none() {
            cancel.check()?;
            self.poll()?;
        }
        Ok(())
    }

    /// Whether Slurm's limit is so near that cleanup must start now.
    pub fn is_out_of_time(&self) -> bool {
        self.time_left.is_some_and(|(told, left)| {
            let for_cleanup = (left / 10).clamp(Duration::from_secs(15), Duration::from_secs(60));
            told.elapsed() + for_cleanup >= left
        })
    }

    /// Whether further work would have nearly as much time here as in a new job.
    pub fn is_as_good_as_new(&self) -> bool {
        self.time_left
            .is_none_or(|(told, left)| told.elapsed() < left / 10)
    }

    /// Has the worker take a mirror, and compare it with `content`. `None` if the mirror is not as
    /// `start` requires.
    pub fn enter(
        &mut self,
        mirror: &MirrorName,
        start: Start,
        token: u64,
        content: Option<&Content>,
        events: &Events,
        cancel: &CancelToken,
    ) -> Result<Option<Entered>, LinkError> {
        let buckets = content.map(|content| content::buckets(content.listed()));
        self.send(&Message::Enter {
            mirror: mirror.clone(),
            start,
            token,
            buckets: buckets.unwrap_or_default(),
        });

        let (top, differing, files) = loop {
            match self.receive(cancel)? {
                (
                    Message::Entered {
                        top,
                        differing,
                        files,
                    },
                    _,
                ) => break (top, differing, files),
                (Message::Missing, _) => return Ok(None),
                (Message::Event(event), payload) => events.send(event.into_event(payload)?),
                _ => return Err(LinkError::OutOfTurn),
            }
        };

        let files = BTreeMap::from_iter(files.into_iter().map(|file| (file.path.clone(), file)));
        let is_wanted = |path: &RelPath| content.is_some_and(|content| content.has(path));
        Ok(Some(Entered {
            top,
            removed: files
                .keys()
                .filter(|path| !is_wanted(path))
                .cloned()
                .collect(),
            differing: differing.into_iter().collect(),
            files,
        }))
    }

    /// Makes the mirror hold the `content` that it was entered with.
    pub fn update(
        &self,
        entered: &Entered,
        content: &Content,
        events: &Events,
        cancel: &CancelToken,
    ) -> Result<(), LinkError> {
        let changed = content.filtered(|file| {
            entered.differing.contains(&content::bucket_of(&file.path))
                && entered.files.get(&file.path) != Some(file)
        });
        self.change(entered.removed.clone(), &changed, events, cancel)
    }

    /// Writes files into the mirror, whatever it holds.
    pub fn add(
        &self,
        added: &Content,
        events: &Events,
        cancel: &CancelToken,
    ) -> Result<(), LinkError> {
        if added.is_empty() {
            return Ok(());
        }
        self.change(Vec::new(), added, events, cancel)
    }

    fn change(
        &self,
        removed: Vec<RelPath>,
        written: &Content,
        events: &Events,
        cancel: &CancelToken,
    ) -> Result<(), LinkError> {
        let paths = Vec::from_iter(written.listed().map(|file| file.path.clone()));
        tracing::debug!(
            "sending {} files, and removing {}",
            paths.len(),
            removed.len()
        );
        self.send(&Message::Changes {
            removed,
            written: paths,
        });

        let total = written.bytes();
        let what = format!("sending files to {}", self.address.name);
        let meter = meter(what, total, events, cancel);
        transfer::send_files(written, &meter, |message, payload| {
            self.send_with(message, payload);
            !self.link.outbox.is_closed()
        })?;
        Ok(())
    }

    /// Copies files of the mirror into `folder`. With `None` those are all, and they keep their times.
    /// Returns their kinds, which this file system may not keep.
    pub fn fetch(
        &mut self,
        wanted: Option<&[&Listed]>,
        folder: &Path,
        events: &Events,
        cancel: &CancelToken,
    ) -> Result<Vec<(RelPath, FileKind)>, LinkError> {
        let paths = wanted.map(|files| files.iter().map(|file| file.path.clone()).collect());
        self.send(&Message::Fetch(paths));

        let total = wanted.into_iter().flatten().map(|file| file.size).sum();
        let what = format!("fetching files from {}", self.address.name);
        let meter = meter(what, total, events, cancel);

        let mut writer = FileWriter::new(folder);
        let mut kinds = Vec::new();
        loop {
            let (message, payload) = self.receive(cancel)?;
            if let Message::File { path, kind, .. } = &message {
                kinds.push((path.clone(), *kind));
            }

            match writer.take(message, &payload)? {
                Some(bytes) => meter.advance(bytes)?,
                None => return Ok(kinds),
            }
        }
    }
}

fn meter<'a>(what: String, total: u64, events: &'a Events, cancel: &'a CancelToken) -> Meter<'a> {
    Meter::new(cancel, move |done| {
        let what = what.clone();
        let total = total.max(done);
        events.send(Event::Progress { what, done, total });
    })
}

impl Drop for Session {
    fn drop(&mut self) {
        self.send(&Message::Close);
    }
}
