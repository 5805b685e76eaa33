//! Installed hooks, under the real `git push` and `git commit`.

use std::collections::BTreeMap;
use std::path::Path;

use gates_host::files::slashed;

use crate::pre_commit::{local, stock, with_hooks};
use crate::snapshots::CONFIG;
use crate::support::{Dice, Project, Running, finish};

/// The arguments of the xtask command that a refused push names.
fn arguments_to_reproduce(refusal: &str) -> &str {
    let (_, rest) = refusal.split_once("to reproduce: xtask ").unwrap();
    rest.lines().next().unwrap()
}

pub fn with_remote(project: Project, init: &str) -> Project {
    project.write("state", "good").git(&format!(
        "init {init}; add .; commit -m first; init --bare {init} ../remote.git; \
         remote add origin ../remote.git"
    ));

    project.run("hook install").passes();
    project
}

fn pushed_once(config: &str) -> Project {
    let project = with_remote(Project::new(config), "");
    project.git("push origin main");
    project.take_marks();
    project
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
    let gate = crate::support::gate_of("'test $(git log -1 --format=%s) != bad'");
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
fn an_earlier_hook_keeps_its_name_arguments_input_and_verdict_and_comes_back() {
    let project = Project::new(CONFIG);
    let script = "#!/usr/bin/env bash\n\
                  read -r ref rest\n\
                  helper mark \"${0##*/}\" \"$1\" \"$ref\"\n\
                  test ! -e veto\n";
    project.git("init");
    project.write_executable(".git/hooks/pre-push", script);
    let project = with_remote(project, "");

    project
        .run("hook install")
        .passes()
        .says("pre-push: runs `xtask gate build` on each pushed commit, then your earlier hook");

    project
        .write("veto", "")
        .try_git("push origin main")
        .exits(1);
    assert_eq!(project.marks(), ["good", "pre-push origin refs/heads/main"]);

    project
        .run("hook uninstall")
        .passes()
        .says("your earlier hook is back");
    assert_eq!(project.read(".git/hooks/pre-push"), script);

    project.run("hook uninstall").passes().says("no hook");
}

fn push_with_bare_path(project: &Project, branch: &str) -> crate::support::Outcome {
    let mut command = project.tool(which::which("git").unwrap());
    finish(
        command
            .args(["push", "origin", branch])
            .env("PATH", "/nonexistent"),
    )
}

#[test]
fn a_hook_works_with_a_bare_path_and_never_passes_without_its_binary() {
    let mut project = Project::with_command("echo judged");
    let copy = project.use_copy_of_xtask("my tools/xtask");
    let project = with_remote(project, "");

    push_with_bare_path(&project, "main")
        .passes()
        .says("judged");

    std::fs::remove_file(copy).unwrap();
    project.git("commit --allow-empty -m second");
    push_with_bare_path(&project, "main")
        .exits(1)
        .says("is gone");
}

#[test]
fn a_binary_that_is_built_from_the_checkout_is_rebuilt_when_stale() {
    let mut project = Project::with_command("echo judged");
    project.write_executable(
        "../bin/cargo",
        "#!/bin/sh\nhelper mark rebuilt\nshift\nexec \"$TEST_XTASK\" \"$@\"\n",
    );
    let outside = slashed(&project.outside);
    project.write("../main.rs", "").write(
        "../target/xtask.d",
        format!("{outside}/target/xtask: {outside}/main.rs\n"),
    );

    project.settle();
    project.use_copy_of_xtask("target/xtask");
    let project = with_remote(project, "");
    let bin = project.outside.join("bin");
    finish(
        project
            .command("hook install")
            .env("CARGO", bin.join("cargo"))
            .env("CARGO_MANIFEST_DIR", &project.root)
            .env("PATH", &bin),
    )
    .passes();

    project.git("push origin main");
    assert!(project.marks().is_empty());

    project
        .settle()
        .write("../main.rs", "edited")
        .git("commit --allow-empty -m second; push origin main");
    assert_eq!(project.marks(), ["rebuilt"]);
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
fn commit_hooks_see_what_is_committed_and_the_message() {
    let hooks = local(&[
        "language: pygrep, entry: bad, files: txt$",
        "language: pygrep, entry: WIP, stages: [commit-msg]",
    ]);
    let project = with_hooks(&hooks);
    project
        .config(
            "[hooks]\n\
         pre-commit = ['g']\n\
         commit-msg = ['g']\n\
         pre-push = []\n\
         [[gate]]\n\
         name = 'g'\n\
         steps = [{ pre-commit = true }]",
        )
        .write("a.txt", "")
        .write("b.txt", "");

    let project = with_remote(project, "");
    assert!(!project.has(".git/hooks/pre-push"));

    project.write("a.txt", "bad").write("b.txt", "fine");
    project
        .try_git("commit -am all")
        .exits(1)
        .says("a.txt:1: bad");

    project
        .try_git("commit -m WIP b.txt")
        .exits(1)
        .says("COMMIT_EDITMSG:1: WIP");

    project.git("commit -m only-b b.txt");
    assert_eq!(project.read("a.txt"), "bad");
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
    let project = pushed_once(&crate::support::gate_of(
        "{ run = 'false', when = \"git.branch == 'rel' and event == 'pre-push'\" }",
    ));
    project.git("commit --allow-empty -m next; branch rel");

    let refusal = project.try_git("push origin main rel").exits(1);
    project
        .run(arguments_to_reproduce(&refusal.stderr))
        .exits(1);
}

#[test]
fn a_snapshot_follows_a_change_of_attributes() {
    let project = pushed_once(&crate::support::gate_of("'test ! -e text || cat text'"));
    project
        .write("text", "line\n")
        .git("add .; commit -m text; push origin main");
    project
        .write(".gitattributes", "text eol=crlf\n")
        .git("add .gitattributes; commit -m crlf");

    project
        .try_git("push origin main")
        .passes()
        .says("line\r\n");
}

#[test]
fn a_hook_runs_in_a_folder_with_an_apostrophe_and_with_any_msys_setting() {
    let mut project = Project::empty()
        .env("MSYS_NO_PATHCONV", "1")
        .env("MSYS2_ARG_CONV_EXCL", "*");
    project.root = project.outside.join("O'Brien [x]");
    project.config(CONFIG);
    project.use_copy_of_xtask("O'Brien's tools/xtask");
    let project = with_remote(project, "");
    project.git("push origin main");
    assert_eq!(project.marks(), ["good"]);
}

#[test]
fn a_tracked_hook_is_left_alone() {
    let project = Project::new(CONFIG);
    project
        .write(".githooks/pre-push", "mine")
        .git("init; add .; config core.hooksPath .githooks");

    project
        .run("hook install")
        .exits(3)
        .says("git tracks .githooks/pre-push");
    assert_eq!(project.read(".githooks/pre-push"), "mine");
}

fn with_submodule(config: &str) -> (Project, Project) {
    let project = Project::new(config);
    let inner = Project::empty();
    inner
        .write("lib.txt", "one\n")
        .git("init; add .; commit -m one");
    project.git(&format!(
        "init; config submodule.recurse true; submodule add '{}' sub",
        inner.root.display()
    ));

    (project, inner)
}

#[test]
fn a_snapshot_has_the_commits_submodules_without_the_network() {
    let (project, inner) = with_submodule(&crate::support::gate_of("'cat sub/lib.txt'"));
    project.git("add .; commit -m first");
    project
        .write("sub/lib.txt", "two\n")
        .git("-C sub commit -am two; commit -am second");
    drop(inner);
    project.write("sub/lib.txt", "edited\n");

    for (revision, content) in [("HEAD~1", "one\n"), ("HEAD", "two\n")] {
        assert_eq!(
            project
                .run(&format!("gate --rev {revision} --format json"))
                .passes()
                .step_output(),
            content
        );
    }

    assert_eq!(project.read("sub/lib.txt"), "edited\n");

    project.git("submodule deinit -f sub");
    project
        .run("gate --rev HEAD --force")
        .passes()
        .says("two\n");
}

#[test]
fn a_submodule_that_is_in_use_is_fetched_if_it_lacks_the_commit() {
    let (project, inner) = with_submodule(&checkout_config(""));
    inner.write("lib.txt", "two\n").git("commit -am two");
    let commit = inner.git("rev-parse HEAD");
    project.git(&format!(
        "add .; update-index --cacheinfo 160000,{commit},sub; commit -m first"
    ));

    project.run("gate --rev HEAD").passes().says("two\n");
}

fn checkout_config(value: &str) -> String {
    format!(
        "[checkout]\n{value}\n{}",
        crate::support::gate_of("'cat sub/lib.txt'")
    )
}

#[test]
fn checkout_keys_fetch_or_leave_out_submodules() {
    let (project, _inner) = with_submodule(&checkout_config(""));
    project.git("add .; commit -m default");
    for value in ["true", "false"] {
        project
            .config(&checkout_config(&format!("submodules = {value}")))
            .git("commit -am next");
    }

    project.run("gate --rev HEAD").exits(1);
    project.git("clone . ../bare-of-submodules");
    project
        .run("-C ../bare-of-submodules gate --rev HEAD~2")
        .exits(1)
        .says("the submodule sub is left empty");

    project
        .run("-C ../bare-of-submodules gate --rev HEAD~1")
        .passes()
        .says("fetching the submodule sub");
}

/// Every file of the checkout and of git's own state, but for the objects that a commit adds.
fn all_files(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut note = |path: &Path, meta: &std::fs::Metadata| {
        let name = gates_host::files::shown(path, root);
        if meta.is_file() && !name.starts_with(".git/objects") {
            files.insert(name, std::fs::read(path).unwrap());
        }
        Ok(())
    };

    gates_host::files::walk(root, &mut note).unwrap();
    files
}

fn write_each(project: &Project, names: &[String], content: &str) {
    for name in names {
        project.write(name, content);
    }
}

#[test]
fn a_hook_that_is_killed_at_any_moment_leaves_the_users_work_as_it_was() {
    let (project, _inner) = with_submodule(
        "[hooks]\npre-commit = ['g']\n[[gate]]\nname = 'g'\nsteps = [{ pre-commit = true }]",
    );
    project
        .write(
            ".pre-commit-config.yaml",
            stock("{id: trailing-whitespace}"),
        )
        .write("partly.txt", "")
        .git("add .; commit -m first");

    project.write("partly.txt", "stashed").git("stash");
    let broken = "line \n".repeat(3000);
    let fixed = "line\n".repeat(3000);
    let names: Vec<String> = (0..6).map(|n| format!("whole{n}.txt")).collect();

    write_each(&project, &names, &broken);
    project.write("partly.txt", "staged \n").git("add .");
    project
        .write("partly.txt", "staged \nunstaged\n")
        .write("untracked.txt", "mine ")
        .write("sub/lib.txt", "edited");
    let before = all_files(&project.root);
    let started = std::time::Instant::now();

    project.run("hook run pre-commit").exits(1);
    let whole_run = started.elapsed();
    let mut dice = Dice(5);
    for _ in 0..if cfg!(windows) { 5 } else { 30 } {
        write_each(&project, &names, &broken);
        let mut running = Running::start(&mut project.command("hook run pre-commit"));
        std::thread::sleep(whole_run * dice.below(1100) as u32 / 1000);
        running.stop_abruptly(&mut dice);
        running.finish();
        let mut after = all_files(&project.root);

        // A file may have been fixed, but only as a whole.
        for name in &names {
            if project.read(name) == fixed {
                after.insert(name.clone(), broken.clone().into());
            }
        }

        let differing: Vec<&String> = after
            .keys()
            .chain(before.keys())
            .filter(|name| after.get(*name) != before.get(*name))
            .collect();
        assert_eq!(differing, Vec::<&String>::new());
    }

    write_each(&project, &names, &broken);
    project
        .run("hook run pre-commit")
        .exits(1)
        .says("fixed in your working tree");
}

#[test]
fn an_earlier_hook_in_another_language_gets_gits_lines_and_can_refuse() {
    let project = pushed_once(CONFIG);
    project.run("hook uninstall").passes();
    project.write_executable(
        ".git/hooks/pre-push",
        "#!/bin/sh -e\nread -r name rest; helper mark $1 $name; exit 1\n",
    );
    project.run("hook install").passes();

    project.write("state", "next").git("commit -am next");
    project.try_git("push origin main").exits(1);
    assert_eq!(project.marks(), ["next", "origin refs/heads/main"]);

    project.git("config core.hooksPath ../shared-hooks");
    project
        .run("hook install")
        .exits(3)
        .says("other repositories may share");
}

#[cfg(unix)]
#[test]
fn an_earlier_hook_that_is_a_link_still_finds_its_own_files() {
    let project = pushed_once(CONFIG);
    project.run("hook uninstall").passes();
    project
        .write("tools/lib.sh", "helper mark found")
        .write_executable(
            "tools/hook",
            "#!/bin/sh\n. \"$(dirname \"$(readlink -f \"$0\")\")/lib.sh\"\n",
        );

    std::os::unix::fs::symlink("../../tools/hook", project.path(".git/hooks/pre-push")).unwrap();
    project.run("hook install").passes();
    project.git("tag old; push origin old");
    assert_eq!(project.marks(), ["found"]);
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

/// The key's folder is linked, and Wine has no junctions.
#[cfg(unix)]
#[test]
fn a_snapshot_has_a_filters_key_and_a_submodule_that_is_kept_by_another_name() {
    let project = Project::with_steps("'cat secret sub/lib.txt'");
    let inner = Project::empty();
    inner
        .write("lib.txt", "inner\n")
        .git("init; add .; commit -m one");
    project.git(&format!(
        "init; submodule add --name other '{}' sub",
        inner.root.display()
    ));

    project.write_executable(
        "../crypt",
        "#!/bin/sh\ntest -f \"$(git rev-parse --git-dir)/crypt/key\" && echo plain\n",
    );
    let filter = slashed(&project.outside.join("crypt"));
    project
        .write(".git/crypt/key", "")
        .write(".gitattributes", "secret filter=c\n")
        .write("secret", "plain\n");

    project.git(&format!(
        "config filter.c.clean 'helper upper'; config filter.c.smudge {filter}"
    ));
    project.git("config filter.c.required true; add .; commit -m one; submodule deinit -f sub");
    assert_eq!(
        project
            .run("gate --rev HEAD --format json")
            .passes()
            .step_output(),
        "plain\ninner\n"
    );
}

#[test]
fn what_another_step_changes_in_a_snapshot_never_reaches_the_user() {
    let project = with_hooks(&stock("{id: trailing-whitespace}"));
    project.config(
        "[setup]\n\
         steps = ['echo ci > VERSION', 'echo \"step \" > both']\n\
         [[gate]]\n\
         name = 'g'\n\
         steps = [{ pre-commit = true }]",
    );

    project
        .write("VERSION", "1\n")
        .write("both", "mine\n")
        .write("a.txt", "a \n")
        .commit();

    project.run("gate --rev HEAD").exits(1);
    assert_eq!(
        ["VERSION", "both", "a.txt"].map(|name| project.read(name)),
        ["1\n", "mine\n", "a\n"]
    );
}
