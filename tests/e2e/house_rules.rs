//! The rules of docs/architecture.md.

use std::path::Path;

use crate::support::repository;

/// From the top down: each may use only those after it.
const MODULES: [&str; 16] = [
    "ci",
    "run",
    "actions",
    "package",
    "cache",
    "toolchain",
    "remote",
    "shell",
    "step",
    "events",
    "plan",
    "eval",
    "config",
    "syntax",
    "store",
    "host",
];

/// Each Rust file under a folder, without its unit tests and comments.
fn sources(folder: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut read = |path: &Path, _: &std::fs::Metadata| {
        if path.extension().is_some_and(|ending| ending == "rs") {
            let text = std::fs::read_to_string(path)?;
            let code = text
                .split("#[cfg(test)]")
                .next()
                .unwrap()
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            found.push((
                gates::host::files::shown(path, &repository()),
                code.collect::<Vec<_>>().join("\n"),
            ));
        }
        Ok(())
    };
    gates::host::files::walk(&repository().join(folder), &mut read).unwrap();
    assert!(!found.is_empty());
    found
}

fn forbid(folders: &[&str], except: &str, words: &[&str]) {
    for (path, code) in folders
        .iter()
        .flat_map(|folder| sources(folder))
        .filter(|(path, _)| !path.contains(except))
    {
        assert_eq!(
            words.iter().find(|word| code.contains(**word)),
            None,
            "{path}"
        );
    }
}

#[test]
fn a_module_uses_only_those_below_it() {
    for (path, code) in sources("gates/src")
        .into_iter()
        .filter(|(path, _)| path != "gates/src/lib.rs")
    {
        let own = MODULES
            .iter()
            .position(|module| path.starts_with(&format!("gates/src/{module}/")));
        let own = own.unwrap_or_else(|| panic!("{path} is in no known module"));
        let grouped = code
            .split("crate::{")
            .skip(1)
            .flat_map(|rest| rest.split(';').next().unwrap().split([',', '}']));
        for used in code
            .split("crate::")
            .skip(1)
            .chain(grouped)
            .map(str::trim_start)
        {
            assert_eq!(
                MODULES[..own]
                    .iter()
                    .find(|above| used.starts_with(**above)),
                None,
                "{path}"
            );
        }
    }
}

#[test]
fn crates_depend_one_way() {
    let manifest =
        |name: &str| std::fs::read_to_string(repository().join(name).join("Cargo.toml")).unwrap();
    assert!(
        !manifest("gates").contains("hooks.workspace")
            && !manifest("gates").contains("xtask.workspace")
    );
    assert!(!manifest("hooks").contains("xtask.workspace"));
}

#[test]
fn only_host_knows_the_system() {
    forbid(
        &["gates/src", "hooks/src", "xtask/src"],
        "gates/src/host/",
        &[
            "cfg(unix)",
            "cfg(windows)",
            "cfg!(",
            "target_os",
            "std::os::",
        ],
    );
}

#[test]
fn there_is_one_way_to_start_a_process() {
    let folders = [
        "gates/src/run",
        "gates/src/step",
        "gates/src/host/git",
        "gates/src/cache",
        "gates/src/toolchain",
    ];
    forbid(&folders, "-", &["std::process"]);
    forbid(
        &["gates/src", "hooks/src", "xtask/src"],
        "gates/src/host/",
        &["duct::", "std::process::Command"],
    );
    forbid(
        &["gates/src"],
        "gates/src/host/process/mod.rs",
        &["duct::cmd"],
    );
}

#[test]
fn files_are_renamed_and_removed_in_the_way_that_outlasts_a_virus_scanner() {
    let folders = ["gates/src", "hooks/src", "xtask/src"];
    forbid(
        &folders,
        "gates/src/host/files.rs",
        &["fs::rename", "fs::remove_dir_all"],
    );
    forbid(&folders, "gates/src/host/", &["fs::remove_file"]);
}

#[test]
fn only_a_signal_exits_the_process() {
    forbid(
        &["gates/src", "hooks/src", "xtask/src"],
        "xtask/src/signals.rs",
        &["process::exit", "process::abort"],
    );
}

#[test]
fn only_reporters_print() {
    let printing = ["println!", "io::stdout()", "io::stderr()"];
    forbid(&["hooks/src", "xtask/src"], "xtask/src/report/", &printing);
    // It hands the streams to an interactive step.
    forbid(&["gates/src"], "/console.rs", &printing);
}

#[test]
fn planning_touches_no_disk_and_starts_no_process() {
    forbid(
        &[
            "gates/src/plan",
            "gates/src/eval",
            "gates/src/config",
            "gates/src/syntax",
        ],
        "-",
        &["fs::", "File::", "process::", ".exists()", ".is_dir()"],
    );
}

#[test]
fn the_runner_never_changes_its_own_folder_or_environment() {
    forbid(
        &["gates/src", "hooks/src", "xtask/src"],
        "-",
        &["set_current_dir", "set_var", "remove_var"],
    );
}
