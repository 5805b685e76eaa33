//! A plan, for people or for programs.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use gates_config::Cell;
use gates_config::plan::{Label, Plan, StepPreview};
use gates_exec::events::Secrets;
use gates_host::files;
use gates_reuse::results::Prediction;
use gates_toolchain::ToolProbe;
use serde::{Serialize, Serializer};

use super::out::{Out, Tone};
use crate::cli::{Global, PlanFormat};

#[derive(Serialize)]
struct PlanView<'a> {
    version: u32,
    root: String,
    gates: GateViews<'a>,
}

/// Makes each view only when it is printed: together, the lists of all that each gate needs can be large.
struct GateViews<'a> {
    plan: &'a Plan,
    tools: &'a ToolProbe,
    predictions: &'a BTreeMap<usize, Prediction>,
    secrets: Arc<Secrets>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct GateView<'a> {
    #[serde(flatten)]
    label: &'a Label,
    runs: bool,
    reason: String,
    needs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_secrets: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_tools: Vec<&'a str>,
    steps: Vec<StepPreview>,
    cleanup: Vec<StepPreview>,
}

/// A secret is a name in a plan, but a param or another variable may hold the same text.
fn masked(steps: &[StepPreview], secrets: &Arc<Secrets>) -> Vec<StepPreview> {
    let mask = |step: &StepPreview| StepPreview {
        name: step.name.as_ref().map(|name| secrets.mask_text(name)),
        command: secrets.mask_text(&step.command),
        ..step.clone()
    };
    steps.iter().map(mask).collect()
}

impl GateViews<'_> {
    /// Without its `needs`.
    fn view(&self, index: usize) -> GateView<'_> {
        let (plan, job) = (self.plan, &self.plan.jobs[index]);
        let (runs, reason) = match self.predictions.get(&index) {
            Some(prediction) => (
                prediction.runs(),
                self.secrets.mask_text(&prediction.to_string()),
            ),
            None => (job.runs(), job.decision.to_string()),
        };

        let missing = self
            .tools
            .missing
            .iter()
            .filter(|tool| job.runs() && tool.is_needed_by(plan, job));
        GateView {
            label: &job.label,
            runs,
            reason,
            needs: Vec::new(),
            missing_secrets: plan.missing_secrets(job),
            missing_tools: missing.map(|tool| tool.name.as_str()).collect(),
            steps: masked(&job.steps, &self.secrets),
            cleanup: masked(&job.cleanup, &self.secrets),
        }
    }
}

impl Serialize for GateViews<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let jobs = &self.plan.jobs;
        serializer.collect_seq(jobs.iter().enumerate().map(|(index, job)| {
            let needs = self
                .plan
                .all_needs(job)
                .into_iter()
                .map(|need| jobs[need].label.to_string())
                .collect();
            GateView {
                needs,
                ..self.view(index)
            }
        }))
    }
}

pub fn print(
    global: &Global,
    plan: &Plan,
    tools: &ToolProbe,
    predictions: &BTreeMap<usize, Prediction>,
    format: PlanFormat,
) -> io::Result<()> {
    let gates = GateViews {
        plan,
        tools,
        predictions,
        secrets: Arc::new(gates_exec::remote::all_secrets(&plan.scope)),
    };
    let mut out = Out::stdout(global);
    if format == PlanFormat::Human {
        for index in 0..plan.jobs.len() {
            print_gate(&mut out, &gates.view(index));
        }
    } else {
        let view = PlanView {
            version: 1,
            root: files::slashed(plan.scope.root()),
            gates,
        };
        serde_json::to_writer_pretty(&mut out, &view)?;
        out.end_line();
    }
    out.finish()
}

fn print_gate(out: &mut Out, gate: &GateView) {
    let (tone, verdict) = if gate.runs {
        (Tone::Good, "runs")
    } else {
        (Tone::Faint, "skipped")
    };

    let name = out.paint(Tone::Heading, &gate.label.to_string());
    out.line(&format!(
        "{name}: {}",
        out.paint(tone, &format!("{verdict} ({})", gate.reason))
    ));
    for name in &gate.missing_tools {
        out.line(&out.paint(
            Tone::Warning,
            &format!("  the tool {name} is not there yet"),
        ));
    }

    for name in &gate.missing_secrets {
        out.line(&out.paint(Tone::Warning, &format!("  the secret {name} is not set")));
    }
    for step in &gate.steps {
        print_step(out, step, None);
    }
    for step in &gate.cleanup {
        print_step(out, step, Some("cleanup"));
    }
}

fn print_step(out: &mut Out, step: &StepPreview, kind: Option<&str>) {
    let notes = [
        step.name.clone(),
        kind.map(str::to_owned),
        step.skipped
            .as_ref()
            .map(|reason| format!("skipped: {reason}")),
        step.only_if
            .as_ref()
            .map(|condition| format!("if {condition}")),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let notes = if notes.is_empty() {
        notes
    } else {
        out.paint(Tone::Faint, &format!("  # {notes}"))
    };

    let tone = if step.skipped.is_some() {
        Tone::Faint
    } else {
        Tone::Plain
    };

    out.line(&format!("  $ {}{notes}", out.paint(tone, &step.command)));
}

/// On one line, as `GITHUB_OUTPUT` needs it. Each cell has its slug as `cell`.
pub fn matrix(global: &Global, plan: &Plan) -> io::Result<()> {
    let selected: HashSet<&String> = plan
        .jobs
        .iter()
        .filter(|job| job.is_selected())
        .filter_map(|job| job.label.cell.as_ref())
        .collect();
    let entry = |cell: &Arc<Cell>| {
        cell.values
            .clone()
            .into_iter()
            .chain([("cell".to_owned(), cell.slug.as_str().into())])
            .collect()
    };

    let include: Vec<serde_json::Value> = plan
        .config
        .cells
        .iter()
        .filter(|cell| selected.contains(&cell.slug))
        .map(entry)
        .collect();
    let mut out = Out::stdout(global);
    out.line(&serde_json::json!({ "include": include }).to_string());
    out.finish()
}
