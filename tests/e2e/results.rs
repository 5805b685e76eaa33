//! Reusing results. A false skip is the worst fault there is, so each rule has a test.

use std::fs;
use std::path::PathBuf;

use gates_host::files;

use crate::support::{Dice, Project};

pub const BUILD: &str = "name = 'build'\n\
                     sources = ['src', '!src/*.md']\n\
                     outputs = ['out']\n\
                     steps = ['helper build out src/*.c']";

/// A project with one source file. `gate` is the config after the first `[[gate]]`.
pub fn built(gate: &str) -> Project {
    let project = Project::new(&format!("[[gate]]\n{gate}"));
    project
        .write(".gitignore", "out/\n*.log\ngen/\n")
        .write("src/a.c", "1");
    project
}

/// Runs the gates, and says what became of the last one: `cached: REASON`, or `ran: REASON`.
#[track_caller]
pub fn fate(project: &Project, flags: &str) -> String {
    let outcome = project.run(&format!("gate --format json {flags}")).passes();
    let last = outcome
        .events("gate-finished")
        .into_iter()
        .rfind(|gate| gate["outcome"] != "skipped")
        .unwrap();
    if last["outcome"] == "cached" {
        return format!("cached: {}", last["reason"].as_str().unwrap());
    }

    let reason = outcome.fields("gate-started", "reason").pop().unwrap();

    // Why it is cleaned comes last, or stands alone if that is also why it runs.
    let reason = reason.split("; from clean, since ").next().unwrap();
    format!("ran: {}", reason.trim_start_matches("from clean, since "))
}

const UNCHANGED: &str = "cached: nothing has changed";
pub const RESTORED: &str = "cached: restored from the local store";

#[test]
fn a_change_to_a_source_is_named_and_other_files_do_not_count() {
    let project = built(BUILD);
    assert_eq!(fate(&project, ""), "ran: it has not passed here before");

    project
        .write("src/notes.md", "")
        .write("src/x.log", "")
        .write_unread("other", "")
        .write("src/a.c", "1");
    assert_eq!(fate(&project, "-j 7"), UNCHANGED);

    project
        .run("plan")
        .passes()
        .says("build: skipped (nothing has changed)");

    project.settle().run("gate").passes();

    // The edit keeps the file's size and time.
    project
        .write_with_same_time("src/a.c", "2")
        .write("src/.hidden", "");

    project
        .run("plan")
        .passes()
        .says("build: runs (src/.hidden is new, src/a.c changed)");
    assert_eq!(
        fate(&project, ""),
        "ran: src/.hidden is new, src/a.c changed"
    );
    assert_eq!(fate(&project, "--force"), "ran: --force");

    project
        .config(&format!(
            "[[gate]]\n{}",
            BUILD.replace("'src',", "'src', 'lib/*.h',")
        ))
        .run("gate")
        .exits(1)
        .says("nothing matches `lib/*.h`");
}

/// A gate that runs `step`, with one input of each kind.
fn config_with_each_input(step: &str) -> String {
    format!(
        "[params]\n\
         used = {{ default = 'a' }}\n\
         other = {{ default = 'a' }}\n\
         [vars]\n\
         v = '{{{{ params.used }}}}'\n\
         [tools]\n\
         maker = {{ bin = '../bin/maker' }}\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = 'src'\n\
         key = '{{{{ env.EXTRA | default(0) }}}}'\n\
         steps = ['{step} {{{{ vars.v }}}} ${{NAMED:-}} {{{{ jobs }}}} {{{{ tmp }}}}']"
    )
}

#[test]
fn the_key_covers_steps_values_variables_and_tools() {
    let mut project = built("");
    project
        .config(&config_with_each_input("true"))
        .fake_tool("bin/maker", "1.0");
    fate(&project, "");
    assert_eq!(fate(&project, "-p other=b -j 9"), UNCHANGED);
    assert_eq!(fate(&project, "-p used=b"), "ran: params.used changed");
    assert_eq!(fate(&project, ""), RESTORED);

    for (name, reason) in [
        ("NAMED", "env.NAMED changed"),
        ("EXTRA", "env.EXTRA changed"),
        ("CXXFLAGS", "env.CXXFLAGS is new"),
    ] {
        project = project.env(name, "x");
        assert_eq!(fate(&project, ""), format!("ran: {reason}"));
    }

    project.fake_tool("bin/maker", "1.1");
    assert_eq!(fate(&project, ""), "ran: the version of maker changed");
    assert_eq!(
        fate(
            project.config(&format!("# a comment\n{}", config_with_each_input("true"))),
            ""
        ),
        UNCHANGED
    );
    assert_eq!(
        fate(project.config(&config_with_each_input("echo")), ""),
        "ran: the gate's steps and keys changed"
    );
}

#[test]
fn a_needed_gate_adds_its_outputs_or_its_key_or_the_whole_tree() {
    for (need, edits) in [
        (
            "sources = 'dep'\noutputs = 'gen'\nsteps = ['helper build gen dep/x']",
            [
                ("dep/y", UNCHANGED),
                ("dep/x", "ran: the outputs of dep changed"),
            ],
        ),
        (
            "sources = 'dep'\nsteps = ['true']",
            [
                ("other", UNCHANGED),
                ("dep/y", "ran: the inputs of dep changed"),
            ],
        ),
        (
            "steps = ['true']",
            [
                ("x.log", UNCHANGED),
                (
                    "other",
                    "ran: the whole tree (since dep has no `sources`) changed",
                ),
            ],
        ),
        (
            "steps = [{ pre-commit = true }]",
            [("other", UNCHANGED), ("dep/x", UNCHANGED)],
        ),
    ] {
        // Without `hermetic`, every file counts on Windows.
        let hermetic = if need.contains("sources") {
            "hermetic = true"
        } else {
            ""
        };
        let project = built(&format!(
            "name = 'dep'\n{need}\n{hermetic}\n[[gate]]\nhermetic = true\n{BUILD}"
        ));
        project
            .write("dep/x", "")
            .write(".pre-commit-config.yaml", "repos: []");
        fate(&project, "");

        for (file, expected) in edits {
            assert_eq!(fate(project.write(file, "new"), ""), expected, "{need}");
        }
    }
}

#[test]
fn ignored_files_count_when_tracked_or_named_and_so_do_outside_files_and_nested_repositories() {
    let project = built(&BUILD.replace("'src',", "'src', 'gen/**/*.h', '../sdk',"));
    project
        .write(".gitignore", "")
        .write("src/kept.log", "")
        .stage()
        .write(".gitignore", "out/\n*.log\ngen/\n*.h\n");
    let files = [
        "src/kept.log",
        "gen/deep/a.h",
        "../sdk/b.h",
        "src/sub/inner.h",
    ];

    for file in files {
        project.write(file, "");
    }

    git2::Repository::init(project.path("src/sub")).unwrap();
    fate(&project, "");

    for file in files {
        let fate = fate(project.write(file, "new"), "");
        assert!(
            fate.ends_with(&format!("{} changed", file.trim_start_matches(".."))),
            "{file}: {fate}"
        );
    }

    assert_eq!(
        fate(
            project
                .write("src/sub/.git/note", "")
                .write("src/untracked.log", ""),
            ""
        ),
        UNCHANGED
    );
}

#[cfg(unix)]
#[test]
fn what_a_link_leads_to_counts_and_links_and_modes_are_restored() {
    let project = built(&BUILD.replace(
        "src/*.c'",
        "src/*.c', 'chmod 751 out/listing', 'ln -s listing out/link', 'mkdir out/empty'",
    ));
    project.write("elsewhere/real.h", "");
    std::os::unix::fs::symlink("../elsewhere", project.path("src/linked")).unwrap();
    std::os::unix::fs::symlink("..", project.path("src/loop")).unwrap();
    fate(&project, "");

    assert_eq!(
        fate(project.write("elsewhere/real.h", "new"), ""),
        "ran: elsewhere/real.h changed"
    );

    fs::remove_dir_all(project.path("out")).unwrap();
    assert_eq!(fate(&project, ""), RESTORED);

    let listing = project.path("out/listing").metadata().unwrap();
    let mode = std::os::unix::fs::PermissionsExt::mode(&listing.permissions());
    assert!(
        project.path("out/link").is_symlink()
            && project.path("out/empty").is_dir()
            && mode & 0o700 == 0o700
    );
}

#[test]
fn a_pass_is_recorded_only_when_nothing_failed_and_nothing_changed_meanwhile() {
    for step in [
        "{ run = 'false', allow-failure = true }",
        "'echo x >> src/a.c'",
        "'echo -n 2 > src/a.c; sleep 30ms; echo -n 1 > src/a.c'",
        "'rm -r out'",
    ] {
        let project = built(&BUILD.replace("src/*.c'", &format!("src/*.c', {step}")));
        fate(project.settle(), "");
        assert!(
            fate(project.write("src/a.c", "1"), "").starts_with("ran"),
            "{step}"
        );
    }
}

#[test]
fn a_killed_or_failed_run_takes_the_earlier_pass_away() {
    let project =
        built("name = 'g'\nsources = 'src'\nsteps = ['test ! -e stop || helper hold step']");
    fate(&project, "");
    let mut running = project.write("stop", "").start("gate --force");
    let _step = project.held("step");
    running.child.kill().unwrap();
    fs::remove_file(project.path("stop")).unwrap();
    assert_eq!(fate(&project, ""), "ran: its last run did not pass");
}

#[test]
fn a_gate_without_outputs_that_others_build_on_never_comes_from_a_store() {
    let project = built(
        "name = 'build'\n\
         sources = 'src'\n\
         steps = ['helper build out src/*.c']\n\
         [[gate]]\n\
         name = 'use'\n\
         steps = ['cat out/0.o']",
    );

    assert_eq!(
        ["1", "2", "1"].map(|content| project.write("src/a.c", content).output()),
        ["1", "2", "1"]
    );
}

#[test]
fn a_restore_brings_captures_and_fresh_times_and_removes_what_is_stale() {
    let project = built(&format!(
        "{}\n[cleanup]\nsteps = ['echo {{{{ captured.id }}}}']",
        BUILD.replace(
            "src/*.c'",
            "src/*.c', { run = 'cat src/a.c', capture = 'id' }"
        )
    ));

    project.run("gate").passes();
    project
        .write("src/a.c", "2")
        .write("src/b.c", "")
        .run("gate")
        .passes();

    let before = project.modified("out/0.o");

    project.write("src/a.c", "1");
    fs::remove_file(project.path("src/b.c")).unwrap();
    assert_eq!(
        project
            .settle()
            .run("gate --format json")
            .passes()
            .says("restored")
            .step_output(),
        "1\n"
    );
    assert!(
        project.read("out/0.o") == "1"
            && !project.has("out/1.o")
            && project.modified("out/0.o") > before
    );
    assert_eq!(project.output(), "1\n");
}

#[test]
fn a_restore_never_replaces_the_users_work() {
    for (file, tracked, reason) in [
        ("out/0.o", false, "out/0.o is not as the last run left it"),
        ("out/mine", false, "out/mine is not as"),
        ("", true, "git tracks out/0.o"),
    ] {
        let project = built(&format!("hermetic = true\n{BUILD}"));
        fate(&project, "");
        fate(project.write("src/a.c", "2"), "");
        if tracked {
            project.write(".gitignore", "").stage()
        } else {
            project.write(file, "mine")
        };

        let fate = fate(project.write("src/a.c", "1"), "");
        assert!(fate.starts_with("ran") && fate.contains(reason), "{fate}");
    }

    built(&BUILD.replace("['out']", "['../out']"))
        .run("gate")
        .exits(1)
        .says("not inside the project");
}

#[test]
fn outputs_that_embed_the_root_or_a_secret_stay_where_they_are() {
    for (text, expected) in [
        ("plain", RESTORED),
        ("{{ root }}", "ran: it has not passed here before"),
        ("$TOKEN", "ran: it has not passed here before"),
    ] {
        let gate = format!(
            "secrets = ['TOKEN']\n{}",
            BUILD.replace("src/*.c'", &format!("src/*.c', 'echo {text} > out/note'"))
        );
        let first = built(&gate).env("TOKEN", "s3cr3t");
        fate(&first, "");

        assert_eq!(
            fate(
                &built(&gate)
                    .env("TOKEN", "s3cr3t")
                    .env("GATES_HOME", &first.home),
                ""
            ),
            expected,
            "{text}"
        );

        fs::remove_dir_all(first.path("out")).unwrap();
        assert_eq!(fate(&first, "") == RESTORED, text != "$TOKEN");
    }
}

#[test]
fn the_root_is_found_inside_an_archive_among_the_outputs() {
    for (text, is_restored) in [("plain", true), ("{{ root }}", false)] {
        let gate = format!(
            "[[gate]]\nname = 'g'\nsources = 'a'\noutputs = 'a.tar.gz*'\nsteps = [\
             'mkdir {{{{ tmp }}}}/in; echo {text} {text} > {{{{ tmp }}}}/in/note', \
             {{ archive = {{ from = '{{{{ tmp }}}}/in', to = 'a.tar.gz' }} }}]"
        );
        let first = Project::new(&gate);
        let second = Project::new(&gate).env("GATES_HOME", &first.home);
        first.write("a", "").settle().run("gate").passes();

        let outcome = second.write("a", "").run("gate --format json").passes();
        assert_eq!(outcome.outcomes() == ["g cached"], is_restored, "{text}");
    }
}

/// Each output of the next test's gates, with its content.
fn outputs(project: &Project) -> Vec<(PathBuf, Vec<u8>)> {
    let mut outputs = Vec::new();
    for folder in ["out/deps", "out/main"] {
        for entry in files::list(&project.path(folder)).unwrap() {
            outputs.push((entry.path(), fs::read(entry.path()).unwrap()));
        }
    }

    outputs
}

fn random_source(dice: &mut Dice) -> String {
    format!("{}/{}", dice.pick(&["src", "dep"]), dice.pick(&["a", "b"]))
}

/// Kills a forced run when its last gate has written only a part of its outputs.
fn kill_a_run(project: &Project, mode: &str) {
    project.write("out/stop", "");
    let mut running = project.start(&format!("gate --force -p mode={mode}"));
    let step = project.held("step");

    running.child.kill().unwrap();
    step.assert_ends();
    fs::remove_file(project.path("out/stop")).unwrap();
}

#[test]
fn after_any_sequence_of_changes_the_outputs_are_those_of_a_forced_run() {
    let config = "
[params]
mode = { default = 'a' }
[[gate]]
name = 'deps'
sources = ['dep']
outputs = ['out/deps']
steps = ['helper build out/deps dep/*']
[[gate]]
name = 'build'
sources = ['src/**']
outputs = ['out/main']
steps = ['helper build out/main src/* out/deps/* {{ params.mode }}', 'test ! -e out/stop || helper hold step', 'echo whole > out/main/done']";

    let project = Project::new(config);
    project
        .write(".gitignore", "out/\n")
        .write("src/keep", "")
        .write("dep/keep", "")
        .commit();
    let repo = git2::Repository::open(&project.root).unwrap();

    let mut dice = Dice(7);
    let mut mode = "a";
    let mut commits = Vec::new();
    let mut reused = 0;
    let rounds = if cfg!(windows) { 20 } else { 120 };

    for round in 0..rounds {
        let one = random_source(&mut dice);
        let other = random_source(&mut dice);

        // A change to a file that does not exist does nothing.
        match dice.below(9) {
            0 | 1 => _ = project.write(&one, dice.pick(&["1", "2"])),
            2 => _ = fs::rename(project.path(&one), project.path(&other)),
            3 => _ = fs::remove_file(project.path(&one)),
            4 => {
                _ = fs::File::open(project.path(&one))
                    .and_then(|file| files::set_mode(&file, dice.pick(&[0o644, 0o755])))
            }
            5 => mode = dice.pick(&["a", "b"]),
            6 => {
                commits.push(project.commit());
                let target = repo
                    .revparse_single(&commits[dice.below(commits.len())])
                    .unwrap();
                repo.reset(&target, git2::ResetType::Hard, None).unwrap();
            }
            7 => _ = fs::remove_dir_all(project.path(dice.pick(&["out/deps", "out/main"]))),
            _ => kill_a_run(&project, dice.pick(&["a", "b"])),
        }

        reused += usize::from(fate(&project, &format!("-p mode={mode}")).starts_with("cached"));
        let found = outputs(&project);
        project
            .run(&format!("gate --force -p mode={mode}"))
            .passes();
        assert!(found == outputs(&project), "round {round}");
    }

    assert!(reused > 5, "only {reused} results were reused");
}

#[test]
fn a_pass_on_what_a_left_out_gate_left_behind_is_not_kept() {
    for flags in ["test --only", "--skip build"] {
        let project = built(
            "name = 'build'\n\
             sources = 'src'\n\
             steps = ['cat src/a.c > a.log']\n\
             [[gate]]\n\
             name = 'test'\n\
             sources = '.config'\n\
             steps = [{ run = 'cat a.log', capture = 'n' }, 'test {{ captured.n }} = 1']",
        );

        project.run("gate").passes();
        assert_eq!(fate(&project, flags), UNCHANGED);

        project.write("src/a.c", "2");
        assert!(fate(&project, flags).ends_with("build is left out, and has no `outputs`"));

        project.run("gate").exits(1);
    }
}

#[test]
fn dir_moves_neither_sources_nor_outputs_and_a_param_of_setup_counts() {
    let project = built(
        "name = 'build'\n\
         dir = 'src'\n\
         sources = 'src/a.c'\n\
         outputs = 'src/a.log'\n\
         steps = ['cp a.c a.log']\n\
         [params]\n\
         n = { default = 1 }\n\
         [setup]\n\
         steps = ['echo {{ params.n }}']",
    );

    project.run("gate").passes();
    fs::remove_file(project.path("src/a.log")).unwrap();
    assert_eq!(fate(&project, ""), RESTORED);
    assert_eq!(
        fate(&project, "-p n=2"),
        "ran: the inputs of [setup] changed"
    );
}

#[test]
fn each_variable_that_points_at_a_toolkit_counts_in_the_key() {
    let config = "[[gate]]\nname = 'build'\nsources = ['a.c']\nsteps = ['helper mark build']";

    for variable in gates_host::compilers::TOOLKIT_VARIABLES {
        let project = Project::new(config).env(variable, "one");
        project.write("a.c", "").run("gate").passes();

        let project = project.env(variable, "other");
        project.run("gate").passes();
        assert_eq!(project.marks(), ["build", "build"], "{variable}");
    }
}

#[test]
#[cfg(windows)]
fn on_windows_every_file_counts_unless_the_gate_is_hermetic() {
    for (key, expected) in [("", "ran: other is new"), ("hermetic = true", UNCHANGED)] {
        let project = built(&format!("{key}\n{BUILD}"));
        fate(&project, "");
        assert_eq!(fate(project.write("other", ""), ""), expected);
    }
}
