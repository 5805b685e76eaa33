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
fn a_cmd_script_keeps_its_text() {
    let project = with_cmd_script("set \"NAME=größe ✓\"\ntype \"%NAME%.txt\"\necho José");
    assert_eq!(project.write("größe ✓.txt", "inside ").output(), "inside José\r\n");
}

#[test]
fn a_program_gets_a_warning_for_an_argument_in_the_wrong_letter_case() {
    let project = Project::with_command("helper show Src/a.c");
    project.write("src/a.c", "").run("gate").passes().says("warning").says("`Src` is spelt `src` on disk");
}

#[test]
fn neither_wsls_bash_nor_the_stores_python_is_taken_for_the_real_one() {
    let project = Project::with_steps("\"bash -c 'echo git'\", 'python3', { run = 'bash', path = '../own' }");
    for (name, says) in
        [("System32/bash", "wsl"), ("WindowsApps/python3", "store"), ("real/python", "real "), ("own/bash", "own")]
    {
        project.fake_tool(name, says);
    }
    let inherited = std::env::var_os("PATH").unwrap();
    let first = ["System32", "WindowsApps", "real"].map(|folder| project.outside.join(folder));
    let path = std::env::join_paths(first.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
    assert_eq!(project.env("PATH", path).output(), "git\nreal own");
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
