//! CI uploads the artifacts as they are at the end of the run. A later gate or a cleanup may have
//! written a secret into one since its own gate checked it.

use std::io;
use std::path::Path;

use gates_exec::events::{LeakCheck, Secrets};
use gates_host::cancel::CancelToken;

use crate::report::summary::Artifact;

/// Takes out each artifact that holds a secret or cannot be read, and fails with the first of them.
pub(super) fn withhold_leaks(
    artifacts: &mut Vec<Artifact>,
    root: &Path,
    secrets: &Secrets,
) -> io::Result<()> {
    if artifacts.is_empty() {
        return Ok(());
    }

    // The run's own `tmp` and token have ended.
    let tmp = std::env::temp_dir();
    let cancel = CancelToken::default();
    let unchecked = std::mem::take(artifacts);
    let check = LeakCheck::new(secrets, root, &tmp, &cancel)?;

    let mut result = Ok(());
    for artifact in unchecked {
        match check.refuse([root.join(&artifact.path)]) {
            Ok(()) => artifacts.push(artifact),
            Err(error) => result = result.and(Err(error)),
        }
    }
    result
}
