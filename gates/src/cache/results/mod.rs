//! Skipping a gate whose result still holds, and restoring its outputs. When in doubt, the gate runs.

mod entry;
mod key;
mod listing;
mod predict;
mod reason;
mod state;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::{fmt, io};

use self::key::KeyMaker;
pub use self::key::{Key, KeyError, Share, Upstream};
use self::listing::{FileHashes, Listing, Marks};
pub use self::predict::{Prediction, predict_cache_hits};
use self::reason::{Change, HitReason, MissReason, NotRestored};
use self::state::{Details, State, States};
use super::remote::Remote;
use crate::config::Gate;
use crate::eval::{Captures, Input, Scope};
use crate::host::file_set::FileSet;
use crate::host::files;
use crate::host::process::Owner;
use crate::plan::Plan;
use crate::step::{Context, Failure};
use crate::store::Home;

/// The results of a plan's gates in one checkout.
pub struct Results<'a> {
    home: &'a Home,
    plan: &'a Plan,
    hashes: FileHashes,
    states: States<'a>,
}

impl<'a> Results<'a> {
    pub fn new(home: &'a Home, plan: &'a Plan) -> Results<'a> {
        let root = plan.scope.root();
        let (hashes, states) = (FileHashes::new(root, home.hashes(root)), States::new(home.checkout(root), plan));
        Results { home, plan, hashes, states }
    }

    pub(crate) fn save_hashes(&self) {
        self.hashes.save();
    }
}

pub enum Lookup {
    Hit(Hit),
    Miss(Box<Miss>),
}

pub struct Hit {
    pub reason: HitReason,
    pub captures: Captures,
    /// Unless files had to be restored.
    pub unchanged: Option<Share>,
}

pub struct Miss {
    reason: MissReason,
    not_restored: Option<NotRestored>,
    /// Without one, the gate's result cannot be recorded either.
    key: Option<Key>,
    /// If a stored result may stand in: what it would replace.
    in_place: Option<OutputsInPlace>,
}

struct OutputsInPlace {
    set: FileSet,
    now: Listing,
    /// As the last pass left them.
    last_written: Marks,
}

impl Miss {
    fn because(reason: MissReason, key: Option<Key>) -> Miss {
        Miss { reason, not_restored: None, key, in_place: None }
    }

    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    pub fn may_be_stored(&self) -> bool {
        self.in_place.is_some()
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.not_restored {
            Some(why) => write!(f, "{}; {why}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Failure {
        Failure::Error(error.to_string())
    }
}

/// The result of one gate that has `sources`.
pub struct GateResult<'a> {
    pub results: &'a Results<'a>,
    /// The job's, in the plan.
    pub index: usize,
    /// The run's, in the job's cell, with the captures of the gates before it.
    pub scope: &'a Scope,
    /// The id of its container's image.
    pub image: Option<&'a str>,
    pub owner: &'a Owner,
}

impl GateResult<'_> {
    fn gate(&self) -> &Gate {
        self.results.plan.gate(&self.results.plan.jobs[self.index])
    }

    fn key(&self, images: &BTreeMap<usize, String>, known_shares: &BTreeMap<usize, Share>) -> Result<Key, KeyError> {
        let Results { home, plan, hashes, states } = self.results;
        let (scope, owner, state_folder, found_shares) = (self.scope, self.owner, home.path(), BTreeMap::new());
        let mut maker =
            KeyMaker { plan, scope, state_folder, hashes, states, owner, images, known_shares, found_shares };
        maker.key(self.index, self.image)
    }

    fn outputs(&self) -> Result<(FileSet, Listing), KeyError> {
        let (set, cancel) = (key::output_set(self.scope, self.gate())?, &self.owner.cancel);
        let listing = self.results.hashes.list(cancel, || set.all(cancel))?;
        Ok((set, listing))
    }

    /// Whether the gate's last pass here still holds. It writes nothing. The error is a mistake in the config.
    pub fn look_up(&self, upstream: &Upstream, force: bool) -> Result<Lookup, KeyError> {
        let miss = |reason, key| Ok(Lookup::Miss(Box::new(Miss::because(reason, key))));
        let found = self.key(&upstream.images, &upstream.shares).and_then(|key| Ok((key, self.outputs()?)));
        let (key, (set, outputs)) = match found {
            Err(KeyError::Uncertain(reason)) => return miss(MissReason::Uncertain(reason), None),
            other => other?,
        };
        if force {
            return miss(MissReason::Forced, Some(key));
        }
        let states = &self.results.states;
        let state = states.read(self.index);
        if state.passed_key == key.text && state.outputs_digest == outputs.digest() {
            let unchanged = Some(Share::of(self.gate(), &key, &outputs));
            return Ok(Lookup::Hit(Hit { reason: HitReason::Unchanged, captures: state.captures, unchanged }));
        }
        if state.failed_key == key.text {
            return miss(MissReason::LastRunFailed, Some(key));
        }
        let details = states.read_details(self.index);
        let mut miss = Miss::because(explain(&state, &details, &key, &outputs), Some(key));
        if states.may_come_from_a_store(self.index) {
            miss.in_place = Some(OutputsInPlace { set, now: outputs, last_written: details.outputs });
        }
        Ok(Lookup::Miss(Box::new(miss)))
    }

    /// Turns a miss into a hit, if a store has the result and it can be put in place.
    pub fn restore(&self, context: &Context, remote: &Remote, mut miss: Miss) -> Lookup {
        if let (Some(key), Some(in_place)) = (&miss.key, &miss.in_place) {
            match self.try_to_restore(context, remote, key, in_place) {
                Ok(Some(hit)) => return Lookup::Hit(hit),
                Ok(None) => {}
                Err(why) => miss.not_restored = Some(why),
            }
        }
        Lookup::Miss(Box::new(miss))
    }

    fn try_to_restore(
        &self,
        context: &Context,
        remote: &Remote,
        key: &Key,
        in_place: &OutputsInPlace,
    ) -> Result<Option<Hit>, NotRestored> {
        let Some(staged) = store::fetch(context, remote, &key.text, &in_place.set) else { return Ok(None) };
        staged.put_in_place(context, &in_place.set, &in_place.now.marks(), &in_place.last_written)?;
        let (_, outputs) = self.outputs().map_err(|_| NotRestored::Incomplete)?;
        if outputs.marks() != staged.manifest.outputs {
            return Err(NotRestored::Incomplete);
        }
        let captures = staged.manifest.captures.clone();
        self.write_pass(key, &captures, &outputs)?;
        Ok(Some(Hit { reason: HitReason::Restored(staged.from), captures, unchanged: None }))
    }

    /// Must pass before the gate's first step, or an interrupted run could count as the earlier pass.
    pub fn begin(&self, miss: &Miss) -> io::Result<()> {
        let states = &self.results.states;
        let failed_key = miss.key().map(|key| key.text.clone()).unwrap_or_default();
        let state = State { passed_key: String::new(), failed_key, ..states.read(self.index) };
        states.write(self.index, state).or_else(|_| states.forget(self.index))
    }

    /// Records a pass. `before` is the key from before the gate's steps.
    pub fn record(
        &self,
        context: &Context,
        remote: &Remote,
        upstream: &Upstream,
        before: &Key,
        captures: &Captures,
    ) -> Result<(), Failure> {
        let after = self.key(&upstream.images, &BTreeMap::new())?;
        let (_, outputs) = self.outputs()?;
        if after.text != before.text || after.stamps != before.stamps {
            return Err(Failure::Error(format!("{} while it ran", first_change(before, &after))));
        }
        if let Some(glob) = outputs.unmatched.first() {
            return Err(Failure::Error(format!("nothing matches its output `{glob}`")));
        }
        let (secrets, tmp) = (context.events.secrets(), files::slashed(context.scratch.path()));
        for capture in captures.values() {
            if secrets.mask_text(&capture.text) != capture.text || capture.text.contains(&tmp) {
                return Err(Failure::Error("a capture holds a secret, or a path in `tmp`".to_owned()));
            }
            if let Some(value) = &capture.empty_value {
                return Err(Failure::Error(format!("{value} came out empty inside one of its captures")));
            }
        }
        self.write_pass(before, captures, &outputs)?;
        if self.results.states.may_come_from_a_store(self.index) {
            store::keep(context, remote, &before.text, captures, &outputs)?;
        }
        Ok(())
    }

    fn write_pass(&self, key: &Key, captures: &Captures, outputs: &Listing) -> io::Result<()> {
        let states = &self.results.states;
        states.write_details(self.index, &Details { sources: key.sources.marks(), outputs: outputs.marks() })?;
        let state = State {
            passed_key: key.text.clone(),
            inputs: key.inputs.by_id(),
            captures: captures.clone(),
            outputs_digest: outputs.digest(),
            ..State::default()
        };
        states.write(self.index, state)
    }
}

/// Why the last pass no longer holds.
fn explain(state: &State, details: &Details, key: &Key, outputs: &Listing) -> MissReason {
    if state.inputs.is_empty() {
        return MissReason::NeverPassed;
    }
    let mut changes = Vec::new();
    let mut gone = state.inputs.clone();
    for (input, value) in &key.inputs.0 {
        match gone.remove(&input.id()) {
            Some(old) if old == *value => {}
            _ if *input == Input::Sources => changes.extend(reason::changes(&details.sources, &key.sources.marks())),
            Some(_) => changes.push(Change::Changed(input.to_string())),
            None => changes.push(Change::New(input.to_string())),
        }
    }
    changes.extend(gone.into_keys().map(Change::Gone));
    if !changes.is_empty() {
        MissReason::InputsChanged(changes)
    } else if state.passed_key.is_empty() {
        MissReason::LastRunFailed
    } else {
        MissReason::OutputsChanged(reason::changes(&details.outputs, &outputs.marks()))
    }
}

fn first_change(before: &Key, after: &Key) -> Change {
    let stamps = |key: &Key| -> BTreeMap<_, _> {
        key.sources.files.iter().map(|(name, stamp)| (String::from_utf8_lossy(name).into_owned(), *stamp)).collect()
    };
    let inputs = |key: &Key| -> BTreeMap<_, _> {
        key.inputs.0.iter().map(|(input, value)| (input.to_string(), value.clone())).collect()
    };
    let mut changes = reason::changes(&stamps(before), &stamps(after));
    changes.extend(reason::changes(&inputs(before), &inputs(after)));
    changes.into_iter().next().unwrap_or_else(|| Change::Changed("an input".to_owned()))
}
