//! The examples that replace real pipelines, each run as its first lines say.
#![cfg(unix)]

use crate::containers::image;
use crate::support::server::Minio;
use crate::support::{Project, finish};

fn example(name: &str) -> Project {
    let project = Project::example(name).env("GATES_PARAM_IMAGE", image());
    project.git("init; add .; commit -m first");
    project
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn container_build() {
    let project = example("container-build");
    project
        .run("gate")
        .exits(2)
        .says("the param `cuda` is required");

    project
        .run("gate -p cuda=12.4 -p 'build_args=--build-arg EXTRA=more' -p 'then=cat /etc/toolkit'")
        .passes()
        .says("CUDA 12.4 more\n");
    assert!(project.read("build/report.txt").contains("examples: off"));

    project.run("gate -p cuda=12.4 --event schedule").passes();
    assert!(project.read("build/report.txt").contains("examples: on"));
}

#[test]
#[ignore = "needs Docker, busybox-static and Python"]
fn wheel_matrix() {
    let project = example("wheel-matrix");
    assert_eq!(
        project.run("plan --format github-matrix").passes().json()["include"]
            .as_array()
            .unwrap()
            .len(),
        27
    );

    project.git("init --bare ../index.git");
    let flags = format!(
        "-p tag=1.0 -p index_repo='{}'",
        project.outside.join("index.git").display()
    );

    project
        .run(&format!("gate --cell python=3.12 --cell cuda=12.1 {flags}"))
        .passes();
    for _ in 0..2 {
        project.run(&format!("gate index --only {flags}")).passes();
    }

    let page = project.git("-C ../index.git show main:simple/tiny/index.html");
    assert!(
        page.matches("#sha256=").count() == 2
            && page.contains("tiny-1.0%2Bcu121torch2.4.1-cp312-none-any.whl"),
        "{page}"
    );
}

/// A new copy of the example, which shares only the bucket with the others.
fn nightly_machine(minio: &Minio) -> Project {
    minio
        .keys(example("nightly-release"))
        .env("STORE_ENDPOINT", &minio.endpoint)
        .env("STORE_BUCKET", "cache")
}

#[test]
#[ignore = "needs Docker, busybox-static, Python and MinIO"]
fn nightly_release() {
    let minio = Minio::start();

    nightly_machine(&minio)
        .run("gate --cell cpu --cell cu122 -p pythons=3.11,3.12")
        .passes();
    assert_eq!(
        (
            minio
                .objects("/cu122/")
                .iter()
                .filter(|key| key.ends_with(".whl"))
                .count(),
            minio.objects("index.html").len()
        ),
        (2, 8)
    );

    nightly_machine(&minio)
        .run("gate build --cell cpu -p pythons=3.11,3.12")
        .passes()
        .says("cached");
}

#[test]
#[ignore = "needs Docker and busybox-static"]
fn packages_from_image() {
    let project = example("packages-from-image");
    project.run("gate").passes();
    assert_eq!(std::fs::read_dir(project.path("dist")).unwrap().count(), 6);
    assert_eq!(
        project.read("dist/24.05-jammy/debs/scheduler_24.05.2_jammy.deb"),
        "24.05.2\n"
    );

    finish(project.tool("docker").arg("images"))
        .passes()
        .never_says("scheduler-packages");
}
