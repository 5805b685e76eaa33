//! The examples and the process trees of real build tools.

use crate::support::{Project, finish};

#[test]
#[ignore = "needs nvcc, CMake and Ninja"]
fn the_cuda_example_passes_all_five_gates() {
    let project = Project::example("cuda");
    let outcome = project.run("gate --format json -p tag=1.0").passes();
    assert_eq!(
        outcome.outcomes(),
        ["pre-commit", "build-deps", "build", "pre-package", "package", "[cleanup]"]
            .map(|gate| format!("{gate} passed"))
    );
    finish(project.tool("sha256sum").args(["-c", "engine-1.0-linux.tar.gz.sha256"]).current_dir(project.path("dist")))
        .passes();
    finish(project.tool("tar").args(["-tzf", "dist/engine-1.0-linux.tar.gz"])).passes().says("engine/libengine.so\n");
    assert!(!project.has("build/third-party"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs Ninja"]
fn ninjas_children_end_with_a_killed_runner() {
    let project = Project::with_command("ninja -j 2");
    project
        .write("build.ninja", "rule hold\n  command = helper detach deaf + hold $out\nbuild a: hold\nbuild b: hold\n");
    let mut running = project.start("gate");
    let compilers = [project.held("a"), project.held("b")];
    running.child.kill().unwrap();
    compilers.into_iter().for_each(crate::support::Held::assert_ends);
    project.wait_for_guardians();
}
