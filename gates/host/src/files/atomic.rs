//! Writing a file so that no reader sees a part of it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{At, create_parent, folder_of, rename};

/// What the name of an `AtomicFile` starts with until it is committed.
pub(crate) const UNFINISHED: &str = ".xtask-";

/// A file that appears under its name whole, or not at all.
pub struct AtomicFile {
    temp: tempfile::NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<AtomicFile> {
        create_parent(path)?;
        AtomicFile::prepared_in(folder_of(path), UNFINISHED, path)
    }

    /// Until it is committed, the file lies in `folder`, under a name that starts with `prefix`.
    pub(crate) fn prepared_in(folder: &Path, prefix: &str, path: &Path) -> io::Result<AtomicFile> {
        // tempfile's own way of opening would give the file mode 600 in place of the usual one.
        let temp = tempfile::Builder::new()
            .prefix(prefix)
            .make_in(folder, |temp| File::create_new(temp))
            .at("write", path)?;

        Ok(AtomicFile {
            temp,
            path: path.to_owned(),
        })
    }

    pub fn file(&self) -> &File {
        self.temp.as_file()
    }

    /// Gives the file its name. Without this, dropping the file removes it.
    pub fn commit(self) -> io::Result<()> {
        rename(&self.temp.into_temp_path(), &self.path).at("write", &self.path)
    }
}

/// Writes a file that appears whole or not at all, and creates its folder.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let out = AtomicFile::create(path)?;
    out.file().write_all(bytes).at("write", path)?;
    out.commit()
}
