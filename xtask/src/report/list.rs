//! `xtask list`: what can be named on the command line.

use std::io;

use clap::CommandFactory;
use gates_config::{Cell, Config, Gate, Param};

use super::out::{Out, Tone};
use super::text;
use crate::cli::Cli;
use crate::cli::Global;

/// One line of the list.
struct Entry<'a> {
    name: &'a str,
    help: Option<&'a str>,
    /// Shown in brackets after the help.
    notes: Vec<String>,
}

/// Prints the gates, tasks, params and cells of a config.
pub(crate) fn list(global: &Global, config: &Config) -> io::Result<()> {
    let mut out = Out::stdout(global);

    let gates = config
        .gates_without_tasks()
        .map(|gate| gate_entry(config, gate));
    print_section(&mut out, "Gates (xtask gate NAME)", gates.collect());

    let tasks = config.gates.iter().filter(|gate| gate.is_task);
    let tasks = tasks.map(|task| gate_entry(config, task));
    print_section(&mut out, "Tasks (xtask NAME)", tasks.collect());

    let params = config.params.iter().map(param_entry);
    print_section(&mut out, "Params (-p NAME=VALUE)", params.collect());

    let cells = config.cells.iter().map(|cell| cell_entry(config, cell));
    print_section(&mut out, "Cells (--cell NAME)", cells.collect());

    out.finish()
}

fn gate_entry<'a>(config: &Config, gate: &'a Gate) -> Entry<'a> {
    let mut notes = Vec::new();
    if !gate.is_default() && !gate.is_task {
        notes.push("only when named or needed".to_owned());
    }
    if gate.is_task && Cli::command().find_subcommand(gate.name()).is_some() {
        notes.push(format!("type `xtask run {}`", gate.name()));
    }
    if config.takes_args(gate) {
        notes.push("takes -- ARGS".to_owned());
    }

    Entry {
        name: gate.name(),
        help: gate.help.as_ref().map(|help| help.as_str()),
        notes,
    }
}

fn param_entry<'a>((name, param): (&'a str, &'a Param)) -> Entry<'a> {
    let mut notes = Vec::new();
    match param.default() {
        Some(value) => notes.push(format!("default: {value}")),
        None => notes.push("required".to_owned()),
    }
    if let Some(choices) = param.choices() {
        notes.push(format!("one of: {}", choices.join(", ")));
    }

    Entry {
        name,
        help: param.help.as_deref(),
        notes,
    }
}

fn cell_entry<'a>(config: &Config, cell: &'a Cell) -> Entry<'a> {
    let mut notes = Vec::new();
    if config.has_local_cells() && config.is_local(cell) {
        notes.push("local".to_owned());
    }

    Entry {
        name: &cell.slug,
        help: None,
        notes,
    }
}

fn print_section(out: &mut Out, heading: &str, entries: Vec<Entry>) {
    if entries.is_empty() {
        return;
    }

    out.painted_line(Tone::Heading, heading);

    let width = text::widest(entries.iter().map(|entry| entry.name));
    for entry in &entries {
        let name = text::plain(&format!("{:width$}", entry.name));
        let description = describe(out, entry);
        out.line(format!("  {name}  {description}").trim_end());
    }
}

/// The help and the notes, on one line even if the help has several.
fn describe(out: &Out, entry: &Entry) -> String {
    let mut words = Vec::new();

    if let Some(help) = entry.help {
        words.extend(help.split_whitespace().map(text::plain));
    }
    if !entry.notes.is_empty() {
        words.push(out.paint(Tone::Faint, &format!("({})", entry.notes.join("; "))));
    }

    words.join(" ")
}
