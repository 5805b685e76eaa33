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

pub fn is_outside(name: &str) -> bool {
    Path::new(name).is_absolute()
}

impl Contents {
    pub fn new(home: &Home, root: &Path) -> Contents {
        Contents {
            checkout: FileHashes::new(root, home.hashes(root)),
            fingerprinter: Fingerprinter::new(home),
        }
    }

    pub fn marks_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        let (outside, inside): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| is_outside(name));
        let mut marks = self.checkout.marks_of(inside, cancel)?;
        marks.append(&mut self.fingerprinter.marks_of(outside, cancel)?);
        Ok(marks)
    }

    pub fn save(&self) {
        self.checkout.save();
        self.fingerprinter.save();
    }
}
