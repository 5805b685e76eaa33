//! Which runs a pass may stand for, and what takes it away.

use super::{REMAKE, RESTORED, project_of, stored_build};
use crate::pre_commit::{stock, with_hooks};
use crate::snapshots::push_new;
use crate::support::{REMEMBERED, finish, gate_of};

#[test]
fn a_pass_that_read_an_ignored_file_does_not_stand_for_a_push() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'helper require good my.local'")
    ));
    let commit = project.write("my.local", "good").commit();

    project.run("gate").passes();
    push_new(&project, &commit)
        .exits(1)
        .says("the gates must run, since")
        .says("g read my.local");
}

#[test]
fn hooks_that_checked_less_do_not_stand_for_a_full_run() {
    let project = with_hooks(&stock("{id: check-json}"));
    project
        .config("[[gate]]\nname = 'g'\nsources = ['.config']\nsteps = [{ pre-commit = true }]")
        .write("a.json", "{broken")
        .commit();
    finish(project.command("gate").env("SKIP", "check-json")).passes();

    project.run("gate").exits(1);
    project.run("gate --since HEAD").passes();
    project.run("gate").exits(1);
}

#[test]
fn a_link_that_a_commit_has_destroyed_is_still_checked_by_the_push() {
    let project = with_hooks(&stock("{id: destroyed-symlinks}"));
    project.config(&format!("[hooks]\n{}", gate_of("{ pre-commit = true }")));
    let commit = project
        .write("real", "")
        .write("was-a-link", "real")
        .commit();

    project.run("gate").passes();
    push_new(&project, &commit).passes().never_says(REMEMBERED);
}

#[test]
fn an_empty_only_runs_every_hook() {
    let project = with_hooks(&stock("{id: check-json}"));
    project.write("a.json", "{").stage();
    project
        .config(&gate_of("{ pre-commit = { only = '{{ [] }}' } }"))
        .run("gate")
        .exits(1)
        .says("check-json");
}

#[test]
fn a_failure_takes_the_pass_from_every_checkout_the_store_and_a_push() {
    let config = format!("steps = [{REMAKE}, 'helper require up $SERVER']");
    let first = stored_build(&config);
    let server = first.write("../server", "up").outside.join("server");
    let home = first.home.clone();
    let first = first.env("SERVER", &server);
    let second = stored_build(&config)
        .env("SERVER", &server)
        .env("GATES_HOME", home);
    let commit = first.commit();

    first.run("gate").passes();
    second.run("gate").passes().says(RESTORED);
    push_new(&first, &commit).passes().says(REMEMBERED);

    first
        .write("../server", "down")
        .write("untracked", "")
        .run("gate --force")
        .exits(1);

    second.run("gate").exits(1);
    push_new(&first, &commit).exits(1);
}

#[test]
fn a_change_that_was_undone_during_the_run_leaves_no_pass() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'test -e .git/xtask-snapshot || helper hold step'")
    ));
    let commit = project.commit();
    let running = project.start("gate");
    let step = project.held("step");
    project
        .settle()
        .write("a.h", "other")
        .write("a.h", "header");

    step.release();
    running.finish().passes();
    push_new(&project, &commit).passes().never_says(REMEMBERED);
}

#[test]
fn the_index_is_checked_when_the_working_tree_changes_under_a_staged_run() {
    let steps = "'test -e .git/xtask-snapshot || helper hold step', 'helper require good a.c'";
    let project = project_of(&gate_of(steps));
    let running = project.write("a.c", "bad").stage().start("gate --staged");
    let step = project.held("step");
    project.settle().write("a.c", "good");
    step.release();

    running
        .finish()
        .exits(1)
        .says("no longer stands for the index");
}
