//! A run's timeline in Chrome's trace event format.

use serde_json::{Value, json};

use crate::timeline::{Interval, Kind, Timeline};

/// A row of the viewer. Its slices must follow each other, or lie inside each other.
struct Track {
    name: String,
    busy_until: u64,
}

/// Each gate is a process. Its first track has the gate and its steps, and the others have its compiles.
pub fn trace(timeline: &Timeline) -> Value {
    let origin = timeline
        .intervals
        .iter()
        .map(|interval| interval.started_ms)
        .min()
        .unwrap_or(0);
    let mut gates: Vec<&str> = Vec::new();
    for interval in &timeline.intervals {
        if !gates.contains(&interval.gate.as_str()) {
            gates.push(&interval.gate);
        }
    }

    let mut events = Vec::new();
    let mut track_count = 0;
    for (gate, process) in gates.into_iter().zip(1..) {
        let own = Vec::from_iter(
            timeline
                .intervals
                .iter()
                .filter(|interval| interval.gate == gate),
        );
        let (tracks, slices) = lay_out(&own);
        let name = if gate.is_empty() { "xtask" } else { gate };
        events.push(
            json!({ "ph": "M", "name": "process_name", "pid": process, "args": { "name": name } }),
        );
        for (index, Track { name, .. }) in tracks.iter().enumerate() {
            let thread = thread_id(track_count + index);
            events.push(
                json!({ "ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": { "name": name } }),
            );
        }

        for (
            track,
            Interval {
                kind,
                name,
                started_ms,
                ms,
                outcome,
                peak_memory,
                ..
            },
        ) in slices
        {
            let mut args = serde_json::Map::new();
            args.extend(outcome.map(|outcome| ("outcome".to_owned(), json!(outcome))));
            args.extend(peak_memory.map(|bytes| ("peak-memory".to_owned(), bytes.into())));
            let thread = thread_id(track_count + track);
            let start = (started_ms - origin) * 1000;
            let length = ms * 1000;
            events.push(json!({
                "ph": "X", "cat": kind, "name": name, "pid": process, "tid": thread, "ts": start, "dur": length, "args": args,
            }));
        }

        track_count += tracks.len();
    }

    json!({ "traceEvents": events, "displayTimeUnit": "ms" })
}

/// Viewers take a thread with the id of a process for that one's main thread.
fn thread_id(track: usize) -> usize {
    1_000_000 + track
}

/// Gives each interval of one gate its track. Times are whole milliseconds, so some must move a little.
fn lay_out(intervals: &[&Interval]) -> (Vec<Track>, Vec<(usize, Interval)>) {
    let of_kinds = |kinds: &[Kind]| {
        Vec::from_iter(
            intervals
                .iter()
                .filter(|own| kinds.contains(&own.kind))
                .map(|&own| own.clone()),
        )
    };

    let mut tracks = vec![Track {
        name: "steps".to_owned(),
        busy_until: 0,
    }];
    let mut slices = Vec::new();
    for mut part in of_kinds(&[Kind::Step, Kind::Work]) {
        let end = part.started_ms + part.ms;
        part.started_ms = part.started_ms.max(tracks[0].busy_until);
        part.ms = end.saturating_sub(part.started_ms);
        tracks[0].busy_until = part.started_ms + part.ms;
        slices.push((0, part));
    }

    if let Some(mut gate) = of_kinds(&[Kind::Gate]).pop() {
        let end = tracks[0].busy_until.max(gate.started_ms + gate.ms);
        gate.started_ms = slices.first().map_or(gate.started_ms, |(_, first)| {
            first.started_ms.min(gate.started_ms)
        });
        gate.ms = end - gate.started_ms;
        slices.insert(0, (0, gate));
    }

    let mut compiles = of_kinds(&[Kind::Compile]);
    compiles.sort_by_key(|compile| compile.started_ms);
    for mut compile in compiles {
        // A compile is placed by its output's time, and the compiler ends a little after it has written that.
        let leeway = 20 + compile.ms / 50;
        let is_free = |track: &Track| track.busy_until <= compile.started_ms + leeway;
        let index = (1..tracks.len())
            .find(|&index| is_free(&tracks[index]))
            .unwrap_or(tracks.len());
        if index == tracks.len() {
            tracks.push(Track {
                name: format!("compiles {index}"),
                busy_until: 0,
            });
        }

        compile.started_ms = compile.started_ms.max(tracks[index].busy_until);
        tracks[index].busy_until = compile.started_ms + compile.ms;
        slices.push((index, compile));
    }
    (tracks, slices)
}
