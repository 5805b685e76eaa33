//! The tables of `xtask doctor` and `xtask cache`.

use std::io;

use gates_host::bytes;
use gates_host::store::prune::Usage;

use super::out::{Out, Tone};
use super::text;
use crate::cli::Global;

/// The width of `warning`, the longest word for a [`Health`].
const HEALTH_WIDTH: usize = 7;

/// How one of `doctor`'s checks came out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    Fine,
    Warning,
    Error,
}

/// One row of `doctor`'s table.
#[derive(PartialEq)]
pub(crate) struct Diagnosis {
    pub(crate) health: Health,
    /// What was checked.
    pub(crate) what: String,
    /// What was found.
    pub(crate) detail: String,
    /// What the user can do about it. Empty if there is no advice.
    pub(crate) fix: String,
}

/// Prints `doctor`'s table. Under `-q` the rows that are fine are left out.
pub(crate) fn diagnoses(global: &Global, diagnoses: &[Diagnosis]) -> io::Result<()> {
    let mut out = Out::stdout(global);
    let width = text::widest(diagnoses.iter().map(|diagnosis| diagnosis.what.as_str()));

    for diagnosis in diagnoses {
        if !global.quiet || diagnosis.health != Health::Fine {
            print_diagnosis(&mut out, diagnosis, width);
        }
    }

    out.finish()
}

fn print_diagnosis(out: &mut Out, diagnosis: &Diagnosis, what_width: usize) {
    let (tone, word) = match diagnosis.health {
        Health::Fine => (Tone::Good, "ok"),
        Health::Warning => (Tone::Warning, "warning"),
        Health::Error => (Tone::Bad, "fault"),
    };
    let health = out.paint(tone, &format!("{word:HEALTH_WIDTH$}"));
    let what = text::plain(&diagnosis.what);

    // An error's indented lines are joined, to keep the row on one line.
    let detail = text::plain(&diagnosis.detail.replace("\n ", ""));
    out.line(&format!("{health}  {what:what_width$}  {detail}"));

    if !diagnosis.fix.is_empty() {
        let indent = format!("{:HEALTH_WIDTH$}  {:what_width$}", "", "");
        out.line(&format!("{indent}  fix: {}", text::plain(&diagnosis.fix)));
    }
}

/// Prints the size of each part of `GATES_HOME`, and then their sum with the words `total`.
pub(crate) fn usage(global: &Global, parts: &[Usage], total: &str) -> io::Result<()> {
    let mut out = Out::stdout(global);

    for part in parts.iter().filter(|part| part.items + part.in_use > 0) {
        let counts = match part.in_use {
            0 => part.items.to_string(),
            in_use => format!("{}; {in_use} in use and kept", part.items),
        };
        print_size(&mut out, part.bytes, &format!("{} ({counts})", part.what));
    }

    let sum = parts.iter().map(|part| part.bytes).sum();
    print_size(&mut out, sum, &text::plain(total));

    out.finish()
}

fn print_size(out: &mut Out, size: u64, what: &str) {
    out.line(&format!("{:>10}  {what}", bytes::human(size)));
}
