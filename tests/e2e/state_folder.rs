//! `GATES_HOME`: where it is, and what may be removed from it.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use gates_host::files;
use gates_host::store::key_of;

use crate::support::{Project, finish, gate_of, wait_until};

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
    "trash/old-photos/a.jpg",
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
    project.run("cache stats").passes().says("gate results (1)");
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
        finish(project.command("gate").env("GATES_HOME", written))
            .exits(3)
            .says("no shell has expanded");
    }

    assert_eq!(fs::read_dir(&project.root).unwrap().count(), 1);
}

fn make_older(path: &Path, days: u64) {
    let time = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
    files::set_modified(path, time).unwrap();
}

#[test]
fn the_trash_is_kept_for_thirty_days_whatever_a_prune_asks() {
    let project = Project::empty();
    let young = "../state/trash/0123456789abcdef-0000000000000001";
    let old = "../state/trash/0123456789abcdef-0000000000000002";
    for (batch, days) in [(young, 29), (old, 31)] {
        project.write(&format!("{batch}/notes.txt"), "mine");
        make_older(&project.path(batch), days);
    }

    project.run("cache stats").passes().says("trash (2)");
    project.run("cache prune --older-than 100d").passes();
    project.run("cache prune --older-than 1s").passes();
    assert!(project.has(young) && !project.has(old));

    project.run("cache prune --all").passes();
    assert!(!project.has(young));
}

#[test]
fn a_prune_holds_the_results_to_the_size_in_the_config() {
    let gate = "[[gate]]\nname = 'g'\nsources = ['a']\noutputs = ['out']\nsteps = ['cp a out']";
    let project = Project::new(gate);
    project.write("a", "one").settle().run("gate").passes();
    project.run("cache prune").passes().never_says("results");

    project.config(&format!("cache.results-size = '0.01K'\n{gate}"));
    project
        .run("cache prune")
        .passes()
        .says("gate results (1)")
        .says("parts of results (1)");
}

/// Checks a commit in a second checkout that shares the project's state folder, and removes it.
fn leave_state_of_a_gone_checkout(project: &Project) {
    let other = Project::with_command("true").env("GATES_HOME", &project.home);
    other.commit();
    other.run("gate --rev HEAD --force").passes();
    other.run("gate").passes();
}

fn folders_in(project: &Project, sections: &[&str]) -> usize {
    let listed = sections
        .iter()
        .flat_map(|section| files::list(&project.home.join(section)));
    listed.flatten().filter(|item| item.path().is_dir()).count()
}

#[test]
fn a_prune_forgets_only_the_checkouts_that_are_gone() {
    let project = Project::with_command("true");
    project.commit();
    project.run("gate --rev HEAD").passes();

    let sections = ["snapshots", "s", "checkouts", "logs"];
    let own = folders_in(&project, &sections);
    leave_state_of_a_gone_checkout(&project);

    project.run("cache prune").passes().says("snapshots (1)");
    assert_eq!(folders_in(&project, &sections), own);
}

#[test]
fn a_run_forgets_them_by_itself_once_a_day() {
    let project = Project::new(&gate_of("'helper hold step'"));
    leave_state_of_a_gone_checkout(&project);
    make_older(&project.home.join("last-sweep"), 2);

    let running = project.start("gate");
    let step = project.held("step");
    wait_until("the sweep has ended", || {
        folders_in(&project, &["snapshots", "s", "checkouts"]) == 1
    });

    step.release();
    running.finish().passes();
}

#[test]
fn the_stored_origin_of_a_checkout_tells_a_removed_one_from_an_unmounted_one() {
    let project = Project::empty();
    let sample = String::from_utf8(crate::stored::sample("3/origin")).unwrap();
    let device = serde_json::json!(files::device_of(&project.outside)).to_string();

    for (name, device, stays) in [
        ("removed", &*device, false),
        ("unmounted", "987654321", true),
    ] {
        let root = project.outside.join(name);
        let origin = sample
            .replace("\"@ROOT@\"", &serde_json::json!(root).to_string())
            .replace("@DEVICE@", device);

        let state = format!("../state/checkouts/{}", key_of(&root));
        project
            .write(&format!("{state}.lock"), "")
            .write(&format!("{state}/origin"), origin);

        project.run("cache prune").passes();
        assert_eq!(project.has(&state), stays, "{name}");
    }
}

#[cfg(unix)]
fn is_private(folder: &Path) -> bool {
    files::mode(&folder.metadata().unwrap()).unwrap() & 0o077 == 0
}

#[test]
#[cfg(unix)]
fn the_folder_is_closed_to_other_users_also_if_it_exists() {
    let project = Project::with_command("true");
    project.run("gate").passes();
    assert!(is_private(&project.home));

    finish(project.tool("chmod").args(["-R", "a+rX", "../state"])).passes();
    project.run("gate").passes();
    assert!(is_private(&project.home));
}

#[test]
#[cfg(unix)]
fn of_a_folder_that_also_serves_others_only_xtasks_parts_are_closed() {
    let project = Project::with_command("true");
    project.write("../state/www/index.html", "");
    finish(project.tool("chmod").args(["-R", "a+rX", "../state"])).passes();

    project.run("gate").passes();

    assert!(!is_private(&project.home) && !is_private(&project.home.join("www")));
    assert!(is_private(&project.home.join("logs")) && is_private(&project.home.join("snapshots")));
}
