//! What the runner itself costs.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::measure::{Work, median, time};
use crate::support::{Dice, Project, Running, gate_of};
use crate::workload::{tree, words};

pub fn steps(work: &Work) {
    for (count, peer) in
        [(5, "just"), (200, "make")].map(|(count, peer)| (count * work.scale, peer))
    {
        let project = Project::with_steps(&"'/bin/true',".repeat(count));
        let recipe = format!("all:\n{}", "\t/bin/true\n".repeat(count));
        project
            .write("justfile", &recipe)
            .write("Makefile", &recipe)
            .commit();
        work.compare(
            &format!("{count} steps of `/bin/true`"),
            peer,
            || project.command("gate"),
            || words(&project, peer),
        );
    }
}

pub fn output(work: &Work) {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['/bin/cat ../text']")
            .env("TOKEN", "ghp_0123456789abcdefghij");
    let mut dice = Dice(2);
    let block: String = (0..10_000)
        .map(|n| {
            format!(
                "/work/src/part{}/file{n}.cpp:{}:7: warning: unused variable 'total' [-Wunused-variable] {:>8}\n",
                n % 15,
                dice.below(900),
                n
            )
        })
        .collect();
    let mut file = fs::File::create(project.outside.join("text")).unwrap();
    for _ in 0..200_000_000 * work.scale / block.len() {
        std::io::Write::write_all(&mut file, block.as_bytes()).unwrap();
    }

    let fresh = |command: Command| {
        for old in ["state/logs", "log"] {
            gates_host::files::remove(&project.outside.join(old)).unwrap();
        }
        command
    };

    work.compare(
        &format!("{} MB of output, masked and logged", 200 * work.scale),
        "`cat \\| tee`",
        || fresh(project.command("gate")),
        || fresh(words(&project, "sh -c 'cat ../text | tee ../log'")),
    );
}

pub fn unchanged(work: &Work) {
    let (project, size) = tree(
        work,
        "[[gate]]\nname = 'g'\nsources = ['**']\nsteps = ['true']",
        "",
    );
    time(&mut project.command("gate"));
    work.compare(
        &format!("Nothing to do over {size}"),
        "`git status`",
        || project.command("gate"),
        || words(&project, "git status"),
    );
}

/// From a save to the start of the first step. The peer is the same config, run by hand at that moment.
pub fn watch(work: &Work) {
    let (project, files) = tree(work, &gate_of("'helper hold step'"), "");
    let mut watcher = Running::start(project.command("gate --watch").stdout(Stdio::null()));
    let until_the_step = |start: &mut dyn FnMut()| {
        let started = Instant::now();
        start();
        let step = project.held("step");
        let elapsed = started.elapsed().as_secs_f64();
        step.release();
        elapsed
    };

    project.held("step").release();
    let mut rounds = Vec::new();
    for round in 0..21 {
        watcher.wait_for_notice("watching");
        let mut by_hand = None;
        let peer = until_the_step(&mut || by_hand = Some(project.start("gate")));
        by_hand.unwrap().finish().passes();
        rounds.push((
            until_the_step(&mut || _ = project.write("settings.json", round.to_string())),
            peer,
        ));
    }

    watcher.wait_for_notice("watching");
    let [own, peer, ratio] = [
        |round: &(f64, f64)| round.0,
        |round: &(f64, f64)| round.1,
        |round: &(f64, f64)| round.0 / round.1,
    ]
    .map(|pick| median(rounds.iter().map(pick).collect()));
    println!(
        "| From a save to the first step, {files} | {:.1} ms | | `xtask gate` by hand | {:.1} ms | {ratio:.3} |",
        own * 1e3,
        peer * 1e3
    );

    let processor_time = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", watcher.pid()))
            .unwrap()
            .flatten();
        let of_thread = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        };

        threads.filter_map(of_thread).sum()
    };

    std::thread::sleep(Duration::from_secs(1));
    let before = processor_time();
    assert!(before > 0, "this kernel has no schedstat");

    std::thread::sleep(Duration::from_secs(5));
    println!(
        "| Its processor time in 5 idle seconds | {:.1} ms | | | | |",
        processor_time().saturating_sub(before) as f64 / 1e6
    );
    watcher.child.kill().unwrap();
    watcher.finish();
}
