//! The libraries outside the root that a gate has linked or bundled, or that its programs load.
//!
//! Nothing is run to find them. Where a linker or the loader would take the first of several files,
//! all count: one too many costs a run, and only when it changes.

mod linked;
mod loaded;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeSet;
use std::path::Path;

use gates_config::plan::commands::PlannedCommand;
use gates_host::files;

pub(crate) use self::words::MakeVariables;
use crate::packages::system;

/// `touched` are the names, from the root, of the files that the gate has made or opened, other
/// than objects, sources and headers. Returns absolute, slashed paths, less those that the system's
/// packages stand for.
pub(crate) fn outside_libraries(
    root: &Path,
    commands: &[PlannedCommand],
    touched: &[&str],
) -> BTreeSet<String> {
    let mut found = linked::libraries(root, commands, touched);
    found.append(&mut loaded::libraries(root, commands, touched));

    let mut outside = BTreeSet::new();
    for path in found {
        let Ok(real) = files::canonical(&path) else {
            continue;
        };
        if real.starts_with(root) || (system::covers(&path) && system::covers(&real)) {
            continue;
        }

        // A link outside keeps its name, so that it counts when it is pointed at another version.
        let name = if path.starts_with(root) { real } else { path };
        tracing::debug!("the library {} counts as read", name.display());
        outside.insert(files::slashed(&name));
    }
    outside
}

/// Whether the name is like `libz.so`, `libz.so.1.3` or `z.dll`.
fn is_shared_library(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    unversioned.ends_with(".so") || has_ending(name, ".dll") || has_ending(name, ".pyd")
}

fn has_ending(name: &str, ending: &str) -> bool {
    let start = name.len().saturating_sub(ending.len());
    name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes())
}
