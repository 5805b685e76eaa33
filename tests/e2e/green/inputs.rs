//! What counts as an input, beside the declared sources.

use super::{RESTORED, project_of};
use crate::snapshots::push_new;
use crate::support::{REMEMBERED, finish};

#[test]
fn a_file_read_beside_the_sources_joins_the_key_and_is_named_once() {
    let gate = "[[gate]]\n\
                name = 'g'\n\
                sources = ['a.c', '!*.md']\n\
                steps = ['helper build {{ tmp }}/x data notes.md']";
    let project = project_of(gate);

    project
        .write("data", "1")
        .write("notes.md", "")
        .run("gate")
        .passes()
        .says("g also reads data,");

    project
        .write("notes.md", "new")
        .write_unread("a.h", "new")
        .run("gate")
        .passes()
        .says("nothing has changed");

    project
        .write("data", "2")
        .run("gate -v")
        .passes()
        .says("(data changed")
        .never_says("also reads");

    project
        .write("data", "1")
        .run("gate")
        .passes()
        .says(RESTORED);
}

#[test]
fn the_program_that_a_step_really_runs_is_in_the_key_and_in_a_pass() {
    let project = project_of(
        "[hooks]\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         path = '{{ env.KIT }}'\n\
         steps = ['maker']",
    );

    let maker = project.fake_tool("kit/maker", "");
    let project = project.env("KIT", maker.with_file_name(""));
    let commit = project.commit();
    project.run("gate").passes();
    push_new(&project, &commit).passes().says(REMEMBERED);

    finish(
        project
            .tool("helper")
            .args(["append", "upgraded"])
            .arg(&maker),
    )
    .passes();

    project
        .run("plan")
        .passes()
        .says("the program maker changed");

    push_new(&project, &commit)
        .passes()
        .never_says(REMEMBERED)
        .says("$ maker");
}

#[test]
fn a_file_that_setup_reads_counts_for_the_gates() {
    let project = project_of(
        "[setup]\n\
         steps = ['helper build out a.h']\n\
         [[gate]]\n\
         name = 'g'\n\
         hermetic = true\n\
         sources = ['a.c']\n\
         steps = ['true']",
    );

    project.run("gate").passes();
    project
        .write_unread("other", "")
        .run("gate")
        .passes()
        .says("nothing has changed");

    project
        .write("a.h", "new")
        .run("gate -v")
        .passes()
        .says("the inputs of [setup] changed");
}

#[test]
fn a_tracked_file_among_some_gates_outputs_is_part_of_the_whole_tree() {
    let maker = "[[gate]]\nname = 'maker'\ndefault = false\noutputs = ['gen']";
    let project = project_of(&format!(
        "{maker}\n\
         [[gate]]\n\
         name = 'first'\n\
         steps = ['true']\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']"
    ));

    project
        .write("gen/kept.h", "1")
        .stage()
        .run("gate")
        .passes();

    project
        .write("gen/kept.h", "2")
        .run("gate")
        .passes()
        .never_says("cached");
}

#[test]
fn empty_outputs_say_that_a_gate_leaves_nothing_for_later_ones() {
    let project = project_of(
        "[[gate]]\n\
         name = 'lint'\n\
         outputs = []\n\
         steps = ['cat a.h']\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']",
    );

    project.run("gate").passes();
    project
        .write("a.h", "new")
        .run("gate")
        .passes()
        .says("nothing has changed");
}
