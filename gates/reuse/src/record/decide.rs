//! Whether a gate may build on what it has made before. This is a function of plain data.

use gates_host::stamp::Stamp;

use super::names;
use super::reason::Reason;
use super::stored::Record;
use crate::listing::FileDigests;

/// For a gate that cannot be skipped.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// The build tool does the rest.
    Continue,
    /// All that the gate made is taken away first.
    Clean(Reason),
}

/// How the disk differs from a record.
#[derive(Default)]
pub struct Observation {
    /// The files that the gate read, and that have other content now.
    pub edits: Vec<Edit>,
    /// Of all that it read.
    pub digests: FileDigests,
    /// Files that it may have looked for.
    pub new_names: Vec<String>,
    pub lost_names: Vec<String>,
    /// Files that it made: gone, changed by hand, or made anew by another gate.
    pub missing: Vec<String>,
    pub altered: Vec<String>,
    pub replaced: Vec<String>,
}

pub struct Edit {
    pub name: String,
    pub is_gone: bool,
    /// It has a new time, or may be given one.
    pub can_be_noticed: bool,
    pub stamp: Option<Stamp>,
}

/// A Continue may prove wrong afterwards, so it needs `may_run_again` if anything has changed.
pub fn decide(record: &Record, seen: &Observation, may_run_again: bool) -> Decision {
    match reason_to_clean(record, seen, may_run_again) {
        Some(reason) => Decision::Clean(reason),
        None => Decision::Continue,
    }
}

fn reason_to_clean(record: &Record, seen: &Observation, may_run_again: bool) -> Option<Reason> {
    if let Some(reason) = &record.must_clean {
        return Some(reason.clone());
    }
    if let Some(name) = seen.altered.first() {
        return Some(Reason::Altered(name.clone()));
    }
    if let Some(name) = seen.missing.first().or(seen.lost_names.first()) {
        return Some(Reason::Gone(name.clone()));
    }

    for edit in &seen.edits {
        let name = edit.name.clone();
        if edit.is_gone {
            return Some(Reason::Gone(name));
        }
        if names::is_code(&name)
            && let Some(unrecorded) = record.unrecorded.clone()
        {
            return Some(Reason::NoDepfile {
                edited: name,
                unrecorded,
            });
        }
        if !is_compile_input(record, &name) || !edit.can_be_noticed || !may_run_again {
            return Some(Reason::Changed(name));
        }
    }

    if !may_run_again && let Some(name) = seen.replaced.first() {
        return Some(Reason::Altered(name.clone()));
    }
    seen.new_names.first().cloned().map(Reason::New)
}

/// A compile that failed has left no record of its inputs.
fn is_compile_input(record: &Record, name: &str) -> bool {
    let is_listed = record.reads.get(name).is_some_and(|read| read.compiled);
    if is_listed {
        return record.unrecorded.is_none();
    }

    record.has_failed && names::is_code(name) && record.lists_compile_inputs()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Change = fn(&mut Record, &mut Observation);

    /// A Ninja build of `a.c`, which includes `a.h`. `new.c` was only opened.
    fn built() -> Record {
        let mut record = Record::default();
        for name in ["a.c", "a.h", "new.c", "CMakeLists.txt"] {
            record.reads.entry(name.to_owned()).or_default().compiled = name.starts_with("a.");
        }
        record.made.entry("out/build.ninja".to_owned()).or_default();
        record
    }

    fn edit<'a>(seen: &'a mut Observation, name: &str) -> &'a mut Edit {
        seen.edits.push(Edit {
            name: name.to_owned(),
            is_gone: false,
            can_be_noticed: true,
            stamp: None,
        });
        seen.edits.last_mut().unwrap()
    }

    fn answer(change: Change, may_run_again: bool) -> String {
        let mut record = built();
        let mut seen = Observation::default();
        change(&mut record, &mut seen);

        match decide(&record, &seen, may_run_again) {
            Decision::Continue => "continue".to_owned(),
            Decision::Clean(reason) => reason.to_string(),
        }
    }

    #[test]
    fn only_edits_to_the_inputs_of_compiles_continue() {
        let table: [(Change, &str); 15] = [
            (|_, _| {}, "continue"),
            (|_, seen| _ = edit(seen, "a.c"), "continue"),
            (|_, seen| _ = edit(seen, "a.h"), "continue"),
            (|_, seen| seen.replaced.push("out/app".into()), "continue"),
            (
                |_, seen| _ = edit(seen, "CMakeLists.txt"),
                "CMakeLists.txt changed",
            ),
            (|_, seen| _ = edit(seen, "new.c"), "new.c changed"),
            (|_, seen| edit(seen, "a.h").is_gone = true, "a.h is gone"),
            (
                |_, seen| edit(seen, "a.h").can_be_noticed = false,
                "a.h changed",
            ),
            (|_, seen| seen.new_names.push("b.c".into()), "b.c is new"),
            (
                |_, seen| seen.lost_names.push("flag".into()),
                "flag is gone",
            ),
            (
                |_, seen| seen.missing.push("out/app".into()),
                "out/app is gone",
            ),
            (
                |_, seen| seen.altered.push("out/a.o".into()),
                "out/a.o was changed after the gate made it",
            ),
            (
                |record, _| record.must_clean = Some(Reason::Restored),
                "its outputs came from a store",
            ),
            (
                |record, _| record.unrecorded = Some("b.o".into()),
                "continue",
            ),
            (
                |record, seen| {
                    record.unrecorded = Some("b.o".into());
                    edit(seen, "a.h");
                },
                "a.h changed, and b.o is compiled without a depfile",
            ),
        ];

        for (row, (change, expected)) in table.into_iter().enumerate() {
            assert_eq!(answer(change, true), expected, "row {row}");
        }
    }

    #[test]
    fn mending_a_compile_error_continues_if_the_build_keeps_records() {
        let mend: Change = |record, seen| {
            record.has_failed = true;
            edit(seen, "new.c");
        };
        let mend_under_plain_make: Change = |record, seen| {
            record.has_failed = true;
            record.made.clear();
            edit(seen, "new.c");
        };

        assert_eq!(answer(mend, true), "continue");
        assert_eq!(answer(mend_under_plain_make, true), "new.c changed");
    }

    #[test]
    fn a_gate_that_must_run_once_continues_only_if_nothing_has_changed() {
        assert_eq!(answer(|_, _| {}, false), "continue");
        assert_eq!(
            answer(|_, seen| _ = edit(seen, "a.c"), false),
            "a.c changed"
        );
    }
}
