//! Installed copies, and the view on a terminal.

use crate::support::{Project, finish};

#[test]
#[ignore = "needs the copies that .ci/run installs"]
fn installed_copies_gate_another_repository() {
    for program in std::env::split_paths(&crate::support::provided("INSTALLED_XTASKS")) {
        let project = Project::with_command("helper mark gated");
        let path = std::env::join_paths([
            project.outside.clone(),
            crate::support::helper().with_file_name(""),
        ])
        .unwrap();
        finish(project.tool("install").arg(&program).arg("../cargo-xtask")).passes();
        finish(project.tool(&program).arg("gate")).passes();

        finish(
            project
                .tool(env!("CARGO"))
                .args(["xtask", "gate"])
                .env("PATH", path),
        )
        .passes();
        assert_eq!(project.marks(), ["gated"; 2]);
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs Docker, busybox-static and the copies that .ci/run installs"]
fn the_package_works_in_a_container_with_no_library_at_all() {
    let packaged = std::env::split_paths(&crate::support::provided("INSTALLED_XTASKS"))
        .next()
        .unwrap();

    // The upload looks a name up, for which a static glibc could need the system's modules.
    let upload = "{ upload = { from = 'made', to = 's3://b/', endpoint = 'http://localhost:1' }, \
                  timeout = '2s' }";
    let project = Project::with_steps(&format!(
        "'echo {{{{ git.sha }}}} > made', 'cat made', {upload}"
    ));
    let commit = project.commit();
    finish(project.tool("install").arg(packaged).arg("xtask")).passes();
    let script = "cp -R /given /tmp/p && cd /tmp/p && chown -R 0 . && \
                  HOME=/tmp AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key ./xtask gate";
    let mut docker = project.tool("docker");
    docker.args([
        "run",
        "--rm",
        "--network",
        "none",
        "--volume",
        &format!("{}:/given:ro", project.root.display()),
    ]);

    finish(docker.args([crate::containers::image(), "sh", "-c", script]))
        .exits(1)
        .says(&commit)
        .says("timed out");
}

/// Runs tmux on a server of the project's own, and returns what it prints.
#[cfg(unix)]
fn tmux(project: &Project, words: &[&str]) -> String {
    finish(
        project
            .tool("tmux")
            .args(["-f", "/dev/null", "-S", "../tmux"])
            .args(words),
    )
    .passes()
    .stdout
}

#[cfg(unix)]
fn screen(project: &Project) -> String {
    tmux(project, &["capture-pane", "-p", "-e"])
}

#[cfg(unix)]
#[test]
#[ignore = "needs tmux"]
fn on_a_narrow_terminal_progress_is_live_passes_fold_away_and_a_failure_stays() {
    let config = "[[gate]]\n\
                  name = 'build'\n\
                  steps = ['echo chatter', 'echo [5/10] {{ \"wide漢\" * 30 }}; helper hold step']\n\
                  [[gate]]\n\
                  name = 'test'\n\
                  steps = ['echo the-cause; false']";
    let project = Project::new(config)
        .env("NO_COLOR", "1")
        .env("LC_ALL", "C.UTF-8");

    tmux(
        &project,
        &[
            "new-session",
            "-d",
            "-x",
            "50",
            "-y",
            "40",
            "\"$TEST_XTASK\" gate; helper hold over",
        ],
    );

    let step = project.held("step");
    crate::support::wait_until("the bar is drawn", || screen(&project).contains("░ 50%"));
    step.release();
    let over = project.held("over");
    crate::support::wait_until("the summary is drawn", || {
        screen(&project).contains("xtask logs")
    });
    let last = screen(&project);
    over.release();

    assert!(
        last.starts_with("build passed in")
            && last.contains("the-cause\n\ntest failed at")
            && last.contains('█'),
        "{last}"
    );
    assert!(
        ["chatter", "wide", "\x1b", "| the-cause"]
            .iter()
            .all(|gone| !last.contains(gone)),
        "{last}"
    );
}
