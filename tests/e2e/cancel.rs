//! A cancel or a timeout reaches the runner's own long work. Left alone, none of this work would
//! ever end.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::sync::{Mutex, mpsc};

use crate::support::{Project, Running, server, system, wait_until};

const CLEANUP: &str = "[cleanup]\nsteps = ['helper mark cleaned']";

fn with_endless_file(config: &str) -> Project {
    let project = Project::new(&format!("{config}\n{CLEANUP}"));
    project.write("data/endless", "");
    std::fs::File::create(project.path("data/endless"))
        .unwrap()
        .set_len(8 << 40)
        .unwrap();
    project
}

fn wait_until_it_is_read(running: &Running) {
    let descriptors = format!("/proc/{}/fd", running.pid());
    wait_until("the endless file is open", || {
        let mut open = std::fs::read_dir(&descriptors)
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.path().read_link().ok());
        open.any(|path| path.ends_with("endless"))
    });
}

#[track_caller]
fn cancel(project: &Project, running: Running) {
    system::signal(running.pid() as i32, libc::SIGTERM);
    running.finish().exits(143);
    assert_eq!(project.take_marks(), ["cleaned"]);
    project.assert_nothing_pending();
}

#[test]
fn reading_a_large_file() {
    for keys in [
        "sources = ['data']",
        "artifacts = ['data']",
        "sources = ['.config']\noutputs = ['data']",
        "steps = [{ archive = { from = 'data', to = 'dist/a.tar.zst' } }]",
        "steps = ['cat data/endless > /dev/null']",
    ] {
        let project = with_endless_file(&format!("[[gate]]\nname = 'g'\n{keys}"));
        let running = project.start("gate");
        wait_until_it_is_read(&running);
        cancel(&project, running);
    }
}

#[test]
fn an_archive_that_was_cut_off_by_a_kill_leaves_no_file() {
    let project = with_endless_file(
        "[[gate]]\nname = 'g'\nsteps = [{ archive = { from = 'data', to = 'dist/a.tar.zst' } }]",
    );
    let mut running = project.start("gate");
    wait_until_it_is_read(&running);
    running.child.kill().unwrap();
    running.finish();
    project.wait_for_guardians();
    assert_eq!(std::fs::read_dir(project.path("dist")).unwrap().count(), 0);
}

#[test]
fn a_store_that_has_stalled() {
    for verb in ["GET", "PUT"] {
        let (arrived, has_arrived) = mpsc::channel();
        let (_release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let endpoint = server::http(move |head| {
            if head.contains("list-type") {
                return (200, b"<ListBucketResult/>".to_vec());
            }

            if head.starts_with(verb) {
                let _ = arrived.send(());
                let _ = released.lock().unwrap().recv();
            }

            (404, b"<Error><Code>NoSuchKey</Code></Error>".to_vec())
        });

        let remote =
            format!("cache.remote = {{ bucket = 'b', endpoint = '{endpoint}', write = true }}");
        let gate = "[[gate]]\nname = 'g'\nsources = ['a']\noutputs = ['out']\nsteps = ['cp a out']";
        let project = Project::new(&format!("{remote}\n{gate}\n{CLEANUP}")).with_s3_keys();
        let running = project.write("a", "one").settle().start("gate");
        wait_until("the request arrives", || has_arrived.try_recv().is_ok());
        cancel(&project, running);
    }
}

#[test]
fn a_regex_that_backtracks_and_a_glob_that_repeats_itself() {
    let project = Project::with_steps("{ pre-commit = true, timeout = '200ms' }");
    let hook = r#"{ id: g, name: g, language: pygrep, files: txt, entry: '(a+)+\1b' }"#;
    project.write(
        ".pre-commit-config.yaml",
        format!("repos:\n- repo: local\n  hooks: [{hook}]\n"),
    );

    project
        .write("a.txt", format!("{}\n", "a".repeat(60)).repeat(100_000))
        .stage()
        .run("gate")
        .exits(1)
        .says("timed out");

    project.write(&format!("{}b", "d/".repeat(30)), "");
    project.config(&crate::support::gate_of(&format!(
        "'echo {}b'",
        "**/".repeat(12)
    )));
    assert_eq!(project.output(), format!("{}b\n", "d/".repeat(30)));
}

#[test]
fn a_snapshots_checkout_and_its_filter() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let project = Project::with_command("true");
        project
            .write(".gitattributes", "*.bin filter=slow")
            .write("a.bin", "x")
            .commit();
        project.git("config filter.slow.smudge 'helper hold filter'");
        let running = project.start("gate --rev HEAD");
        let filter = project.held("filter");
        system::signal(running.pid() as i32, signal);
        running.finish();
        filter.assert_ends();
    }
}

#[test]
fn a_tool_that_hangs_when_it_is_asked_its_version() {
    let project = Project::new(&format!(
        "tools.slow = {{ bin = './slow', version = '1' }}\n{}",
        crate::support::gate_of("")
    ));
    project.write_executable("slow", "#!/bin/sh\nhelper hold probe\n");
    let running = project.start("gate");
    let probe = project.held("probe");
    system::signal(running.pid() as i32, libc::SIGINT);

    running.finish().exits(130);
    probe.assert_ends();
}

#[test]
fn a_wait_for_the_checkout() {
    let project = Project::with_command("helper hold step");
    let first = project.start("gate");
    let step = project.held("step");
    let mut second = project.start("gate --format json");
    let mut events = BufReader::new(second.child.stdout.take().unwrap()).lines();
    assert!(
        events
            .next()
            .unwrap()
            .unwrap()
            .contains("waiting for another run")
    );

    system::signal(second.pid() as i32, libc::SIGINT);
    second.finish().exits(130);
    step.release();
    first.finish().passes();
}

#[test]
fn a_built_in_at_a_pipe_that_nobody_serves() {
    let unread = "echo {{ 'x' * 100000 }} | sh -c 'exec 3<&0; sleep 9999 <&3 & exit 0'";
    Project::with_steps(&format!("{{ run = \"{unread}\", timeout = '200ms' }}"))
        .run("gate")
        .exits(1)
        .says("timed out");

    let project = Project::with_steps(
        "'mkfifo a-1-py3-none-any.whl', 'touch *.whl', { index = { from = '*.whl', \
         into = 'site' } }",
    );

    project.run("gate").exits(1).says("is not a regular file");
}
