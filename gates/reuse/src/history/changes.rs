//! What has changed among the files that a gate reads, since its last run.

use std::collections::BTreeSet;
use std::io;

use super::gate::GateHistory;
use super::kinds::{Role, file_name};
use crate::contents::is_outside;
use crate::listing::ABSENT;
use gates_host::cancel::CancelToken;
use gates_host::files;
use gates_host::scan::Scan;
use gates_host::stamp::{Kind, Stamp};

#[derive(Default)]
pub(super) struct Changes {
    /// Every file that was read, and has other content now or is gone.
    pub edited: BTreeSet<String>,
    /// Files that an `#include` could find now, and could not then.
    pub new_headers: BTreeSet<String>,
    /// An example of each kind of change that a build tool may not follow.
    pub compiler: Option<String>,
    pub header: Option<String>,
    pub library: Option<String>,
    pub cmake_input: Option<String>,
    /// Anything else, such as a Makefile, a script or data; or a file that is gone.
    pub other: Option<String>,
}

impl GateHistory<'_> {
    pub(super) fn changes(&self, cancel: &CancelToken) -> io::Result<Changes> {
        let mut changes = Changes::default();
        for (name, mark) in self
            .context
            .contents
            .digests_of(self.reads.files.keys(), cancel)?
        {
            if self.reads.files[&name] == mark {
                continue;
            }

            let example = match self.role(&name) {
                _ if is_outside(&name) && is_program(&name) => Some(&mut changes.compiler),
                Role::CmakeInput => Some(&mut changes.cmake_input),
                _ if is_outside(&name) => Some(&mut changes.header),
                _ if mark == ABSENT => Some(&mut changes.other),
                Role::Unit => None,
                Role::Header => Some(&mut changes.header),
                Role::Object | Role::Binary => Some(&mut changes.library),
                Role::Depfile | Role::Other => Some(&mut changes.other),
            };

            if let Some(example) = example {
                example.get_or_insert_with(|| name.clone());
            }

            changes.edited.insert(name);
        }

        if self.reads.ended != 0 {
            changes.new_headers = &self.headers_in(&self.checkout) - &self.reads.headers;
        }
        Ok(changes)
    }

    /// A header is known by its ending, or by having the name of one outside the checkout, such as
    /// `vector`.
    pub(super) fn headers_in(&self, scan: &Scan) -> BTreeSet<String> {
        let outside: BTreeSet<&str> = self
            .reads
            .files
            .keys()
            .filter(|name| is_outside(name))
            .map(|name| file_name(name))
            .collect();
        let is_header =
            |name: &&String| self.role(name) == Role::Header || outside.contains(file_name(name));

        scan.files
            .keys()
            .filter(is_header)
            .filter(|name| !self.built_files.files.contains_key(*name))
            .cloned()
            .collect()
    }

    /// The names of the new headers, and the files that ask with `__has_include` whether one of
    /// them exists.
    pub(super) fn affected_by_new_headers<'a>(
        &'a self,
        changes: &'a Changes,
    ) -> (BTreeSet<&'a str>, BTreeSet<&'a str>) {
        let names: BTreeSet<&str> = changes
            .new_headers
            .iter()
            .map(|name| file_name(name))
            .collect();
        let mut askers = BTreeSet::new();
        if names.is_empty() {
            return (names, askers);
        }

        for name in self
            .reads
            .files
            .keys()
            .filter(|name| matches!(self.role(name), Role::Unit | Role::Header))
        {
            let bytes = std::fs::read(self.context.root().join(name)).unwrap_or_default();
            let asks = |line: &str| {
                line.contains("__has_include") && names.iter().any(|header| line.contains(header))
            };

            if memchr::memmem::find(&bytes, b"__has_include").is_some()
                && String::from_utf8_lossy(&bytes).lines().any(asks)
            {
                askers.insert(name.as_str());
            }
        }
        (names, askers)
    }
}

/// A compiler that is gone counts too: no header lies in a folder called `bin`.
fn is_program(path: &str) -> bool {
    let is_executable = || {
        files::canonical(path.as_ref())
            .and_then(|real| Stamp::of(&real))
            .is_ok_and(|stamp| stamp.kind == Kind::Executable)
    };

    let role = super::kinds::role(path, Kind::File);
    path.ends_with(".exe")
        || (role == Role::Other
            && (super::kinds::parent(path).ends_with("/bin") || is_executable()))
}
