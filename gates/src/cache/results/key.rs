//! A gate's key: everything that its result depends on, by name, so that a change can be named too.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use super::listing::{FileHashes, Listing};
use super::state::States;
use crate::config::{Gate, GateId, Templated};
use crate::eval::{Input, Inputs, Scope};
use crate::host::file_set::FileSet;
use crate::host::glob::Pattern;
use crate::host::process::Owner;
use crate::host::{files, git, hash};
use crate::plan::{Job, Plan, Walk};

pub struct Key {
    pub text: String,
    pub inputs: Inputs,
    pub sources: Listing,
    /// A digest of the stamps of all files that went into it, which shows a change even if it was undone since.
    pub stamps: String,
}

/// What a gate adds to the keys of the gates that need it.
#[derive(Clone)]
pub enum Share {
    /// It only checks.
    Nothing,
    /// A digest of its `outputs`. What it needs counts by itself.
    Outputs(String),
    /// Its own key, which stands for whatever it leaves behind, and covers all that it needs.
    Key { text: String, stamps: String },
}

impl Share {
    pub(super) fn of(gate: &Gate, key: &Key, outputs: &Listing) -> Share {
        if gate.only_checks() {
            Share::Nothing
        } else if gate.outputs.is_some() {
            Share::Outputs(outputs.digest())
        } else {
            Share::Key { text: key.text.clone(), stamps: key.stamps.clone() }
        }
    }
}

/// What the gates that have had their turn tell the later ones, by their jobs' indices.
#[derive(Clone, Default)]
pub struct Upstream {
    /// The ids of their containers' images.
    pub images: BTreeMap<usize, String>,
    /// Known only while no gate has touched a file since. The others are found out afresh.
    pub shares: BTreeMap<usize, Share>,
}

#[derive(Debug)]
pub enum KeyError {
    /// The config asks for something that is not there, so the gate fails.
    Mistake(String),
    /// Some input cannot be read or vouched for, so the gate runs.
    Uncertain(String),
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (KeyError::Mistake(message) | KeyError::Uncertain(message)) = self;
        f.write_str(message)
    }
}

impl From<io::Error> for KeyError {
    fn from(error: io::Error) -> KeyError {
        KeyError::Uncertain(error.to_string())
    }
}

fn patterns(scope: &Scope, gate: &Gate, key: Option<&Templated>) -> Result<Vec<Pattern>, KeyError> {
    let evaluated = scope.before_gate(gate).and_then(|scope| scope.optional_patterns(key));
    let patterns = evaluated.map_err(|error| KeyError::Uncertain(error.to_string()))?;
    if patterns.iter().any(|pattern| pattern.text().is_empty()) {
        return Err(KeyError::Mistake(format!(
            "a path in the `sources` or `outputs` of {} came out empty",
            gate.name()
        )));
    }
    Ok(patterns)
}

pub(super) fn output_set(scope: &Scope, gate: &Gate) -> Result<FileSet, KeyError> {
    let root = scope.root();
    let outputs = FileSet::new(root, &patterns(scope, gate, gate.outputs.as_ref())?)?;
    if let Some(start) = outputs.starts().find(|start| !start.starts_with(root) || start.starts_with(root.join(".git")))
    {
        return Err(KeyError::Mistake(format!("the output {} is not inside the project", files::slashed(start))));
    }
    Ok(outputs)
}

fn all_below(folder: &Path) -> Pattern {
    Pattern::literal(&files::slashed(folder))
}

/// Makes one key. It reads what each needed gate adds at most once.
pub(super) struct KeyMaker<'a> {
    pub plan: &'a Plan,
    /// The run's, with the captures so far.
    pub scope: &'a Scope,
    pub state_folder: &'a Path,
    pub hashes: &'a FileHashes,
    pub states: &'a States<'a>,
    pub owner: &'a Owner,
    pub images: &'a BTreeMap<usize, String>,
    pub known_shares: &'a BTreeMap<usize, Share>,
    pub found_shares: BTreeMap<usize, Share>,
}

impl KeyMaker<'_> {
    pub fn key(&mut self, index: usize, image: Option<&str>) -> Result<Key, KeyError> {
        let job = &self.plan.jobs[index];
        let (scope, gate) = (self.scope.in_cell(job.cell.as_ref()), self.plan.gate(job));
        let sources = self.sources(&scope, gate)?;
        let (mut inputs, mut stamps) = (scope.inputs(job.gate), sources.digest_of_stamps());
        inputs.0.insert(Input::Sources, sources.digest());
        if gate.container.is_some() {
            let unknown = || KeyError::Uncertain(format!("the image of {} is not known yet", job.label));
            inputs.0.insert(Input::Image, image.ok_or_else(unknown)?.to_owned());
        }
        for need in self.needs_in_key(job) {
            let needed = &self.plan.jobs[need];
            let name = needed.label.to_string();
            match self.share(need)? {
                Share::Nothing => {}
                Share::Outputs(digest) => {
                    inputs.0.insert(Input::OutputsOf(name), digest);
                }
                Share::Key { text, stamps: its_stamps } => {
                    let is_whole_tree = needed.gate != GateId::Setup && self.plan.gate(needed).sources.is_none();
                    inputs.0.insert(if is_whole_tree { Input::TreeOf(name) } else { Input::InputsOf(name) }, text);
                    stamps = hash::short(format!("{stamps}{its_stamps}").as_bytes());
                }
            }
        }
        let text = hash::of_texts(inputs.by_id().iter().flat_map(|(id, value)| [id, value]));
        Ok(Key { text, inputs, sources, stamps })
    }

    /// The walk stops at a gate whose share is its key, since that covers the gates behind it.
    fn needs_in_key(&self, job: &Job) -> Vec<usize> {
        let mut needs = Vec::new();
        self.plan.walk_needs(job, |need| {
            let gate = self.plan.gate(&self.plan.jobs[need]);
            needs.push(need);
            if gate.only_checks() || gate.outputs.is_some() { Walk::Deeper } else { Walk::Stop }
        });
        needs
    }

    fn share(&mut self, index: usize) -> Result<Share, KeyError> {
        if let Some(share) = self.known_shares.get(&index).or(self.found_shares.get(&index)) {
            return Ok(share.clone());
        }
        let job = &self.plan.jobs[index];
        let (scope, gate) = (self.scope.in_cell(job.cell.as_ref()), self.plan.gate(job));
        let share = if gate.only_checks() {
            Share::Nothing
        } else if job.gate == GateId::Setup {
            Share::Key { text: hash::of_texts(scope.inputs(job.gate).by_id().values()), stamps: String::new() }
        } else if gate.outputs.is_some() {
            let (outputs, cancel) = (output_set(&scope, gate)?, &self.owner.cancel);
            Share::Outputs(self.hashes.list(cancel, || outputs.all(cancel))?.digest())
        } else {
            // A mistake there is for that gate to fail on.
            let image = self.images.get(&index).map(String::as_str);
            let key = self.key(index, image).map_err(|error| KeyError::Uncertain(error.to_string()))?;
            // Its key stands for what it leaves behind, and so counts only if that is what it last did here.
            if job.is_left_out() && self.states.read(index).passed_key != key.text {
                return Err(KeyError::Uncertain(format!("{} is left out, and has no `outputs`", job.label)));
            }
            Share::Key { text: key.text, stamps: key.stamps }
        };
        self.found_shares.insert(index, share.clone());
        Ok(share)
    }

    /// A gate without `sources` depends on the whole tree. No gate's outputs are sources: neither its own, nor,
    /// for the whole tree, any other's.
    fn sources(&self, scope: &Scope, gate: &Gate) -> Result<Listing, KeyError> {
        let root = scope.root();
        let top = git::top_of(root).unwrap_or(root);
        let (mut wanted, producers) = match &gate.sources {
            Some(key) => (patterns(scope, gate, Some(key))?, vec![gate]),
            None => (vec![all_below(top)], scope.config.gates.iter().map(|gate| &gate.value).collect()),
        };
        for producer in producers.into_iter().filter(|producer| producer.outputs.is_some()) {
            let outputs = patterns(scope, producer, producer.outputs.as_ref()).unwrap_or_default();
            // With a `!` of its own, a gate's outputs are not all that its globs match.
            if outputs.iter().all(|output| output.without_prefix('!').is_none()) {
                wanted.extend(outputs.iter().map(|output| output.with_prefix("!")));
            }
        }
        if self.state_folder.starts_with(top) {
            wanted.push(all_below(self.state_folder).with_prefix("!"));
        }
        // Leaving out a folder above the root would leave nothing.
        wanted.retain(|pattern| pattern.without_prefix('!').is_none_or(|unwanted| !root.starts_with(unwanted.text())));
        let set = FileSet::new(root, &wanted)?;
        let listing = self.hashes.list(&self.owner.cancel, || set.sources(scope.env(), self.owner))?;
        match listing.unmatched.first() {
            Some(glob) if gate.sources.is_some() => {
                Err(KeyError::Mistake(format!("nothing matches `{glob}` in the `sources` of {}", gate.name())))
            }
            _ => Ok(listing),
        }
    }
}
