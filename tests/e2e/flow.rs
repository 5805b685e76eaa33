//! Retries, allowed failures, and the order of setup and cleanup.

use crate::support::Project;

/// A step with two retries, which fails on its first `times` attempts.
fn flaky_step(times: usize) -> String {
    format!(
        "{{ run = 'helper mark try + fail-first {times} count', retries = 2, before-retry = ['helper mark wipe'] }}"
    )
}

#[test]
fn a_step_is_retried_after_its_before_retry_steps() {
    for (times, code, marks) in [
        (0, 0, "try"),
        (2, 0, "try wipe try wipe try"),
        (3, 1, "try wipe try wipe try"),
    ] {
        let project = Project::with_steps(&flaky_step(times));
        project.run("gate").exits(code);
        assert_eq!(project.marks().join(" "), marks);
    }

    let project = Project::with_steps(
        "{ run = 'helper mark try + exit 4', retries = 2, before-retry = ['false'] }",
    );
    project
        .run("gate")
        .exits(1)
        .says("exit code 4; not tried again, since `false` failed");
    assert_eq!(project.marks(), ["try"]);
}

#[test]
fn a_steps_timeout_covers_one_attempt_and_a_gates_all_of_them() {
    let project = Project::with_steps(
        "{ run = 'sleep 1h', timeout = '20ms', retries = 2, allow-failure = true }, \
         'helper mark after'",
    );
    assert_eq!(
        project
            .run("gate --format json")
            .passes()
            .fields("step-finished", "outcome"),
        ["timed-out", "timed-out", "timed-out", "passed"]
    );

    project.config(
        "[[gate]]\n\
         name = 'g'\n\
         timeout = '20ms'\n\
         steps = [{ run = 'sleep 1h', retries = 2, allow-failure = true }]\n\
         cleanup = ['sleep 50ms; helper mark {{ status }}']",
    );

    project
        .run("gate")
        .exits(1)
        .says("the gate's timeout of 20ms ran out");
    assert_eq!(project.marks(), ["after", "failed"]);
}

#[test]
fn an_allowed_failure_is_reported_and_the_gate_goes_on() {
    let project = Project::with_steps(
        "{ run = 'helper mark {{ item }} + exit 1', for-each = [1, 2, 3], \
         allow-failure = 'item < 3', when = 'item != 2' }",
    );

    project.run("gate").exits(1).says("which is allowed");
    assert_eq!(project.marks(), ["1", "3"]);
}

#[test]
fn every_cleanup_step_runs_and_none_hides_the_first_failure() {
    let config = "
[setup]
steps = ['helper mark setup']
cleanup = ['helper mark after-setup']
[[gate]]
name = 'a'
steps = ['helper exit 5']
cleanup = ['helper exit 6', { run = 'sleep 1h', timeout = '10ms' }, 'no-such-program', 'helper mark a {{ status }}']
[[gate]]
name = 'b'
cleanup = ['helper mark never-registered']
[cleanup]
steps = [{ run = 'helper mark {{ item }} + exit 1', for-each = ['x', 'y'] }, { run = 'helper mark on-failure', when = \"status == 'failed'\" }]";

    let project = Project::new(config);
    let outcome = project.run("gate --format json").exits(1);
    assert_eq!(
        project.marks(),
        ["setup", "after-setup", "a failed", "x", "y", "on-failure"]
    );

    let failures = &outcome.events("gate-finished")[1]["failures"];
    assert_eq!(
        (
            &failures[0]["exit-code"],
            &failures[1]["exit-code"],
            &failures[2]["outcome"]
        ),
        (&5.into(), &6.into(), &"timed-out".into())
    );
}

#[test]
fn a_failed_cleanup_fails_a_run_that_passed_and_a_failed_setup_stops_the_gates() {
    Project::new("[[gate]]\nname = 'g'\ncleanup = ['false']")
        .run("gate")
        .exits(1)
        .says("the cleanup of g failed");

    let project = Project::new(
        "[setup]\nsteps = ['false']\n[[gate]]\nname = 'g'\nneeds = []\n[cleanup]\nsteps = ['true']",
    );
    assert_eq!(
        project
            .run("gate --keep-going --format json")
            .exits(1)
            .outcomes(),
        ["[setup] failed", "g not-run", "[cleanup] passed"]
    );
}

#[test]
fn cleanup_of_what_was_never_captured_is_skipped() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = [{ run = 'false', capture = 'id' }]\n\
         cleanup = ['helper mark {{ captured.id }}', 'helper mark rest']",
    );

    project
        .run("gate")
        .exits(1)
        .says("skipped (`captured.id` was never captured)")
        .never_says("the cleanup of");
    assert_eq!(project.marks(), ["rest"]);
}

#[test]
fn cleanup_goes_on_without_a_capture_in_its_env_and_without_its_folder() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  steps = [{ run = 'false', capture = 'id' }]\n\
                  [cleanup]\n\
                  dir = 'build'\n\
                  env = { ID = '{{ captured.id }}' }\n\
                  steps = ['helper mark $ID', 'rm ../left']";

    let project = Project::new(config);
    assert_eq!(
        project
            .write("left", "")
            .run("gate --format json")
            .exits(1)
            .outcomes(),
        ["g failed", "[cleanup] passed"]
    );
    assert!(project.marks().is_empty() && !project.has("left") && !project.has("build"));
}
