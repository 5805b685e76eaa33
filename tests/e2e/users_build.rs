//! A build folder that no gate made is the user's, so the verdict comes from a clean copy.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::pre_commit::stock;
use crate::support::Project;

/// Like make, it leaves an object that is there. It passes if the object says `good`.
const BUILD: &str = "
[[gate]]
name = 'build'
steps = [
  'mkdir -p build; test -e build/a.o || cp a.c build/a.o',
  'helper mark build + require good build/a.o',
]
";

const ADVICE: &str = "build/ was not made by a gate, so the gates run in a clean copy; remove build/ to run in place";

/// A project whose `build/a.o` was made by hand. `rest` follows the keys of the gate `build`.
fn built_by_hand(source: &str, object: &str, rest: &str) -> Project {
    let project = Project::new(&format!("{BUILD}{rest}"));
    project
        .write(".gitignore", "build/\nlocal.h\nsdk/\n*.log\n")
        .write("a.c", source)
        .commit();

    project.write("build/a.o", object).settle();
    project
}

fn gate_after_build(steps: &str) -> String {
    format!("[[gate]]\nname = 'later'\nneeds = ['build']\nsteps = [{steps}]\n")
}

/// Runs the gates, and returns the root of the clean copy.
fn passing_copy(project: &Project) -> PathBuf {
    let outcome = project.run("gate --format json").passes();
    let root = PathBuf::from(outcome.fields("run-started", "root").pop().unwrap());

    assert!(root.starts_with(&project.home));
    root
}

#[test]
fn a_pass_on_the_users_object_is_no_verdict() {
    let cleanup = "[cleanup]\nsteps = ['helper mark cleanup-{{ status }}']";
    let project = built_by_hand(
        "bad",
        "good",
        &(gate_after_build("'helper mark later'") + cleanup),
    );

    project
        .run("gate")
        .exits(1)
        .says(ADVICE)
        .never_says("passed in");

    assert_eq!(
        project.marks(),
        ["build", "cleanup-cancelled", "build", "cleanup-failed"]
    );
    assert_eq!(project.read("build/a.o"), "good");
}

#[test]
fn a_failure_on_the_users_object_is_in_no_report() {
    let project = built_by_hand("good", "bad", "");

    let outcome = project
        .run("gate --format json --junit ../report.xml")
        .passes();
    assert_eq!(outcome.events("run-abandoned").len(), 1);
    assert_eq!(outcome.fields("run-finished", "outcome"), ["passed"]);
    assert!(project.read("../report.xml").contains("failures=\"0\""));

    project.run("logs build").passes().says("helper mark build");
    project.run("timings").passes();
}

#[test]
fn the_next_run_goes_straight_to_the_copy_until_the_folder_is_removed() {
    let project = built_by_hand("good", "good", "");
    project.run("gate").passes().says(ADVICE);
    project.take_marks();

    project
        .run("gate")
        .passes()
        .says("in a clean copy")
        .never_says("to run in place");
    assert_eq!(project.marks(), ["build"]);

    fs::remove_dir_all(project.path("build")).unwrap();
    project.run("gate").passes().never_says("clean copy");
}

#[test]
fn the_copy_follows_the_working_tree_and_leaves_the_repository_alone() {
    let project = built_by_hand("good", "good", &gate_after_build("'git describe --tags'"));
    project
        .write("same", "")
        .write("edited", "one")
        .write("gone/file", "")
        .commit();
    project.git("tag v1");
    project
        .write("edited", "two")
        .write("new/file", "new")
        .write("scratch.log", "");
    let index = fs::read(project.path(".git/index")).unwrap();

    let copy = passing_copy(&project);
    let same = copy.join("same").metadata().unwrap();
    assert_eq!(fs::read(copy.join("edited")).unwrap(), b"two");
    assert!(copy.join("new/file").exists() && !copy.join("scratch.log").exists());

    fs::remove_dir_all(project.path("new")).unwrap();
    fs::remove_dir_all(project.path("gone")).unwrap();
    project
        .write("new", "a file now")
        .write_with_old_time("edited", "six");

    passing_copy(&project);
    assert_eq!(fs::read(copy.join("edited")).unwrap(), b"six");
    assert!(copy.join("new").is_file() && !copy.join("gone").exists());

    let now = copy.join("same").metadata().unwrap();
    assert_eq!(now.ino(), same.ino());
    assert_eq!(now.modified().unwrap(), same.modified().unwrap());
    assert_eq!(fs::read(project.path(".git/index")).unwrap(), index);
}

#[test]
fn the_copy_has_the_edits_in_a_submodule() {
    let project = built_by_hand(
        "good",
        "good",
        &gate_after_build("'helper require edited lib/f + require edited lib/new'"),
    );
    project.write("../lib/f", "committed");
    project.git("-C ../lib init -q; -C ../lib add f; -C ../lib commit -qm one");
    project.git("-c protocol.file.allow=always submodule -q add ../lib lib; commit -qm lib");
    project.write("lib/f", "edited").write("lib/new", "edited");

    let copy = passing_copy(&project);
    assert_eq!(fs::read(copy.join("lib/new")).unwrap(), b"edited");

    project.remove("lib/new").write("lib/f", "other");
    project.run("gate").exits(1);
    assert!(!copy.join("lib/new").exists());
}

#[test]
fn ignored_inputs_that_a_gate_has_read_come_along() {
    let config = BUILD.replace("steps = [", "steps = ['cat local.h sdk/include/sdk.h',");
    let project = built_by_hand("good", "good", "");
    project
        .config(&config)
        .write("local.h", "mine")
        .write("sdk/include/sdk.h", "")
        .settle();

    let copy = passing_copy(&project);
    assert!(!copy.join("local.h").is_symlink());
    assert_eq!(copy.join("sdk").read_link().unwrap(), project.path("sdk"));

    // Once git has the folder, nothing may be written through the old link.
    project
        .write(".gitignore", "build/\n")
        .write("sdk/include/sdk.h", "new");
    passing_copy(&project);
    assert!(!copy.join("sdk").is_symlink());
    assert_eq!(project.read("sdk/include/sdk.h"), "new");
}

#[test]
fn a_project_without_a_repository_gets_a_copy_too() {
    let project = Project::new(BUILD);
    project
        .write("a.c", "good")
        .write("build/a.o", "bad")
        .settle();

    // No rule of git's ignores the folder, so it may hold more than the build.
    project
        .run("gate")
        .passes()
        .says("in a clean copy; remove build/a.o to run in place");
    project.run("gate").passes();
    assert_eq!(project.read("build/a.o"), "bad");
    assert!(!project.has(".git"));
}

#[test]
fn a_host_without_the_git_program_gets_a_copy_too() {
    let project = built_by_hand("good", "bad", &gate_after_build("'cat new/file'"));
    let programs = crate::support::helper().with_file_name("");
    let project = project.env("PATH", programs);
    project.write("new/file", "");

    let copy = passing_copy(&project);
    project.remove("new/file").run("gate").exits(1);
    assert!(!copy.join("new").exists());
}

#[test]
fn artifacts_come_back_but_never_over_a_tracked_file() {
    let steps = "'test ! -e dist/old; mkdir -p dist; cp a.c dist/app; echo new > notes', \
                 { archive = { from = 'dist', to = 'out/app.tar.gz' } }";
    let rest = gate_after_build(steps) + "artifacts = ['dist/app', 'notes']";
    let project = built_by_hand("good", "good", &rest);
    project.write("notes", "mine").commit();

    project
        .run("gate")
        .passes()
        .says("notes is tracked, so it is left as you have it");
    assert_eq!(project.read("dist/app"), "good");
    assert_eq!(project.read("notes"), "mine");
    assert!(project.has("out/app.tar.gz") && project.has("out/app.tar.gz.sha256"));

    // What has come back is no source of the next run.
    project.config(BUILD);
    let copy = passing_copy(&project);
    let listed = project.git(&format!("-C '{}' ls-files dist out", copy.display()));
    assert_eq!(listed, "");
}

#[test]
fn hooks_fix_the_checkout_and_get_no_untracked_file() {
    let project = built_by_hand("good", "good", &gate_after_build("{ pre-commit = true }"));
    project
        .write(
            ".pre-commit-config.yaml",
            stock("{id: trailing-whitespace}"),
        )
        .write("tracked.txt", "a\n")
        .commit();
    project
        .write("tracked.txt", "b \n")
        .write("scratch.txt", "c \n");

    project.run("gate").exits(1).says("in a clean copy");
    assert_eq!(project.read("tracked.txt"), "b\n");
    assert_eq!(project.read("scratch.txt"), "c \n");
}

#[test]
fn the_index_is_checked_in_its_own_snapshot() {
    let project = built_by_hand("bad", "good", "");
    project.run("gate --staged").exits(1).says(ADVICE);
}

#[test]
fn a_gate_with_secrets_does_not_run_twice() {
    let project = built_by_hand("good", "good", "secrets = ['TOKEN']").env("TOKEN", "s3cr3t-value");

    project
        .run("gate --junit ../report.xml")
        .exits(1)
        .says("build has secrets or uploads and has run already; remove build, or run again");
    assert_eq!(project.marks(), ["build"]);
    assert!(project.read("../report.xml").contains("failures=\"1\""));
}
