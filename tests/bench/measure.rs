//! Timing two commands in turns, so that both meet the same machine.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MOST_ROUNDS: usize = 41;
const FEWEST_ROUNDS: usize = 3;
const ENOUGH_TIME: Duration = Duration::from_secs(4);

pub struct Work {
    /// Multiplies every size.
    pub scale: usize,
    /// A repository to use in place of the generated tree.
    pub repo: Option<String>,
    /// Leave the peers out. Some take minutes at ten times the size.
    pub alone: bool,
}

struct Round {
    own: f64,
    memory: f64,
    peer: f64,
}

/// Seconds, and the largest resident size of any process of the command, in KiB.
pub fn time(command: &mut Command) -> (f64, i64) {
    // A child starts with this process's own peak.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
    let started = Instant::now();
    let usage = run(command);
    (started.elapsed().as_secs_f64(), usage.ru_maxrss)
}

/// Seconds, of the command and all that it starts.
pub fn processor_time(command: &mut Command) -> f64 {
    let usage = run(command);
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|part| part.tv_sec as f64 + part.tv_usec as f64 / 1e6)
        .sum()
}

fn run(command: &mut Command) -> libc::rusage {
    #[expect(
        clippy::zombie_processes,
        reason = "wait4 reaps it, and also gives its memory"
    )]
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    let mut status = 0;

    // SAFETY: zeroes are a valid rusage, and both pointers are to live values.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(
        status,
        0,
        "{:?} {:?} failed",
        command.get_program(),
        command.get_args()
    );
    usage
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Work {
    /// Each side prepares, untimed, and returns the command to time. The ratio is the median of the rounds'.
    pub fn compare(
        &self,
        work: &str,
        peer_name: &str,
        mut ours: impl FnMut() -> Command,
        mut peer: impl FnMut() -> Command,
    ) {
        let mut time_peer = || {
            if self.alone {
                f64::NAN
            } else {
                time(&mut peer()).0
            }
        };

        let started = Instant::now();
        let mut rounds = Vec::new();
        while rounds.len() < FEWEST_ROUNDS
            || (rounds.len() < MOST_ROUNDS && started.elapsed() < ENOUGH_TIME)
        {
            let peer_first = if rounds.len() % 2 == 1 {
                Some(time_peer())
            } else {
                None
            };

            let (own, memory) = time(&mut ours());
            rounds.push(Round {
                own,
                memory: memory as f64,
                peer: peer_first.unwrap_or_else(&mut time_peer),
            });
        }

        let median_of = |pick: fn(&Round) -> f64| median(rounds.iter().map(pick).collect());
        let own = median_of(|round| round.own);
        let memory = median_of(|round| round.memory);
        let other = median_of(|round| round.peer);
        let ratio = median_of(|round| round.own / round.peer);
        let beside = if self.alone {
            "| |".to_owned()
        } else {
            format!("{peer_name} | {:.1} ms | {ratio:.3}", other * 1000.0)
        };

        println!(
            "| {work} | {:.1} ms | {:.0} MiB | {beside} |",
            own * 1000.0,
            memory / 1024.0
        );
    }
}
