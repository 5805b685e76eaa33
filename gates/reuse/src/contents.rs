//! The content of files that are known by name, in the checkout or outside it.

use std::io;
use std::path::Path;

use super::fingerprint::Fingerprinter;
use super::listing::{FileDigests, FileHashes};
use gates_host::cancel::CancelToken;
use gates_host::store::Home;

pub struct Contents {
    pub checkout: FileHashes,
    pub fingerprinter: Fingerprinter,
}

pub(crate) fn is_outside(name: &str) -> bool {
    Path::new(name).is_absolute()
}

impl Contents {
    pub fn new(home: &Home, root: &Path) -> Contents {
        Contents {
            checkout: FileHashes::new(root, home.hashes(root)),
            fingerprinter: Fingerprinter::new(home),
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
        digests.append(&mut self.fingerprinter.digests_of(outside, cancel)?);
        Ok(digests)
    }

    pub fn save(&self) {
        self.checkout.save();
        self.fingerprinter.save();
    }
}
