//! Gates on other hosts. Where the transport makes no difference, ssh is a stand-in.

mod cluster;
mod files;
mod gates;
mod losses;
mod servers;

use std::path::PathBuf;

use crate::support::{Project, first_on_path};

/// Starts the last argument with a home and an environment of its own, and counts the logins.
const SSH: &str = r#"#!/bin/sh
outside=$(dirname "$(dirname "$0")")
echo >> "$outside/logins"
echo 'Welcome to the box'
mkdir -p "$outside/box" && cd "$outside/box" || exit 255
for last; do :; done
exec env -i HOME="$PWD" PATH="$PATH" GATES_GPU_LEASES="$PWD/leases" \
  GATES_TEST_MARKS="$GATES_TEST_MARKS" GATES_TEST_PORT="$GATES_TEST_PORT" "$last"
"#;

const BOX: &str = "hosts.box.ssh = 'box'\n";

/// A repository with this config, and with the host `box` behind the stand-in.
fn with_box(config: &str) -> Project {
    let project = Project::new(&format!("{BOX}{config}"));
    project.write(".gitignore", "build/\ndist/\n").commit();
    project.write_executable("../bin/ssh", SSH);

    let bin = project.outside.join("bin");
    first_on_path(project, &[bin])
}

/// One gate on the box.
fn gate_on_box(steps: &str) -> String {
    format!("[[gate]]\nname = 'g'\nhost = 'box'\nsteps = [{steps}]\n")
}

/// `GATES_HOME` on the box.
fn home_on_box(project: &Project) -> PathBuf {
    project.outside.join("box/.cache/gates")
}

fn logins(project: &Project) -> usize {
    project.read("../logins").len()
}
