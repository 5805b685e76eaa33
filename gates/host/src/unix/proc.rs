//! Reading /proc. A process may end at any moment, so an entry that cannot be read is no error.

// Positions in /proc/PID/stat, counted from the state.
const STATE: usize = 0;
const PARENT: usize = 1;
const GROUP: usize = 2;
const THREADS: usize = 17;
const STARTED: usize = 19;
const RESIDENT_PAGES: usize = 21;
const EXIT_CODE: usize = 49;

/// What /proc/PID/stat says of a living process.
#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub parent: i32,
    pub group: i32,
    /// With the pid, this names a process for good.
    pub started: u64,
    pub resident_pages: u64,
    /// The signal, if one has stopped the process.
    pub stopped_by: Option<i32>,
}

impl Stat {
    /// `None` for a process that has ended, reaped or not.
    pub fn of(pid: i32) -> Option<Stat> {
        let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;

        // The name before the state may hold anything, brackets included.
        let after_name = &bytes[memchr::memrchr(b')', &bytes)? + 1..];
        let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_ascii_whitespace());

        // A main thread that has ended shows as a zombie while the other threads still run.
        let state = *fields.get(STATE)?;
        if matches!(state, "Z" | "X") && matches!(*fields.get(THREADS)?, "0" | "1") {
            return None;
        }

        Some(Stat {
            parent: number(&fields, PARENT)?,
            group: number(&fields, GROUP)?,
            started: number(&fields, STARTED)?,
            resident_pages: number(&fields, RESIDENT_PAGES).unwrap_or(0),
            stopped_by: if state == "T" {
                number(&fields, EXIT_CODE)
            } else {
                None
            },
        })
    }
}

fn number<T: std::str::FromStr>(fields: &[&str], index: usize) -> Option<T> {
    fields.get(index)?.parse().ok()
}

/// The entries of a folder whose names are numbers. There are none where /proc is not mounted.
fn numbers_in(folder: &str) -> Vec<i32> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };

    // An error in mid-listing must not hide the processes that were found, or none would be ended.
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// Every process but this one.
pub(super) fn other_pids() -> Vec<i32> {
    let own = std::process::id() as i32;
    let mut pids = numbers_in("/proc");
    pids.retain(|&pid| pid != own);
    pids
}

pub(super) fn own_descriptors() -> Vec<i32> {
    numbers_in("/proc/self/fd")
}

/// A process's soft `RLIMIT_LOCKS`, from a file that any user can read.
pub(super) fn lock_limit(pid: i32) -> Option<u64> {
    let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max file locks"))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The bytes that a process and the children that it has reaped have written: to anything, and to
/// new pages of files.
pub(super) fn bytes_written(pid: i32) -> Option<(u64, u64)> {
    let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    let count = |label| {
        let text = counts.lines().find_map(|line| line.strip_prefix(label))?;
        text.trim().parse().ok()
    };
    Some((count("wchar:")?, count("write_bytes:")?))
}

pub(super) fn has_last_argument(pid: i32, argument: &str) -> bool {
    let Ok(line) = std::fs::read(format!("/proc/{pid}/cmdline")) else {
        return false;
    };
    line.ends_with(format!("\0{argument}\0").as_bytes())
}
