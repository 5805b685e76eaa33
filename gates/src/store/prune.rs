//! What `GATES_HOME` holds, and trimming it. Nothing goes that a live run or an owed cleanup needs.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::host::files;
use crate::store::{Home, InUse, Lock};

/// The folders of `GATES_HOME`, and what each holds.
const PARTS: [(&str, &str); 11] = [
    ("results", "gate results"),
    ("compiler", "compiler caches"),
    ("dirs", "lasting folders"),
    ("tools", "tools"),
    ("hooks", "hook environments"),
    ("snapshots", "snapshots"),
    ("passes", "remembered passes"),
    ("checkouts", "file hashes and verdicts"),
    ("logs", "logs"),
    ("tmp", "temporary files"),
    ("journal", "journals"),
];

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
        bytes += if meta.is_file() { meta.len() } else { 0 };
        Ok(())
    });
    bytes
}

/// Lock files stay for good: removing one would let two runs hold "the same" lock.
fn items(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let paths = files::list(folder).unwrap_or_default().into_iter().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_none_or(|ending| ending != "lock" && ending != "done"))
}

pub fn usage(home: &Home) -> Vec<Usage> {
    let part = |(folder, what): (&str, &'static str)| {
        let sizes: Vec<u64> = items(&home.path().join(folder)).map(|item| size_of(&item)).collect();
        Usage { what, items: sizes.len(), bytes: sizes.iter().sum(), in_use: 0 }
    };
    PARTS.map(part).into()
}

/// Removes what has not been used for `age`, and returns how much that was.
pub fn prune(home: &Home, age: Duration) -> io::Result<Vec<Usage>> {
    let mut removed = Vec::new();
    for (folder, what) in PARTS.into_iter().filter(|(folder, _)| *folder != "journal") {
        let mut usage = Usage { what, ..Usage::default() };
        for item in items(&home.path().join(folder)) {
            let lock = item.with_added_extension("lock");
            let last_used =
                [&item, &lock].into_iter().filter_map(|path| path.symlink_metadata().ok()?.modified().ok()).max();
            if folder != "tmp" && last_used.is_some_and(|time| time.elapsed().unwrap_or_default() < age) {
                continue;
            }
            // Held while it is removed, so that a run which wants it waits or does without.
            let alone = if lock.exists() { InUse::try_alone(&item)?.map(Some) } else { Some(None) };
            if alone.is_none() || is_needed(home, folder, &item) {
                usage.in_use += 1;
                continue;
            }
            (usage.items, usage.bytes) = (usage.items + 1, usage.bytes + size_of(&item));
            files::remove(&item.with_added_extension("done"))?;
            files::remove(&item)?;
        }
        removed.push(usage);
    }
    Ok(removed)
}

/// A journal stands for a live run or an owed cleanup. Its name holds its run's id and its checkouts' keys.
fn is_needed(home: &Home, folder: &str, item: &Path) -> bool {
    let journals: Vec<String> = items(&home.journals())
        .filter(|path| path.extension().is_some_and(|ending| ending != "damaged"))
        .map(|path| files::shown(&path, &home.journals()))
        .collect();
    let name = item.file_name().unwrap_or_default().to_string_lossy();
    match folder {
        // Cleanup may use any tool or folder, and its dead run holds no lock on them.
        "tools" | "dirs" => journals.iter().any(|name| {
            Lock::open_existing(&home.journals().join(name)).and_then(|lock| lock.try_share()).unwrap_or(false)
        }),
        "tmp" | "logs" | "snapshots" | "checkouts" => journals.iter().any(|journal| journal.contains(&*name)),
        _ => false,
    }
}
