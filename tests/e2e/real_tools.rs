//! The examples and the process trees of real build tools.

use crate::support::server::Minio;
use crate::support::{Project, finish, path_without, provided};

/// The outcomes for so many toolkits. `rest` is that of each gate that needs the dependencies.
fn outcomes(toolkits: usize, deps: &str, rest: &str) -> Vec<String> {
    let gates = ["build", "test", "test", "pre-package", "package"];
    let of_toolkit = Vec::from(gates.map(|gate| format!("{gate} {rest}")));

    let mut all = vec!["pre-commit passed".to_owned(), format!("build-deps {deps}")];
    all.extend(vec![of_toolkit; toolkits].concat());
    all.extend(vec!["gpu-test skipped".to_owned(); toolkits]);
    all.push("[cleanup] passed".to_owned());
    all
}

#[test]
#[ignore = "needs micromamba, Python, their package indexes and nvcc 13.0"]
fn the_cuda_example_installs_its_own_tools_and_builds_each_cell_with_its_own_nvcc() {
    let project = Project::example("cuda")
        .env("PATH", path_without(&["cmake", "ninja", "nvcc"]))
        .env("CUDACXX", provided("NVCC_13"))
        .env("CUDA_VISIBLE_DEVICES", "-1");

    let outcome = project
        .run("gate --all-cells --format json -p tag=1.0 -p archs=86-real")
        .passes();
    let outcome = outcome
        .says("conda-forge: cuda-nvcc-impl=12.4")
        .says("is NVIDIA 12.4.")
        .says("is NVIDIA 13.0.")
        .never_says("run path");
    assert_eq!(outcome.outcomes(), outcomes(2, "passed", "passed"));
    assert_eq!(
        Vec::from_iter(
            outcome
                .events("audit")
                .iter()
                .map(|audit| audit["machine-code"].to_string())
        ),
        ["[\"86\"]"; 2]
    );

    let package = "engine-1.0-cuda12.4-linux.tar.gz";
    finish(
        project
            .tool("sha256sum")
            .args(["-c", &format!("{package}.sha256")])
            .current_dir(project.path("dist")),
    )
    .passes();
    assert!(!project.has("build/third-party"));

    let elsewhere = Project::empty();
    finish(
        elsewhere
            .tool("tar")
            .arg("-xzf")
            .arg(project.path("dist").join(package)),
    )
    .passes();

    let again = project
        .run("gate --all-cells --format json -p tag=1.0 -p archs=86-real")
        .passes()
        .never_says("installing");
    assert_eq!(again.outcomes(), outcomes(2, "cached", "cached"));

    // A stand-in for nvidia-smi gives no GPU, and the test must notice.
    let project = crate::gpus::with_two_gpus(project).env("CUDA_VISIBLE_DEVICES", "0");
    project
        .run("gate gpu-test --only --cell 13.0")
        .exits(1)
        .says("1 of 1 right on the CPU");

    project.commit();
    let source = project.read("src/scale.cu");
    project.write("src/scale.cu", source.replace(" = ", "   =   "));
    project.run("format clean").passes();
    assert_eq!(project.read("src/scale.cu"), source);
    assert!(!project.has("build"));

    // With the build tree and the toolkit gone.
    drop(project);
    finish(&mut elsewhere.tool(elsewhere.path("engine/engine-check")))
        .passes()
        .says("100000 of 100000 right on the");
}

/// A new copy of examples/cuda, as CI sees it on the main branch.
fn ci_checkout(minio: &Minio) -> Project {
    let project = minio
        .keys(Project::example("cuda"))
        .env("CUDACXX", provided("NVCC_12"))
        .env("CUDA_VISIBLE_DEVICES", "-1")
        .env("GATES_PARAM_ARCHS", "86-real");
    project
        .env("CACHE_BUCKET", "cache")
        .env("CACHE_ENDPOINT", &minio.endpoint)
        .env("CI", "true")
        .env("GITHUB_REF", "refs/heads/main")
}

#[test]
#[ignore = "needs nvcc, CMake, Ninja, ccache and MinIO"]
fn a_second_checkout_restores_the_dependencies_from_s3_and_builds_on_them() {
    let minio = Minio::start();

    let first = ci_checkout(&minio);
    first.commit();
    first
        .run("gate build-deps --cell 12.4")
        .passes()
        .never_says("installing");

    let outcome = ci_checkout(&minio)
        .run("gate --format json --cell 12.4")
        .passes()
        .says("restored from the remote store");
    assert_eq!(outcome.outcomes(), outcomes(1, "cached", "passed"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs Ninja"]
fn ninjas_children_end_with_a_killed_runner() {
    let project = Project::with_command("ninja -j 2");
    project.write(
        "build.ninja",
        "rule hold\n  command = helper detach deaf + hold $out\nbuild a: hold\nbuild b: hold\n",
    );
    let mut running = project.start("gate");
    let compilers = [project.held("a"), project.held("b")];
    running.child.kill().unwrap();
    compilers
        .into_iter()
        .for_each(crate::support::Held::assert_ends);
    project.wait_for_guardians();
}
