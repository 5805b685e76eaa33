//! Which gates run, in which order, and what `plan` says of it.

use crate::support::Project;

fn project(gates: &[(&str, &str)]) -> Project {
    let mut config = String::new();
    for (name, keys) in gates {
        let steps = if keys.contains("steps") {
            String::new()
        } else {
            format!("steps = ['helper mark {name}']")
        };
        config += &format!("[[gate]]\nname = '{name}'\n{keys}\n{steps}\n");
    }

    Project::new(&config)
}

#[test]
fn names_and_flags_select_gates() {
    let project = project(&[
        ("a", ""),
        ("extra", "default = false"),
        ("b", ""),
        ("c", ""),
        ("docs", "default = false\nneeds = ['extra']"),
    ]);

    for (arguments, expected) in [
        ("", "a b c"),
        ("b", "a b"),
        ("c a --only", "a c"),
        ("--skip b", "a c"),
        ("docs", "a extra docs"),
        ("extra --only", "extra"),
    ] {
        project.run(&format!("gate {arguments}")).passes();
        assert_eq!(project.take_marks().join(" "), expected, "gate {arguments}");
    }

    project
        .run("gate doc")
        .exits(2)
        .says("unknown gate `doc`; did you mean `docs`?");

    project.run("gate --skip z").exits(2);
    project.run("gate --only").exits(2);
}

#[test]
fn gates_that_do_not_need_each_other_run_side_by_side_with_whole_lines() {
    let project = project(&[
        ("a", "steps = ['echo -n start-; helper hold a; echo of-a']"),
        ("b", "needs = []\nsteps = ['echo all-of-b; helper hold b']"),
        ("c", ""),
    ]);
    let running = project.start("gate");
    let a = project.held("a");
    let b = project.held("b");
    assert!(project.marks().is_empty());

    a.release();
    b.release();
    running
        .finish()
        .passes()
        .says("\na | start-of-a\n")
        .says("\nb | all-of-b\n");
    assert_eq!(project.marks(), ["c"]);
}

#[test]
fn a_failure_stops_the_run_unless_it_keeps_going() {
    let project = project(&[("a", "steps = ['false']"), ("b", ""), ("c", "needs = []")]);
    assert_eq!(
        project.run("gate -j 1 --format json").exits(1).outcomes(),
        ["a failed", "b not-run", "c not-run"]
    );
    assert_eq!(
        project
            .run("gate -j 1 --keep-going --format json")
            .exits(1)
            .outcomes(),
        ["a failed", "c passed", "b not-run"]
    );
}

#[test]
fn plan_shows_what_would_run_and_why_and_writes_nothing() {
    let config = r#"
[params]
e2e = { default = false }
[[gate]]
name = "lint"
when = "ci"
[[gate]]
name = "build"
steps = [
  { run = "helper mark {{ item }} -j {{ jobs }} > {{ tmp }}/log", for-each = ["a b", "c"], name = "compile" },
  { run = "ctest", when = "params.e2e" },
  { run = "helper say", capture = "id" },
  { copy = { from = ["a", "{{ captured.id }}"], into = "b" }, when = "captured.id != ''" },
]
cleanup = ["rm -rf build"]
[[gate]]
name = "package"
[[gate]]
name = "docs"
"#;

    let project = Project::new(config);
    let expected = "\
lint: skipped (`ci` is false)
build: runs (needed by package)
  $ helper mark 'a b' -j 3 > {{ tmp }}/log  # compile
  $ helper mark c -j 3 > {{ tmp }}/log  # compile
  $ ctest  # skipped: `params.e2e` is false
  $ helper say
  $ copy from a, {{ captured.id }} into b  # if captured.id != ''
  $ rm -rf build  # cleanup
package: runs (named)
docs: skipped (neither named nor needed)
";
    assert_eq!(project.run("plan package -j 3").passes().stdout, expected);

    let plan = project
        .run("plan --format json -p e2e=true")
        .passes()
        .json();
    assert_eq!(
        plan["gates"][1]["steps"][2],
        serde_json::json!({ "command": "ctest" })
    );
    assert_eq!(
        plan["gates"][2]["needs"],
        serde_json::json!(["lint", "build"])
    );
    assert!(!project.home.exists() && project.marks().is_empty());
}

#[test]
fn a_run_whose_named_gates_were_all_skipped_has_not_passed() {
    let project = Project::new(
        "[[gate]]\nname = 'build'\nsteps = [{ run = 'echo no', capture = 'go' }]\n\
         [[gate]]\nname = 'early'\nwhen = 'false'\nsteps = ['false']\n\
         [[gate]]\nname = 'late'\nwhen = 'captured.go == \"yes\"'\nsteps = ['false']",
    );

    for (arguments, expected) in [
        ("early late", "skipped"),
        ("--skip build early --only", "skipped"),
        ("build early", "passed"),
        ("", "passed"),
    ] {
        let outcome = project
            .run(&format!("gate --format json {arguments}"))
            .passes();
        assert_eq!(outcome.fields("run-finished", "outcome"), [expected]);
    }

    let outcome = project.run("gate --only early").passes();
    outcome.says("skipped in").never_says("passed");
}

#[test]
fn a_gate_whose_steps_were_all_skipped_has_not_passed() {
    let project = Project::new(
        "[[gate]]\nname = 'test'\nsources = 'a'\nsteps = [{ run = 'false', when = 'false' }]",
    );
    project.write("a", "").settle();

    for _ in ["run", "cached"] {
        let outcome = project.run("gate --format json").passes();
        assert_eq!(outcome.outcomes(), ["test skipped"]);
        assert_eq!(outcome.fields("run-finished", "outcome"), ["skipped"]);
    }
}
