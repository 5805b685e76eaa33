//! What a gate has been seen to read beside its `sources`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::history::kinds::{extension, file_name, is_within};
use crate::listing::FileDigests;
use gates_host::hash;
use gates_host::scan::join;

/// Stands for any ending.
pub(crate) const ANY: &str = "*";

/// Names only. Their content is looked up where the list is used, which may be on another machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Observed {
    /// From the root, or absolute.
    pub files: BTreeSet<String>,
    /// Files that a needed gate has made outside its `outputs`.
    pub made: BTreeSet<String>,
    /// Each folder that was listed, with the ending of the entries that count.
    pub listings: BTreeSet<(String, String)>,
    /// A new file with one of these names could shadow a header.
    pub header_names: BTreeSet<String>,
    /// Where the gate leaves files outside its `outputs`. Sorted.
    pub extras: Vec<String>,
    /// It may read files of other gates that are not listed here.
    pub is_incomplete: bool,
}

impl Observed {
    pub(crate) fn depends_on_names(&self) -> bool {
        !self.listings.is_empty() || !self.header_names.is_empty()
    }

    /// `rest` are the sorted names of the project's files that are neither sources nor outputs.
    pub(crate) fn marks_of_names(&self, rest: &[String]) -> FileDigests {
        let mut digests = FileDigests::new();
        for (folder, ending) in &self.listings {
            let prefix = join(folder, "");
            let inside = rest[rest.partition_point(|name| *name < prefix)..]
                .iter()
                .take_while(|name| is_within(name, folder));
            let entries = inside.filter_map(|name| name.get(prefix.len()..)?.split('/').next());
            let counted: BTreeSet<&str> = entries
                .filter(|entry| ending == ANY || extension(entry) == ending)
                .collect();
            let shown = if ending == ANY {
                ANY.to_owned()
            } else {
                format!("*.{ending}")
            };

            digests.insert(
                format!("the list of {prefix}{shown}"),
                hash::of_texts(counted),
            );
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
            listings: [("", "c"), ("data", ANY)]
                .map(|(folder, ending)| (folder.to_owned(), ending.to_owned()))
                .into(),
            header_names: ["v.h".to_owned()].into(),
            ..Observed::default()
        };
        let digests = |new: &str| {
            let names = BTreeSet::from(
                ["a.c", "data/x", "data/deep/y", "second/v.h", new].map(str::to_owned),
            );
            observed.marks_of_names(&Vec::from_iter(names))
        };

        let counts = [
            "b.c",
            "data/z",
            "data/more/z",
            "first/v.h",
            "notes.txt",
            "sub/c.c",
            "data/deep/z",
            "data2/x",
        ]
        .map(|new| digests(new) != digests("a.c"));
        assert_eq!(counts, [true, true, true, true, false, false, false, false]);
    }
}
