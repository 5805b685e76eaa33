//! When each part of a run began, and how long it took. It is kept beside the run's logs.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use gates_config::plan::Label;
use gates_exec::events::{Event, Outcome, StepId, Timed};
use gates_host::store::Format;
use serde::{Deserialize, Serialize};

const FILE: &str = "timings.json";
const FORMAT: Format = Format::with_version_field(1);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Gate,
    Step,
    /// xtask's own work, such as computing a key.
    Work,
    Compile,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Interval {
    pub kind: Kind,
    /// The gate and its cell. Empty for work that belongs to no gate.
    pub gate: String,
    /// A step's name or command, or a compile's output.
    pub name: String,
    /// Milliseconds since 1970.
    pub started_ms: u64,
    pub ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// In bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Timeline {
    pub outcome: Option<Outcome>,
    pub ms: u64,
    /// In the order in which they were reported.
    pub intervals: Vec<Interval>,
    /// The names of the steps that have started and not ended.
    #[serde(skip)]
    running: HashMap<StepId, String>,
}

impl Interval {
    fn new(kind: Kind, label: Option<&Label>, name: String, ms: u64, ended_ms: u64) -> Interval {
        Interval {
            kind,
            gate: label.map_or_else(String::new, Label::to_string),
            name,
            started_ms: ended_ms.saturating_sub(ms),
            ms,
            outcome: None,
            peak_memory: None,
        }
    }
}

impl Timeline {
    pub fn note(&mut self, timed: &Timed) {
        let now = timed.time_ms;

        match &timed.event {
            Event::StepStarted {
                id, name, command, ..
            } => {
                let name = name.as_ref().unwrap_or(command);
                self.running.insert(id.clone(), name.clone());
            }
            Event::StepFinished {
                id,
                outcome,
                ms,
                peak_memory,
                ..
            } => {
                let name = self.running.remove(id).unwrap_or_default();
                self.intervals.push(Interval {
                    outcome: Some(*outcome),
                    peak_memory: *peak_memory,
                    ..Interval::new(Kind::Step, Some(&id.label), name, *ms, now)
                });
            }
            Event::Span { label, work, ms } => {
                let interval =
                    Interval::new(Kind::Work, label.as_deref(), work.to_string(), *ms, now);
                self.intervals.push(interval);
            }
            Event::Compiles { label, compiles } => {
                for compile in compiles {
                    let name = compile.output.clone();
                    let interval = Interval::new(
                        Kind::Compile,
                        Some(label),
                        name,
                        compile.ms,
                        compile.ended_ms,
                    );
                    self.intervals.push(interval);
                }
            }
            Event::GateFinished {
                label, outcome, ms, ..
            } => {
                self.intervals.push(Interval {
                    outcome: Some(*outcome),
                    ..Interval::new(Kind::Gate, Some(label), label.to_string(), *ms, now)
                });
            }
            Event::RunFinished { outcome, ms, .. } => {
                self.outcome = Some(*outcome);
                self.ms = *ms;
            }
            _ => {}
        }
    }

    /// The intervals of one kind, the slowest first.
    pub fn slowest(&self, kind: Kind) -> Vec<&Interval> {
        let mut found: Vec<&Interval> = self
            .intervals
            .iter()
            .filter(|interval| interval.kind == kind)
            .collect();
        found.sort_by_key(|interval| std::cmp::Reverse(interval.ms));
        found
    }

    pub fn save(&self, logs: &Path) -> io::Result<()> {
        FORMAT.write(&logs.join(FILE), self)
    }

    /// `None` for a run that ran no step, or did not end.
    pub fn load(logs: &Path) -> Option<Timeline> {
        let timeline: Timeline = FORMAT.read_if_usable(&logs.join(FILE))?;
        timeline.outcome.is_some().then_some(timeline)
    }
}
