//! Having git ignore the folders that the new gates fill, and not the config.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use gates_host::files::{self, At};
use tracing::debug;

use super::scan::Scan;
use super::{cmake, pin};

const CONFIG_FOLDER: &str = ".config";

/// The files there that a commit needs for its gates.
const CONFIG_FILES: [&str; 2] = [gates_config::FILE, cmake::SUPPORT.name];

/// Adds to `.gitignore` the folders that git does not ignore yet, and exceptions for the config.
/// Returns the new patterns.
pub(super) fn add(scan: &Scan, folders: &[&str]) -> io::Result<Vec<String>> {
    let mut patterns = exceptions_for_config(scan);
    for folder in folders {
        if let Some(pattern) = pattern_for(scan, folder)
            && !patterns.contains(&pattern)
        {
            patterns.push(pattern);
        }
    }

    if !patterns.is_empty() {
        append_lines(&scan.root.join(".gitignore"), &patterns)?;
    }
    Ok(patterns)
}

fn exceptions_for_config(scan: &Scan) -> Vec<String> {
    // No pattern in here can bring back what lies in an ignored folder.
    if scan.ignores_folder(".") {
        return Vec::new();
    }

    let mut patterns = Vec::new();
    for file in CONFIG_FILES {
        if scan.root.join(file).is_file() && !scan.can_commit(file) {
            patterns.push(format!("!/{file}"));
        }
    }

    // Git looks into the folder only if that is not ignored. What else it holds stays hidden.
    if !patterns.is_empty() && scan.ignores_folder(CONFIG_FOLDER) {
        let folder = [format!("!/{CONFIG_FOLDER}/"), format!("/{CONFIG_FOLDER}/*")];
        patterns.splice(..0, folder);
    }
    patterns
}

/// The pattern that hides a folder, by way of its top folder where that is safe. `None` if the
/// folder needs no pattern, or must not get one.
fn pattern_for(scan: &Scan, folder: &str) -> Option<String> {
    if scan.ignores_folder(folder) {
        debug!("not adding {folder} to .gitignore, since git ignores it already");
        return None;
    }
    if scan.tracks_files_in(folder) {
        debug!("not adding {folder} to .gitignore, since git tracks files in it");
        return None;
    }

    // A `build` that holds the project's scripts must stay in sight, as must the pinned crate.
    let top = folder.split('/').next().unwrap_or(folder);
    if scan.tracks_files_in(top) || folder == pin::BUILD_FOLDER {
        debug!("ignoring only {folder}, since {top} holds files of the project");
        return Some(format!("/{folder}/"));
    }

    Some(format!("/{top}/"))
}

/// Appends with the line ends that the file has already.
fn append_lines(path: &Path, lines: &[String]) -> io::Result<()> {
    let mut line_end = "\n";
    let mut text = String::new();

    if let Some(old) = files::if_present(fs::read(path)).at("read", path)? {
        if old.windows(2).any(|pair| pair == b"\r\n") {
            line_end = "\r\n";
        }
        if !old.is_empty() && !old.ends_with(b"\n") {
            text += line_end;
        }
    }

    for line in lines {
        text += line;
        text += line_end;
    }

    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .at("write", path)?;
    file.write_all(text.as_bytes()).at("write", path)
}
