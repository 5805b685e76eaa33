//! The wheels, as uv and pip install them.

use std::path::{Path, PathBuf};

use gates_host::files;
use serde_json::Value;

use crate::support::{Project, finish, provided};
use crate::wine::under_wine;

const MAKEFILE: &str = "app: app.c\n\t$(CC) -MMD app.c -o app\ntest: app\n\t./app\n";

/// A C project with a remote, and with uv's folders beside it.
fn c_project() -> Project {
    let project = Project::empty();
    project
        .write("Makefile", MAKEFILE)
        .write("app.c", "int main(void) { return 0; }\n")
        .write(".gitignore", "app\napp.d\n")
        .git("init; init --bare ../remote; remote add origin ../remote");

    let outside = project.outside.clone();
    project
        .env("UV_CACHE_DIR", outside.join("uv-cache"))
        .env("UV_TOOL_DIR", outside.join("uv-tools"))
        .env("UV_TOOL_BIN_DIR", outside.join("uv-bin"))
}

fn uv(project: &Project, words: &[&str]) {
    finish(project.tool("uv").args(words)).passes();
}

fn use_program(mut project: Project, program: &Path) -> Project {
    project.program = vec![program.into()];
    project
}

/// Takes the project from `init` to its hook.
fn adopt(project: &Project) {
    project.run("init").passes();
    project.commit();
    project.run("gate").passes();
    project.run("hook install").passes();
}

fn assert_guards_a_push(project: &Project) {
    project.git("push origin main");

    project
        .write("app.c", "int main(void) { return 1; }\n")
        .commit();
    project
        .try_git("push origin main")
        .exits(1)
        .says("push refused")
        .never_says("is gone");
}

#[test]
#[ignore = "needs uv, make and the wheel that .ci/run builds"]
fn uv_installs_it_and_a_hook_survives_an_upgrade() {
    let wheel = provided("WHEEL");
    let project = c_project();
    uv(&project, &["tool", "install", "--offline", &wheel]);

    let program = project.outside.join("uv-bin/xtask");
    let project = use_program(project, &program);
    adopt(&project);

    uv(
        &project,
        &[
            "tool",
            "install",
            "--offline",
            "--reinstall",
            "--force",
            &wheel,
        ],
    );
    uv(&project, &["cache", "clean"]);
    assert_guards_a_push(&project);
    assert!(!project.has(".git/xtask-bin"));
}

#[test]
#[ignore = "needs uv, make and the wheel that .ci/run builds"]
fn a_hook_from_uvx_survives_a_pruned_cache() {
    let mut project = c_project();
    let words = [
        "uv",
        "tool",
        "run",
        "--offline",
        "--from",
        &provided("WHEEL"),
        "xtask",
    ];
    project.program = words.map(Into::into).into();
    adopt(&project);

    uv(&project, &["cache", "prune"]);
    files::remove(&project.outside.join("uv-cache")).unwrap();
    assert_guards_a_push(&project);

    project.run("hook uninstall").passes();
    assert!(!project.has(".git/xtask-bin"));
}

#[test]
#[ignore = "needs Python, make and the wheel that .ci/run builds"]
fn pip_installs_it_and_so_does_the_pipeline_that_init_leads_to() {
    let wheel = PathBuf::from(provided("WHEEL"));
    let project = c_project();
    finish(project.tool("python3").args(["-m", "venv", "../venv"])).passes();

    let programs = project.outside.join("venv/bin");
    finish(
        project
            .tool(programs.join("pip"))
            .args(["install", "--no-index"])
            .arg(&wheel),
    )
    .passes();
    let project = use_program(project, &programs.join("xtask"));
    adopt(&project);

    project
        .run("ci gitlab --write")
        .passes()
        .never_says("need xtask on PATH");
    let pipeline: Value = serde_saphyr::from_str(&project.read(".gitlab-ci.yml")).unwrap();
    let lines = pipeline[".gates on linux"]["script"].as_array().unwrap();
    let script = Vec::from_iter(lines.iter().map(|line| line.as_str().unwrap())).join("\n");

    let job = |folder_of_wheel: &Path| {
        let mut shell = project.tool("sh");
        shell
            .args(["-ec", &script])
            .env("CI_PROJECT_DIR", &project.root)
            .env("PIP_NO_INDEX", "1");
        finish(shell.env("PIP_FIND_LINKS", folder_of_wheel))
    };
    job(wheel.parent().unwrap()).passes().says("passed");

    let mut other = std::fs::read(&wheel).unwrap();
    other.push(0);
    project.write(
        &format!("../other/{}", wheel.file_name().unwrap().display()),
        other,
    );
    job(&project.outside.join("other")).exits(1).says("HASHES");

    assert_guards_a_push(&project);
}

#[test]
#[ignore = "needs the copies that .ci/run installs"]
fn a_copy_from_a_git_address_has_ci_build_its_commit() {
    // The first copy is the packaged one.
    let copies = Vec::from_iter(std::env::split_paths(&provided("INSTALLED_XTASKS")).skip(1));
    assert!(!copies.is_empty(), "no copy from a git address is named");

    for program in copies {
        let project = use_program(c_project(), &program);
        project.run("init").passes();
        project
            .run("ci github")
            .passes()
            .says("cargo install")
            .says("URL: file://");
    }
}

#[test]
#[ignore = "needs Wine and the Windows wheel that .ci/run builds"]
fn pip_installs_the_windows_wheel_under_wine() {
    let project = Project::empty();
    project
        .write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.22)\nproject(app C)\nadd_executable(app app.c)\ninstall(TARGETS app)\n")
        .write("app.c", "int main(void) { return 0; }\n")
        .git("init; init --bare ../remote; remote add origin ../remote");

    let project = under_wine(project);
    let wine = |words: &[&str]| {
        let mut command = project.tool("sh");
        finish(
            command
                .args(["-c", r#"exec wine "$@" >../said 2>&1"#, "sh"])
                .args(words),
        );
        project.read("../said")
    };
    let xtask = |words: &[&str]| wine(&[&["../python/Scripts/xtask.exe"], words].concat());

    let installed = wine(&[
        "python",
        "-m",
        "pip",
        "install",
        "--no-index",
        "--prefix",
        "../python",
        &provided("WINDOWS_WHEEL"),
    ]);
    assert!(
        installed.contains("Successfully installed xtask-gates"),
        "{installed}"
    );

    xtask(&["init"]);
    let config = project.read(".config/gates.toml");
    assert!(
        config.contains("xtask = { pypi = \"xtask-gates=="),
        "{config}"
    );

    // Wine has no Visual Studio, so gcc builds.
    let lines = config.lines().filter(|line| !line.starts_with("msvc ="));
    project
        .write(".config/gates.toml", Vec::from_iter(lines).join("\n"))
        .commit();
    let gated = xtask(&["gate", "build"]);
    assert!(gated.contains("passed in"), "{gated}");

    xtask(&["hook", "install"]);
    project.write("app.c", "broken").commit();
    let pushed = wine(&["git", "push", "origin", "main"]);
    assert!(pushed.contains("push refused"), "{pushed}");
}
