//! pre-commit's hooks, and git's.

use std::fs;
use std::process::Command;

use crate::measure::{Work, time};
use crate::support::{Project, finish, gate_of};
use crate::workload::{tree, words};

fn ten_stock_hooks() -> String {
    let ids = "trailing-whitespace end-of-file-fixer mixed-line-ending fix-byte-order-marker check-merge-conflict check-added-large-files check-case-conflict check-yaml check-json detect-private-key";
    let listed: String = ids.split(' ').map(|id| format!("  - id: {id}\n")).collect();
    format!("repos:\n- repo: builtin\n  hooks:\n{listed}")
}

/// Ten stock hooks before a commit: the installed hook alone, and with git's own work around it.
pub fn commit(work: &Work) {
    let config = format!(
        "hooks.pre-commit = ['g']\n{}",
        gate_of("{ pre-commit = true }")
    );
    let [(ours, size), (peer, _)] = [(); 2].map(|()| tree(work, &config, &ten_stock_hooks()));
    ours.run("hook install").passes();
    time(&mut words(&peer, "prek install"));
    for (edits, unstaged) in [("", 0), (", with unstaged edits", 3)] {
        let stage = |project: &Project| {
            for n in 0..5 + unstaged {
                project.write(
                    &format!("src/changed{n}.cpp"),
                    format!("int a{};\n", gates_host::random()),
                );
            }
            project.git("add src/changed0.cpp src/changed1.cpp src/changed2.cpp src/changed3.cpp src/changed4.cpp");
        };

        for project in [&ours, &peer] {
            stage(project);
            project.git("add --all; commit --quiet --no-verify -m start");
        }

        for (what, command) in [
            ("The commit hook", "sh .git/hooks/pre-commit"),
            ("`git commit`", "git commit -m next"),
        ] {
            let prepare = |project: &Project| {
                stage(project);
                words(project, command)
            };
            work.compare(
                &format!("{what} for 5 of {size}{edits}"),
                "prek",
                || prepare(&ours),
                || prepare(&peer),
            );
        }
    }
}

pub fn hooks(work: &Work) {
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), &ten_stock_hooks());

    // A real repository has faults: fix those that can be, and leave out the files with others.
    project.run("gate");
    for file in project.run("gate --format json").fields("finding", "file") {
        let _ = fs::remove_file(project.path(&file));
    }
    let prek = || words(&project, "prek run --all-files");
    finish(&mut prek());
    project.git("add --all; commit --quiet --allow-empty -m fixed");
    let first = || {
        fs::remove_dir_all(&project.home).unwrap();
        project.command("gate")
    };

    work.compare(
        &format!("Ten stock hooks on {size}, first run"),
        "prek",
        first,
        prek,
    );
    work.compare(
        &format!("Ten stock hooks on {size}, repeat run"),
        "prek",
        || project.command("gate"),
        prek,
    );
}

pub fn clang_format(work: &Work) {
    let hooks = "repos:\n- repo: local\n  hooks:\n  - {id: clang-format, name: clang-format, entry: clang-format -i, language: python, additional_dependencies: [clang-format==18.1.8], types: [c++]}\n";
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), hooks);
    project.write("changed.cpp", "").git("add --all");
    for _ in 0..3 {
        project.settle().run("gate");
    }

    project.git("commit --quiet -am formatted");
    time(words(&project, "prek prepare-hooks").env("PREK_UV_SOURCE", "pip"));
    let edit = |command: Command| {
        project.write("changed.cpp", format!("int a{};\n", gates_host::random()));
        command
    };

    work.compare(
        &format!("clang-format on {size}, one changed"),
        "prek",
        || edit(project.command("gate")),
        || edit(words(&project, "prek run --all-files")),
    );
}

pub fn push(work: &Work) {
    let (project, size) = tree(work, &gate_of("'true'"), &ten_stock_hooks());
    project.write(
        "../lines",
        format!(
            "refs/heads/main {} refs/heads/main {}\n",
            project.git("commit --allow-empty -m next; rev-parse HEAD"),
            project.git("rev-parse HEAD~1")
        ),
    );
    time(&mut project.command("hook install"));
    time(&mut project.command("gate"));
    let hook = || {
        let mut command = project.tool(project.path(".git/hooks/pre-push"));
        command
            .args(["origin", "../remote"])
            .stdin(fs::File::open(project.outside.join("lines")).unwrap());
        command
    };

    work.compare(
        &format!("The pre-push hook on {size}, pass remembered"),
        "`git status`",
        hook,
        || words(&project, "git status"),
    );
}
