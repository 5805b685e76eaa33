//! Marks for the digests whose cache entry may be of other sources.
//!
//! A cache takes its key first and compiles afterwards. If a source is saved in between, the new
//! object is stored under the old key. So a digest is marked before its compile starts, and the mark
//! goes only if no input has changed by the end. While a mark is there, also one that a killed
//! launcher has left, the entry is replaced and not used.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};

/// Marks are named as ccache's entries are, so that they travel with those in the packs. ccache
/// itself has no such folder.
const FOLDER: &str = "x/x";

pub(super) struct Unverified {
    mark: PathBuf,
    /// Whether an earlier compile may have left a wrong entry.
    pub was_marked: bool,
}

impl Unverified {
    pub fn mark(cache_folder: &Path, digest: &str) -> io::Result<Unverified> {
        let mark = cache_folder.join(FOLDER).join(digest);
        files::create_parent(&mark)?;

        let was_marked = match File::create_new(&mark) {
            Ok(_) => false,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => true,
            Err(error) => return Err(error).at("write", &mark),
        };
        Ok(Unverified { mark, was_marked })
    }

    /// The cache holds no wrong entry for the digest.
    pub fn clear(self) -> io::Result<()> {
        files::remove(&self.mark)
    }

    /// A twin of this compile may have cleared the mark meanwhile.
    pub fn keep(self) -> io::Result<()> {
        File::create(&self.mark).at("write", &self.mark)?;
        Ok(())
    }
}
