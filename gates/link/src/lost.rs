//! A note of a run whose host was lost, and whose cleanup may be pending in a journal there.

use std::io;
use std::path::{Path, PathBuf};

use gates_host::store::{Format, Home};
use gates_host::{files, hash};
use serde::{Deserialize, Serialize};

use crate::address::Address;

const FORMAT: Format = Format::with_first_line("xtask-lost-run", 1);
const FOLDER: &str = "lost-runs";

#[derive(Debug, Serialize, Deserialize)]
pub struct LostRun {
    pub address: Address,
    pub node: String,
    /// The project's folder on that node.
    pub root: String,
    /// The variables that a job for its cleanup must not inherit.
    pub withheld: Vec<String>,
}

impl LostRun {
    /// The notes of the user's checkout `origin`, or of all checkouts, each with its file.
    pub fn all(home: &Home, origin: Option<&Path>) -> io::Result<Vec<(LostRun, PathBuf)>> {
        let states = match origin {
            Some(origin) => vec![home.checkout(origin)],
            None => paths_in(&home.checkouts())?,
        };

        let mut notes = Vec::new();
        for state in states.iter().filter(|state| state.is_dir()) {
            for file in paths_in(&state.join(FOLDER))? {
                notes.extend(FORMAT.read_if_usable(&file).map(|note| (note, file)));
            }
        }
        Ok(notes)
    }

    pub fn save(&self, home: &Home, origin: &Path) -> io::Result<()> {
        FORMAT.write(&self.file(home, origin), self)
    }

    /// For when a later run in the same place has finished the cleanup.
    pub fn forget(&self, home: &Home, origin: &Path) -> io::Result<()> {
        files::remove(&self.file(home, origin))
    }

    fn file(&self, home: &Home, origin: &Path) -> PathBuf {
        let name = hash::of_texts([&self.address.name, &self.node, &self.root]);
        home.checkout(origin).join(FOLDER).join(name)
    }
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = files::if_present(files::list(folder))?.unwrap_or_default();
    Ok(entries.iter().map(|entry| entry.path()).collect())
}
