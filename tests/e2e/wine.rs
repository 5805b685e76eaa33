//! The Linux build beside the Windows build, and the events that only Linux can send into Wine.

use std::path::PathBuf;

use crate::support::{Project, provided, system};
use crate::{archive, faults};

/// The path as Wine shows it, on the drive `Z:`.
fn on_z(path: &std::path::Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// Makes a project use the Windows builds of xtask and the helper.
pub fn under_wine(mut project: Project) -> Project {
    let builds = PathBuf::from(provided("WINDOWS_BUILD"));

    // Wine may leave a dismissed guardian's console running, and that keeps wine's own standard
    // error open.
    let errors = project.outside.join("wine-errors");
    let program = builds.join("xtask-under-test.exe");
    project.program = vec![
        "sh".into(),
        "-c".into(),
        r#"exec wine "$@" 2>>"$0""#.into(),
        errors.into(),
        program.into(),
    ];

    let home = on_z(&project.home);
    let marks = on_z(&project.outside.join("marks"));
    project
        .env(
            "WINEPATH",
            format!("{};{}", on_z(&builds), provided("WINEPATH")),
        )
        .env("GATES_HOME", home)
        .env("GATES_TEST_MARKS", marks)
        .env("LC_ALL", "C.UTF-8")
}

/// Runs a gate that fails, and returns its steps' commands, reasons and output.
fn steps_and_output(project: Project) -> (Vec<String>, Vec<String>, String) {
    let outcome = project.run("gate --format json").exits(1);
    (
        outcome.fields("step-started", "command"),
        outcome.fields("step-finished", "reason"),
        outcome.step_output(),
    )
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn one_config_gives_the_same_steps_exit_code_and_output() {
    let steps = r#"
        "mkdir -p 'a b/c' && echo text > 'a b/c/ü.txt' && cp -r 'a b' copy",
        { run = "helper args {{ item }} */c/*.txt | helper upper", for-each = ["x y", "q\"\\", ""] },
        { run = "cat copy/c/*", capture = "text" },
        "helper say {{ captured.text }} + exit 9""#;

    assert_eq!(
        steps_and_output(Project::with_steps(steps)),
        steps_and_output(under_wine(Project::with_steps(steps)))
    );
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn one_folder_gives_the_same_archive_bytes() {
    assert_eq!(
        archive::packed(&archive::project()),
        archive::packed(&under_wine(archive::project()))
    );
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn ctrl_c_cleans_up_and_exits_130() {
    let project = under_wine(faults::project("", "", "helper hold step"));
    let running = project.start("gate");
    let mut left = faults::strays(&project);
    left.push(project.held("step"));
    system::signal(running.pid() as i32, libc::SIGINT);

    running.finish().exits(130);
    faults::assert_cleaned(&project, left, "cancelled");
}

#[test]
#[ignore = "needs Wine, mingw and the Windows build"]
fn a_windows_program_with_two_dlls_runs_once_it_is_bundled() {
    let project = under_wine(Project::with_steps(
        "{ bundle = { dir = 'stage', search = 'lib' } }",
    ));
    crate::bundle::sources(&project);
    let script = "$0 -shared inner.c -o lib/Inner.dll; \
                  $0 -shared outer.c lib/Inner.dll -o lib/outer.dll; \
                  $0 main.c lib/outer.dll -o stage/main.exe; mv lib/Inner.dll lib/INNER.DLL";

    crate::support::finish(
        project
            .tool("sh")
            .args(["-ec", script, "x86_64-w64-mingw32-gcc"]),
    )
    .passes();

    project.run("gate").passes();
    std::fs::remove_dir_all(project.path("lib")).unwrap();
    crate::support::finish(project.tool("wine").arg("stage/main.exe")).exits(42);
    assert_eq!(std::fs::read_dir(project.path("stage")).unwrap().count(), 3);
}
