//! Timing two commands in turns, so that the machine's load affects both alike.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MOST_ROUNDS: usize = 41;
const FEWEST_ROUNDS: usize = 3;
const ENOUGH_TIME: Duration = Duration::from_secs(4);

/// The settings that apply to every case.
pub struct Work {
    /// Multiplies every size.
    pub scale: usize,
    /// A repository to use in place of the generated tree.
    pub repo: Option<String>,
    /// Leave the peers out. Some take minutes at ten times the size.
    pub alone: bool,
}

/// What one run of a command took.
pub struct Cost {
    seconds: f64,
    /// The largest resident size of any process of the command.
    peak_kib: i64,
}

/// The times of xtask and its peer in one round, in seconds.
pub struct Round {
    pub own: f64,
    pub peer: f64,
}

/// The medians of several rounds.
pub struct Medians {
    pub own_ms: f64,
    pub peer_ms: f64,
    /// The median of the rounds' ratios, which is steadier than the ratio of the medians.
    pub ratio: f64,
    /// The median of the rounds' differences.
    pub extra_ms: f64,
}

impl Medians {
    pub fn of(rounds: &[Round]) -> Medians {
        Medians {
            own_ms: median(rounds.iter().map(|round| round.own)) * 1000.0,
            peer_ms: median(rounds.iter().map(|round| round.peer)) * 1000.0,
            ratio: median(rounds.iter().map(|round| round.own / round.peer)),
            extra_ms: median(rounds.iter().map(|round| round.own - round.peer)) * 1000.0,
        }
    }
}

/// Runs a command, which must pass.
pub fn time(command: &mut Command) -> Cost {
    // A child starts with this process's peak memory as its own, so reset that.
    let _ = std::fs::write("/proc/self/clear_refs", "5");

    let started = Instant::now();
    let usage = run(command);
    Cost {
        seconds: started.elapsed().as_secs_f64(),
        peak_kib: usage.ru_maxrss,
    }
}

/// The processor time of the command and of all that it starts, in seconds.
pub fn processor_time(command: &mut Command) -> f64 {
    let usage = run(command);
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

fn seconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 + time.tv_usec as f64 / 1e6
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

fn wants_another_round(rounds: usize, started: Instant) -> bool {
    rounds < FEWEST_ROUNDS || (rounds < MOST_ROUNDS && started.elapsed() < ENOUGH_TIME)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Work {
    /// Times both sides, and prints a row of the table. `ours` and `peer` prepare a round, which is
    /// not timed, and return the command to time.
    pub fn compare(
        &self,
        label: &str,
        peer_name: &str,
        ours: impl FnMut() -> Command,
        peer: impl FnMut() -> Command,
    ) {
        self.measure_and_print(label, peer_name, ours, peer);
    }

    /// As `compare`, with a second row for the time that xtask adds.
    pub fn compare_with_difference(
        &self,
        label: &str,
        peer_name: &str,
        ours: impl FnMut() -> Command,
        peer: impl FnMut() -> Command,
    ) {
        let Medians { extra_ms, .. } = self.measure_and_print(label, peer_name, ours, peer);

        if !self.alone {
            println!("| Of that, beyond {peer_name} | {extra_ms:+.1} ms | | | | |");
        }
    }

    fn measure_and_print(
        &self,
        label: &str,
        peer_name: &str,
        mut ours: impl FnMut() -> Command,
        mut peer: impl FnMut() -> Command,
    ) -> Medians {
        let started = Instant::now();
        let mut rounds = Vec::new();
        let mut peaks_kib = Vec::new();
        while wants_another_round(rounds.len(), started) {
            // The sides take turns to go first.
            let own;
            let peer_seconds;
            if rounds.len().is_multiple_of(2) {
                own = time(&mut ours());
                peer_seconds = self.time_peer(&mut peer);
            } else {
                peer_seconds = self.time_peer(&mut peer);
                own = time(&mut ours());
            }

            rounds.push(Round {
                own: own.seconds,
                peer: peer_seconds,
            });
            peaks_kib.push(own.peak_kib as f64);
        }

        let medians = Medians::of(&rounds);
        let Medians {
            own_ms,
            peer_ms,
            ratio,
            ..
        } = medians;
        let peak_mib = median(peaks_kib.into_iter()) / 1024.0;
        let peer_columns = if self.alone {
            "| |".to_owned()
        } else {
            format!("{peer_name} | {peer_ms:.1} ms | {ratio:.3}")
        };
        println!("| {label} | {own_ms:.1} ms | {peak_mib:.0} MiB | {peer_columns} |");
        medians
    }

    fn time_peer(&self, prepare: impl FnOnce() -> Command) -> f64 {
        if self.alone {
            return f64::NAN;
        }
        time(&mut prepare()).seconds
    }
}
