//! `--watch`. Each run has an engine of its own, since a cancelled one starts no more.

mod inputs;
mod rest;
mod rewrites;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use gates_config::plan::Plan;
use gates_engine::{CancelReason, Engine};
use gates_exec::events::Level;
use gates_host::process::Guardian;
use gates_host::{files, threads};
use gates_reuse::results::DeclaredFiles;

use self::inputs::{Inputs, When};
use self::rest::Rest;
use self::rewrites::{Moment, Rewrites};
use super::gate;
use crate::cli::{GateArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::{report, signals};

/// One save is several events. They are looked at after a pause this long.
const PAUSE_AFTER_A_SAVE: Duration = Duration::from_millis(20);
/// After a second change, more are likely, as in "save all" or a checkout.
const PAUSE_AFTER_A_BURST: Duration = Duration::from_millis(200);
/// Events that never pause, such as a build's, must not hide a save among them.
const LONGEST_BATCH: Duration = Duration::from_millis(300);
/// A run that has written nothing for this long is waiting, and not just thinking.
const LONG_REST: Duration = Duration::from_millis(700);

/// The paths of events that came close together.
#[derive(Clone)]
struct Batch {
    touched: BTreeSet<PathBuf>,
    /// When the first came.
    heard: Instant,
}

enum Message {
    Touched(Vec<PathBuf>, Instant),
    RunEnded,
    Signal(CancelReason),
}

fn send(sender: &Sender<Message>, message: Message) {
    // Once the watch has ended, nobody listens.
    let _ = sender.send(message);
}

/// The inputs that changed while a run was under way.
#[derive(Default)]
struct ChangesDuringRun {
    /// Each of these has cancelled the run.
    by_the_user: BTreeSet<PathBuf>,
    /// The run seems to have written these itself.
    by_the_run: BTreeSet<PathBuf>,
    /// When to name those, if the run is still under way.
    warning_due: Option<Instant>,
    /// The batches since which the run has been at rest, though not for long yet.
    at_rest: Vec<Batch>,
}

/// Sends `RunEnded` when a run ends, also by a panic.
struct EndGuard(Sender<Message>);

impl Drop for EndGuard {
    fn drop(&mut self) {
        send(&self.0, Message::RunEnded);
    }
}

struct Watch<'a> {
    global: &'a Global,
    args: &'a GateArgs,
    project: &'a Project<'a>,
    inputs: Inputs<'a>,
    rewrites: Rewrites,
    sender: Sender<Message>,
    messages: Receiver<Message>,
    is_running: bool,
    sees_every_program: bool,
    stopped_by: Option<CancelReason>,
}

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    // Without a config, any folder would be watched, however large, so that is an error at once.
    // Other mistakes are shown, and the watch goes on.
    if !project.has_config() {
        project.config()?;
    }

    let start = files::canonical(global.start_dir())?;
    let reports = args
        .junit
        .iter()
        .chain(&args.trace)
        .map(|file| files::normalize(&start.join(file)))
        .collect();

    let (sender, messages) = mpsc::channel();
    let touched = sender.clone();
    let inputs = Inputs::watch(project, reports, move |paths| {
        send(&touched, Message::Touched(paths, Instant::now()))
    })?;

    let mut watch = Watch {
        global,
        args,
        project,
        inputs,
        rewrites: Rewrites::default(),
        sender,
        messages,
        is_running: false,
        sees_every_program: false,
        stopped_by: None,
    };

    let mut engine = watch.new_engine()?;
    watch.stopped_by = project.engine.cancelled_by();
    loop {
        if let Some(reason) = watch.stopped_by {
            return Ok(reason.exit_code());
        }

        let changed = watch.run_once(&engine)?;
        if watch.stopped_by.is_none() {
            engine = watch.new_engine()?;
            watch.wait_for_next_run(changed)?;
        }
    }
}

impl Watch<'_> {
    fn new_engine(&self) -> Result<Arc<Engine>, Error> {
        let engine = Arc::new(Engine::new(Guardian::this_program()?));
        let sender = self.sender.clone();
        signals::forward_to(&engine, move |reason| {
            send(&sender, Message::Signal(reason))
        })?;
        Ok(engine)
    }

    /// Runs the gates. Returns the inputs that have changed meanwhile.
    fn run_once(&mut self, engine: &Engine) -> Result<BTreeSet<PathBuf>, Error> {
        let global = self.global;
        let args = self.args;
        let sender = self.sender.clone();

        self.is_running = true;
        self.sees_every_program = !self.has_containers();
        let changes = std::thread::scope(|scope| {
            threads::thread().spawn_scoped(scope, move || {
                let _ended = EndGuard(sender);
                run_gates(global, args, engine);
            })?;
            self.follow_run(engine)
                .inspect_err(|_| engine.cancel(CancelReason::Request))
        })?;
        self.rewrites.end_run(engine.cancelled_by().is_none());
        self.inputs.learn_from_history()?;

        if engine.cancelled_by().is_none()
            && changes.warning_due.is_some()
            && let Some(message) = self.warning_of_rewrites(&changes)
        {
            report::notice(global, Level::Warning, &message);
        }

        let mut changed = changes.by_the_user;
        changed.extend(self.new_sources());
        Ok(changed)
    }

    /// What is written in a container does not show in the host's counts.
    fn has_containers(&self) -> bool {
        self.project.config().is_ok_and(|config| {
            config
                .gate_ids()
                .any(|id| config.gate(id).container.is_some())
        })
    }

    /// Waits for the run to end, and cancels it if the user changes an input.
    fn follow_run(&mut self, engine: &Engine) -> Result<ChangesDuringRun, Error> {
        let started = Instant::now();
        let mut changes = ChangesDuringRun::default();
        let mut rest = Rest::default();

        while self.is_running {
            let batch = self.next_batch(Some(rest::BETWEEN_LOOKS));
            let count = engine.write_count(&self.project.root);
            rest.note(count.filter(|_| self.sees_every_program));

            let mut paths = self.inputs.changed(&batch.touched, When::DuringRun)?;
            paths.extend(self.new_files_at_rest(&batch, &rest, &mut changes)?);

            for path in self.without_outputs(paths) {
                let moment = Moment {
                    since_start: batch.heard.saturating_duration_since(started),
                    is_at_rest: self.was_written_at_rest(&path, batch.heard, &rest),
                };

                if self.rewrites.may_be_the_users(&path, moment) {
                    tracing::debug!("cancelling the run, since {} changed", path.display());
                    engine.cancel(CancelReason::Request);
                    changes.by_the_run.remove(&path);
                    changes.by_the_user.insert(path);
                } else if changes.by_the_run.insert(path) {
                    changes.warning_due = Some(Instant::now() + LONG_REST);
                }
            }

            // A server's run never comes to the warning at the end.
            let is_due = changes.warning_due.take_if(|due| *due < Instant::now());
            if is_due.is_some()
                && let Some(message) = self.warning_of_rewrites(&changes)
            {
                engine.events().warn(message);
            }
        }
        Ok(changes)
    }

    /// An empty or missing file took no write, as when `tool > file` has only just started. One
    /// that was moved into place was written before anybody heard of it.
    fn was_written_at_rest(&mut self, path: &Path, heard: Instant, rest: &Rest) -> bool {
        let Some(meta) = path.metadata().ok().filter(|meta| meta.len() > 0) else {
            return false;
        };

        let age = meta.modified().ok().and_then(|time| time.elapsed().ok());
        let Some(written) = Instant::now().checked_sub(age.unwrap_or(Duration::ZERO)) else {
            return false;
        };

        let since = written.min(heard);
        if self.rewrites.may_have_grown(path, meta.len()) {
            rest.has_lasted_since(since)
        } else {
            rest.rules_out_a_rewrite(since)
        }
    }

    /// Returns the new files that are the user's, since the run wrote nothing for a while after they
    /// appeared. A linker may create its output and only then write, so the rest must last.
    fn new_files_at_rest(
        &mut self,
        batch: &Batch,
        rest: &Rest,
        changes: &mut ChangesDuringRun,
    ) -> io::Result<Vec<PathBuf>> {
        if !batch.touched.is_empty() {
            changes.at_rest.push(batch.clone());
        }
        changes
            .at_rest
            .retain(|batch| rest.has_lasted_since(batch.heard));

        let settled = changes
            .at_rest
            .extract_if(.., |batch| batch.heard.elapsed() >= LONG_REST);
        let touched = settled.flat_map(|batch| batch.touched).collect();
        self.inputs.changed(&touched, When::Idle)
    }

    fn warning_of_rewrites(&self, changes: &ChangesDuringRun) -> Option<String> {
        let names = self.names(&changes.by_the_run)?;
        Some(format!(
            "{names} changed during each of the last runs, and is taken for their output. If a \
             gate writes it, list it in `outputs`; if you did, this result is out of date until \
             you save again"
        ))
    }

    /// The files that have appeared during the run and are surely no outputs. A warning names the
    /// files that may be either.
    fn new_sources(&mut self) -> Vec<PathBuf> {
        let appeared = self.inputs.take_appeared();
        if appeared.is_empty() {
            return Vec::new();
        }

        let declared = self.declared_files();
        let declared = declared.as_ref();
        let mut sources = Vec::new();
        let mut unknown = BTreeSet::new();
        for path in appeared {
            let name = files::shown(&path, &self.project.root);
            if declared.is_some_and(|files| files.is_output(&name)) {
                continue;
            }

            if self.inputs.is_tracked(&name) || declared.is_some_and(|files| files.is_source(&name))
            {
                sources.push(path);
            } else {
                unknown.insert(path);
            }
        }

        if let Some(names) = self.names(&unknown) {
            let message = format!(
                "{names} appeared during the run, and is taken for its output; if it is yours, \
                 save it again"
            );
            report::notice(self.global, Level::Warning, &message);
        }
        sources
    }

    fn without_outputs(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        if !paths.is_empty()
            && let Some(declared) = self.declared_files()
        {
            paths.retain(|path| !declared.is_output(&files::shown(path, &self.project.root)));
        }
        paths
    }

    /// `None` for a config with a mistake, which the run reports.
    fn declared_files(&self) -> Option<DeclaredFiles> {
        let config = self.project.config().ok()?;
        let facts = self.project.facts(&config).ok()?;
        let request = self.args.select.request();
        let plan = Plan::draft(config, facts, &self.project.env, &request).ok()?;

        Some(DeclaredFiles::of(&plan))
    }

    fn wait_for_next_run(&mut self, mut changed: BTreeSet<PathBuf>) -> Result<(), Error> {
        let mut is_burst = !changed.is_empty();
        if changed.is_empty() {
            report::notice(
                self.global,
                Level::Info,
                "watching for changes; Ctrl-C ends this",
            );
        }

        let mut last_change = Instant::now();
        while changed.is_empty() || (is_burst && last_change.elapsed() < PAUSE_AFTER_A_BURST) {
            let limit = if changed.is_empty() {
                None
            } else {
                Some(PAUSE_AFTER_A_SAVE)
            };
            let touched = self.next_batch(limit).touched;
            if self.stopped_by.is_some() {
                return Ok(());
            }

            let saved = self.inputs.changed(&touched, When::Idle)?;
            if !saved.is_empty() {
                self.rewrites.note_saved_between_runs(&saved);
                changed.extend(saved);
                is_burst |= changed.len() > 1;
                last_change = Instant::now();
            }
        }

        if let Some(names) = self.names(&changed) {
            let message = format!("{names} changed, so the gates run again");
            report::notice(self.global, Level::Info, &message);
        }
        Ok(())
    }

    /// Waits at most `limit` for a message, and then for a pause.
    fn next_batch(&mut self, limit: Option<Duration>) -> Batch {
        let mut touched = BTreeSet::new();
        let mut heard = None;
        let mut next = match limit {
            Some(limit) => self.messages.recv_timeout(limit).ok(),
            None => self.messages.recv().ok(),
        };

        let mut started = Instant::now();
        while let Some(message) = next {
            match message {
                Message::Touched(paths, at) => {
                    touched.extend(paths);
                    heard.get_or_insert(at);
                }
                Message::RunEnded => {
                    // The run's last writes may still be on their way, and are not the user's.
                    self.is_running = false;
                    started = Instant::now();
                }
                Message::Signal(reason) => self.stopped_by = self.stopped_by.or(Some(reason)),
            }

            if started.elapsed() > LONGEST_BATCH {
                break;
            }

            next = self.messages.recv_timeout(PAUSE_AFTER_A_SAVE).ok();
        }

        Batch {
            touched,
            heard: heard.unwrap_or(started),
        }
    }

    /// Names the first path, and counts the others. `None` if there are none.
    fn names(&self, paths: &BTreeSet<PathBuf>) -> Option<String> {
        let first = files::shown(paths.first()?, &self.project.root);
        match paths.len() - 1 {
            0 => Some(first),
            more => Some(format!("{first} and {more} more")),
        }
    }
}

fn run_gates(global: &Global, args: &GateArgs, engine: &Engine) {
    let result =
        Project::locate(global, engine).and_then(|project| gate::run(global, &project, args));

    // An error after a cancel is only its consequence.
    if let Err(error) = result
        && engine.cancelled_by().is_none()
    {
        report::error(&error, global);
    }
}
