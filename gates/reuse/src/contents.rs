//! The content of files that are known by name, in the checkout or outside it.

use std::io;
use std::path::Path;

use super::fingerprint::Fingerprinter;
use super::git_use::{GitState, is_git_state};
use super::listing::{FileDigests, FileHashes};
use gates_host::cancel::CancelToken;
use gates_host::store::Home;

pub struct Contents {
    pub checkout: FileHashes,
    pub fingerprinter: Fingerprinter,
    git: GitState,
}

/// Whether the name is a full path, or that of a part of git's state. The repository's files above
/// the root are named with `..`, and are not outside.
pub(crate) fn is_outside(name: &str) -> bool {
    Path::new(name).is_absolute() || is_git_state(name)
}

impl Contents {
    pub fn new(home: &Home, root: &Path) -> Contents {
        Contents {
            checkout: FileHashes::new(root, home.hashes(root)),
            fingerprinter: Fingerprinter::new(home),
            git: GitState::of_checkout(root),
        }
    }

    pub(crate) fn digests_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        let (outside, inside): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| is_outside(name));
        let mut digests = self.checkout.digests_of(inside, cancel)?;
        digests.append(&mut self.fingerprinter.digests_at(outside, &self.git, cancel)?);
        Ok(digests)
    }

    pub fn save(&self) {
        self.checkout.save();
        self.fingerprinter.save();
    }
}
