//! The checkout's lock, the journal, and hosts that are in trouble.

use std::fs;

use crate::support::{Project, system};

const OWING: &str = "[[gate]]\n\
                     name = 'g'\n\
                     steps = ['helper hold step']\n\
                     cleanup = ['helper mark one', 'helper mark two']";

/// A project whose run died with its guardian.
pub fn abandoned(project: Project) -> Project {
    let running = project.start("gate");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);
    project.config("[[gate]]\nname = 'g'\nsteps = ['helper mark next']");
    project
}

fn edit_journal(project: &Project, edit: impl Fn(String) -> String) {
    let path = &project.journals()[0];
    fs::write(path, edit(fs::read_to_string(path).unwrap())).unwrap();
}

#[test]
fn a_second_run_says_that_it_waits() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = ['helper mark start + hold step']\n\
         cleanup = ['helper mark end']",
    );
    let first = project.start("gate");
    let step = project.held("step");
    let mut second = project.start("gate");
    second.wait_for_notice("waiting for another run");

    project
        .run("cleanup")
        .passes()
        .says("no cleanup is pending");

    step.release();
    first.finish().passes();
    project.held("step").release();
    second.finish().passes();
    assert_eq!(project.marks(), ["start", "end", "start", "end"]);
}

#[test]
fn the_guardian_holds_the_checkout_until_it_is_done() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = ['helper hold step']\n\
         cleanup = ['helper hold cleanup + mark cleaned']\n\
         [[gate]]\n\
         name = 'next'\n\
         steps = ['helper mark next']",
    );

    let mut first = project.start("gate");
    let _step = project.held("step");
    first.child.kill().unwrap();

    // Its pipes close now, although the guardian lives on.
    first.finish();
    let cleanup = project.held("cleanup");
    let mut second = project.start("gate next --only");
    second.wait_for_notice("waiting for the cleanup of an earlier run");
    cleanup.release();
    second.finish().passes();
    assert_eq!(project.marks(), ["cleaned", "next"]);
}

#[test]
fn a_run_inside_a_run_does_not_wait_even_in_a_recovery() {
    let config = "
[[gate]]
name = 'outer'
steps = ['$TEST_XTASK gate inner --only', '$TEST_XTASK cleanup', 'helper hold step']
cleanup = ['$TEST_XTASK gate inner --only']
[[gate]]
name = 'inner'
steps = ['helper mark inner']";

    let project = Project::new(config);
    let running = project.start("gate outer");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);

    project
        .run("gate inner --only")
        .passes()
        .never_says("waiting");
    assert_eq!(project.marks(), ["inner", "inner", "inner"]);
}

#[test]
fn a_nested_runs_cleanup_survives_the_death_of_the_outer_runner() {
    let config = "[[gate]]\n\
                  name = 'outer'\n\
                  steps = ['$TEST_XTASK gate inner --only']\n\
                  [[gate]]\n\
                  name = 'inner'\n\
                  steps = ['helper hold step']\n\
                  cleanup = ['helper mark inner']";

    let project = Project::new(config);
    let mut running = project.start("gate outer");
    let step = project.held("step");
    running.child.kill().unwrap();
    step.assert_ends();
    project.run("cleanup").passes();

    project.wait_for_guardians();
    assert!(project.marks().contains(&"inner".to_owned()));
}

#[test]
fn a_recovery_uses_the_dead_runs_values() {
    let config = "[params]\n\
                  p = {}\n\
                  [[gate]]\n\
                  name = 'g'\n\
                  steps = ['helper hold step']\n\
                  cleanup = ['helper mark {{ params.p }} $OUT {{ env.OUT }} ${LATER:-none}']";
    let project = abandoned(
        Project::new(config)
            .env("GATES_PARAM_P", "then")
            .env("OUT", "old"),
    );

    let project = project
        .env("GATES_PARAM_P", "now")
        .env("OUT", "new")
        .env("LATER", "set");

    project
        .write(".config/gates.toml", "broken")
        .run("cleanup")
        .passes();
    assert_eq!(project.marks(), ["then old old none"]);
}

#[cfg(unix)]
#[test]
fn a_script_gets_the_variables_of_the_run_that_died() {
    let config = "[[gate]]\nname = 'g'\nsteps = ['helper hold step']\n\
                  cleanup = [{ script = 'helper mark $cache_key ${LATER:-none}', shell = 'sh' }]";
    let project = abandoned(Project::new(config).env("cache_key", "old"));

    let project = project.env("cache_key", "new").env("LATER", "set");
    project.run("cleanup").passes();
    assert_eq!(project.marks(), ["old none"]);
}

#[test]
fn a_failing_entry_does_not_block_later_runs() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  steps = ['helper hold step']\n\
                  cleanup = ['false', 'helper mark rest']";
    let project = abandoned(Project::new(config));

    project
        .run("gate")
        .passes()
        .says("the cleanup of g failed at `false`");

    project.run("gate").passes().never_says("cleanup");
    assert_eq!(project.marks(), ["rest", "next", "next"]);

    abandoned(Project::new(config)).run("cleanup").exits(1);
}

#[test]
fn another_hosts_cleanup_runs_only_when_that_host_is_named() {
    let project = abandoned(Project::new(OWING));
    edit_journal(&project, |text| {
        text.replacen("\"host\":\"", "\"host\":\"other-", 1)
    });

    let other = format!("other-{}", gates_host::host_name());
    let pending = format!("a run on {other} left cleanup pending");
    project.run("gate").passes().says(&pending);
    project.run("cleanup").exits(1).says(&pending);
    assert_eq!(project.marks(), ["next"]);

    project.run(&format!("cleanup --of {other}")).passes();
    assert_eq!(project.marks(), ["next", "one", "two"]);
}

#[test]
fn a_torn_journal_is_run_as_far_as_it_goes() {
    let project = abandoned(Project::new(OWING));
    edit_journal(&project, |text| {
        text + "{\"done\":{\"debt\":1,\"step\":0,\"item\":0}}\n{\"done\":{\"de\0\0"
    });

    project.run("gate").passes().says("is torn at line 5");
    assert_eq!(project.marks(), ["two", "next"]);

    let project = abandoned(Project::new(OWING));
    edit_journal(&project, |text| text[20..].to_owned());
    project.run("gate").passes().says("is damaged");
    project.run("gate").passes().never_says("damaged");
}

#[test]
fn a_newer_journal_is_left_alone() {
    let project = abandoned(Project::new(OWING));
    edit_journal(&project, |text| {
        text.replacen("\"journal\":1", "\"journal\":2", 1)
    });

    project.run("cleanup").exits(1).says("a newer xtask");
    assert_eq!((project.journals().len(), project.marks().len()), (1, 0));
}

#[test]
fn cleanup_runs_after_the_checkout_is_deleted() {
    let project = abandoned(Project::new(OWING));

    // On Windows the folder is in use until the step's processes have gone.
    crate::support::wait_until("the checkout is deleted", || {
        fs::remove_dir_all(&project.root).is_ok()
    });

    project
        .run("cleanup")
        .passes()
        .says("no cleanup is pending");

    project
        .run("cleanup --all")
        .passes()
        .says("does not exist, so this cleanup step runs in an empty folder");
    assert_eq!(project.marks(), ["one", "two"]);

    project.assert_nothing_pending();
}

#[test]
fn an_unusable_state_folder_stops_the_run_before_anything_is_pending() {
    let project = Project::new(OWING);
    fs::write(&project.home, "a file is in the way").unwrap();
    project
        .run("gate")
        .exits(3)
        .says("point GATES_HOME at a folder that you can write to");
    assert!(project.marks().is_empty());
}

/// A limit on file size makes writes fail as a full disk does, and needs no privilege.
#[cfg(unix)]
#[test]
fn when_nothing_more_can_be_written_pending_cleanup_still_runs_and_no_more_is_taken_on() {
    let config = "
[[gate]]
name = 'a'
steps = ['helper flood 1', { run = 'echo {{ \"x\" * 20000 }}', capture = 'big' }]
cleanup = ['helper mark a']
[[gate]]
name = 'b'
steps = ['helper mark never']
cleanup = ['helper mark never']
[cleanup]
steps = ['helper mark run']";

    let mut project = Project::new(config);
    project.program.splice(
        0..0,
        ["sh", "-c", "ulimit -f 16; exec \"$@\"", "sh"].map(Into::into),
    );

    let outcome = project
        .run("gate")
        .exits(1)
        .says("the run goes on without this log")
        .says("cleanup still runs");

    outcome.says("the cleanup of b cannot be journalled");
    assert_eq!(project.marks(), ["a", "run"]);

    project.assert_nothing_pending();
}

#[test]
fn a_recovery_that_is_killed_has_a_guardian_too() {
    let project = Project::new(
        "[[gate]]\nname = 'g'\nsteps = ['helper hold step']\ncleanup = ['helper hold cleanup']",
    );
    let running = project.start("gate");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);
    let mut recovery = project.start("cleanup");
    let first_try = project.held("cleanup");
    recovery.child.kill().unwrap();
    first_try.assert_ends();

    project.held("cleanup").release();
    project.wait_for_guardians();
}
