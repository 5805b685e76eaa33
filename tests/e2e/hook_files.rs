//! Installing over pre-commit's hook, and over a hook that the user has edited.

use crate::pre_commit::{local, with_hooks};
use crate::support::{Project, finish};

fn with_a_hook() -> Project {
    let project = with_hooks(&local(&[
        "entry: helper mark hook, pass_filenames: false, always_run: true",
    ]));
    project.git("init; add .; commit -m one");
    project
}

#[test]
fn a_commit_is_checked_where_the_yaml_asks_for_it_or_is_the_only_config() {
    let project = with_a_hook();
    project
        .run("hook install")
        .passes()
        .says("pre-commit: none; to check commits");

    let yaml = project.read(".pre-commit-config.yaml");
    project.write(
        ".pre-commit-config.yaml",
        format!("default_install_hook_types: [pre-commit]\n{yaml}"),
    );

    project
        .run("hook install")
        .passes()
        .says("pre-commit: runs the hooks of .pre-commit-config.yaml");

    project.git("commit -am two; rm -r .config");
    project
        .write(".pre-commit-config.yaml", yaml)
        .run("hook install")
        .passes()
        .says("pre-push: removed");

    project.git("commit -am three");
    assert_eq!(project.marks(), ["hook", "hook"]);
}

#[test]
fn lines_that_the_user_has_added_outlast_every_install_and_uninstall() {
    let project = with_a_hook();
    project.run("hook install").passes();
    let edited = project
        .read(".git/hooks/pre-push")
        .replacen('\n', "\nhelper mark mine\n", 1)
        .replace("'' \"$@\"", "'' \"$@\" # note");
    project
        .write(".git/hooks/pre-push", &edited)
        .run("hook install")
        .passes();
    assert_eq!(project.read(".git/hooks/pre-push"), edited);

    project
        .run("hook uninstall")
        .passes()
        .says("the file stays");

    project.git("init --bare ../remote; push ../remote main");
    project.run("hook install").passes();
    project.git("commit --allow-empty -m two; push ../remote main");
    assert_eq!(project.marks(), ["mine", "mine", "hook"]);
}

#[test]
#[ignore = "needs pre-commit and prek"]
fn pre_commits_own_hook_is_replaced_and_comes_back() {
    for peer in ["pre-commit", "prek"] {
        let project = with_a_hook();
        let state = project.outside.join("peer");
        let project = project
            .env("PRE_COMMIT_HOME", &state)
            .env("PREK_HOME", &state);
        project.write_executable(".git/hooks/pre-commit", "#!/bin/sh\nhelper mark earlier\n");

        finish(project.tool(peer).arg("install")).passes();
        let theirs = project.read(".git/hooks/pre-commit");

        // The second time, the peer has moved our hook away.
        for _ in 0..2 {
            project
                .run("hook install")
                .passes()
                .says("in place of pre-commit's own hook");

            project.git("commit --allow-empty -m next");
            assert_eq!(project.take_marks(), ["earlier", "hook"], "{peer}");
            finish(project.tool(peer).arg("install")).passes();
        }

        project.run("hook install").passes();
        project
            .run("hook uninstall")
            .passes()
            .says("your earlier hook is back");
        assert_eq!(
            (
                project.read(".git/hooks/pre-commit"),
                project.has(".git/hooks/pre-commit.legacy")
            ),
            (theirs.clone(), true)
        );

        project.write(
            ".git/hooks/pre-commit",
            theirs.replacen('\n', "\nhelper mark mine\n", 1),
        );

        project
            .run("hook install")
            .passes()
            .never_says("in place of");
    }
}

#[test]
fn the_staged_yaml_decides_and_a_hook_with_nothing_to_do_says_so() {
    let project = with_a_hook();
    project.git("rm -r .config; commit -m bare");
    project.run("hook install").passes();

    project
        .remove(".pre-commit-config.yaml")
        .git("commit --allow-empty -m unstaged; checkout .");
    assert_eq!(project.take_marks(), ["hook"]);

    project.config("[[gate]]\nname = 'g'").git("add .");
    project
        .try_git("commit -m gates")
        .passes()
        .says("nothing is checked");
}

#[test]
fn no_hook_is_called_a_guard_while_git_ignores_its_config() {
    let project = Project::with_steps("'true'");
    project.write(".gitignore", ".config\n").commit();

    let refusal = "no commit can hold .config/gates.toml";
    project.run("hook install").exits(3).says(refusal);
    project.run("doctor").says(refusal);
    assert!(!project.has(".git/hooks/pre-push"));

    project.git("add -f .config/gates.toml");
    project.run("hook install").passes();
    project.run("doctor").says("pre-push is installed");
}
