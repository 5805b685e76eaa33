//! What Ninja's manifest and its log of commands tell.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use gates_exec::events::Compile;
use gates_host::activity::parent;
use gates_host::files;

use super::made::Work;
use super::names::{self, file_name, name_of};

/// Empty for a file that is gone, or is a named pipe. The build has no such record then.
pub(super) fn bytes_of_record(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = files::open_regular(path).and_then(|mut file| file.read_to_end(&mut bytes));
    bytes
}

pub(super) fn text_of_record(path: &Path) -> String {
    String::from_utf8_lossy(&bytes_of_record(path)).into_owned()
}

/// Each `build` line's first output, and its inputs.
fn edges(manifest: &str) -> impl Iterator<Item = (String, Vec<String>)> {
    manifest.lines().filter_map(|line| {
        // A NUL and a SOH stand for a space and a colon inside a name.
        let line = line
            .strip_prefix("build ")?
            .replace("$ ", "\0")
            .replace("$:", "\x01");
        let (outputs, inputs) = line.split_once(':')?;
        let plain = |word: &str| {
            word.replace('\0', " ")
                .replace('\x01', ":")
                .replace("$$", "$")
        };

        let inputs = inputs
            .split_whitespace()
            .skip(1)
            .filter(|word| !word.starts_with('|'));
        Some((
            plain(outputs.split(' ').next()?),
            inputs.map(plain).collect(),
        ))
    })
}

/// The files from which the manifest itself is generated.
pub(super) fn inputs_of_manifest(manifest: &str) -> Vec<String> {
    let line = manifest
        .lines()
        .find(|line| line.starts_with("build build.ninja"));
    line.into_iter()
        .flat_map(edges)
        .flat_map(|(_, inputs)| inputs)
        .collect()
}

/// Each object that a manifest has a rule for, with its source.
pub(super) fn sources(root: &Path, manifest: &str) -> HashMap<String, String> {
    // A multi-config build keeps its manifests one folder down.
    let folder = parent(manifest).trim_end_matches("CMakeFiles");
    let name = |written: &str| name_of(&root.join(folder).join(written), root);

    let text = text_of_record(&root.join(manifest));
    let objects = edges(&text).filter(|(output, _)| names::is_object(output));
    objects
        .filter_map(|(object, inputs)| Some((name(&object), name(inputs.first()?))))
        .collect()
}

/// How long each compile took, the slowest first. The log also holds earlier builds, and its own
/// times of day differ between Ninja's versions and between systems. So an entry counts if the gate
/// has made its output, and has ended when that was written.
pub(super) fn timings(root: &Path, work: &Work) -> Vec<Compile> {
    let mut compiles = Vec::new();
    let written =
        std::collections::HashSet::<&str>::from_iter(work.files.keys().map(|name| file_name(name)));
    for log in work
        .files
        .keys()
        .filter(|name| file_name(name) == ".ninja_log")
    {
        for (output, ms) in last_entries(&text_of_record(&root.join(log))) {
            if !written.contains(output.rsplit(['/', '\\']).next().unwrap_or(output)) {
                continue;
            }

            let output = name_of(&root.join(parent(log)).join(output), root);
            if let Some((stamp, _)) = work.files.get(&output) {
                let ended_ms = stamp.mtime.max(0) as u64 / 1_000_000;
                compiles.push(Compile {
                    output,
                    ms,
                    ended_ms,
                });
            }
        }
    }

    compiles.sort_by_key(|compile| std::cmp::Reverse(compile.ms));
    compiles
}

/// Each output with the time that it last took. Of a command with several outputs, the first stands
/// for all.
fn last_entries(log: &str) -> BTreeMap<&str, u64> {
    let mut entries = BTreeMap::new();
    let mut previous_command = None;
    for line in log.lines() {
        let [start, end, _, output, command_hash] = Vec::from_iter(line.split('\t'))[..] else {
            continue;
        };
        let (Ok(start), Ok(end)) = (start.parse::<u64>(), end.parse::<u64>()) else {
            continue;
        };

        if previous_command.replace((start, end, command_hash)) != Some((start, end, command_hash))
        {
            entries.insert(output, end.saturating_sub(start));
        }
    }

    // CMake writes this file itself, long after Ninja last did.
    entries.remove("build.ninja");
    entries
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_in_a_manifest_may_hold_spaces_and_a_drive() {
        let manifest = "build build.ninja: RERUN_CMAKE | C$:/my$ app/CMakeLists.txt CMakeCache.txt\n  pool = console\n";
        assert_eq!(
            super::inputs_of_manifest(manifest),
            ["C:/my app/CMakeLists.txt", "CMakeCache.txt"]
        );
    }

    #[test]
    fn the_last_entry_of_an_output_counts_and_a_command_counts_once() {
        let log = "# ninja log v7\n0\t90\t1\ta b.o\tf1\n5\t8\t1\tx.h\tf2\n5\t8\t1\tx.c\tf2\n3\t10\t2\ta b.o\tf1\r\n7\t1";
        assert_eq!(
            Vec::from_iter(super::last_entries(log)),
            [("a b.o", 7), ("x.h", 3)]
        );
    }
}
