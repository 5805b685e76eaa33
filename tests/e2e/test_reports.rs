//! `tests`, on a step.

use crate::support::Project;

fn report(cases: &str) -> String {
    format!("\u{feff}<testsuite>{cases}</testsuite>")
}

const PASSES: &str = "<testcase name='a'/><testcase name='b'/>";
const B_FAILS: &str = "<testcase name='a'/><testcase name='b' file='b.cpp' line='3'><failure>1 is \
                       not 2</failure></testcase>";

/// Runs the gate, whose step copies `content` to its report.
fn run_reporting(project: &Project, content: String) -> crate::support::Outcome {
    project.write("given", content).run("gate")
}

#[test]
fn a_step_passes_only_if_it_wrote_a_report_in_which_a_test_ran_and_none_failed() {
    let project =
        Project::with_steps("{ run = 'mkdir -p out; cat given > out/r.xml', tests = 'out/*.xml' }");
    run_reporting(&project, report(PASSES))
        .passes()
        .says("g: 2 tests passed");

    run_reporting(&project, report(""))
        .exits(1)
        .says("no test ran");
    run_reporting(&project, report("<testcase name='a'><skipped/></testcase>"))
        .exits(1)
        .says("no test ran");

    run_reporting(&project, report(B_FAILS))
        .exits(1)
        .says("name tests that failed")
        .says("g: 1 test passed, 1 failed\n  g: failed: b");

    run_reporting(&project, "<testsuite><testcase".to_owned())
        .exits(1)
        .says("out/r.xml is no JUnit file");
    run_reporting(&project, "<html/>".to_owned())
        .exits(1)
        .says("starts with <html>");

    run_reporting(&project, report(&"<a>".repeat(1_000_000)))
        .exits(1)
        .says("no JUnit file");

    run_reporting(&project, report(PASSES)).passes();
    project.config(&crate::support::gate_of(
        "{ run = 'true', tests = 'out/*.xml' }",
    ));

    // `gate` cleans the old report away, and `run` leaves it.
    project
        .run("run g")
        .exits(1)
        .says("those of earlier runs do not count");
    project.run("gate").exits(1).says("the step wrote no file");
    assert!(!project.has("out/r.xml"));
}

#[test]
fn a_failed_test_leads_the_report_and_is_named_in_ci_with_secrets_masked() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  secrets = ['TOKEN']\n\
                  steps = [{ run = 'cp given r.xml; helper flood 1 + exit 8', tests = 'r.xml' }]";
    let project = Project::new(config).env("TOKEN", "is not 2");
    let summary = project
        .write("given", report(B_FAILS))
        .write("b.cpp", "")
        .outside
        .join("summary");

    let project = project.env("GITHUB_STEP_SUMMARY", summary);
    let outcome = project
        .run("gate -q --format github --junit ../junit.xml")
        .exits(1)
        .says("exit code 8");

    outcome
        .says("| b failed\n  | 1 ***")
        .says("::error file=b.cpp,line=3::b failed%0A1 ***")
        .never_says("xxx");
    assert!(project.read("../summary").contains("failed&#58; b"));
    assert!(
        project
            .read("../junit.xml")
            .contains("name=\"b\"><failure type=\"test\">1 ***</failure>")
    );
}

/// Runs the gate. Its first attempt fails the test `b`, and its retry reports `again`.
fn run_with_retry(project: &Project, again: &str) -> crate::support::Outcome {
    project
        .write("given", report(B_FAILS))
        .write("again", report(again))
        .run("gate --junit ../junit.xml")
}

#[test]
fn a_test_that_passes_on_a_retry_is_flaky_and_one_that_the_retry_leaves_out_has_failed() {
    let project = Project::with_steps(
        "{ run = 'cp given r.xml', tests = 'r.xml', retries = 1, \
         before-retry = ['cp again given'] }",
    );

    run_with_retry(&project, "<testcase name='b'/>")
        .passes()
        .says("g: 1 test passed, 1 flaky\n  g: flaky: b");
    assert!(
        project
            .read("../junit.xml")
            .contains("name=\"b\"><flakyFailure")
    );

    run_with_retry(&project, "<testcase name='a'/>")
        .exits(1)
        .says("g: failed: b");

    let twice = "<testcase name='a'><failure/></testcase><testcase name='a'/>";
    project
        .write("given", report(twice))
        .run("gate")
        .exits(1)
        .says("g: failed: a");
}

#[test]
fn every_attempt_must_run_a_test_and_every_glob_must_match() {
    let step = "{ run = 'cp given r.xml; helper fail-first 1 count', tests = 'r.xml', \
                retries = 1, before-retry = ['cp none given'] }";
    let project = Project::with_steps(step);
    project
        .write("given", report(PASSES))
        .write("none", report(""))
        .run("gate")
        .exits(1)
        .says("no test ran");

    project.config(&crate::support::gate_of(
        "{ run = 'cp given r.xml', tests = ['r.xml', 'other.xml'] }",
    ));
    project
        .write("given", report(PASSES))
        .run("gate")
        .exits(1)
        .says("no file that matches `other.xml`");
}

#[test]
fn a_failure_beside_a_damaged_report_is_not_forgotten_by_a_retry() {
    let step = "{ run = 'mkdir -p out; cp given/* out', tests = 'out/*', retries = 1, \
                before-retry = ['rm given/*; cp good given/b'] }";
    let project = Project::with_steps(step);
    project
        .write("given/a", report(B_FAILS))
        .write("given/b", "<testsu")
        .write("good", report("<testcase name='c'/>"));

    project.run("gate").exits(1).says("failed: b");
}

#[test]
fn an_expected_failure_has_run_and_fails_nothing() {
    let project = Project::with_steps("{ run = 'cp given r.xml', tests = 'r.xml' }");
    for marks in [
        "<skipped message='TEST_CASE tagged with !mayfail'/><failure type='CHECK'/>",
        "<skipped type='pytest.xfail' message=''/>",
    ] {
        let case = format!("<testcase name='a'>{marks}</testcase>");
        run_reporting(&project, report(&case)).passes();
    }
}

#[test]
fn a_skip_an_error_after_an_xfail_and_a_forbidden_character_are_read() {
    let project = Project::with_steps("{ run = 'cp given r.xml', tests = 'r.xml' }");
    let run = |rest: &str| {
        let case = format!("<testcase name='a' {rest}</testcase>");
        run_reporting(&project, report(&case))
    };

    run("status='run' result='skipped'>")
        .exits(1)
        .says("all were skipped");
    run("><skipped type='pytest.xfail'/><error message='failed on teardown'/>")
        .exits(1)
        .says("g: failed: a");
    run("><system-out>&#x1B;[0m &#0; \u{fffe}</system-out>").passes();
    run("><failure>&#27;[31mx &#60; y</failure>")
        .exits(1)
        .says("g: failed: a");
}

#[test]
fn what_is_read_from_a_report_has_limits() {
    let project = Project::with_steps("{ run = 'cp given r.xml', tests = 'r.xml' }");
    let long = "x".repeat(1 << 20);
    let case = format!("<testcase name='{long}'><failure>{long}</failure></testcase>");
    let outcome = project
        .write("given", report(&case))
        .run("gate --format json")
        .exits(1);
    assert!(outcome.all().len() < 50_000);

    run_reporting(&project, report(&"<a/>.".repeat(2_000_000)))
        .exits(1)
        .says("r.xml is no JUnit file: it has more than 4000000 elements");

    // A file of holes takes no room.
    let huge = std::fs::File::create(project.outside.join("huge")).unwrap();
    huge.set_len(300 << 20).unwrap();
    drop(huge);
    let step = "{ run = 'mv ../huge ../huge.xml', tests = '../huge.xml' }";
    project
        .config(&crate::support::gate_of(step))
        .run("gate")
        .exits(1)
        .says("huge.xml is larger than");
}

#[cfg(unix)]
mod real_runners {
    use super::*;

    /// Each runner has a test `good`, a test `bad` and one that it skips. `args` can leave all of
    /// them out.
    fn check(project: &Project, step: &str, selecting_none: &str, bad: &str, message: &str) {
        project.config(&crate::support::gate_of(step));
        let outcome = project
            .run("gate -q")
            .exits(1)
            .says(&format!("| {bad} failed"))
            .says(message);

        outcome
            .says("1 test passed, 1 failed")
            .says(&format!("g: failed: {bad}"));
        project
            .run(&format!("gate -q -- {selecting_none}"))
            .exits(1)
            .says(if step.contains("ctest") {
                "No tests were found"
            } else {
                "no test ran"
            });
    }

    #[test]
    #[ignore = "needs CMake, g++, GoogleTest and pytest"]
    fn ctest_googletest_and_pytest() {
        let project = Project::empty();
        let tests = "add_test(good true)\n\
                     add_test(bad sh -c \"echo wrong sum; exit 1\")\n\
                     add_test(off true)\n\
                     set_tests_properties(off PROPERTIES DISABLED 1)";
        project.write("CTestTestfile.cmake", tests);
        check(
            &project,
            "{ run = 'ctest --output-junit r.xml {{ args }}', tests = 'r.xml' }",
            "-R none",
            "bad",
            "wrong sum",
        );

        let tests = "#include <gtest/gtest.h>\n\
                     TEST(S, good) {}\n\
                     TEST(S, bad) { EXPECT_EQ(1, 2); }\n\
                     TEST(S, off) { GTEST_SKIP(); }";
        crate::support::finish(project.write("t.cpp", tests).tool("g++").args([
            "t.cpp",
            "-lgtest",
            "-lgtest_main",
        ]))
        .passes();

        let step = "{ run = './a.out --gtest_output=xml:r.xml {{ args }}', tests = 'r.xml' }";
        check(&project, step, "--gtest_filter=none", "S.bad", "| t.cpp:3");

        project.write(
            "test_a.py",
            "import pytest\n\
             def test_good(): pass\n\
             def test_bad(): assert 1 == 2\n\
             def test_off(): pytest.skip()\n",
        );

        let step = "{ run = 'pytest --junitxml r.xml {{ args }}', tests = 'r.xml' }";
        check(&project, step, "-k off", "test_a.test_bad", "assert 1 == 2");
    }

    #[test]
    #[ignore = "needs CMake"]
    fn ctest_with_its_own_retries_wherever_its_report_is() {
        for report in ["out/build/a/r.xml", "r.xml"] {
            let project = Project::with_steps(&format!(
                "{{ run = 'ctest -Q -j2 --test-dir out/build/a --repeat until-pass:2 \
                 --output-junit {{{{ root }}}}/{report}', tests = '{report}' }}"
            ));
            project.write(
                "out/build/a/CTestTestfile.cmake",
                "add_test(good true)\n\
                 add_test(racy sh -c \"test -e tried || { touch tried; echo too early; false; }\")",
            );

            project
                .run("run g --junit ../junit.xml")
                .passes()
                .says("1 test passed, 1 flaky\n  g: flaky: racy");
            assert!(project.read("../junit.xml").contains("too early"));

            project.run("run g").passes().never_says("flaky");
        }
    }

    #[test]
    #[ignore = "needs g++ and doctest"]
    fn a_warning_of_doctest_is_no_failure() {
        let project = Project::with_steps(
            "{ run = './a.out -r=junit -o=r.xml {{ args }} || true', tests = 'r.xml' }",
        );
        let tests = "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n\
                     #include <doctest/doctest.h>\n\
                     TEST_CASE(\"warns\") { WARN(1 == 2); WARN_EQ(1, 2); }\n\
                     TEST_CASE(\"bad\") { WARN(1 == 2); CHECK(3 == 4); }";
        crate::support::finish(project.write("t.cpp", tests).tool("g++").arg("t.cpp")).passes();

        project.run("run g -- -tc=warns").passes();
        project
            .run("run g")
            .exits(1)
            .says("1 test passed, 1 failed");
    }

    #[test]
    #[ignore = "needs cargo-nextest"]
    fn nextest_with_its_own_retries() {
        let project = Project::empty().env("CARGO_TARGET_DIR", "target");
        project.write(
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2021'\n[workspace]",
        );
        project.write(
            ".config/nextest.toml",
            "[profile.default]\nretries = 1\nfail-fast = false\njunit.path = 'r.xml'",
        );

        let flaky = "#[test] fn unsure() { assert!(std::fs::create_dir(\"tried\").is_err()) }";
        project.write(
            "src/lib.rs",
            format!(
                "#[test] fn good() {{}}\n#[test] fn bad() {{ panic!(\"wrong sum\") }}\n{flaky}"
            ),
        );

        let step = "{ run = 'cargo nextest run {{ args }}', tests = 'target/nextest/*/r.xml', \
                    env.RUST_BACKTRACE = '0' }";
        check(&project, step, "--no-tests=pass none", "a.bad", "wrong sum");
        project
            .remove("tried")
            .run("gate -q -- unsure")
            .passes()
            .says("g: flaky: a.unsure");
    }
}

#[test]
#[ignore = "needs CMake"]
fn ctest_fails_when_it_finds_no_test() {
    for (step, code) in [
        ("'ctest'", 1),
        // Without the variable, ctest does what those before 3.26 do with it.
        ("'CTEST_NO_TESTS_ACTION= ctest'", 1),
        ("'ctest --no-tests=ignore'", 0),
        ("{ run = 'ctest', env.CTEST_NO_TESTS_ACTION = 'ignore' }", 0),
        ("'ctest || true'", 0),
        ("'ctest -N'", 0),
    ] {
        let project = Project::with_steps(step);
        project
            .write("CTestTestfile.cmake", "")
            .run("gate")
            .exits(code);
    }
}

#[test]
fn a_gate_that_may_find_no_test_is_shown_as_skipped_without_one() {
    let outcome_of = |command: &str, cases: &str| {
        let project = Project::with_steps(&format!(
            "{{ run = '{command}', tests = 'r.xml', allow-no-tests = true }}"
        ));
        project.write("given", report(cases));
        project.run("gate --format json").outcomes().join("")
    };

    for (command, cases, expected) in [
        ("true", "", "g skipped"),
        ("cp given r.xml", "", "g skipped"),
        ("cp given r.xml; exit 5", "", "g skipped"),
        ("cp given r.xml", PASSES, "g passed"),
        ("cp given r.xml", B_FAILS, "g failed"),
        ("cp given r.xml; exit 5", PASSES, "g failed"),
        ("cp given r.xml; exit 2", "", "g failed"),
        ("exit 5", "", "g failed"),
    ] {
        assert_eq!(outcome_of(command, cases), expected, "{command} {cases}");
    }

    let without_tests = crate::support::gate_of("{ run = 'true', allow-no-tests = true }");
    crate::config::refused(&without_tests, "goes with `tests`");
}
