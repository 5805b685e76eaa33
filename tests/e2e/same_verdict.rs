//! Ordinary configs on which Windows' habits differ from Linux's.

use crate::pre_commit::{local, with_hooks};
use crate::support::{Project, gate_of};

#[test]
fn run_script_and_hooks_find_the_same_shell_and_read_the_first_line() {
    let steps = "'bash x.sh run', 'sh x.sh sh', './x.sh direct', { run = 'tool bare', path = 'bin' }, 'test -x bin/tool', \
                 { shell = 'bash', script = '. ./x.sh script' }, { pre-commit = true }";
    let project = Project::with_steps(steps);
    project.write_executable("x.sh", "#!/usr/bin/env bash\nhelper mark \"$1\"\n");

    project.write_executable("bin/tool", "#!/bin/sh -e\nhelper mark \"$1\"\n");
    let hooks = local(&[
        "entry: bash x.sh hook, files: x.sh",
        "entry: x.sh own, language: script, files: x.sh",
    ]);

    project
        .write(".pre-commit-config.yaml", hooks)
        .stage()
        .run("gate")
        .passes();
    assert_eq!(
        project.marks(),
        ["run", "sh", "direct", "bare", "script", "hook", "own"]
    );
}

#[test]
fn a_script_earlier_on_path_goes_before_a_program() {
    let project = Project::with_steps("{ run = 'helper say program', path = 'bin' }");
    project.write_executable("bin/helper", "#!/bin/sh\necho script\n");
    assert_eq!(project.output(), "script\n");
}

#[test]
fn a_first_line_may_name_a_program_in_the_project() {
    let project = Project::with_steps("'./x.sh'");
    project.fake_tool("tools/sh", "own");
    project.write_executable("x.sh", "#!../tools/sh\necho another\n");
    assert_eq!(project.output(), "own");
}

#[test]
fn a_shell_gets_its_arguments_as_they_are() {
    let words = [
        "it's",
        "*.txt",
        "a \"b\" c",
        "{a,b}",
        "~",
        "@a.txt",
        r"\\nas\x",
        r"C:\O'B\",
        "x\ny",
        "",
        r"a b\",
        "ü",
    ];

    let list = serde_json::to_string(&[&["bash", "x.sh"][..], &words].concat()).unwrap();
    let project = Project::with_steps(&format!("{{ run = {list} }}"));
    project
        .write("x.sh", "printf '[%s]' \"$@\"")
        .write("a.txt", "wrong");
    assert_eq!(
        project.output(),
        words.map(|word| format!("[{word}]")).concat()
    );
}

fn pwsh_step(script: &str) -> String {
    format!("{{ shell = 'pwsh', script = '''{script} ''', capture = 'x' }}")
}

#[test]
#[ignore = "needs pwsh"]
fn pwsh_keeps_text_and_takes_a_whole_script() {
    let whole = "using namespace System.IO\n\
                 param($name = 'José ✓')\n\
                 [Path]::GetFileName(\"a/$name\"); helper say ü | helper upper";
    let project = Project::with_steps(&format!(
        "{}, 'echo {{{{ captured.x }}}}'",
        pwsh_step(whole)
    ));
    assert_eq!(project.output(), "José ✓\nÜ\n");

    for (script, reason) in [
        ("exit 3", "exit code 3"),
        ("helper exit 4; 'late'", "exit code"),
        ("if (", "exit code 1"),
    ] {
        Project::with_steps(&pwsh_step(script))
            .run("gate")
            .exits(1)
            .says(reason);
    }
}

#[test]
fn files_are_changed_once_a_scanner_has_let_go_of_them() {
    let steps = "'helper grip d/e', 'rm -r d', 'helper grip a', 'mv a moved', 'helper grip c', 'cp b c', 'helper grip b', \
                 'echo new > b', 'helper grip p.zip', { archive = { from = '.config', to = 'p.zip' } }, \
                 'helper grip c', { pre-commit = true }";
    let project = Project::with_steps(steps);

    for name in ["a", "b", "c", "d/e", "p.zip"] {
        project.write(name, "old \n");
    }

    project.write(
        ".pre-commit-config.yaml",
        crate::pre_commit::stock("{id: trailing-whitespace, files: ^c$}"),
    );

    project
        .stage()
        .run("gate")
        .exits(1)
        .says("trailing whitespace");
    assert_eq!(
        ["moved", "b", "c"].map(|name| project.read(name)),
        ["old \n", "new\n", "old\n"]
    );
    assert!(!project.has("d"));
}

/// Steps that leave a process running in a new folder.
fn leave_in_folder(name: &str) -> String {
    format!("'mkdir {name}', {{ run = 'helper leave child {name}', dir = '{name}' }}")
}

#[test]
fn what_a_step_has_left_running_does_not_block_cleanup() {
    let config = format!(
        "[[gate]]\nname = 'a'\nsteps = [{}]\n[[gate]]\nname = 'b'\nsteps = [{}]\ncleanup = ['rm -r b']\n\
         [[gate]]\nname = 'c'\nsteps = ['helper hold step']\n[cleanup]\nsteps = ['rm -r a']",
        leave_in_folder("a"),
        leave_in_folder("b")
    );
    let project = Project::new(&config);
    let running = project.start("gate");
    let of_a = project.held("a");
    let of_b = project.held("b");
    let step = project.held("step");
    assert!(!project.has("b") && of_a.is_alive());

    step.release();
    running.finish().passes();
    assert!(!project.has("a"));

    of_a.assert_ends();
    of_b.assert_ends();
}

#[test]
fn a_pattern_sees_the_line_ends_that_git_stores() {
    for pattern in ["entry: 'TODO$'", r"entry: 'TODO\nint', args: [--multiline]"] {
        let project = with_hooks(&local(&[&format!(
            "language: pygrep, files: c$, {pattern}"
        )]));
        project
            .write("a.c", "// TODO\r\nint a;\r\n")
            .git("init; config core.autocrlf true; add .");

        project.run("gate").exits(1).says("a.c:1: // TODO");
        project.git("config core.autocrlf false; add --renormalize .");
        project.run("gate").passes();
    }
}

/// Adds files with lower-case names, and a hook that names one of them in the wrong case.
fn with_files(project: Project) -> Project {
    project
        .write("src/a.c", "")
        .write_executable("src/x.sh", "#!/bin/sh\n");
    project
        .write(
            ".pre-commit-config.yaml",
            local(&["entry: src/X.sh, language: script"]),
        )
        .stage();

    project
}

#[test]
fn a_path_in_the_wrong_letter_case_fails() {
    for step in [
        "'cat Src/a.c'",
        "'cat src/A.c'",
        "'cd SRC'",
        "'cp Src/*.c .'",
        "'cp src/a.c Src/b.c'",
        "'cp -r src/a.c src/x.sh Src'",
        "'mv src/A.c b.c'",
        "'rm src/A.c'",
        "'helper upper < src/A.c'",
        "'echo > Src/b.c'",
        "'src/X.sh'",
        "{ run = 'helper folder', dir = 'Src' }",
        "{ archive = { from = 'Src', to = 'a.zip' } }",
        "{ run = 'x.sh', path = 'Src' }",
        "{ pre-commit = true }",
    ] {
        let outcome = with_files(Project::with_steps(step)).run("gate").exits(1);
        assert_eq!(
            outcome.all().contains("Linux tells the two apart"),
            cfg!(windows),
            "{step}"
        );
    }

    with_files(Project::new(&format!("{}artifacts = ['Src']", gate_of(""))))
        .run("gate")
        .exits(1);

    // Wine leaves the old spelling, so this shows only that the correction is not refused.
    with_files(Project::with_steps("'test ! -e Src', 'mv src Src'"))
        .run("gate")
        .passes();
}
