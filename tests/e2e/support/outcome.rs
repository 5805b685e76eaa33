//! A process under test, and what it came to.

use std::process::{Child, Command};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a test that is failing anyway ever waits this long.
pub fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("TEST_PATIENCE").map_or(600, |seconds| seconds.parse().unwrap()),
    )
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < patience(),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Running {
    pub child: Child,
}

impl Running {
    /// In a process group of its own, so that a test can signal the group.
    pub fn start(command: &mut Command) -> Running {
        #[cfg(unix)]
        {
            super::system::stop_ignoring_signals();
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        Running {
            child: command
                .spawn()
                .unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program())),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// By a kill, or on Linux at times by Ctrl-C.
    pub fn stop_abruptly(&mut self, _dice: &mut super::Dice) {
        #[cfg(unix)]
        super::system::signal(
            -(self.pid() as i32),
            _dice.pick(&[libc::SIGKILL, libc::SIGKILL, libc::SIGINT]),
        );
        #[cfg(windows)]
        self.child.kill().unwrap();
    }

    /// Reads standard error up to a line that holds `text`.
    #[track_caller]
    pub fn wait_for_notice(&mut self, text: &str) {
        let mut stderr = self.child.stderr.take().unwrap();
        let wanted = text.to_owned();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut seen = Vec::new();
            let mut byte = [0];
            while !(seen.ends_with(b"\n") && String::from_utf8_lossy(&seen).contains(&wanted)) {
                let count = std::io::Read::read(&mut stderr, &mut byte).unwrap();
                assert_eq!(
                    count,
                    1,
                    "no {wanted:?} in {}",
                    String::from_utf8_lossy(&seen)
                );
                seen.push(byte[0]);
            }
            sender.send(stderr)
        });
        match receiver.recv_timeout(patience()) {
            Ok(stderr) => self.child.stderr = Some(stderr),
            Err(_) => {
                let _ = self.child.kill();
                panic!("{text:?} never came");
            }
        }
    }

    /// Waits for the exit, and for both pipes to close.
    pub fn finish(self) -> Outcome {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(self.child.wait_with_output()));
        let output = receiver
            .recv_timeout(patience())
            .expect("the process or its pipes never ended")
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            raw_stdout: output.stdout,
        }
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub raw_stdout: Vec<u8>,
}

impl Outcome {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn passes(self) -> Outcome {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Outcome {
        assert!(self.all().contains(text), "no {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Outcome {
        assert!(!self.all().contains(text), "{text:?} in:\n{}", self.all());
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The events of one kind, from `--format json`.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| {
            serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"))
        });
        events.filter(|event| event["event"] == kind).collect()
    }

    /// One text field of each event of a kind.
    pub fn fields(&self, kind: &str, field: &str) -> Vec<String> {
        self.events(kind)
            .iter()
            .map(|event| event[field].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    pub fn step_output(&self) -> String {
        self.fields("output", "text").concat()
    }

    /// `gate outcome` for each gate, in the order in which they ended.
    pub fn outcomes(&self) -> Vec<String> {
        self.fields("gate-finished", "gate")
            .iter()
            .zip(self.fields("gate-finished", "outcome"))
            .map(|(gate, outcome)| format!("{gate} {outcome}"))
            .collect()
    }

    /// Standard output with every time replaced, and runs of spaces inside lines joined.
    pub fn timeless(&self) -> String {
        let is_time = |word: &str| {
            let word = word.trim_end_matches(';');
            word.strip_suffix("ms")
                .or(word.strip_suffix('s'))
                .is_some_and(|number| number.parse::<f64>().is_ok())
        };

        let line = |line: &str| {
            line.split_whitespace()
                .map(|word| if is_time(word) { "TIME" } else { word })
                .collect::<Vec<_>>()
                .join(" ")
                + "\n"
        };

        self.stdout.lines().map(line).collect()
    }
}
