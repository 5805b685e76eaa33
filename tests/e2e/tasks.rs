//! `[[task]]`, and the order in which names run.

use crate::config::refused;
use crate::support::Project;

const CONFIG: &str = "
setup.steps = ['helper mark setup']
cleanup.steps = ['helper mark cleanup']
[[gate]]
name = 'build'
sources = ['in.txt']
steps = ['helper mark build', 'mkdir -p out', 'cp in.txt out/a']
[[gate]]
name = 'test'
steps = ['helper mark test']
[[task]]
name = 'clean'
help = 'Removes the build'
steps = ['helper mark clean', 'rm -rf out']
[[task]]
name = 'rebuild'
needs = ['clean', 'build']
[[task]]
name = 'list'
steps = ['helper mark {{ args }}']
";

fn project() -> Project {
    let project = Project::new(CONFIG);
    project.write("in.txt", "1").write(".gitignore", "out\n");
    project
}

#[test]
fn a_task_needs_only_what_it_lists_and_names_run_in_the_order_typed() {
    let project = project();

    for (command, marks, is_built) in [
        ("gate", "setup build test cleanup", true),
        ("clean", "clean", false),
        ("build clean", "setup build clean cleanup", false),
        ("clean build", "clean setup build cleanup", true),
        ("rebuild", "clean setup build cleanup", true),
        ("run list -- mine", "mine", true),
    ] {
        let ending = if command == "gate" {
            "passed in"
        } else {
            "done in"
        };
        project.run(command).passes().says(ending);

        assert_eq!(project.take_marks().join(" "), marks, "{command}");
        assert_eq!(project.has("out/a"), is_built, "{command}");
    }
}

#[test]
fn a_task_gives_no_verdict_and_is_in_no_hook_or_workflow() {
    let project = project();
    project.run("gate clean").exits(2).says("`xtask clean`");
    project.run("gate list").exits(2).says("`xtask run list`");
    project.run("ci github").passes().never_says("rebuild");
    assert!(project.marks().is_empty());

    for place in [
        "hooks.pre-push = ['clean']",
        "ci.workflow.a = { gates = ['clean'], on = 'push' }",
        "[[gate]]\nname = 'g'\nneeds = ['clean']",
    ] {
        let config = format!("{place}\n[[task]]\nname = 'clean'");
        refused(&config, "`clean` is a task, which gives no verdict");
    }

    refused(
        "[[task]]\nname = 't'\nsources = ['a']",
        "`sources` means nothing here",
    );
    refused(
        "[[gate]]\nname = 't'\n[[task]]\nname = 't'",
        "two gates or tasks are named `t`",
    );
}

#[test]
fn tasks_are_listed_and_a_misspelt_name_gets_the_nearest() {
    let project = project();
    project
        .run("list")
        .says("Tasks (xtask NAME)\n  clean    Removes the build");
    project.run("plan rebuild").passes().says("rm -rf out");

    for (typed, meant) in [("claen", "clean"), ("biuld", "build"), ("doctr", "doctor")] {
        let hint = format!("did you mean `{meant}`?");
        project.run(typed).exits(2).says(&hint);
    }
}

#[test]
fn a_task_needs_no_compiler_and_takes_no_tool_from_the_gates() {
    let project = Project::new(
        "tools = { absent-compiler = '*', absent-formatter = '*' }
         [[gate]]
         name = 'build'
         steps = ['absent-compiler']
         [[task]]
         name = 'clean'
         [[task]]
         name = 'format'
         tools = ['absent-formatter', 'absent-compiler']",
    );

    project.run("clean").passes();
    project.run("format").exits(3).says("absent-formatter");
    project.run("setup").exits(3).says("absent-formatter");
    project
        .run("gate")
        .exits(3)
        .says("absent-compiler")
        .never_says("absent-formatter");
}

#[test]
fn a_task_runs_once_unless_it_has_axes() {
    let project = Project::new(
        "matrix.axes = { a = [1, 2], b = ['x', 'y'] }
         [[task]]
         name = 'once'
         steps = ['helper mark once']
         [[task]]
         name = 'each'
         axes = ['b']
         needs = ['once']
         steps = ['helper mark {{ cell }}']",
    );

    project.run("each").passes();
    assert_eq!(project.take_marks(), ["once", "x", "y"]);
    project.run("each --cell b=y").passes();
    assert_eq!(project.take_marks(), ["once", "y"]);
    project.run("gate").exits(2).says("only tasks");
}

#[test]
fn what_a_task_writes_is_the_users_and_is_never_cleaned() {
    let project = Project::new(
        "[[gate]]\nname = 'g'\nsteps = ['cat notes']
         [[task]]\nname = 'write'\nsteps = ['echo mine > notes']",
    );

    project.run("write g").passes();
    project.run("gate --force").passes().says("mine");
}

#[test]
fn for_a_verdict_a_gate_that_is_no_default_one_keeps_its_place_in_the_order() {
    let project = Project::new(
        "[[gate]]\nname = 'build'\nsteps = ['helper mark build']
         [[gate]]\nname = 'clean'\ndefault = false\nneeds = []\nsteps = ['helper mark clean']",
    );

    project.run("gate clean build -j 1").passes();
    assert_eq!(project.marks(), ["clean", "build"]);
}

#[test]
fn the_list_says_how_to_run_a_task_that_is_named_like_a_command() {
    Project::new("[[task]]\nname = 'lint'")
        .run("list")
        .says("type `xtask run lint`");
}
