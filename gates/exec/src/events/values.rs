//! What events are made of. These names are part of the JSON format too.

use std::fmt;
use std::sync::Arc;

use gates_config::plan::Label;
use serde::{Deserialize, Serialize};

/// How a step, a gate or a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    /// What `xtask run` reports in place of `Passed`, since it gives no verdict.
    Done,
    Failed,
    CouldNotStart,
    TimedOut,
    Cancelled,
    /// Ruled out by a condition or a flag.
    Skipped,
    /// An earlier result still holds.
    Cached,
    /// The run failed or was cancelled before the gate's turn.
    NotRun,
}

impl Outcome {
    /// Whether what comes after may go on.
    pub fn is_ok(self) -> bool {
        matches!(
            self,
            Outcome::Passed | Outcome::Done | Outcome::Skipped | Outcome::Cached
        )
    }

    /// Whether the work itself went wrong, and was not just stopped or left out.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Outcome::Failed | Outcome::CouldNotStart | Outcome::TimedOut
        )
    }

    /// The outcome as reports write it.
    pub fn words(self) -> &'static str {
        match self {
            Outcome::Passed => "passed",
            Outcome::Done => "done",
            Outcome::Failed => "failed",
            Outcome::CouldNotStart => "could not start",
            Outcome::TimedOut => "timed out",
            Outcome::Cancelled => "cancelled",
            Outcome::Skipped => "skipped",
            Outcome::Cached => "cached",
            Outcome::NotRun => "not run",
        }
    }
}

/// Which of a gate's lists a step is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Step,
    BeforeRetry,
    Cleanup,
}

/// How serious a notice is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// One attempt at a step, numbered from 1 within its gate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepId {
    #[serde(flatten)]
    pub label: Arc<Label>,
    pub step: u32,
}

/// What went wrong in a gate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Cause {
    pub outcome: Outcome,
    pub phase: StepKind,
    /// Empty when the gate failed outside any step.
    pub command: String,
    /// `file:line` in the config.
    pub place: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// For programs that read the events. People are shown the excerpt.
    pub last_lines: Vec<String>,
    pub excerpt: Box<Excerpt>,
}

impl Cause {
    /// The texts that may hold a secret.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.command, &mut self.reason]
            .into_iter()
            .chain(&mut self.last_lines)
            .chain(&mut self.excerpt.lines)
    }
}

/// What to show of a failed step's output: its first errors or the parts that failed, and its last
/// lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Excerpt {
    pub lines: Vec<String>,
    /// Errors or failed parts were found. Otherwise the excerpt has only the last lines.
    #[serde(skip)]
    pub has_cause: bool,
    /// No line of the output is left out.
    #[serde(skip)]
    pub is_whole: bool,
}

impl Excerpt {
    /// The line that stands for `count` lines which are left out.
    pub fn gap(count: usize) -> Option<String> {
        match count {
            0 => None,
            1 => Some("[1 line left out]".to_owned()),
            _ => Some(format!("[{count} lines left out]")),
        }
    }
}

/// The compilers' warnings in a step's output, each counted once.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Warnings {
    #[serde(rename = "warnings", default, skip_serializing_if = "is_zero")]
    pub count: usize,
    /// There were too many to read them all.
    #[serde(
        rename = "more-warnings",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub are_more: bool,
}

/// A command that Ninja has run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Compile {
    /// The file that the command made, from the root.
    pub output: String,
    pub ms: u64,
    /// In milliseconds since 1970.
    pub ended_ms: u64,
}

/// Work of the runner's own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Snapshot,
    Install,
    Image,
    Key,
    Restore,
    History,
    CompilerCache,
    Container,
    Store,
    Artifacts,
    Handover,
    Queue,
    Transfer,
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Work::Snapshot => "checking out the snapshot",
            Work::Install => "installing",
            Work::Image => "finding the image",
            Work::Key => "hashing the inputs",
            Work::Restore => "looking for a stored result",
            Work::History => "comparing the checkout with the gate's record",
            Work::Handover => "handing files between jobs",
            Work::Queue => "waiting for the host",
            Work::Transfer => "copying files between hosts",
            Work::CompilerCache => "the compiler cache's own work",
            Work::Container => "starting the container",
            Work::Store => "storing the result",
            Work::Artifacts => "hashing the artifacts",
        })
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
