//! Which checkout some state belongs to, so that it can go when that checkout has gone.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::format::Format;
use super::home::{Home, key_of};
use super::section::Section;
use crate::files;

const FORMAT: Format = Format::with_first_line("xtask-origin", 1);
const FILE: &str = "origin";

/// Is kept with the state of each folder in which gates have run.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The user's checkout.
    checkout: PathBuf,
    /// Where the gates ran: the checkout itself, or a folder in one of its snapshots.
    root: PathBuf,
    /// The file system that held the checkout.
    device: Option<u64>,
}

impl Origin {
    pub fn note(home: &Home, checkout: &Path, root: &Path) -> io::Result<()> {
        let origin = Origin {
            checkout: checkout.to_owned(),
            root: root.to_owned(),
            device: files::device_of(checkout),
        };

        let file = home.checkout(root).join(FILE);
        if FORMAT.read_if_usable::<Origin>(&file).as_ref() == Some(&origin) {
            return Ok(());
        }
        FORMAT.write(&file, &origin)
    }

    /// The origins whose checkouts have been removed.
    pub(super) fn all_gone(home: &Home) -> Vec<Origin> {
        let states = Section::Checkouts.items(home);
        states
            .iter()
            .filter_map(|state| FORMAT.read_if_usable(&state.join(FILE)))
            .filter(Origin::is_gone)
            .collect()
    }

    /// Where a disk is merely unmounted, what is left of the path lies on another one, or on none.
    fn is_gone(&self) -> bool {
        if !matches!(self.checkout.try_exists(), Ok(false)) {
            return false;
        }

        let nearest = self.checkout.ancestors().find(|above| above.exists());
        nearest.is_some_and(|above| files::device_of(above) == self.device)
    }

    /// Whether an item of the state folder is of no use without this checkout.
    pub(super) fn owns(&self, section: Section, item: &Path) -> bool {
        let name = item.file_name().unwrap_or_default();
        match section {
            Section::Snapshots => {
                self.root != self.checkout && self.root.iter().any(|part| part == name)
            }
            Section::Checkouts => *name == *key_of(&self.root),
            Section::Logs => *name == *key_of(&self.checkout),
            _ => false,
        }
    }
}
