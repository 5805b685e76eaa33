//! What a snapshot may hold besides its tracked files. A file in its git folder says so, and is there
//! only while the last update is complete.

use std::io;
use std::path::{Path, PathBuf};

use gates_host::files;

const UNKNOWN: &str = "unknown";

#[derive(PartialEq)]
pub(super) enum Marker {
    /// No untracked file.
    Tidy,
    /// Whatever hooks have left.
    Unknown,
    /// What gates have built from the tree with this id.
    BuiltFrom(String),
}

fn file(snapshot: &Path) -> PathBuf {
    snapshot.join(".git/xtask-snapshot")
}

impl Marker {
    /// `None` for a snapshot that must be emptied before it is used.
    pub fn read(snapshot: &Path) -> Option<Marker> {
        let text = String::from_utf8(files::read_if_readable(&file(snapshot))?).ok()?;
        Some(match text.as_str() {
            "" => Marker::Tidy,
            UNKNOWN => Marker::Unknown,
            _ => Marker::BuiltFrom(text),
        })
    }

    pub fn write(&self, snapshot: &Path) -> io::Result<()> {
        let text = match self {
            Marker::Tidy => "",
            Marker::Unknown => UNKNOWN,
            Marker::BuiltFrom(tree) => tree,
        };
        files::write_atomic(&file(snapshot), text.as_bytes())
    }

    /// Has the snapshot emptied before its next use.
    pub fn remove(snapshot: &Path) -> io::Result<()> {
        files::remove(&file(snapshot))
    }
}
