//! `xtask list`: what can be named on the command line.

use std::io;

use gates_config::{Config, Gate, Param};

use super::out::{Out, Tone};
use crate::cli::Global;

/// A name, its help, and what else there is to know of it.
type Entry = (String, String, Vec<String>);

pub fn list(global: &Global, config: &Config) -> io::Result<()> {
    let mut out = Out::stdout(global);
    section(
        &mut out,
        "Gates (xtask gate NAME)",
        config
            .gates
            .iter()
            .map(|gate| gate_entry(config, gate))
            .collect(),
    );
    section(
        &mut out,
        "Params (-p NAME=VALUE)",
        config.params.iter().map(param_entry).collect(),
    );
    let cells = config
        .cells
        .iter()
        .map(|cell| (cell.slug.clone(), String::new(), Vec::new()));
    section(&mut out, "Cells (--cell NAME)", cells.collect());
    out.finish()
}

fn gate_entry(config: &Config, gate: &Gate) -> Entry {
    let mut notes = Vec::new();
    if !gate.is_default() {
        notes.push("only when named or needed".to_owned());
    }
    if config.takes_args(gate) {
        notes.push("takes -- ARGS".to_owned());
    }

    (
        gate.name().to_owned(),
        gate.help.as_deref().cloned().unwrap_or_default(),
        notes,
    )
}

fn param_entry((name, param): (&str, &Param)) -> Entry {
    let mut notes = vec![
        param
            .default()
            .map_or("required".to_owned(), |value| format!("default: {value}")),
    ];
    notes.extend(
        param
            .choices()
            .map(|choices| format!("one of: {}", choices.join(", "))),
    );
    (
        name.to_owned(),
        param.help.clone().unwrap_or_default(),
        notes,
    )
}

fn section(out: &mut Out, heading: &str, entries: Vec<Entry>) {
    let Some(width) = entries.iter().map(|(name, ..)| name.chars().count()).max() else {
        return;
    };

    out.line(&out.paint(Tone::Heading, heading));
    for (name, help, notes) in entries {
        let mut words = Vec::from_iter(
            help.split_whitespace()
                .map(|word| out.paint(Tone::Plain, word)),
        );
        if !notes.is_empty() {
            words.push(out.paint(Tone::Faint, &format!("({})", notes.join("; "))));
        }

        out.line(
            format!(
                "  {}  {}",
                out.paint(Tone::Plain, &format!("{name:width$}")),
                words.join(" ")
            )
            .trim_end(),
        );
    }
}
