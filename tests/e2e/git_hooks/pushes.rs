//! Which commits and files a push checks, and what it refuses.

use super::{pushed_once, with_remote};
use crate::pre_commit::{local, stock, with_hooks};
use crate::snapshots::CONFIG;
use crate::support::{Project, gate_of};

/// The arguments of the xtask command that a refused push names.
fn arguments_to_reproduce(refusal: &str) -> &str {
    let (_, rest) = refusal.split_once("to reproduce: xtask ").unwrap();
    rest.lines().next().unwrap()
}

#[test]
fn a_broken_commit_is_refused_whatever_the_working_tree_holds() {
    let project = pushed_once(CONFIG);
    project.write("state", "bad").git("commit -am broken");
    project.write("state", "good").git("add state");
    let refusal = project
        .try_git("push origin main")
        .exits(1)
        .says("\"broken\" (refs/heads/main) failed build");

    project
        .run(arguments_to_reproduce(&refusal.stderr))
        .exits(1);

    project.git("checkout -b other; commit -m fixed");
    project.try_git("push origin main").exits(1);
    project.try_git("push origin other main").exits(1);

    project.git("rm --cached state; commit -m untracked");
    project
        .try_git("push origin other")
        .exits(1)
        .says("cannot read state");
    assert_eq!(
        project.git("-C ../remote.git log --all --format=%s"),
        "first"
    );
}

#[test]
fn without_a_hooks_table_a_push_runs_all_default_gates() {
    let config = "[[gate]]\nname = 'lint'\nsteps = ['helper mark lint']\n\
                  [[gate]]\nname = 'publish'\ndefault = false\nsteps = ['helper mark publish']\n\
                  [[gate]]\nname = 'build'\nsteps = ['false']";
    let project = with_remote(Project::new(config), "");

    let refusal = project.try_git("push origin main").exits(1);
    refusal
        .says("failed build")
        .says("xtask gate lint build --rev");
    assert_eq!(project.marks(), ["lint"]);
}

#[test]
fn two_commits_with_one_tree_are_both_checked_by_a_gate_that_asks_git() {
    let gate = gate_of("'test $(git log -1 --format=%s) != bad'");
    let project = pushed_once(&gate);
    project.git("commit --allow-empty -m good; branch a; commit --allow-empty -m bad; branch b");

    project.try_git("push origin a b").exits(1).says("\"bad\"");
}

#[test]
fn first_pushes_tags_and_deletions_in_both_object_formats() {
    for init in ["", "--object-format=sha256"] {
        let project = with_remote(Project::new(CONFIG), init);
        project.git("push origin main; tag -a old -m old; tag blob HEAD:state");
        project
            .try_git("push origin old blob")
            .passes()
            .says("old adds no commit")
            .says("blob points at no commit");

        project.write("state", "tagged").git(
            "checkout -b topic; commit -am tagged; tag -a new -m new; push origin new; \
                 push origin topic",
        );

        project
            .try_git("push origin :topic")
            .passes()
            .says("being deleted");
        assert_eq!(project.marks(), ["good", "tagged"], "{init}");
    }
}

#[test]
fn hooks_see_the_files_that_the_push_changes() {
    let hooks = local(&[
        "entry: helper mark, files: txt$",
        "entry: helper env PRE_COMMIT_REMOTE_NAME PRE_COMMIT_REMOTE_BRANCH, \
         pass_filenames: false, verbose: true, stages: [pre-push]",
    ]);
    let project = with_hooks(&hooks);
    project.write("root.txt", "");
    let project = with_remote(project, "");

    project
        .try_git("push origin main")
        .passes()
        .says("PRE_COMMIT_REMOTE_NAME=origin\nPRE_COMMIT_REMOTE_BRANCH=refs/heads/main");

    project
        .write("a.txt", "")
        .git("checkout -b topic; branch -D main; add .; commit -m a");
    project
        .write("b.txt", "")
        .git("add .; commit -m b; push origin topic");
    project
        .write("c.txt", "")
        .git("add .; commit -m c; push origin topic");
    assert_eq!(project.marks(), ["root.txt", "a.txt b.txt", "c.txt"]);
}

#[test]
fn a_push_from_a_linked_worktree_judges_two_projects_and_shields_the_repository_from_steps() {
    let project = Project::empty();
    for name in ["cpp", "py"] {
        let config = format!(
            "version = 1\n\
             [[gate]]\n\
             name = 'g'\n\
             steps = ['helper mark {name} {{{{ event }}}} {{{{ git.branch }}}}', \
             'cd {{{{ tmp }}}}; git init --bare']"
        );

        project.write(&format!("{name}/.config/gates.toml"), config);
    }

    project.git(
        "init; add .; commit -m first; init --bare ../remote.git; \
         remote add origin ../remote.git; worktree add ../linked",
    );

    for name in ["cpp", "py"] {
        project.run(&format!("-C {name} hook install")).passes();
    }

    project.git("-C ../linked push origin linked");
    assert_eq!(
        project.marks(),
        ["cpp pre-push linked", "py pre-push linked"]
    );
    assert_eq!(project.git("config core.bare"), "false");
}

#[test]
fn no_detour_lets_a_broken_commit_out() {
    let project = with_remote(
        with_hooks(&stock(
            "{id: check-json}, {id: check-added-large-files, args: [--maxkb=1]}",
        )),
        "",
    );
    project.git("push origin main");
    project
        .write("big", "x".repeat(2000))
        .git("checkout -b large; add .; commit -m large");

    project.run("gate").passes();
    project
        .try_git("push origin large")
        .exits(1)
        .says("above the limit");

    project.git("checkout -b wip main");
    project
        .write("a.json", "{")
        .git("add .; commit -m bad; push --no-verify origin wip; commit --allow-empty -m more");

    project
        .try_git("push origin wip:main")
        .exits(1)
        .says("not valid JSON");
}

#[test]
fn a_config_that_asks_for_the_branch_or_the_event_is_judged_for_each_and_can_be_reproduced() {
    let project = pushed_once(&gate_of(
        "{ run = 'false', when = \"git.branch == 'rel' and event == 'pre-push'\" }",
    ));
    project.git("commit --allow-empty -m next; branch rel");

    let refusal = project.try_git("push origin main rel").exits(1);
    project
        .run(arguments_to_reproduce(&refusal.stderr))
        .exits(1);
}

#[test]
fn a_push_after_a_rebase_or_a_merge_checks_the_branchs_own_files() {
    for update in ["rebase main", "merge --no-edit main"] {
        let project = with_remote(
            with_hooks(&local(&[
                "entry: helper mark, files: txt$, require_serial: true",
            ])),
            "",
        );
        project.git("push origin main; checkout -b topic");
        project
            .write("mine.txt", "")
            .git("add .; commit -m mine; push origin topic; checkout main");
        project
            .write("theirs.txt", "")
            .git("add .; commit -m theirs; push origin main; checkout topic");
        project.git(update);
        project.take_marks();
        project.git("push --force origin topic");
        assert_eq!(project.take_marks(), ["mine.txt"], "{update}");
    }
}

#[test]
fn all_that_reaches_the_default_branch_is_checked_however_it_gets_there() {
    let project = with_remote(with_hooks(&stock("{id: check-json}")), "");
    project.git("push origin main; checkout -b wip");
    project
        .write("a.json", "{")
        .git("add .; commit -m bad; push --no-verify origin wip; checkout main");
    project.git("merge --no-ff --no-edit wip");

    project
        .try_git("push origin main")
        .exits(1)
        .says("not valid JSON");
}

#[test]
fn a_hook_for_pushes_sees_each_destination_once() {
    let hooks = local(&[
        "entry: helper mark guard, always_run: true, pass_filenames: false, stages: [pre-push]",
    ]);
    let project = with_remote(with_hooks(&hooks), "");

    project.git("push origin main:one main:two");
    assert_eq!(project.take_marks().len(), 2);

    project.git("push origin :one :two; push origin main:three");
    assert_eq!(project.take_marks().len(), 1);

    project.git("push origin :three; push origin main:three");
    assert!(project.marks().is_empty());
}

#[test]
fn a_hook_for_pushes_in_another_config_sees_each_destination_too() {
    let hooks = local(&[
        "entry: helper mark guard, always_run: true, pass_filenames: false, stages: [pre-push]",
    ]);
    let project = Project::with_steps("{ pre-commit = { config = 'other.yaml' } }");
    project.write("other.yaml", hooks);

    let project = with_remote(project, "");
    project.git("push origin main:one; push origin :one; push origin main:two");
    assert_eq!(project.marks().len(), 2);
}
