//! What each gate has made and read in one checkout, so that an incremental build cannot hide a
//! change.
//!
//! `GateHistory::open` looks at the checkout, `prepare` makes the build tools see all that has
//! changed since the gate's last run, and `finish` finds out what this run made, what it read, and
//! whether it built on anything that cannot be accounted for.

mod aside;
mod changes;
pub mod cmake;
mod depends;
mod finish;
mod gate;
pub mod kinds;
mod ninja_log;
mod origin;
mod prepare;
mod python;
mod reconfigure;
mod records;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use self::finish::{Findings, ReadFile};
pub use self::gate::{GateContext, GateHistory, Touch};
pub use self::records::Recipe;
use self::records::{BuiltFile, BuiltFiles, Freshness};
use gates_config::{Config, GateId};
use gates_host::file_set::Stamped;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{files, hash, lock};

/// The histories of all gates in one checkout.
pub struct Histories {
    folder: PathBuf,
    root: PathBuf,
    /// In the order in which they run.
    gates: Vec<String>,
    /// Each is read on first use.
    built_files: Mutex<HashMap<String, Arc<BuiltFiles>>>,
}

/// A gate's record of having made a file.
struct Claim<'a> {
    gate: &'a str,
    doubt: Option<String>,
    is_superseded: bool,
}

impl Histories {
    pub fn new(folder: PathBuf, root: &Path, config: &Config) -> Histories {
        let gates = [config.name_of(GateId::Setup)]
            .into_iter()
            .chain(config.gate_names())
            .map(str::to_owned)
            .collect();
        Histories {
            folder,
            root: root.to_owned(),
            gates,
            built_files: Mutex::default(),
        }
    }

    fn file(&self, kind: &str, owner: &str) -> PathBuf {
        self.folder
            .join(format!("{kind}-{}", hash::short(owner.as_bytes())))
    }

    fn built_files(&self, gate: &str) -> Arc<BuiltFiles> {
        let mut known = lock(&self.built_files);
        known
            .entry(gate.to_owned())
            .or_insert_with(|| Arc::new(records::load(&self.file("made", gate))))
            .clone()
    }

    fn save_built_files(&self, gate: &str, mut built_files: BuiltFiles) -> io::Result<()> {
        built_files.drop_unused_recipes();
        if *self.built_files(gate) != built_files {
            records::save(&self.file("made", gate), &built_files)?;
            lock(&self.built_files).insert(gate.to_owned(), Arc::new(built_files));
        }
        Ok(())
    }

    /// Of the gates other than `gate`, on the file as it is now. Gates that ran side by side may
    /// both claim it.
    fn other_claims(&self, gate: &str, name: &str, stamp: &Stamp) -> Vec<Claim<'_>> {
        let mut claims = Vec::new();
        for other in self.gates.iter().filter(|other| *other != gate) {
            let built_files = self.built_files(other);
            if let Some(built_file) = built_files.unchanged(name, stamp) {
                let doubt = built_files.recipe(built_file).doubt.clone();
                claims.push(Claim {
                    gate: other,
                    doubt,
                    is_superseded: built_file.superseded,
                });
            }
        }
        claims
    }

    /// Takes out of a gate's outputs what later gates have added there, such as ctest's logs. An
    /// object or a binary stays, since this gate's build may count on it by now.
    pub(crate) fn drop_later_additions(&self, gate: &str, outputs: &mut Vec<Stamped>) {
        for later in self.gates.iter().skip_while(|other| *other != gate).skip(1) {
            if outputs.is_empty() {
                return;
            }

            let added = self.built_files(later);
            outputs.retain(|Stamped { path, stamp }| {
                let name = path.to_string_lossy();
                if stamp.kind == Kind::Folder {
                    return !added.folders.contains(&*name);
                }

                added.unchanged(&name, stamp).is_none_or(|built_file| {
                    built_file.adopted
                        || kinds::role(&name, stamp.kind).is_product()
                        || self.has_made(gate, &name)
                })
            });
        }
    }

    /// Whether the gate has made the file, and nobody has changed it since.
    pub(crate) fn has_made(&self, gate: &str, name: &str) -> bool {
        Stamp::of(&self.root.join(name))
            .is_ok_and(|stamp| self.built_files(gate).unchanged(name, &stamp).is_some())
    }

    /// Records files that were restored in place of a run. A later run makes them anew, since it is
    /// not known here what they were made from.
    pub(crate) fn add_restored<'a>(
        &self,
        gate: &str,
        recipe: &Recipe,
        names: impl Iterator<Item = &'a String>,
    ) -> io::Result<()> {
        let mut built_files = (*self.built_files(gate)).clone();
        let of_cell =
            |built_file: &BuiltFile| self.built_files(gate).recipe(built_file).cell == recipe.cell;

        for built_file in built_files
            .files
            .values_mut()
            .filter(|built_file| of_cell(built_file))
        {
            built_file.superseded = true;
        }

        for name in names {
            built_files.add(
                name,
                &Stamp::of(&self.root.join(name))?,
                recipe,
                Freshness::Outdated,
            );
        }

        self.save_built_files(gate, built_files)
    }

    /// Stands for the gate's built files at and below these paths, as its last run left them.
    pub(crate) fn digest_of_built_files(&self, gate: &str, paths: &[String]) -> String {
        let built_files = self.built_files(gate);
        let inside = built_files
            .files
            .iter()
            .filter(|(name, _)| is_within_any(name, paths));
        hash::of_texts(inside.map(|(name, built_file)| format!("{name} {}", built_file.stamp)))
    }

    /// Whether those built files are all still there, and only gates have changed them.
    pub(crate) fn are_built_files_intact(&self, gate: &str, paths: &[String]) -> bool {
        let built_files = self.built_files(gate);
        built_files
            .files
            .keys()
            .filter(|name| is_within_any(name, paths))
            .all(|name| {
                Stamp::of(&self.root.join(name)).is_ok_and(|stamp| {
                    stamp.kind == Kind::Folder
                        || built_files.unchanged(name, &stamp).is_some()
                        || !self.other_claims(gate, name, &stamp).is_empty()
                })
            })
    }
}

/// What all gates in all cells have done in a checkout, by names from its root.
#[derive(Default)]
pub struct KnownFiles {
    /// Nobody has changed them since.
    pub made: BTreeSet<String>,
    /// The folders that were not there before a gate ran.
    pub made_folders: BTreeSet<String>,
    pub read: BTreeSet<String>,
    /// The folders that a gate has listed. The root's name is empty.
    pub listed: BTreeSet<String>,
}

impl KnownFiles {
    /// Only `read` and `listed`, and only of the job with this label.
    pub(crate) fn read_by(folder: &Path, label: &gates_config::plan::Label) -> KnownFiles {
        let file = folder.join(format!(
            "reads-{}",
            hash::short(label.to_string().as_bytes())
        ));
        let reads: records::Reads = records::load(&file);
        KnownFiles {
            read: reads.files.into_keys().collect(),
            listed: reads.listed_folders,
            ..KnownFiles::default()
        }
    }

    /// `folder` holds the checkout's histories.
    pub fn load(folder: &Path, root: &Path) -> KnownFiles {
        let mut known = KnownFiles::default();
        for entry in files::list(folder).unwrap_or_default() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("made-") {
                let built_files: BuiltFiles = records::load(&entry.path());
                let is_unchanged = |name: &&String| {
                    Stamp::of(&root.join(name))
                        .is_ok_and(|stamp| built_files.unchanged(name, &stamp).is_some())
                };

                known
                    .made
                    .extend(built_files.files.keys().filter(is_unchanged).cloned());
                known.made_folders.extend(built_files.folders);
            } else if name.starts_with("reads-") {
                let reads: records::Reads = records::load(&entry.path());
                known.read.extend(reads.files.into_keys());
                known.listed.extend(reads.listed_folders);
            }
        }
        known
    }
}

/// `paths` are sorted.
pub(crate) fn is_within_any(name: &str, paths: &[String]) -> bool {
    let ends = name
        .match_indices('/')
        .map(|(end, _)| end)
        .chain([name.len()]);
    ends.map(|end| &name[..end]).any(|above| {
        paths
            .binary_search_by(|path| path.as_str().cmp(above))
            .is_ok()
    })
}
