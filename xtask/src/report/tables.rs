//! The tables of `doctor` and `cache`.

use gates_host::bytes;
use gates_host::store::prune::Usage;

use super::out::{Out, Tone};
use super::text;
use crate::cli::Global;

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Fine,
    Warning,
    Error,
}

#[derive(PartialEq)]
pub struct Diagnosis {
    pub health: Health,
    pub what: String,
    pub detail: String,
    pub fix: String,
}

pub fn diagnoses(global: &Global, diagnoses: &[Diagnosis]) -> std::io::Result<()> {
    let mut out = Out::stdout(global);
    let width = diagnoses
        .iter()
        .map(|diagnosis| diagnosis.what.chars().count())
        .max()
        .unwrap_or(0);
    for Diagnosis {
        health,
        what,
        detail,
        fix,
    } in diagnoses
        .iter()
        .filter(|diagnosis| !global.quiet || diagnosis.health != Health::Fine)
    {
        let word = match health {
            Health::Fine => out.paint(Tone::Good, "ok     "),
            Health::Warning => out.paint(Tone::Warning, "warning"),
            Health::Error => out.paint(Tone::Bad, "fault  "),
        };

        out.line(&format!(
            "{word}  {:width$}  {}",
            text::plain(what),
            text::plain(&detail.replace("\n ", ""))
        ));
        if !fix.is_empty() {
            out.line(&format!(
                "{}fix: {}",
                " ".repeat(width + 11),
                text::plain(fix)
            ));
        }
    }
    out.finish()
}

pub fn usage(global: &Global, parts: &[Usage], total: &str) -> std::io::Result<()> {
    let mut out = Out::stdout(global);
    for Usage {
        what,
        items,
        bytes,
        in_use,
    } in parts.iter().filter(|part| part.items + part.in_use > 0)
    {
        let kept = if *in_use > 0 {
            format!("; {in_use} in use and kept")
        } else {
            String::new()
        };
        out.line(&format!(
            "{:>10}  {what} ({items}{kept})",
            bytes::human(*bytes)
        ));
    }

    out.line(&format!(
        "{:>10}  {}",
        bytes::human(parts.iter().map(|part| part.bytes).sum()),
        text::plain(total)
    ));
    out.finish()
}
