//! Measuring and trimming `GATES_HOME`. Nothing goes that a live run or a pending cleanup needs.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tracing::debug;

use super::home::Home;
use super::install_dir;
use super::journal_name::JournalName;
use super::lock::{self, InUse, Lock};
use super::origin::Origin;
use super::section::Section;
use crate::cancel::CancelToken;
use crate::files::{self, At};

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// The user is promised this much time to find a file in the trash.
const TRASH_KEPT: Duration = DAY.saturating_mul(30);
/// What nobody has used for this long goes without being asked for.
const SWEPT_AFTER: Duration = DAY.saturating_mul(90);

/// Which items a prune removes, beside those of checkouts that are gone.
#[derive(Clone, Copy)]
pub enum Prune {
    All,
    /// The trash has an age of its own.
    UnusedFor(Duration),
}

impl Prune {
    fn age(self, section: Section) -> Duration {
        match (self, section) {
            // A run's `tmp` is of no use once its journal has gone.
            (Prune::All, _) | (_, Section::Tmp) => Duration::ZERO,
            (_, Section::Trash) => TRASH_KEPT,
            (Prune::UnusedFor(age), _) => age,
        }
    }
}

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

/// Removes what is not wanted any more, and returns how much that was. `results_size` is the most
/// that the results may take afterwards.
pub fn prune(home: &Home, which: Prune, results_size: Option<u64>) -> io::Result<Vec<Usage>> {
    let pruner = Pruner {
        home,
        gone: Origin::all_gone(home),
        cancel: &CancelToken::default(),
    };

    let evicted = results_size.map_or(Vec::new(), |most| evict_results(home, most));

    let mut removed = Vec::new();
    for section in Section::ALL {
        if section == Section::Journals {
            continue;
        }

        let mut usage = Usage {
            what: section.description(),
            ..Usage::default()
        };
        for item in pruner.unwanted(section, which.age(section))? {
            let Some(_held) = pruner.claim(section, &item)? else {
                usage.in_use += 1;
                continue;
            };

            usage.items += 1;
            usage.bytes += size_on_disk(&item);
            pruner.remove(section, &item)?;
        }

        for (_, size) in evicted.iter().filter(|(from, _)| *from == section) {
            usage.items += 1;
            usage.bytes += size;
        }
        removed.push(usage);
    }
    Ok(removed)
}

/// Removes the results and parts that were used least recently, until the rest fit. Returns their sizes.
pub fn evict_results(home: &Home, most_bytes: u64) -> Vec<(Section, u64)> {
    let mut items = Vec::new();
    for section in [Section::Results, Section::ResultParts] {
        for path in section.items(home) {
            if let Ok(meta) = path.metadata() {
                items.push((meta.modified().ok(), meta.len(), path, section));
            }
        }
    }
    items.sort_by_key(|&(used, ..)| used);

    let mut evicted = Vec::new();
    let mut total = 0;
    for (_, size, path, section) in items.iter().rev() {
        total += size;

        // On Windows, one that another run has open stays.
        if total > most_bytes && files::remove(path).is_ok() {
            evicted.push((*section, *size));
        }
    }
    evicted
}

/// Removes the batches of the trash whose time is over.
pub fn expire_trash(home: &Home) -> io::Result<()> {
    let pruner = Pruner {
        home,
        gone: Vec::new(),
        cancel: &CancelToken::default(),
    };
    pruner.remove_unwanted(Section::Trash, TRASH_KEPT)
}

/// The part of a prune that happens by itself. Tools and caches are left to the user.
pub(super) fn sweep(home: &Home, cancel: &CancelToken) -> io::Result<()> {
    let pruner = Pruner {
        home,
        gone: Origin::all_gone(home),
        cancel,
    };

    // A result goes no later than the note of a failure that rules it out, which is a pass's file.
    for section in [
        Section::Snapshots,
        Section::Logs,
        Section::Results,
        Section::ResultParts,
        Section::Reads,
        Section::Passes,
    ] {
        pruner.remove_unwanted(section, SWEPT_AFTER)?;
    }
    pruner.remove_unwanted(Section::Trash, TRASH_KEPT)?;
    pruner.remove_old_nested_logs()?;

    // These come last, since they say which checkouts are gone. One that still exists keeps its
    // records for good, or its build folder would count as the user's.
    pruner.remove_unwanted(Section::Checkouts, Duration::MAX)
}

struct Pruner<'a> {
    home: &'a Home,
    gone: Vec<Origin>,
    cancel: &'a CancelToken,
}

/// Is held during a removal, so that a run which wants the item waits or does without.
struct Claim {
    _lock: Option<InUse>,
}

impl Pruner<'_> {
    fn unwanted(&self, section: Section, age: Duration) -> io::Result<Vec<PathBuf>> {
        let mut unwanted = Vec::new();
        for item in section.paths(self.home) {
            self.cancel.check()?;

            let is_orphan = self.gone.iter().any(|origin| origin.owns(section, &item));
            if (is_orphan || !was_used_within(&item, age)) && section.is_own(&item) {
                unwanted.push(item);
            }
        }
        Ok(unwanted)
    }

    fn remove_unwanted(&self, section: Section, age: Duration) -> io::Result<()> {
        for item in self.unwanted(section, age)? {
            if let Some(_held) = self.claim(section, &item)? {
                self.remove(section, &item)?;
            }
        }
        Ok(())
    }

    /// Only a run that holds a checkout trims its logs, and `exec` never does.
    fn remove_old_nested_logs(&self) -> io::Result<()> {
        for logs in Section::Logs.items(self.home) {
            for run in files::list(&logs)? {
                let is_nested = run.file_name().as_encoded_bytes().starts_with(b"nested-");
                if is_nested && !was_used_within(&run.path(), SWEPT_AFTER) {
                    files::remove_unless_stopped(&run.path(), self.cancel)?;
                }
            }
        }
        Ok(())
    }

    /// `None` if the item is in use.
    fn claim(&self, section: Section, item: &Path) -> io::Result<Option<Claim>> {
        let mut lock = None;
        if lock::path_beside(item).exists() {
            lock = InUse::try_alone(item)?;
            if lock.is_none() {
                debug!("keeping {}, which is locked", item.display());
                return Ok(None);
            }
        }

        if is_needed(self.home, section, item)? {
            debug!(
                "keeping {}, which a run or its cleanup may need",
                item.display()
            );
            return Ok(None);
        }
        Ok(Some(Claim { _lock: lock }))
    }

    /// The item's lock file stays for good: removing it would let two runs hold "the same" lock.
    fn remove(&self, section: Section, item: &Path) -> io::Result<()> {
        debug!("pruning {}", item.display());
        self.cancel.check()?;

        // Nothing that is half removed may be taken for whole.
        match section {
            Section::Tools | Section::Hooks => files::remove(&install_dir::marker_of(item))?,
            Section::Snapshots => {
                for entry in files::list(item)? {
                    let unused_name = item.join(format!("{:016x}", crate::random()));
                    files::rename(&entry.path(), &unused_name).at("move", &entry.path())?;
                }
            }
            Section::Checkouts => return files::remove(item),
            _ => {}
        }
        files::remove_unless_stopped(item, self.cancel)
    }
}

pub(super) fn was_used_within(item: &Path, age: Duration) -> bool {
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
            | Section::ResultParts
            | Section::Reads
            | Section::Compiler
            | Section::Hooks
            | Section::Passes
            | Section::Trash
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
