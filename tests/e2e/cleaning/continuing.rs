//! When a gate builds on its earlier files, and how that is checked afterwards.

use super::{BOTH, COMPILE, FROM_CLEAN, built, project_of};
use crate::support::gate_of;

/// The depfile lists `b.c` too, and the rule does not.
const FORGETFUL: &str = "'''
helper mark ran + remake out/a.o a.c b.c
echo out/a.o: a.c b.c > out/a.d
'''";

#[test]
fn an_edit_to_the_input_of_a_compile_continues() {
    let project = built(&gate_of(COMPILE));

    project
        .write("a.c", "other")
        .run("gate -v")
        .passes()
        .never_says(FROM_CLEAN);

    assert_eq!(project.marks(), ["remade out/a.o"]);
    assert_eq!(project.read("out/a.o"), "other");
}

#[test]
fn an_edit_with_an_old_time_continues_too() {
    let project = built(&gate_of(COMPILE));

    project
        .write_with_old_time("a.c", "other")
        .run("gate -v")
        .passes()
        .never_says(FROM_CLEAN);

    assert_eq!(project.marks(), ["remade out/a.o"]);
    assert_eq!(project.read("out/a.o"), "other");
}

#[test]
fn an_edit_to_any_other_file_that_it_read_cleans() {
    let project = project_of(&gate_of(&format!("'cat flags.txt', {COMPILE}")));
    project.write("flags.txt", "-O1").run("gate").passes();
    project.take_marks();

    project
        .write("flags.txt", "-O2")
        .run("gate -v")
        .passes()
        .says("from clean, since flags.txt changed");
    assert_eq!(project.marks(), BOTH);
}

#[test]
fn a_build_without_depfiles_is_cleaned_after_each_edit_and_told_once() {
    let project = built(&gate_of("'helper remake out/a.o a.c + remake out/b.o b.c'"));

    project.write("a.c", "1").run("gate").passes().says("-MMD");
    assert_eq!(project.take_marks(), BOTH);

    project
        .write("a.c", "2")
        .run("gate")
        .passes()
        .never_says("-MMD");
    assert_eq!(project.take_marks(), BOTH);
}

#[test]
fn an_edit_that_the_build_does_not_follow_runs_again_from_clean() {
    let project = built(&gate_of(FORGETFUL));

    project
        .write("b.c", " new")
        .run("gate")
        .passes()
        .says("g runs again from clean, since the build did not follow the change to b.c");

    assert_eq!(project.marks(), ["ran", "ran", "remade out/a.o"]);
    assert_eq!(project.read("out/a.o"), "good new");
}

#[test]
fn a_failure_on_an_edit_that_was_not_followed_is_no_verdict_either() {
    let steps = format!("{FORGETFUL}, 'helper require mended out/a.o'");
    let project = project_of(&gate_of(&steps));
    project.run("gate").exits(1);

    project.settle().write("b.c", "mended").run("gate").passes();
}

#[test]
fn a_gate_with_secrets_is_cleaned_first_and_never_runs_twice() {
    let project =
        project_of(&(gate_of(FORGETFUL) + "secrets = ['TOKEN']")).env("TOKEN", "s3cr3t-value");
    project.run("gate").passes();
    project.settle().take_marks();

    project.write("b.c", " new").run("gate").passes();

    assert_eq!(project.marks(), ["ran", "remade out/a.o"]);
    assert_eq!(project.read("out/a.o"), "good new");
}

#[test]
fn half_a_file_from_a_failed_step_does_not_pass_the_next_run() {
    let generate = "'test -e out/table || helper append half out/table + require good ../tool'";
    for steps in [
        format!("'mkdir -p out', {generate}"),
        format!("{COMPILE}, {generate}"),
    ] {
        let project = project_of(&gate_of(&steps));
        project.write("../tool", "broken");

        project.run("gate").exits(1);
        project.run("gate").exits(1);

        project.write("../tool", "good").run("gate").passes();
        assert_eq!(project.read("out/table"), "half\n", "{steps}");
    }
}

#[test]
fn mending_a_compile_error_continues() {
    let compile = COMPILE.replacen("helper", "helper require good a.c +", 1);
    let project = built(&gate_of(&compile));

    project.write("a.c", "typo").run("gate").exits(1);
    project
        .write("a.c", "good again")
        .run("gate -v")
        .passes()
        .never_says(FROM_CLEAN);

    assert_eq!(project.marks(), ["remade out/a.o"]);
}

#[test]
fn what_is_made_after_the_compiles_is_made_again() {
    let test = "'test -e out/result || cp out/a.o out/result', 'helper require good out/result'";
    let project = built(&gate_of(&format!("{COMPILE}, {test}")));

    project.write("a.c", "bad").run("gate").exits(1);
    assert_eq!(project.marks(), ["remade out/a.o"]);
}
