//! `[cache.dist]`, with a real sccache-dist.

use crate::support::{Lab, Outcome, Project, provided};

const CONFIG: &str = r#"
[cache.dist]
scheduler = "http://127.0.0.1:10600"
token = "DIST_TOKEN"
jobs = 37

[[gate]]
name = "c"
steps = ["echo jobs={{ jobs }}", "mkdir -p build", "$CMAKE_C_COMPILER_LAUNCHER gcc -c a.c -o build/a.o", "gcc build/a.o -o build/a", "build/a"]

[[gate]]
name = "cuda"
default = false
needs = []
tools = ["cuda"]
steps = ["mkdir -p out", "$CMAKE_CUDA_COMPILER_LAUNCHER $CUDACXX -arch=sm_86 -c k.cu -o out/k.o"]

[tools]
cuda = ">=12"
"#;

fn with_cluster() -> (Project, Lab) {
    let (mut project, lab) = Lab::start(Project::new(CONFIG), "dist");
    project.program.insert(0, lab.path("bin/in-lab").into());
    project.write(".gitignore", "build/\nout/\n").commit();

    let project = project.env("DIST_TOKEN", "lab-token");
    (project.env("CUDACXX", provided("NVCC_13")), lab)
}

/// Builds and runs a new program, which must print `number`.
fn compile(project: &Project, number: usize) -> Outcome {
    let source = format!("#include <stdio.h>\nint main(void) {{ printf(\"<%d>\", {number}); }}\n");
    project.write("a.c", source);
    project.run("gate").passes().says(&format!("<{number}>"))
}

fn count(lab: &Lab, what: &str) -> usize {
    lab.read("logs/builder").matches(what).count()
}

#[test]
#[ignore = "needs root, sccache-dist and nvcc 13.0"]
fn gcc_and_nvcc_compile_on_the_cluster_and_a_toolchain_is_packed_once() {
    let (project, lab) = with_cluster();
    project.run("doctor").passes().says("build servers: 1");

    let packed = || {
        let mut find = project.tool("find");
        find.arg(&project.home)
            .args(["-size", "+1M", "-printf", "%p %i\n"]);
        crate::support::finish(&mut find).passes().stdout
    };

    compile(&project, 1)
        .says("jobs=37")
        .says("1 sent to the cluster");
    let toolchains = packed();
    assert_ne!(toolchains, "");

    compile(&project, 2).never_says("warning");
    assert_eq!((count(&lab, "Performing build"), packed()), (2, toolchains));

    project.write("k.cu", "__global__ void k(int *p) { *p = 1; }\n");
    project
        .run("gate cuda")
        .passes()
        .says("sent to the cluster");
    assert!(count(&lab, "Performing build") > 3);
}

#[test]
#[ignore = "needs root, sccache-dist and nvcc 13.0"]
fn a_wrong_token_or_no_build_server_costs_one_warning() {
    let (project, mut lab) = with_cluster();
    let project = project.env("DIST_TOKEN", "another-token");

    let outcome = compile(&project, 1)
        .says("refuses the token")
        .never_says("jobs=37");
    assert_eq!(outcome.all().matches("warning").count(), 1);
    project.run("doctor").says("`client_auth` token");

    // The scheduler goes on listing a dead server for a while.
    lab.order("crash builder");
    let outcome = compile(&project.env("DIST_TOKEN", "lab-token"), 2);
    assert_eq!(
        outcome.all().matches("warning").count(),
        1,
        "{}",
        outcome.all()
    );
    assert_eq!(count(&lab, "Performing build"), 0);
}

#[test]
#[ignore = "needs sccache"]
fn a_scheduler_without_servers_and_a_users_own_cluster_are_named() {
    let status = br#"{"num_servers":0,"num_cpus":0,"in_progress":0}"#;
    let scheduler = crate::support::server::http(|_| (200, status.to_vec()));
    let gate = crate::support::gate_of("'helper say jobs={{ jobs }}'");

    let project = Project::new(&format!(
        "cache.dist = {{ scheduler = '{scheduler}', jobs = 37 }}\n{gate}"
    ));
    project
        .run("gate")
        .passes()
        .says("it has no build server")
        .never_says("jobs=37");

    project.write(
        "../user/config/sccache/config",
        format!("dist.scheduler_url = '{scheduler}'"),
    );
    project.config(&format!("cache.compiler = 'sccache'\n{gate}"));
    project
        .run("gate")
        .passes()
        .says("sccache/config")
        .says("[cache.dist]");
}
