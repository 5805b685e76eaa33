//! Listing a folder in which a tool may be.

use std::fs::DirEntry;
use std::path::Path;

use gates_host::files;
use tracing::debug;

/// The entries, sorted by name. A search goes on past a folder that is missing or unreadable.
pub(crate) fn entries_if_readable(folder: &Path) -> Vec<DirEntry> {
    match files::list(folder) {
        Ok(entries) => entries,
        Err(error) => {
            if !files::is_missing(&error) {
                debug!("the search skips a folder: {error}");
            }
            Vec::new()
        }
    }
}
