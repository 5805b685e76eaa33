//! `include`: what is merged, where mistakes are shown, and where the included files count.

use crate::support::{Project, gate_of, system};

const SHARED: &str = "
env.A = 'shared'
env.B = 'shared'
[[gate]]
name = 'first'
sources = ['src']
steps = ['helper mark first $A $B']
[[gate]]
name = 'second'
steps = ['helper mark shared']
[[gate]]
name = 'third'
steps = ['helper mark third']
";

/// A repository whose project `a` has this config, beside a shared file.
fn monorepo(config: &str) -> Project {
    let project = Project::empty();
    let config = format!("version = 1\ninclude = ['../common/base.toml']\n{config}");
    project
        .write("a/.config/gates.toml", config)
        .write("a/src", "")
        .write("common/base.toml", SHARED)
        .commit();
    project
}

#[test]
fn tables_are_merged_and_a_gate_takes_the_place_of_its_namesake() {
    let project = monorepo(
        "env.B = 'own'\n\
         [[gate]]\nname = 'last'\nsteps = ['helper mark last']\n\
         [[gate]]\nname = 'second'\nsteps = ['helper mark own']\n\
         [[task]]\nname = 'third'\nsteps = ['helper mark task']",
    );

    project.run("-C a gate").passes();
    project.run("-C a third").passes();
    assert_eq!(project.marks(), ["first shared own", "own", "last", "task"]);
}

#[test]
fn a_file_is_read_once_and_its_own_paths_start_at_its_folder() {
    let project = Project::new(&format!(
        "include = ['x/one.toml', 'x/two.toml']\n{}",
        gate_of("'helper mark $A'")
    ));
    project
        .write("x/base.toml", "env.A = 'base'")
        .write(
            "x/one.toml",
            "\u{feff}include = ['base.toml']\r\nenv.A = 'one'",
        )
        .write("x/two.toml", "version = 1\ninclude = ['../x/base.toml']");

    project.run("gate").passes();
    assert_eq!(project.marks(), ["one"]);
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let project = monorepo("env.C = 'own'");
    for (text, place) in [
        ("\nenv.D = 1.5", "../common/base.toml:2:9"),
        ("\n\njbos = 1", "../common/base.toml:3:1"),
        ("env.D = '{{ nope }}'", "../common/base.toml:1:"),
        ("env.D = ", "../common/base.toml:1:"),
        ("min-version = '99'", "../common/base.toml:1:"),
    ] {
        project
            .write("common/base.toml", text)
            .run("-C a list")
            .exits(2)
            .says(place);
    }

    project.write("common/base.toml", gate_of("'helper exit 1'"));
    project
        .run("-C a gate")
        .exits(1)
        .says("../common/base.toml:3");
}

#[test]
fn a_circle_a_missing_file_and_one_outside_the_repository_are_refused() {
    let project = monorepo("");
    project.write("../outside.toml", "");

    for (path, says) in [
        ("base.toml", "include each other"),
        ("none.toml", "cannot include ../common/none.toml"),
        ("../../outside.toml", "outside the repository"),
        ("/etc/hosts", "relative path"),
        ("*.toml", "no glob"),
        ("../a", "not a file"),
    ] {
        project.write("common/base.toml", format!("include = ['{path}']"));
        project
            .run("-C a list")
            .exits(2)
            .says(says)
            .says("../common/base.toml:1");
    }

    project.write("common/base.toml", "include = ['../a/.config/gates.toml']");
    project.run("-C a list").exits(2).says("include each other");
}

#[cfg(unix)]
#[test]
fn a_link_may_not_lead_out_of_the_repository() {
    let project = monorepo("");
    project
        .write("../outside.toml", "")
        .remove("common/base.toml");
    std::os::unix::fs::symlink("../../outside.toml", project.path("common/base.toml")).unwrap();

    project.commit();

    for command in ["list", "gate --rev HEAD", "gate --staged"] {
        project
            .run(&format!("-C a {command}"))
            .exits(2)
            .says("outside the repository");
    }
}

#[test]
fn no_hook_is_installed_while_git_ignores_an_included_file() {
    let project = monorepo("");
    project
        .write(".gitignore", "base.toml")
        .git("rm --cached common/base.toml");

    project
        .run("-C a hook install")
        .says("no commit can hold ../common/base.toml");
}

#[test]
fn an_included_value_counts_in_keys() {
    let project = monorepo("");
    let run_after = |shared: String| {
        project
            .write("common/base.toml", shared)
            .run("-C a gate first")
            .passes();
        project.take_marks()
    };

    assert_eq!(run_after(SHARED.to_owned()), ["first shared shared"]);
    assert!(run_after(format!("# A comment.{SHARED}")).is_empty());
    assert_eq!(
        run_after(SHARED.replace("B = 'shared'", "B = 'new'")),
        ["first shared new"]
    );
}

#[test]
fn a_commit_and_the_index_have_their_own_included_files() {
    let project = monorepo("");
    project
        .write("common/base.toml", gate_of("'helper mark staged'"))
        .stage();
    project.write("common/base.toml", "broken");

    project.run("-C a gate --staged").passes();
    project.run("-C a gate --rev HEAD --only third").passes();
    assert_eq!(project.marks(), ["staged", "third"]);

    project.git("rm --quiet --force --cached common/base.toml");
    project
        .run("-C a gate --staged")
        .exits(2)
        .says("the index does not have it");
}

#[test]
fn a_recovery_needs_no_included_file() {
    let project = Project::new("include = ['owing.toml']");
    let gate = format!(
        "{}cleanup = ['helper mark cleaned']",
        gate_of("'helper hold step'")
    );
    project.write("owing.toml", gate);

    let running = project.start("gate");
    let _step = project.held("step");
    system::kill_runner_and_guardian(running);

    project.remove("owing.toml").run("cleanup").passes();
    assert_eq!(project.marks(), ["cleaned"]);
}
