//! What the hooks of a commit check, and that they spare the user's work.

use std::collections::BTreeMap;
use std::path::Path;

use super::{with_remote, with_submodule};
use crate::pre_commit::{local, stock, with_hooks};
use crate::support::{Dice, Project, Running};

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
