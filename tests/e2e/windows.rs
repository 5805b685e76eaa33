//! What only Windows has.

use crate::support::{Project, finish, gate_of};

fn with_cmd_script(script: &str) -> Project {
    Project::with_steps(&format!("{{ shell = 'cmd', script = '''\n{script}\n''' }}"))
}

#[test]
fn a_cmd_script_stops_at_a_failing_line() {
    for failing in [
        "helper exit 3",
        "helper exit 3 & rem why",
        "helper ^\n  exit 3",
        "if 1==1 (\n  helper exit 3\n  helper mark late\n)",
        "if 1==1 (helper exit 3) else (echo no)",
        "if 1==1 (helper exit 3) else echo no",
        "if 1==1 (helper exit 3) else (\n  echo no\n)",
        "helper exit 3\nhelper mark late || exit /b %errorlevel%",
        "helper exit 3\nset WORD=errorlevel",
        "if 1==1 (\n  helper exit 3\n  if %errorlevel% neq 0 exit 1\n)",
        "if 1==1 for %%c in (\n  3\n) do helper exit %%c",
        "set größe=3\nhelper exit %größe%",
        "for %%c in (3 0) do helper exit %%c",
        "call :sub\ngoto end\n:sub\nhelper exit 3\nhelper mark late\n:end",
        "exit /b 3",
    ] {
        let project = with_cmd_script(&format!("helper mark early\n{failing}\nhelper mark late"));
        project.run("gate").exits(1).says("exit code 3");
        assert_eq!(project.marks(), ["early"], "{failing}");
    }
}

#[test]
fn a_cmd_script_may_judge_a_failure_itself() {
    let script = "set X=\nhelper exit 1 || echo or\nhelper exit 2\nif errorlevel 2 echo two\n\
                  if 1==2 (echo no) else (echo else)\nfor %%w in (\n  a\n  b\n) do echo %%w\nhelper exit 0";
    assert_eq!(
        with_cmd_script(script).output().replace(" \r", "\r"),
        "or\r\ntwo\r\nelse\r\na\r\nb\r\n"
    );
}

#[test]
fn a_cmd_script_fails_if_a_batch_file_ends_it() {
    let with_tool = |lines: &str| {
        let project = with_cmd_script(&format!("cd sub\n{lines}"));
        project.write("sub/tool.cmd", "helper mark tool");
        project
    };

    for line in ["tool", "if 1==1 tool a", "(tool)", "tool || exit /b 1"] {
        with_tool(&format!("{line}\nhelper exit 3"))
            .run("gate")
            .exits(1)
            .says(&format!("ended early, at `{line}`"));
    }

    for lines in [
        "call tool\necho on",
        "tool\nif errorlevel 1 exit 1\nexit /b 0\nrem the end",
        "call tool\nif 1==1 exit /b\nhelper exit 3",
    ] {
        let project = with_tool(lines);
        project.run("gate").passes();
        assert_eq!(project.marks(), ["tool"], "{lines}");
    }
}

#[test]
fn a_script_in_an_inherited_folder_hides_no_program() {
    let project = with_cmd_script("exit 3");

    // As in the PATH that Git gives to hooks.
    project.write("../msys/cmd", "#!/bin/sh\n");
    let inherited = std::env::var_os("PATH").unwrap();
    let path = [project.outside.join("msys")]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    project
        .env("PATH", std::env::join_paths(path).unwrap())
        .run("gate")
        .exits(1)
        .says("exit code 3");
}

#[test]
fn two_names_that_differ_by_letter_case_never_become_one_file() {
    for step in [
        "'cp x/a.h y/A.h .'",
        "'mv x/a.h y/A.h .'",
        "{ copy = { from = ['x/a.h', 'y/A.h'], into = '.' } }",
    ] {
        let project = Project::with_steps(step);
        project
            .write("x/a.h", "x")
            .write("y/A.h", "y")
            .run("gate")
            .exits(1)
            .says("are one file on Windows");
        assert!(!project.has("a.h"));
    }

    let project = Project::with_command("true");
    project.write("a.h", "x").commit();
    project
        .write("a.h", "y")
        .git("-c core.ignorecase=false update-index --add A.h; commit -m both");
    project
        .run("gate --rev HEAD")
        .exits(3)
        .says("`A.h` and `a.h` are one file on Windows");
}

#[test]
fn a_pass_does_not_count_for_a_commit_that_spells_a_folder_otherwise() {
    let project = Project::new(&format!("[hooks]\n{}", gate_of("'cat src/a.c'")));
    project.write("Src/a.c", "").commit();
    project
        .remove("Src")
        .write("src/a.c", "")
        .run("gate")
        .passes();
    project
        .run("gate --rev HEAD")
        .exits(1)
        .says("`src` is spelt `Src`");
}

#[test]
fn a_cmd_script_keeps_its_text() {
    let project = with_cmd_script("set \"NAME=größe ✓\"\ntype \"%NAME%.txt\"\necho José");
    assert_eq!(
        project.write("größe ✓.txt", "inside ").output(),
        "inside José\r\n"
    );
}

#[test]
fn a_wrong_letter_case_that_may_pass_on_linux_gets_a_warning() {
    for command in [
        "helper show src/A.c",
        "echo > src/A.c",
        "cp .config/gates.toml src/A.c",
    ] {
        let project = Project::with_command(command);
        project
            .write("src/a.c", "")
            .run("gate")
            .passes()
            .says("warning")
            .says("`src/A.c` is spelt `src/a.c` on disk");
    }
}

#[test]
fn neither_wsls_bash_nor_the_stores_python_is_taken_for_the_real_one() {
    let project =
        Project::with_steps("\"bash -c 'echo git'\", 'python3', { run = 'bash', path = '../own' }");
    for (name, says) in [
        ("System32/bash", "wsl"),
        ("WindowsApps/python3", "store"),
        ("old/python", "2.7"),
        ("real/python", "real "),
        ("own/bash", "own"),
    ] {
        project.fake_tool(name, says);
    }

    project.write("../old/python27.dll", "");
    let inherited = std::env::var_os("PATH").unwrap();
    let first =
        ["System32", "WindowsApps", "old", "real"].map(|folder| project.outside.join(folder));
    let path = std::env::join_paths(
        first
            .iter()
            .cloned()
            .chain(std::env::split_paths(&inherited)),
    )
    .unwrap();
    let project = project.env("PATH", path);
    assert_eq!(project.output(), "git\nreal own");

    let project = project.env("PATH", std::env::join_paths(&first[..2]).unwrap());
    for name in ["bash", "python3"] {
        project
            .config(&gate_of(&format!("'{name}'")))
            .run("gate")
            .exits(1)
            .says("starts WSL or the Store");
    }
}

#[test]
fn pythons_launcher_serves_steps_and_tools() {
    let project = Project::new(&format!(
        "tools.python3 = '*'\n{}",
        gate_of("'python3.11 x.py'")
    ));
    project.write("../launcher/py.cmd", "@echo launched %*");
    let launcher = project.outside.join("launcher");
    assert_eq!(
        project.env("PATH", launcher).output(),
        "launched -3.11 x.py\r\n"
    );
}

#[test]
fn a_snapshot_has_a_short_path_that_git_may_exceed_and_can_be_pruned() {
    let project = Project::with_command("echo {{ root }}; git config core.longpaths");
    project.commit();
    let output = project
        .run("gate --rev HEAD --format json")
        .passes()
        .step_output();
    let added = output
        .strip_prefix(&gates_host::files::slashed(&project.home))
        .unwrap();
    assert_eq!(
        added.len(),
        "/s/01234567/my prøject\ntrue\n".len(),
        "{output}"
    );

    project
        .run("cache prune --all")
        .passes()
        .says("snapshots (1");
}

#[test]
#[ignore = "needs gcc"]
fn a_missing_dll_is_named() {
    let project = Project::with_command("./main");
    project.write("inner.c", "int inner(void) { return 0; }");
    project.write(
        "outer.c",
        "int inner(void); int outer(void) { return inner(); }",
    );
    project
        .write(
            "main.c",
            "int outer(void); int main(void) { return outer(); }",
        )
        .write("lib/keep", "");
    for line in [
        "-shared inner.c -o lib/inner.dll",
        "-shared outer.c lib/inner.dll -o outer.dll",
        "main.c outer.dll -o main.exe",
    ] {
        finish(project.tool("gcc").args(line.split(' '))).passes();
    }

    project
        .run("gate")
        .exits(1)
        .says("outer.dll needs inner.dll")
        .says("add the DLL's folder to `path`");
    project
        .config(&gate_of("{ run = './main', path = 'lib' }"))
        .run("gate")
        .passes();
}
