//! Where logs are kept: a folder for each run, and in it a file for each gate.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::checkout_lock::CheckoutLock;
use gates_config::plan::Label;
use gates_exec::step::LOG_HEADER;
use gates_host::files::{self, At};
use gates_host::process::RunId;
use gates_host::store::Home;
use gates_host::time;

const RUNS_KEPT: usize = 5;
/// A recovery's logs are numbered from here, after those of the run itself.
pub(super) const FIRST_RECOVERY_LOG: usize = 900_000;

/// Names sort by time, and a nested run's before all others: it is never "the last run".
pub(super) fn new_folder(lock: &CheckoutLock, run: RunId) -> PathBuf {
    let kind = if lock.is_held_by_another() {
        "nested"
    } else {
        "run"
    };
    lock.home.logs(&lock.origin).join(format!(
        "{kind}-{:017}-{run}",
        time::since_epoch().as_micros()
    ))
}

pub(super) fn file(folder: &Path, job: usize) -> PathBuf {
    folder.join(format!("{job:06}.log"))
}

pub(super) fn prune(lock: &CheckoutLock) {
    if lock.is_held_by_another() {
        return;
    }

    let runs = files::list(&lock.home.logs(&lock.origin)).unwrap_or_default();
    for old in &runs[..runs.len().saturating_sub(RUNS_KEPT)] {
        let _ = files::remove(&old.path());
    }
}

pub struct GateLog {
    pub label: Label,
    /// It was written by a recovery.
    pub recovered: bool,
    pub content: BufReader<File>,
}

/// The folders of the runs in a checkout that ran any step, the last run's first.
pub fn run_folders(home: &Home, origin: &Path) -> Vec<PathBuf> {
    let entries = files::list(&home.logs(origin)).unwrap_or_default();
    let own = entries
        .iter()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("run-"));
    own.rev().map(std::fs::DirEntry::path).collect()
}

pub fn logs_in(run: &Path) -> io::Result<Vec<GateLog>> {
    let mut logs = Vec::new();
    for path in files::list(run)?.iter().map(std::fs::DirEntry::path) {
        let mut content = BufReader::new(File::open(&path).at("read", &path)?);
        let mut header = Vec::new();
        content.read_until(b'\n', &mut header).at("read", &path)?;
        let Some(label) = header
            .strip_prefix(LOG_HEADER.as_bytes())
            .and_then(|json| serde_json::from_slice(json).ok())
        else {
            continue;
        };

        logs.push(GateLog {
            label,
            recovered: path >= file(run, FIRST_RECOVERY_LOG),
            content,
        });
    }
    Ok(logs)
}
