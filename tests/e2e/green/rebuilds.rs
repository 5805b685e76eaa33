//! Changes that a build tool misses, and files that no gate makes any more.

use super::{REMAKE, project_of};
use crate::snapshots::push_new;
use crate::support::gate_of;

#[test]
fn an_edit_with_an_old_time_is_built() {
    let project = project_of(&gate_of(REMAKE));
    project.run("gate").passes();
    project
        .write_with_old_time("a.c", "other ")
        .run("gate -v")
        .passes()
        .says("from clean, since a.c changed");
    assert_eq!(project.read("out/app"), "other header");

    project.take_marks();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
fn an_edit_during_a_build_is_built_next_time() {
    let project = project_of(&gate_of(&format!(
        "{REMAKE}, 'test -e ../go || helper hold step', 'touch out/app'"
    )));
    let running = project.start("gate");
    let step = project.held("step");
    project
        .settle()
        .write("a.c", "other ")
        .write("../go", "")
        .settle();

    step.release();
    running.finish().passes();
    project.run("gate").passes();
    assert_eq!(project.read("out/app"), "other header");
}

#[test]
fn a_header_or_a_value_that_the_build_does_not_follow_is_built() {
    let project = project_of(&format!(
        "params.flags.default = ''\nenv.FLAGS = '{{{{ params.flags }}}}'\n{}",
        gate_of(REMAKE)
    ));

    project.run("gate").passes();
    project.write("a.h", "new").run("gate").passes();
    assert_eq!(project.read("out/app"), "good new");

    project.run("gate -p flags=fast:").passes();
    assert_eq!(project.read("out/app"), "fast:good new");
}

#[test]
fn what_a_killed_run_left_is_made_again() {
    let steps =
        "'helper remake out/a.o a.c', 'test -e ../go || helper append cut out/a.o + hold step'";
    let project = project_of(&gate_of(steps));
    let mut running = project.start("gate");
    let _step = project.held("step");
    running.child.kill().unwrap();

    project.write("../go", "").run("gate").passes();
    assert_eq!(project.read("out/a.o"), "good ");
}

#[test]
fn a_file_that_is_no_longer_generated_fails_the_gate_and_the_push() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'helper remake out/gen.h a.c', 'helper require good out/gen.h'")
    ));

    project.run("gate").passes();
    let commit = project
        .config(&format!(
            "[hooks]\n{}",
            gate_of("'helper require good out/gen.h'")
        ))
        .commit();

    project.run("gate").exits(1);
    push_new(&project, &commit).exits(1);
}

fn build_then_test(build: &str) -> String {
    format!(
        "[hooks]\npre-push = ['test']\n[[gate]]\nname = 'build'\nsteps = ['{build}']\n\
         [[gate]]\nname = 'test'\nsteps = ['helper require good out/app']"
    )
}

#[test]
fn a_file_that_an_earlier_gate_no_longer_makes_fails_the_gate_and_the_push() {
    let project = project_of(&build_then_test("helper remake out/app a.c"));
    project.run("gate").passes();
    let commit = project
        .config(&build_then_test("helper remake out/renamed a.c"))
        .commit();

    project.run("gate").exits(1).says("test failed");
    push_new(&project, &commit).exits(1);
}

#[test]
fn cells_and_values_with_folders_of_their_own_do_not_rebuild_each_other() {
    let project = project_of(
        "params.p.default = 'x'\nmatrix.axes = { kind = ['dbg', 'rel'], std = ['11'] }\n\
         [[gate]]\nname = 'g'\nsteps = ['helper remake out/{{ params.p }}/{{ matrix.kind }}/a.o a.c']",
    );

    project.run("gate").passes();
    project.run("gate -p p=y").passes();
    project.take_marks();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);
}
