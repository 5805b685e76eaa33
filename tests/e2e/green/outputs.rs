//! What a restore brings, and what becomes of the user's files among the outputs.

use super::{REMAKE, RESTORED, project_of, stored_build};
use crate::cleaning::trash;
use crate::snapshots::push_new;
use crate::support::{REMEMBERED, gate_of};

#[test]
fn an_output_that_was_edited_by_hand_is_made_again_and_the_edit_is_in_the_trash() {
    let project = stored_build(&format!("steps = [{REMAKE}]"));
    let commit = project.commit();
    project.run("gate --only build").passes();

    gates_host::files::remove(&project.home.join("results")).unwrap();
    project
        .settle()
        .write("out/app", "mine")
        .run("gate")
        .passes()
        .says("cleaning has moved out/app");
    assert_eq!(project.read("out/app"), "good header");
    assert_eq!(trash(&project), ["out/app: mine"]);

    project.run("gate").passes().says("nothing has changed");
    push_new(&project, &commit).passes().says(REMEMBERED);
}

/// The end of `stored_build`'s gate, which also writes `out/tests`, and a gate that runs `test`.
fn with_later_gate(test: &str) -> String {
    format!(
        "steps = [{REMAKE}, 'echo good > out/tests']\n[[gate]]\nname = 'test'\nsteps = ['{test}']"
    )
}

#[test]
fn a_later_gate_gets_what_a_run_leaves_outside_the_outputs() {
    let project = stored_build(&with_later_gate("cat out/tests"));
    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");
    project
        .remove("out")
        .run("gate -v")
        .passes()
        .says("test may need what a run leaves outside its `outputs`");

    project
        .remove("out")
        .run("gate build")
        .passes()
        .says(RESTORED);

    project
        .run("gate -v")
        .passes()
        .says("test may need files of its last run");

    let project = stored_build(&with_later_gate("cat out/app"));
    project.run("gate").passes();
    project.remove("out").run("gate").passes().says(RESTORED);
}

#[test]
fn a_gate_without_outputs_runs_again_when_what_it_left_is_gone() {
    let project = project_of(&format!(
        "[[gate]]\nname = 'build'\nsources = ['a.*']\nsteps = [{REMAKE}]\n{}",
        gate_of("'cat out/app'")
    ));

    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");
    project.remove("out").run("gate").passes();
}

#[test]
fn a_restore_leaves_a_file_that_the_user_put_among_the_outputs() {
    let project = project_of(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['mkdir -p out; cp a.c out/a']",
    );

    project.run("gate").passes();
    project
        .write("out/notes", "mine")
        .write("a.c", "two")
        .run("gate")
        .passes();

    project.write("a.c", "good ").run("gate").passes();
    assert_eq!(
        [project.read("out/a"), project.read("out/notes")],
        ["good ", "mine"]
    );
}

#[test]
fn a_file_that_was_saved_among_the_outputs_during_a_run_is_not_lost() {
    let project = project_of(
        "[[gate]]\n\
         name = 'g'\n\
         outputs = ['out']\n\
         steps = ['helper require good data', 'test -e ../go || helper hold step']",
    );
    let running = project.write("data", "good").start("gate");
    let step = project.held("step");
    project.write("out/notes.txt", "mine").write("../go", "");
    step.release();
    running.finish().passes();

    project.write("data", "still good").run("gate").passes();
    assert_eq!(trash(&project), ["out/notes.txt: mine"]);
}

#[test]
fn a_secret_in_a_files_name_is_stored_nowhere() {
    let project = stored_build(
        "secrets = ['TOKEN']\nsteps = ['mkdir -p out/app; touch out/app/$TOKEN.txt out/$TOKEN']",
    );
    let project = project.env("TOKEN", "s3cr3t");

    for _ in 0..2 {
        project.run("gate").passes();
        project.settle();
    }

    crate::secrets::assert_absent(&project.home, "s3cr3t");
}

fn appending_gate(word: &str) -> String {
    format!(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['helper mkdir out + append {word} out/log + show out/log']"
    )
}

#[test]
fn a_users_file_that_a_gate_appends_to_is_kept_and_the_verdict_is_a_clean_copys() {
    let project = project_of(&appending_gate("one"));
    project.write("out/log", "months ").settle();

    for word in ["one", "two"] {
        let outcome = project
            .config(&appending_gate(word))
            .run("gate --format json")
            .passes()
            .says("in a clean copy");
        let last_output = outcome.fields("output", "text").pop().unwrap();
        assert_eq!(last_output, format!("{word}\n"));

        let log = project.read("out/log");
        assert!(log.starts_with("months "), "{log}");
    }
}

fn gate_that_makes(name: &str) -> String {
    format!(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['helper remake out/{name} a.c']"
    )
}

#[test]
fn an_output_that_is_no_longer_made_goes_to_a_trash_that_is_named() {
    let project = project_of(&gate_that_makes("old.txt"));
    project.run("gate").passes();
    let outcome = project
        .config(&gate_that_makes("new.txt"))
        .run("gate")
        .passes()
        .all();

    let (_, rest) = outcome.split_once("moved out/old.txt to ").unwrap();
    let (folder, _) = rest.split_once(", for 30 days").unwrap();
    assert_eq!(
        std::fs::read_to_string(format!("{folder}/out/old.txt")).unwrap(),
        "good "
    );
    assert!(!project.path("out/old.txt").exists());
}

#[test]
fn what_a_later_gate_adds_to_a_folder_of_outputs_costs_no_run() {
    let project = project_of(&format!(
        "[hooks]\npre-push = ['test']\n[[gate]]\nname = 'build'\nsources = ['a.*']\noutputs = ['out']\nsteps = [{REMAKE}]\n\
         [[gate]]\nname = 'test'\nsources = ['a.c']\nsteps = ['helper remake out/logs/test.log out/app']"
    ));

    for source in ["good 1", "good 2"] {
        let commit = project.write("a.c", source).commit();
        project
            .run("gate")
            .passes()
            .never_says("not remembered")
            .never_says("not kept");

        project.run("gate").passes().never_says("$ ");
        push_new(&project, &commit).passes().says(REMEMBERED);
    }
}
