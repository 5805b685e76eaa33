//! `xtask timings`.

use std::io;

use gates_host::bytes;
use serde_json::json;

use super::out::{Out, Tone};
use super::text;
use crate::cli::{Global, TimingsFormat};
use crate::timeline::{Interval, Kind, Timeline};

const MOST_ROWS: usize = 10;
const MOST_EARLIER_RUNS: usize = 3;
const COLUMN: usize = 8;

/// `runs` have their numbers, and the latest is first.
pub fn timings(
    global: &Global,
    runs: &[(usize, Timeline)],
    format: TimingsFormat,
) -> io::Result<()> {
    let mut out = Out::stdout(global);
    match format {
        TimingsFormat::Human => {
            print_tables(&mut out, &runs[..runs.len().min(1 + MOST_EARLIER_RUNS)])
        }
        TimingsFormat::Json => {
            let as_json = |(number, run): &(usize, Timeline)| {
                let [gates, steps, compiles] =
                    [Kind::Gate, Kind::Step, Kind::Compile].map(|kind| run.slowest(kind));
                json!({ "run": number, "outcome": run.outcome, "ms": run.ms, "gates": gates, "steps": steps, "compiles": compiles })
            };
            out.line(
                &json!({ "version": 1, "runs": Vec::from_iter(runs.iter().map(as_json)) })
                    .to_string(),
            );
        }
    }
    out.finish()
}

fn print_tables(out: &mut Out, runs: &[(usize, Timeline)]) {
    let columns = |cell: &dyn Fn(&(usize, Timeline)) -> String| {
        String::from_iter(runs.iter().map(|run| format!("{:>COLUMN$}", cell(run))))
    };

    let heading = columns(&|(number, _)| {
        if *number == 1 {
            "last".to_owned()
        } else {
            format!("run {number}")
        }
    });
    out.line(&out.paint(Tone::Heading, &heading));
    out.line(&format!(
        "{}  the whole run",
        columns(&|(_, run)| text::duration(run.ms))
    ));
    for (kind, title) in [
        (Kind::Step, "Slowest steps, with their peak memory"),
        (Kind::Compile, "Slowest compiles"),
    ] {
        let slowest = runs[0].1.slowest(kind);
        if slowest.is_empty() {
            continue;
        }

        out.line("");
        out.line(&out.paint(Tone::Heading, title));
        for interval in slowest.iter().take(MOST_ROWS) {
            let times = columns(&|(_, run)| {
                same_in(run, interval, &runs[0].1)
                    .map_or("-".to_owned(), |same| text::duration(same.ms))
            });
            let memory = interval
                .peak_memory
                .map(|peak| format!("  ({})", bytes::human(peak)))
                .unwrap_or_default();
            let name = if kind == Kind::Step {
                format!("{}: {}", interval.gate, interval.name)
            } else {
                interval.name.clone()
            };

            out.line(&format!(
                "{times}  {}{}",
                text::plain(&name),
                out.paint(Tone::Faint, &memory)
            ));
        }

        if slowest.len() > MOST_ROWS {
            out.line(&out.paint(
                Tone::Faint,
                &format!(
                    "  and {} more; --format json has all",
                    slowest.len() - MOST_ROWS
                ),
            ));
        }
    }
}

/// What stands in `run` for an interval of `latest`. A command that ran twice is matched by its turn.
fn same_in<'a>(run: &'a Timeline, interval: &Interval, latest: &Timeline) -> Option<&'a Interval> {
    let is_alike = |other: &&Interval| {
        other.kind == interval.kind && other.gate == interval.gate && other.name == interval.name
    };

    let turn = latest
        .intervals
        .iter()
        .filter(is_alike)
        .position(|other| std::ptr::eq(other, interval))?;
    run.intervals.iter().filter(is_alike).nth(turn)
}
