//! The examples and the process trees of real build tools.

use crate::support::server::Minio;
use crate::support::{Project, finish, provided};

fn outcomes(states: [&str; 5]) -> Vec<String> {
    let gates = ["pre-commit", "build-deps", "build", "pre-package", "package", "[cleanup]"];
    gates.iter().zip(states.iter().chain(&["passed"])).map(|(gate, state)| format!("{gate} {state}")).collect()
}

#[test]
#[ignore = "needs micromamba, Python and their package indexes"]
fn the_cuda_example_installs_its_own_tools_and_passes_all_five_gates() {
    let path = std::env::var_os("PATH").unwrap();
    let bare = std::env::split_paths(&path)
        .filter(|folder| !["cmake", "ninja", "nvcc"].iter().any(|tool| folder.join(tool).exists()));
    let project = Project::example("cuda").env("PATH", std::env::join_paths(bare).unwrap());
    let outcome =
        project.run("gate --format json -p tag=1.0 -p archs=86-real").passes().says("installing from conda-forge");
    assert_eq!(outcome.outcomes(), outcomes(["passed"; 5]));
    finish(project.tool("sha256sum").args(["-c", "engine-1.0-linux.tar.gz.sha256"]).current_dir(project.path("dist")))
        .passes();
    finish(project.tool("tar").args(["-tzf", "dist/engine-1.0-linux.tar.gz"])).passes().says("engine/libengine.so\n");
    assert!(!project.has("build/third-party"));
    let elsewhere = Project::empty();
    finish(elsewhere.tool("tar").arg("-xzf").arg(project.path("dist/engine-1.0-linux.tar.gz"))).passes();
    let again = project.run("gate --format json -p tag=1.0 -p archs=86-real").passes().never_says("installing");
    assert_eq!(again.outcomes(), outcomes(["passed", "cached", "cached", "cached", "cached"]));
    // With the build tree and the toolkit gone.
    drop(project);
    finish(&mut elsewhere.tool(elsewhere.path("engine/engine-check"))).passes().says("2 4 6 on the");
}

#[test]
#[ignore = "needs nvcc, CMake, Ninja, ccache and MinIO"]
fn a_second_checkout_restores_the_dependencies_from_s3_and_builds_on_them() {
    let minio = Minio::start();
    let checkout = || {
        let project = minio
            .keys(Project::example("cuda"))
            .env("CUDACXX", provided("NVCC_12"))
            .env("GATES_PARAM_ARCHS", "86-real");
        project
            .env("CACHE_BUCKET", "cache")
            .env("CACHE_ENDPOINT", &minio.endpoint)
            .env("CI", "true")
            .env("GITHUB_REF", "refs/heads/main")
    };
    let first = checkout();
    first.commit();
    first.run("gate build-deps").passes().never_says("installing");
    let outcome = checkout().run("gate --format json").passes().says("restored from the remote store");
    assert_eq!(outcome.outcomes(), outcomes(["passed", "cached", "passed", "passed", "passed"]));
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
