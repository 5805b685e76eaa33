//! A folder for a cleanup step whose own was never made, or was deleted with the checkout.

use std::path::{Path, PathBuf};

use gates_exec::events::Events;
use gates_host::files;
use tracing::debug;

/// The folders that had to be made, innermost first. Dropping this removes those that are empty.
pub(super) struct MissingFolders(Vec<PathBuf>);

impl MissingFolders {
    /// Makes `dir` in its real place, so that the step's relative paths keep their meaning.
    pub fn create(dir: &Path, events: &Events) -> MissingFolders {
        let missing: Vec<PathBuf> = dir
            .ancestors()
            .take_while(|folder| folder.symlink_metadata().is_err())
            .map(Path::to_owned)
            .collect();

        if !missing.is_empty() {
            match files::create_dir_all(dir) {
                Ok(()) => events.warn(format!(
                    "{} does not exist, so this cleanup step runs in an empty folder",
                    files::slashed(dir)
                )),
                // The step reports that it has no folder, if it needs one.
                Err(error) => debug!("a cleanup step gets no folder: {error}"),
            }
        }
        MissingFolders(missing)
    }
}

impl Drop for MissingFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            files::remove_if_empty(folder);
        }
    }
}
