//! What the report of a run leads with, and what it does not let pass unseen.

use crate::support::Project;

const ERROR: &str = "a.cpp:3:5: error: no match for 'operator<<'";

fn long_error() -> Project {
    let project = Project::with_command("helper show output + exit 1");
    let notes = "/usr/include/ostream:108:7: note: candidate\n".repeat(300);
    project.write(
        "output",
        format!(
            "{}{ERROR}\n    3 | out << p;\n{notes}build stopped\n",
            "building\n".repeat(50)
        ),
    );

    project
}

#[test]
fn the_first_error_is_shown_once_and_a_cut_is_marked() {
    let project = long_error();
    let excerpt = format!(
        "  | [50 lines left out]\n  | {ERROR}\n  |     3 | out << p;\n  | [297 lines left out]\n"
    );

    project
        .run("gate -q")
        .exits(1)
        .says(&excerpt)
        .says("| build stopped")
        .never_says("to repeat");

    assert_eq!(
        project.run("gate").exits(1).stdout.matches(ERROR).count(),
        1
    );

    project
        .run("gate --color always")
        .says("\x1b[1ma.cpp:3:5: \x1b[0m\x1b[31;1merror\x1b[0m: no match");
    assert!(!project.run("logs").stdout.contains('\x1b'));

    let events = project
        .run("gate --format json --junit ../junit.xml")
        .events("gate-finished");
    assert_eq!(events[0]["failures"][0]["excerpt"][1], ERROR);
    assert!(project.read("../junit.xml").contains("a.cpp:3:5: error"));

    let summary = project.outside.join("summary");
    let project = project.env("CI", "true");
    project.run("gate").says(&excerpt);

    let project = project
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", summary);
    assert!(
        project
            .run("gate")
            .stdout
            .rsplit_once("::endgroup::")
            .unwrap()
            .1
            .contains(&excerpt)
    );
    assert!(
        project
            .read("../summary")
            .contains(&format!("\n    {ERROR}\n"))
    );
}

fn system_hook(id: &str, entry: &str) -> String {
    format!(
        "  - {{id: {id}, name: {id}, entry: {entry}, language: system, pass_filenames: false}}\n"
    )
}

#[test]
fn the_hooks_that_failed_are_shown_and_not_those_after_them() {
    let project = Project::with_steps("{ pre-commit = true }");

    let passing: String = (0..21)
        .map(|number| {
            format!("  - {{id: ok{number}, name: ok, entry: 'n[o]thing', language: pygrep}}\n")
        })
        .collect();
    project.write(
        ".pre-commit-config.yaml",
        format!(
            "repos:\n- repo: local\n  hooks:\n{}{passing}",
            system_hook("bad", "helper say REAL + exit 1")
        ),
    );

    project.commit();
    project
        .run("gate -q")
        .exits(1)
        .says("failed (bad, exit code 1)\n  | REAL\n  | [the rest")
        .never_says("| ok");
}

#[test]
fn warnings_and_retries_of_a_pass_are_in_every_summary() {
    let project = Project::with_steps(
        "'helper show output output', { run = 'helper fail-first 1 ../count', retries = 2 }",
    );
    project.write(
        "output",
        "a.h:1:1: warning: unused\nk.cu(4): warning #177-D: unused\n",
    );

    let retry = "`helper fail-first 1 ../count` passed only on attempt 2";
    assert_eq!(
        project.run("gate -q --junit ../junit.xml").passes().stdout,
        format!("  g: 2 warnings\n  g: {retry}\n")
    );
    assert!(project.read("../junit.xml").contains(&format!(
        "<flakyFailure type=\"retry\" message=\"{retry}\"/>"
    )));

    let summary = project.remove("../count").outside.join("summary");
    let project = project.env("GITHUB_STEP_SUMMARY", summary);
    project
        .run("gate --format github")
        .passes()
        .says("g: 2 warnings")
        .says(retry);

    assert!(
        project.read("../summary").contains("2 warnings")
            && project.read("../summary").contains("on attempt 2")
    );
}

#[test]
fn a_failure_in_ci_names_the_command_that_repeats_it() {
    let config = "matrix.axes.n = [1, 2]\nparams = { tag = { default = 'dev' }, same = { default = 1 } }\n\
        [[gate]]\nname = 'build'\n[[gate]]\nname = 'unit tests'\nsteps = ['test {{ matrix.n }}{{ params.tag }}{{ event }} != \"2v 1push\"']";
    let in_ci = Project::new(config)
        .env("CI", "1")
        .env("CI_PIPELINE_SOURCE", "push")
        .env("GATES_PARAM_TAG", "v 1");

    let outcome = in_ci.run("gate").exits(1);
    let command = outcome
        .stdout
        .lines()
        .last()
        .unwrap()
        .strip_prefix("to repeat it on your machine: xtask ")
        .unwrap();

    assert_eq!(
        command,
        "gate 'unit tests' --cell 2 -p 'tag=v 1' --event push"
    );

    Project::new(config)
        .run(command)
        .exits(1)
        .says("unit tests (2) failed at");
}

#[cfg(unix)]
#[test]
fn on_a_terminal_the_first_error_stays_in_colour_and_on_the_screen() {
    let screen = long_error()
        .on_terminal("gate")
        .finish()
        .exits(1)
        .says("\x1b[31;1merror\x1b[0m: no match")
        .stdout;

    assert!(
        screen.lines().count() < 24 && screen.matches("no match").count() == 1,
        "{screen}"
    );
    assert_eq!(
        (
            screen.matches("helper show").count(),
            screen.matches("exit code 1").count()
        ),
        (1, 1),
        "{screen}"
    );

    let project = Project::with_command("helper show output + exit 1");
    project.write("output", "no known cause\n".repeat(250));
    project
        .on_terminal("gate")
        .finish()
        .says("[50 lines left out]\nno known cause");
}

#[test]
fn a_secret_that_colours_had_cut_in_two_is_masked_in_the_excerpt() {
    let project = Project::new(
        "[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['helper show output + exit 1']",
    )
    .env("TOKEN", "hunter2hunter2");
    project.write("output", "hunter\x1b[31m2h\x1b[0munter2\n");

    project.run("gate -q").exits(1).says("| ***");
    project
        .run("gate --format json")
        .exits(1)
        .never_says("hunter2hunter2");
}

#[test]
fn a_steps_hint_follows_the_reason_for_its_failure() {
    let project = Project::with_steps(
        r#"{ run = 'true', hint = 'unseen' },
           { run = 'false', hint = "{{ '' if ci else 'start the server first' }}" }"#,
    );

    project
        .run("gate")
        .exits(1)
        .says("exit code 1; start the server first")
        .never_says("unseen");
    project
        .env("CI", "true")
        .run("gate")
        .exits(1)
        .never_says("exit code 1;");
}

#[test]
fn a_step_that_was_killed_for_lack_of_memory_says_so() {
    Project::with_command(
        "helper say 'g++: fatal error: Killed signal terminated program cc1plus' + exit 1",
    )
    .run("gate")
    .exits(1)
    .says("for lack of memory; try fewer jobs");
}

#[cfg(unix)]
#[test]
fn a_step_that_the_kernel_kills_is_taken_for_out_of_memory() {
    Project::with_command("sh -c 'kill -9 $$'")
        .run("gate")
        .exits(1)
        .says("most likely for lack of memory");
}
