//! A gate's key: everything that its result depends on, by name, so that a change can be named too.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::Results;
use crate::config::{Gate, GateId};
use crate::eval::Scope;
use crate::host::file_set::{FileSet, Found};
use crate::host::glob::Pattern;
use crate::host::hash::Digest;
use crate::host::stamp::Kind;
use crate::host::{files, git, hash, lock};
use crate::plan::Job;
use crate::store::StatCache;

/// Files with their stamps and their content's hashes, sorted.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<Found>,
    pub digests: Vec<Digest>,
}

/// What tells one state of a file from another.
pub fn mark(kind: Kind, digest: &Digest) -> String {
    format!("{}{}", kind as u8, &hash::hex(*digest)[..32])
}

impl Listing {
    pub fn digest(&self) -> String {
        let mut bytes = Vec::with_capacity(self.found.len() * 100);
        for ((name, stamp), digest) in self.found.iter().zip(&self.digests) {
            [&name[..], &[0, stamp.kind as u8], digest].iter().for_each(|part| bytes.extend_from_slice(part));
        }
        hash::hex(hash::digest(&bytes))
    }

    pub fn marks(&self) -> BTreeMap<String, String> {
        self.found
            .iter()
            .zip(&self.digests)
            .map(|((name, stamp), digest)| (String::from_utf8_lossy(name).into_owned(), mark(stamp.kind, digest)))
            .collect()
    }
}

pub struct Key {
    pub text: String,
    pub inputs: BTreeMap<String, String>,
    pub sources: Listing,
    /// The stamps of all files that went into it, which show a change even if it was undone since.
    pub stamps: String,
}

pub enum KeyError {
    /// The config asks for something that is not there.
    Mistake(String),
    Unreadable(io::Error),
}

impl From<io::Error> for KeyError {
    fn from(error: io::Error) -> KeyError {
        KeyError::Unreadable(error)
    }
}

pub const SOURCES: &str = "the sources";

fn all_below(folder: &Path) -> Pattern {
    Pattern::literal(&files::slashed(folder))
}

impl Results<'_> {
    fn patterns(
        &self,
        scope: &Scope,
        gate: &Gate,
        key: Option<&crate::config::Templated>,
    ) -> Result<Vec<Pattern>, KeyError> {
        let patterns = scope
            .before_gate(gate)
            .and_then(|scope| scope.optional_patterns(key))
            .map_err(|error| KeyError::Unreadable(io::Error::other(error.problem.message)))?;
        match patterns.iter().any(|pattern| pattern.text().is_empty()) {
            true => Err(KeyError::Mistake(format!(
                "a path in the `sources` or `outputs` of {} came out empty",
                gate.name()
            ))),
            false => Ok(patterns),
        }
    }

    pub(super) fn outputs_of(&self, scope: &Scope, gate: &Gate) -> Result<FileSet, KeyError> {
        let (root, selection) =
            (scope.root(), FileSet::new(scope.root(), &self.patterns(scope, gate, gate.outputs.as_ref())?)?);
        if let Some(start) =
            selection.starts().find(|start| !start.starts_with(root) || start.starts_with(root.join(".git")))
        {
            return Err(KeyError::Mistake(format!("the output {} is not inside the project", files::slashed(start))));
        }
        Ok(selection)
    }

    pub(super) fn hashed(&self, root: &Path, found: Vec<Found>) -> io::Result<Listing> {
        let mut memory = lock(&self.hashes);
        let memory = memory.get_or_insert_with(|| StatCache::open(&self.home.hashes(root)));
        let digests =
            memory.hashes(root, &found.iter().map(|(name, stamp)| (&name[..], *stamp)).collect::<Vec<_>>())?;
        Ok(Listing { found, digests })
    }

    /// Call before taking stamps, so that files which earlier gates wrote can be remembered too.
    pub(super) fn tick(&self, root: &Path) {
        lock(&self.hashes).get_or_insert_with(|| StatCache::open(&self.home.hashes(root))).renew();
    }

    /// No gate's outputs are sources: neither its own, nor, for the whole tree, any other's.
    fn sources(
        &self,
        scope: &Scope,
        mut patterns: Vec<Pattern>,
        without: &[&Gate],
    ) -> Result<(Listing, Vec<String>), KeyError> {
        let root = scope.root();
        for gate in without {
            let outputs = self.patterns(scope, gate, gate.outputs.as_ref()).unwrap_or_default();
            // With a `!` of its own, a gate's outputs are not all that its globs match.
            patterns.extend(
                outputs
                    .iter()
                    .filter(|_| outputs.iter().all(|output| output.without_prefix('!').is_none()))
                    .map(|output| output.with_prefix("!")),
            );
        }
        patterns.extend(
            self.home
                .path()
                .starts_with(git::top_of(root).unwrap_or(root))
                .then(|| all_below(self.home.path()).with_prefix("!")),
        );
        patterns
            .retain(|pattern| pattern.without_prefix('!').is_none_or(|unwanted| !root.starts_with(unwanted.text())));
        let (found, unmatched) = FileSet::new(root, &patterns)?.sources(scope.env())?;
        Ok((self.hashed(root, found)?, unmatched))
    }

    /// `scope` is the run's, with the captures so far.
    pub(super) fn key(&self, scope: &Scope, job: &Job) -> Result<Key, KeyError> {
        self.tick(scope.root());
        self.key_with(scope, job, &mut BTreeMap::new())
    }

    /// `shares` holds what each needed gate adds, with its stamps, so that each is read once.
    fn key_with(
        &self,
        scope: &Scope,
        job: &Job,
        shares: &mut BTreeMap<usize, Option<(String, String)>>,
    ) -> Result<Key, KeyError> {
        let scope = &scope.in_cell(job.cell.as_ref());
        let (config, root) = (&scope.config, scope.root());
        let gate = config.gate(job.gate);
        let sources = match &gate.sources {
            Some(_) => match self.sources(scope, self.patterns(scope, gate, gate.sources.as_ref())?, &[gate])? {
                (_, unmatched) if !unmatched.is_empty() => {
                    return Err(KeyError::Mistake(format!(
                        "nothing matches `{}` in the `sources` of {}",
                        unmatched[0],
                        gate.name()
                    )));
                }
                (sources, _) => sources,
            },
            None => {
                self.sources(
                    scope,
                    vec![all_below(git::top_of(root).unwrap_or(root))],
                    &config.gates.iter().map(|gate| &gate.value).collect::<Vec<_>>(),
                )?
                .0
            }
        };
        let stamps_of = |listing: &Listing| {
            hash::short(listing.found.iter().map(|(_, stamp)| stamp.bytes()).collect::<Vec<_>>().as_flattened())
        };
        let (mut inputs, mut stamps) = (scope.in_cell(job.cell.as_ref()).inputs(job.gate).by_id(), stamps_of(&sources));
        if gate.container.is_some() {
            let image = lock(&self.images)
                .get(&job.label)
                .cloned()
                .ok_or_else(|| io::Error::other(format!("the image of {} is not known yet", job.label)))?;
            inputs.insert("the container's image".to_owned(), image);
        }
        inputs.insert(SOURCES.to_owned(), sources.digest());
        for index in self.plan.all_needs(job) {
            let (need, needed) = (&self.jobs[index], config.gate(self.jobs[index].gate));
            if !shares.contains_key(&index) {
                let share = if needed.only_checks() {
                    None
                } else if need.gate == GateId::Setup {
                    Some((
                        hash::of_texts(scope.in_cell(need.cell.as_ref()).inputs(need.gate).by_id().values()),
                        String::new(),
                    ))
                } else if needed.outputs.is_some() {
                    let outputs =
                        self.hashed(root, self.outputs_of(&scope.in_cell(need.cell.as_ref()), needed)?.all()?.0)?;
                    Some((outputs.digest(), String::new()))
                } else {
                    let key = self.key_with(scope, need, shares).map_err(|doubt| match doubt {
                        KeyError::Mistake(reason) => KeyError::Unreadable(io::Error::other(reason)),
                        other => other,
                    })?;
                    // Its key stands for what it leaves behind, and so counts only if that is what it last did here.
                    if need.is_left_out() && self.state(&scope.in_cell(need.cell.as_ref()), need).passed_key != key.text
                    {
                        return Err(
                            io::Error::other(format!("{} is left out, and has no `outputs`", need.label)).into()
                        );
                    }
                    Some((key.text, key.stamps))
                };
                shares.insert(index, share);
            }
            if let Some((share, its_stamps)) = &shares[&index] {
                let what = if needed.outputs.is_some() {
                    "the outputs"
                } else if needed.sources.is_some() || need.gate == GateId::Setup {
                    "the inputs"
                } else {
                    "the whole tree (for lack of `sources`)"
                };
                inputs.insert(format!("{what} of {}", need.label), share.clone());
                stamps = hash::short(format!("{stamps}{its_stamps}").as_bytes());
            }
        }
        Ok(Key { text: hash::of_texts(inputs.iter().flat_map(|(name, value)| [name, value])), inputs, sources, stamps })
    }
}
