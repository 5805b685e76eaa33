//! Reports a worker's events as this run's, and keeps its logs here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use gates_config::plan::{Label, RemoteJob};
use gates_exec::events::{Event, Level, Outcome};
use gates_exec::step::LOG_HEADER;
use gates_host::files::{self, At};
use gates_host::lock;
use tracing::debug;

use crate::logs;
use crate::state::Run;

/// Those that hosts have given in this run. Each visit to a host would repeat them.
pub(super) type Warnings = Arc<Mutex<BTreeSet<String>>>;

pub(super) struct Relay<'a, 'visit> {
    run: &'a Run,
    site: usize,
    host: &'visit str,
    warnings: &'visit Warnings,
    /// By the labels that the worker has for them.
    jobs: &'visit HashMap<Label, &'a RemoteJob>,
    /// By the jobs' indices in the plan, as are the following.
    logs: BTreeMap<usize, LocalLog>,
    replaced_logs: BTreeSet<usize>,
    pub outcomes: BTreeMap<usize, Outcome>,
}

/// A log is written from the events, so that a lost host leaves one. The worker's own takes its place
/// at the end, since events are dropped when their reader stalls.
struct LocalLog {
    file: File,
    /// Where this visit's part starts.
    start: u64,
}

impl<'a, 'visit> Relay<'a, 'visit> {
    pub fn new(
        run: &'a Run,
        site: usize,
        host: &'visit str,
        warnings: &'visit Warnings,
        jobs: &'visit HashMap<Label, &'a RemoteJob>,
    ) -> Relay<'a, 'visit> {
        Relay {
            run,
            site,
            host,
            warnings,
            jobs,
            logs: BTreeMap::new(),
            replaced_logs: BTreeSet::new(),
            outcomes: BTreeMap::new(),
        }
    }

    pub fn event(&mut self, mut event: Event) {
        let mut job = None;
        if let Some(label) = event.label_mut() {
            job = self.jobs.get(label).copied();
            *label = match job {
                Some(job) => job.label.clone(),
                None => Arc::new(Label {
                    host: Some(self.host.to_owned()),
                    ..(**label).clone()
                }),
            };
        }

        match (&mut event, job) {
            (Event::RunStarted { .. } | Event::RunFinished { .. } | Event::RunAbandoned, _) => {
                return;
            }
            // This run reports the jobs that are skipped everywhere.
            (
                Event::GateFinished {
                    outcome: Outcome::Skipped,
                    ..
                },
                None,
            ) => return,
            (Event::Artifact { .. } | Event::Audit { .. }, Some(job)) if !job.is_main => return,
            (Event::GateFinished { outcome, .. }, Some(job)) => {
                self.outcomes.insert(job.index, *outcome);
            }
            (Event::StepStarted { command, .. }, Some(job)) => {
                self.write(job, format!("$ {command}\n").as_bytes());
            }
            (Event::Output { bytes, .. }, Some(job)) => self.write(job, bytes),
            (Event::Notice { level, message }, _) => {
                *message = format!("on {}: {message}", self.host);
                if *level == Level::Warning && !lock(self.warnings).insert(message.clone()) {
                    return;
                }
            }
            _ => {}
        }

        match event {
            Event::Output { .. } => self.run.events.send_output(event, &self.run.cancel),
            _ => self.run.events.send(event),
        }
    }

    /// Takes a compressed piece of the worker's own log.
    pub fn log(&mut self, label: &Label, piece: &[u8]) -> io::Result<()> {
        let Some(&job) = self.jobs.get(label) else {
            return Ok(());
        };

        if self.replaced_logs.insert(job.index)
            && let Some(log) = self.logs.get_mut(&job.index)
        {
            log.file.set_len(log.start)?;
            log.file.seek(SeekFrom::End(0))?;
        }

        self.write(job, &zstd::decode_all(piece)?);
        Ok(())
    }

    /// A log that cannot be written costs nothing else.
    fn write(&mut self, job: &RemoteJob, bytes: &[u8]) {
        if let Err(error) = self.log_of(job).and_then(|log| log.file.write_all(bytes)) {
            debug!("the log of {} is not whole: {error}", job.label);
        }
    }

    fn log_of(&mut self, job: &RemoteJob) -> io::Result<&mut LocalLog> {
        if !self.logs.contains_key(&job.index) {
            let path = logs::remote_file(&self.run.logs, job.index, self.site);
            files::create_parent(&path)?;

            let mut options = File::options();
            let options = options.write(true).create(true).truncate(false);
            let mut file = options.open(&path).at("write", &path)?;
            if file.seek(SeekFrom::End(0))? == 0 {
                writeln!(file, "{LOG_HEADER}{}", serde_json::to_string(&job.label)?)?;
            }

            let start = file.stream_position()?;
            self.logs.insert(job.index, LocalLog { file, start });
        }
        Ok(self
            .logs
            .get_mut(&job.index)
            .expect("it has just been put there"))
    }
}
