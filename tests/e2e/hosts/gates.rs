//! Where gates run, and what comes back from there.

use std::process::Stdio;

use super::{BOX, gate_on_box, logins, with_box};
use crate::stored::sample;
use crate::support::system::signal;
use crate::support::{Running, finish};

const BUILD_TEST_PACK: &str = r#"
[[gate]]
name = "build"
sources = ["src"]
outputs = ["build/program"]
steps = ["mkdir -p build", "helper copy src build/program + mark build on=${GATES_HOST:-here}"]

[[gate]]
name = "test"
host = "box"
artifacts = ["build/report"]
steps = [
  "helper require good build/program + copy build/program build/report + mark test",
  { run = "helper say {{ root }}/build/report", capture = "report" },
]

[[gate]]
name = "pack"
steps = ["mkdir -p dist", "helper require good build/program + copy {{ captured.report }} dist/report"]
"#;

#[test]
fn a_host_gets_the_included_files() {
    let project = with_box("include = ['gates.toml']");
    project
        .write("gates.toml", BUILD_TEST_PACK)
        .write("src", "good 1");

    project.run("gate test").passes();
    assert_eq!(project.marks(), ["build on=box", "test"]);
}

#[test]
fn a_gate_takes_its_needs_along_and_its_artifacts_and_captures_come_back() {
    let project = with_box(BUILD_TEST_PACK);
    project.write("src", "good 1");
    project.run("plan").passes().says("test: runs (on box)");

    project.run("gate").passes().never_says("warning");
    assert_eq!(
        project.take_marks(),
        ["build on=box", "test", "build on=here"]
    );
    assert_eq!(project.read("dist/report"), "good 1");
    assert_eq!(logins(&project), 1);

    project.run("gate").passes().never_says("warning");
    assert_eq!(project.take_marks(), ["test"]);

    // The build here is cleaned after the report has come back into its folder.
    project.write("src", "good 2").run("gate").passes();
    assert_eq!(project.read("dist/report"), "good 2");

    project.take_marks();
    project.run("gate --host local").passes();
    assert_eq!(project.take_marks(), ["test"]);
    assert_eq!(logins(&project), 3);
}

#[test]
fn a_failure_there_is_reported_as_one_here_with_the_hosts_name() {
    let project = with_box(&format!(
        "{}cleanup = ['helper mark cleaned']\n[[gate]]\nname = 'later'\nsteps = ['helper mark later']",
        gate_on_box("'helper warn {{ root }}/a.c:3: error: no + exit 5'")
    ));
    let place = format!("{}/a.c:3: error: no", project.root.display());

    let failed = project.run("gate --junit ../junit.xml").exits(1);
    failed
        .says("g on box")
        .says(&place)
        .never_says("Welcome to the box\n$");
    assert_eq!(project.marks(), ["cleaned"]);

    project.run("logs g").passes().says(&place);
    project.run("timings").passes().says("g on box");
    let junit = project.read("../junit.xml");
    assert!(
        junit.contains("g on box") && junit.contains("<failure"),
        "{junit}"
    );
}

#[test]
fn the_users_own_file_wins_and_an_undefined_host_means_here() {
    let project = with_box("");
    project.config(&gate_on_box("'helper env GATES_HOST'"));
    assert_eq!(project.output(), "GATES_HOST=(unset)\n");
    project
        .run("doctor")
        .passes()
        .says("it is not defined, so its gates run here");
    project
        .run("gate --host box")
        .exits(2)
        .says("add [hosts.box]");

    let own = "../user/config/gates/hosts.toml";
    project.write(own, "\u{feff}[hosts.box]\r\nssh = 'box'\r\n");
    assert_eq!(project.output(), "GATES_HOST=box\n");

    project.write(own, "[hosts.box]\nssh = '-oProxyCommand=x'\n");
    project.run("gate").exits(2).says("hosts.toml:2");
    project.write(own, "[hosts.box]\nslurm = ['--output=log']\n");
    project.run("gate").exits(2).says("`slurm` has --output");

    project.config(&format!(
        "{BOX}{}",
        gate_on_box("'helper mark $GATES_HOST.'")
    ));
    project
        .write(own, "[hosts.box]\n")
        .run("gate")
        .exits(1)
        .says("GATES_HOST");
    assert_eq!(logins(&project), 1);
}

#[test]
fn a_host_that_cannot_be_reached_is_exit_3_before_any_gate() {
    let project = with_box(BUILD_TEST_PACK);
    let refusal = "#!/bin/sh\necho 'box: Permission denied (publickey).' >&2\nexit 255\n";
    project.write_executable("../bin/ssh", refusal);

    let outcome = project.run("gate").exits(3);
    outcome
        .says("Permission denied (publickey)")
        .says("--host local");
    assert_eq!(project.marks(), [""; 0]);
    project
        .run("doctor")
        .exits(3)
        .says("make `ssh box sh -c true` work");

    // An exit code of 0 is no verdict either.
    project.write_executable("../bin/ssh", "#!/bin/sh\n");
    project.run("gate").exits(3);
}

#[test]
fn only_the_gates_own_secrets_go_there_and_they_are_masked() {
    let project = with_box(&format!(
        "[[gate]]\nname = 'other'\nhost = 'local'\nsecrets = ['OTHER']\n{}secrets = ['OWN']",
        gate_on_box("'helper env OWN OTHER PLAIN + mark $OWN'")
    ));
    let project = project
        .env("OWN", "the-own-secret")
        .env("OTHER", "the-other-secret")
        .env("PLAIN", "of the laptop");

    assert_eq!(project.output(), "OWN=***\nOTHER=(unset)\nPLAIN=(unset)\n");
    assert_eq!(project.marks(), ["the-own-secret"]);
    let search = [
        "-r",
        "-e",
        "the-own-secret",
        "-e",
        "the-other-secret",
        "../box",
        "../state",
    ];
    finish(project.tool("grep").args(search)).exits(1);

    let leak = gate_on_box("'mkdir dist', 'helper append $OWN dist/key'");
    project.config(&format!(
        "{BOX}{leak}secrets = ['OWN']\nartifacts = ['dist/*']"
    ));
    project.run("gate").exits(1).says("secret");
    assert!(!project.has("dist/key"));
}

#[test]
fn a_task_runs_there_and_says_that_its_edits_stay_there() {
    let task =
        "[[task]]\nname = 'format'\nsteps = ['helper append edit src', 'helper args {{ args }}']";
    let project = with_box(task);
    project.write("src", "mine");

    let outcome = project.run("run format --host box -- 'a b' '$c'").passes();
    outcome
        .says(r#"["a b", "$c"]"#)
        .says("steps have changed src, and only artifacts come back");
    assert_eq!(project.read("src"), "mine");
    project
        .run("exec --host box helper show src")
        .passes()
        .never_says("edit");
}

#[test]
fn exec_passes_input_output_and_the_exit_code_in_the_gates_checkout() {
    let project = with_box(BUILD_TEST_PACK);
    project.write("src", "good").run("gate test").passes();
    assert!(!project.has("build/program"));

    let mut exec =
        project.command("exec --gate test -- helper upper + show build/program + exit 7");
    let running = Running::with_input(&mut exec, "typed ");

    assert_eq!(running.finish().exits(7).stdout, "TYPED good");
}

#[test]
fn watching_logs_in_once_and_an_artifact_starts_no_run() {
    let steps = "'helper copy src report + mark $(helper show src)'";
    let project = with_box(&format!("{}artifacts = ['report']", gate_on_box(steps)));
    project.write("src", "1");

    let mut watching = Running::start(project.command("gate --watch").stdout(Stdio::null()));
    for next in ["2", "3"] {
        watching.wait_for_notice("watching for changes");
        project.write("src", next);
    }
    watching.wait_for_notice("watching for changes");
    watching.child.kill().unwrap();
    watching.finish();

    assert_eq!(project.marks(), ["1", "2", "3"]);
    assert_eq!(
        (project.read("report"), logins(&project)),
        ("3".to_owned(), 1)
    );
}

#[test]
fn the_time_limit_and_the_refusal_of_a_terminal_hold_there() {
    let project = with_box(&format!(
        "{}timeout = '1s'",
        gate_on_box("'helper hold step'")
    ));
    project.run("gate").exits(1).says("timed out");

    let asking = gate_on_box("{ run = 'helper ask name', interactive = true }");
    project.config(&format!("{BOX}{asking}"));
    project.run("gate").exits(2).says("--host local");
}

#[test]
fn a_stored_note_of_a_lost_run_leads_cleanup_to_its_host() {
    let project = with_box("");
    let checkout = gates_host::store::key_of(&project.root);
    let note = format!("../state/checkouts/{checkout}/lost-runs/0");
    project.write(&note, sample("3/lost-run"));

    project
        .run("cleanup")
        .passes()
        .says("no cleanup is pending on gpubox any more");
    assert_eq!((logins(&project), project.has(&note)), (1, false));
}

#[test]
fn a_gate_that_its_host_skips_holds_up_nothing() {
    let later = "[[gate]]\nname = 'pack'\nsteps = ['helper mark pack']";
    let config = format!(
        "{}when = 'env.NOT_THERE is defined'\n{later}",
        gate_on_box("'helper mark g'")
    );
    let project = with_box(&config).env("NOT_THERE", "only here");

    project.run("gate").passes().says("skipped");
    assert_eq!(project.marks(), ["pack"]);
}

#[test]
fn a_need_that_is_skipped_here_can_fail_there() {
    let build = "[[gate]]\nname = 'build'\nwhen = 'env.GATES_HOST is defined'\nsteps = ['false']\n";
    let project = with_box(&format!(
        "{build}{}[[gate]]\nname = 'pack'",
        gate_on_box("")
    ));
    project.run("gate").exits(1).says("build on box failed");
}

#[test]
fn a_secret_that_a_later_gate_puts_into_an_artifact_fails_the_run() {
    let first = gate_on_box("'mkdir -p dist', 'helper append clean dist/a'");
    let project = with_box(&format!(
        "{first}artifacts = ['dist/a']\n[[gate]]\nname = 'leak'\nhost = 'box'\n\
         secrets = ['OWN']\nsteps = ['helper append $OWN dist/a']"
    ));
    let project = project.env("OWN", "the-own-secret");

    project.run("gate").exits(1).says("holds a secret");
    assert!(!project.has("dist/a"));
}

#[test]
fn no_gate_passes_on_what_its_need_has_left_before_that_moved_elsewhere() {
    for (build, user) in [("box", "local"), ("local", "box")] {
        let project = with_box(&format!(
            "[[gate]]\nname = 'build'\nhost = '{build}'\n\
             steps = ['mkdir -p build', 'helper copy src build/program']\n\
             [[gate]]\nname = 'use'\nhost = '{user}'\nsteps = ['helper require good build/program']"
        ));
        project
            .write("src", "good")
            .run(&format!("gate --host {user}"))
            .passes();
        project
            .write("src", "bad")
            .run("gate")
            .exits(1)
            .says("No such file");
    }
}

#[test]
fn a_gate_with_secrets_is_not_needed_in_two_places_unawares() {
    let build = "[[gate]]\nname = 'build'\nsecrets = ['KEY']\n";
    let project = with_box(&format!(
        "{build}{}[[gate]]\nname = 'pack'",
        gate_on_box("")
    ));
    project
        .env("KEY", "k")
        .run("gate")
        .exits(2)
        .says("in its `artifacts`");
}

#[test]
fn the_cleanup_between_two_visits_spares_the_build_but_not_what_setup_has_made() {
    let project = with_box(
        "setup.steps = ['helper append key netrc']\ncleanup.steps = ['rm -rf netrc build']\n\
         [[gate]]\nname = 'build'\nhost = 'box'\nsteps = ['mkdir build', 'touch build/a']\n\
         [[gate]]\nname = 'between'\nhost = 'local'\nsteps = ['helper hold between']\n\
         [[gate]]\nname = 'test'\nhost = 'box'\nsteps = ['test -e build/a', 'test -e netrc']",
    );
    let find = |name: &str| {
        finish(project.tool("find").args(["../box", "-name", name]))
            .passes()
            .stdout
    };

    let running = project.start("gate");
    let held = project.held("between");
    assert_eq!(find("netrc"), "");
    held.release();

    running.finish().passes();
    assert_eq!(find("build") + &find("netrc"), "");
}

#[test]
fn a_worker_that_falls_silent_is_a_lost_host() {
    let steps = gate_on_box("\"sh -c 'echo $PPID > $0' {{ params.file }}\", 'helper hold step'");
    let project = with_box(&format!("params.file = {{}}\n{steps}")).env("GATES_LINK_TIMEOUT", "5s");
    let file = project.outside.join("worker");
    let running = project.start(&format!("gate -p file={}", file.display()));
    let held = project.held("step");

    let worker = project.read("../worker").trim().parse().unwrap();
    signal(worker, libc::SIGSTOP);
    running
        .finish()
        .exits(3)
        .says("nothing has come from it for 5 s");

    signal(worker, libc::SIGCONT);
    held.assert_ends();
}

#[test]
fn with_a_home_nothing_is_put_into_the_usual_one() {
    let project = with_box(&format!(
        "hosts.box.home = '~/scratch'\n{}",
        gate_on_box("")
    ));
    project.run("gate").passes();
    assert!(project.has("../box/scratch/snapshots") && !project.has("../box/.cache"));
}

#[test]
fn a_secret_within_a_capture_is_masked_there_too() {
    let project = with_box(&format!(
        "[[gate]]\nname = 'login'\nhost = 'local'\nsecrets = ['KEY']\n\
         steps = [{{ run = 'echo Bearer $KEY', capture = 'auth' }}]\n{}",
        gate_on_box("'helper say {{ captured.auth }} + env KEY'")
    ));
    let outcome = project.env("KEY", "the-own-secret").run("gate").passes();
    outcome.says("KEY=(unset)").never_says("the-own-secret");
}

#[test]
fn a_gate_here_is_skipped_until_the_artifacts_from_there_change() {
    let project = with_box(&format!(
        "{}artifacts = ['dist/*']\n[[gate]]\nname = 'use'\nsources = ['.gitignore']\n\
         steps = ['helper mark use + show dist/a']",
        gate_on_box("'mkdir -p dist', 'helper copy src dist/$(cat src)'")
    ));
    project.write("src", "a");
    for _ in 0..2 {
        project.run("gate").passes();
        assert_eq!(project.marks(), ["use"]);
    }

    // The earlier artifact is not made any more.
    project
        .write("src", "b")
        .run("gate")
        .exits(1)
        .says("dist/a");
    assert!(project.has("dist/b") && !project.has("dist/a"));
}

#[test]
fn built_artifacts_serve_a_gate_in_another_place_run_after_run() {
    for (maker, user) in [("box", "local"), ("local", "box")] {
        let project = with_box(&format!(
            "[[gate]]\nname = 'build'\nhost = '{maker}'\nartifacts = ['build/a.*']\n\
             steps = ['mkdir -p build', 'cc -c a.c -o build/a.o', 'ar rc build/a.a build/a.o']\n\
             [[gate]]\nname = 'use'\nhost = '{user}'\n\
             steps = ['cc build/a.o build/a.a -o build/program', 'build/program']"
        ));
        for code in [0, 0, 1] {
            project.write("a.c", format!("int main(void) {{ return {code}; }}"));
            project
                .run("gate")
                .exits(code)
                .never_says("no gate")
                .never_says("by a gate");
        }
    }
}

#[test]
fn a_stored_list_of_artifacts_names_those_that_are_outdated() {
    let project = with_box(&gate_on_box(""));
    let checkout = gates_host::store::key_of(&project.root);
    let list = format!(
        "../state/checkouts/{checkout}/arrived-{}",
        gates_host::hash::short(b"g")
    );
    project
        .write(&list, sample("3/arrived"))
        .write("dist/a", "a");

    project.run("gate").passes().says("dist/a");
    assert!(!project.has("dist/a"));
}

#[test]
#[ignore = "needs make"]
fn a_build_that_the_cleanup_has_spared_is_continued() {
    let project = with_box(
        "cleanup.steps = ['true']\n\
         [[gate]]\nname = 'build'\nhost = 'box'\nsteps = ['mkdir -p build', 'make']\n\
         [[gate]]\nname = 'between'\nhost = 'local'\n\
         [[gate]]\nname = 'test'\nhost = 'box'\nsteps = ['test -e build/a.o']",
    );
    let makefile =
        "all: build/a.o build/b.o\nbuild/%.o: %.c\n\tcc -MMD -c $< -o $@\n-include build/*.d\n";
    project
        .write("Makefile", makefile)
        .write("a.c", "")
        .write("b.c", "")
        .commit();
    project.run("gate").passes().says("-c b.c");

    project.write("a.c", "int a;");
    project
        .run("gate")
        .passes()
        .says("-c a.c")
        .never_says("-c b.c");
}
