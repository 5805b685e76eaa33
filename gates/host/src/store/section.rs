//! The folders of `GATES_HOME`, and how to tell xtask's own items in them.
//!
//! `GATES_HOME` may be a folder that holds other things too, such as a scratch disk with its own
//! `tmp` and `logs`. So an item counts only if it has a name, and where it has one a lock, that
//! xtask would have given it.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::format::Format;
use super::home::{Home, SHORT_KEY_DIGITS};
use super::journal_name::JournalName;
use super::lock;
use crate::files;
use crate::hash::is_hex;
use crate::process::RunId;

/// The format of the files in [`Section::Reads`].
pub const READS_FORMAT: Format = Format::with_first_line("xtask-reads", 1);
/// The format of the files in [`Section::Passes`].
pub const PASS_FORMAT: Format = Format::with_first_line("xtask-pass", 3);

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// One kind of item in the state folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Results,
    ResultParts,
    Reads,
    Compiler,
    Dirs,
    Tools,
    Hooks,
    Snapshots,
    Passes,
    Checkouts,
    Logs,
    Trash,
    Tmp,
    Journals,
}

impl Section {
    pub const ALL: [Section; 14] = [
        Section::Results,
        Section::ResultParts,
        Section::Reads,
        Section::Compiler,
        Section::Dirs,
        Section::Tools,
        Section::Hooks,
        Section::Snapshots,
        Section::Passes,
        Section::Checkouts,
        Section::Logs,
        Section::Trash,
        Section::Tmp,
        Section::Journals,
    ];

    /// As `xtask cache` names it.
    pub fn description(self) -> &'static str {
        match self {
            Section::Results => "gate results",
            Section::ResultParts => "parts of results",
            Section::Reads => "lists of observed inputs",
            Section::Compiler => "compiler caches",
            Section::Dirs => "lasting folders",
            Section::Tools => "tools",
            Section::Hooks => "hook environments",
            Section::Snapshots => "snapshots",
            Section::Passes => "remembered passes",
            Section::Checkouts => "file hashes and verdicts",
            Section::Logs => "logs",
            Section::Trash => "trash",
            Section::Tmp => "temporary files",
            Section::Journals => "journals",
        }
    }

    fn folder(self, home: &Home) -> PathBuf {
        match self {
            Section::Results => home.results(),
            Section::ResultParts => home.result_parts(),
            Section::Reads => home.reads(),
            Section::Compiler => home.compiler(),
            Section::Dirs => home.dirs(),
            Section::Tools => home.tools(),
            Section::Hooks => home.hooks(),
            Section::Snapshots => home.snapshots(),
            Section::Passes => home.passes(),
            Section::Checkouts => home.checkouts(),
            Section::Logs => home.all_logs(),
            Section::Trash => home.trash(),
            Section::Tmp => home.tmp(),
            Section::Journals => home.journals(),
        }
    }

    /// What xtask has put there.
    pub fn items(self, home: &Home) -> Vec<PathBuf> {
        let mut items = self.paths(home);
        items.retain(|path| self.is_own(path));
        items
    }

    /// All that lies there, whoever's it is.
    pub(super) fn paths(self, home: &Home) -> Vec<PathBuf> {
        let mut paths = paths_in(&self.folder(home));
        if self == Section::Snapshots {
            paths.extend(paths_in(&home.short_snapshots()));
        }
        paths
    }

    pub(super) fn is_own(self, path: &Path) -> bool {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
            return false;
        };

        // Many names are `<kind>-<key>`.
        let (kind, key) = name.rsplit_once('-').unwrap_or_default();
        match self {
            Section::Results => {
                let key = name
                    .strip_suffix(".json.zst")
                    .or(name.strip_suffix(".tar.zst"));
                key.is_some_and(|key| is_hex(key, 32)) && starts_with(path, ZSTD_MAGIC)
            }
            Section::ResultParts => name.strip_suffix(".zst").is_some_and(|id| is_hex(id, 32)),
            Section::Reads => is_hex(name, 32) && starts_with(path, &READS_FORMAT.signature()),
            Section::Passes => is_hex(name, 32) && starts_with(path, &PASS_FORMAT.signature()),
            Section::Compiler => {
                let is_ccache = name == "ccache" || (kind == "ccache" && is_hex(key, 16));
                let is_sccache =
                    matches!(kind, "sccache" | "sccache-dist") && key.parse::<u32>().is_ok();
                (is_ccache || is_sccache) && is_folder_with_lock(path)
            }
            Section::Dirs => is_folder_with_lock(path),
            Section::Tools if name == "conda-packages" => {
                is_folder_with_lock(path) || path.join("pkgs/urls.txt").is_file()
            }
            Section::Tools => is_hex(key, 16) && is_folder_with_lock(path),
            Section::Hooks => {
                matches!(kind, "repo" | "python" | "prek")
                    && is_hex(key, 16)
                    && is_folder_with_lock(path)
            }
            Section::Snapshots => {
                (is_hex(name, 16) || is_hex(name, SHORT_KEY_DIGITS)) && is_folder_with_lock(path)
            }
            Section::Checkouts => is_hex(name, 16) && is_folder_with_lock(path),
            Section::Logs => is_hex(name, 16) && holds_only_runs(path),
            Section::Trash => is_hex(kind, 16) && is_hex(key, 16) && path.is_dir(),
            Section::Tmp => RunId::parse(name).is_some() && files::is_private_dir(path),
            Section::Journals => JournalName::parse(&name.replace(".damaged", ".jsonl")).is_some(),
        }
    }
}

/// A section that is missing or unreadable has nothing to measure or to prune.
fn paths_in(folder: &Path) -> Vec<PathBuf> {
    match files::list(folder) {
        Ok(entries) => entries.iter().map(|entry| entry.path()).collect(),
        Err(error) => {
            tracing::debug!("passing over a part of the state folder: {error}");
            Vec::new()
        }
    }
}

/// The lock files that xtask makes are empty.
fn is_folder_with_lock(path: &Path) -> bool {
    path.is_dir()
        && lock::path_beside(path)
            .metadata()
            .is_ok_and(|lock| lock.len() == 0)
}

fn starts_with(file: &Path, start: &[u8]) -> bool {
    let mut found = vec![0; start.len()];
    let read = files::open_regular(file).and_then(|mut file| file.read_exact(&mut found));
    read.is_ok() && found == start
}

fn holds_only_runs(logs: &Path) -> bool {
    let Ok(entries) = files::list(logs) else {
        return false;
    };
    entries
        .iter()
        .all(|entry| is_name_of_a_run(&entry.file_name().to_string_lossy()))
}

fn is_name_of_a_run(name: &str) -> bool {
    match Vec::from_iter(name.split('-'))[..] {
        ["run" | "nested", _, run] => RunId::parse(run).is_some(),
        _ => false,
    }
}
