//! `xtask gate --watch`. Each run has an engine of its own, since a cancelled one starts no more.

mod inputs;
mod rewrites;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use gates_config::plan::Plan;
use gates_engine::{CancelReason, Engine};
use gates_exec::events::Level;
use gates_host::files;
use gates_host::process::Guardian;
use gates_reuse::results::DeclaredFiles;

use self::inputs::{Inputs, When};
use self::rewrites::Rewrites;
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

enum Message {
    Touched(Vec<PathBuf>),
    RunEnded,
    Signal(CancelReason),
}

/// Says that a run has ended, also by a panic.
struct EndGuard(Sender<Message>);

impl Drop for EndGuard {
    fn drop(&mut self) {
        let _ = self.0.send(Message::RunEnded);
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
    stopped_by: Option<CancelReason>,
}

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    // Later mistakes are shown and waited out. Without a config, any folder would be watched, however large.
    if !project.has_config() {
        project.config()?;
    }

    let (sender, messages) = mpsc::channel();
    let touched = sender.clone();
    let start = files::canonical(global.start_dir())?;
    let reports = args
        .junit
        .iter()
        .chain(&args.trace)
        .map(|file| files::normalize(&start.join(file)))
        .collect();
    let inputs = Inputs::watch(project, reports, move |paths| {
        drop(touched.send(Message::Touched(paths)))
    })?;
    let rewrites = Rewrites::default();
    let mut watch = Watch {
        global,
        args,
        project,
        inputs,
        rewrites,
        sender,
        messages,
        is_running: false,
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
            drop(sender.send(Message::Signal(reason)))
        })?;
        Ok(engine)
    }

    /// Returns the inputs that have changed meanwhile.
    fn run_once(&mut self, engine: &Engine) -> Result<BTreeSet<PathBuf>, Error> {
        let global = self.global;
        let args = self.args;
        let sender = self.sender.clone();
        let run = move || {
            let _ended = EndGuard(sender);
            let result = Project::locate(global, engine)
                .and_then(|project| gate::run(global, &project, args));
            if let (Err(error), None) = (result, engine.cancelled_by()) {
                report::error(&error, global);
            }
        };

        self.is_running = true;
        let (mut changed, rewritten) = std::thread::scope(|threads| {
            gates_host::thread().spawn_scoped(threads, run)?;
            self.follow_run(engine)
                .inspect_err(|_| engine.cancel(CancelReason::Request))
        })?;
        self.rewrites.end_run(engine.cancelled_by().is_none());
        self.inputs.learn_from_history()?;
        changed.extend(self.new_sources());
        if !rewritten.is_empty() {
            let names = self.names(&rewritten);
            let message = format!(
                "{names} changed during each of the last runs, and is taken for their output. If a gate writes it, \
                 list it in `outputs`; if you did, this result is out of date until you save again"
            );
            report::notice(global, Level::Warning, &message);
        }
        Ok(changed)
    }

    /// Returns the inputs that have cancelled it, and those that it seems to have written itself.
    fn follow_run(
        &mut self,
        engine: &Engine,
    ) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>), Error> {
        let mut changed = BTreeSet::new();
        let mut rewritten = BTreeSet::new();
        while self.is_running {
            let touched = self.next_batch(None);
            let paths = self.inputs.changed(&touched, When::DuringRun)?;
            for path in self.without_outputs(paths) {
                if self.rewrites.may_be_the_users(&path) {
                    engine.cancel(CancelReason::Request);
                    changed.insert(path);
                } else {
                    rewritten.insert(path);
                }
            }
        }

        Ok((changed, rewritten))
    }

    /// Of the files that have appeared during the run, those that are surely no outputs. It names the others.
    fn new_sources(&mut self) -> Vec<PathBuf> {
        let appeared = self.inputs.take_appeared();
        let declared = if appeared.is_empty() {
            None
        } else {
            self.declared_files()
        };

        let mut sources = Vec::new();
        let mut others = BTreeSet::new();
        for path in appeared {
            let name = files::shown(&path, &self.project.root);
            if declared
                .as_ref()
                .is_some_and(|declared| declared.is_output(&name))
            {
                continue;
            }

            if self.inputs.is_tracked(&name)
                || declared
                    .as_ref()
                    .is_some_and(|declared| declared.is_source(&name))
            {
                sources.push(path);
            } else {
                others.insert(path);
            }
        }

        if !others.is_empty() {
            let names = self.names(&others);
            let message = format!(
                "{names} appeared during the run, and is taken for its output; if it is yours, save it again"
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
        let request = self.args.select.request(&config);
        Some(DeclaredFiles::of(
            &Plan::draft(config, facts, &self.project.env, &request).ok()?,
        ))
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
            let touched = self.next_batch(if changed.is_empty() {
                None
            } else {
                Some(PAUSE_AFTER_A_SAVE)
            });
            if self.stopped_by.is_some() {
                return Ok(());
            }

            let saved = self.inputs.changed(&touched, When::BetweenRuns)?;
            if !saved.is_empty() {
                self.rewrites.note_saved_between_runs(&saved);
                changed.extend(saved);
                is_burst |= changed.len() > 1;
                last_change = Instant::now();
            }
        }

        report::notice(
            self.global,
            Level::Info,
            &format!("{} changed, so the gates run again", self.names(&changed)),
        );
        Ok(())
    }

    /// Waits for a message, for at most `limit`, and then for a pause. Returns the paths that were touched.
    fn next_batch(&mut self, limit: Option<Duration>) -> BTreeSet<PathBuf> {
        let mut touched = BTreeSet::new();
        let mut next = match limit {
            Some(limit) => self.messages.recv_timeout(limit).ok(),
            None => self.messages.recv().ok(),
        };

        let mut started = Instant::now();
        while let Some(message) = next {
            match message {
                Message::Touched(paths) => touched.extend(paths),
                // Its last writes may still be on their way, and must not pass for the user's.
                Message::RunEnded => (self.is_running, started) = (false, Instant::now()),
                Message::Signal(reason) => self.stopped_by = self.stopped_by.or(Some(reason)),
            }

            if started.elapsed() > LONGEST_BATCH {
                break;
            }

            next = self.messages.recv_timeout(PAUSE_AFTER_A_SAVE).ok();
        }
        touched
    }

    fn names(&self, paths: &BTreeSet<PathBuf>) -> String {
        let first = paths
            .first()
            .map(|path| files::shown(path, &self.project.root))
            .unwrap_or_default();
        if paths.len() > 1 {
            format!("{first} and {} more", paths.len() - 1)
        } else {
            first
        }
    }
}
