//! Around a gate's steps: readying the checkout for them, and recording what they came to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::error::NotStored;
use super::key::{self, KeyError};
use super::lookup::Miss;
use super::observed::{ANY, Observed};
use super::reads_index::ReadsIndex;
use super::reason::{self, Change};
use super::state::{Key, Provenance, State};
use super::{GateResult, Needs, failures, store};
use crate::contents::is_outside;
use crate::history::kinds::{self, Role};
use crate::history::{Findings, GateContext, GateHistory, ReadFile, Touch};
use gates_config::GateId;
use gates_config::eval::Captures;
use gates_exec::events::{Compile, Secrets};
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::FileSet;
use gates_host::files;
use gates_host::process::Owner;
use gates_host::stamp::Kind;

/// A gate whose steps may now run.
#[derive(Default)]
pub struct Started<'a> {
    history: Option<GateHistory<'a>>,
    findings: Findings,
    /// From just before its steps.
    key: Option<Key>,
    /// It runs only tools whose own records tell all that they read.
    runs_only_cmake: bool,
    /// What was done to make the build see a change.
    pub verbose_notes: Vec<String>,
    pub touched: Vec<Touch>,
}

impl Started<'_> {
    pub fn has_history(&self) -> bool {
        self.history.is_some()
    }

    pub fn compiles(&self) -> &[Compile] {
        &self.findings.compiles
    }

    pub fn has_made_objects(&self) -> bool {
        self.findings.has_made_objects
    }

    /// What was removed from the user's checkout for good.
    pub fn note_on_removed_files(&self) -> Option<String> {
        let kept = self.findings.kept.as_ref()?;
        let names = reason::first_few(&kept.names);
        let folder = files::slashed(&kept.folder);
        Some(format!(
            "{names}: left by an earlier run and no longer made, so now kept in {folder}"
        ))
    }

    /// After the steps, however they ended.
    pub fn finish(&mut self, has_passed: bool, owner: &Owner) {
        if let Some(history) = self.history.take() {
            let unknown = |error: io::Error| Findings {
                gap: Some(error.to_string()),
                ..Findings::default()
            };
            self.findings = history.finish(has_passed, owner).unwrap_or_else(unknown);
        }
    }
}

impl<'a> GateResult<'a> {
    pub fn has_keys(&self) -> bool {
        self.results.has_keys
    }

    /// Must pass before the gate's first step, or an interrupted run could count as the earlier
    /// pass.
    pub fn begin(&self, miss: Option<&Miss>) -> Result<Started<'a>, Failure> {
        let states = &self.results.states;
        let had_key = miss.and_then(|miss| miss.key.as_ref());
        if self.has_keys() {
            let failed_key = had_key.map(|key| key.declared.clone()).unwrap_or_default();
            let gap = Some("its last run did not pass".to_owned());
            let state = State {
                passed_key: String::new(),
                failed_key,
                gap,
                ..states.read(self.index)
            };
            states
                .write(self.index, state)
                .or_else(|_| states.forget(self.index))?;
        }

        let mut started = Started::default();
        if let Err(error) = self.start_history(&mut started, had_key.is_some()) {
            self.owner.cancel.check()?;
            if !self.has_keys() && !self.gate().only_checks() {
                started.verbose_notes.push(format!(
                    "stale files in its build cannot be ruled out: {error}"
                ));
            }

            started.findings.gap = Some(error.to_string());
        }
        Ok(started)
    }

    fn start_history(&self, started: &mut Started<'a>, wants_key: bool) -> Result<(), KeyError> {
        let results = self.results;
        let gate = self.gate();
        let cancel = &self.owner.cancel;
        let fingerprint =
            results
                .contents
                .fingerprinter
                .of(self.scope, self.job().gate, self.image, cancel)?;
        if gate.steps.is_empty()
            || self.scope.config.is_exec
            || !(fingerprint.runs_programs() || self.has_keys())
        {
            started.findings.was_watched = true;
        } else {
            let is_cmakes = |name: String| ["", "cmake", "ctest", "ninja"].contains(&name.as_str());
            started.runs_only_cmake = fingerprint
                .commands
                .iter()
                .all(|command| is_cmakes(command.name()));
            let context = GateContext {
                histories: &results.histories,
                contents: &results.contents,
                home: results.home,
                scope: self.scope,
                label: &self.job().label,
                fingerprint,
                outputs: key::output_set(self.scope, gate).ok(),
                secrets: results.secrets.clone(),
                is_snapshot: results.kind.is_in_snapshot,
                in_container: gate.container.is_some(),
                runs_hooks: gate.runs_pre_commit(),
                has_keys: self.has_keys(),
            };
            let history = started
                .history
                .insert(GateHistory::open(context, self.owner)?);
            let prepared = history.prepare(cancel);
            started.verbose_notes = std::mem::take(&mut history.verbose_notes);
            for note in &started.verbose_notes {
                tracing::debug!("{}: {note}", self.results.plan.jobs[self.index].label);
            }
            started.touched = std::mem::take(&mut history.touched);
            prepared.inspect_err(|_| started.history = None)?;
        }

        if wants_key {
            // Again, since files may have been touched or saved meanwhile. It comes before the
            // watch, which would take its reads for the gate's.
            started.key = self
                .key_builder(Needs::AsFound)
                .declared_key(self.index, self.image)
                .ok();
        }

        if let Some(history) = &mut started.history {
            history
                .start_watching()
                .inspect_err(|_| started.key = None)?;
        }
        Ok(())
    }

    /// A failure takes the gate's pass away in every checkout, and from the stores.
    pub fn record_failure(&self, started: &Started) -> io::Result<()> {
        if let Some(key) = &started.key {
            failures::record_failure(self.results.home, &key.declared)?;
        }
        if self.is_in_reads_index() {
            ReadsIndex::of(self.results.home, self.results.plan, self.index).add_failure()?;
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
    /// be reused.
    pub fn record(
        &self,
        context: &Context,
        remote: &Remote,
        started: Started,
        captures: Option<Captures>,
        partial: bool,
    ) -> Result<Provenance, Failure> {
        let Started {
            findings,
            key: before,
            runs_only_cmake,
            ..
        } = started;
        let states = &self.results.states;
        let label = &self.job().label;
        let mut observed = match findings.gap.clone().map_or_else(
            || self.observe(&findings),
            |gap| Err(KeyError::Uncertain(gap)),
        ) {
            Ok(observed) => observed,
            Err(error) => {
                states.write(
                    self.index,
                    State {
                        gap: Some(error.to_string()),
                        ..states.read(self.index)
                    },
                )?;
                return Err(error.into());
            }
        };

        observed.is_incomplete = !findings.was_watched && !runs_only_cmake;
        let earlier = states.read(self.index).observed;
        let doubt = findings
            .doubt
            .map(|file| format!("{file}; remove {} for a clean run", file.name));
        let extras_digest = self
            .results
            .histories
            .digest_of_built_files(&label.gate, &observed.extras);
        let mut state = State {
            observed,
            doubt,
            partial,
            extras_digest,
            ..State::default()
        };
        let index = ReadsIndex::of(self.results.home, self.results.plan, self.index);

        let (Some(before), Some(captures)) = (before, captures) else {
            let digests = self.results.contents.digests_of(
                state.observed.files.iter().filter(|name| is_outside(name)),
                context.cancel(),
            )?;
            let provenance = state.provenance_without_key(digests);
            if self.gate().sources.is_none() && self.is_in_reads_index() && state.doubt.is_none() {
                index.add_local(&state.observed)?;
                index.add_remote(context, remote, &state.observed);
            }

            states.write(self.index, state)?;
            return Ok(provenance);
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
        state.doubt = state.doubt.or(key.doubt.clone());
        let provenance = state.provenance(&key);
        let observed = state.observed.clone();
        states.write_pass(self.index, state, &key, &outputs)?;
        failures::forget_failure(self.results.home, &key.declared)?;
        if let Some(doubt) = &provenance.doubt {
            context.events.info(format!(
                "the result of {label} stays in this checkout, since {doubt}"
            ));
            return Ok(provenance);
        }

        index.add_local(&observed)?;
        if states.may_come_from_a_store(self.index) && !partial {
            // The pass itself holds, even if it cannot be stored.
            if let Err(Failure::Error(reason)) = store::keep(
                context,
                remote,
                &key.text,
                &captures,
                &outputs,
                &self.results.secrets,
            ) {
                context
                    .events
                    .warn(format!("the result of {label} is not kept: {reason}"));
            }
        }

        index.add_remote(context, remote, &observed);
        Ok(provenance)
    }

    /// Of all that the gate has read, what its key does not cover yet.
    fn observe(&self, findings: &Findings) -> Result<Observed, KeyError> {
        let plan = self.results.plan;
        let gate = self.gate();
        let sources = key::source_set(self.scope, gate)?;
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
                    key::output_set(&self.scope.in_cell(need.cell.as_ref()), plan.gate(need)).ok();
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

            if read.changed_meanwhile {
                return Err(KeyError::Uncertain(format!(
                    "{} changed while it ran",
                    read.name
                )));
            }

            if sources.is_some()
                && (is_outside(&read.name) || kinds::role(&read.name, Kind::File) == Role::Header)
            {
                observed
                    .header_names
                    .insert(kinds::file_name(&read.name).to_owned());
            }

            let is_source = match &sources {
                Some(sources) => sources.has(read.name.as_bytes()) && !read.is_output,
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
                &mut observed.made
            } else {
                &mut observed.files
            }
            .insert(read.name.clone());
        }

        // Once it is removed, the gate runs again, and cleanly.
        observed
            .files
            .extend(findings.doubt.as_ref().map(|file| file.name.clone()));
        if let Some(sources) = &sources {
            observed.listings = listings(findings, sources);
        }
        if gate.outputs.is_none() || key::output_set(self.scope, gate)?.starts().next().is_some() {
            observed.extras = findings.extras.clone();
        }
        Ok(observed)
    }
}

/// make and Python list the root for reasons of their own, so there only files like those that were
/// read count.
fn listings(findings: &Findings, sources: &FileSet) -> BTreeSet<(String, String)> {
    let mut listings = BTreeSet::new();
    for folder in &findings.listed_folders {
        if folder.is_empty() {
            let endings = findings
                .reads
                .iter()
                .filter(|read| !read.name.contains('/'))
                .map(|read| kinds::extension(&read.name));
            listings.extend(
                endings
                    .filter(|ending| !ending.is_empty())
                    .map(|ending| (String::new(), ending.to_owned())),
            );
        } else if !sources.has(folder.as_bytes()) && !sources.leaves_out(folder.as_bytes()) {
            listings.insert((folder.clone(), ANY.to_owned()));
        }
    }
    listings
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
