//! What cleaning takes away, what it spares, and what it leaves in the trash.

use super::{BOTH, COMPILE, FROM_CLEAN, NOTHING, built, project_of, trash};
use crate::support::{Project, gate_of};

#[test]
fn cleaning_takes_stamps_and_empty_folders_too() {
    let project = built(&gate_of(
        "'test ! -e out; test ! -e stamp.local', \
         'mkdir -p out/empty out/deep/er; cp a.c out/deep/er/a; touch stamp.local'",
    ));

    project
        .write("a.c", "other")
        .run("gate -v")
        .passes()
        .says("from clean, since a.c changed");
    assert_eq!(project.read("out/deep/er/a"), "other");
}

#[test]
fn force_cleans_though_nothing_has_changed() {
    let project = built(&gate_of(COMPILE));

    project.run("gate").passes();
    assert_eq!(project.marks(), NOTHING);

    project.run("gate --force").passes();
    assert_eq!(project.marks(), BOTH);
}

#[test]
fn a_file_that_git_has_come_to_track_is_spared() {
    let project = built(&gate_of("'helper remake gen/a a.c + remake gen/b b.c'"));
    project.git("add gen/a");

    project.run("gate --force").passes();
    assert_eq!(project.marks(), ["remade gen/b"]);
}

#[test]
fn downloads_in_keep_are_spared() {
    let steps = "'helper remake out/downloads/sdk a.c + remake out/app a.c'";
    let project = built(&(gate_of(steps) + "keep = ['out/downloads']"));

    project.run("gate --force").passes();
    assert_eq!(project.marks(), ["remade out/app"]);
}

#[test]
fn a_folder_that_is_tagged_as_a_cache_is_spared() {
    let project = built(&gate_of(
        "'helper remake out/cache/entry a.c + remake out/app a.c', \
         'echo Signature: 8a477f597d28d172789f06886806bc55 > out/cache/CACHEDIR.TAG'",
    ));

    project.run("gate --force").passes();
    assert_eq!(project.marks(), ["remade out/app"]);
}

#[test]
fn the_outputs_of_other_gates_in_its_folder_are_spared() {
    let project = built(
        "[[gate]]\nname = 'deps'\nhermetic = true\nsources = ['b.c']\noutputs = ['out/deps']\n\
         steps = ['helper remake out/deps/lib b.c']\n\
         [[gate]]\nname = 'build'\nsteps = ['helper remake out/app a.c out/deps/lib']\n\
         [[gate]]\nname = 'pack'\nsources = ['a.c']\noutputs = ['out/pack']\n\
         steps = ['helper remake out/pack out/app']",
    );

    project.write("a.c", "new ").run("gate build").passes();

    assert_eq!(project.marks(), ["remade out/app"]);
    assert_eq!(project.read("out/app"), "new good");
    assert!(project.has("out/pack"));
}

#[test]
fn what_a_later_gate_made_from_its_files_goes_with_them() {
    let project = built(
        "[[gate]]\nname = 'build'\nsteps = ['helper remake out/app a.c']\n\
         [[gate]]\nname = 'test'\n\
         steps = ['test -e out/result || cp out/app out/result', 'helper require good out/result']",
    );

    project.write("a.c", "bad").run("gate").exits(1);
}

#[test]
fn a_file_that_the_user_put_into_a_gates_folder_stays() {
    let project = built(&gate_of("'helper remake out/app a.c'"));

    project
        .write("out/notes.txt", "mine")
        .write("a.c", "other")
        .run("gate -v")
        .passes()
        .says(FROM_CLEAN);
    assert_eq!(project.read("out/notes.txt"), "mine");
}

#[test]
fn a_built_file_that_the_user_edited_goes_to_the_trash_and_is_named() {
    let project = built(&gate_of("'helper remake out/gen.h a.c'"));

    project
        .write("out/gen.h", "mine")
        .run("gate -v")
        .passes()
        .says("from clean, since out/gen.h was changed after the gate made it")
        .says("cleaning has moved out/gen.h to")
        .says("for 30 days");
    assert_eq!(project.read("out/gen.h"), "good");

    project.run("gate --force").passes().never_says("moved");
    assert_eq!(trash(&project), ["out/gen.h: mine"]);
}

#[test]
fn a_gates_own_files_do_not_pile_up_in_the_trash() {
    let steps = "'helper remake out/app a.c', 'cp a.c out/app-$(cat a.c).tar'";
    let project = project_of(&(gate_of(steps) + "artifacts = ['out/*.tar']"));

    for version in ["1.0", "1.1", "2.0"] {
        project
            .write("a.c", version)
            .run("gate")
            .passes()
            .never_says("moved");
    }

    assert!(project.has("out/app-2.0.tar") && !project.has("out/app-1.1.tar"));
    assert_eq!(trash(&project), NOTHING);
}

#[test]
fn gates_side_by_side_do_not_clean_each_others_files() {
    let project = project_of(
        "[[gate]]\nname = 'a'\nneeds = []\nsources = ['a.c']\n\
         steps = ['test -e ../go || helper hold a', 'helper remake out/a/app a.c']\n\
         [[gate]]\nname = 'b'\nneeds = []\nsources = ['b.c']\n\
         steps = ['test -e ../go || helper hold b', 'helper remake out/b/app b.c']",
    );

    // `b` makes its file from start to end while `a` is running.
    let running = project.start("gate -j 2");
    let first = project.held("a");
    project.held("b").release();
    crate::support::wait_until("b has built", || project.has("out/b/app"));
    first.release();
    running.finish().passes();

    project.write("../go", "").run("gate a --force").passes();
    assert!(project.has("out/b/app"));

    project.run("gate b --force").passes();
    assert!(project.has("out/a/app"));
    assert_eq!(trash(&project), NOTHING);
}

#[test]
fn a_snapshot_loses_stray_files_and_keeps_its_build() {
    let project = project_of(&gate_of(&format!("'test ! -e stray.local', {COMPILE}")));
    let outcome = project.run("gate --rev HEAD --format json").passes();
    let snapshot = outcome.fields("run-started", "root").pop().unwrap();
    project.take_marks();

    project.write(&format!("{snapshot}/stray.local"), "");
    project.write("a.c", "other").commit();
    project.run("gate --rev HEAD").passes();

    assert_eq!(project.marks(), ["remade out/a.o"]);
}

/// Writes to the stream itself, since the harness hides what a passing test prints.
#[cfg(target_os = "linux")]
fn not_checked(reason: &str) {
    use std::io::Write;

    let note = format!("the listing of ignored trees is not checked: this file system {reason}\n");
    std::io::stderr().write_all(note.as_bytes()).unwrap();
}

/// Listing a folder gives it a new access time, if the old one is older than its last change.
#[test]
#[cfg(target_os = "linux")]
fn a_folder_of_files_in_an_ignored_tree_is_never_listed() {
    use std::fs::{File, FileTimes};
    use std::os::unix::fs::MetadataExt;
    use std::time::UNIX_EPOCH;

    let project = project_of(&gate_of(COMPILE));
    project
        .write("env.local/lib/python/site/package/module.py", "")
        .settle();

    let deep = project.path("env.local/lib/python/site/package");
    // Some file systems, such as Btrfs, do not tell that a folder has no subfolders.
    if deep.metadata().unwrap().nlink() != 2 {
        return not_checked("does not count a folder's subfolders");
    }

    let times = FileTimes::new().set_accessed(UNIX_EPOCH);
    File::open(&deep).unwrap().set_times(times).unwrap();

    project.run("gate").passes();
    project.write("a.c", "other").run("gate").passes();
    project.run("gate --force").passes();

    assert_eq!(deep.metadata().unwrap().accessed().unwrap(), UNIX_EPOCH);

    assert_eq!(deep.read_dir().unwrap().count(), 1);
    if deep.metadata().unwrap().accessed().unwrap() == UNIX_EPOCH {
        not_checked("keeps no access times");
    }
}

#[test]
fn a_cell_spares_the_package_that_another_has_put_in_a_new_folder() {
    let project = project_of(
        "[matrix]\naxes.cuda = ['12.4', '13.0']\n[[gate]]\nname = 'pack'\n\
         steps = ['mkdir -p out', 'cp a.c out/app-cuda{{ matrix.cuda }}.zip']",
    );

    for _ in 0..2 {
        project.run("gate").passes();
        assert!(project.has("out/app-cuda12.4.zip") && project.has("out/app-cuda13.0.zip"));
    }
}

#[test]
fn a_folder_stays_that_a_running_gate_is_about_to_fill() {
    let project = Project::new(
        "[[gate]]\nname = 'first'\nsteps = ['helper hold first']
         [[gate]]\nname = 'owner'
         steps = ['helper hold owner', 'mkdir -p build; touch build/owned']
         [[gate]]\nname = 'guest'\nneeds = []
         steps = ['mkdir -p build', 'helper hold guest', 'helper append a build/guest']",
    );
    let run = project.start("gate owner");
    project.held("first").release();
    project.held("owner").release();
    run.finish().passes();

    let run = project.start("gate --force");
    let guest = project.held("guest");
    project.held("first").release();
    let owner = project.held("owner");
    assert!(project.has("build") && !project.has("build/owned"));

    guest.release();
    owner.release();
    run.finish().passes();
}
