//! What a run prints, and its logs.

use base64::Engine;
use serde_json::json;

use crate::support::Project;

const FAILING: &str = "
[[gate]]
name = 'lint'
steps = [{ run = 'echo -n fine', name = 'style' }]
[[gate]]
name = 'build'
steps = ['helper say one + warn two + exit 3']
cleanup = ['true']
[[gate]]
name = 'package'
";

#[test]
fn a_run_ends_with_the_failure_and_a_summary() {
    let project = Project::new(FAILING);
    let summary = "
build failed at .config/gates.toml:8: exit code 3
$ helper say one + warn two + exit 3
| one
| two

lint passed TIME
build failed TIME
package not run build failed
failed in TIME `xtask logs` has the full output
";

    let steps = "\
==> lint
$ echo -n fine # style
fine
==> build
$ helper say one + warn two + exit 3
one
two
failed: exit code 3
$ true # cleanup
";

    assert_eq!(
        project.run("gate").exits(1).timeless(),
        format!("{steps}{}", summary.replace("| one\n| two\n", ""))
    );
    assert_eq!(project.run("gate -q").exits(1).timeless(), summary);
    assert_eq!(project.run("gate lint -q").passes().all(), "");

    project.run("gate lint --color always").says("\x1b[");
}

#[test]
fn logs_hold_the_last_run() {
    let project = Project::new(FAILING);
    project.run("logs").exits(2).says("no run");
    project.run("gate -q").exits(1);

    let build = "$ helper say one + warn two + exit 3\none\ntwo\nfailed: exit code 3\n$ true\n";
    assert_eq!(project.run("logs build").passes().stdout, build);
    assert_eq!(
        project.run("logs").passes().stdout,
        format!("==> lint\n$ echo -n fine\nfine\n==> build\n{build}")
    );

    project.run("gate lint").passes();
    project
        .run("logs build")
        .exits(2)
        .says("has no log of `build`");
    assert_eq!(project.run("logs build --run 2").passes().stdout, build);

    project
        .run("logs --run 3")
        .exits(2)
        .says("from 1, the last, to 2");
}

/// An event without the fields that differ from run to run.
fn stable_event(line: &str) -> serde_json::Value {
    let mut event: serde_json::Value = serde_json::from_str(line).unwrap();
    event
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["ms", "time-ms", "run", "root", "logs"].contains(&key.as_str()));
    event
}

#[test]
fn the_json_events_of_a_small_run() {
    let outcome = Project::with_steps("'echo hi', { run = 'true', when = false }")
        .run("gate --format json")
        .passes();

    let expected = [
        json!({ "event": "run-started", "version": 1, "gates": [{ "gate": "g" }], "side-by-side": false, "cells-left-out": 0 }),
        json!({ "event": "span", "gate": "g", "work": "history" }),
        json!({ "event": "gate-started", "gate": "g", "reason": "a default gate" }),
        json!({ "event": "step-started", "gate": "g", "step": 1, "phase": "step", "attempt": 1, "command": "echo hi" }),
        json!({ "event": "output", "gate": "g", "step": 1, "text": "hi\n" }),
        json!({ "event": "step-finished", "gate": "g", "step": 1, "outcome": "passed", "exit-code": 0 }),
        json!({ "event": "step-skipped", "gate": "g", "phase": "step", "command": "true", "reason": "`false` is false" }),
        json!({ "event": "span", "gate": "g", "work": "history" }),
        json!({ "event": "gate-finished", "gate": "g", "outcome": "passed" }),
        json!({ "event": "run-finished", "outcome": "passed", "exit-code": 0 }),
    ];

    assert_eq!(
        outcome.stdout.lines().map(stable_event).collect::<Vec<_>>(),
        expected
    );
}

fn is_within(bytes: &[u8], haystack: &[u8]) -> bool {
    haystack.windows(bytes.len()).any(|window| window == bytes)
}

fn exact_bytes(event: &serde_json::Value) -> Vec<u8> {
    match event["base64"].as_str() {
        Some(encoded) => base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .unwrap(),
        None => event["text"].as_str().unwrap().into(),
    }
}

#[test]
fn output_is_bytes() {
    let project = Project::with_command("helper hex ff00fe e2 82 ac 0d0a ff");
    let bytes = b"\xff\x00\xfe\xe2\x82\xac\r\n\xff";
    assert!(
        is_within(bytes, &project.run("gate").passes().raw_stdout)
            && is_within(bytes, &project.run("logs").raw_stdout)
    );

    let outcome = project.run("gate --format json");
    assert_eq!(
        outcome
            .events("output")
            .iter()
            .flat_map(exact_bytes)
            .collect::<Vec<u8>>(),
        bytes
    );
    assert!(outcome.step_output().contains('€'));
}

#[test]
fn a_value_cannot_forge_a_line_of_the_report() {
    let project = Project::with_command("true {{ env.TEXT }}").env("TEXT", "a\n==> fake\x1b[2J");
    project
        .run("gate")
        .passes()
        .says(r"a\n==> fake\u{1b}[2J")
        .never_says("\x1b");
}

#[cfg(unix)]
#[test]
fn much_output_takes_little_memory() {
    let project = Project::with_command("helper flood 150 + hold done");
    let running =
        crate::support::Running::start(project.command("gate").stdout(std::process::Stdio::null()));
    let held = project.held("done");
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    held.release();
    running.finish().passes();

    let [peak, of_files] = ["VmHWM:", "RssFile:"].map(|field| {
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        value
            .trim_end_matches("kB")
            .trim()
            .parse::<usize>()
            .unwrap()
    });

    // Most of the peak is the unoptimised binary itself.
    let own = peak - of_files;
    assert!(own < 12 << 10, "{own} kB");
}

#[test]
fn a_closed_stdout_stops_neither_the_run_nor_its_cleanup() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = ['helper hold step + flood 1']\n\
         cleanup = ['helper flood 1 + mark cleaned']",
    );
    let mut running = project.start("gate");
    drop(running.child.stdout.take());
    project.held("step").release();

    running.finish().passes().says("standard output is closed");
    assert_eq!(project.marks(), ["cleaned"]);
}

#[test]
fn a_stalled_stdout_stops_neither_the_run_nor_its_cleanup() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = ['helper flood 8']\n\
         cleanup = ['helper flood 4 + hold cleanup']",
    );
    let running = project.start("gate");
    project.held("cleanup").release();

    running
        .finish()
        .passes()
        .says("standard output was not being read");
    assert!(project.run("logs").stdout.len() > 12 << 20);
}

#[cfg(unix)]
#[test]
fn a_command_whose_output_is_its_result_fails_on_a_full_disk() {
    let project = Project::with_command("echo hi");
    project.run("gate").passes();
    let commands = [
        "schema",
        "ci github",
        "completions bash",
        "list",
        "plan",
        "plan --format json",
        "plan --format github-matrix",
        "logs",
        "timings",
        "doctor",
        "cache stats",
        "--help",
        "--version",
        "gate --format json",
    ];

    for command in commands {
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let outcome = crate::support::finish(project.command(command).stdout(full));
        assert_eq!(outcome.code, Some(3), "{command}");
    }
}

#[test]
fn a_remembered_pass_has_its_events_and_its_junit_file() {
    let project = Project::new("[[gate]]\nname = 'g'\n[[gate]]\nname = 'off'\nwhen = false");
    project.commit();
    project.run("gate --rev HEAD").passes();
    let outcome = project
        .run("gate --rev HEAD --format json --junit ../junit.xml")
        .passes();
    assert_eq!(outcome.outcomes(), ["g cached", "off skipped"]);
    assert_eq!(outcome.fields("run-finished", "outcome"), ["passed"]);
    assert!(
        project
            .read("../junit.xml")
            .contains("tests=\"2\" failures=\"0\"")
    );

    project.run("gate unknown --junit ../junit.xml").exits(2);
    assert!(!project.has("../junit.xml"));
}
