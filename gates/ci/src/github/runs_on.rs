//! A runner as the value of `runs-on`. What depends on a param or a variable becomes an expression.

use super::expression::{embed, inert, literal};
use super::inputs::param_as_text;
use crate::pipeline::{Label, LabelPiece, Runner, RunnerCase};
use crate::yaml::Value;

pub fn runs_on(runner: &Runner) -> Value {
    match runner {
        Runner::Labels(labels) => match labels.as_slice() {
            [only] => label_text(only).into(),
            all => Vec::from_iter(all.iter().map(label_text)).into(),
        },
        Runner::Cases(cases) => embed(&choice_among(cases)).into(),
    }
}

fn label_text(label: &Label) -> String {
    label.0.iter().map(piece_text).collect()
}

fn piece_text(piece: &LabelPiece) -> String {
    match piece {
        LabelPiece::Text(text) => inert(text),
        LabelPiece::Param(param) => embed(&param_as_text(param)),
        LabelPiece::Variable { name, default } => match default {
            Some(default) => embed(&format!("vars.{name} || {}", literal(default))),
            None => embed(&format!("vars.{name}")),
        },
    }
}

/// An expression cannot hold a list, so each case gives its labels as JSON.
fn choice_among(cases: &[RunnerCase]) -> String {
    let mut branches = Vec::new();

    for (index, case) in cases.iter().enumerate() {
        let mut operands = Vec::new();
        let is_last = index + 1 == cases.len();
        if !is_last {
            for (param, value) in &case.values {
                operands.push(format!("({}) == {}", param_as_text(param), literal(value)));
            }
        }

        operands.push(literal(&labels_as_json(&case.labels).to_string()));
        branches.push(operands.join(" && "));
    }

    format!("fromJSON({})", branches.join(" || "))
}

fn labels_as_json(labels: &[Label]) -> serde_json::Value {
    match labels {
        [only] => label_text(only).into(),
        all => all.iter().map(label_text).collect(),
    }
}
