//! Deciding which build system drives the project. docs/reference/init.md has this order as a table.

use std::collections::BTreeSet;

use tracing::debug;

use super::dependencies::Manager;
use super::literal::is_plain;
use super::make::{self, Makefile};
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::python::{self, PyProject};
use super::scan::{Scan, is_in_unshipped_folder};
use super::warning::Warning;
use super::{autotools, cargo, cmake, meson};

/// The files by which a subfolder is known to have a build, the likeliest to be the main one first.
const BUILD_FILES: [&str; 7] = [
    cmake::LISTS,
    meson::FILE,
    autotools::FILE,
    cargo::FILE,
    "setup.py",
    "pyproject.toml",
    "Makefile",
];

/// A build file that lies deeper is most likely that of a part or a tool.
const DEEPEST_BUILD: usize = 2;

pub(super) fn config_for(scan: &mut Scan) -> NewConfig {
    if let Some(config) = config_for_folder(scan) {
        return config;
    }

    let folders = subfolders_with_builds(scan);
    for (index, folder) in folders.iter().enumerate() {
        scan.folder = folder.clone();
        if let Some(mut config) = config_for_folder(scan) {
            let mut others = folders[index + 1..].to_vec();
            others.retain(|other| !other.starts_with(folder));
            if !others.is_empty() {
                config.warn(Warning::OtherBuilds(others));
            }
            return config;
        }
    }

    debug!("found no file of a known build system");
    scan.folder.clear();
    config_for_unknown(scan)
}

/// Each ends in a slash. Those nearest to the root come first.
fn subfolders_with_builds(scan: &Scan) -> Vec<String> {
    let mut ranked = BTreeSet::new();
    for (rank, file) in BUILD_FILES.iter().enumerate() {
        for name in scan.ending_in(&[&format!("/{file}")]) {
            let folder = &name[..name.len() - file.len()];
            let depth = folder.matches('/').count();
            if depth <= DEEPEST_BUILD && is_plain(folder) && !is_in_unshipped_folder(folder) {
                ranked.insert((depth, rank, folder));
            }
        }
    }

    let mut folders = Vec::new();
    for (_, _, folder) in ranked {
        if !folders.iter().any(|known| known == folder) {
            folders.push(folder.to_owned());
        }
    }
    folders
}

fn config_for_folder(scan: &Scan) -> Option<NewConfig> {
    let mut config = config_by_build_files(scan)?;
    if Manager::of(scan).is_some() && !config.has_gate("build-deps") {
        config.warn(Warning::DependenciesAreNotInstalled);
    }
    Some(config)
}

fn config_by_build_files(scan: &Scan) -> Option<NewConfig> {
    let makefile = Makefile::find(scan);
    let pyproject = PyProject::find(scan);

    // These two drive the other build systems themselves, so they go before those.
    if let Some(makefile) = &makefile
        && makefile.has_targets_for_gates()
    {
        debug!("picked make, since the Makefile has a target `package` or `build-deps`");
        return Some(make::config(scan, makefile));
    }
    if let Some(pyproject) = &pyproject
        && (pyproject.drives_cmake() || pyproject.builds_torch_extension())
    {
        debug!("picked Python, since the wheel is built by scikit-build-core or for PyTorch");
        return Some(python::config(scan, pyproject));
    }

    let has = |file: &str| {
        let is_there = scan.has(file);
        debug!("{} is there: {is_there}", scan.build_file(file));
        is_there
    };
    if has(cmake::LISTS) {
        return Some(cmake::config(scan));
    }
    if has(meson::FILE) {
        return Some(meson::config(scan));
    }
    if has(cargo::FILE) {
        return Some(cargo::config(scan));
    }
    if has(autotools::FILE) {
        return Some(autotools::config(scan));
    }

    // Many C++ projects have a pyproject.toml just for their linters' settings.
    if let Some(pyproject) = &pyproject {
        if pyproject.is_package() {
            debug!("picked Python, since setup.py or pyproject.toml describes a package");
            return Some(python::config(scan, pyproject));
        }
        debug!("passed over pyproject.toml, which describes no package");
    }

    let makefile = makefile?;
    debug!("picked make, since the Makefile is the only build file");
    Some(make::config(scan, &makefile))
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
