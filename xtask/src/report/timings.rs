//! `xtask timings`: the slowest parts of the last run, beside their times in earlier runs.

use std::io;

use gates_host::bytes;
use serde_json::{Value, json};

use super::out::{Out, Tone};
use super::text;
use crate::cli::{Global, TimingsFormat};
use crate::timeline::{Interval, Kind, Timeline};

const MOST_ROWS: usize = 10;
const MOST_EARLIER_RUNS: usize = 3;
const COLUMN_WIDTH: usize = 8;

/// A run's timeline, after its number. The last run has the number 1.
type NumberedRun = (usize, Timeline);

/// Prints the timings of `runs`, which has the latest first and is not empty.
pub(crate) fn timings(
    global: &Global,
    runs: &[NumberedRun],
    format: TimingsFormat,
) -> io::Result<()> {
    let mut out = Out::stdout(global);

    match format {
        TimingsFormat::Human => {
            let shown = runs.len().min(1 + MOST_EARLIER_RUNS);
            print_tables(&mut out, &runs[..shown]);
        }
        TimingsFormat::Json => {
            let runs: Vec<Value> = runs.iter().map(run_as_json).collect();
            out.line(&json!({ "version": 1, "runs": runs }).to_string());
        }
    }

    out.finish()
}

fn run_as_json((number, run): &NumberedRun) -> Value {
    json!({
        "run": number,
        "outcome": run.outcome,
        "ms": run.ms,
        "gates": run.slowest(Kind::Gate),
        "steps": run.slowest(Kind::Step),
        "compiles": run.slowest(Kind::Compile),
    })
}

fn print_tables(out: &mut Out, runs: &[NumberedRun]) {
    let mut headings = String::new();
    let mut totals = String::new();
    for (number, run) in runs {
        headings += &match number {
            1 => column("last"),
            _ => column(&format!("run {number}")),
        };
        totals += &column(&text::duration(run.ms));
    }

    out.painted_line(Tone::Heading, &headings);
    out.line(&format!("{totals}  the whole run"));

    print_slowest(
        out,
        runs,
        Kind::Step,
        "Slowest steps, with their peak memory",
    );
    print_slowest(out, runs, Kind::Compile, "Slowest compiles");
}

fn print_slowest(out: &mut Out, runs: &[NumberedRun], kind: Kind, title: &str) {
    let (_, latest) = &runs[0];
    let slowest = latest.slowest(kind);
    if slowest.is_empty() {
        return;
    }

    out.line("");
    out.painted_line(Tone::Heading, title);
    for interval in slowest.iter().take(MOST_ROWS) {
        print_row(out, runs, latest, interval);
    }

    if slowest.len() > MOST_ROWS {
        let more = slowest.len() - MOST_ROWS;
        let line = format!("  and {more} more; --format json has all");
        out.painted_line(Tone::Faint, &line);
    }
}

/// Prints an interval of `latest`, with its time in each of `runs`.
fn print_row(out: &mut Out, runs: &[NumberedRun], latest: &Timeline, interval: &Interval) {
    let mut times = String::new();
    for (_, run) in runs {
        times += &match counterpart(run, interval, latest) {
            Some(counterpart) => column(&text::duration(counterpart.ms)),
            None => column("-"),
        };
    }

    let name = match interval.kind {
        Kind::Step => text::plain(&format!("{}: {}", interval.gate, interval.name)),
        _ => text::plain(&interval.name),
    };
    let memory = match interval.peak_memory {
        Some(peak) => format!("  ({})", bytes::human(peak)),
        None => String::new(),
    };

    out.line(&format!(
        "{times}  {name}{}",
        out.paint(Tone::Faint, &memory)
    ));
}

fn column(text: &str) -> String {
    format!("{text:>COLUMN_WIDTH$}")
}

/// The interval of `run` that matches an interval of `latest`. If a command ran twice, its second
/// time matches the second time in the other run.
fn counterpart<'a>(
    run: &'a Timeline,
    interval: &Interval,
    latest: &Timeline,
) -> Option<&'a Interval> {
    let turn = namesakes(latest, interval).position(|other| std::ptr::eq(other, interval))?;
    namesakes(run, interval).nth(turn)
}

/// The intervals of `run` that have the kind, the gate and the name of `interval`.
fn namesakes<'a>(run: &'a Timeline, interval: &Interval) -> impl Iterator<Item = &'a Interval> {
    run.intervals.iter().filter(move |other| {
        other.kind == interval.kind && other.gate == interval.gate && other.name == interval.name
    })
}
