//! Text files for another host. A script that git has checked out with CRLF, as it does by default on
//! Windows, would not start on Linux.

use std::io;
use std::path::Path;

use gates_host::RelPath;
use gates_host::files::{self, At};
use gates_host::git::Repo;

use crate::crlf;

/// Gives `folder` a copy with LF of each such file, and returns their paths.
pub(super) fn copy_with_lf(repo: &Repo, folder: &Path) -> io::Result<Vec<RelPath>> {
    let paths = repo.files_with_native_crlf()?;
    for path in &paths {
        let own = path.under(&repo.top);
        let copy = path.under(folder);
        let converted = crlf::to_lf(&std::fs::read(&own).at("read", &own)?);

        // A file that keeps its time keeps its remembered digest.
        if files::read_if_readable(&copy).as_ref() != Some(&converted) {
            files::write_atomic(&copy, &converted)?;
        }
    }
    Ok(paths)
}
