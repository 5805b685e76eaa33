//! The files that a gate's makefiles have rules for.
//!
//! make keeps no record and leaves no mark in a folder. Only its rules tell a program that was built
//! by hand from one that was downloaded.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use gates_host::activity::{join, parent};
use gates_host::survey::Survey;

use super::gate::GateContext;
use super::names::{self, file_name, name_of};
use crate::libraries::MakeVariables;
use crate::mentions::text_of;

#[derive(Default)]
pub(super) struct MakeTargets {
    names: BTreeSet<String>,
    /// What stands before and after the `%`.
    patterns: BTreeSet<(String, String)>,
    /// Of the project's sources. make has a built-in rule for a program with such a name.
    stems: HashSet<String>,
}

impl MakeTargets {
    pub fn of(gate: &GateContext, survey: &Survey, makefiles: BTreeSet<&String>) -> MakeTargets {
        let root = gate.root();
        let texts = Vec::from_iter(
            makefiles
                .iter()
                .map(|name| String::from_utf8_lossy(&text_of(&root.join(name))).into_owned()),
        );
        let variables =
            MakeVariables::of(texts.iter().map(String::as_str), &gate.fingerprint.commands);

        let mut targets = MakeTargets::default();
        for (makefile, text) in makefiles.iter().zip(&texts) {
            for word in text
                .lines()
                .flat_map(targets_in)
                .flat_map(|word| variables.expansions(word.to_owned()))
            {
                // An included file names its targets from where make runs.
                for folder in [parent(makefile), ""] {
                    targets.add(name_of(&root.join(join(folder, &word)), root));
                }
            }
        }

        if !makefiles.is_empty() {
            let units = survey.files().iter().filter(|name| names::is_unit(name));
            targets
                .stems
                .extend(units.map(|name| names::stem(name).to_owned()));
        }
        targets
    }

    fn add(&mut self, target: String) {
        if target.is_empty() || Path::new(&target).is_absolute() {
            return;
        }

        match target.split_once('%') {
            Some(("", "")) => {}
            Some((start, end)) => _ = self.patterns.insert((start.to_owned(), end.to_owned())),
            None => _ = self.names.insert(target),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.names.iter()
    }

    /// Where the patterns lead.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|(start, _)| parent(start))
    }

    /// A pattern such as `%.h` does not make each header a target.
    pub fn has(&self, root: &Path, name: &str) -> bool {
        let mut patterns = self
            .patterns
            .iter()
            .filter(|(start, end)| name.starts_with(start) && name.ends_with(end));
        let may_be_one = self.stems.contains(file_name(name)) || patterns.clone().next().is_some();

        self.names.contains(name)
            || patterns.any(|(start, _)| start.contains('/'))
            || (may_be_one && names::is_built(root, name))
    }
}

fn targets_in(line: &str) -> impl Iterator<Item = &str> {
    let is_rule = |(left, right): &(&str, &str)| {
        !left.starts_with(['\t', '#'])
            && !left.contains('=')
            && !right.trim_start_matches(':').starts_with('=')
    };
    line.split_once(':')
        .filter(is_rule)
        .into_iter()
        .flat_map(|(left, _)| left.split_whitespace())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_rule_has_targets() {
        let text = "app $(LIB): a.o\nA := b\nB = c:d\n\techo e: f\n# g: h\nout/%.o:: %.c\n";
        let targets = Vec::from_iter(text.lines().flat_map(super::targets_in));
        assert_eq!(targets, ["app", "$(LIB)", "out/%.o"]);
    }
}
