//! `xtask run`, and `xtask NAME` for short.

use crate::snapshots::push_new;
use crate::support::{Project, finish, gate_of};

const CONFIG: &str = "
[[gate]]
name = 'deps'
steps = ['helper mark deps']
[[gate]]
name = 'build'
steps = ['helper mark build {{ args }}']
[[gate]]
name = 'clean'
default = false
needs = []
steps = ['helper sleep 100 + mark clean']
[[gate]]
name = 'list'
default = false
needs = []
steps = ['helper mark list + exit 1']
";

#[test]
fn names_run_in_the_order_typed_each_after_what_it_needs() {
    let project = Project::new(CONFIG);
    let cases = [
        ("run clean build", "clean deps build"),
        ("build clean", "deps build clean"),
        ("deps clean build", "deps clean build"),
        ("build deps build", "deps build"),
        ("clean build --only", "clean build"),
        ("clean build --skip deps", "clean build"),
    ];

    for (line, expected) in cases {
        project.run(line).passes();
        assert_eq!(project.take_marks().join(" "), expected, "{line}");
    }
}

#[test]
fn a_failure_stops_the_later_names_unless_told_to_keep_going() {
    let project = Project::new(CONFIG);

    project.run("run list build").exits(1).says("failed in");
    assert_eq!(project.take_marks(), ["list"]);

    project.run("run list build -k").exits(1);
    assert_eq!(project.take_marks(), ["list", "deps", "build"]);
}

#[test]
fn the_order_holds_in_each_cell_and_around_a_gate_that_runs_once() {
    let project = Project::new(
        "matrix.axes.n = [1, 2]
        [[gate]]\nname = 'a'\nneeds = []\nsteps = ['helper mark a{{ matrix.n }}']
        [[gate]]\nname = 'b'\nneeds = []\nsteps = ['helper mark b{{ matrix.n }}']
        [[gate]]\nname = 'x'\nneeds = []\nonce = true\nsteps = ['helper mark x']",
    );

    project.run("b a").passes();
    assert_eq!(project.take_marks(), ["b1", "a1", "b2", "a2"]);

    project.run("b x a").passes();
    assert_eq!(project.take_marks()[..3], ["b1", "b2", "x"]);

    project.run("a --cell n=2").passes();
    assert_eq!(project.take_marks(), ["a2"]);
}

#[test]
fn a_gate_that_only_checks_runs_only_when_named() {
    let project = Project::new(&format!(
        "[[gate]]\nname = 'style'\nsteps = [{{ pre-commit = true }}]\n{CONFIG}"
    ));
    let hooks = "repos: [{repo: local, hooks: [{id: no, name: no, language: fail, entry: ugly}]}]";
    project.write(".pre-commit-config.yaml", hooks).commit();

    project.run("build").passes().never_says("style");
    project.run("style build").exits(1).says("ugly");
    project.run("gate build").exits(1).says("ugly");
}

#[test]
fn every_report_says_done_and_none_passed() {
    let project = Project::new(CONFIG);

    let outcome = project.run("clean deps").passes();
    let ending = "clean done TIME\ndeps done TIME\ndone in TIME\n";
    assert!(outcome.timeless().ends_with(ending), "{}", outcome.all());

    project.run("build -v").passes().never_says("passed in");
    assert_eq!(project.run("build -q").passes().all(), "");

    let outcome = project.run("build --format json").never_says("passed\"");
    assert_eq!(outcome.outcomes(), ["deps done", "build done"]);
    assert_eq!(outcome.fields("run-finished", "outcome"), ["done"]);

    let mut on_github = project.command("build --format github --junit j.xml --trace t.json");
    on_github.env("GITHUB_STEP_SUMMARY", project.path("summary.md"));
    finish(&mut on_github).passes().never_says("passed");
    assert!(project.read("summary.md").starts_with("### Gates done"));
    assert!(project.read("j.xml").contains("failures=\"0\""));
    assert!(!project.read("t.json").contains("passed"));

    project.run("logs build").passes().says("helper mark build");
    let timings = project.run("timings --format json").passes().json();
    assert_eq!(timings["runs"][0]["outcome"], "done");
}

#[test]
fn a_failure_in_ci_is_repeated_with_run() {
    let project = Project::new(CONFIG).env("CI", "true");

    project.run("run list").exits(1).says(": xtask run list");
}

#[test]
fn flags_go_before_and_after_the_name_and_a_command_wins_over_a_gate() {
    let project = Project::new(CONFIG);
    project.write(
        "other/.config/gates.toml",
        "version = 1\n[[gate]]\nname = 'g'",
    );

    project.run("-q -C other g").passes();
    project.run("g -C other -j 1").passes();

    project.run("-v build --only -- run -x").passes();
    assert_eq!(project.take_marks(), ["build run -x"]);

    project.run("list").passes().says("Gates");
    project.run("build --help").passes().says("xtask run");
    project.run("--help").passes().says("`xtask NAME` is short");

    for line in ["run", "build --staged", "run build --rev HEAD", "-- build"] {
        project.run(line).exits(2);
    }
    project.run("build --send f").exits(2).says("'--send'");
    assert!(project.marks().is_empty());
}

#[test]
fn a_misspelt_name_gets_the_nearest_gate_or_command() {
    let project = Project::new(CONFIG);
    let cases = [
        ("biuld", "did you mean `build`?"),
        ("biuld --watch", "did you mean `build`?"),
        ("run biuld", "did you mean `build`?"),
        ("deps biuld", "did you mean `build`?"),
        ("gaet", "did you mean `gate`?"),
        ("gaet --rev HEAD", "did you mean `gate`?"),
        ("frobnicate", "`xtask list`"),
    ];
    for (line, hint) in cases {
        project.run(line).exits(2).says(hint);
    }

    let empty = Project::empty();
    empty.run("inti").exits(2).says("did you mean `init`?");
    empty.run("build").exits(2).says("`xtask init`");
}

#[test]
fn an_unchanged_key_is_skipped_unless_forced() {
    let project = Project::new(&(gate_of("'helper mark ran'") + "sources = ['a']"));
    project.write("a", "").settle();

    project.run("g").passes();
    project.run("g").passes().says("cached").says("done in");
    assert_eq!(project.take_marks(), ["ran"]);

    project.run("g --force").passes();
    assert_eq!(project.take_marks(), ["ran"]);
}

#[test]
fn work_neither_leaves_a_pass_for_a_push_nor_uses_one() {
    let project = Project::new(&format!(
        "hooks.pre-push = ['g']\n{}",
        gate_of("'helper mark ran'")
    ));
    let commit = project.commit();

    project.settle().run("g").passes();
    push_new(&project, &commit).passes();
    project.run("g").passes();

    assert_eq!(project.marks(), ["ran", "ran", "ran"]);
}

#[test]
fn a_watch_does_the_work_again_after_a_save() {
    let project = Project::with_steps("'helper hold step'");
    project.write("a", "1").commit();

    let mut watcher = project.start("g --watch");
    project.held("step").release();
    watcher.wait_for_notice("watching");

    project.write("a", "2").held("step").release();
    watcher.wait_for_notice("watching");

    watcher.child.kill().unwrap();
    watcher.finish().says("done in").never_says("passed");
}
