//! `xtask gate --watch`. Each test ends a quiet time with a save of its own, and so needs no clock
//! to see that nothing else has started a run.

use crate::support::{Project, Running};

/// Ends the watcher also when its test fails.
struct Watching(Running);

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.0.child.kill();
        let _ = self.0.child.wait();
    }
}

impl Watching {
    fn start(project: &Project) -> Watching {
        Watching(Running::start(
            project
                .command("gate --watch")
                .stdout(std::process::Stdio::null()),
        ))
    }

    #[track_caller]
    fn says(&mut self, text: &str) -> &mut Watching {
        self.0.wait_for_notice(text);
        self
    }

    #[track_caller]
    fn is_idle(&mut self) -> &mut Watching {
        self.says("watching for changes")
    }
}

#[test]
fn a_change_to_an_included_file_outside_the_project_gives_a_run() {
    let project = Project::empty();
    project
        .write(
            "a/.config/gates.toml",
            "version = 1\ninclude = ['../shared.toml']",
        )
        .write("shared.toml", crate::support::gate_of("'helper mark one'"))
        .commit();

    let mut watching = Watching(Running::start(&mut project.command("-C a gate --watch")));
    watching.is_idle();
    project.write("shared.toml", crate::support::gate_of("'helper mark two'"));
    watching.says("shared.toml changed, so").is_idle();
    assert_eq!(project.marks(), ["one", "two"]);
}

#[test]
fn an_ignored_include_that_appears_gives_a_run() {
    let project = Project::new(&crate::support::gate_of("'helper mark one'"));
    project.write(".gitignore", "own.toml\n").commit();

    let mut watching = Watching::start(&project);
    watching.is_idle();
    project.write(".config/gates.toml", "version = 1\ninclude = ['own.toml']");
    watching.says("cannot include own.toml").is_idle();

    project.write("own.toml", crate::support::gate_of("'helper mark two'"));
    watching.says("own.toml changed, so").is_idle();
    assert_eq!(project.marks(), ["one", "two"]);
}

#[test]
fn a_save_gives_one_run_and_outputs_ignored_files_and_editors_files_give_none() {
    let steps =
        "'mkdir -p build out', 'helper append x build/a.o out/a.txt generated.h + mark ran'";
    let project = Project::new(&format!(
        "{}outputs = 'generated.h'",
        crate::support::gate_of(steps)
    ));
    project
        .write(".gitignore", "build/\n")
        .write("src/a.c", "1")
        .write("generated.h", "")
        .commit();

    project.run("gate").passes();
    let mut watching = Watching::start(&project);
    watching.is_idle();
    project
        .write("build/by-hand.o", "")
        .write("src/.a.c.swp", "")
        .write("src/a.c~", "")
        .write("src/a.c", "1")
        .write("src/a.c", "2");

    watching.says("src/a.c changed, so").is_idle();
    project.write("new/deep/b.c", "");
    watching.says("new/deep/b.c changed, so").is_idle();

    project.write("new/deep/b.c", "more");
    watching.says("new/deep/b.c changed, so").is_idle();
    std::fs::rename(project.path("new"), project.outside.join("moved")).unwrap();
    watching.says("new/deep/b.c changed, so").is_idle();
    assert_eq!(project.marks().len(), 6);
}

#[test]
fn a_task_runs_again_after_a_save_and_not_for_its_own_files() {
    let steps = "['mkdir -p site', 'helper append x site/index + mark ran']";
    let project = Project::new(&format!("[[task]]\nname = 'docs'\nsteps = {steps}"));
    project.write("a.md", "1").commit();

    let mut command = project.command("docs --watch");
    let mut watching = Watching(Running::start(command.stdout(std::process::Stdio::null())));
    watching.is_idle();
    for text in ["2", "3"] {
        project.write("a.md", text);
        watching.says("a.md changed, so").is_idle();
    }
    assert_eq!(project.marks().len(), 3);
}

#[test]
fn what_the_users_own_rules_ignore_gives_no_run_even_if_the_rule_is_new() {
    let project = Project::with_command("helper mark ran");
    project.write("a.c", "1").commit();
    project
        .write("../more.config", "[core]\nexcludesFile = ../rules\n")
        .write("../rules", ".cache/\n")
        .write(".cache/a.idx", "1")
        .write("notes.txt", "1")
        .git("config include.path ../../more.config");

    let mut watching = Watching::start(&project);
    watching.is_idle();
    project.write(".cache/a.idx", "2").write("a.c", "2");
    watching.says("note: a.c changed, so").is_idle();

    project
        .write("../rules", "notes.txt\n")
        .write("notes.txt", "2")
        .write("a.c", "3");
    watching.says("note: a.c changed, so").is_idle();
    assert_eq!(project.marks().len(), 3);
}

#[test]
fn a_burst_of_saves_in_mid_run_cancels_cleans_up_and_gives_one_more_run() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'g'\n\
         steps = ['helper mark step + hold step']\n\
         cleanup = ['helper mark {{ status }} + hold cleanup']",
    );
    project.write("a.c", "1").commit();
    let mut watching = Watching::start(&project);
    let first = project.held("step");
    project.write("a.c", "2");
    first.assert_ends();

    let cleanup = project.held("cleanup");
    for number in 0..50 {
        project
            .write("a.c", number.to_string())
            .write(&format!("{number}.c"), "");
    }

    cleanup.release();
    project.held("step").release();
    project.held("cleanup").release();
    watching.is_idle();
    assert_eq!(project.marks(), ["step", "cancelled", "step", "passed"]);
}

#[test]
fn a_file_that_appears_in_mid_run_gives_a_run_if_it_is_tracked_or_a_source_and_else_a_warning() {
    let project = Project::new(
        "[[gate]]\nname = 'g'\nsteps = ['helper hold step']\n[[gate]]\nname = 'h'\nsources = 'src'",
    );
    project.write("src/a.c", "").commit();
    let mut watching = Watching::start(&project);
    let step = project.held("step");
    project.write("src/new.c", "");
    step.release();

    watching.says("src/new.c changed, so");
    let step = project.held("step");
    project.write("tracked.c", "").git("add tracked.c");
    step.release();
    watching.says("tracked.c changed, so");

    project.held("step").release();
    watching.is_idle();
    project.config(&crate::support::gate_of("'helper append x other.c'"));
    watching.says("other.c appeared during the run").is_idle();
}

/// Only time makes a run one that is at rest. Wine does not count what a program writes.
#[cfg(unix)]
#[test]
fn a_server_starts_again_at_every_save_and_for_a_new_file_though_it_rewrites_a_file_itself() {
    let project = Project::with_command("helper append more stamp.txt + hold serve");
    project.write("stamp.txt", "").write("page", "").commit();
    let mut watching = Watching::start(&project);
    watching.says("stamp.txt changed during each of the last runs");

    for number in 0..6 {
        let name = if number < 5 { "page" } else { "new" };
        let mut servers = std::iter::repeat_with(|| project.held("serve"));
        let server = servers.find(|server| server.is_alive()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
        project.write(name, number.to_string());

        // On a busy host the first save of a new file may come before the rest is seen.
        crate::support::wait_until("the server ends", || {
            project.write(name, number.to_string());
            std::thread::sleep(std::time::Duration::from_millis(100));
            !server.is_alive()
        });
        watching.says(&format!("note: {name} changed, so"));
    }
}

#[test]
fn the_config_is_read_again_and_a_mistake_in_it_is_waited_out() {
    let project = Project::with_command("helper mark first");
    let mut watching = Watching::start(&project);
    watching.is_idle();
    project.config("[[gate]]\nnome = 'g'");

    watching.says("nome").is_idle();
    project.config(&crate::support::gate_of("'helper mark second'"));
    watching.is_idle();
    assert_eq!(project.marks(), ["first", "second"]);

    Project::empty()
        .run("gate --watch")
        .exits(2)
        .says("xtask init");
}

#[test]
fn a_gate_that_rewrites_a_tracked_file_in_every_run_is_not_restarted_for_ever() {
    let project = Project::with_command("helper append more stamp.txt");
    project.write("stamp.txt", "").commit();
    Watching::start(&project)
        .says("stamp.txt changed during each of the last runs")
        .is_idle();
    assert_eq!(project.read("stamp.txt").lines().count(), 4);
}

#[cfg(unix)]
#[test]
fn a_server_that_empties_a_file_or_moves_one_into_place_is_not_taken_to_be_at_rest() {
    for script in [
        "sleep 0.3; { sleep 0.2; date +%N; } > stamp.txt",
        "date +%N > ../next; sleep 0.3; mv ../next stamp.txt",
    ] {
        let project = Project::with_command("sh serve.sh");
        project
            .write(
                "serve.sh",
                format!("helper mark ran; {script}; helper hold serve"),
            )
            .write("stamp.txt", "old")
            .commit();

        Watching::start(&project).says("stamp.txt changed during each of the last runs");
        assert!(project.marks().len() < 20, "{script}");
    }
}

#[cfg(unix)]
#[test]
fn on_a_terminal_an_ignored_file_that_is_read_counts_and_ctrl_c_ends_it() {
    let project = Project::with_command("helper build out local.cfg + hold step");
    project
        .write(".gitignore", "out/\nlocal.cfg\n")
        .write("local.cfg", "1")
        .commit();
    let mut terminal = project.on_terminal("gate --watch");
    project.held("step").release();
    terminal.wait_for("watching for changes");
    project.write("local.cfg", "2");
    let second = project.held("step");
    terminal.wait_for("local.cfg changed").press("\x03");
    second.assert_ends();
    terminal.finish().exits(130);
    project.assert_nothing_pending();

    let mut terminal = project.on_terminal("gate --watch");
    project.held("step").release();
    terminal.wait_for("watching for changes").press("\x03");
    terminal.finish().exits(130);
}
