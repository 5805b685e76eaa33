//! `GATES_HOME`: where it is, and what may be removed from it.

use std::fs;

use crate::support::Project;

/// Files of somebody who keeps their own things in the same folder. Some have names much like
/// xtask's.
const FOREIGN: &[&str] = &[
    "tmp/draft.txt",
    "results/run1.csv",
    "results/d41d8cd98f00b204e9800998ecf8427e.tar.zst",
    "tools/conda-packages/pkgs/mine",
    "logs/fedcba9876543210/run-mine/notes.txt",
    "passes/d41d8cd98f00b204e9800998ecf8427e",
    "tools/mytool/main.c",
    "tools/mytool.done",
    "tools/build-0123456789abcdef/main.c",
    "hooks/pre-commit",
    "compiler/ccache/notes",
    "dirs/photos/a.jpg",
    "snapshots/0123456789abcdef/disk.img",
    "checkouts/project/main.c",
    "logs/0123456789abcdef/server.log",
    "logs/today.log",
    "journal/diary.jsonl",
];

fn with_foreign_files(config: &str) -> Project {
    let project = Project::new(config);
    for name in FOREIGN {
        project.write(&format!("../state/{name}"), "x".repeat(4000));
    }

    project
}

#[track_caller]
fn assert_foreign_files_are_there(project: &Project) {
    let gone: Vec<_> = FOREIGN
        .iter()
        .filter(|name| !project.home.join(name).exists())
        .collect();
    assert!(gone.is_empty(), "{gone:?}");
}

#[test]
fn prune_counts_and_removes_only_what_xtask_wrote() {
    let project = with_foreign_files("[[gate]]\nname = 'g'\nsteps = ['true']");
    project.run("cache stats").passes().says("0 B  in");
    project.run("gate").passes();
    project.run("cache prune --all").passes().says("logs (1)");
    assert_foreign_files_are_there(&project);
}

#[test]
fn a_full_result_store_evicts_only_results() {
    let gate = "[[gate]]\nname = 'g'\nsources = ['a']\noutputs = ['out']\nsteps = ['cp a out']";
    let project = with_foreign_files(&format!("cache.results-size = '2K'\n{gate}"));
    project.write("a", "one").settle().run("gate").passes();
    assert_eq!(
        fs::read_dir(project.home.join("results")).unwrap().count(),
        3
    );
    assert_foreign_files_are_there(&project);
}

#[test]
fn a_home_that_no_shell_has_expanded_makes_no_folder_in_the_checkout() {
    let project = Project::with_command("true");
    let user = project.outside.join("user");
    let project = project
        .env("HOME", &user)
        .env("USERPROFILE", &user)
        .env("GATES_HOME", "~/gates");

    project.run("gate").passes();
    assert!(user.join("gates/logs").is_dir());

    for written in [
        "~other/gates",
        "$HOME/gates",
        "${HOME}/gates",
        "%LOCALAPPDATA%/gates",
    ] {
        crate::support::finish(project.command("gate").env("GATES_HOME", written))
            .exits(3)
            .says("no shell has expanded");
    }

    assert_eq!(fs::read_dir(&project.root).unwrap().count(), 1);
}
