//! The checkout on another host.

use std::os::unix::fs::PermissionsExt;

use super::{BOX, gate_on_box, home_on_box, with_box};
use crate::stored::sample;
use crate::support::{Project, finish};

/// Each file with its kind and its content, and then what git says.
const DESCRIBE: &str = r#"#!/bin/sh
find . -name .git -prune -o -name build -prune -o ! -type d -printf '%p %y %l\n' | LC_ALL=C sort
find . -name .git -prune -o -name build -prune -o -type f -perm -u+x -print | LC_ALL=C sort
find . -name .git -prune -o -name build -prune -o -type f -exec cksum {} + | LC_ALL=C sort
git describe --always --tags --dirty; git status --porcelain; git submodule status | cut -c-41; git log --format=%H
"#;

fn described() -> Project {
    let project = with_box(&gate_on_box("'./describe'"));
    project.write_executable("describe", DESCRIBE);
    project.git("add .; commit -m describe; tag -a v1 -m v1");
    project
}

#[track_caller]
fn assert_same_there(project: &Project) {
    let here = finish(&mut project.tool("./describe")).passes().stdout;
    let there = project.run("gate --force --format json").passes();
    assert_eq!(there.step_output(), here);
}

#[test]
fn the_checkout_there_follows_each_kind_of_change() {
    let project = described();
    for change in [
        "mkdir -p 'a b/ü' build; echo 1 > 'a b/ü/c'; echo x > \"$(printf 'odd\\377')\"; ln -s 'a b' link",
        "git add .; git commit -qm more; echo 2 > 'a b/ü/c'; touch -d 2001-01-01 'a b/ü/c'",
        "chmod +x 'a b/ü/c'; rm link; mkdir link; echo 3 > link/d; git add link",
        "rm -r 'a b'; echo 4 > 'a b'; git commit -qam file; git tag v2",
        "git checkout -q v1",
    ] {
        project.sh(change).passes();
        assert_same_there(&project);
    }
}

#[test]
fn only_what_has_changed_is_sent_and_ignored_files_never_are() {
    let project = with_box(&gate_on_box("'test ! -e build/key'"));
    for number in 0..600 {
        project.write(&format!("src/{number}"), number.to_string());
    }
    project.write("build/key", "private").commit();
    project.run("gate").passes();

    let project = project.env("GATES_LOG", "gates_link=debug");
    project.write("src/7", "edited").remove("src/8");
    let outcome = project.run("gate").passes();
    outcome
        .says("sending 1 files, and removing 1")
        .never_says("sending this program");
    project
        .run("gate")
        .passes()
        .says("sending 0 files, and removing 0");
}

#[test]
fn a_source_that_a_step_has_changed_there_is_sent_again() {
    let project = with_box(&gate_on_box("'helper show a b + append more a', 'rm b'"));
    project.write("a", "1").write("b", "2").commit();
    for _ in 0..2 {
        let outcome = project.run("run g --format json").passes();
        assert_eq!(outcome.step_output(), "12");
    }
}

#[test]
fn submodules_arrive_with_their_edits() {
    let project = described();
    project
        .sh("git init -q ../part; cd ../part; echo 1 > file; git add .; git commit -qm part")
        .passes();
    project.git("submodule add ../part deps/part; commit -m submodule");
    assert_same_there(&project);

    project.write("deps/part/file", "edited");
    assert_same_there(&project);

    project.git("rm -f deps/part; commit -m gone");
    assert_same_there(&project);
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_arrive_with_their_content_also_for_a_commit() {
    let project = with_box(&gate_on_box("'helper show weights.bin'"));
    project.git("lfs install --local; lfs track *.bin");
    project
        .write("weights.bin", "committed")
        .git("add .; commit -m weights");
    project.write("weights.bin", "edited");

    assert_eq!(project.output(), "edited");
    let outcome = project.run("gate --rev HEAD --format json").passes();
    assert_eq!(outcome.step_output(), "committed");
}

#[test]
fn exec_waits_for_a_run_that_has_the_checkout_there() {
    let project = with_box(&gate_on_box(
        "'helper hold first + mark $(helper show src)'",
    ));
    project.write("src", "old");
    let first = project.start("gate");
    let held = project.held("first");

    project.write("src", "new");
    let mut second = project.start("exec --host box helper mark exec");
    second.wait_for_notice("waiting for another run");
    held.release();

    first.finish().passes();
    second.finish().passes();
    assert_eq!(project.marks(), ["old", "exec"]);
}

#[test]
fn the_checkout_there_is_private_and_a_prune_there_costs_only_time() {
    let project = with_box(&gate_on_box("'helper mark ran'"));
    project.run("gate").passes();

    let home = home_on_box(&project);
    assert_eq!(home.metadata().unwrap().permissions().mode() & 0o077, 0);

    let mut prune = project.command("cache prune --all");
    finish(prune.env("GATES_HOME", &home)).passes();
    let mut left = home.join("snapshots").read_dir().unwrap();
    assert!(!left.any(|entry| entry.unwrap().path().is_dir()));

    project.run("gate").passes().never_says("warning");
    assert_eq!(project.marks(), ["ran", "ran"]);
}

#[test]
fn a_stored_list_of_sent_files_is_honoured() {
    let project = with_box(&gate_on_box("'test ! -e gone', 'test -e build/kept'"));
    project
        .run("exec --host box -- sh -c 'mkdir build gone; touch build/kept gone/with\\ the\\ next\\ run'")
        .passes();

    let holders = home_on_box(&project).join("snapshots").read_dir().unwrap();
    let mut holders = holders.map(|entry| entry.unwrap().path());
    let holder = holders.find(|path| path.is_dir()).unwrap();
    std::fs::write(holder.join(".xtask-mirror/sent"), sample("3/mirror")).unwrap();

    project.run("run g").passes();
}

#[test]
fn a_clean_copy_keeps_its_ignored_inputs_here() {
    let local = "[[gate]]\nname = 'here'\nhost = 'local'\nsteps = ['cat .env', 'mkdir -p build', 'cat build/a.o || touch build/a.o']\n";
    let project = with_box(&format!("{local}{}", gate_on_box("'test ! -e .env'")));
    project
        .write(".gitignore", "build/\n.env\n")
        .write(".env", "key")
        .commit();
    project
        .write("build/CMakeCache.txt", "")
        .write("build/a.o", "\x7fELF\0by hand");

    project.run("gate").passes().says("clean copy");
}

#[test]
fn line_ends_that_git_has_added_stay_here() {
    let project = with_box(&gate_on_box("'./check'"));
    let script =
        "#!/bin/sh\ntest \"$(cat kept.bat)\" != x && test -z \"$(git status --porcelain)\"\n";
    project.write_executable("check", script);
    project
        .write(".gitattributes", "*.bat eol=crlf\n")
        .write("kept.bat", "x\n");
    project
        .git("config core.autocrlf yes; add .; commit -m check; rm check kept.bat; reset --hard");
    assert!(project.read("check").contains("\r\n"));

    project.run("gate").passes();
    let project = project.env("GATES_LOG", "gates_link=debug");
    project.run("gate").passes().says("sending 0 files");
}

#[test]
fn what_was_staged_and_taken_back_is_not_there_any_more() {
    let project = with_box(&gate_on_box("'git cat-file --batch-all-objects --batch'"));
    project.write("key", "staged by mistake").git("add key");
    assert!(project.output().contains("staged by mistake"));

    project.git("rm -f key");
    assert!(!project.output().contains("staged by mistake"));
}

#[test]
fn no_gate_passes_on_a_file_that_only_the_host_has() {
    let user = gate_on_box("'cat made.h'");
    let maker = "name = 'make'\nsteps = ['touch made.h']\n";

    let project = with_box(&format!("[[task]]\n{maker}{user}"));
    for line in ["run make --host box", "exec --host box touch made.h"] {
        project.run(line).passes();
        project.run("run g").passes();
        project.run("gate").exits(1);
    }

    for line in ["gate", "gate --rev HEAD"] {
        project
            .config(&format!("{BOX}[[gate]]\n{maker}{user}"))
            .commit();
        project.run(line).passes();
        project.config(&format!("{BOX}{user}")).commit();
        project.run(line).exits(1);
    }
}

#[test]
fn a_shallow_clone_that_is_deepened_has_its_history_there() {
    let project = described();
    project.sh(
        "mv .git ../origin.git; git clone -q --depth 1 --no-checkout \"file://$PWD/../origin.git\" ../new
         mv ../new/.git .; git reset -q",
    ).passes();
    assert_same_there(&project);

    project.git("fetch --unshallow");
    assert_same_there(&project);
}

#[test]
fn a_project_in_a_subfolder_has_the_whole_repository_there() {
    let project = with_box("");
    let gate = gate_on_box("'helper show new ../top'");
    project.write(
        "sub/.config/gates.toml",
        format!("version = 1\n{BOX}{gate}"),
    );
    project.write("top", "above").commit();
    project.write("sub/new", "untracked ");

    let outcome = project.run("-C sub gate --format json").passes();
    assert_eq!(outcome.step_output(), "untracked above");
}

#[test]
fn a_run_waits_until_a_killed_one_has_left_the_checkout_there() {
    let gate = gate_on_box("'helper hold step'");
    let project = with_box(&format!("{gate}cleanup = ['helper hold cleanup']"));
    let mut killed = project.start("gate");
    let _step = project.held("step");
    killed.child.kill().unwrap();
    killed.finish();
    let cleanup = project.held("cleanup");

    project.config(&format!("{BOX}{}", gate_on_box("'helper mark next'")));
    let mut next = project.start("gate");
    next.wait_for_notice("waiting for another run that holds the checkout on");
    assert_eq!(project.marks(), [""; 0]);

    cleanup.release();
    next.finish().passes();
    assert_eq!(project.marks(), ["next"]);
}

#[test]
fn an_artifact_that_is_a_link_arrives_with_its_target() {
    let project = with_box(&format!(
        "[[gate]]\nname = 'build'\nhost = 'local'\nartifacts = ['build/libx.so']\n\
         steps = ['mkdir -p build; echo code > build/libx.so.1; ln -sf libx.so.1 build/libx.so']\n{}",
        gate_on_box("'cat build/libx.so'")
    ));
    assert_eq!(project.output(), "code\n");
}
