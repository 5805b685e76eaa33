//! For each gate, what its last few runs have read, on this machine and in the remote store.
//!
//! A result's key holds the content of what the gate read. A machine that has not run the gate
//! learns here which files those may be.

use std::io;

use super::observed::Observed;
use gates_config::plan::Plan;
use gates_exec::remote::Remote;
use gates_exec::step::Context;
use gates_host::store::{Home, READS_FORMAT};
use gates_host::{files, hash};

const MOST_LISTS: usize = 8;

pub(super) struct ReadsIndex<'a> {
    home: &'a Home,
    name: String,
}

fn parse(bytes: &[u8]) -> Vec<Observed> {
    // Without the lists, the gate only runs again.
    READS_FORMAT.decode(bytes).unwrap_or_default()
}

fn serialize(lists: &[Observed]) -> io::Result<Vec<u8>> {
    Ok(READS_FORMAT.encode(&lists)?)
}

/// The first ones are kept.
fn merged(lists: impl IntoIterator<Item = Observed>) -> Vec<Observed> {
    let mut distinct = Vec::new();
    for list in lists {
        if distinct.len() < MOST_LISTS && !distinct.contains(&list) {
            distinct.push(list);
        }
    }
    distinct
}

impl<'a> ReadsIndex<'a> {
    pub fn of(home: &'a Home, plan: &Plan, index: usize) -> ReadsIndex<'a> {
        let job = &plan.jobs[index];
        let facts = plan.scope.facts();
        let label = job.result_label.to_string();
        let texts = job
            .needs
            .iter()
            .chain([&index])
            .map(|&other| plan.config.written().gate(plan.jobs[other].gate));
        ReadsIndex {
            home,
            name: hash::of_texts(
                [facts.os.name(), &facts.arch, &label]
                    .into_iter()
                    .chain(texts),
            ),
        }
    }

    pub fn local(&self) -> Vec<Observed> {
        parse(&std::fs::read(self.home.reads().join(&self.name)).unwrap_or_default())
    }

    pub fn remote(&self, context: &Context, remote: &Remote) -> Vec<Observed> {
        let mut bytes = Vec::new();
        let meter = context.meter(format!("looking up {}", context.label), 0);
        let read = remote.with(context.cancel(), |store| {
            store
                .bucket
                .get(&self.remote_key(&store.prefix), &mut bytes, &meter)
        });
        if read == Some(true) {
            parse(&bytes)
        } else {
            Vec::new()
        }
    }

    fn remote_key(&self, prefix: &str) -> String {
        format!("{prefix}reads/1/{}", self.name)
    }

    /// It also takes away what an earlier failure has added.
    pub fn add_local(&self, list: &Observed) -> io::Result<()> {
        let earlier = self
            .local()
            .into_iter()
            .filter(|other| *other != Self::failed());
        files::write_atomic(
            &self.home.reads().join(&self.name),
            &serialize(&merged([list.clone()].into_iter().chain(earlier)))?,
        )
    }

    /// After a failure, which may have come from a file that was not there to be read.
    pub fn add_failure(&self) -> io::Result<()> {
        self.add_local(&Self::failed())
    }

    fn failed() -> Observed {
        Observed {
            is_incomplete: true,
            ..Observed::default()
        }
    }

    /// Two machines that do this at once may lose a list, which costs only a run.
    pub fn add_remote(&self, context: &Context, remote: &Remote, list: &Observed) {
        if !remote
            .store(context.cancel())
            .is_some_and(|store| store.writable)
        {
            return;
        }

        let earlier = self.remote(context, remote);
        if earlier.contains(list) {
            return;
        }

        remote.with(context.cancel(), |store| {
            let bytes = serialize(&merged([list.clone()].into_iter().chain(earlier)))?;
            let meter = context.meter(format!("uploading {}", context.label), bytes.len() as u64);
            store.bucket.put(
                &self.remote_key(&store.prefix),
                &mut &bytes[..],
                "text/plain",
                &meter,
            )
        });
    }
}
