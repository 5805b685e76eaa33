//! A process under test, and its exit code and output.

use std::io::{Read, Write};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::Value;

/// What a run says when a remembered pass spares it the gates.
pub const REMEMBERED: &str = "has passed these gates before";

/// The number in an environment variable, or `default` if the variable is not set.
pub fn number_from_env(name: &str, default: usize) -> usize {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap(),
        Err(_) => default,
    }
}

/// The limit on every wait. Only a test that is failing anyway waits this long.
pub fn patience() -> Duration {
    Duration::from_secs(number_from_env("TEST_PATIENCE", 600) as u64)
}

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// Polls a condition. This is for state that sends no event of its own.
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

/// A process that a test has started.
pub struct Running {
    pub child: Child,
}

impl Running {
    /// Starts the command in a process group of its own, so that a test can signal the group.
    pub fn start(command: &mut Command) -> Running {
        #[cfg(unix)]
        {
            super::system::stop_ignoring_signals();
            std::os::unix::process::CommandExt::process_group(command, 0);
        }

        match command.spawn() {
            Ok(child) => Running { child },
            Err(error) => panic!("{:?}: {error}", command.get_program()),
        }
    }

    /// Starts the command with this text as all of its standard input.
    pub fn with_input(command: &mut Command, input: &str) -> Running {
        let mut running = Running::start(command.stdin(Stdio::piped()));

        let mut stdin = running.child.stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        running
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Kills the process. On Linux, one time in three, sends it Ctrl-C instead.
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
            read_through_line_with(&mut stderr, &wanted);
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

        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            raw_stdout: output.stdout,
        }
    }
}

/// Reads a byte at a time, so that all that follows the line stays in the pipe.
fn read_through_line_with(stderr: &mut ChildStderr, wanted: &str) {
    let mut seen = Vec::new();
    let mut byte = [0];

    while !(seen.ends_with(b"\n") && String::from_utf8_lossy(&seen).contains(wanted)) {
        let count = stderr.read(&mut byte).unwrap();
        assert_eq!(
            count,
            1,
            "no {wanted:?} in {}",
            String::from_utf8_lossy(&seen)
        );
        seen.push(byte[0]);
    }
}

/// How a process ended, and what it printed. The assertions return it, so they can be chained.
pub struct Outcome {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub raw_stdout: Vec<u8>,
}

impl Outcome {
    /// Standard output, followed by standard error.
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

    /// Standard output as one JSON value.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The events of one kind, from `--format json`.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let mut events = Vec::new();
        for line in self.stdout.lines() {
            let Ok(event) = serde_json::from_str::<Value>(line) else {
                panic!("not JSON: {line}");
            };
            if event["event"] == kind {
                events.push(event);
            }
        }
        events
    }

    /// One text field of each event of a kind.
    pub fn fields(&self, kind: &str, field: &str) -> Vec<String> {
        self.events(kind)
            .iter()
            .map(|event| event[field].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    /// What the steps printed, from `--format json`.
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
        let mut text = String::new();
        for line in self.stdout.lines() {
            let words: Vec<&str> = line
                .split_whitespace()
                .map(|word| if is_time(word) { "TIME" } else { word })
                .collect();
            text += &words.join(" ");
            text.push('\n');
        }
        text
    }
}

/// Whether the word is like `12ms` or `1.5s;`.
fn is_time(word: &str) -> bool {
    let word = word.trim_end_matches(';');
    let number = word.strip_suffix("ms").or(word.strip_suffix('s'));
    number.is_some_and(|number| number.parse::<f64>().is_ok())
}
