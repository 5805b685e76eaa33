//! The secrets of a run, each in every spelling that is masked.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use gates_host::env::Env;
use gates_host::s3::AccessKeys;
use gates_host::stamp::Stamp;
use memchr::memmem::Finder;

use super::credentials::{SHORTEST_ID, is_credential, is_distinctive, passwords_in};
use super::spellings::spellings;

/// One spelling of one secret.
#[derive(Clone, Debug)]
pub(super) struct Needle {
    /// The variable that holds the secret. For a password inside it, `/` and an index follow.
    pub name: String,
    /// The index of this spelling in the secret's `spellings`.
    pub spelling: usize,
    pub finder: Finder<'static>,
    /// False for a credential that xtask has recognised by itself.
    pub is_declared: bool,
}

/// Where a value that is kept from files comes from.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub variable: String,
    /// Whether a file that holds the value must have got it from there.
    pub is_distinctive: bool,
}

/// Files that hold none of some secrets, each with its stamp when it was searched.
pub(super) type CleanFiles = Arc<Mutex<HashMap<PathBuf, Stamp>>>;

/// The values that must not show in output, in events or in stored files.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub(super) needles: Vec<Needle>,
    /// The values for which a file is refused.
    pub(super) kept_from_files: BTreeMap<Vec<u8>, Source>,
    /// Shared by the copies that have the same `kept_from_files`.
    pub(super) clean_files: CleanFiles,
}

impl Secrets {
    /// Masks the value of the variable `name`, in all its spellings.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        self.add_needles(name, value, true);
    }

    /// As `add`, and files that hold the value are refused.
    pub(crate) fn add_credential(&mut self, name: &str, value: &[u8]) {
        self.add(name, value);
        self.keep_from_files(name, value);
    }

    /// A key's id is sent in the clear, so a short one is only masked.
    pub(crate) fn add_access_keys(&mut self, keys: &AccessKeys) {
        for (index, (name, value)) in keys.secret_bytes().enumerate() {
            let is_id = index == 0;
            if is_id && value.len() < SHORTEST_ID {
                self.add(name, value);
            } else {
                self.add_credential(name, value);
            }
        }
    }

    /// Adds the credentials that the variables' names give away, and the passwords of addresses.
    pub(crate) fn add_recognised(&mut self, env: &Env) {
        for (name, value) in env.iter() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else {
                continue;
            };

            if is_credential(name, value) {
                self.add_undeclared(name, value);
            }

            if !value.contains('@') {
                continue;
            }
            for (index, password) in passwords_in(value).into_iter().enumerate() {
                let name = format!("{name}/{index}");
                if is_distinctive(&name, password.as_bytes()) {
                    self.add_undeclared(&name, password);
                }
            }
        }
    }

    /// As `add_credential`, for one that neither the config nor the workflow names.
    fn add_undeclared(&mut self, name: &str, value: &str) {
        self.add_needles(name, value.as_bytes(), false);
        self.keep_from_files(name, value.as_bytes());
    }

    /// Lets files hold a value, whichever variables have it. It is still masked.
    pub(crate) fn allow_in_files(&mut self, value: &[u8]) {
        self.kept_from_files.remove(value);
        for password in passwords_in(&String::from_utf8_lossy(value)) {
            self.kept_from_files.remove(password.as_bytes());
        }
    }

    fn add_needles(&mut self, name: &str, value: &[u8], is_declared: bool) {
        for (spelling, bytes) in spellings(value).into_iter().enumerate() {
            if bytes.trim_ascii().is_empty() || self.has_needle(&bytes) {
                continue;
            }

            self.needles.push(Needle {
                name: name.to_owned(),
                spelling,
                finder: Finder::new(&bytes).into_owned(),
                is_declared,
            });
        }
    }

    fn keep_from_files(&mut self, name: &str, value: &[u8]) {
        let source = Source {
            variable: variable_of(name).to_owned(),
            is_distinctive: is_distinctive(name, value),
        };
        self.keep_with_source(value, source);
    }

    fn keep_with_source(&mut self, value: &[u8], source: Source) {
        let known = self.kept_from_files.get(value);
        if known.is_none_or(|known| source.is_distinctive && !known.is_distinctive) {
            self.kept_from_files.insert(value.to_vec(), source);
            self.clean_files = CleanFiles::default();
        }
    }

    pub(crate) fn merge(&mut self, other: &Secrets) {
        for needle in &other.needles {
            if !self.has_needle(needle.finder.needle()) {
                self.needles.push(needle.clone());
            }
        }
        for (value, source) in &other.kept_from_files {
            self.keep_with_source(value, source.clone());
        }
    }

    /// The variables that hold these secrets. A name may come several times.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let masked = self.needles.iter().map(|needle| variable_of(&needle.name));
        masked.chain(self.kept_from_files.values().map(|it| it.variable.as_str()))
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// Every byte string that is masked.
    pub(super) fn needles(&self) -> impl Iterator<Item = &[u8]> {
        self.needles.iter().map(|needle| needle.finder.needle())
    }

    /// Every spelling of the secrets that the config or the workflow names.
    pub fn declared_needles(&self) -> impl Iterator<Item = &[u8]> {
        let declared = self.needles.iter().filter(|needle| needle.is_declared);
        declared.map(|needle| needle.finder.needle())
    }

    fn has_needle(&self, bytes: &[u8]) -> bool {
        self.needles().any(|known| known == bytes)
    }
}

/// The variable in a needle's name.
pub(super) fn variable_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(variable, _)| variable)
}
