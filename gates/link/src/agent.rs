//! The agent: it starts a worker for each session, directly or through srun, and passes messages on.
//!
//! It is a process of its own even on the client's machine, so that it outlives a client that is killed,
//! and takes that client's jobs out of the queue.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use gates_config::VISIBLE_DEVICES;
use gates_config::plan::HOST_VARIABLE;
use gates_host::env::Env;
use gates_host::process::{Command, Guardian, Owner, Peer, PeerPipes, this_program};
use gates_host::threads::{self, Task};
use gates_host::{Signal, lock, signals};
use tracing::debug;

use crate::address::Address;
use crate::channel::{self, End, Frame, Outbox, READ_BUFFER_BYTES};
use crate::complaints::Complaints;
use crate::launch::{self, LaunchError};
use crate::message::{Examination, Message, Opening};
use crate::slurm::{self, SlurmJob};
use crate::worker::WORKER_COMMAND;

/// The hidden argument that makes the binary an agent.
pub const AGENT_COMMAND: &str = "__agent";

/// For srun, once its job has stopped printing.
const WAIT_FOR_THE_END: Duration = Duration::from_secs(30);
/// Each cleanup step has a time limit of its own.
const WAIT_FOR_THE_CLEANUP: Duration = Duration::from_secs(3600);

struct Agent {
    env: Env,
    silence: Duration,
    to_client: Outbox,
    sessions: Mutex<BTreeMap<u32, Arc<Tended>>>,
    has_cancelled_abandoned: Once,
}

/// A session, as the agent sees it.
#[derive(Default)]
struct Tended {
    to_worker: Outbox,
    /// The program that is to become the worker, until it has.
    starting: Mutex<Option<Arc<Peer>>>,
}

impl Tended {
    /// A worker cancels its run when its input ends. srun must not be ended in its place, since it would
    /// kill the worker before the cleanup.
    fn close(&self) {
        self.to_worker.close();
        if let Some(peer) = &*lock(&self.starting) {
            peer.terminate();
        }
    }
}

/// The `main` of the agent's process. `silence` is its argument.
pub fn act_as_agent(silence: Option<&str>) -> io::Result<()> {
    Guardian::close_inherited_files();

    let agent = Arc::new(Agent {
        env: Env::inherited(),
        silence: launch::longest_silence(silence),
        to_client: Outbox::default(),
        sessions: Mutex::default(),
        has_cancelled_abandoned: Once::new(),
    });

    let signalled = agent.clone();
    signals::set_handler(move |signal| {
        if let Signal::Cancel(_) = signal {
            signalled.close_all();
        }
    })?;

    let (input, output) = launch::greet()?;
    let _program = launch::hold_own_program(&agent.env);
    agent.to_client.drain_into(output)?;

    let mut tasks = Vec::new();
    let end = channel::receive_all(input, agent.silence, |frame| {
        tasks.extend(agent.handle(frame))
    });
    debug!("the client has gone: {end}");

    agent.to_client.close();
    agent.close_all();
    tasks.into_iter().for_each(Task::join);
    Ok(())
}

impl Agent {
    fn close_all(&self) {
        for session in lock(&self.sessions).values() {
            session.close();
        }
    }

    /// Returns the thread of a new session.
    fn handle(self: &Arc<Agent>, frame: Frame) -> Option<Task<()>> {
        let number = frame.session;
        let known = lock(&self.sessions).get(&number).cloned();

        match (frame.message, known) {
            (Message::Open(opening), _) => return self.open(number, opening),
            (Message::Examine(address), _) => {
                let examined = Message::Examined(self.examine(&address));
                self.to_client.send(number, &examined, &[]);
            }
            (Message::Close, Some(session)) => session.close(),
            (message, Some(session)) => session.to_worker.send(number, &message, &frame.payload),
            (_, None) => {}
        }
        None
    }

    fn examine(&self, address: &Address) -> Examination {
        let arguments = address.slurm.as_ref();
        Examination {
            node: gates_host::host_name(),
            gpus: gates_toolchain::describe_gpus(&self.env, ".".as_ref(), &Owner::standalone()),
            refusal: arguments.and_then(|arguments| slurm::refusal(arguments, &self.env)),
        }
    }

    fn open(self: &Arc<Agent>, number: u32, opening: Opening) -> Option<Task<()>> {
        let session = Arc::new(Tended::default());
        lock(&self.sessions).insert(number, session.clone());

        let agent = self.clone();
        let tending = threads::spawn(move || {
            let reason = agent.tend(number, &session, &opening);
            session.to_worker.close();
            agent.say_closed(number, reason.unwrap_or_else(|error| error.to_string()));
        });
        tending
            .map_err(|error| self.say_closed(number, error.to_string()))
            .ok()
    }

    fn say_closed(&self, number: u32, reason: String) {
        lock(&self.sessions).remove(&number);
        self.to_client.send(number, &Message::Closed(reason), &[]);
    }

    /// A session's whole life. Returns why that has ended.
    fn tend(&self, number: u32, session: &Tended, opening: &Opening) -> io::Result<String> {
        let address = &opening.address;
        let arguments = launch::arguments(WORKER_COMMAND, self.silence);
        let mut variables = vec![(HOST_VARIABLE, address.name.clone())];

        let Some(for_srun) = &address.slurm else {
            let mut worker = Command::new(this_program()?, ".".as_ref(), &self.env).args(arguments);
            for (name, value) in variables {
                worker.env.set(name, value);
            }
            return Ok(self.relay(number, session, &worker, "", || {})?.reason);
        };

        variables.extend(address.home.clone().map(|home| ("GATES_HOME", home)));

        // Without cgroups nothing else keeps such a job from the GPUs of others.
        if !address.has_gpus {
            variables.push((VISIBLE_DEVICES, "-1".to_owned()));
        }
        let script = launch::script(&arguments, &variables)?;

        let mut env = self.env.clone();
        for name in &opening.withheld {
            env.remove(name);
        }

        self.has_cancelled_abandoned.call_once(|| {
            if let Err(error) = SlurmJob::cancel_abandoned(&env) {
                debug!("the jobs of killed agents may remain: {error}");
            }
        });

        let job = SlurmJob::new(&env)?;
        let relayed = job.srun(for_srun, &env).and_then(|srun| {
            self.relay(number, session, &srun, &script, || {
                if let Some(seconds) = job.seconds_left() {
                    self.to_client
                        .send(number, &Message::TimeLeft(seconds), &[]);
                }
            })
        });

        job.end(relayed.as_ref().is_ok_and(|relayed| !relayed.is_orderly));
        Ok(relayed?.reason)
    }

    /// Starts `command`, and passes messages on until it has ended. `on_start` runs beside that.
    fn relay(
        &self,
        number: u32,
        session: &Tended,
        command: &Command,
        script: &str,
        on_start: impl FnOnce() + Send,
    ) -> io::Result<Relayed> {
        let (
            peer,
            PeerPipes {
                mut input,
                output,
                errors,
            },
        ) = Peer::start(command)?;
        let peer = Arc::new(peer);
        *lock(&session.starting) = Some(peer.clone());
        if session.to_worker.is_closed() {
            session.close();
        }

        let complaints = Complaints::collect(errors, |_| {})?;
        if let Err(error) = input.write_all(script.as_bytes()) {
            debug!("srun takes no script, and will say why: {error}");
        }

        let mut output = BufReader::with_capacity(READ_BUFFER_BYTES, output);
        let greeted = launch::wait_for_greeting(&mut input, &mut output, |_, _| {});
        *lock(&session.starting) = None;

        if greeted.is_ok() {
            session.to_worker.drain_into(input)?;
            let end = std::thread::scope(|threads| {
                threads.spawn(on_start);
                channel::receive_all(output, self.silence, |frame| {
                    self.to_client.send(number, &frame.message, &frame.payload);
                })
            });

            // A worker that is closed sends no heartbeat while it cleans up.
            if matches!(end, End::Silent(_)) && !session.to_worker.is_closed() {
                peer.terminate();
                return Ok(Relayed {
                    reason: end.to_string(),
                    is_orderly: false,
                });
            }
        } else {
            drop(input);
        }

        // srun exits with 0 when its node dies, so only an end that was asked for is orderly.
        let was_closed = session.to_worker.is_closed();
        session.to_worker.close();
        let limit = if was_closed {
            WAIT_FOR_THE_CLEANUP
        } else {
            WAIT_FOR_THE_END
        };
        let exit = peer.wait(limit);
        peer.terminate();

        Ok(Relayed {
            is_orderly: greeted.is_ok() && was_closed && exit.is_some_and(|exit| exit.success()),
            reason: match (greeted, exit) {
                (Ok(()), Some(exit)) => complaints.or(format!("xtask has ended there ({exit})")),
                (Ok(()) | Err(LaunchError::Ended), _) => complaints.or(LaunchError::Ended),
                (Err(error), _) => error.to_string(),
            },
        })
    }
}

struct Relayed {
    reason: String,
    is_orderly: bool,
}
