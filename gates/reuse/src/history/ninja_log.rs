//! How long each of a gate's compiles took, from `.ninja_log`.

use std::collections::BTreeMap;
use std::path::Path;

use super::depends::name_of;
use super::kinds::{file_name, parent};
use super::work::Work;
use gates_exec::events::Compile;

/// The log also holds earlier builds, and its own times of day differ between Ninja's versions and
/// between systems. So an entry counts if the gate has made its output, and has ended when that was
/// written.
pub(super) fn compiles(root: &Path, work: &Work) -> Vec<Compile> {
    let mut compiles = Vec::new();
    for log in work
        .made
        .iter()
        .filter(|name| file_name(name) == ".ninja_log")
    {
        let bytes = std::fs::read(root.join(log)).unwrap_or_default();
        for (output, ms) in last_entries(&String::from_utf8_lossy(&bytes)) {
            let output = name_of(&root.join(parent(log)).join(output), root);
            if let (true, Some(stamp)) = (work.made.contains(&output), work.after.stamp(&output)) {
                compiles.push(Compile {
                    output,
                    ms,
                    ended_ms: stamp.mtime.max(0) as u64 / 1_000_000,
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
    fn the_last_entry_of_an_output_counts_and_a_command_counts_once() {
        let log = "# ninja log v7\n0\t90\t1\ta b.o\tf1\n5\t8\t1\tx.h\tf2\n5\t8\t1\tx.c\tf2\n3\t10\t2\ta b.o\tf1\r\n7\t1";
        assert_eq!(
            Vec::from_iter(super::last_entries(log)),
            [("a b.o", 7), ("x.h", 3)]
        );
    }
}
