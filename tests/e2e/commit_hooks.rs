//! What the hooks of a commit see, and what comes back from them.

use crate::pre_commit::{local, stock};
use crate::support::{Project, Running};

const LINT: &str = "[hooks]\n\
                    pre-commit = ['g']\n\
                    commit-msg = ['g']\n\
                    [[gate]]\n\
                    name = 'g'\n\
                    steps = [{ pre-commit = true }]\n";

/// A repository in which `a` is staged, and whose one hook is `script`.
fn about_to_commit(config: &str, script: &str) -> Project {
    let project = Project::new(config);
    project.write_executable("hook", &format!("#!/bin/sh -e\n{script}\n"));
    project.write(
        ".pre-commit-config.yaml",
        local(&["entry: ./hook, files: ^a$, stages: [pre-commit]"]),
    );
    project
        .write(".gitignore", ".venv/\n*.gen\n")
        .write("a", "1\n")
        .write("b", "1\n")
        .git("init; add .; commit -m one");

    project.run("hook install").passes();
    project.write("a", "ugly\n").git("add a");
    project
}

#[test]
fn hooks_see_the_index_with_the_users_branch_settings_and_untracked_files() {
    let script = "helper mark $(git branch --show-current) $(git config my.key) $(helper show b .venv/bin/tool note) \
                  $(git diff --cached --name-only) $(git status --porcelain .venv)";
    for (unstaged, in_snapshot) in [("1\n", false), ("unstaged\n", true)] {
        let project = about_to_commit(LINT, script);
        project
            .write("b", unstaged)
            .write(".venv/bin/tool", "tool\n")
            .write("note", "note")
            .git("config my.key set");

        assert_eq!(
            project
                .try_git("commit -m two")
                .passes()
                .all()
                .contains("in a snapshot"),
            in_snapshot
        );
        assert_eq!(project.marks(), ["main set 1 tool note a"]);
        assert_eq!(
            [project.read("b"), project.read(".venv/bin/tool")],
            [unstaged, "tool\n"]
        );
    }
}

#[test]
fn what_a_hook_fixes_generates_and_stages_is_committed() {
    let script = "helper mark ran; helper replace ugly tidy a; test x$OS = xWindows_NT || chmod +x a; helper mkdir new; echo 1 > new/file; echo 2 > x.gen\n\
                  git rm -q gone; git add a new note";
    for unstaged in ["1\n", "unstaged\n"] {
        let project = about_to_commit(LINT, script);
        project
            .write("gone", "")
            .git("add gone; commit --no-verify -m gone gone");
        project
            .write("b", unstaged)
            .write("note", "mine\n")
            .git("commit -m two");

        assert_eq!(
            project.git("show HEAD:a HEAD:new/file HEAD:note"),
            "tidy\n1\nmine"
        );
        assert_eq!(
            project.git("status --porcelain"),
            if unstaged == "1\n" { "" } else { "M b" }
        );
        assert_eq!(
            (
                project.read("x.gen").as_str(),
                project.has("gone"),
                project.marks().len()
            ),
            ("2\n", false, 1)
        );
    }
}

#[test]
fn a_fix_joins_unstaged_edits_to_other_lines_and_never_replaces_them() {
    let project = about_to_commit(LINT, "helper replace ugly tidy a");
    project.write("a", "ugly\n2\n3\n4\n").git("add a");
    project
        .write("a", "ugly\n2\n3\nmine\n")
        .try_git("commit -m two")
        .exits(1);
    assert_eq!(project.read("a"), "tidy\n2\n3\nmine\n");

    let refusal = project
        .write("a", "ugly and mine\n")
        .try_git("commit -m two")
        .exits(1)
        .says("were not written");
    assert_eq!(
        [project.read("a"), project.git("show :a")],
        ["ugly and mine\n", "ugly\n2\n3\n4"]
    );

    project.git(
        refusal
            .stderr
            .split("`git ")
            .nth(1)
            .unwrap()
            .split('`')
            .next()
            .unwrap(),
    );
    assert_eq!(project.git("show :a"), "tidy\n2\n3\n4");
}

fn config_with_steps(steps: &str) -> String {
    LINT.replace("commit-msg = ['g']", "")
        .replace("{ pre-commit = true }", steps)
}

#[test]
fn other_steps_check_what_hooks_have_staged_and_get_no_untracked_file() {
    let fixer = "test -e .venv/tool; helper replace ugly tidy a; git add a";
    let project = about_to_commit(
        &config_with_steps("{ pre-commit = true }, 'test ! -e .venv', 'helper require tidy a'"),
        fixer,
    );
    project
        .write(".venv/tool", "")
        .write("note", "")
        .git("commit -m two");

    let project = about_to_commit(
        &config_with_steps("'helper require ugly a', { pre-commit = true }"),
        fixer,
    );

    project
        .write(".venv/tool", "")
        .try_git("commit -m two")
        .exits(1)
        .says("a lacks `ugly`");
}

#[test]
fn what_the_user_stages_during_a_run_is_checked_too() {
    let steps = "{ pre-commit = true }, 'test -e .git/xtask-snapshot || helper hold step', \
                 'helper require 1 b'";
    let project = about_to_commit(&LINT.replace("{ pre-commit = true }", steps), "true");
    let running = project.start("hook run pre-commit");
    let held = project.held("step");
    project.write("b", "2\n").git("add b");
    project.write("b", "1\n");
    held.release();

    running.finish().exits(1);
}

#[test]
fn a_snapshot_that_was_killed_with_loans_gives_later_steps_nothing_of_the_users() {
    let project = about_to_commit(LINT, "helper hold hook");
    project
        .write("b", "unstaged")
        .write(".venv/bin/tool", "mine");
    let mut running = project.start("hook run pre-commit");
    let held = project.held("hook");
    running.child.kill().unwrap();
    held.assert_ends();

    project.wait_for_guardians();
    let steps = "'mkdir -p .venv/bin', 'echo built > .venv/bin/tool', 'git tag from-step'";
    project
        .config(&LINT.replace("{ pre-commit = true }", steps))
        .git("add .config");

    project.run("hook run pre-commit").passes();
    assert_eq!(
        [project.read(".venv/bin/tool"), project.git("tag")],
        ["mine", ""]
    );
}

#[test]
fn a_commit_does_not_wait_for_a_long_run() {
    for steps in ["{ pre-commit = true }", "'helper mark ran'"] {
        let config = LINT.replace("{ pre-commit = true }", steps)
            + "[[gate]]\nname = 'long'\nneeds = []\nsteps = ['helper hold long']";
        let project = about_to_commit(&config, "helper mark ran");
        let long = project.start("gate long");
        let held = project.held("long");

        Running::start(&mut project.git_command("commit -m two"))
            .finish()
            .passes()
            .never_says("waiting");

        project.run("lint").passes();
        held.release();
        long.finish().passes();
        assert!(project.marks().len() >= 2);
    }
}

#[test]
fn stock_hooks_stay_in_place_beside_unrelated_edits_and_not_beside_related_ones() {
    let project = about_to_commit(LINT, "");
    project
        .write(".pre-commit-config.yaml", stock("{id: check-json}"))
        .write("c.json", "{}")
        .git("add .");

    project
        .write("b", "unstaged")
        .run("hook run pre-commit")
        .passes()
        .never_says("snapshot");

    project.write("c.json", "{").git("add c.json");
    project
        .write("c.json", "{}")
        .run("hook run pre-commit")
        .exits(1);

    project
        .write("c.json", "{")
        .write(".pre-commit-config.yaml", stock(""))
        .run("hook run pre-commit")
        .exits(1);
}

#[test]
fn a_merge_checks_its_conflicts_and_a_renamed_file_is_not_new() {
    let project = about_to_commit(LINT, "");
    let hooks = local(&["entry: helper mark, require_serial: true, stages: [pre-commit]"])
        + &stock("{id: check-added-large-files, args: [--maxkb=1]}").replace("repos:\n", "");
    let large: String = (0..1000).map(|n| format!("{n}\n")).collect();
    project
        .write(".pre-commit-config.yaml", hooks)
        .git("commit --no-verify -am hooks; checkout -b topic");
    project
        .write("a", "topic\n")
        .git("commit --no-verify -am topic; checkout main");

    project
        .write("a", "main\n")
        .write("large", &large)
        .git("add .; commit --no-verify -m main; checkout topic");

    project.try_git("merge main").exits(1);
    project
        .write("a", "topic\n")
        .git("add a; commit --no-edit; mv large moved");
    project
        .write("moved", large.clone() + "more\n")
        .write("later", "")
        .git("add moved; add -N later; commit -m moved");
    assert_eq!(project.marks(), ["a", "moved"]);

    project.write("copy", large + "more\n").git("add copy");
    project
        .try_git("commit -m copy")
        .exits(1)
        .says("copy: 4 KB is above the limit");
}

#[test]
fn every_kind_of_hook_runs_its_stage_with_gits_arguments() {
    let kinds = [
        ("pre-merge-commit", ""),
        ("prepare-commit-msg", "$PRE_COMMIT_COMMIT_MSG_SOURCE $1"),
        ("post-commit", "$1"),
        ("post-checkout", "$PRE_COMMIT_CHECKOUT_TYPE"),
        ("post-merge", "$PRE_COMMIT_IS_SQUASH_MERGE"),
        ("post-rewrite", "$PRE_COMMIT_REWRITE_COMMAND"),
        ("pre-rebase", "$PRE_COMMIT_PRE_REBASE_UPSTREAM"),
    ];

    let hooks = kinds.map(|(kind, words)| {
        format!(
            "entry: \"sh -c 'helper mark {kind} {words}' -\", stages: [{kind}], always_run: true"
        )
    });
    let types = kinds.map(|(kind, _)| kind).join(", ");
    let project = Project::empty();
    let hooks = local(&hooks.each_ref().map(String::as_str));
    project.write(
        ".pre-commit-config.yaml",
        format!("default_install_hook_types: [{types}]\n{hooks}"),
    );

    project.git("init; add .; commit -m one; branch old");
    project.run("hook install").passes();
    for (command, expected) in [
        ("checkout -b topic", "post-checkout 1"),
        (
            "commit --amend -m two",
            "prepare-commit-msg message .git/COMMIT_EDITMSG, post-commit, post-rewrite amend",
        ),
        (
            "merge --allow-unrelated-histories --no-edit old",
            "pre-merge-commit, prepare-commit-msg merge .git/MERGE_MSG, post-merge 0",
        ),
    ] {
        project.git(command);
        assert_eq!(project.take_marks().join(", "), expected);
    }

    project.git("rebase --force-rebase old");
    assert_eq!(project.marks()[0], "pre-rebase old");
}

/// A commit-msg hook that appends a line to the message, and to `files`.
fn signing_hook(files: &str) -> String {
    local(&[&format!(
        "entry: helper append Signed {files}, stages: [commit-msg]"
    )])
}

#[test]
fn a_message_hook_may_edit_the_message_and_no_tracked_file() {
    let project = about_to_commit(LINT, "");

    project
        .write(".pre-commit-config.yaml", signing_hook(""))
        .git("commit -am two");
    assert_eq!(project.git("log -1 --format=%B"), "two\nSigned");

    project
        .write(".pre-commit-config.yaml", signing_hook("b"))
        .try_git("commit -am three")
        .exits(1);
}

#[cfg(unix)]
#[test]
fn a_hook_can_back_up_move_and_overwrite_untracked_files_without_losing_any() {
    let script = "sed -i.bak s/old/new/ small; mv note moved; git add moved\n\
                  cp -a x.gen saved; echo test > x.gen; mv saved x.gen\n\
                  mv large large.old; echo new > large; cat .venv/lib/0; echo 1 > .venv/stamp";
    let project = about_to_commit(LINT, script);
    let large = "x".repeat(9 << 20);
    for n in 0..300 {
        project.write(&format!(".venv/lib/{n}"), "");
    }
    project
        .write("b", "unstaged")
        .write("small", "old\n")
        .write("x.gen", "mine")
        .write("large", &large);

    for round in ["first", "second"] {
        project.write("note", round).write("a", round).git("add a");
        project
            .try_git("commit -m next")
            .passes()
            .says("large is left as you have it");
        assert_eq!(project.git("show HEAD:moved"), round);

        if round == "first" {
            assert_eq!(
                ["small", "small.bak", "x.gen"].map(|name| project.read(name)),
                ["new\n", "old\n", "mine"]
            );
        }
    }

    assert!(
        project.read("large") == large && !project.has("large.old") && project.has(".venv/stamp")
    );
}

#[test]
fn hooks_see_the_users_line_ends_and_times_and_a_fix_comes_back() {
    let project = about_to_commit(
        LINT,
        "test a -nt z; helper mark newer; helper replace 'ugly\n' 'tidy\n' a",
    );
    project
        .write_with_old_time("z", "")
        .git("config core.autocrlf true; add z");
    project.git("config core.eol lf; config core.safecrlf false");
    project
        .write(".gitattributes", "hook -text\n")
        .git("add .gitattributes");

    project
        .write("b", "unstaged")
        .try_git("commit -m two")
        .exits(1)
        .says("in a snapshot");
    assert_eq!(
        (project.marks().join(""), project.read("a")),
        ("newer".to_owned(), "tidy\n".to_owned())
    );
}

#[test]
fn neither_an_earlier_steps_work_nor_the_users_late_staging_slips_into_the_commit() {
    let project = about_to_commit(
        &format!("[setup]\nsteps = ['echo step > b', 'touch made']\n{LINT}"),
        "git add --all",
    );

    project
        .write("b", "unstaged")
        .run("hook run pre-commit")
        .passes();
    assert_eq!(project.git("diff --cached --name-only"), "a");

    let steps = "{ pre-commit = true }, 'helper require ugly a'";
    let once = "test -e \"$GATES_TEST_MARKS\" || helper mark held + hold hook";
    let project = about_to_commit(&LINT.replace("{ pre-commit = true }", steps), once);
    let running = project.write("b", "unstaged").start("hook run pre-commit");
    let held = project.held("hook");
    project.write("a", "late").git("add a");
    held.release();

    running.finish().exits(1).says("a lacks `ugly`");
}

#[test]
fn the_snapshot_follows_the_index_without_a_checkout() {
    let script = "helper mark $(helper show $(git ls-files -co --exclude-standard '[a-f]*'))";
    let project = about_to_commit(LINT, script).env("GATES_LOG", "xtask_hooks=debug");
    project.write("z", "staged").git("add z");
    project.write("z", "unstaged");
    project.run("hook run pre-commit").passes();
    project.take_marks();

    let seen = || {
        project
            .run("hook run pre-commit")
            .passes()
            .says("in a snapshot")
            .never_says("updating the snapshot");
        project.take_marks().concat()
    };

    project.write("c/d", "new\n").git("add c");
    assert_eq!(seen(), "ugly 1 new");

    project.remove("c").write("c", "file\n").git("add c");
    assert_eq!(seen(), "ugly 1 file");

    project.write("a", "part\n").git("add a");
    project.write("a", "rest\n");
    assert_eq!(seen(), "part 1 file");

    project.git("rm --quiet --force b; mv c e");
    assert_eq!(seen(), "part file");
}

#[test]
fn a_file_that_a_hook_unstages_is_gone_from_the_next_snapshot() {
    let script = "if [ -n \"$DROP\" ]; then git rm -q --cached n; fi; helper mark [mn]*";
    let project = about_to_commit(LINT, script);
    project.write("m", "").write("n", "").git("add m n");
    project.write("b", "unstaged");

    crate::support::finish(project.command("hook run pre-commit").env("DROP", "yes"));
    project.remove("n").take_marks();

    project.run("hook run pre-commit").passes();
    assert_eq!(project.marks(), ["m"]);
}

#[test]
fn a_conflict_is_refused_also_in_a_snapshot_that_is_up_to_date() {
    let project = about_to_commit(LINT, "true");
    project
        .write("b", "unstaged")
        .git("commit -m two; branch other HEAD~1; checkout b; checkout other");
    project.write("a", "other\n").git("commit -am other");

    project.try_git("merge main").exits(1);
    project.run("lint --staged").exits(3).says("unmerged");
}

#[cfg(unix)]
#[test]
fn an_unstaged_edit_that_keeps_size_and_time_is_not_checked() {
    let project = about_to_commit(LINT, "helper mark $(helper show b)");
    project.write_with_old_time("b", "1\n").git("add b");
    project.settle().write_with_same_time("b", "2\n");

    project.run("hook run pre-commit").passes();
    assert_eq!(project.marks(), ["1"]);
}

#[test]
fn a_submodule_is_written_again_only_if_it_has_changed() {
    let script = "helper mark $(helper show part/file)\n\
                  if [ -n \"$SPOIL\" ]; then echo spoilt > part/file; fi";
    let project = about_to_commit(LINT, script).env("GATES_LOG", "gates_host=debug");
    project.write("../part/file", "first").git(
        "-C ../part init; -C ../part add .; -C ../part commit -m first; submodule add ../part part",
    );
    project.write("b", "unstaged");

    let is_written = |spoils: &str| {
        let mut hook = project.settle().command("hook run pre-commit");
        let outcome = crate::support::finish(hook.env("SPOIL", spoils));
        outcome.all().replace('\\', "/").contains("prøject/part\n")
    };

    // The first update may be too fresh to be noted.
    assert!(is_written(""));
    is_written("");
    assert!(!is_written("yes"));
    assert!(is_written(""));

    project
        .write("part/file", "second")
        .git("-C part commit -am second; add part");
    assert!(is_written(""));
    assert_eq!(
        project.marks(),
        ["first", "first", "first", "first", "second"]
    );
}

#[test]
fn a_nested_submodule_is_seen_once_it_is_initialised() {
    let project = about_to_commit(LINT, "test -e part/inner/file");
    project.write("../inner/file", "").write("../part/file", "").git(
        "-C ../inner init; -C ../inner add .; -C ../inner commit -m a; -C ../part init; \
         -C ../part submodule add ../inner inner; -C ../part commit -m a; submodule add ../part part",
    );
    project.write("b", "unstaged");
    for _ in 0..2 {
        project.settle().run("hook run pre-commit").exits(1);
    }

    project.git("submodule update --init --recursive");
    project.run("hook run pre-commit").passes();
}
