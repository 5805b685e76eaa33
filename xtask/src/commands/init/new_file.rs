//! Writing a file only if it is not there yet.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gates_host::files::{self, At};

/// What [`create`] did.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Written,
    /// Something had the name already, and was left alone.
    Kept,
}

impl Outcome {
    /// The line that tells the user what became of the file `name`.
    pub(super) fn describe(self, name: &str) -> String {
        match self {
            Outcome::Written => format!("wrote {name}"),
            Outcome::Kept => format!("kept {name}, which is already there"),
        }
    }
}

/// Creates a file and the folders above it.
pub(super) fn create(path: &Path, content: &str) -> io::Result<Outcome> {
    files::create_parent(path)?;

    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(Outcome::Kept),
        result => result.at("write", path)?,
    };
    file.write_all(content.as_bytes()).at("write", path)?;

    Ok(Outcome::Written)
}
