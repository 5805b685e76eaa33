//! Measuring and trimming `GATES_HOME`. Nothing goes that a live run or a pending cleanup needs.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tracing::debug;

use super::home::Home;
use super::install_dir;
use super::journal_name::JournalName;
use super::lock::{self, InUse, Lock};
use super::section::Section;
use crate::files;

/// How much of one section there is, or has been removed.
#[derive(Default)]
pub struct Usage {
    pub what: &'static str,
    pub items: usize,
    pub bytes: u64,
    /// The items that are old enough to go, and are kept because they are needed.
    pub in_use: usize,
}

/// A live run may remove files meanwhile. The size is then that of the files seen so far.
fn size_on_disk(item: &Path) -> u64 {
    let mut bytes = 0;
    let walked = files::walk(item, &mut |_, meta| {
        if meta.is_file() {
            bytes += meta.len();
        }
        Ok(())
    });

    if let Err(error) = walked {
        debug!("a size is incomplete: {error}");
    }
    bytes
}

/// Measures each section.
pub fn usage(home: &Home) -> Vec<Usage> {
    let mut all = Vec::new();
    for section in Section::ALL {
        let items = section.items(home);
        all.push(Usage {
            what: section.description(),
            items: items.len(),
            bytes: items.iter().map(|item| size_on_disk(item)).sum(),
            in_use: 0,
        });
    }
    all
}

/// Removes what has not been used for `age`, and returns how much that was.
pub fn prune(home: &Home, age: Duration) -> io::Result<Vec<Usage>> {
    let mut removed = Vec::new();
    for section in Section::ALL {
        if section != Section::Journals {
            removed.push(prune_section(home, section, age)?);
        }
    }
    Ok(removed)
}

fn prune_section(home: &Home, section: Section, age: Duration) -> io::Result<Usage> {
    let mut removed = Usage {
        what: section.description(),
        ..Usage::default()
    };
    for item in section.items(home) {
        // A run's `tmp` is of no use once its journal has gone.
        if section != Section::Tmp && was_used_within(&item, age) {
            continue;
        }

        // Held during the removal, so that a run which wants the item waits or does without.
        let mut held = None;
        if lock::path_beside(&item).exists() {
            held = InUse::try_alone(&item)?;
            if held.is_none() {
                debug!("keeping {}, which is locked", item.display());
                removed.in_use += 1;
                continue;
            }
        }

        if is_needed(home, section, &item)? {
            debug!(
                "keeping {}, which a run or its cleanup may need",
                item.display()
            );
            removed.in_use += 1;
            continue;
        }

        debug!("pruning {}", item.display());
        removed.items += 1;
        removed.bytes += size_on_disk(&item);
        if matches!(section, Section::Tools | Section::Hooks) {
            files::remove(&install_dir::marker_of(&item))?;
        }

        // Its lock file stays for good: removing it would let two runs hold "the same" lock.
        files::remove(&item)?;
        drop(held);
    }
    Ok(removed)
}

fn was_used_within(item: &Path, age: Duration) -> bool {
    let Some(last_used) = modified(item).max(modified(&lock::path_beside(item))) else {
        return false;
    };

    // A time in the future counts as now.
    last_used.elapsed().unwrap_or(Duration::ZERO) < age
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// A journal stands for a live run or a pending cleanup.
fn is_needed(home: &Home, section: Section, item: &Path) -> io::Result<bool> {
    let name = item.file_name().unwrap_or_default().to_string_lossy();

    for (journal, path) in JournalName::all(home)? {
        let needs_it = match section {
            // Cleanup may use any tool or folder, and a dead run holds no lock on them.
            Section::Tools | Section::Dirs => is_of_a_dead_run(&path),
            Section::Tmp => journal.run.to_string() == name,
            Section::Logs | Section::Snapshots | Section::Checkouts => {
                journal.origin.starts_with(&*name) || journal.root.starts_with(&*name)
            }
            Section::Results
            | Section::Reads
            | Section::Compiler
            | Section::Hooks
            | Section::Passes
            | Section::Journals => false,
        };
        if needs_it {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A live run holds its journal's lock, and removes the journal when it ends.
fn is_of_a_dead_run(journal: &Path) -> bool {
    matches!(
        Lock::open_existing(journal).and_then(|lock| lock.try_share()),
        Ok(true)
    )
}
