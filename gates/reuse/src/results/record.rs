//! Recording that a gate has passed or failed, and what a pass rests on.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use gates_config::GateId;
use gates_config::eval::Captures;
use gates_exec::events::Secrets;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::activity::parent;
use gates_host::file_set::FileSet;
use gates_host::lock;
use gates_host::stamp::Kind;

use super::begin::Started;
use super::error::NotStored;
use super::observed::Observed;
use super::pending::PendingResult;
use super::reason::{self, Change};
use super::state::{Key, Provenance, State};
use super::{GateResult, Needs, failures, keep};
use crate::contents::is_outside;
use crate::declared::{KeyError, output_set, source_set};
use crate::record::{Findings, ReadFile, Reason, names};

impl GateResult<'_> {
    /// A failure takes the gate's pass away in every checkout, and from the stores.
    pub fn record_failure(&self, started: &Started) -> io::Result<()> {
        if let Some(key) = &started.key {
            failures::record_failure(self.results.home, &key.declared)?;
        }
        if self.is_in_reads_index() {
            self.reads_index(self.index).add_failure()?;
        }
        Ok(())
    }

    /// Whether a restore, of this gate or of one that it needs, may ask what it reads.
    fn is_in_reads_index(&self) -> bool {
        let may_be_restored =
            |gate: &gates_config::Gate| gate.sources.is_some() && gate.outputs.is_some();
        self.gate().sources.is_some()
            || self
                .results
                .plan
                .config
                .gates
                .iter()
                .any(|gate| may_be_restored(gate))
    }

    /// Records a pass. `captures` is `None` when a step was allowed to fail, and the result may not
    /// be reused. Also returns the result, if it is not in the stores yet.
    pub fn record(
        &self,
        context: &Context,
        remote: &Remote,
        started: Started,
        captures: Option<Captures>,
        partial: bool,
    ) -> Result<(Provenance, Option<PendingResult>), Failure> {
        let Started {
            findings,
            key: before,
            runs_only_cmake,
            ..
        } = started;
        let states = &self.results.states;
        let label = &self.job().label;
        lock(&self.results.settled).entry(self.index).or_default();

        // After a pass that `xtask gate` would have cleaned for, `xtask run` may still skip the gate.
        let observed = match &findings.caveat {
            Some(Reason::BuiltOn(_) | Reason::UsersBuild(_)) | None => {
                self.observe(&findings).map_err(Reason::of_error)
            }
            Some(caveat) => Err(caveat.clone()),
        };
        let mut observed = observed.or_else(|caveat| {
            let state = State {
                caveat: Some(caveat.clone()),
                ..states.read(self.index)
            };
            states.write(self.index, state)?;
            Err(Failure::error(caveat))
        })?;

        observed.is_incomplete = !findings.saw_reads && !runs_only_cmake;
        let earlier = states.read(self.index).observed;
        let mut state = State {
            observed,
            caveat: findings.caveat,
            partial,
            ..State::default()
        };
        let index = self.reads_index(self.index);

        let (Some(before), Some(captures)) = (before, captures) else {
            let digests = self.results.contents.digests_of(
                state.observed.files.iter().filter(|name| is_outside(name)),
                context.cancel(),
            )?;
            let provenance = state.provenance_without_key(digests);
            if self.gate().sources.is_none() && self.is_in_reads_index() && state.caveat.is_none() {
                index.add_local(&state.observed)?;
                index.add_remote(context, remote, &state.observed);
            }

            states.write(self.index, state)?;
            return Ok((provenance, None));
        };

        let mut key_builder = self.key_builder(Needs::Afresh);
        let mut key = key_builder.declared_key(self.index, self.image)?;
        if key.declared != before.declared || key.stamps != before.stamps {
            let change = first_change(&before, &key).to_string();
            return Err(NotStored::InputChanged { change }.into());
        }

        key_builder.set_reads(&mut key, self.index, &state.observed)?;
        let (_, outputs) = self.outputs()?;
        if let Some(glob) = outputs.unmatched.first() {
            return Err(NotStored::MissingOutput(glob.clone()).into());
        }

        check_captures(context, &captures, &self.results.secrets)?;
        name_new_inputs(context, &earlier, &state.observed);
        state.captures = captures.clone();

        let provenance = state.provenance(&key);
        let observed = state.observed.clone();
        states.write_pass(self.index, state, &key, &outputs)?;
        failures::forget_failure(self.results.home, &key.declared)?;
        if provenance.caveat.is_some() {
            return Ok((provenance, None));
        }

        self.settle(&key, &outputs);
        index.add_local(&observed)?;

        // A file of the user's among the outputs must not travel to other checkouts.
        let mut files = outputs
            .files
            .iter()
            .filter(|file| file.stamp.kind != Kind::Folder);
        let is_all_made = files.all(|file| {
            self.results
                .records
                .is_accounted_for(&file.path.to_string_lossy())
        });
        let mut pending = None;
        if states.may_come_from_a_store(self.index) && !partial && is_all_made {
            // The pass itself holds, even if it cannot be stored.
            match keep::keep(
                context,
                remote,
                &key.text,
                &captures,
                &outputs,
                self.is_followed(),
            ) {
                Ok(rest) => pending = rest,
                Err(Failure::Error(reason)) => {
                    let message = format!("the result of {label} is not kept: {reason}");
                    context.events.warn(message);
                }
                Err(_) => {}
            }
        }

        index.add_remote(context, remote, &observed);
        Ok((provenance, pending))
    }

    /// Of all that the gate has read, what its key does not cover yet.
    fn observe(&self, findings: &Findings) -> Result<Observed, KeyError> {
        let plan = self.results.plan;
        let gate = self.gate();
        let sources = source_set(self.scope, gate)?;
        let outputs = output_set(self.scope, gate)?;
        let mut needs = BTreeMap::new();
        if findings
            .reads
            .iter()
            .any(|read| !read.is_tracked && !is_outside(&read.name))
        {
            for need in plan
                .all_needs(self.job())
                .into_iter()
                .map(|need| &plan.jobs[need])
            {
                let outputs =
                    output_set(&self.scope.in_cell(need.cell.as_ref()), plan.gate(need)).ok();
                let entry: &mut Vec<_> = needs.entry(need.label.gate.as_str()).or_default();
                entry.push(
                    if plan.gate(need).outputs.is_some() || need.gate == GateId::Setup {
                        outputs
                    } else {
                        None
                    },
                );
            }
        }

        let is_covered_by_a_need = |read: &ReadFile| {
            let is_an_output = needs
                .values()
                .flatten()
                .flatten()
                .any(|outputs: &FileSet| outputs.has(read.name.as_bytes()));
            let has_no_outputs = |gate: &String| {
                needs
                    .get(gate.as_str())
                    .is_some_and(|cells| cells.iter().any(Option::is_none))
            };

            is_an_output || read.makers.iter().any(has_no_outputs)
        };

        let mut observed = Observed::default();
        for read in &findings.reads {
            if sources
                .as_ref()
                .is_some_and(|sources| sources.leaves_out(read.name.as_bytes()))
            {
                continue;
            }

            if sources.is_some() && (is_outside(&read.name) || names::is_header(&read.name)) {
                observed
                    .header_names
                    .insert(names::file_name(&read.name).to_owned());
            }

            let is_source = match &sources {
                Some(sources) => sources.has(read.name.as_bytes()) && !outputs.has(&read.name),
                None => self.job().gate != GateId::Setup,
            };

            // An untracked source is listed all the same, since a commit may lack it.
            if (is_source && (read.is_tracked || !read.is_ignored))
                || (!read.is_tracked && is_covered_by_a_need(read))
            {
                continue;
            }

            let is_made_by_a_need = read
                .makers
                .iter()
                .any(|gate| needs.contains_key(gate.as_str()));
            if is_made_by_a_need {
                observed.made.insert(read.name.clone());
            } else {
                observed.files.insert(read.name.clone());
            }
        }

        observed.tested_for = findings.tested_for.clone();
        if let Some(sources) = &sources {
            let inside = findings
                .reads
                .iter()
                .filter(|read| !is_outside(&read.name) && !read.is_ignored);
            let folders = inside
                .map(|read| parent(&read.name))
                .chain(findings.listed_folders.iter().map(String::as_str));
            let others =
                folders.filter(|folder| !sources.has(*folder) && !sources.leaves_out(*folder));
            observed.folders = others.map(str::to_owned).collect();
            observed.reads_everything = !findings.saw_reads && !gate.is_hermetic();
        }
        if gate.outputs.is_none() || outputs.starts().next().is_some() {
            observed.extras = findings.extras.clone();
        }
        Ok(observed)
    }
}

fn check_captures(
    context: &Context,
    captures: &Captures,
    secrets: &Arc<Secrets>,
) -> Result<(), Failure> {
    for (name, capture) in captures {
        context.check_may_outlive_run(name, &capture.text, secrets)?;
        if let Some(value) = &capture.empty_value {
            return Err(NotStored::EmptyValueInCapture(value.to_string()).into());
        }
    }
    Ok(())
}

fn name_new_inputs(context: &Context, earlier: &Observed, now: &Observed) {
    let is_new_file = |name: &&String| !is_outside(name) && context.root().join(name).is_file();
    let new: Vec<String> = now
        .files
        .difference(&earlier.files)
        .filter(is_new_file)
        .cloned()
        .collect();
    if !new.is_empty() {
        let label = context.label;
        let names = reason::first_few(&new);
        context.events.info(format!(
            "{label} also reads {names}, so a change there makes it run too; a `!glob` in `sources` leaves a file out"
        ));
    }
}

fn first_change(before: &Key, after: &Key) -> Change {
    let stamps = |key: &Key| -> BTreeMap<_, _> {
        key.sources
            .files
            .iter()
            .map(|file| (file.path.to_string(), file.stamp))
            .collect()
    };

    let inputs = |key: &Key| -> BTreeMap<_, _> {
        key.inputs
            .0
            .iter()
            .map(|(input, value)| (input.to_string(), value.clone()))
            .collect()
    };

    let mut changes = reason::changes(&stamps(before), &stamps(after));
    changes.extend(reason::changes(&inputs(before), &inputs(after)));
    changes
        .into_iter()
        .next()
        .unwrap_or_else(|| Change::Changed("an input".to_owned()))
}
