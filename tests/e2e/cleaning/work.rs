//! `xtask run` keeps the same record as `gate`, and cleans nothing.

use super::{COMPILE, NOTHING, built, trash};
use crate::snapshots::push_new;
use crate::support::{REMEMBERED, gate_of};

#[test]
fn run_removes_nothing_and_gives_no_file_a_new_time() {
    let project = built(&gate_of(&format!("{COMPILE}, 'touch out/old'")));
    project
        .write_with_old_time("a.c", "other")
        .write("out/b.o", "mine");
    let times = ["a.c", "out/a.o", "out/b.o"].map(|name| (name, project.modified(name)));

    project.run("run g").passes();
    project.config(&gate_of(COMPILE)).run("run g").passes();
    project.run("run g --force").passes();

    for (name, time) in times {
        assert_eq!(project.modified(name), time, "{name}");
    }
    assert!(project.has("out/old"));
    assert_eq!(project.marks(), NOTHING);
    assert_eq!(trash(&project), NOTHING);

    project.run("gate").passes();
    assert_eq!(project.read("out/a.o"), "other");
    assert_eq!(project.read("out/b.o"), "good");
    assert!(!project.has("out/old"));
}

#[test]
fn a_run_on_files_that_gate_would_have_cleaned_is_not_stored() {
    let steps = "'helper remake out/app a.c b.c'";
    let project = built(&(gate_of(steps) + "sources = ['*.c']\noutputs = ['out']"));

    project.write("b.c", " new").run("run g").passes();
    assert_eq!(project.read("out/app"), "goodgood");
    project.run("cache stats").passes().says("gate results (1)");

    project.run("gate").passes().never_says("cached");
    assert_eq!(project.read("out/app"), "good new");
}

#[test]
fn edit_run_gate_commit_and_push_compile_once() {
    for keys in ["", "sources = ['*.c']\noutputs = ['out']"] {
        let project = built(&format!("[hooks]\n{}{keys}", gate_of(COMPILE)));

        project.write("a.c", "other").settle().run("run g").passes();
        project.run("gate").passes();
        push_new(&project, &project.commit())
            .passes()
            .says(REMEMBERED);

        assert_eq!(project.marks(), ["remade out/a.o"], "{keys}");
    }
}

#[test]
fn the_plan_of_a_task_skips_what_its_run_does() {
    let build = gate_of("'helper remake out/app a.c b.c'") + "sources = ['*.c']\noutputs = ['out']";
    let project = built(&format!(
        "{build}\n[[task]]\nname = 't'\nneeds = ['g']\nsteps = ['true']"
    ));
    project.write("b.c", " new").settle().run("run g").passes();

    project.run("plan t").passes().says("nothing has changed");
    project.run("t").passes().says("nothing has changed");
}
