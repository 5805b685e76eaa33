//! What the runner itself costs.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gates_host::files;

use crate::measure::{Medians, Round, Work, time};
use crate::support::{Project, Running, finish, gate_of};
use crate::workload::{external, tree, wait_for_next_second};

/// Steps that do nothing, so that only the cost of starting them is left.
pub fn steps(work: &Work) {
    for (count, peer) in [(5, "just"), (200, "make")] {
        let count = count * work.scale;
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
            || external(&project, peer),
        );
    }
}

/// A step that prints much, while a secret has to be masked.
pub fn output(work: &Work) {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['/bin/cat ../text']")
            .env("TOKEN", "ghp_0123456789abcdefghij");

    let block = build_log(&project);
    let mut file = fs::File::create(project.outside.join("text")).unwrap();
    for _ in 0..200_000_000 * work.scale / block.len() {
        file.write_all(block.as_bytes()).unwrap();
    }

    work.compare(
        &format!("{} MB of output, masked and logged", 200 * work.scale),
        "`cat \\| tee`",
        || remove_logs(&project).command("gate"),
        || external(remove_logs(&project), "sh -c 'cat ../text | tee ../log'"),
    );
}

/// What `ninja -v` and GoogleTest print, around real warnings of the compiler's.
fn build_log(project: &Project) -> String {
    let source =
        "__attribute__((deprecated)) void old(void);\nvoid f(void) { int unused; old(); }\n";
    project.write("../old.c", source);
    let mut compile = project.tool("cc");
    let warnings = finish(compile.args(["-Wall", "-fsyntax-only", "../old.c"])).stderr;

    let mut text = String::new();
    for n in 0..6000 {
        let file = format!("src/part{}/file{n}.cpp", n % 15);
        text += &format!(
            "[{n}/6000] /usr/bin/c++ -DNDEBUG -I/work/include -O3 -std=c++17 -Wall -Wextra -Werror \
             -Wno-error=deprecated -MD -MT out/{file}.o -o out/{file}.o -c /work/{file}\n"
        );
        if n % 40 == 0 {
            text += &warnings.replace("../old.c", &file);
        }
        if n % 3 == 0 {
            text += &format!("[ RUN      ] Io.error{n}\n[       OK ] Io.error{n} (0 ms)\n");
        }
    }
    text
}

fn remove_logs(project: &Project) -> &Project {
    for name in ["state/logs", "log"] {
        files::remove(&project.outside.join(name)).unwrap();
    }
    project
}

/// A gate whose sources are the whole tree, when nothing has changed.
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
        || external(&project, "git status"),
    );
}

/// Gates that do nothing, beside a large ignored folder that none of them touches.
pub fn ignored(work: &Work) {
    let gates: String = (0..5)
        .map(|number| format!("[[gate]]\nname = 'g{number}'\nsteps = ['/bin/true']\n"))
        .collect();
    let project = Project::new(&gates);
    project.write(".gitignore", ".venv/\n").commit();

    let count = 100_000 * work.scale;
    for n in 0..count {
        let folder = format!(".venv/lib/package{}/module{}", n / 500, n / 20);
        project.write(&format!("{folder}/file{n}.py"), "");
    }

    wait_for_next_second();
    project.git("status");
    time(&mut project.command("gate"));

    work.compare(
        &format!("5 gates of `/bin/true`, beside {count} ignored files"),
        "`git status`",
        || project.command("gate"),
        || external(&project, "git status"),
    );
}

/// The time from a save to the start of the first step. The peer is the same config, run by hand.
pub fn watch(work: &Work) {
    let (project, size) = tree(work, &gate_of("'helper hold step'"), "");
    let mut watcher = Running::start(project.command("gate --watch").stdout(Stdio::null()));
    project.held("step").release();

    let mut rounds = Vec::new();
    for round in 0..21 {
        watcher.wait_for_notice("watching");

        let started = Instant::now();
        let by_hand = project.start("gate");
        let peer = seconds_until_step(&project, started);
        by_hand.finish().passes();

        let started = Instant::now();
        project.write("settings.json", round.to_string());
        let own = seconds_until_step(&project, started);

        rounds.push(Round { own, peer });
    }
    watcher.wait_for_notice("watching");

    let Medians {
        own_ms,
        peer_ms,
        ratio,
        ..
    } = Medians::of(&rounds);
    println!(
        "| From a save to the first step, {size} | {own_ms:.1} ms | | \
         `xtask gate` by hand | {peer_ms:.1} ms | {ratio:.3} |"
    );
    report_idle_cost(&watcher);

    watcher.child.kill().unwrap();
    watcher.finish();
}

/// Waits for the step to start, and lets it go on.
fn seconds_until_step(project: &Project, started: Instant) -> f64 {
    let step = project.held("step");
    let seconds = started.elapsed().as_secs_f64();
    step.release();
    seconds
}

fn report_idle_cost(watcher: &Running) {
    std::thread::sleep(Duration::from_secs(1));
    let before = processor_nanoseconds(watcher.pid());
    assert!(before > 0, "this kernel has no schedstat");

    std::thread::sleep(Duration::from_secs(5));
    let used = processor_nanoseconds(watcher.pid()).saturating_sub(before);
    println!(
        "| Its processor time in 5 idle seconds | {:.1} ms | | | | |",
        used as f64 / 1e6
    );
}

/// The sum over the threads that the process has at this moment.
fn processor_nanoseconds(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.flatten().filter_map(thread_nanoseconds).sum()
}

/// `None` if the thread has ended.
fn thread_nanoseconds(thread: fs::DirEntry) -> Option<u64> {
    let schedstat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
    schedstat.split(' ').next()?.parse().ok()
}
