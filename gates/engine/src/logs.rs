//! Where logs are kept: a folder for each run, and in it a file for each gate.

use std::fs::{DirEntry, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use gates_config::plan::{Label, Plan};
use gates_exec::step::LOG_HEADER;
use gates_host::files::{self, At};
use gates_host::process::RunId;
use gates_host::store::Home;
use gates_host::time;
use tracing::debug;

use super::checkout_lock::CheckoutLock;

const RUNS_KEPT: usize = 5;
/// A recovery's logs are numbered from here, after those of the run itself.
const FIRST_RECOVERY_LOG: usize = 900_000;

/// The folder for a new run's logs. Names sort by time, and a nested run's before all others,
/// since that is never "the last run".
pub(super) fn new_folder(lock: &CheckoutLock, run: RunId) -> PathBuf {
    let kind = if lock.is_held_by_another() {
        "nested"
    } else {
        "run"
    };
    let micros = time::since_epoch().as_micros();

    let name = format!("{kind}-{micros:017}-{run}");
    lock.home.logs(&lock.origin).join(name)
}

/// The number of the log of closing the caches. A job's number is its index in the plan, and the
/// runner's own logs follow those.
pub(super) fn number_of_caches(plan: &Plan) -> usize {
    plan.jobs.len()
}

pub(super) fn number_of_handover(plan: &Plan) -> usize {
    number_of_caches(plan) + 1
}

/// The number of the log of storing a job's result beside later gates.
pub(super) fn number_of_storing(plan: &Plan, job: usize) -> usize {
    number_of_handover(plan) + 1 + job
}

/// The number of the log of a job's cleanup, when a recovery runs that.
pub(super) fn number_of_recovery(job: usize) -> usize {
    FIRST_RECOVERY_LOG + job
}

/// The log with this number.
pub(super) fn file(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("{number:06}.log"))
}

/// The log of a job as it ran at another host's site.
pub(super) fn remote_file(folder: &Path, job: usize, site: usize) -> PathBuf {
    folder.join(format!("{job:06}-{site:04}.log"))
}

/// Removes the logs of all but the last few runs. Only the holder of the checkout does so.
pub(super) fn prune(lock: &CheckoutLock) {
    if lock.is_held_by_another() {
        return;
    }

    let runs = list_runs(&lock.home, &lock.origin);
    for old in &runs[..runs.len().saturating_sub(RUNS_KEPT)] {
        if let Err(error) = files::remove(&old.path()) {
            debug!("old logs stay until a later run: {error}");
        }
    }
}

/// Oldest first. The folder is missing until some step has run.
fn list_runs(home: &Home, origin: &Path) -> Vec<DirEntry> {
    files::list(&home.logs(origin)).unwrap_or_else(|error| {
        debug!("no earlier run has logs: {error}");
        Vec::new()
    })
}

/// One job's log, opened for reading.
pub struct GateLog {
    pub label: Label,
    /// A recovery wrote this log.
    pub recovered: bool,
    /// Positioned after the header.
    pub content: BufReader<File>,
}

/// The folders of the runs in a checkout that ran any step, the last run's first.
pub fn run_folders(home: &Home, origin: &Path) -> Vec<PathBuf> {
    list_runs(home, origin)
        .iter()
        .rev()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"run-"))
        .map(DirEntry::path)
        .collect()
}

/// The logs in one run's folder, in the plan's order.
pub fn logs_in(run: &Path) -> io::Result<Vec<GateLog>> {
    let mut logs = Vec::new();
    for path in files::list(run)?.iter().map(DirEntry::path) {
        let mut content = BufReader::new(File::open(&path).at("read", &path)?);
        let mut header = Vec::new();
        content.read_until(b'\n', &mut header).at("read", &path)?;

        let Some(label) = label_in(&header) else {
            debug!("passing over {}, which has no log's header", path.display());
            continue;
        };

        // The runner's own work has a log, and mostly nothing to say.
        let is_empty = content.fill_buf().at("read", &path)?.is_empty();
        if is_empty && label.gate.starts_with('[') {
            continue;
        }

        logs.push(GateLog {
            label,
            recovered: path >= file(run, FIRST_RECOVERY_LOG),
            content,
        });
    }
    Ok(logs)
}

fn label_in(header: &[u8]) -> Option<Label> {
    let json = header.strip_prefix(LOG_HEADER.as_bytes())?;
    serde_json::from_slice(json).ok()
}
