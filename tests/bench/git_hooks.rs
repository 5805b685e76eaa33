//! pre-commit's hooks, and git's.

use std::fs;
use std::process::Command;

use crate::measure::{Work, time};
use crate::support::{Project, finish, gate_of};
use crate::workload::{external, tree};

const TEN_STOCK_HOOKS: &str = "\
repos:
- repo: builtin
  hooks:
  - id: trailing-whitespace
  - id: end-of-file-fixer
  - id: mixed-line-ending
  - id: fix-byte-order-marker
  - id: check-merge-conflict
  - id: check-added-large-files
  - id: check-case-conflict
  - id: check-yaml
  - id: check-json
  - id: detect-private-key
";

const CLANG_FORMAT_HOOK: &str = "\
repos:
- repo: local
  hooks:
  - {id: clang-format, name: clang-format, entry: clang-format -i, language: python, \
     additional_dependencies: [clang-format==18.1.8], types: [c++]}
";

/// Gives a C++ file content that it has not had before.
fn edit<'a>(project: &'a Project, name: &str) -> &'a Project {
    project.write(name, format!("int a{};\n", gates_host::random()))
}

/// Edits five files and stages them, and edits `unstaged` more.
fn stage_five_edits(project: &Project, unstaged: usize) -> &Project {
    for number in 0..5 + unstaged {
        edit(project, &format!("src/changed{number}.cpp"));
    }

    project.git(
        "add src/changed0.cpp src/changed1.cpp src/changed2.cpp src/changed3.cpp src/changed4.cpp",
    );
    project
}

/// Ten stock hooks before a commit: the installed hook alone, and with git's own work around it.
pub fn commit(work: &Work) {
    let config = format!(
        "hooks.pre-commit = ['g']\n{}",
        gate_of("{ pre-commit = true }")
    );
    let (ours, size) = tree(work, &config, TEN_STOCK_HOOKS);
    let (peer, _) = tree(work, &config, TEN_STOCK_HOOKS);
    ours.run("hook install").passes();
    time(&mut external(&peer, "prek install"));

    for (edits, unstaged) in [("", 0), (", with unstaged edits", 3)] {
        for project in [&ours, &peer] {
            stage_five_edits(project, unstaged);
            project.git("add --all; commit --quiet --no-verify -m start");
        }

        for (what, command) in [
            ("The commit hook", "sh .git/hooks/pre-commit"),
            ("`git commit`", "git commit -m next"),
        ] {
            work.compare(
                &format!("{what} for 5 of {size}{edits}"),
                "prek",
                || external(stage_five_edits(&ours, unstaged), command),
                || external(stage_five_edits(&peer, unstaged), command),
            );
        }
    }
}

/// The commit hook with a hook that is not built in, and does nothing.
pub fn program_hook(work: &Work) {
    let config = format!(
        "hooks.pre-commit = ['g']\n{}",
        gate_of("{ pre-commit = true }")
    );
    let hooks =
        "repos:\n- repo: local\n  hooks: [{id: a, name: a, entry: 'true', language: system}]\n";
    let (project, size) = tree(work, &config, hooks);

    let compare = |edits: &str, unstaged: usize| {
        time(&mut stage_five_edits(&project, unstaged).command("hook run pre-commit"));
        work.compare(
            &format!("A hook that is a program, for 5 of {size}{edits}"),
            "prek",
            || stage_five_edits(&project, unstaged).command("hook run pre-commit"),
            || external(stage_five_edits(&project, unstaged), "prek run"),
        );
    };
    stage_five_edits(&project, 1).git("add --all; commit --quiet -m start");
    compare("", 0);
    compare(", with an unstaged edit", 1);

    project
        .write("../part/file", "")
        .git("-C ../part init; -C ../part add .; -C ../part commit -m a");
    for number in 0..50 {
        project.git(&format!("submodule add ../part parts/{number}"));
    }
    project.git("commit --quiet -m parts");
    compare(", with that edit and 50 submodules", 1);
}

/// Ten stock hooks on every file.
pub fn hooks(work: &Work) {
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), TEN_STOCK_HOOKS);

    // A real repository has faults: fix those that can be, and leave out the files with others.
    project.run("gate");
    for file in project.run("gate --format json").fields("finding", "file") {
        let _ = fs::remove_file(project.path(&file));
    }
    finish(&mut prek_on_all_files(&project));
    project.git("add --all; commit --quiet --allow-empty -m fixed");

    work.compare(
        &format!("Ten stock hooks on {size}, first run"),
        "prek",
        || {
            fs::remove_dir_all(&project.home).unwrap();
            project.command("gate")
        },
        || prek_on_all_files(&project),
    );
    work.compare(
        &format!("Ten stock hooks on {size}, repeat run"),
        "prek",
        || project.command("gate"),
        || prek_on_all_files(&project),
    );
}

fn prek_on_all_files(project: &Project) -> Command {
    external(project, "prek run --all-files")
}

/// A slow hook on every file, when only one file has changed.
pub fn clang_format(work: &Work) {
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), CLANG_FORMAT_HOOK);
    project.write("changed.cpp", "").git("add --all");
    for _ in 0..3 {
        project.settle().run("gate");
    }

    project.git("commit --quiet -am formatted");
    time(external(&project, "prek prepare-hooks").env("PREK_UV_SOURCE", "pip"));

    work.compare(
        &format!("clang-format on {size}, one changed"),
        "prek",
        || edit(&project, "changed.cpp").command("gate"),
        || prek_on_all_files(edit(&project, "changed.cpp")),
    );
}

/// The pre-push hook, for a commit that has passed its gates already.
pub fn push(work: &Work) {
    let (project, size) = tree(work, &gate_of("'true'"), TEN_STOCK_HOOKS);
    let local = project.git("commit --allow-empty -m next; rev-parse HEAD");
    let remote = project.git("rev-parse HEAD~1");
    project.write(
        "../lines",
        format!("refs/heads/main {local} refs/heads/main {remote}\n"),
    );

    time(&mut project.command("hook install"));
    time(&mut project.command("gate"));

    work.compare(
        &format!("The pre-push hook on {size}, pass remembered"),
        "`git status`",
        || pre_push_hook(&project),
        || external(&project, "git status"),
    );
}

/// The installed hook, called as git calls it.
fn pre_push_hook(project: &Project) -> Command {
    let lines = fs::File::open(project.outside.join("lines")).unwrap();

    let mut command = project.tool(project.path(".git/hooks/pre-push"));
    command.args(["origin", "../remote"]).stdin(lines);
    command
}
