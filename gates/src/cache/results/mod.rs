//! Skipping a gate whose result still holds, and restoring its outputs. When in doubt, the gate runs.

mod entry;
mod key;
mod store;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

pub use self::key::Key;
use self::key::{KeyError, Listing};
use super::Remote;
use crate::eval::{Captures, Scope};
use crate::host::file_set::FileSet;
use crate::host::{files, hash, lock};
use crate::plan::{Job, Plan};
use crate::step::{Context, Failure};
use crate::store::{Home, StatCache};

const STATE_VERSION: u32 = 1;
const MOST_NAMED: usize = 3;

/// What one gate last did in one checkout.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct State {
    version: u32,
    /// Empty from the moment a run starts until it has passed.
    passed_key: String,
    /// The key of a run that was started and did not pass. No stored result may stand in for it.
    failed_key: String,
    inputs: BTreeMap<String, String>,
    captures: Captures,
    outputs_digest: String,
    /// The outputs as xtask last left them. Kept in a second file, which only a miss reads.
    #[serde(skip)]
    written: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Details {
    sources: BTreeMap<String, String>,
    outputs: BTreeMap<String, String>,
}

pub struct Results<'a> {
    home: &'a Home,
    plan: &'a Plan,
    jobs: &'a [Job],
    remote: Option<&'a Remote>,
    hashes: Mutex<Option<StatCache>>,
    /// The id of each container gate's image, once the gate has had its turn.
    pub images: Mutex<std::collections::HashMap<std::sync::Arc<crate::plan::Label>, String>>,
}

pub enum Lookup {
    Reuse {
        reason: String,
        captures: Captures,
    },
    /// Without a key, its result cannot be recorded either.
    Run {
        reason: String,
        key: Option<Box<Key>>,
    },
}

fn read<T: Default + serde::de::DeserializeOwned>(path: &Path) -> T {
    std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// The names whose values differ, with what happened to each.
fn differences(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<String> {
    let changed = after
        .iter()
        .filter(|(name, value)| before.get(*name) != Some(value))
        .map(|(name, _)| format!("{name} {}", if before.contains_key(name) { "changed" } else { "is new" }));
    changed
        .chain(before.keys().filter(|name| !after.contains_key(*name)).map(|name| format!("{name} is gone")))
        .collect()
}

fn sentence(reasons: &[String]) -> String {
    let more =
        if reasons.len() > MOST_NAMED { format!(", and {} more", reasons.len() - MOST_NAMED) } else { String::new() };
    reasons[..reasons.len().min(MOST_NAMED)].join(", ") + &more
}

impl<'a> Results<'a> {
    pub fn new(home: &'a Home, plan: &'a Plan, remote: Option<&'a Remote>) -> Results<'a> {
        Results { home, plan, jobs: &plan.jobs, remote, hashes: Mutex::default(), images: Mutex::default() }
    }

    pub(crate) fn save_hashes(&self) {
        lock(&self.hashes).iter_mut().for_each(StatCache::save);
    }

    fn state_file(&self, scope: &Scope, job: &Job, ending: &str) -> PathBuf {
        // Cells share the checkout, so what such a gate left there is only the last cell's.
        let name = if self.may_come_from_a_store(scope, job) { job.label.to_string() } else { job.label.gate.clone() };
        self.home.checkout(scope.root()).join(format!("gate-{}.{ending}", hash::short(name.as_bytes())))
    }

    fn state(&self, scope: &Scope, job: &Job) -> State {
        Some(read::<State>(&self.state_file(scope, job, "json")))
            .filter(|state| state.version == STATE_VERSION)
            .unwrap_or_default()
    }

    fn write_state(&self, scope: &Scope, job: &Job, state: State) -> io::Result<()> {
        files::write_atomic(
            &self.state_file(scope, job, "json"),
            &serde_json::to_vec(&State { version: STATE_VERSION, ..state })?,
        )
    }

    fn write_pass(
        &self,
        scope: &Scope,
        job: &Job,
        key: &Key,
        captures: &Captures,
        outputs: &Listing,
    ) -> io::Result<()> {
        files::write_atomic(
            &self.state_file(scope, job, "details"),
            &serde_json::to_vec(&Details { sources: key.sources.marks(), outputs: outputs.marks() })?,
        )?;
        let state = State {
            passed_key: key.text.clone(),
            inputs: key.inputs.clone(),
            captures: captures.clone(),
            outputs_digest: outputs.digest(),
            ..State::default()
        };
        self.write_state(scope, job, state)
    }

    fn outputs(&self, scope: &Scope, job: &Job) -> Result<(FileSet, Listing, Vec<String>), KeyError> {
        let selection = self.outputs_of(scope, scope.config.gate(job.gate))?;
        self.tick(scope.root());
        let (found, unmatched) = selection.all()?;
        Ok((selection, self.hashed(scope.root(), found)?, unmatched))
    }

    /// A gate without `outputs` may still leave files that a later gate uses, and no store has those.
    fn may_come_from_a_store(&self, scope: &Scope, job: &Job) -> bool {
        let is_needed =
            self.jobs.iter().any(|other| other.needs.iter().any(|&need| self.jobs[need].label == job.label));
        scope.config.gate(job.gate).outputs.is_some() || !is_needed
    }

    /// Whether a gate with `sources` must run. With a context, a stored result is restored; without one,
    /// nothing is written. The error is a mistake in the config.
    pub(crate) fn consult(
        &self,
        scope: &Scope,
        job: &Job,
        force: bool,
        context: Option<&Context>,
    ) -> Result<Lookup, String> {
        let (key, (selection, outputs, _)) =
            match self.key(scope, job).and_then(|key| Ok((key, self.outputs(scope, job)?))) {
                Ok(found) => found,
                Err(KeyError::Mistake(message)) => return Err(message),
                Err(KeyError::Unreadable(error)) => {
                    return Ok(Lookup::Run { reason: format!("its inputs are not certain: {error}"), key: None });
                }
            };
        let mut state = self.state(scope, job);
        let run = |reason: String, key| Ok(Lookup::Run { reason, key: Some(Box::new(key)) });
        if force {
            return run("--force".to_owned(), key);
        }
        if state.passed_key == key.text && state.outputs_digest == outputs.digest() {
            return Ok(Lookup::Reuse { reason: "nothing has changed".to_owned(), captures: state.captures });
        }
        if state.failed_key == key.text {
            return run("its last run did not pass".to_owned(), key);
        }
        let details: Details = read(&self.state_file(scope, job, "details"));
        let mut reasons = Vec::new();
        for reason in differences(&state.inputs, &key.inputs) {
            reasons.extend(if reason.starts_with(key::SOURCES) {
                differences(&details.sources, &key.sources.marks())
            } else {
                vec![reason]
            });
        }
        let reason = match () {
            () if state.inputs.is_empty() => "it has not passed here before".to_owned(),
            () if !reasons.is_empty() => sentence(&reasons),
            () if state.passed_key.is_empty() => "its last run did not pass".to_owned(),
            () => format!("its output {}", sentence(&differences(&details.outputs, &outputs.marks()))),
        };
        state.written = details.outputs;
        if !self.may_come_from_a_store(scope, job) {
            return run(reason, key);
        }
        let Some(context) = context else {
            let is_stored =
                store::names(&key.text, scope.root()).iter().any(|name| self.home.results().join(name).is_file());
            return run(
                if is_stored { format!("{reason}; the local store has a result to restore") } else { reason },
                key,
            );
        };
        match self.restore(context, &key.text, &selection, &outputs, &state) {
            Ok(None) => run(reason, key),
            Err(obstacle) => run(format!("{reason}; its stored result is not restored, since {obstacle}"), key),
            Ok(Some((manifest, from))) => match self.outputs(scope, job) {
                Ok((_, outputs, _))
                    if outputs.marks() == manifest.outputs
                        && self.write_pass(scope, job, &key, &manifest.captures, &outputs).is_ok() =>
                {
                    Ok(Lookup::Reuse { reason: format!("restored from {from}"), captures: manifest.captures })
                }
                _ => run(format!("{reason}; its stored result could not be restored whole"), key),
            },
        }
    }

    /// Must pass before the gate's first step, or an interrupted run could count as the earlier pass.
    pub fn begin(&self, scope: &Scope, job: &Job, key: Option<&Key>) -> io::Result<()> {
        let state = State {
            passed_key: String::new(),
            failed_key: key.map(|key| key.text.clone()).unwrap_or_default(),
            ..self.state(scope, job)
        };
        self.write_state(scope, job, state).or_else(|_| files::remove(&self.state_file(scope, job, "json")))
    }

    /// Records a pass. `scope` is the one that the key was made with.
    pub fn record(
        &self,
        context: &Context,
        scope: &Scope,
        job: &Job,
        before: &Key,
        captures: &Captures,
    ) -> Result<(), Failure> {
        let refuse = |reason: &str| Err(Failure::Error(reason.to_owned()));
        let (after, (_, outputs, unmatched)) =
            match self.key(scope, job).and_then(|key| Ok((key, self.outputs(scope, job)?))) {
                Ok(found) => found,
                Err(KeyError::Mistake(reason)) => return refuse(&reason),
                Err(KeyError::Unreadable(error)) => return Err(error.into()),
            };
        if after.text != before.text || after.stamps != before.stamps {
            let stamps = |key: &Key| {
                key.sources
                    .found
                    .iter()
                    .map(|(name, stamp)| (String::from_utf8_lossy(name).into_owned(), format!("{stamp:?}")))
                    .collect()
            };
            let named = [
                differences(&stamps(before), &stamps(&after)),
                differences(&before.inputs, &after.inputs),
                vec!["an input changed".to_owned()],
            ];
            return refuse(&format!("{} while it ran", named.concat()[0]));
        }
        if let Some(glob) = unmatched.first() {
            return refuse(&format!("nothing matches its output `{glob}`"));
        }
        let secrets = context.session.events.secrets();
        if captures.values().any(|capture| capture.empty_value.is_some()) {
            return refuse("a value came out empty inside one of its captures");
        }
        if captures
            .values()
            .map(|capture| &capture.text)
            .any(|value| secrets.mask_text(value) != *value || value.contains(&files::slashed(&context.session.tmp)))
        {
            return refuse("a capture holds a secret, or a path in `tmp`");
        }
        self.write_pass(scope, job, before, captures, &outputs)?;
        if self.may_come_from_a_store(scope, job) {
            Ok(self.store(context, &before.text, captures, &outputs)?)
        } else {
            Ok(())
        }
    }
}
