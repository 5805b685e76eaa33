//! A plan, for people or for programs.

use std::sync::Arc;

use gates::events::Secrets;
use gates::host::files;
use gates::plan::{Job, Label, Plan, StepPreview};
use serde::Serialize;

use super::out::{Out, Tone};
use crate::cli::{Global, PlanFormat};

#[derive(Serialize)]
struct PlanView<'a> {
    version: u32,
    root: String,
    gates: Vec<GateView<'a>>,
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

pub fn print(
    global: &Global,
    plan: &Plan,
    tools: &gates::toolchain::ToolProbe,
    predictions: &std::collections::BTreeMap<usize, gates::cache::results::Prediction>,
    format: PlanFormat,
) {
    let secrets = Arc::new(gates::cache::all_secrets(&plan.scope));
    let view = |(index, job)| -> GateView {
        let job: &Job = job;
        let (runs, reason) = match predictions.get(&index) {
            Some(prediction) => (prediction.runs(), secrets.mask_text(&prediction.to_string())),
            None => (job.runs(), job.decision.to_string()),
        };
        let needs = if format == PlanFormat::Human { Vec::new() } else { plan.all_needs(job) };
        GateView {
            label: &job.label,
            runs,
            reason,
            needs: needs.into_iter().map(|need| plan.jobs[need].label.to_string()).collect(),
            missing_secrets: plan.missing_secrets(job),
            missing_tools: plan
                .config
                .tools_of(plan.config.gate(job.gate))
                .filter(|name| job.runs() && tools.missing.iter().any(|tool| tool.name == *name))
                .collect(),
            steps: masked(&job.steps, &secrets),
            cleanup: masked(&job.cleanup, &secrets),
        }
    };
    let view = PlanView {
        version: 1,
        root: files::slashed(plan.scope.root()),
        gates: plan.jobs.iter().enumerate().map(view).collect(),
    };
    let mut out = Out::stdout(global);
    match format {
        PlanFormat::Json | PlanFormat::GithubMatrix => {
            out.line(&serde_json::to_string_pretty(&view).unwrap_or_default())
        }
        PlanFormat::Human => view.gates.iter().for_each(|gate| print_gate(&mut out, gate)),
    }
}

fn print_gate(out: &mut Out, gate: &GateView) {
    let (tone, verdict) = if gate.runs { (Tone::Good, "runs") } else { (Tone::Faint, "skipped") };
    let name = out.paint(Tone::Heading, &gate.label.to_string());
    out.line(&format!("{name}: {}", out.paint(tone, &format!("{verdict} ({})", gate.reason))));
    for name in &gate.missing_tools {
        out.line(&out.paint(Tone::Warning, &format!("  the tool {name} is not there yet")));
    }
    for name in &gate.missing_secrets {
        out.line(&out.paint(Tone::Warning, &format!("  the secret {name} is not set")));
    }
    for (step, is_cleanup) in
        gate.steps.iter().map(|step| (step, false)).chain(gate.cleanup.iter().map(|step| (step, true)))
    {
        let notes = [
            step.name.clone(),
            is_cleanup.then(|| "cleanup".to_owned()),
            step.skipped.as_ref().map(|reason| format!("skipped: {reason}")),
            step.only_if.as_ref().map(|condition| format!("if {condition}")),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let notes = if notes.is_empty() { notes } else { out.paint(Tone::Faint, &format!("  # {notes}")) };
        out.line(&format!(
            "  $ {}{notes}",
            out.paint(if step.skipped.is_some() { Tone::Faint } else { Tone::Plain }, &step.command)
        ));
    }
}

/// On one line, as `GITHUB_OUTPUT` needs it. Each cell has its slug as `cell`.
pub fn matrix(global: &Global, plan: &Plan) {
    let is_selected = |cell: &&Arc<gates::config::Cell>| {
        plan.jobs.iter().any(|job| job.is_selected() && job.label.cell.as_ref() == Some(&cell.slug))
    };
    let entry = |cell: &Arc<gates::config::Cell>| {
        cell.values.clone().into_iter().chain([("cell".to_owned(), cell.slug.as_str().into())]).collect()
    };
    let include: Vec<serde_json::Value> = plan.config.cells.iter().filter(is_selected).map(entry).collect();
    Out::stdout(global).line(&serde_json::json!({ "include": include }).to_string());
}
