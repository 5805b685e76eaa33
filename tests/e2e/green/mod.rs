//! No cache or remembered pass gives a false pass. `helper remake` stands in for make, and
//! `builds.rs` has the real tools.

mod inputs;
#[cfg(unix)]
mod on_linux;
mod outputs;
mod rebuilds;
mod verdicts;

use crate::support::Project;

const REMAKE: &str = "'helper remake out/app a.c a.h'";
const RESTORED: &str = "restored from the local store";

/// A project with the sources `a.c` and `a.h`, in which git ignores `out/` and `*.local`.
fn project_of(config: &str) -> Project {
    let project = Project::new(config);
    project
        .write(".gitignore", "out/\n*.local\n")
        .write("a.c", "good ")
        .write("a.h", "header");
    project
}

/// A project whose gate `build` has its result stored. `more` continues that gate's table.
fn stored_build(more: &str) -> Project {
    project_of(&format!(
        "[hooks]\n[[gate]]\nname = 'build'\nsources = ['a.*']\noutputs = ['out/app']\n{more}"
    ))
}
