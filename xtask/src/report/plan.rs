//! `xtask plan`: a plan, for people or for programs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use gates_config::Cell;
use gates_config::plan::{Job, Label, Plan, StepPreview};
use gates_exec::events::{Secrets, StepKind};
use gates_host::files;
use gates_reuse::results::Prediction;
use gates_toolchain::ToolProbe;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::out::{Out, Tone};
use super::text;
use crate::cli::{Global, PlanFormat};

/// The document of `--format json`.
#[derive(Serialize)]
struct PlanView<'a> {
    version: u32,
    root: String,
    gates: JobViews<'a>,
}

/// What is shown of one gate in one cell.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct JobView<'a> {
    #[serde(flatten)]
    label: &'a Label,
    runs: bool,
    reason: String,
    /// The other hosts on which it runs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    hosts: BTreeSet<&'a str>,
    /// Filled in only for JSON.
    needs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_secrets: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_tools: Vec<&'a str>,
    steps: Vec<StepPreview>,
    cleanup: Vec<StepPreview>,
}

/// Makes each job's view only when it is printed, since the lists of all that each job needs can
/// be large when taken together.
struct JobViews<'a> {
    plan: &'a Plan,
    tools: &'a ToolProbe,
    predictions: &'a BTreeMap<usize, Prediction>,
    secrets: Arc<Secrets>,
}

impl JobViews<'_> {
    fn without_needs(&self, index: usize) -> JobView<'_> {
        let job = &self.plan.jobs[index];

        let (runs, mut reason) = match self.predictions.get(&index) {
            Some(prediction) => {
                let reason = self.secrets.mask_text(&prediction.to_string());
                (prediction.runs(), reason)
            }
            None => (job.runs_anywhere(), job.decision.to_string()),
        };

        let hosts = BTreeSet::from_iter(
            self.plan
                .remote_jobs(index)
                .map(|(site, _)| site.name.as_str()),
        );
        let runs = runs || !hosts.is_empty();
        if !job.is_elsewhere() {
            for host in &hosts {
                reason += &format!("; also on {host}");
            }
        }

        JobView {
            label: &job.label,
            runs,
            reason,
            hosts,
            needs: Vec::new(),
            missing_secrets: self.plan.missing_secrets(job),
            missing_tools: self.missing_tools(job),
            steps: job.steps.iter().map(|step| self.masked(step)).collect(),
            cleanup: job.cleanup.iter().map(|step| self.masked(step)).collect(),
        }
    }

    fn with_needs(&self, index: usize) -> JobView<'_> {
        let jobs = &self.plan.jobs;
        let mut view = self.without_needs(index);

        for need in self.plan.all_needs(&jobs[index]) {
            view.needs.push(jobs[need].label.to_string());
        }
        view
    }

    fn missing_tools(&self, job: &Job) -> Vec<&str> {
        if !job.runs() {
            return Vec::new();
        }

        let missing = self.tools.missing.iter();
        missing
            .filter(|tool| tool.is_needed_by(self.plan, job))
            .map(|tool| tool.name.as_str())
            .collect()
    }

    /// A plan shows a secret only by name, but a param or another variable may hold the same text.
    fn masked(&self, step: &StepPreview) -> StepPreview {
        StepPreview {
            name: step.name.as_ref().map(|name| self.secrets.mask_text(name)),
            command: self.secrets.mask_text(&step.command),
            ..step.clone()
        }
    }
}

impl Serialize for JobViews<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let indices = 0..self.plan.jobs.len();
        serializer.collect_seq(indices.map(|index| self.with_needs(index)))
    }
}

/// Prints what each job would do. `predictions` says, by a job's index, whether an earlier result
/// would let it be skipped.
pub(crate) fn print(
    global: &Global,
    plan: &Plan,
    tools: &ToolProbe,
    predictions: &BTreeMap<usize, Prediction>,
    format: PlanFormat,
) -> io::Result<()> {
    let views = JobViews {
        plan,
        tools,
        predictions,
        secrets: Arc::new(gates_exec::remote::all_secrets(&plan.scope)),
    };
    let mut out = Out::stdout(global);

    if format == PlanFormat::Human {
        for index in 0..plan.jobs.len() {
            print_job(&mut out, &views.without_needs(index));
        }
        if plan.cells_left_out > 0 {
            out.painted_line(Tone::Faint, &text::cells_left_out(plan.cells_left_out));
        }
    } else {
        let document = PlanView {
            version: 1,
            root: files::slashed(plan.scope.root()),
            gates: views,
        };
        serde_json::to_writer_pretty(&mut out, &document)?;
        out.end_line();
    }

    out.finish()
}

fn print_job(out: &mut Out, job: &JobView) {
    let name = out.paint(Tone::Heading, &job.label.to_string());
    let decision = if job.runs {
        out.paint(Tone::Good, &format!("runs ({})", job.reason))
    } else {
        out.paint(Tone::Faint, &format!("skipped ({})", job.reason))
    };
    out.line(&format!("{name}: {decision}"));

    for tool in &job.missing_tools {
        out.painted_line(
            Tone::Warning,
            &format!("  the tool {tool} is not there yet"),
        );
    }
    for secret in &job.missing_secrets {
        out.painted_line(Tone::Warning, &format!("  the secret {secret} is not set"));
    }

    for step in &job.steps {
        print_step(out, step, StepKind::Step);
    }
    for step in &job.cleanup {
        print_step(out, step, StepKind::Cleanup);
    }
}

fn print_step(out: &mut Out, step: &StepPreview, kind: StepKind) {
    let tone = match step.skipped {
        Some(_) => Tone::Faint,
        None => Tone::Plain,
    };
    let mut line = format!("  $ {}", out.paint(tone, &step.command));

    let notes = notes_on(step, kind).join(", ");
    if !notes.is_empty() {
        line += &out.paint(Tone::Faint, &format!("  # {notes}"));
    }

    out.line(&line);
}

fn notes_on(step: &StepPreview, kind: StepKind) -> Vec<String> {
    let mut notes = Vec::new();

    if let Some(name) = &step.name {
        notes.push(name.clone());
    }
    if kind == StepKind::Cleanup {
        notes.push("cleanup".to_owned());
    }
    if let Some(reason) = &step.skipped {
        notes.push(format!("skipped: {reason}"));
    }
    if let Some(condition) = &step.only_if {
        notes.push(format!("if {condition}"));
    }
    notes
}

/// Prints the selected cells as a matrix for GitHub, on one line, as `GITHUB_OUTPUT` needs it.
pub(crate) fn matrix(global: &Global, plan: &Plan) -> io::Result<()> {
    let selected: Vec<&Arc<Cell>> = plan
        .jobs
        .iter()
        .filter(|job| job.is_selected())
        .filter_map(|job| job.checkout_cell.as_ref())
        .collect();

    let mut include = Vec::new();
    for cell in &plan.config.cells {
        if selected.iter().any(|other| other.slug == cell.slug) {
            include.push(matrix_entry(cell));
        }
    }

    let mut out = Out::stdout(global);
    out.line(&json!({ "include": include }).to_string());
    out.finish()
}

/// The cell's values, and its slug as `cell`.
fn matrix_entry(cell: &Cell) -> Map<String, Value> {
    let mut entry: Map<String, Value> = cell.values.clone().into_iter().collect();
    entry.insert("cell".to_owned(), cell.slug.as_str().into());
    entry
}
