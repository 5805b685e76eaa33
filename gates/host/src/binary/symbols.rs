//! The symbols that a binary takes from others, and those that it offers.

use std::collections::HashSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A function or variable without which the loader refuses a binary.
#[derive(Clone, Debug)]
pub struct NeededSymbol {
    /// A DLL's function that has only a number is named like `#12`.
    pub name: String,
    pub version: Option<String>,
    /// The library that had it when the binary was linked. ELF records this only with a version.
    pub library: Option<String>,
}

impl fmt::Display for NeededSymbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{}@{version}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The dynamic symbols of one binary.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    pub needed: Vec<NeededSymbol>,
    /// It has a function by which Python imports it.
    pub is_python_module: bool,
    /// Hashes, since the names in a package of C++ libraries take hundreds of megabytes.
    defined: HashSet<u64>,
}

/// The requests that a definition answers.
#[derive(Hash)]
enum Answers<'a> {
    Unversioned,
    Version(&'a [u8]),
    EveryVersion,
}

impl Symbols {
    pub fn defines(&self, symbol: &NeededSymbol) -> bool {
        let name = symbol.name.as_bytes();
        let request = match &symbol.version {
            Some(version) => Answers::Version(version.as_bytes()),
            None => Answers::Unversioned,
        };

        self.defined.contains(&hash(name, Answers::EveryVersion))
            || self.defined.contains(&hash(name, request))
    }

    pub(super) fn define(&mut self, name: &[u8], version: Option<&str>) {
        self.is_python_module |= name.starts_with(b"PyInit_");

        let Some(version) = version else {
            self.defined.insert(hash(name, Answers::EveryVersion));
            return;
        };
        self.defined.insert(hash(name, Answers::Unversioned));
        self.defined
            .insert(hash(name, Answers::Version(version.as_bytes())));
    }
}

fn hash(name: &[u8], answers: Answers) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    answers.hash(&mut hasher);
    hasher.finish()
}
