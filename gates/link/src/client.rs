//! The client's end of the connection to an agent.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use gates_exec::events::{Event, Events};
use gates_host::cancel::{CancelToken, Stop, TICK};
use gates_host::env::Env;
use gates_host::process::{Command, Peer, PeerPipes, this_program};
use gates_host::store::Home;
use gates_host::{lock, threads};
use tracing::debug;

use crate::address::Address;
use crate::agent::AGENT_COMMAND;
use crate::channel::{self, BACKLOG, End, Frame, Outbox, READ_BUFFER_BYTES};
use crate::complaints::Complaints;
use crate::launch::{self, LaunchError};
use crate::message::Message;

const TIMEOUT_VARIABLE: &str = "GATES_LINK_TIMEOUT";
/// No terminal, and none of what a user's config may add for their shells. ssh also ends by itself
/// on a dead link, in case this process has been killed.
const SSH_OPTIONS: &str = "-T -x -o ClearAllForwardings=yes -o RemoteCommand=none \
                           -o ServerAliveInterval=20";
/// Before the process ends. An agent goes on without it.
const WAIT_FOR_THE_AGENT: Duration = Duration::from_secs(1);

/// A link outlasts a run, so that `--watch` and a push of several commits
/// ask for a second factor once.
static LINKS: Mutex<BTreeMap<Login, Arc<Link>>> = Mutex::new(BTreeMap::new());

/// Where an agent runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Login {
    ssh: Option<String>,
    /// Its `GATES_HOME`. `None` under Slurm, since the nodes' may not exist on the login node.
    home: Option<String>,
}

/// Why a host gives no answer.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("{0}")]
    Lost(String),
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error("it has answered out of turn; both hosts need the same xtask")]
    OutOfTurn,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One agent, through one connection.
pub struct Link {
    pub(crate) outbox: Outbox,
    peer: Peer,
    is_ssh: bool,
    next_session: AtomicU32,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_up: bool,
    /// Why the link is gone.
    lost: Option<String>,
    /// Those that the agent has not closed yet.
    sessions: BTreeMap<u32, SyncSender<Frame>>,
}

impl Link {
    /// The link for this address. A new one connects in the background, and tells `events` of that.
    pub fn to(address: &Address, env: &Env, events: &Events) -> io::Result<Arc<Link>> {
        let login = Login {
            ssh: address.ssh.clone(),
            home: match address.slurm {
                Some(_) => None,
                None => address.home.clone(),
            },
        };

        let mut links = lock(&LINKS);
        if let Some(link) = links.get(&login)
            && lock(&link.state).lost.is_none()
        {
            return Ok(link.clone());
        }

        let silence = launch::longest_silence(env.text(TIMEOUT_VARIABLE));
        let (peer, pipes) = Peer::start(&command_for(address, env, silence)?)?;
        let link = Arc::new(Link {
            outbox: Outbox::default(),
            peer,
            is_ssh: address.ssh.is_some(),
            next_session: AtomicU32::new(1),
            state: Mutex::default(),
            changed: Condvar::new(),
        });

        let own = link.clone();
        let name = address.name.clone();
        let events = events.clone();
        let home = login.home.clone();
        threads::spawn(move || {
            let reason = own.carry(pipes, silence, name, home, events);
            own.note_lost(reason.unwrap_or_else(|error| error.to_string()));
        })?;

        links.insert(login, link.clone());
        Ok(link)
    }

    /// The link's whole life. Returns why that has ended.
    fn carry(
        self: &Arc<Link>,
        pipes: PeerPipes,
        silence: Duration,
        name: String,
        home: Option<String>,
        events: Events,
    ) -> io::Result<String> {
        let PeerPipes {
            mut input,
            output,
            errors,
        } = pipes;

        // A login may print what to do for the second factor.
        let link = self.clone();
        let for_login = events.clone();
        let complaints = Complaints::collect(errors, move |line| {
            if !lock(&link.state).is_up {
                for_login.info(line);
            }
        })?;

        if self.is_ssh {
            let variables = Vec::from_iter(home.map(|home| ("GATES_HOME", home)));
            let script = launch::script(&launch::arguments(AGENT_COMMAND, silence), &variables)?;
            if let Err(error) = input.write_all(script.as_bytes()) {
                debug!("ssh takes no script, and will say why: {error}");
            }
        }

        let mut output = BufReader::with_capacity(READ_BUFFER_BYTES, output);
        let greeted = launch::wait_for_greeting(&mut input, &mut output, |done, total| {
            let what = format!("sending xtask to {name}");
            events.send(Event::Progress { what, done, total });
        });
        match greeted {
            Ok(()) => {}
            Err(error @ LaunchError::Ended) => return Ok(complaints.or(error)),
            Err(error) => return Ok(error.to_string()),
        }

        lock(&self.state).is_up = true;
        self.changed.notify_all();
        self.outbox.drain_into(input)?;

        Ok(
            match channel::receive_all(output, silence, |frame| self.deliver(frame)) {
                end @ End::Closed => complaints.or(end),
                end => end.to_string(),
            },
        )
    }

    fn deliver(&self, frame: Frame) {
        let number = frame.session;
        let is_last = matches!(frame.message, Message::Closed(_) | Message::Examined(_));

        let session = lock(&self.state).sessions.get(&number).cloned();
        if let Some(session) = session {
            // A session that has been dropped hears no more.
            let _ = session.send(frame);
        }

        if is_last {
            lock(&self.state).sessions.remove(&number);
            self.changed.notify_all();
        }
    }

    fn note_lost(&self, reason: String) {
        debug!("a link has ended: {reason}");
        let mut state = lock(&self.state);
        state.lost = Some(reason);
        state.sessions.clear();
        drop(state);

        self.changed.notify_all();
        self.outbox.close();
        if self.is_ssh {
            self.peer.terminate();
        }
    }

    /// A new session's number, and the frames that come for it.
    pub(crate) fn add_session(&self) -> (u32, Receiver<Frame>) {
        let number = self.next_session.fetch_add(1, Ordering::Relaxed);
        let (sender, frames) = mpsc::sync_channel(BACKLOG);

        let mut state = lock(&self.state);
        if state.lost.is_none() {
            state.sessions.insert(number, sender);
        }
        (number, frames)
    }

    pub(crate) fn why_lost(&self) -> LinkError {
        let reason = lock(&self.state).lost.clone();
        LinkError::Lost(reason.unwrap_or_else(|| End::Closed.to_string()))
    }

    /// Waits for the login, which may be waiting for the user.
    pub fn wait_until_up(&self, cancel: &CancelToken) -> Result<(), LinkError> {
        let is_connecting = |state: &State| !state.is_up && state.lost.is_none();
        while !self.wait_while(TICK, is_connecting) {
            if let Err(stop) = cancel.check() {
                self.peer.terminate();
                return Err(stop.into());
            }
        }

        if lock(&self.state).lost.is_some() {
            return Err(self.why_lost());
        }
        Ok(())
    }

    /// Waits until the workers of the dropped sessions have gone, and their jobs with them.
    pub fn wait_until_idle(&self, limit: Duration) {
        self.wait_while(limit, |state| !state.sessions.is_empty());
    }

    /// Says whether the condition has ended in time.
    fn wait_while(&self, limit: Duration, condition: impl Fn(&State) -> bool) -> bool {
        let waited = self
            .changed
            .wait_timeout_while(lock(&self.state), limit, |state| condition(state));
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

fn command_for(address: &Address, env: &Env, silence: Duration) -> io::Result<Command> {
    let here = Path::new(".");
    let Some(destination) = &address.ssh else {
        let agent = Command::new(this_program()?, here, env);
        let mut agent = agent.args(launch::arguments(AGENT_COMMAND, silence));

        // A job starts in another folder.
        if env.get("GATES_HOME").is_some() {
            agent.env.set("GATES_HOME", Home::locate(env)?.path());
        }
        return Ok(agent);
    };

    let mut ssh = Command::find("ssh", here, env)?;
    ssh.may_prompt = true;
    Ok(ssh
        .args(SSH_OPTIONS.split_whitespace())
        .args(["--", destination, "sh"]))
}

/// Ends every link. Call it before the process ends.
pub fn hang_up() {
    let links = std::mem::take(&mut *lock(&LINKS));
    for link in links.values() {
        link.outbox.close();

        // The agent there sees the end of its input either way, and need not be waited for.
        if link.is_ssh {
            link.peer.terminate();
        }
    }

    for link in links.values() {
        link.peer.wait(WAIT_FOR_THE_AGENT);
    }
}
