//! The same commit under the real pre-commit and under xtask: the same verdict, commit, index and working tree.
#![cfg(unix)]
#![allow(clippy::print_stdout)]

use std::collections::BTreeSet;

use crate::pre_commit::local;
use crate::support::{Dice, Project, finish};

/// Each is a script, and its keys.
const HOOKS: [(&str, &str); 9] = [
    (
        "helper mark \"$@\"; ! grep -q ugly \"$@\"",
        "files: '\\.c$'",
    ),
    (
        "! git grep -q unstaged -- '*.c' '*.h'",
        "pass_filenames: false",
    ),
    ("sed -i s/ugly/tidy/ \"$@\"", "files: '\\.c$'"),
    (
        "sed -i s/ugly/tidy/ \"$@\" && git add \"$@\"",
        "files: '\\.c$'",
    ),
    (
        "mkdir -p gen && cat *.c | cksum > gen/sum && cksum < other.h > sum.log",
        "pass_filenames: false",
    ),
    (
        "cat *.c | cksum > sum && git add sum",
        "pass_filenames: false",
    ),
    (
        "b=$(git rev-parse --abbrev-ref HEAD); helper mark $b; test $b != main",
        "always_run: true, pass_filenames: false",
    ),
    ("cat .venv/tool", "pass_filenames: false"),
    (
        "echo Signed-off-by: $(git config user.name) >> \"$1\"",
        "stages: [commit-msg]",
    ),
];

const FIRST_COMMIT: &str =
    "seq 20 > a.c; seq 21 40 > b.c; seq 41 60 > c.c; seq 5 > other.h; printf '.venv/\\n*.log\\n' > .gitignore
    git init -q; git add .; git commit -qm one";

/// Both sides change line 10 of c.c, and main brings a file that hooks would refuse.
const DIVERGE: &str = "git checkout -qb topic; sed -i 10s/.*/topic/ c.c; git commit -qam topic; git checkout -q main
    sed -i 10s/.*/main/ c.c; echo ugly > theirs.c; git add .; git commit -qm main; git checkout -q topic";

/// Each leaves the shell in the folder in which the commit is made.
const PLACES: [&str; 5] = [
    "",
    "git checkout -qb topic",
    "git worktree add -q ../linked",
    "DIVERGE; ! git merge -q main; git checkout -q --ours c.c; git add c.c",
    "DIVERGE; ! git rebase -q main; git checkout -q --theirs c.c; git add c.c",
];

/// An unstaged edit is far from every fix: where they meet, pre-commit drops all fixes, and xtask does not.
const EDITS: [&str; 10] = [
    "sed -i 1s/.*/ugly/ a.c; git add a.c",
    "sed -i 2s/.*/fine/ b.c; git add b.c",
    "echo ugly > new.c; git add new.c",
    "git mv b.c renamed.c",
    "sed -i 20s/.*/unstaged/ a.c",
    "echo unstaged >> other.h",
    "rm c.c",
    "echo note > note.txt; mkdir -p gen; echo old > gen/sum",
    "mkdir .venv; echo tool > .venv/tool",
    "echo old > sum.log",
];

const COMMITS: [&str; 4] = ["", "", "-a", "a.c"];

const PICTURE: &str =
    "git log -1 --format='%T %B'; git ls-files -s; git status --porcelain --ignored
    find . -name .git -prune -o ! -type d -printf '%p %y %m ' -exec cksum {} ';' | sort";

#[test]
#[ignore = "needs pre-commit"]
fn commits_end_as_they_do_under_pre_commit() {
    let number = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };

    let first = number("PARITY_SEED", 0);
    let mut verdicts = [0, 0];
    for seed in first..first + number("PARITY_ROUNDS", 40) {
        let mut dice = Dice(seed);
        let hooks = [dice.pick(&HOOKS), dice.pick(&HOOKS)];
        let place = dice.pick(&PLACES).replace("DIVERGE", DIVERGE);
        let edits = Vec::from_iter(EDITS.into_iter().filter(|_| dice.below(5) < 2)).join("\n");
        let commit = format!("git commit -qm two {}", dice.pick(&COMMITS));
        let [ours, theirs] = ["\"$TEST_XTASK\" hook install", "pre-commit install"]
            .map(|install| outcome(&hooks, &place, &format!("{install}\n{edits}"), &commit));
        assert_eq!(
            ours, theirs,
            "seed {seed}: {hooks:?}\n{place}\n{edits}\n{commit}"
        );

        verdicts[usize::from(ours.0)] += 1;
    }

    println!(
        "{} commits were refused, and {} made",
        verdicts[0], verdicts[1]
    );
    assert!(verdicts.iter().all(|&count| count > 0));
}

/// Whether the commit was made, what the repository holds then, and what the hooks saw.
fn outcome(
    hooks: &[(&str, &str)],
    place: &str,
    preparation: &str,
    commit: &str,
) -> (bool, String, BTreeSet<String>) {
    let project = Project::with_steps("{ pre-commit = true }");
    let mut entries = Vec::new();
    for (index, (script, keys)) in hooks.iter().enumerate() {
        project.write(&format!("hook{index}"), script);
        entries.push(format!(
            "entry: sh hook{index}, require_serial: true, {keys}"
        ));
    }

    let hooks = local(&Vec::from_iter(entries.iter().map(String::as_str)));
    let settings =
        "default_install_hook_types: [pre-commit, commit-msg]\ndefault_stages: [pre-commit]\n";
    project
        .write(".pre-commit-config.yaml", format!("{settings}{hooks}"))
        .git("version");
    let state = project.outside.join("peer");
    let project = project.env("PRE_COMMIT_HOME", state);
    let folder = if place.contains("worktree") {
        "../linked"
    } else {
        "."
    };

    let sh = |script: &str| finish(project.tool("sh").args(["-ec", script]));
    sh(&format!(
        "{FIRST_COMMIT}\n{place}\ncd {folder}\n{preparation}"
    ))
    .passes();
    let is_made = sh(&format!("cd {folder}; {commit}")).code == Some(0);

    // As a set: for a merge, pre-commit gives the files in no fixed order.
    let seen = project
        .marks()
        .join(" ")
        .split(' ')
        .map(str::to_owned)
        .collect();
    (
        is_made,
        sh(&format!("cd {folder}; {PICTURE}")).passes().stdout,
        seen,
    )
}
