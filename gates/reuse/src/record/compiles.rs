//! A build's own records of what each target was made from: Ninja's log, and depfiles.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_host::activity::{join, parent};
use gates_host::files;

use super::names::{self, name_of};
use super::ninja::{self, bytes_of_record, text_of_record};
use super::stored::Record;
use crate::mentions::text_of;

/// For each target of a compile, its inputs.
pub struct Compiles<'a> {
    root: &'a Path,
    pub targets: BTreeMap<String, Vec<Arc<str>>>,
    /// Most headers come up many times.
    names: HashMap<PathBuf, Arc<str>>,
}

impl<'a> Compiles<'a> {
    pub fn new(root: &'a Path) -> Compiles<'a> {
        Compiles {
            root,
            targets: BTreeMap::new(),
            names: HashMap::new(),
        }
    }

    /// Those in the Ninja logs that a gate has written to.
    pub fn of_ninja(root: &'a Path, record: &Record) -> Compiles<'a> {
        let mut compiles = Compiles::new(root);
        compiles.add_all(record.made.keys().filter(|name| names::is_ninja_log(name)));
        compiles
    }

    /// Reads those of the files that are records of compiles.
    pub fn add_all<'n>(&mut self, names: impl Iterator<Item = &'n String>) {
        let mut folders = BTreeSet::new();
        for name in names {
            if names::is_ninja_log(name) && folders.insert(parent(name)) {
                self.add_ninja_log(parent(name));
            } else if names::is_depfile(name) {
                self.add_depfile(name);
            }
        }
    }

    fn name(&mut self, base: &Path, written: &str) -> Arc<str> {
        self.names
            .entry(base.join(written))
            .or_insert_with_key(|path| name_of(path, self.root).into())
            .clone()
    }

    fn add_ninja_log(&mut self, folder: &str) {
        let base = self.root.join(folder);
        let (paths, records) = parse_ninja_log(&bytes_of_record(&base.join(".ninja_deps")));
        let names = Vec::from_iter(paths.iter().map(|written| self.name(&base, written)));

        // For MSVC the log has only the headers.
        let mut sources = HashMap::new();
        if paths.iter().any(|path| path.ends_with(".obj")) {
            sources = ninja::sources(self.root, &join(folder, "build.ninja"));
        }

        for (target, inputs) in records {
            let inputs: Option<Vec<_>> = inputs.iter().map(|&id| names.get(id).cloned()).collect();
            if let (Some(target), Some(mut inputs)) = (names.get(target), inputs)
                && names::is_object(target)
            {
                inputs.extend(sources.get(&**target).map(|source| source.as_str().into()));
                self.targets.insert(target.to_string(), inputs);
            }
        }
    }

    fn add_depfile(&mut self, depfile: &str) {
        let path = self.root.join(depfile);
        let Some((target, inputs)) = parse_depfile(&String::from_utf8_lossy(&text_of(&path)))
        else {
            return;
        };

        // It does not say where the compiler ran. That is the folder from which its paths lead to
        // files.
        let first_relative = inputs.iter().find(|input| Path::new(input).is_relative());
        let base = path.ancestors().skip(1).find(|base| {
            base.join(&target).exists()
                && first_relative.is_none_or(|input| base.join(input).exists())
        });
        let Some(base) = base else { return };

        let inputs = inputs.iter().map(|input| self.name(base, input)).collect();
        let target = self.name(base, &target).to_string();
        self.targets.insert(target, inputs);
    }
}

/// The inputs of the programs and libraries in cargo's folder. A build with nothing to do opens
/// none of them.
pub(super) fn inputs_of_cargo(root: &Path, folder: &str) -> Vec<String> {
    fn below(folder: &Path) -> Vec<PathBuf> {
        let entries = files::list(folder).unwrap_or_default();
        entries.iter().map(|entry| entry.path()).collect()
    }

    let folder = root.join(folder);
    let workspace = folder.parent().unwrap_or(root);
    let mut inputs = Vec::new();
    if !folder.join(".rustc_info.json").exists() {
        return inputs;
    }

    // Such as `target/debug`, also below a target's name.
    let profiles = below(&folder)
        .into_iter()
        .flat_map(|path| below(&path).into_iter().chain([path]));
    for profile in profiles.filter(|path| path.join(".fingerprint").is_dir()) {
        for depfile in [below(&profile.join("deps")), below(&profile)].concat() {
            if depfile.extension().is_some_and(|ending| ending == "d") {
                let (_, listed) = parse_depfile(&text_of_record(&depfile)).unwrap_or_default();
                let paths = listed.iter().map(|input| workspace.join(input));
                let paths =
                    paths.filter(|path| path.starts_with(workspace) && !path.starts_with(&folder));
                inputs.extend(paths.map(|path| name_of(&path, root)));
            }
        }
    }
    inputs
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
