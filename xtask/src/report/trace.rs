//! A run's timeline in Chrome's trace event format.
//!
//! Each gate is a process. Its first track holds the gate and its steps, and its other tracks hold
//! its compiles.

use serde_json::{Map, Value, json};

use crate::timeline::{Interval, Kind, Timeline};

/// Viewers take a thread that has the id of a process for the main thread of that process, so the
/// ids of threads start far above those of processes.
const FIRST_THREAD_ID: usize = 1_000_000;

/// The index of the track that holds a gate and its steps.
const STEPS_TRACK: usize = 0;

pub(super) fn trace(timeline: &Timeline) -> Value {
    let starts = timeline
        .intervals
        .iter()
        .map(|interval| interval.started_ms);
    let origin_ms = starts.min().unwrap_or(0);

    let mut events = Vec::new();
    let mut first_thread = FIRST_THREAD_ID;
    for (gate, process) in gates_in(timeline).into_iter().zip(1..) {
        let layout = Layout::of(timeline, gate);

        events.push(process_name_event(process, gate));
        for (index, track) in layout.tracks.iter().enumerate() {
            events.push(thread_name_event(process, first_thread + index, track));
        }
        for slice in &layout.slices {
            let thread = first_thread + slice.track;
            events.push(slice_event(process, thread, &slice.interval, origin_ms));
        }

        first_thread += layout.tracks.len();
    }

    json!({ "traceEvents": events, "displayTimeUnit": "ms" })
}

/// The gates, in the order in which they first reported.
fn gates_in(timeline: &Timeline) -> Vec<&str> {
    let mut gates = Vec::new();

    for interval in &timeline.intervals {
        if !gates.contains(&interval.gate.as_str()) {
            gates.push(&interval.gate);
        }
    }
    gates
}

fn process_name_event(process: usize, gate: &str) -> Value {
    let name = if gate.is_empty() { "xtask" } else { gate };
    json!({ "ph": "M", "name": "process_name", "pid": process, "args": { "name": name } })
}

fn thread_name_event(process: usize, thread: usize, track: &Track) -> Value {
    json!({
        "ph": "M",
        "name": "thread_name",
        "pid": process,
        "tid": thread,
        "args": { "name": track.name },
    })
}

fn slice_event(process: usize, thread: usize, interval: &Interval, origin_ms: u64) -> Value {
    let mut args = Map::new();
    if let Some(outcome) = interval.outcome {
        args.insert("outcome".to_owned(), json!(outcome));
    }
    if let Some(bytes) = interval.peak_memory {
        args.insert("peak-memory".to_owned(), bytes.into());
    }

    // The format counts in microseconds.
    json!({
        "ph": "X",
        "cat": interval.kind,
        "name": interval.name,
        "pid": process,
        "tid": thread,
        "ts": (interval.started_ms - origin_ms) * 1000,
        "dur": interval.ms * 1000,
        "args": args,
    })
}

/// A row of the viewer. Its slices must follow each other, or lie inside each other.
struct Track {
    name: String,
    busy_until_ms: u64,
}

/// An interval on a track.
struct Slice {
    track: usize,
    interval: Interval,
}

/// The intervals of one gate, spread over tracks. Times are whole milliseconds, so intervals that
/// followed each other may seem to overlap. The later one is then moved a little.
#[derive(Default)]
struct Layout {
    tracks: Vec<Track>,
    slices: Vec<Slice>,
}

impl Layout {
    fn of(timeline: &Timeline, gate: &str) -> Layout {
        let mut layout = Layout::default();
        layout.add_track("steps".to_owned());

        let mut whole_gate = None;
        let mut compiles = Vec::new();
        for interval in timeline.intervals.iter().filter(|own| own.gate == gate) {
            match interval.kind {
                Kind::Step | Kind::Work => layout.add_step(interval.clone()),
                Kind::Gate => whole_gate = Some(interval.clone()),
                Kind::Compile => compiles.push(interval.clone()),
            }
        }

        if let Some(whole_gate) = whole_gate {
            layout.enclose_steps(whole_gate);
        }

        compiles.sort_by_key(|compile| compile.started_ms);
        for compile in compiles {
            layout.add_compile(compile);
        }
        layout
    }

    /// Returns the index of the new track.
    fn add_track(&mut self, name: String) -> usize {
        self.tracks.push(Track {
            name,
            busy_until_ms: 0,
        });
        self.tracks.len() - 1
    }

    /// Puts the interval after all that the track holds, and keeps its length.
    fn append(&mut self, track: usize, mut interval: Interval) {
        let busy_until_ms = &mut self.tracks[track].busy_until_ms;
        interval.started_ms = interval.started_ms.max(*busy_until_ms);
        *busy_until_ms = interval.started_ms + interval.ms;

        self.slices.push(Slice { track, interval });
    }

    /// A step that overlaps the one before keeps its end, and gets shorter.
    fn add_step(&mut self, mut step: Interval) {
        let busy_until_ms = self.tracks[STEPS_TRACK].busy_until_ms;
        let overlap_ms = busy_until_ms.saturating_sub(step.started_ms);

        step.ms = step.ms.saturating_sub(overlap_ms);
        self.append(STEPS_TRACK, step);
    }

    /// Adds the gate's own interval, widened so that all its steps lie inside it.
    fn enclose_steps(&mut self, mut gate: Interval) {
        let steps_end_ms = self.tracks[STEPS_TRACK].busy_until_ms;
        let end_ms = steps_end_ms.max(gate.started_ms + gate.ms);

        if let Some(first) = self.slices.first() {
            gate.started_ms = gate.started_ms.min(first.interval.started_ms);
        }
        gate.ms = end_ms - gate.started_ms;

        let slice = Slice {
            track: STEPS_TRACK,
            interval: gate,
        };
        self.slices.insert(0, slice);
    }

    /// Puts a compile on the first track that is free by its start, or else on a new one.
    fn add_compile(&mut self, compile: Interval) {
        // A compile is placed by the time of its output, and the compiler ends a little after it
        // has written that.
        let leeway_ms = 20 + compile.ms / 50;
        let latest_start_ms = compile.started_ms + leeway_ms;

        let mut indices = STEPS_TRACK + 1..self.tracks.len();
        let free = indices.find(|&index| self.tracks[index].busy_until_ms <= latest_start_ms);
        let track = match free {
            Some(index) => index,
            None => self.add_track(format!("compiles {}", self.tracks.len())),
        };

        self.append(track, compile);
    }
}
