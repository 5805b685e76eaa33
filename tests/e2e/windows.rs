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
    assert_eq!(with_cmd_script(script).output().replace(" \r", "\r"), "or\r\ntwo\r\nelse\r\na\r\nb\r\n");
}

#[test]
fn a_cmd_script_goes_on_after_a_batch_file() {
    let project =
        with_cmd_script("set LAST=a b.bat\ntool 1\n@\"a b.bat\" 2\n\"%LAST%\" 3\ntool 4 fails\nhelper mark late");
    project.write("a b.bat", "helper mark %1").write("tool.cmd", "helper mark %1\r\nif x%2==xfails exit /b 5");
    project.run("gate").exits(1).says("exit code 5");
    assert_eq!(project.marks(), ["1", "2", "3", "4"]);
}

#[test]
fn a_cmd_script_keeps_its_text() {
    let project = with_cmd_script("set \"NAME=größe ✓\"\ntype \"%NAME%.txt\"\necho José");
    assert_eq!(project.write("größe ✓.txt", "inside ").output(), "inside José\r\n");
}

#[test]
fn a_wrong_letter_case_that_may_pass_on_linux_gets_a_warning() {
    for command in ["helper show src/A.c", "echo > src/A.c", "cp .config/gates.toml src/A.c"] {
        let project = Project::with_command(command);
        project.write("src/a.c", "").run("gate").passes().says("warning").says("`src/A.c` is spelt `src/a.c` on disk");
    }
}

#[test]
fn neither_wsls_bash_nor_the_stores_python_is_taken_for_the_real_one() {
    let project = Project::with_steps("\"bash -c 'echo git'\", 'python3', { run = 'bash', path = '../own' }");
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
    let first = ["System32", "WindowsApps", "old", "real"].map(|folder| project.outside.join(folder));
    let path = std::env::join_paths(first.iter().cloned().chain(std::env::split_paths(&inherited))).unwrap();
    let project = project.env("PATH", path);
    assert_eq!(project.output(), "git\nreal own");

    let project = project.env("PATH", std::env::join_paths(&first[..2]).unwrap());
    for name in ["bash", "python3"] {
        project.config(&gate_of(&format!("'{name}'"))).run("gate").exits(1).says("starts WSL or the Store");
    }
}

#[test]
fn pythons_launcher_serves_steps_and_tools() {
    let project = Project::new(&format!("tools.python3 = '*'\n{}", gate_of("'python3.11 x.py'")));
    project.write("../launcher/py.cmd", "@echo launched %*");
    let launcher = project.outside.join("launcher");
    assert_eq!(project.env("PATH", launcher).output(), "launched -3.11 x.py\r\n");
}

#[test]
fn a_snapshot_has_a_short_path_that_git_may_exceed_and_can_be_pruned() {
    let project = Project::with_command("echo {{ root }}; git config core.longpaths");
    project.commit();
    let output = project.run("gate --rev HEAD --format json").passes().step_output();
    let added = output.strip_prefix(&gates::host::files::slashed(&project.home)).unwrap();
    assert_eq!(added.len(), "/s/01234567/my prøject\ntrue\n".len(), "{output}");
    project.run("cache prune --all").passes().says("snapshots (1");
}

#[test]
#[ignore = "needs gcc"]
fn a_missing_dll_is_named() {
    let project = Project::with_command("./main");
    project.write("inner.c", "int inner(void) { return 0; }");
    project.write("outer.c", "int inner(void); int outer(void) { return inner(); }");
    project.write("main.c", "int outer(void); int main(void) { return outer(); }").write("lib/keep", "");
    for line in [
        "-shared inner.c -o lib/inner.dll",
        "-shared outer.c lib/inner.dll -o outer.dll",
        "main.c outer.dll -o main.exe",
    ] {
        finish(project.tool("gcc").args(line.split(' '))).passes();
    }
    project.run("gate").exits(1).says("outer.dll needs inner.dll").says("add the DLL's folder to `path`");
    project.config(&gate_of("{ run = './main', path = 'lib' }")).run("gate").passes();
}
