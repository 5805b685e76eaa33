//! No cache or remembered pass gives a false pass. `helper remake` stands in for make, and
//! `builds.rs` has the real tools.

use crate::cleaning::trash;
use crate::pre_commit::{stock, with_hooks};
use crate::snapshots::push_new;
use crate::support::{Project, REMEMBERED, finish, gate_of};

const REMAKE: &str = "'helper remake out/app a.c a.h'";
const RESTORED: &str = "restored from the local store";

/// A project with the sources `a.c` and `a.h`, in which git ignores `out/` and `*.local`.
fn project_of(config: &str) -> Project {
    let project = Project::new(config);
    project
        .write(".gitignore", "out/\n*.local\n")
        .write("a.c", "good ")
        .write("a.h", "header");
    project
}

/// A project whose gate `build` has its result stored. `more` continues that gate's table.
fn stored_build(more: &str) -> Project {
    project_of(&format!(
        "[hooks]\n[[gate]]\nname = 'build'\nsources = ['a.*']\noutputs = ['out/app']\n{more}"
    ))
}

#[test]
fn an_edit_with_an_old_time_is_built() {
    let project = project_of(&gate_of(REMAKE));
    project.run("gate").passes();
    project
        .write_with_old_time("a.c", "other ")
        .run("gate -v")
        .passes()
        .says("from clean, since a.c changed");
    assert_eq!(project.read("out/app"), "other header");

    project.take_marks();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
fn an_edit_during_a_build_is_built_next_time() {
    let project = project_of(&gate_of(&format!(
        "{REMAKE}, 'test -e ../go || helper hold step', 'touch out/app'"
    )));
    let running = project.start("gate");
    let step = project.held("step");
    project
        .settle()
        .write("a.c", "other ")
        .write("../go", "")
        .settle();

    step.release();
    running.finish().passes();
    project.run("gate").passes();
    assert_eq!(project.read("out/app"), "other header");
}

#[test]
fn a_header_or_a_value_that_the_build_does_not_follow_is_built() {
    let project = project_of(&format!(
        "params.flags.default = ''\nenv.FLAGS = '{{{{ params.flags }}}}'\n{}",
        gate_of(REMAKE)
    ));

    project.run("gate").passes();
    project.write("a.h", "new").run("gate").passes();
    assert_eq!(project.read("out/app"), "good new");

    project.run("gate -p flags=fast:").passes();
    assert_eq!(project.read("out/app"), "fast:good new");
}

#[test]
fn what_a_killed_run_left_is_made_again() {
    let steps =
        "'helper remake out/a.o a.c', 'test -e ../go || helper append cut out/a.o + hold step'";
    let project = project_of(&gate_of(steps));
    let mut running = project.start("gate");
    let _step = project.held("step");
    running.child.kill().unwrap();

    project.write("../go", "").run("gate").passes();
    assert_eq!(project.read("out/a.o"), "good ");
}

#[test]
fn an_output_that_was_edited_by_hand_is_made_again_and_the_edit_is_in_the_trash() {
    let project = stored_build(&format!("steps = [{REMAKE}]"));
    let commit = project.commit();
    project.run("gate --only build").passes();

    gates_host::files::remove(&project.home.join("results")).unwrap();
    project
        .settle()
        .write("out/app", "mine")
        .run("gate")
        .passes()
        .says("cleaning has moved out/app");
    assert_eq!(project.read("out/app"), "good header");
    assert_eq!(trash(&project), ["out/app: mine"]);

    project.run("gate").passes().says("nothing has changed");
    push_new(&project, &commit).passes().says(REMEMBERED);
}

#[test]
fn a_file_that_is_no_longer_generated_fails_the_gate_and_the_push() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'helper remake out/gen.h a.c', 'helper require good out/gen.h'")
    ));

    project.run("gate").passes();
    let commit = project
        .config(&format!(
            "[hooks]\n{}",
            gate_of("'helper require good out/gen.h'")
        ))
        .commit();

    project.run("gate").exits(1);
    push_new(&project, &commit).exits(1);
}

#[test]
fn a_file_read_beside_the_sources_joins_the_key_and_is_named_once() {
    let gate = "[[gate]]\n\
                name = 'g'\n\
                sources = ['a.c', '!*.md']\n\
                steps = ['helper build {{ tmp }}/x data notes.md']";
    let project = project_of(gate);

    project
        .write("data", "1")
        .write("notes.md", "")
        .run("gate")
        .passes()
        .says("g also reads data,");

    project
        .write("notes.md", "new")
        .write_unread("a.h", "new")
        .run("gate")
        .passes()
        .says("nothing has changed");

    project
        .write("data", "2")
        .run("gate -v")
        .passes()
        .says("(data changed")
        .never_says("also reads");

    project
        .write("data", "1")
        .run("gate")
        .passes()
        .says(RESTORED);
}

#[test]
fn a_pass_that_read_an_ignored_file_does_not_stand_for_a_push() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'helper require good my.local'")
    ));
    let commit = project.write("my.local", "good").commit();

    project.run("gate").passes();
    push_new(&project, &commit)
        .exits(1)
        .says("the gates must run, since")
        .says("g read my.local");
}

#[test]
fn the_program_that_a_step_really_runs_is_in_the_key_and_in_a_pass() {
    let project = project_of(
        "[hooks]\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         path = '{{ env.KIT }}'\n\
         steps = ['maker']",
    );

    let maker = project.fake_tool("kit/maker", "");
    let project = project.env("KIT", maker.with_file_name(""));
    let commit = project.commit();
    project.run("gate").passes();
    push_new(&project, &commit).passes().says(REMEMBERED);

    finish(
        project
            .tool("helper")
            .args(["append", "upgraded"])
            .arg(&maker),
    )
    .passes();

    project
        .run("plan")
        .passes()
        .says("the program maker changed");

    push_new(&project, &commit)
        .passes()
        .never_says(REMEMBERED)
        .says("$ maker");
}

#[test]
fn a_file_that_setup_reads_counts_for_the_gates() {
    let project = project_of(
        "[setup]\n\
         steps = ['helper build out a.h']\n\
         [[gate]]\n\
         name = 'g'\n\
         hermetic = true\n\
         sources = ['a.c']\n\
         steps = ['true']",
    );

    project.run("gate").passes();
    project
        .write_unread("other", "")
        .run("gate")
        .passes()
        .says("nothing has changed");

    project
        .write("a.h", "new")
        .run("gate -v")
        .passes()
        .says("the inputs of [setup] changed");
}

#[test]
fn a_tracked_file_among_some_gates_outputs_is_part_of_the_whole_tree() {
    let maker = "[[gate]]\nname = 'maker'\ndefault = false\noutputs = ['gen']";
    let project = project_of(&format!(
        "{maker}\n\
         [[gate]]\n\
         name = 'first'\n\
         steps = ['true']\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']"
    ));

    project
        .write("gen/kept.h", "1")
        .stage()
        .run("gate")
        .passes();

    project
        .write("gen/kept.h", "2")
        .run("gate")
        .passes()
        .never_says("cached");
}

#[test]
fn hooks_that_checked_less_do_not_stand_for_a_full_run() {
    let project = with_hooks(&stock("{id: check-json}"));
    project
        .config("[[gate]]\nname = 'g'\nsources = ['.config']\nsteps = [{ pre-commit = true }]")
        .write("a.json", "{broken")
        .commit();
    finish(project.command("gate").env("SKIP", "check-json")).passes();

    project.run("gate").exits(1);
    project.run("gate --since HEAD").passes();
    project.run("gate").exits(1);
}

#[test]
fn a_link_that_a_commit_has_destroyed_is_still_checked_by_the_push() {
    let project = with_hooks(&stock("{id: destroyed-symlinks}"));
    project.config(&format!("[hooks]\n{}", gate_of("{ pre-commit = true }")));
    let commit = project
        .write("real", "")
        .write("was-a-link", "real")
        .commit();

    project.run("gate").passes();
    push_new(&project, &commit).passes().never_says(REMEMBERED);
}

#[test]
fn an_empty_only_runs_every_hook() {
    let project = with_hooks(&stock("{id: check-json}"));
    project.write("a.json", "{").stage();
    project
        .config(&gate_of("{ pre-commit = { only = '{{ [] }}' } }"))
        .run("gate")
        .exits(1)
        .says("check-json");
}

#[test]
fn a_failure_takes_the_pass_from_every_checkout_the_store_and_a_push() {
    let config = format!("steps = [{REMAKE}, 'helper require up $SERVER']");
    let first = stored_build(&config);
    let server = first.write("../server", "up").outside.join("server");
    let home = first.home.clone();
    let first = first.env("SERVER", &server);
    let second = stored_build(&config)
        .env("SERVER", &server)
        .env("GATES_HOME", home);
    let commit = first.commit();

    first.run("gate").passes();
    second.run("gate").passes().says(RESTORED);
    push_new(&first, &commit).passes().says(REMEMBERED);

    first
        .write("../server", "down")
        .write("untracked", "")
        .run("gate --force")
        .exits(1);

    second.run("gate").exits(1);
    push_new(&first, &commit).exits(1);
}

#[test]
fn a_change_that_was_undone_during_the_run_leaves_no_pass() {
    let project = project_of(&format!(
        "[hooks]\n{}",
        gate_of("'test -e .git/xtask-snapshot || helper hold step'")
    ));
    let commit = project.commit();
    let running = project.start("gate");
    let step = project.held("step");
    project
        .settle()
        .write("a.h", "other")
        .write("a.h", "header");

    step.release();
    running.finish().passes();
    push_new(&project, &commit).passes().never_says(REMEMBERED);
}

/// The end of `stored_build`'s gate, which also writes `out/tests`, and a gate that runs `test`.
fn with_later_gate(test: &str) -> String {
    format!(
        "steps = [{REMAKE}, 'echo good > out/tests']\n[[gate]]\nname = 'test'\nsteps = ['{test}']"
    )
}

#[test]
fn a_later_gate_gets_what_a_run_leaves_outside_the_outputs() {
    let project = stored_build(&with_later_gate("cat out/tests"));
    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");
    project
        .remove("out")
        .run("gate -v")
        .passes()
        .says("test may need what a run leaves outside its `outputs`");

    project
        .remove("out")
        .run("gate build")
        .passes()
        .says(RESTORED);

    project
        .run("gate -v")
        .passes()
        .says("test may need files of its last run");

    let project = stored_build(&with_later_gate("cat out/app"));
    project.run("gate").passes();
    project.remove("out").run("gate").passes().says(RESTORED);
}

#[test]
fn a_gate_without_outputs_runs_again_when_what_it_left_is_gone() {
    let project = project_of(&format!(
        "[[gate]]\nname = 'build'\nsources = ['a.*']\nsteps = [{REMAKE}]\n{}",
        gate_of("'cat out/app'")
    ));

    project.run("gate").passes();
    project.run("gate").passes().says("nothing has changed");
    project.remove("out").run("gate").passes();
}

#[test]
fn empty_outputs_say_that_a_gate_leaves_nothing_for_later_ones() {
    let project = project_of(
        "[[gate]]\n\
         name = 'lint'\n\
         outputs = []\n\
         steps = ['cat a.h']\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']",
    );

    project.run("gate").passes();
    project
        .write("a.h", "new")
        .run("gate")
        .passes()
        .says("nothing has changed");
}

#[test]
fn a_restore_leaves_a_file_that_the_user_put_among_the_outputs() {
    let project = project_of(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['mkdir -p out; cp a.c out/a']",
    );

    project.run("gate").passes();
    project
        .write("out/notes", "mine")
        .write("a.c", "two")
        .run("gate")
        .passes();

    project.write("a.c", "good ").run("gate").passes();
    assert_eq!(
        [project.read("out/a"), project.read("out/notes")],
        ["good ", "mine"]
    );
}

#[test]
fn a_file_that_was_saved_among_the_outputs_during_a_run_is_not_lost() {
    let project = project_of(
        "[[gate]]\n\
         name = 'g'\n\
         outputs = ['out']\n\
         steps = ['helper require good data', 'test -e ../go || helper hold step']",
    );
    let running = project.write("data", "good").start("gate");
    let step = project.held("step");
    project.write("out/notes.txt", "mine").write("../go", "");
    step.release();
    running.finish().passes();

    project.write("data", "still good").run("gate").passes();
    assert_eq!(trash(&project), ["out/notes.txt: mine"]);
}

#[test]
fn the_index_is_checked_when_the_working_tree_changes_under_a_staged_run() {
    let steps = "'test -e .git/xtask-snapshot || helper hold step', 'helper require good a.c'";
    let project = project_of(&gate_of(steps));
    let running = project.write("a.c", "bad").stage().start("gate --staged");
    let step = project.held("step");
    project.settle().write("a.c", "good");
    step.release();

    running
        .finish()
        .exits(1)
        .says("no longer stands for the index");
}

#[test]
fn a_secret_in_a_files_name_is_stored_nowhere() {
    let project = stored_build(
        "secrets = ['TOKEN']\nsteps = ['mkdir -p out/app; touch out/app/$TOKEN.txt out/$TOKEN']",
    );
    let project = project.env("TOKEN", "s3cr3t");

    for _ in 0..2 {
        project.run("gate").passes();
        project.settle();
    }

    crate::secrets::assert_absent(&project.home, "s3cr3t");
}

#[cfg(unix)]
mod on_linux {
    use std::os::unix::fs::symlink;

    use super::*;

    fn with_script(keys: &str, script: &str) -> Project {
        let project = project_of(&format!(
            "[hooks]\n[[gate]]\nname = 'g'\n{keys}\nsteps = ['sh check.sh']"
        ));
        project.write("check.sh", script);
        project
    }

    #[test]
    fn a_file_that_a_script_opens_and_a_folder_that_it_lists_count() {
        let project = with_script("sources = ['check.sh']", "! grep -q bad data/*");
        project.write("docs/old.txt", "");
        project.write("data/one", "good").run("gate").passes();
        project
            .write("docs/new.txt", "")
            .run("gate")
            .passes()
            .says("nothing has changed");

        project.write("data/one", "bad").run("gate").exits(1);
        project.write("data/one", "good").run("gate").passes();
        project.write("data/two", "bad").run("gate").exits(1);
    }

    #[test]
    fn a_file_behind_a_link_to_the_outside_counts_for_a_push() {
        let project = with_script("", "grep -q good linked");
        symlink(
            project.write("../shared", "good").outside.join("shared"),
            project.path("linked"),
        )
        .unwrap();
        let commit = project.commit();

        project.run("gate").passes();
        push_new(&project, &commit).passes().says(REMEMBERED);
        push_new(project.write("../shared", "bad"), &commit).exits(1);
    }

    #[test]
    fn a_glob_goes_through_a_linked_folder_and_not_in_a_circle() {
        let project = project_of("[[gate]]\nname = 'g'\nsources = ['src/**/*.c']");
        project.write("src/main.c", "").write("shared/util.c", "");
        symlink("../shared", project.path("src/common")).unwrap();
        symlink("../src", project.path("shared/back")).unwrap();

        project.run("gate").passes();
        project
            .write("shared/util.c", "new")
            .run("plan")
            .passes()
            .says("src/common/util.c changed");
    }

    #[test]
    fn an_output_that_is_a_link_brings_what_it_leads_to() {
        let steps = "'mkdir -p out; cp a.c out/app.1.0', 'ln -sf app.1.0 out/app.1', \
                     'ln -sf app.1 out/app'";
        let project = stored_build(&format!("steps = [{steps}]"));
        project.run("gate").passes();
        project.remove("out").run("gate").passes().says(RESTORED);
        assert_eq!(project.read("out/app"), "good ");
    }

    #[test]
    fn outputs_in_a_folder_on_another_disk_are_stored_and_restored() {
        let project = project_of(
            "[[gate]]\nname = 'g'\nsources = ['a.c']\noutputs = ['out']\nsteps = ['cp a.c out/a']",
        );
        std::fs::create_dir(project.outside.join("fast")).unwrap();
        symlink(project.outside.join("fast"), project.path("out")).unwrap();

        project.run("gate").passes();
        project.write("a.c", "two").run("gate").passes();
        project
            .write("a.c", "good ")
            .run("gate")
            .passes()
            .says(RESTORED)
            .never_says("warning");
        assert_eq!(project.read("../fast/a"), "good ");
    }

    #[test]
    fn a_commits_config_is_found_behind_links() {
        for (link, target, file) in [
            (".config", "conf", "conf/gates.toml"),
            (".config/gates.toml", "../own.toml", "own.toml"),
        ] {
            let project = Project::empty();
            project.write(file, format!("version = 1\n{}", gate_of("'false'")));
            gates_host::files::create_parent(&project.path(link)).unwrap();
            symlink(target, project.path(link)).unwrap();

            push_new(&project, &project.commit()).exits(1);
            project.write("untracked", "").run("gate --staged").exits(1);
        }
    }

    #[test]
    fn a_pass_without_the_commits_submodules_is_not_remembered() {
        let project = with_script("", "true");
        project.stage().git(&format!(
            "update-index --add --cacheinfo 160000,{},sub; commit -m one",
            "1".repeat(40)
        ));
        std::fs::create_dir(project.path("sub")).unwrap();

        for command in ["gate", "gate --rev HEAD", "gate --rev HEAD"] {
            project.run(command).passes().never_says(REMEMBERED);
        }
    }

    /// Checks a revision as a user for whom permissions count, unlike root.
    fn check_as_nobody(project: &Project, revision: &str) -> crate::support::Outcome {
        let mut command = project.tool("setpriv");
        command
            .args(["--reuid=65534", "--regid=65534", "--clear-groups"])
            .args(["../xtask", "gate", "--rev", revision])
            .env("HOME", project.outside.join("user"));
        finish(&mut command)
    }

    #[test]
    #[ignore = "needs root, to become another user"]
    fn a_snapshot_is_emptied_though_a_step_left_a_read_only_folder() {
        let project = project_of(&gate_of("'chmod a-w include', 'cat include/a.h'"));
        project
            .write("include/a.h", "one")
            .write("include/b.h", "")
            .commit();
        project.write("include/a.h", "two").commit();
        project.remove("include/a.h").commit();
        let prepare = "cp \"$0\" ../xtask && chown -R 65534:65534 ..";
        finish(
            project
                .tool("sh")
                .args(["-c", prepare])
                .arg(crate::support::xtask()),
        )
        .passes();

        check_as_nobody(&project, "HEAD~2").passes().says("one");
        check_as_nobody(&project, "HEAD~1").passes().says("two");
        check_as_nobody(&project, "HEAD").exits(1);
    }
}

fn build_then_test(build: &str) -> String {
    format!(
        "[hooks]\npre-push = ['test']\n[[gate]]\nname = 'build'\nsteps = ['{build}']\n\
         [[gate]]\nname = 'test'\nsteps = ['helper require good out/app']"
    )
}

#[test]
fn a_file_that_an_earlier_gate_no_longer_makes_fails_the_gate_and_the_push() {
    let project = project_of(&build_then_test("helper remake out/app a.c"));
    project.run("gate").passes();
    let commit = project
        .config(&build_then_test("helper remake out/renamed a.c"))
        .commit();

    project.run("gate").exits(1).says("test failed");
    push_new(&project, &commit).exits(1);
}

fn appending_gate(word: &str) -> String {
    format!(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['helper mkdir out + append {word} out/log + show out/log']"
    )
}

#[test]
fn a_users_file_that_a_gate_appends_to_is_kept_and_the_verdict_is_a_clean_copys() {
    let project = project_of(&appending_gate("one"));
    project.write("out/log", "months ").settle();

    for word in ["one", "two"] {
        let outcome = project
            .config(&appending_gate(word))
            .run("gate --format json")
            .passes()
            .says("in a clean copy");
        let last_output = outcome.fields("output", "text").pop().unwrap();
        assert_eq!(last_output, format!("{word}\n"));

        let log = project.read("out/log");
        assert!(log.starts_with("months "), "{log}");
    }
}

fn gate_that_makes(name: &str) -> String {
    format!(
        "[[gate]]\n\
         name = 'g'\n\
         sources = ['a.c']\n\
         outputs = ['out']\n\
         steps = ['helper remake out/{name} a.c']"
    )
}

#[test]
fn an_output_that_is_no_longer_made_goes_to_a_trash_that_is_named() {
    let project = project_of(&gate_that_makes("old.txt"));
    project.run("gate").passes();
    let outcome = project
        .config(&gate_that_makes("new.txt"))
        .run("gate")
        .passes()
        .all();

    let (_, rest) = outcome.split_once("moved out/old.txt to ").unwrap();
    let (folder, _) = rest.split_once(", for 30 days").unwrap();
    assert_eq!(
        std::fs::read_to_string(format!("{folder}/out/old.txt")).unwrap(),
        "good "
    );
    assert!(!project.path("out/old.txt").exists());
}

#[test]
fn what_a_later_gate_adds_to_a_folder_of_outputs_costs_no_run() {
    let project = project_of(&format!(
        "[hooks]\npre-push = ['test']\n[[gate]]\nname = 'build'\nsources = ['a.*']\noutputs = ['out']\nsteps = [{REMAKE}]\n\
         [[gate]]\nname = 'test'\nsources = ['a.c']\nsteps = ['helper remake out/logs/test.log out/app']"
    ));

    for source in ["good 1", "good 2"] {
        let commit = project.write("a.c", source).commit();
        project
            .run("gate")
            .passes()
            .never_says("not remembered")
            .never_says("not kept");

        project.run("gate").passes().never_says("$ ");
        push_new(&project, &commit).passes().says(REMEMBERED);
    }
}

#[test]
fn cells_and_values_with_folders_of_their_own_do_not_rebuild_each_other() {
    let project = project_of(
        "params.p.default = 'x'\nmatrix.axes = { kind = ['dbg', 'rel'], std = ['11'] }\n\
         [[gate]]\nname = 'g'\nsteps = ['helper remake out/{{ params.p }}/{{ matrix.kind }}/a.o a.c']",
    );

    project.run("gate").passes();
    project.run("gate -p p=y").passes();
    project.take_marks();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_read_above_the_root_joins_the_key() {
    let project = project_of("");
    project.write(
        "sub/.config/gates.toml",
        "version = 1\n\
         [[gate]]\n\
         name = 'g'\n\
         sources = ['b.c']\n\
         steps = ['helper require good ../a.c']",
    );

    project.write("sub/b.c", "").commit();

    run_in_sub(&project).passes().says("g also reads ../a.c");
    run_in_sub(&project).passes().says("nothing has changed");

    project.write("a.c", "bad");
    run_in_sub(&project).exits(1);
}

#[cfg(target_os = "linux")]
fn run_in_sub(project: &Project) -> crate::support::Outcome {
    finish(project.command("gate").current_dir(project.path("sub")))
}
