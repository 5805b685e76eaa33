//! Making a gate's key.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::Results;
use super::error::NotStored;
use super::observed::Observed;
use super::state::Key;
use crate::declared::{KeyError, output_set, pattern_set, patterns};
use crate::listing::{FileDigests, Listing};
use gates_config::eval::{Input, Inputs, Scope};
use gates_config::plan::Plan;
use gates_config::plan::{Job, Walk};
use gates_config::{Gate, GateId};
use gates_host::file_set::FileSet;
use gates_host::glob::Pattern;
use gates_host::process::Owner;
use gates_host::{files, git, hash, lock};

/// What a gate adds to the keys of the gates that need it.
#[derive(Clone)]
pub enum KeyContribution {
    /// It only checks.
    Nothing,
    /// A digest of its `outputs`. What it needs counts by itself.
    Outputs(String),
    /// Its own key, which stands for whatever it leaves behind, and covers all that it needs.
    Key(String),
}

impl KeyContribution {
    pub(super) fn of(gate: &Gate, key: &Key, outputs: &Listing) -> KeyContribution {
        if gate.only_checks() {
            KeyContribution::Nothing
        } else if gate.outputs.is_some() {
            KeyContribution::Outputs(outputs.digest())
        } else {
            KeyContribution::Key(key.text.clone())
        }
    }
}

/// What the gates that have had their turn tell the later ones, by their jobs' indices.
#[derive(Clone, Default)]
pub struct Upstream {
    /// The ids of their containers' images.
    pub images: BTreeMap<usize, String>,
    /// Known only while no gate has touched a file since. The others are found out afresh.
    pub key_parts: BTreeMap<usize, KeyContribution>,
}

/// The outputs of these gates. With a `!` of its own, a gate's outputs are not all that its globs
/// match.
fn plain_outputs<'a>(scope: &Scope, gates: impl IntoIterator<Item = &'a Gate>) -> Vec<Pattern> {
    let lists = gates
        .into_iter()
        .filter(|gate| gate.outputs.is_some())
        .flat_map(|gate| patterns(scope, gate, gate.outputs.as_ref()));
    lists
        .filter(|outputs| {
            outputs
                .iter()
                .all(|output| output.without_prefix('!').is_none())
        })
        .flatten()
        .collect()
}

/// Of all cells, selected or not, since they share the checkout.
fn outputs_of_cells(plan: &Plan) -> Vec<Pattern> {
    let mut outputs = Vec::new();
    for gate in &plan.config.gates {
        let mut of_gate = Vec::new();
        for cell in plan.config.cells_of(gate) {
            for output in plain_outputs(&plan.scope.in_cell(Some(cell)), [&gate.value]) {
                if !of_gate.contains(&output) {
                    of_gate.push(output);
                }
            }
        }
        outputs.append(&mut of_gate);
    }
    outputs
}

fn digest_of(inputs: &Inputs) -> String {
    digest_of_map(&inputs.by_id())
}

fn digest_of_map(map: &BTreeMap<String, String>) -> String {
    hash::of_texts(map.iter().flat_map(|(name, value)| [name, value]))
}

fn all_below(folder: &Path) -> Pattern {
    Pattern::literal(&files::slashed(folder))
}

/// Makes one key. It reads what each needed gate adds at most once.
pub(super) struct KeyBuilder<'a> {
    pub results: &'a Results<'a>,
    /// The run's, with the captures so far.
    pub scope: &'a Scope,
    pub owner: &'a Owner,
    pub images: &'a BTreeMap<usize, String>,
    pub known_key_parts: &'a BTreeMap<usize, KeyContribution>,
    pub found_key_parts: BTreeMap<usize, KeyContribution>,
}

impl<'a> KeyBuilder<'a> {
    fn job(&self, index: usize) -> (&'a Job, &'a Gate, Scope) {
        let job = &self.results.plan.jobs[index];
        (
            job,
            self.results.plan.gate(job),
            self.scope.in_cell(job.cell.as_ref()),
        )
    }

    /// The key without what the gate has been seen to read.
    pub fn declared_key(&mut self, index: usize, image: Option<&str>) -> Result<Key, KeyError> {
        let (job, gate, scope) = self.job(index);
        if gate.container.is_some() && image.is_none() {
            return Err(KeyError::Uncertain(format!(
                "the image of {} is not known yet",
                job.label
            )));
        }

        let fingerprint =
            self.results
                .contents
                .fingerprinter
                .of(&scope, job.gate, image, &self.owner.cancel)?;
        if fingerprint.has_unknown_program() {
            return Err(KeyError::Uncertain(format!(
                "only the run can tell which program a step of {} starts",
                job.label
            )));
        }

        let mut inputs = fingerprint.inputs.clone();

        // `[setup]` runs every time, so it counts only by what it has read.
        let sources = if job.gate == GateId::Setup {
            Listing::default()
        } else {
            self.sources(&scope, gate)?
        };

        let stamps = sources.digest_of_stamps();
        inputs.0.insert(Input::Sources, sources.digest());
        if gate.runs_pre_commit() {
            inputs
                .0
                .insert(Input::HookFiles, hash::hex(self.results.kind.hook_files));
        }

        if job.gate != GateId::Setup && (gate.sources.is_none() || gate.runs_pre_commit()) {
            inputs.0.insert(
                Input::Name("a tracked file among the outputs".to_owned()),
                self.tracked_outputs(&scope)?,
            );
        }

        for need in self.needs_in_key(job) {
            let needed = &self.results.plan.jobs[need];
            let name = needed.result_label.to_string();
            let is_whole_tree =
                needed.gate != GateId::Setup && self.results.plan.gate(needed).sources.is_none();

            let (input, digest) = match self.key_part(need)? {
                KeyContribution::Nothing => continue,
                KeyContribution::Outputs(digest) => (Input::OutputsOf(name), digest),
                KeyContribution::Key(text) if is_whole_tree => (Input::TreeOf(name), text),
                KeyContribution::Key(text) => (Input::InputsOf(name), text),
            };

            // Several cells of a needed gate may go by one name.
            let known = inputs.0.entry(input).or_insert_with(|| digest.clone());
            if *known != digest {
                *known = hash::of_texts([known.as_str(), &digest]);
            }
        }

        let declared = digest_of(&inputs);
        Ok(Key {
            text: declared.clone(),
            declared,
            fingerprint,
            inputs,
            sources,
            reads: FileDigests::new(),
            stamps,
        })
    }

    /// Completes a key with the content that these files have now.
    pub fn set_reads(
        &self,
        key: &mut Key,
        index: usize,
        observed: &Observed,
    ) -> Result<(), KeyError> {
        let mut digests = FileDigests::new();
        if observed.reads_everything {
            // What the config says is in the fingerprint.
            let mut names = self.other_files(index)?;
            names.retain(|name| name != gates_config::FILE);
            digests = self
                .results
                .contents
                .digests_of(&names, &self.owner.cancel)?;
        } else if observed.depends_on_names() {
            digests = observed.digests_of_names(&self.other_files(index)?);
        }

        let root = self.scope.root();
        for name in observed
            .tested_for
            .iter()
            .filter(|name| root.join(name).exists())
        {
            digests.insert(name.clone(), "present".to_owned());
        }

        digests.append(&mut self.results.contents.digests_of(
            observed.files.iter().chain(&observed.made),
            &self.owner.cancel,
        )?);
        key.inputs.0.insert(Input::Reads, digest_of_map(&digests));
        key.text = digest_of(&key.inputs);
        key.reads = digests;
        Ok(())
    }

    pub fn outputs(&self, index: usize) -> Result<(FileSet, Listing), KeyError> {
        let (_, gate, scope) = self.job(index);
        let set = output_set(&scope, gate)?;
        let cancel = &self.owner.cancel;
        let secrets = &self.results.secrets;
        let listing = self.results.contents.checkout.list(cancel, || {
            let mut matches = set.outputs(cancel)?;
            self.results
                .records
                .drop_later_additions(gate.name(), &mut matches.files);
            let mut names = matches.files.iter().map(|file| file.path.to_string_lossy());
            if !secrets.is_empty() && names.any(|name| secrets.mask_text(&name) != name) {
                return Err(io::Error::other(NotStored::SecretInName));
            }
            Ok(matches)
        })?;
        Ok((set, listing))
    }

    /// A gate on another machine counts by its artifacts, since only those come to this checkout.
    fn artifacts_of(&self, index: usize) -> Result<KeyContribution, KeyError> {
        let (_, gate, scope) = self.job(index);
        let Some(set) = pattern_set(&scope, gate, gate.artifacts.as_ref())? else {
            return Ok(KeyContribution::Nothing);
        };

        let cancel = &self.owner.cancel;
        let listing = self
            .results
            .contents
            .checkout
            .list(cancel, || set.outputs(cancel))?;
        Ok(KeyContribution::Outputs(listing.digest()))
    }

    /// The walk stops at a gate that adds its own key, since that covers the gates behind it.
    fn needs_in_key(&self, job: &Job) -> Vec<usize> {
        let mut needs = Vec::new();
        let plan = self.results.plan;
        plan.walk_needs(job, |need| {
            needs.push(need);
            let need = &plan.jobs[need];
            let gate = plan.gate(need);
            if gate.only_checks() || gate.outputs.is_some() || plan.is_in_other_place(need) {
                Walk::Deeper
            } else {
                Walk::Stop
            }
        });
        needs
    }

    fn key_part(&mut self, index: usize) -> Result<KeyContribution, KeyError> {
        if let Some(part) = self
            .known_key_parts
            .get(&index)
            .or(self.found_key_parts.get(&index))
        {
            return Ok(part.clone());
        }

        let settled = lock(&self.results.settled).get(&index).cloned();
        if let Some(Some(part)) = settled {
            return Ok(part);
        }

        let (job, gate, _) = self.job(index);
        let part = if gate.only_checks() {
            KeyContribution::Nothing
        } else if self.results.plan.is_in_other_place(job) {
            self.artifacts_of(index)?
        } else if gate.outputs.is_some() {
            KeyContribution::Outputs(self.outputs(index)?.1.digest())
        } else {
            // A mistake there is for that gate to fail on.
            let image = self.images.get(&index).map(String::as_str);
            let mut key = self
                .declared_key(index, image)
                .map_err(|error| KeyError::Uncertain(error.to_string()))?;
            let state = self.results.states.read(index);
            self.set_reads(&mut key, index, &state.observed)?;

            // Its key stands for what it leaves behind, and so counts only if that is what it last
            // did here.
            if job.is_left_out() && state.passed_key != key.text {
                return Err(KeyError::Uncertain(format!(
                    "{} is left out, and has no `outputs`",
                    job.label
                )));
            }

            if let Some(caveat) = &state.caveat
                && (job.runs() || job.is_left_out())
            {
                return Err(KeyError::Uncertain(format!(
                    "nothing can be built on {}, since {caveat}",
                    job.label
                )));
            }

            let part = KeyContribution::Key(key.text);
            if settled.is_some() {
                lock(&self.results.settled).insert(index, Some(part.clone()));
            }
            part
        };

        self.found_key_parts.insert(index, part.clone());
        Ok(part)
    }

    /// Less `outputs`, and the state folder.
    fn file_set(
        &self,
        scope: &Scope,
        mut wanted: Vec<Pattern>,
        outputs: &[Pattern],
    ) -> Result<FileSet, KeyError> {
        let root = scope.root();
        let state_folder = self.results.home.path();
        wanted.extend(outputs.iter().map(|output| output.with_prefix("!")));
        if state_folder.starts_with(git::top_or_itself(root)) {
            wanted.push(all_below(state_folder).with_prefix("!"));
        }

        // Leaving out a folder above the root would leave nothing.
        wanted.retain(|pattern| {
            pattern
                .without_prefix('!')
                .is_none_or(|unwanted| !root.starts_with(unwanted.text()))
        });
        Ok(FileSet::new(root, &wanted)?)
    }

    /// The outputs of every gate. Those that rest on a capture are known only in `scope`'s cell.
    fn all_outputs(&self, scope: &Scope) -> Vec<Pattern> {
        let plan = self.results.plan;
        let gates = plan.config.gates.iter().map(|gate| &gate.value);
        let of_cells = self
            .results
            .outputs_of_cells
            .get_or_init(|| outputs_of_cells(plan));

        [of_cells.clone(), plain_outputs(scope, gates)].concat()
    }

    /// The sorted names of the project's files that are neither the gate's sources nor any gate's
    /// outputs.
    fn other_files(&self, index: usize) -> Result<Vec<String>, KeyError> {
        let (_, gate, scope) = self.job(index);
        let mut wanted = vec![all_below(scope.root())];
        for source in patterns(&scope, gate, gate.sources.as_ref())? {
            wanted.push(if source.without_prefix('!').is_some() {
                source
            } else {
                source.with_prefix("!")
            });
        }

        let matches = self
            .file_set(&scope, wanted, &self.all_outputs(&scope))?
            .sources(scope.env(), self.owner)?;
        Ok(matches
            .files
            .iter()
            .map(|file| file.path.to_string_lossy().into_owned())
            .collect())
    }

    /// The whole tree leaves outputs out, but a tracked file among them is part of it all the same.
    fn tracked_outputs(&self, scope: &Scope) -> Result<String, KeyError> {
        let outputs = self.all_outputs(scope);
        if outputs.is_empty() {
            return Ok(String::new());
        }

        let set = FileSet::new(scope.root(), &outputs)?;
        let tracked = git::tracked_from(scope.root(), scope.env(), self.owner)?;
        let among_outputs = tracked.iter().filter(|path| set.has(path));
        let names = Vec::from_iter(among_outputs.map(|path| path.to_string_lossy().into_owned()));
        let digests = self
            .results
            .contents
            .digests_of(&names, &self.owner.cancel)?;
        Ok(digest_of_map(&digests))
    }

    /// A gate without `sources` depends on the whole tree, and so do hooks. No gate's outputs are
    /// sources: neither its own, nor, for the whole tree, any other's.
    fn sources(&self, scope: &Scope, gate: &'a Gate) -> Result<Listing, KeyError> {
        let mut wanted = patterns(scope, gate, gate.sources.as_ref())?;
        let mut outputs = plain_outputs(scope, [gate]);
        if gate.sources.is_none() || gate.runs_pre_commit() {
            wanted.push(all_below(git::top_of(scope.root()).unwrap_or(scope.root())));
            outputs = self.all_outputs(scope);
        }

        let set = self.file_set(scope, wanted, &outputs)?;
        let listing = self
            .results
            .contents
            .checkout
            .list(&self.owner.cancel, || set.sources(scope.env(), self.owner))?;
        match listing.unmatched.first() {
            Some(glob) if gate.sources.is_some() => Err(KeyError::Mistake(format!(
                "nothing matches `{glob}` in the `sources` of {}",
                gate.name()
            ))),
            _ => Ok(listing),
        }
    }
}
