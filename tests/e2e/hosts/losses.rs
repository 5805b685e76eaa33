//! Runs on real servers that are cut short. None passes, each cleans up, and nothing is left.

use super::servers::in_lab;
use crate::support::system::signal;
use crate::support::{Lab, Project, Running, wait_until};

/// The step takes both GPUs of its machine, and leaves a process in the background.
const HOLDING: &str = r#"
[[gate]]
name = "test"
gpus = 2
steps = ["sh -c 'test -e $0/quick || { sleep 600 & hostname > $0/started; wait; }' {{ vars.lab }}"]
cleanup = ["sh -c 'hostname >> $0/cleaned' {{ vars.lab }}"]
"#;

fn holding(services: &str) -> (Project, Lab) {
    let (project, lab) = in_lab(services, HOLDING);
    (project.env("GATES_LINK_TIMEOUT", "8s"), lab)
}

fn start_holding(project: &Project, lab: &Lab, host: &str) -> Running {
    for name in ["started", "cleaned"] {
        std::fs::write(lab.path(name), "").unwrap();
    }

    let running = project.start(&format!("gate --host {host}"));
    wait_until("the step runs", || !lab.read("started").is_empty());
    running
}

#[track_caller]
fn assert_cleaned_up(lab: &Lab) {
    lab.wait_until_idle();
    assert_eq!(lab.read("cleaned"), lab.read("started"));
}

/// A lease that was left would keep this run waiting.
fn assert_gpus_are_free(project: &Project, lab: &Lab, host: &str) {
    std::fs::write(lab.path("quick"), "").unwrap();
    let outcome = project.run(&format!("gate --force --host {host}")).passes();
    outcome.never_says("waiting for").never_says("pending");
}

#[test]
#[ignore = "needs root, sshd and Slurm"]
fn ctrl_c_and_a_kill_here_end_the_steps_there() {
    let (project, lab) = holding("ssh slurm");
    let hosts = ["box", "cluster", "login"];

    for host in hosts {
        let running = start_holding(&project, &lab, host);
        signal(-(running.pid() as i32), libc::SIGINT);
        let outcome = running.finish();
        assert_ne!(outcome.says("cancelled").code, Some(0));
        assert_eq!(lab.read("cleaned"), lab.read("started"), "{host}");
        assert_cleaned_up(&lab);

        let running = start_holding(&project, &lab, host);
        signal(-(running.pid() as i32), libc::SIGKILL);
        running.finish();
        assert_cleaned_up(&lab);
    }

    for host in hosts {
        assert_gpus_are_free(&project, &lab, host);
    }
}

#[test]
#[ignore = "needs root, sshd and Slurm"]
fn a_job_that_waits_in_the_queue_leaves_it_with_its_client() {
    let (project, lab) = holding("ssh slurm");
    lab.slurm("scontrol update PartitionName=all State=DOWN");

    for host in ["cluster", "login"] {
        for number in [libc::SIGINT, libc::SIGKILL] {
            let running = project.start(&format!("gate --host {host}"));
            wait_until("the job waits", || {
                !lab.slurm("squeue --noheader").is_empty()
            });

            signal(-(running.pid() as i32), number);
            assert_ne!(running.finish().code, Some(0));
            lab.wait_until_idle();
        }
    }
}

#[test]
#[ignore = "needs root, sshd and Slurm"]
fn a_cut_link_is_exit_3_and_the_other_end_cleans_up_by_itself() {
    std::thread::scope(|threads| {
        for (services, host) in [("ssh", "box"), ("ssh slurm", "login")] {
            threads.spawn(move || {
                let (project, mut lab) = holding(services);
                let running = start_holding(&project, &lab, host);
                lab.order("cut");

                running
                    .finish()
                    .exits(3)
                    .says(&format!("lost the host {host}"));
                assert_cleaned_up(&lab);
            });
        }
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn scancel_is_exit_3_after_the_cleanup() {
    let (project, lab) = holding("slurm");
    let running = start_holding(&project, &lab, "cluster");
    lab.slurm("scancel --partition=all");

    running.finish().exits(3).says("node gpu1");
    assert_cleaned_up(&lab);
    assert_gpus_are_free(&project, &lab, "cluster");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_dead_node_is_exit_3_and_its_cleanup_waits_for_it() {
    let (project, mut lab) = holding("slurm");
    let running = start_holding(&project, &lab, "cluster");
    lab.order("crash gpu1");

    running
        .finish()
        .exits(3)
        .says("lost the host cluster (node gpu1)");
    lab.wait_until_idle();

    // Another node sees the journal in the shared home.
    project.config("[[gate]]\nname = 'g'\ngpus = 1");
    project
        .run("gate --host cluster")
        .passes()
        .says("a run on gpu1 left cleanup pending");
    project.run("cleanup").exits(1).says("a run on gpu1");
    assert_eq!(lab.read("cleaned"), "");

    lab.order("boot gpu1");
    project.run("cleanup").passes();
    assert_cleaned_up(&lab);
    project
        .run("cleanup")
        .passes()
        .says("no cleanup is pending");
}

#[test]
#[ignore = "needs root and Slurm, whose shortest time limit is a minute"]
fn cleanup_starts_before_slurms_time_limit() {
    let (project, lab) = holding("slurm");
    let project = project.env("SLURM_TIMELIMIT", "1");

    let running = start_holding(&project, &lab, "cluster");
    running
        .finish()
        .exits(3)
        .says("stopped ahead of Slurm's time limit");
    assert_cleaned_up(&lab);
    assert!(!lab.read("logs/slurmctld").contains("Time limit exhausted"));
}
