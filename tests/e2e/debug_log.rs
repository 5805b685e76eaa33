//! `GATES_LOG`.

use crate::support::{Project, on_path};

const CONFIG: &str = "
[[gate]]
name = 'build'
sources = ['a.c']
secrets = ['TOKEN']
steps = ['helper mark $TOKEN']
[[gate]]
name = 'never'
when = 'false'
steps = ['helper mark never']";

fn project() -> Project {
    let project = Project::new(CONFIG).env("TOKEN", "hunter2-\"s3cr3t\"\nsecond-line");
    project.write("a.c", "one");
    project
}

#[test]
fn it_is_off_unless_it_is_asked_for() {
    project().run("gate -v").passes().never_says("DEBUG");
    project()
        .env("GATES_LOG", "")
        .run("gate")
        .passes()
        .never_says("DEBUG");
}

#[test]
fn it_says_why_a_gate_runs_or_does_not() {
    let project = project().env("GATES_LOG", "debug");
    project
        .run("gate -q")
        .passes()
        .says("DEBUG gates_config::plan");

    project.run("gate -q").passes().says("build is up to date");

    project.write("a.c", "two");
    project
        .run("gate -q")
        .passes()
        .says("build is out of date: a.c changed");
}

#[test]
fn it_masks_secrets_in_the_commands_that_it_shows() {
    let project = project().env("GATES_LOG", "trace");

    let outcome = project.run("gate -q").passes().says("mark ***");
    outcome.never_says("s3cr3t").never_says("second-line");
}

#[test]
fn it_leaves_standard_output_alone() {
    let project = project().env("GATES_LOG", "trace");

    let outcome = project.run("gate build --format json").passes();
    assert_eq!(outcome.outcomes(), ["build passed"]);
}

#[test]
fn it_can_be_limited_to_one_crate() {
    let project = project().env("GATES_LOG", "gates_reuse=debug");

    let outcome = project.run("gate -q").passes();
    outcome.says("DEBUG gates_reuse").never_says("gates_host");
}

#[test]
fn a_misspelt_level_is_refused() {
    let project = project().env("GATES_LOG", "debgu");

    project.run("gate").exits(2).says("GATES_LOG is `debgu`");
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
fn it_masks_a_secret_that_holds_an_address() {
    let secret = r#"{"password":"s3cr3t","url":"https://db.example/x","user":"ci@example.com"}"#;
    let project = project().env("GATES_LOG", "trace").env("TOKEN", secret);

    project.run("gate -q").passes().never_says("s3cr3t");
}

#[test]
fn it_masks_secrets_while_it_looks_for_tools() {
    let project = Project::new(&format!("tools.s3cr3t-tool = '>=1'\n{CONFIG}"));
    project.fake_tool("bin/s3cr3t-tool", "1.0");
    let project = on_path(project, &["bin"])
        .env("GATES_LOG", "debug")
        .env("TOKEN", "s3cr3t");
    project.write("a.c", "one");

    for command in ["gate -q", "plan", "doctor"] {
        let outcome = project.run(command).passes();
        assert!(outcome.stderr.contains("***-tool"), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("s3cr3t"), "{}", outcome.stderr);
    }
}

#[test]
fn only_a_trace_shows_the_values_in_a_command() {
    let project = Project::with_command("helper mark $UNDECLARED").env("UNDECLARED", "s3cr3t");

    let project = project.env("GATES_LOG", "debug");
    project.run("gate -q").passes().never_says("s3cr3t");

    let project = project.env("GATES_LOG", "trace");
    project.run("gate -q").passes().says("s3cr3t");
}
