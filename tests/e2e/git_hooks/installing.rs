//! How an installed hook finds its binary, and what becomes of an earlier hook.

use gates_host::files::slashed;

use super::{pushed_once, with_remote};
use crate::snapshots::CONFIG;
use crate::support::{Outcome, Project, finish};

#[test]
fn an_earlier_hook_keeps_its_name_arguments_input_and_verdict_and_comes_back() {
    let project = Project::new(CONFIG);
    let script = "#!/usr/bin/env bash\n\
                  read -r ref rest\n\
                  helper mark \"${0##*/}\" \"$1\" \"$ref\"\n\
                  test ! -e veto\n";
    project.git("init");
    project.write_executable(".git/hooks/pre-push", script);
    let project = with_remote(project, "");

    project
        .run("hook install")
        .passes()
        .says("pre-push: runs `xtask gate build` on each pushed commit, then your earlier hook");

    project
        .write("veto", "")
        .try_git("push origin main")
        .exits(1);
    assert_eq!(project.marks(), ["good", "pre-push origin refs/heads/main"]);

    project
        .run("hook uninstall")
        .passes()
        .says("your earlier hook is back");
    assert_eq!(project.read(".git/hooks/pre-push"), script);

    project.run("hook uninstall").passes().says("no hook");
}

fn push_with_bare_path(project: &Project, branch: &str) -> Outcome {
    let mut command = project.tool(which::which("git").unwrap());
    finish(
        command
            .args(["push", "origin", branch])
            .env("PATH", "/nonexistent"),
    )
}

#[test]
fn a_hook_works_with_a_bare_path_and_never_passes_without_its_binary() {
    let mut project = Project::with_command("echo judged");
    let copy = project.use_copy_of_xtask("my tools/xtask");
    let project = with_remote(project, "");

    push_with_bare_path(&project, "main")
        .passes()
        .says("judged");

    std::fs::remove_file(copy).unwrap();
    project.git("commit --allow-empty -m second");
    push_with_bare_path(&project, "main")
        .exits(1)
        .says("is gone");
}

#[test]
fn a_binary_that_is_built_from_the_checkout_is_rebuilt_when_stale() {
    let mut project = Project::with_command("echo judged");
    project.write_executable(
        "../bin/cargo",
        "#!/bin/sh\nhelper mark rebuilt\nshift\nexec \"$TEST_XTASK\" \"$@\"\n",
    );
    let outside = slashed(&project.outside);
    project.write("../main.rs", "").write(
        "../target/xtask.d",
        format!("{outside}/target/xtask: {outside}/main.rs\n"),
    );

    project.settle();
    project.use_copy_of_xtask("target/xtask");
    let project = with_remote(project, "");
    let bin = project.outside.join("bin");
    finish(
        project
            .command("hook install")
            .env("CARGO", bin.join("cargo"))
            .env("CARGO_MANIFEST_DIR", &project.root)
            .env("PATH", &bin),
    )
    .passes();

    project.git("push origin main");
    assert!(project.marks().is_empty());

    project
        .settle()
        .write("../main.rs", "edited")
        .git("commit --allow-empty -m second; push origin main");
    assert_eq!(project.marks(), ["rebuilt"]);
}

#[test]
fn a_hook_runs_in_a_folder_with_an_apostrophe_and_with_any_msys_setting() {
    let mut project = Project::empty()
        .env("MSYS_NO_PATHCONV", "1")
        .env("MSYS2_ARG_CONV_EXCL", "*");
    project.root = project.outside.join("O'Brien [x]");
    project.config(CONFIG);
    project.use_copy_of_xtask("O'Brien's tools/xtask");
    let project = with_remote(project, "");
    project.git("push origin main");
    assert_eq!(project.marks(), ["good"]);
}

#[test]
fn a_tracked_hook_is_left_alone() {
    let project = Project::new(CONFIG);
    project
        .write(".githooks/pre-push", "mine")
        .git("init; add .; config core.hooksPath .githooks");

    project
        .run("hook install")
        .exits(3)
        .says("git tracks .githooks/pre-push");
    assert_eq!(project.read(".githooks/pre-push"), "mine");
}

#[test]
fn an_earlier_hook_in_another_language_gets_gits_lines_and_can_refuse() {
    let project = pushed_once(CONFIG);
    project.run("hook uninstall").passes();
    project.write_executable(
        ".git/hooks/pre-push",
        "#!/bin/sh -e\nread -r name rest; helper mark $1 $name; exit 1\n",
    );
    project.run("hook install").passes();

    project.write("state", "next").git("commit -am next");
    project.try_git("push origin main").exits(1);
    assert_eq!(project.marks(), ["next", "origin refs/heads/main"]);

    project.git("config core.hooksPath ../shared-hooks");
    project
        .run("hook install")
        .exits(3)
        .says("other repositories may share");
}

#[cfg(unix)]
#[test]
fn an_earlier_hook_that_is_a_link_still_finds_its_own_files() {
    let project = pushed_once(CONFIG);
    project.run("hook uninstall").passes();
    project
        .write("tools/lib.sh", "helper mark found")
        .write_executable(
            "tools/hook",
            "#!/bin/sh\n. \"$(dirname \"$(readlink -f \"$0\")\")/lib.sh\"\n",
        );

    std::os::unix::fs::symlink("../../tools/hook", project.path(".git/hooks/pre-push")).unwrap();
    project.run("hook install").passes();
    project.git("tag old; push origin old");
    assert_eq!(project.marks(), ["found"]);
}
