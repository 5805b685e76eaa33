//! Measuring and trimming `GATES_HOME`. Nothing goes that a live run or a pending cleanup needs.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::home::Home;
use super::install_dir;
use super::journal_name::JournalName;
use super::lock::{self, InUse, Lock};
use super::section::Section;
use crate::files;

#[derive(Default)]
pub struct Usage {
    pub what: &'static str,
    pub items: usize,
    pub bytes: u64,
    /// Old enough to go, and kept because they are needed.
    pub in_use: usize,
}

fn size_of(path: &Path) -> u64 {
    let mut bytes = 0;
    let _ = files::walk(path, &mut |_, meta| {
        if meta.is_file() {
            bytes += meta.len();
        }
        Ok(())
    });
    bytes
}

pub fn usage(home: &Home) -> Vec<Usage> {
    let measure = |section: Section| {
        let items = section.items(home);
        let bytes = items.iter().map(|item| size_of(item)).sum();
        Usage {
            what: section.description(),
            items: items.len(),
            bytes,
            in_use: 0,
        }
    };
    Section::ALL.map(measure).into()
}

/// Removes what has not been used for `age`, and returns how much that was.
pub fn prune(home: &Home, age: Duration) -> io::Result<Vec<Usage>> {
    let sections = Section::ALL
        .into_iter()
        .filter(|section| *section != Section::Journals);
    sections
        .map(|section| prune_section(home, section, age))
        .collect()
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
                removed.in_use += 1;
                continue;
            }
        }

        if is_needed(home, section, &item)? {
            removed.in_use += 1;
            continue;
        }

        removed.items += 1;
        removed.bytes += size_of(&item);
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
    let changed = |path: &Path| path.symlink_metadata().ok()?.modified().ok();
    let last_used = changed(item).max(changed(&lock::path_beside(item)));
    last_used.is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

/// A journal stands for a live run or a pending cleanup.
fn is_needed(home: &Home, section: Section, item: &Path) -> io::Result<bool> {
    let name = item.file_name().unwrap_or_default().to_string_lossy();
    let needs_it = |(journal, path): &(JournalName, std::path::PathBuf)| match section {
        // Cleanup may use any tool or folder, and a dead run holds no lock on them.
        Section::Tools | Section::Dirs => Lock::open_existing(path)
            .and_then(|lock| lock.try_share())
            .unwrap_or(false),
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

    Ok(JournalName::all(home)?.iter().any(needs_it))
}
