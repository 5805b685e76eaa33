//! When each part of a run began, and how long it took. It is kept beside the run's logs.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use gates_config::plan::Label;
use gates_exec::events::{Event, Outcome, StepId, Timed};
use gates_host::files;
use serde::{Deserialize, Serialize};

const FILE: &str = "timings.json";
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Gate,
    Step,
    /// xtask's own.
    Work,
    Compile,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Interval {
    pub kind: Kind,
    /// With its cell. Empty for work that belongs to no gate.
    pub gate: String,
    /// A step's name or command, or a compile's output.
    pub name: String,
    /// Since 1970.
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
    version: u32,
    pub outcome: Option<Outcome>,
    pub ms: u64,
    /// In the order in which they were reported.
    pub intervals: Vec<Interval>,
    /// The names of the steps that have started and not ended.
    #[serde(skip)]
    running: HashMap<StepId, String>,
}

impl Timeline {
    pub fn note(&mut self, Timed { event, time_ms }: &Timed) {
        let just_ended = |kind, label: Option<&Label>, name: String, ms: u64| Interval {
            kind,
            gate: label.map(Label::to_string).unwrap_or_default(),
            name,
            started_ms: time_ms.saturating_sub(ms),
            ms,
            outcome: None,
            peak_memory: None,
        };
        match event {
            Event::StepStarted {
                id, name, command, ..
            } => {
                self.running
                    .insert(id.clone(), name.as_ref().unwrap_or(command).clone());
            }
            Event::StepFinished {
                id,
                outcome,
                ms,
                peak_memory,
                ..
            } => {
                let step = just_ended(
                    Kind::Step,
                    Some(&id.label),
                    self.running.remove(id).unwrap_or_default(),
                    *ms,
                );
                self.intervals.push(Interval {
                    outcome: Some(*outcome),
                    peak_memory: *peak_memory,
                    ..step
                });
            }
            Event::Span { label, work, ms } => {
                self.intervals.push(just_ended(
                    Kind::Work,
                    label.as_deref(),
                    work.to_string(),
                    *ms,
                ));
            }
            Event::Compiles { label, compiles } => {
                for compile in compiles {
                    let interval = just_ended(
                        Kind::Compile,
                        Some(label),
                        compile.output.clone(),
                        compile.ms,
                    );
                    self.intervals.push(Interval {
                        started_ms: compile.ended_ms.saturating_sub(compile.ms),
                        ..interval
                    });
                }
            }
            Event::GateFinished {
                label, outcome, ms, ..
            } => {
                let gate = just_ended(Kind::Gate, Some(label), label.to_string(), *ms);
                self.intervals.push(Interval {
                    outcome: Some(*outcome),
                    ..gate
                });
            }
            Event::RunFinished { outcome, ms, .. } => {
                (self.version, self.outcome, self.ms) = (VERSION, Some(*outcome), *ms);
            }
            _ => {}
        }
    }

    pub fn slowest(&self, kind: Kind) -> Vec<&Interval> {
        let mut found = Vec::from_iter(
            self.intervals
                .iter()
                .filter(|interval| interval.kind == kind),
        );
        found.sort_by_key(|interval| std::cmp::Reverse(interval.ms));
        found
    }

    pub fn save(&self, logs: &Path) -> io::Result<()> {
        files::write_atomic(&logs.join(FILE), &serde_json::to_vec(self)?)
    }

    /// `None` for a run that ran no step, or did not end.
    pub fn load(logs: &Path) -> Option<Timeline> {
        let timeline: Timeline =
            serde_json::from_slice(&std::fs::read(logs.join(FILE)).ok()?).ok()?;
        if timeline.version == VERSION {
            Some(timeline)
        } else {
            None
        }
    }
}
