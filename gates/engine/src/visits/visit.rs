//! One visit, on a thread of its own: a worker, the files, the run there, and the artifacts.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gates_config::plan::{Label, RemoteJob};
use gates_exec::events::{Outcome, Work};
use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_link::{
    Address, Content, Ending, Link, LinkError, Listed, LostRun, Message, MirrorName, RunOrder,
    Session, Start,
};
use tracing::debug;

use super::pool::Pool;
use super::relay::{Relay, Warnings};
use crate::state::Run;

/// A longer wait for a worker is worth a word.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// Where a visit has left its files.
#[derive(Clone)]
pub(super) struct Stay {
    token: u64,
    node: String,
    /// Without the GPUs that the visit had.
    address: Address,
}

pub(super) struct Visit<'a> {
    pub run: &'a Run,
    /// The site's number.
    pub site: usize,
    pub jobs: Vec<&'a RemoteJob>,
    /// With `[setup]` and `[cleanup]`, by the labels that the worker has for them.
    pub labels: HashMap<Label, &'a RemoteJob>,
    pub link: Arc<Link>,
    pub host: Address,
    /// `host`, with the GPUs that these jobs want.
    pub address: Address,
    pub withheld: Vec<String>,
    pub warnings: Warnings,
    pub mirror: MirrorName,
    /// The folder here that the mirror stands for.
    pub top: PathBuf,
    /// What is being checked, and the artifacts of jobs that have run elsewhere.
    pub files: Result<(Arc<Content>, Content), String>,
    pub continues: Option<Stay>,
    /// The artifacts may have to be put in place again, so `Returned::fetched` must hold them all.
    pub keeps_copies: bool,
    /// Stops when the visit need not start any more.
    pub is_wanted: CancelToken,
}

pub(super) struct Returned<'a> {
    pub site: usize,
    pub jobs: Vec<&'a RemoteJob>,
    pub result: Result<Ending, LinkError>,
    /// What the reports have been told, by the jobs' indices in the plan.
    pub outcomes: BTreeMap<usize, Outcome>,
    pub stay: Option<Stay>,
    /// Holds the artifacts that differ from the files here.
    pub fetched: PathBuf,
    /// A worker that can take another visit.
    pub session: Option<Session>,
    pub is_out_of_time: bool,
    /// The run there has started, and its end was not heard of.
    pub may_have_left_cleanup: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the node {0} no longer has the files of the earlier gates")]
struct FilesGone(String);

impl Returned<'_> {
    /// The host, and under Slurm its node.
    pub fn place(&self, host: &str) -> String {
        match &self.stay {
            Some(stay) if stay.address.slurm.is_some() => format!("{host} (node {})", stay.node),
            _ => host.to_owned(),
        }
    }
}

impl<'a> Visit<'a> {
    pub fn run(self, order: RunOrder, pool: &Pool) -> Returned<'a> {
        let mut returned = Returned {
            site: self.site,
            jobs: self.jobs.clone(),
            result: Ok(Ending::default()),
            outcomes: BTreeMap::new(),
            stay: None,
            fetched: self.run.scratch.unused_path(".fetched"),
            session: None,
            is_out_of_time: false,
            may_have_left_cleanup: false,
        };

        // The run's loop waits for one message from each visit, whatever happens.
        let caught = crate::cause::catch_bug(|| Ok(self.go(order, pool, &mut returned)));
        returned.result = caught.unwrap_or_else(|bug| Err(io::Error::other(bug).into()));
        returned
    }

    fn go(
        &self,
        order: RunOrder,
        pool: &Pool,
        returned: &mut Returned,
    ) -> Result<Ending, LinkError> {
        let token = gates_host::random();
        let (mut session, top) = self.prepare(pool, token)?;
        let node = session.node.clone().unwrap_or_default();
        returned.stay = Some(Stay {
            token,
            node: node.clone(),
            address: self.host.clone(),
        });

        let note = LostRun {
            address: self.host.clone(),
            node,
            withheld: self.withheld.clone(),
            root: files::slashed(&files::normalize(&order.project.under(top.as_ref()))),
        };
        session.send(&Message::Run(Box::new(order)));

        let mut relay = Relay::new(
            self.run,
            self.site,
            &self.host.name,
            &self.warnings,
            &self.labels,
        );
        let result = self.follow(&mut session, &mut relay, &mut returned.is_out_of_time);
        returned.outcomes = relay.outcomes;
        returned.may_have_left_cleanup = result.is_err();
        self.keep_note(&note, &result);

        let ending = result?;
        if ending.trouble.is_some() {
            return Ok(ending);
        }

        self.fetch_artifacts(&mut session, &ending, &returned.fetched)?;
        if !returned.is_out_of_time {
            returned.session = Some(session);
        }
        Ok(ending)
    }

    /// Returns a worker whose mirror holds the files, and the mirror's place.
    fn prepare(&self, pool: &Pool, token: u64) -> Result<(Session, String), LinkError> {
        let Run { events, cancel, .. } = self.run;
        let (checked, added) = self.files.as_ref().map_err(|error| {
            pool.remove_waiter(&self.address);
            io::Error::other(error.clone())
        })?;
        let mut session = self.wait_for_worker(pool)?;

        let (start, mut content) = match &self.continues {
            Some(stay) => (Start::After(stay.token), None),
            None => (Start::AsItIs, Some(checked.clone())),
        };
        let mut entered = session.enter(
            &self.mirror,
            start,
            token,
            content.as_deref(),
            events,
            cancel,
        )?;

        if let (None, Some(stay)) = (&entered, &self.continues) {
            // Its GPUs must not be held while another job waits in the queue.
            drop(session);
            content = Some(Arc::new(self.fetch_mirror(stay)?));

            pool.add_waiter(&self.address);
            session = self.wait_for_worker(pool)?;
            entered = session.enter(
                &self.mirror,
                Start::Empty,
                token,
                content.as_deref(),
                events,
                cancel,
            )?;
        }
        let entered = entered.ok_or(LinkError::OutOfTurn)?;

        events.span(Some(&self.jobs[0].label), Work::Transfer, || {
            if let Some(content) = &content {
                session.update(&entered, content, events, cancel)?;
            }
            session.add(added, events, cancel)
        })?;
        Ok((session, entered.top))
    }

    fn wait_for_worker(&self, pool: &Pool) -> Result<Session, LinkError> {
        let label = &self.jobs[0].label;
        let session = self
            .run
            .events
            .span(Some(label), Work::Queue, || self.first_worker(pool));
        pool.remove_waiter(&self.address);
        session
    }

    /// A new one, or one that another visit has finished with.
    fn first_worker(&self, pool: &Pool) -> Result<Session, LinkError> {
        if let Some(idle) = pool.take(&self.address) {
            return Ok(idle);
        }

        let label = &self.jobs[0].label;
        let started = Instant::now();
        let mut is_announced = false;
        let mut session = self.link.open(&self.address, &self.withheld);

        while session.node.is_none() {
            self.is_wanted.check()?;
            match pool.take(&self.address) {
                Some(idle) => session = idle,
                None => drop(session.poll()?),
            }

            if !is_announced && self.address.slurm.is_some() && started.elapsed() >= SHORT_WAIT {
                self.run
                    .events
                    .info(format!("{label} waits in Slurm's queue"));
                is_announced = true;
            }
        }

        if is_announced {
            let seconds = started.elapsed().as_secs();
            let node = session.node.as_deref().unwrap_or_default();
            self.run.events.info(format!(
                "{label} starts on {node}, after {seconds} s in the queue"
            ));
        }
        Ok(session)
    }

    /// For nodes that share no files: copies all that an earlier visit has left, by way of this machine.
    fn fetch_mirror(&self, stay: &Stay) -> Result<Content, LinkError> {
        let Run { events, cancel, .. } = self.run;
        let label = &self.jobs[0].label;
        let node = &stay.node;
        events.info(format!(
            "{label} gets the build from {node}, whose files its own node does not see"
        ));

        let mut courier = self
            .link
            .open(&stay.address.clone().on_node(node), &self.withheld);
        let start = Start::After(stay.token);
        let entered = courier.enter(&self.mirror, start, stay.token, None, events, cancel)?;
        entered.ok_or_else(|| io::Error::other(FilesGone(node.clone())))?;

        let folder = self.run.scratch.unused_path(".mirror");
        let kinds = courier.fetch(None, &folder, events, cancel)?;

        let mut content = Content::of_folder(&folder, None, cancel)?.with_times();
        content.set_kinds(kinds.iter().map(|(path, kind)| (path, *kind)));
        Ok(content)
    }

    /// Reports the run until its last word. A cancel is passed on, and its cleanup is waited for.
    fn follow(
        &self,
        session: &mut Session,
        relay: &mut Relay,
        is_out_of_time: &mut bool,
    ) -> Result<Ending, LinkError> {
        let mut is_stopping = false;
        loop {
            if !is_stopping && (self.run.cancel.is_stopped() || session.is_out_of_time()) {
                *is_out_of_time = session.is_out_of_time();
                session.send(&Message::Stop);
                is_stopping = true;
            }

            match session.poll()? {
                None => {}
                Some((Message::Event(event), payload)) => relay.event(event.into_event(payload)?),
                Some((Message::Log(label), piece)) => relay.log(&label, &piece)?,
                Some((Message::Finished(ending), _)) => return Ok(*ending),
                Some(_) => return Err(LinkError::OutOfTurn),
            }
        }
    }

    /// A run that has got as far as its gates has also finished what an earlier one left there.
    fn keep_note(&self, note: &LostRun, result: &Result<Ending, LinkError>) {
        let Run { home, origin, .. } = self.run;
        let kept = match result {
            Ok(ending) if ending.jobs.is_empty() => Ok(()),
            Ok(_) => note.forget(home, origin),
            Err(_) => note.save(home, origin),
        };

        if let Err(error) = kept {
            debug!("`xtask cleanup` will not know of {}: {error}", note.node);
        }
    }

    fn fetch_artifacts(
        &self,
        session: &mut Session,
        ending: &Ending,
        folder: &Path,
    ) -> Result<(), LinkError> {
        let Run { events, cancel, .. } = self.run;
        let is_main = |label: &Label| self.labels.get(label).is_some_and(|job| job.is_main);
        let of_main_jobs = ending.jobs.iter().filter(|job| is_main(&job.label));
        let artifacts = of_main_jobs.flat_map(|job| &job.artifacts);
        let paths = artifacts.clone().map(|file| &file.path);
        let here = Content::of(&self.top, paths, None, cancel)?;

        let mut wanted: Vec<&Listed> = Vec::new();
        for file in artifacts {
            if file.size == 0 || here.get(&file.path) != Some(file) {
                wanted.push(file);
            } else if self.keeps_copies {
                let own = file.path.under(&self.top);
                let copy = file.path.under(folder);
                files::create_parent(&copy)?;
                std::fs::copy(&own, copy).at("copy", &own)?;
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }

        let label = &self.jobs[0].label;
        events.span(Some(label), Work::Transfer, || {
            session
                .fetch(Some(&wanted), folder, events, cancel)
                .map(drop)
        })
    }
}
