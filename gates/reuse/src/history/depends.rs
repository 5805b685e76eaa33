//! A build's own records of what each target was made from: Ninja's log, and depfiles.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_host::{files, git};

/// For each target, its inputs. A file in the repository is named from the root, and any other by
/// its full path.
pub struct Depends<'a> {
    root: &'a Path,
    pub targets: BTreeMap<String, Vec<Arc<str>>>,
    /// Most headers come up many times.
    names: HashMap<PathBuf, Arc<str>>,
}

/// The name under which a history knows a path.
pub fn name_of(path: &Path, root: &Path) -> String {
    // `..` behind a link does not undo the link.
    let goes_up = path
        .components()
        .any(|part| part == std::path::Component::ParentDir);
    let real = if goes_up {
        files::locate(path).ok()
    } else {
        None
    };

    let path = files::normalize(real.as_deref().unwrap_or(path));
    let top = if path.starts_with(root) {
        root
    } else {
        git::top_of(root).unwrap_or(root)
    };

    match (path.strip_prefix(top), root.strip_prefix(top)) {
        (Ok(inside), Ok(down)) => "../".repeat(down.iter().count()) + &files::slashed(inside),
        _ => files::slashed(&path),
    }
}

impl<'a> Depends<'a> {
    pub fn new(root: &'a Path) -> Depends<'a> {
        Depends {
            root,
            targets: BTreeMap::new(),
            names: HashMap::new(),
        }
    }

    fn name(&mut self, base: &Path, written: &str) -> Arc<str> {
        self.names
            .entry(base.join(written))
            .or_insert_with_key(|path| name_of(path, self.root).into())
            .clone()
    }

    /// `log` is the name of a `.ninja_deps`.
    pub(crate) fn add_ninja_log(&mut self, log: &str) {
        let path = self.root.join(log);
        let bytes = std::fs::read(&path).unwrap_or_default();
        let (paths, records) = parse_ninja_log(&bytes);
        let names: Vec<Arc<str>> = paths
            .iter()
            .map(|written| self.name(path.parent().unwrap_or(self.root), written))
            .collect();
        for (target, inputs) in records {
            let inputs: Option<Vec<_>> = inputs.iter().map(|&id| names.get(id).cloned()).collect();
            if let (Some(target), Some(inputs)) = (names.get(target), inputs) {
                self.targets.insert(target.to_string(), inputs);
            }
        }
    }

    pub(crate) fn add_depfile(&mut self, depfile: &str) {
        let path = self.root.join(depfile);
        let bytes = std::fs::read(&path).unwrap_or_default();
        let Some((target, inputs)) = parse_depfile(&String::from_utf8_lossy(&bytes)) else {
            return;
        };

        // It does not say where the compiler ran. That is the folder from which its paths lead to
        // files.
        let first_relative = inputs.iter().find(|input| Path::new(input).is_relative());
        let fits = |base: &&Path| {
            base.join(&target).exists()
                && first_relative.is_none_or(|input| base.join(input).exists())
        };

        let Some(base) = path.ancestors().skip(1).find(fits) else {
            return;
        };

        let inputs = inputs.iter().map(|input| self.name(base, input)).collect();
        let target = self.name(base, &target).to_string();
        self.targets.insert(target, inputs);
    }
}

/// The inputs of the programs and libraries in cargo's folder. A build with nothing to do opens
/// none of them.
pub(crate) fn inputs_of_cargo(root: &Path, folder: &str) -> BTreeSet<String> {
    let mut inputs = BTreeSet::new();
    let folder = root.join(folder);
    let workspace = folder.parent().unwrap_or(root);
    for profile in cargo_profiles(&folder) {
        let entries = [profile.join("deps"), profile]
            .into_iter()
            .flat_map(|folder| files::list(&folder))
            .flatten();
        for depfile in entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "d"))
        {
            let bytes = std::fs::read(depfile).unwrap_or_default();
            let (_, listed) = parse_depfile(&String::from_utf8_lossy(&bytes)).unwrap_or_default();
            let paths = listed
                .iter()
                .map(|input| workspace.join(input))
                .filter(|path| path.starts_with(workspace));
            inputs.extend(paths.map(|path| name_of(&path, root)));
        }
    }
    inputs
}

/// Such as `target/debug`, also below a target's name.
pub(crate) fn cargo_profiles(folder: &Path) -> Vec<PathBuf> {
    let below = |folder: &Path| {
        files::list(folder)
            .unwrap_or_default()
            .into_iter()
            .map(|entry| entry.path())
    };

    let candidates = below(folder).flat_map(|path| below(&path).chain([path]));
    candidates
        .filter(|path| path.join(".fingerprint").is_dir())
        .collect()
}

/// The paths, and for each target's index those of its inputs. A later record replaces an earlier
/// one.
fn parse_ninja_log(bytes: &[u8]) -> (Vec<String>, BTreeMap<usize, Vec<usize>>) {
    const IS_RECORD_OF_INPUTS: u32 = 1 << 31;
    let mut paths = Vec::new();
    let mut records = BTreeMap::new();
    let mut rest = bytes
        .strip_prefix(b"# ninjadeps\n\x04\0\0\0")
        .unwrap_or_default();
    while let Some((head, after)) = rest.split_first_chunk() {
        let head = u32::from_le_bytes(*head);
        let Some((record, after)) = after.split_at_checked((head & !IS_RECORD_OF_INPUTS) as usize)
        else {
            break;
        };

        rest = after;
        if head & IS_RECORD_OF_INPUTS == 0 {
            // Zeros pad the path, and a checksum follows.
            let path = String::from_utf8_lossy(&record[..record.len().saturating_sub(4)]);
            paths.push(path.trim_end_matches('\0').to_owned());
            continue;
        }

        let numbers: Vec<usize> = record
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word) as usize)
            .collect();
        if let [target, _time, _time_high, inputs @ ..] = &numbers[..] {
            records.insert(*target, inputs.to_vec());
        }
    }
    (paths, records)
}

/// The first rule's first target, and its inputs.
fn parse_depfile(text: &str) -> Option<(String, Vec<String>)> {
    // A NUL stands for a space inside a name.
    let text = text
        .replace("\\\r\n", " ")
        .replace("\\\n", " ")
        .replace("\\ ", "\0")
        .replace("\\#", "#")
        .replace("$$", "$");
    let (targets, inputs) = text.lines().next()?.split_once(": ")?;
    let names = |list: &str| {
        list.split_whitespace()
            .map(|name| name.replace('\0', " "))
            .collect::<Vec<_>>()
    };

    Some((names(targets).into_iter().next()?, names(inputs)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_depfile_may_hold_spaces_drives_and_rules_for_its_headers() {
        let text = "out/a\\ b.o out/a.d : a\\ b.c \\\r\n C:\\sdk\\x.h \\\n $$y.h\n\n$$y.h:\n";
        let (target, inputs) = parse_depfile(text).unwrap();
        assert_eq!(
            (target.as_str(), inputs),
            (
                "out/a b.o",
                ["a b.c", r"C:\sdk\x.h", "$y.h"].map(String::from).to_vec()
            )
        );
        assert_eq!(parse_depfile("import std.stdio;"), None);
    }

    #[test]
    fn ninjas_last_record_counts_and_no_cut_of_its_log_panics() {
        let mut log = b"# ninjadeps\n\x04\0\0\0".to_vec();
        for path in [b"a.o\0", b"a.c\0", b"ab.h"] {
            log.extend([&8u32.to_le_bytes()[..], path, &[0; 4]].concat());
        }

        for inputs in [&[1u32][..], &[1, 2]] {
            let numbers = [
                &[(1 << 31) | (12 + 4 * inputs.len() as u32), 0, 7, 0],
                inputs,
            ]
            .concat();
            log.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        }

        let (paths, records) = parse_ninja_log(&log);
        assert_eq!(
            (paths, records),
            (
                ["a.o", "a.c", "ab.h"].map(String::from).to_vec(),
                BTreeMap::from([(0, vec![1, 2])])
            )
        );

        for length in 0..log.len() {
            assert_ne!(parse_ninja_log(&log[..length]).1.get(&0), Some(&vec![1, 2]));
        }
    }
}
