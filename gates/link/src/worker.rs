//! The worker's end: it looks after the mirror by itself, and hands the orders to its caller.

use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use gates_config::plan::Label;
use gates_exec::events::Level;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::meter::Meter;
use gates_host::store::{Home, InUse};
use gates_host::threads::{self, Task};
use gates_host::{RelPath, files, lock};
use tracing::debug;

use crate::channel::{self, BACKLOG, Frame, Outbox};
use crate::content::{self, Content, Listed};
use crate::launch;
use crate::message::{Ending, Message, MirrorName, Start};
use crate::mirror::Mirror;
use crate::replies::{EventSender, Replies};
use crate::transfer::{self, COMPRESSION_LEVEL, FileWriter, PIECE_BYTES};
use crate::translation::{Translation, translate_captures};

/// The hidden argument that makes the binary a worker.
pub const WORKER_COMMAND: &str = "__worker";

#[derive(Debug, thiserror::Error)]
#[error("an order has come before any checkout")]
struct NoMirror;

type OnStop = Arc<Mutex<Option<Box<dyn Fn() + Send>>>>;

pub struct Worker {
    pub env: Env,
    pub replies: Replies,
    /// Stops when the client says so, or has gone. The worker then takes no further order.
    pub cancel: CancelToken,
    on_stop: OnStop,
    frames: Receiver<Frame>,
    writing: Task<()>,
    mirror: Option<Mirror>,
    /// The mirror's files, if they have been listed since it was entered.
    listed: Option<Content>,
    _program: Option<InUse>,
}

impl Worker {
    /// Makes this process a worker, on its standard streams. `silence` is its argument.
    pub fn start(silence: Option<&str>) -> io::Result<Worker> {
        let env = Env::inherited();
        let (input, output) = launch::greet()?;
        let outbox = Outbox::default();
        let (sender, frames) = mpsc::sync_channel(BACKLOG);

        let worker = Worker {
            replies: Replies(outbox.clone()),
            cancel: CancelToken::default(),
            on_stop: OnStop::default(),
            frames,
            writing: outbox.drain_into(output)?,
            mirror: None,
            listed: None,
            _program: launch::hold_own_program(&env),
            env,
        };

        let cancel = worker.cancel.clone();
        let on_stop = worker.on_stop.clone();
        let stop = move || {
            cancel.cancel();
            if let Some(on_stop) = &*lock(&on_stop) {
                on_stop();
            }
        };

        let silence = launch::longest_silence(silence);
        threads::spawn(move || {
            let end = channel::receive_all(input, silence, |frame| match frame.message {
                Message::Stop => stop(),
                _ => drop(sender.send(frame)),
            });

            debug!("the client has gone: {end}");
            outbox.close();
            stop();
        })?;

        let node = worker.env.text("SLURMD_NODENAME").map(str::to_owned);
        let node = node.unwrap_or_else(gates_host::host_name);
        worker.replies.send(&Message::Opened { node }, &[]);
        Ok(worker)
    }

    /// Has `on_stop` called when `cancel` stops, or at once if it has.
    pub fn on_stop(&self, on_stop: impl Fn() + Send + 'static) {
        let mut slot = lock(&self.on_stop);
        let on_stop = slot.insert(Box::new(on_stop));
        if self.cancel.is_stopped() {
            on_stop();
        }
    }

    /// The next message that is not about files. `None` once the client has gone.
    pub fn next_order(&mut self) -> io::Result<Option<(Message, Vec<u8>)>> {
        while let Ok(frame) = self.frames.recv() {
            match frame.message {
                Message::Enter {
                    mirror,
                    start,
                    token,
                    buckets,
                } => self.enter(&mirror, start, token, &buckets)?,
                Message::Changes { removed, written } => self.change(&removed, written)?,
                Message::Fetch(paths) => self.send_files(paths)?,
                order => return Ok(Some((order, frame.payload))),
            }
        }
        Ok(None)
    }

    fn enter(
        &mut self,
        name: &MirrorName,
        start: Start,
        token: u64,
        buckets: &[u128],
    ) -> io::Result<()> {
        self.mirror = None;
        self.listed = None;
        let mut mirror = Mirror::take(&Home::locate(&self.env)?, name, &self.cancel, || {
            let host = gates_host::host_name();
            let message = format!("waiting for another run that holds the checkout on {host}");
            self.replies.notice(Level::Info, message);
        })?;

        if !mirror.begin(start, token)? {
            self.replies.send(&Message::Missing, &[]);
            return Ok(());
        }

        let mut differing = Vec::new();
        let mut files = Vec::new();
        if !buckets.is_empty() {
            let content = mirror.content(&self.cancel)?;
            mirror.forget_all_but(&content)?;

            let own = content::buckets(content.listed());
            differing.extend(
                (0..=u8::MAX).filter(|&it| Some(&own[it as usize]) != buckets.get(it as usize)),
            );

            let differs = |file: &&Listed| {
                differing
                    .binary_search(&content::bucket_of(&file.path))
                    .is_ok()
            };
            files.extend(content.listed().filter(differs).cloned());
            self.listed = Some(content);
        }

        let top = files::slashed(&mirror.top);
        self.mirror = Some(mirror);
        self.replies.send(
            &Message::Entered {
                top,
                differing,
                files,
            },
            &[],
        );
        Ok(())
    }

    fn change(&mut self, removed: &[RelPath], written: Vec<RelPath>) -> io::Result<()> {
        let mirror = self
            .mirror
            .as_mut()
            .ok_or_else(|| io::Error::other(NoMirror))?;
        mirror.prepare(removed, written.clone())?;

        let mut writer = FileWriter::new(&mirror.top);
        loop {
            let frame = self.frames.recv().map_err(io::Error::other)?;
            if writer.take(frame.message, &frame.payload)?.is_none() {
                break;
            }
        }

        if let Some(listed) = &mut self.listed {
            let new = Content::of(&mirror.top, &written, None, &self.cancel)?;
            listed.remove(removed.iter().chain(&written));
            listed.insert_below(&RelPath::default(), new);
        }
        mirror.adopt_indexes(&self.env)
    }

    fn send_files(&self, paths: Option<Vec<RelPath>>) -> io::Result<()> {
        let top = self.top()?;
        let content = match paths {
            Some(paths) => Content::of(top, &paths, None, &self.cancel)?,
            None => Content::of_folder(top, None, &self.cancel)?.with_times(),
        };

        let meter = Meter::new(&self.cancel, |_| {});
        transfer::send_files(&content, &meter, |message, payload| {
            self.replies.send(message, payload);
            true
        })
    }

    fn mirror(&self) -> io::Result<&Mirror> {
        self.mirror
            .as_ref()
            .ok_or_else(|| io::Error::other(NoMirror))
    }

    /// The top of the mirror that the client has entered.
    pub fn top(&self) -> io::Result<&Path> {
        Ok(&self.mirror()?.top)
    }

    /// The files that the client has sent, as they are now.
    pub fn sent_files(&self) -> io::Result<Content> {
        self.mirror()?.content(&self.cancel)
    }

    /// As `sent_files`, and quicker. Call it before any step runs.
    pub fn take_sent_files(&mut self) -> io::Result<Content> {
        self.listed.take().map_or_else(|| self.sent_files(), Ok)
    }

    /// For work that may last all day, and is no run.
    pub fn share_mirror(&mut self) {
        if let Some(mirror) = &mut self.mirror {
            mirror.unlock();
        }
    }

    fn translation(&self, clients_top: &str) -> Translation {
        let top = self.top().map_or(clients_top.to_owned(), files::slashed);
        Translation::new(top, clients_top.to_owned())
    }

    pub fn event_sender(&self, clients_top: &str) -> EventSender {
        EventSender::new(self.replies.clone(), self.translation(clients_top))
    }

    pub fn send_log(&self, label: &Label, mut log: impl Read, clients_top: &str) -> io::Result<()> {
        let mut translation = self.translation(clients_top);
        loop {
            let piece = transfer::next_piece(&mut log)?;
            let is_last = piece.len() < PIECE_BYTES;
            let compressed =
                zstd::bulk::compress(&translation.push(&piece, is_last), COMPRESSION_LEVEL)?;

            self.replies.send(&Message::Log(label.clone()), &compressed);
            if is_last {
                return Ok(());
            }
        }
    }

    /// Sends the last word on an order.
    pub fn finish(&self, mut ending: Ending, clients_top: &str) {
        let Translation { from, to, .. } = self.translation(clients_top);
        ending.captures = translate_captures(&ending.captures, &from, &to);
        self.replies.send(&Message::Finished(Box::new(ending)), &[]);
    }

    /// Tells the client of an error, and sends what is left to send.
    pub fn end(self, result: io::Result<()>) {
        if let Err(error) = result {
            self.replies.send(&Message::Failed(error.to_string()), &[]);
        }

        // If the client has gone, the writer may wait for ever.
        if !self.replies.0.is_closed() {
            self.replies.0.close();
            self.writing.join();
        }
    }
}
