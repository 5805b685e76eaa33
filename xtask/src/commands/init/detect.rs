//! Deciding which build system drives the project. docs/init.md has this order as a table.

use tracing::debug;

use super::make::{self, Makefile};
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::python::{self, PyProject};
use super::scan::Scan;
use super::warning::Warning;
use super::{cargo, cmake};

pub(super) fn config_for(scan: &Scan) -> NewConfig {
    let makefile = Makefile::find(scan);
    let pyproject = PyProject::find(scan);

    // These two drive CMake or Cargo themselves, so they go before those.
    if let Some(makefile) = &makefile
        && makefile.has_targets_for_gates()
    {
        debug!("picked make, since the Makefile has a target `package` or `build-deps`");
        return make::config(scan, makefile);
    }
    if let Some(pyproject) = &pyproject
        && pyproject.drives_cmake()
    {
        debug!("picked scikit-build-core, since pyproject.toml requires it");
        return python::config(scan, pyproject);
    }

    if scan.has(cmake::LISTS) {
        debug!("picked CMake, since there is a {}", cmake::LISTS);
        return cmake::config(scan);
    }
    if scan.has("Cargo.toml") {
        debug!("picked Cargo, since there is a Cargo.toml");
        return cargo::config(scan);
    }

    // Many C++ projects have a pyproject.toml just for their linters' settings.
    if let Some(pyproject) = &pyproject {
        if pyproject.is_package() {
            debug!("picked Python, since setup.py or pyproject.toml describes a package");
            return python::config(scan, pyproject);
        }
        debug!("passed over pyproject.toml, which describes no package");
    }
    if let Some(makefile) = &makefile {
        debug!("picked make, since the Makefile is the only build file");
        return make::config(scan, makefile);
    }

    debug!("found no file of a known build system");
    config_for_unknown(scan)
}

fn config_for_unknown(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Unknown, scan);
    if scan.has_pre_commit_config {
        config.warn(Warning::NothingIsBuilt);
        return config;
    }

    // A config that checks nothing must not pass.
    let mut build = NewGate::new("build", "Compile everything");
    build.add_command(
        "echo 'the gate `build` has no steps yet; write them in .config/gates.toml'; false",
    );
    config.add_check(build);
    config.warn(Warning::BuildHasNoSteps);

    config
}
