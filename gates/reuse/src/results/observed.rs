//! What a gate has been seen to read beside its `sources`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::listing::FileDigests;
use crate::record::names::{file_name, is_hidden, is_within};
use gates_host::activity::join;
use gates_host::hash;

/// Names only. Their content is looked up where the list is used, which may be on another machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Observed {
    /// From the root, or absolute.
    pub files: BTreeSet<String>,
    /// Files that a needed gate has made outside its `outputs`.
    pub made: BTreeSet<String>,
    /// The folders that it listed, or opened a file in. The names in them count.
    pub folders: BTreeSet<String>,
    /// Ignored paths that count by whether they are there.
    pub tested_for: BTreeSet<String>,
    /// No read was seen, so every file that git does not ignore counts.
    pub reads_everything: bool,
    /// A new file with one of these names could shadow a header.
    pub header_names: BTreeSet<String>,
    /// Where the gate leaves files outside its `outputs`. Sorted.
    pub extras: Vec<String>,
    /// It may read files of other gates that are not listed here.
    pub is_incomplete: bool,
}

impl Observed {
    pub(crate) fn depends_on_names(&self) -> bool {
        !self.folders.is_empty() || !self.header_names.is_empty()
    }

    /// `rest` are the sorted names of the project's files that are neither sources nor outputs.
    pub(crate) fn digests_of_names(&self, rest: &[String]) -> FileDigests {
        let mut digests = FileDigests::new();
        for folder in &self.folders {
            let prefix = join(folder, "");
            let inside = rest[rest.partition_point(|name| *name < prefix)..]
                .iter()
                .take_while(|name| is_within(name, folder));
            let entries = inside.filter_map(|name| name.get(prefix.len()..)?.split('/').next());
            let counted = BTreeSet::from_iter(entries.filter(|entry| !is_hidden(entry)));
            digests.insert(format!("the list of {prefix}*"), hash::of_texts(counted));
        }

        for name in rest
            .iter()
            .filter(|name| self.header_names.contains(file_name(name)))
        {
            digests.insert(name.clone(), "present".to_owned());
        }
        digests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_counts_if_a_listing_or_an_include_would_find_it() {
        let observed = Observed {
            folders: ["data".to_owned()].into(),
            header_names: ["v.h".to_owned()].into(),
            ..Observed::default()
        };
        let digests = |new: &str| {
            let names = BTreeSet::from(
                ["a.c", "data/x", "data/deep/y", "second/v.h", new].map(str::to_owned),
            );
            observed.digests_of_names(&Vec::from_iter(names))
        };

        let counts = [
            "data/.z.swp",
            "data/z",
            "data/more/z",
            "first/v.h",
            "notes.txt",
            "sub/c.c",
            "data/deep/z",
            "data2/x",
        ]
        .map(|new| digests(new) != digests("a.c"));
        assert_eq!(
            counts,
            [false, true, true, true, false, false, false, false]
        );
    }
}
