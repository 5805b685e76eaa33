//! What each gate has made and read in one checkout, so that an incremental build cannot hide a change.
//!
//! `GateHistory::open` looks at the checkout, `prepare` makes the build tools see all that has changed since
//! the gate's last run, and `finish` finds out what this run made, what it read, and whether it built on
//! anything that cannot be accounted for.

mod changes;
mod cmake;
mod depends;
mod finish;
mod gate;
pub mod kinds;
mod origin;
mod prepare;
mod reconfigure;
mod records;
mod work;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use self::finish::{Findings, ReadFile};
pub use self::gate::{GateHistory, Site, Touch};
pub use self::records::Maker;
use self::records::{Freshness, Leftovers};
use crate::config::{Config, GateId};
use crate::host::stamp::Stamp;
use crate::host::{hash, lock};

/// The histories of all gates in one checkout.
pub struct Histories {
    folder: PathBuf,
    root: PathBuf,
    gates: Vec<String>,
    /// Each is read on first use.
    leftovers: Mutex<HashMap<String, Arc<Leftovers>>>,
}

impl Histories {
    pub fn new(folder: PathBuf, root: &Path, config: &Config) -> Histories {
        let gates = config.gate_names().chain([config.name_of(GateId::Setup)]).map(str::to_owned).collect();
        Histories { folder, root: root.to_owned(), gates, leftovers: Mutex::default() }
    }

    fn file(&self, kind: &str, owner: &str) -> PathBuf {
        self.folder.join(format!("{kind}-{}", hash::short(owner.as_bytes())))
    }

    fn leftovers(&self, gate: &str) -> Arc<Leftovers> {
        let mut known = lock(&self.leftovers);
        known.entry(gate.to_owned()).or_insert_with(|| Arc::new(records::load(&self.file("made", gate)))).clone()
    }

    fn save_leftovers(&self, gate: &str, mut leftovers: Leftovers) -> io::Result<()> {
        leftovers.drop_unused_makers();
        if *self.leftovers(gate) != leftovers {
            records::save(&self.file("made", gate), &leftovers)?;
            lock(&self.leftovers).insert(gate.to_owned(), Arc::new(leftovers));
        }
        Ok(())
    }

    /// The gates other than `gate` that have made the file, as it is now, each with its run's doubt. Gates that
    /// ran side by side may both claim it.
    fn other_makers(&self, gate: &str, name: &str, stamp: &Stamp) -> Vec<(&str, Option<String>)> {
        let claim = |other: &str| self.leftovers(other).maker_of(name, stamp).map(|maker| maker.doubt.clone());
        let others = self.gates.iter().filter(|other| *other != gate);
        others.filter_map(|other| Some((other.as_str(), claim(other)?))).collect()
    }

    /// Whether the gate has made the file, and nobody has changed it since.
    pub fn has_made(&self, gate: &str, name: &str) -> bool {
        Stamp::of(&self.root.join(name)).is_ok_and(|stamp| self.leftovers(gate).maker_of(name, &stamp).is_some())
    }

    /// Records files that were restored in place of a run. A later run makes them anew, since it is not known
    /// here what they were made from.
    pub fn add_restored<'a>(
        &self,
        gate: &str,
        maker: &Maker,
        names: impl Iterator<Item = &'a String>,
    ) -> io::Result<()> {
        let mut leftovers = (*self.leftovers(gate)).clone();
        for name in names {
            leftovers.add(name, &Stamp::of(&self.root.join(name))?, maker, Freshness::Outdated);
        }
        self.save_leftovers(gate, leftovers)
    }

    /// Stands for the gate's leftovers at and below these paths, as its last run left them.
    pub fn digest_of_leftovers(&self, gate: &str, paths: &[String]) -> String {
        let leftovers = self.leftovers(gate);
        let inside = leftovers.files.iter().filter(|(name, _)| is_within_any(name, paths));
        hash::of_texts(inside.map(|(name, leftover)| format!("{name} {}", leftover.stamp)))
    }

    /// Whether those leftovers are all still there, and only gates have changed them.
    pub fn are_leftovers_intact(&self, gate: &str, paths: &[String]) -> bool {
        let leftovers = self.leftovers(gate);
        leftovers.files.keys().filter(|name| is_within_any(name, paths)).all(|name| {
            Stamp::of(&self.root.join(name)).is_ok_and(|stamp| {
                stamp.kind == crate::host::stamp::Kind::Folder
                    || leftovers.maker_of(name, &stamp).is_some()
                    || !self.other_makers(gate, name, &stamp).is_empty()
            })
        })
    }
}

/// `paths` are sorted.
pub fn is_within_any(name: &str, paths: &[String]) -> bool {
    let ends = name.match_indices('/').map(|(end, _)| end).chain([name.len()]);
    ends.map(|end| &name[..end]).any(|above| paths.binary_search_by(|path| path.as_str().cmp(above)).is_ok())
}
