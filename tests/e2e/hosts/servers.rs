//! Through a real sshd and a real Slurm, whose machines do not see the project.

use std::collections::BTreeSet;

use crate::git_hooks::with_remote;
use crate::support::{Lab, Project, provided, wait_until};

/// The hosts `box`, `cluster` and `login`, whose nodes share a home, and `apart`, whose nodes do not.
pub(super) fn hosts(lab: &Lab) -> String {
    let shared = lab.path("home/gates");
    let own = lab.path("local/gates");
    format!(
        "[hosts]\nbox = {{ ssh = 'box' }}\ncluster = {{ slurm = [], home = {shared:?} }}\n\
         login = {{ ssh = 'box', slurm = [] }}\napart = {{ slurm = [], home = {own:?} }}\n"
    )
}

/// A repository in a lab. `{{ vars.lab }}` is the lab's folder.
pub(super) fn in_lab(services: &str, config: &str) -> (Project, Lab) {
    let (project, lab) = Lab::start(Project::empty(), services);
    project.config(&format!("vars.lab = {:?}\n{config}", lab.path("")));
    project.write("../user/config/gates/hosts.toml", hosts(&lab));
    project.write(".gitignore", "build/\n").commit();
    (project, lab)
}

#[test]
#[ignore = "needs root, sshd, Slurm, nvcc 13.0, CMake, Ninja and ccache"]
fn the_cuda_example_passes_through_ssh_through_srun_and_through_both() {
    let (project, lab) = Lab::start(Project::example("cuda"), "ssh slurm");
    project
        .write("../user/config/gates/hosts.toml", hosts(&lab))
        .commit();
    lab.install(provided("NVCC_13").as_ref());
    for tool in ["cmake", "ninja", "ccache"] {
        lab.install(&which::which(tool).unwrap());
    }

    for host in ["box", "cluster", "login"] {
        // No kernel runs on a stand-in.
        let line = format!("gate --host {host} --skip gpu-test -p archs=86-real -p tag={host}");
        let outcome = project.run(&line).passes();
        outcome
            .says(&format!("test (13.0-2) on {host}"))
            .says("right on the");

        assert!(project.has(&format!("dist/engine-{host}-cuda13.0-linux.tar.gz")));
        assert!(!project.has("build"));
        project.run(&line).passes().never_says("$ cmake");
    }
    lab.wait_until_idle();
}

#[test]
#[ignore = "needs root and sshd"]
fn a_push_is_refused_by_a_test_that_fails_on_the_box() {
    let config = "[[gate]]\nname = 'test'\nhost = 'box'\nwhen = 'gpu.found'\ngpus = 1\n\
                  steps = ['echo on $(hostname) with $CUDA_VISIBLE_DEVICES', 'grep good state']";
    let (project, _lab) = in_lab("ssh", config);
    let project = with_remote(project, "");
    project.run("doctor").passes().says("box, with");
    project.try_git("push origin main").passes();

    project.write("state", "bad").git("commit -am broken");
    project.write("state", "good");
    let refusal = project.try_git("push origin main").exits(1);
    refusal.says("failed test on box");
    project
        .run("logs test")
        .passes()
        .says("on box with GPU-box-");
    assert_eq!(
        project.git("-C ../remote.git log -1 --format=%s main"),
        "first"
    );
}

const BUILD_THEN_TEST: &str = r#"
[[gate]]
name = "build"
sources = [".gitignore"]
outputs = ["build/program"]
steps = ["mkdir -p build", "echo built on $(hostname) with $CUDA_VISIBLE_DEVICES > build/program", "echo >> {{ vars.lab }}/builds"]

[[gate]]
name = "test"
gpus = 2
steps = ["cat build/program state", "echo tested on $(hostname) with $CUDA_VISIBLE_DEVICES"]

[cleanup]
steps = ["true"]
"#;

#[test]
#[ignore = "needs root and Slurm"]
fn no_gpu_is_held_for_the_build_whether_or_not_the_nodes_share_files() {
    let (project, lab) = in_lab("slurm", BUILD_THEN_TEST);
    project.run("doctor").passes();

    for (host, builds) in [("cluster", 1), ("apart", 2)] {
        for state in ["first", "second"] {
            project.write("state", state);
            let outcome = project.run(&format!("gate --host {host}")).passes();
            let outcome = outcome.says("built on cpu1 with -1").says(state);
            outcome
                .says("tested on gpu1 with GPU-gpu1-0,GPU-gpu1-1")
                .never_says("warning");
            assert_eq!(lab.read("builds").len(), builds);
        }
    }
    lab.wait_until_idle();

    project.config(
        &BUILD_THEN_TEST
            .replace("gpus = 2", "gpus = 3\nhost = 'cluster'")
            .replace("{{ vars.lab }}/", "build/"),
    );
    project
        .run("gate")
        .exits(3)
        .says("node configuration is not available");
    project.run("doctor").exits(3).says("correct `slurm`");
}

/// Each cell says that it has started, and waits for `go`.
const CELLS: &str = r#"
matrix = { axes.n = [1, 2, 3, 4], max-parallel = 4 }

[[gate]]
name = "test"
host = "cluster"
gpus = 1
secrets = ["TOKEN"]
steps = [
  "echo $CUDA_VISIBLE_DEVICES >> {{ vars.lab }}/started",
  "sh -c 'until [ -e $0/go ]; do sleep 0.05; done; test $TOKEN' {{ vars.lab }}",
]
"#;

#[test]
#[ignore = "needs root and Slurm"]
fn cells_run_side_by_side_and_no_secret_is_in_a_command_line_or_a_jobs_environment() {
    let (project, lab) = in_lab("slurm", CELLS);
    let project = project.env("TOKEN", "not-for-slurm");

    let mut running = project.start("gate");
    running.wait_for_notice("waits in Slurm's queue");
    wait_until("each GPU has a cell", || {
        lab.read("started").lines().count() == 3
    });
    assert_eq!(BTreeSet::from_iter(lab.read("started").lines()).len(), 3);

    let processes = lab.processes();
    assert!(
        processes
            .iter()
            .all(|(line, _)| !line.contains("not-for-slurm"))
    );

    let is_of_job = |line: &str| line.contains("/srun ") || line.contains(" __worker ");
    let of_jobs = Vec::from_iter(processes.iter().filter(|(line, _)| is_of_job(line)));
    assert!(of_jobs.len() > 6, "{of_jobs:?}");
    assert!(
        of_jobs
            .iter()
            .all(|(_, variables)| !variables.contains("not-for-slurm"))
    );

    std::fs::write(lab.path("go"), "").unwrap();
    running.finish().passes();
    assert_eq!(lab.read("started").lines().count(), 4);
    assert_eq!(lab.slurm("squeue --noheader --states=pending,running"), "");
}

#[test]
#[ignore = "needs root and Slurm"]
fn time_in_the_queue_counts_towards_no_timeout() {
    let config = "[[gate]]\nname = 'g'\nhost = 'cluster'\ntimeout = '1s'";
    let (project, lab) = in_lab("slurm", config);
    lab.slurm("scontrol update PartitionName=all State=DOWN");

    // That notice comes after a second.
    let mut running = project.start("gate");
    running.wait_for_notice("waits in Slurm's queue");
    lab.slurm("scontrol update PartitionName=all State=UP");

    running.finish().passes().says("s in the queue");
}
