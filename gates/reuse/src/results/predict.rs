//! For `xtask plan`: which gates would be reused, and why the others would run. It writes nothing,
//! and does not ask the remote store.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::key::Upstream;
use super::lookup::{Lookup, Miss};
use super::reason::HitReason;
use super::{GateResult, Results, RunKind};
use crate::declared::KeyError;
use gates_config::plan::{Label, Plan, Walk};
use gates_host::process::Owner;
use gates_host::store::Home;

pub enum Prediction {
    Reused(HitReason),
    /// It would be reused as things stand, but this gate runs first.
    DependsOn(Arc<Label>),
    Runs(Box<Miss>),
    Restored(Box<Miss>),
    Fails(KeyError),
}

impl Prediction {
    pub fn runs(&self) -> bool {
        !matches!(self, Prediction::Reused(_))
    }
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Prediction::Reused(reason) => reason.fmt(f),
            Prediction::DependsOn(label) => write!(f, "if the outputs of {label} change"),
            Prediction::Runs(miss) => miss.fmt(f),
            Prediction::Restored(miss) => {
                write!(f, "{miss}; the local store has a result to restore")
            }
            Prediction::Fails(error) => error.fmt(f),
        }
    }
}

/// For each job that would run and has `sources`, by its index.
pub fn predict_cache_hits(
    plan: &Plan,
    home: &Home,
    kind: RunKind,
    force: bool,
    owner: &Owner,
) -> BTreeMap<usize, Prediction> {
    let results = Results::new(home, plan, kind);
    let mut scope = plan.scope.clone();
    let mut upstream = Upstream::default();
    let mut predictions = BTreeMap::new();
    for (index, job) in plan.jobs.iter().enumerate() {
        if !job.runs() || plan.gate(job).sources.is_none() {
            continue;
        }

        scope.values.cell = job.cell.clone();
        let result = GateResult {
            results: &results,
            index,
            scope: &scope,
            image: None,
            upstream: &upstream,
            owner,
        };
        let prediction = match result.look_up(force) {
            Ok(Lookup::Hit(hit)) => {
                upstream
                    .key_parts
                    .extend(hit.unchanged.map(|part| (index, part)));
                match first_to_write_outputs(plan, index, &predictions) {
                    Some(need) => Prediction::DependsOn(need),
                    None => {
                        for (name, capture) in hit.captures {
                            let key = scope.capture_key(&name);
                            Arc::make_mut(&mut scope.values.captures).insert(key, capture);
                        }
                        Prediction::Reused(hit.reason)
                    }
                }
            }
            Ok(Lookup::Miss(mut miss)) => {
                let may_be_stored = miss.in_place.take().is_some();
                let is_stored = may_be_stored
                    && miss
                        .key
                        .take()
                        .is_some_and(|mut key| result.is_in_local_store(&mut key));
                if is_stored {
                    Prediction::Restored(miss)
                } else {
                    Prediction::Runs(miss)
                }
            }
            Err(error) => Prediction::Fails(error),
        };

        predictions.insert(index, prediction);
    }
    predictions
}

/// The earliest job that this one needs, that would run, and that has `outputs`.
fn first_to_write_outputs(
    plan: &Plan,
    index: usize,
    predictions: &BTreeMap<usize, Prediction>,
) -> Option<Arc<Label>> {
    let mut writers = Vec::new();
    plan.walk_needs(&plan.jobs[index], |need| {
        // If that one is reused, no gate before it writes anything either.
        if predictions
            .get(&need)
            .is_some_and(|prediction| !prediction.runs())
        {
            return Walk::Stop;
        }

        if plan.jobs[need].runs() && plan.gate(&plan.jobs[need]).outputs.is_some() {
            writers.push(need);
        }
        Walk::Deeper
    });
    Some(plan.jobs[writers.into_iter().min()?].label.clone())
}
