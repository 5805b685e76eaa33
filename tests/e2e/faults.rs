//! The fault table: however a run ends, cleanup runs once and in order, and no process is left.

use crate::support::{Held, Project, Running, system};

/// The ways in which `helper leave` detaches a process from its step.
const STRAYS: [&str; 4] = ["child", "group", "deaf", "daemon"];

/// A project whose gate leaves one process for each of `STRAYS`, and then runs the command `last`.
/// `keys` are added to the gate, and `step_keys` to that step.
pub fn project(keys: &str, step_keys: &str, last: &str) -> Project {
    let strays = STRAYS.map(|how| format!("leave {how} {how}")).join(" + ");
    Project::new(&format!(
        "[setup]
steps = ['helper leave daemon server', {{ run = 'echo 42', capture = 'id' }}]
[[gate]]
name = 'g'
{keys}
steps = [{{ run = 'helper {strays}; {last}'{step_keys} }}, 'helper mark never']
cleanup = ['helper mark first {{{{ captured.id }}}}', 'helper mark second']
[cleanup]
steps = ['helper mark run {{{{ status }}}}']"
    ))
}

/// Waits for the processes that the gate and the setup leave behind.
pub fn strays(project: &Project) -> Vec<Held> {
    STRAYS
        .into_iter()
        .chain(["server"])
        .map(|name| project.held(name))
        .collect()
}

/// Asserts that the processes in `left` end, and that each cleanup step ran once and in order.
#[track_caller]
pub fn assert_cleaned(project: &Project, left: Vec<Held>, status: &str) {
    left.into_iter().for_each(Held::assert_ends);
    assert_eq!(
        project.marks(),
        ["first 42", "second", &format!("run {status}")]
    );
    project.assert_nothing_pending();
}

/// A run that is in the middle of its step, and all its processes.
fn mid_step() -> (Project, Running, Vec<Held>) {
    let project = project("", "", "helper hold step");
    let running = project.start("gate");
    let mut left = strays(&project);
    left.push(project.held("step"));
    (project, running, left)
}

fn ends_by_itself(keys: &str, step_keys: &str, last: &str, says: &str) {
    let project = project(keys, step_keys, last);
    project.run("gate").exits(1).says(says);

    // On a slow machine a timeout may come before every stray has started.
    assert_cleaned(&project, project.all_held(), "failed");
}

#[test]
fn failure() {
    ends_by_itself("", "", "helper exit 3", "exit code 3");
}

#[test]
fn cannot_start() {
    ends_by_itself("", "", "no-such-program", "could not start");
}

#[test]
fn step_timeout() {
    ends_by_itself(
        "",
        ", timeout = '2s'",
        "helper hold step",
        "the step's timeout",
    );
}

#[test]
fn gate_timeout() {
    ends_by_itself(
        "timeout = '2s'",
        "",
        "helper hold step",
        "the gate's timeout",
    );
}

#[test]
fn kill_of_the_runner() {
    let (project, mut running, left) = mid_step();
    running.child.kill().unwrap();
    running.finish();
    project.wait_for_guardians();
    assert_cleaned(&project, left, "cancelled");

    project
        .run("logs")
        .says("(cleanup after the runner died)\n$ helper mark first 42");
}

#[test]
fn kill_of_runner_and_guardian() {
    for command in ["cleanup", "gate"] {
        let (project, running, left) = mid_step();
        system::kill_runner_and_guardian(running);
        assert!(project.marks().is_empty());

        project
            .config("[[gate]]\nname = 'changed'")
            .run(command)
            .passes()
            .says("finishing the cleanup of an earlier run");
        assert_cleaned(&project, left, "cancelled");
    }
}

#[test]
fn a_server_lives_until_cleanup_is_over_and_a_failed_steps_processes_do_not() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  steps = ['helper leave child server', 'helper leave daemon stray + exit 1']\n\
                  [cleanup]\n\
                  steps = ['helper hold cleanup']";
    let project = Project::new(config);
    let running = project.start("gate");
    let server = project.held("server");
    let cleanup = project.held("cleanup");
    project.held("stray").assert_ends();
    assert!(server.is_alive());

    cleanup.release();
    running.finish().exits(1);
    server.assert_ends();
}

#[test]
fn a_timeout_ends_only_its_own_steps_processes() {
    let project = Project::new(
        "[[gate]]\n\
         name = 'a'\n\
         steps = ['helper hold other']\n\
         [[gate]]\n\
         name = 'b'\n\
         needs = []\n\
         steps = [{ run = 'helper hold own', timeout = '1s' }]\n\
         cleanup = ['helper hold cleanup']",
    );

    let bystander = Running::start(
        project
            .tool(crate::support::helper())
            .args(["hold", "bystander"]),
    );
    let running = project.start("gate");
    let other = project.held("other");
    let outsider = project.held("bystander");
    project.held("cleanup").release();
    assert!(other.is_alive());

    other.release();
    running.finish().exits(1);
    assert!(outsider.is_alive());

    outsider.release();
    bystander.finish().passes();
}

#[cfg(unix)]
mod signals {
    use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGTSTP};

    use super::*;
    use crate::support::system::{signal, state};
    use crate::support::wait_until;

    fn cancelled_by(number: i32) {
        // The signal goes to the runner alone, and then to its whole group.
        for target in [1, -1] {
            let (project, running, left) = mid_step();

            signal(target * running.pid() as i32, number);
            running.finish().exits(128 + number).says("cancelled");
            assert_cleaned(&project, left, "cancelled");
        }
    }

    #[test]
    fn int() {
        cancelled_by(SIGINT);
    }

    #[test]
    fn term() {
        cancelled_by(SIGTERM);
    }

    #[test]
    fn hup() {
        cancelled_by(SIGHUP);
    }

    #[test]
    fn kill_of_the_runners_group() {
        let (project, running, left) = mid_step();
        signal(-(running.pid() as i32), SIGKILL);
        running.finish();
        project.wait_for_guardians();
        assert_cleaned(&project, left, "cancelled");
    }

    #[test]
    #[ignore = "needs root, to make a setgid program and to become another user"]
    fn a_setgid_daemon_of_an_ordinary_user_is_ended() {
        let project = Project::with_command("./setgid-helper leave daemon agent");
        let prepare = "cp \"$0\" setgid-helper && cp \"$1\" ../xtask && \
                       chown -R 65534:65534 .. && chgrp 1 setgid-helper && \
                       chmod 2755 setgid-helper";
        let programs = [crate::support::helper(), crate::support::xtask()];
        crate::support::finish(project.tool("sh").args(["-c", prepare]).args(programs)).passes();

        let as_nobody = [
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
            "../xtask",
            "gate",
        ];

        crate::support::finish(project.tool("setpriv").args(as_nobody)).passes();
        assert!(!project.held("agent").is_alive());
    }

    #[test]
    fn a_step_is_asked_before_it_is_forced() {
        let project = Project::with_steps(
            "{ shell = 'sh', script = 'trap \"helper mark asked; exit\" TERM; \
             helper hold step & wait' }",
        );
        let running = project.start("gate");
        let step = project.held("step");
        signal(running.pid() as i32, SIGINT);

        running.finish().exits(130);
        step.assert_ends();
        assert_eq!(project.marks(), ["asked"]);
    }

    #[test]
    fn a_second_signal_spares_cleanup_and_a_third_leaves_it_to_the_guardian() {
        let project = Project::new(
            "[[gate]]\n\
             name = 'g'\n\
             steps = ['helper detach deaf + hold step']\n\
             cleanup = ['helper mark once', 'helper hold cleanup + mark last']",
        );
        let mut running = project.start("gate");
        let step = project.held("step");
        signal(running.pid() as i32, SIGINT);
        running.wait_for_notice("cancelled");
        let cleanup = project.held("cleanup");
        step.assert_ends();

        signal(running.pid() as i32, SIGTERM);
        running.wait_for_notice("killing the steps");
        assert!(cleanup.is_alive());

        signal(running.pid() as i32, SIGINT);
        running.finish().exits(130).says("the guardian finishes");
        cleanup.assert_ends();

        project.held("cleanup").release();
        project.wait_for_guardians();
        assert_eq!(project.marks(), ["once", "last"]);
    }

    #[test]
    fn a_failure_keeps_its_exit_code_when_cleanup_is_interrupted() {
        let project = Project::new(
            "[[gate]]\n\
             name = 'g'\n\
             steps = ['false']\n\
             cleanup = ['helper hold cleanup + mark done']",
        );
        let mut running = project.start("gate");
        let cleanup = project.held("cleanup");
        signal(-(running.pid() as i32), SIGINT);
        running.wait_for_notice("cancelled");
        cleanup.release();

        running.finish().exits(1);
        assert_eq!(project.marks(), ["done"]);
    }

    #[test]
    fn a_cancel_does_not_wait_for_a_stalled_stdout() {
        let project = Project::new(
            "[[gate]]\n\
             name = 'g'\n\
             steps = ['helper flood 1 + hold step']\n\
             cleanup = ['helper flood 4 + mark cleaned']",
        );
        let mut running = project.start("gate");
        let _step = project.held("step");

        signal(running.pid() as i32, SIGTERM);
        wait_until("it exits", || running.child.try_wait().unwrap().is_some());
        assert_eq!(running.child.wait().unwrap().code(), Some(143));
        assert_eq!(project.marks(), ["cleaned"]);
    }

    #[test]
    fn ctrl_z_stops_the_whole_run_and_resume_continues_it() {
        let project = Project::with_command("helper leave group other + hold step");
        let running = project.start("gate");
        let other = project.held("other");
        let step = project.held("step");
        let pids = [running.pid(), other.pid, step.pid];

        signal(running.pid() as i32, SIGTSTP);
        wait_until("all are stopped", || {
            pids.iter().all(|&pid| state(pid) == Some('T'))
        });

        signal(running.pid() as i32, SIGCONT);
        wait_until("all run again", || {
            pids.iter().all(|&pid| state(pid) != Some('T'))
        });

        step.release();
        running.finish().passes();
    }
}
