//! A commit under xtask ends as it does under the real pre-commit: with the same verdict, commit,
//! index and working tree.
#![cfg(unix)]
#![allow(clippy::print_stdout)]

use std::collections::BTreeSet;

use crate::pre_commit::local;
use crate::support::{Dice, Project, number_from_env};

/// Each hook's script, and its keys in the config.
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

/// The states in which a commit is made: on main, on a branch, in a linked worktree, during a
/// merge, and during a rebase.
const PLACES: [&str; 5] = [
    "",
    "git checkout -qb topic",
    "git worktree add -q ../linked",
    "DIVERGE; ! git merge -q main; git checkout -q --ours c.c; git add c.c",
    "DIVERGE; ! git rebase -q main; git checkout -q --theirs c.c; git add c.c",
];

/// Each unstaged edit is far from every fix. Where the two conflict, pre-commit drops all fixes,
/// and xtask does not.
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

/// Arguments for `git commit`.
const COMMITS: [&str; 4] = ["", "", "-a", "a.c"];

const PRINT_STATE: &str =
    "git log -1 --format='%T %B'; git ls-files -s; git status --porcelain --ignored
    find . -name .git -prune -o ! -type d -printf '%p %y %m ' -exec cksum {} ';' | sort";

/// How a commit ended.
#[derive(Debug, PartialEq)]
struct Ending {
    is_made: bool,
    /// The last commit, the index and the working tree.
    state: String,
    /// What the hooks marked. A set, since pre-commit gives a merge's files in no fixed order.
    seen: BTreeSet<String>,
}

#[test]
#[ignore = "needs pre-commit"]
fn commits_end_as_they_do_under_pre_commit() {
    let first = number_from_env("PARITY_SEED", 0);
    let rounds = number_from_env("PARITY_ROUNDS", 40);

    let mut verdicts = [0, 0];
    for seed in first..first + rounds {
        let mut dice = Dice(seed as u64);
        let hooks = [dice.pick(&HOOKS), dice.pick(&HOOKS)];
        let place = dice.pick(&PLACES).replace("DIVERGE", DIVERGE);
        let edits = Vec::from_iter(EDITS.into_iter().filter(|_| dice.below(5) < 2)).join("\n");
        let commit = format!("git commit -qm two {}", dice.pick(&COMMITS));

        let [ours, theirs] = ["\"$TEST_XTASK\" hook install", "pre-commit install"]
            .map(|install| try_commit(&hooks, &place, &format!("{install}\n{edits}"), &commit));
        assert_eq!(
            ours, theirs,
            "seed {seed}: {hooks:?}\n{place}\n{edits}\n{commit}"
        );

        verdicts[usize::from(ours.is_made)] += 1;
    }

    println!(
        "{} commits were refused, and {} made",
        verdicts[0], verdicts[1]
    );
    assert!(verdicts.iter().all(|&count| count > 0));
}

fn project_with_hooks(hooks: &[(&str, &str)]) -> Project {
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
    project.write(".pre-commit-config.yaml", format!("{settings}{hooks}"));

    // Any call of git through the project writes the user's git config, which the scripts need.
    project.git("version");

    let state = project.outside.join("peer");
    project.env("PRE_COMMIT_HOME", state)
}

/// Runs the scripts `place`, `preparation` and `commit` in a new repository.
fn try_commit(hooks: &[(&str, &str)], place: &str, preparation: &str, commit: &str) -> Ending {
    let project = project_with_hooks(hooks);
    let folder = if place.contains("worktree") {
        "../linked"
    } else {
        "."
    };
    let setup = format!("{FIRST_COMMIT}\n{place}\ncd {folder}\n{preparation}");
    project.sh(&setup).passes();

    let committed = project.sh(&format!("cd {folder}; {commit}"));

    let marks = project.marks().join(" ");
    let state = project.sh(&format!("cd {folder}; {PRINT_STATE}")).passes();
    Ending {
        is_made: committed.code == Some(0),
        state: state.stdout,
        seen: marks.split(' ').map(str::to_owned).collect(),
    }
}
