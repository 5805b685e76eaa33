//! `xtask doctor`: what the host has and lacks, with the fix for each problem.

mod host;
mod other_hosts;
mod repository;

use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_exec::remote::all_secrets;
use gates_toolchain::{ProbeFor, ToolProbe};

use crate::cli::Global;
use crate::error::Error;
use crate::exit_code;
use crate::project::Project;
use crate::report::{self, Diagnosis, Health};

/// Examines a project, and collects what it finds. Each check is a method in a child module.
struct Doctor<'a> {
    project: &'a Project<'a>,
    /// A plan of every gate.
    plan: &'a Plan,
    diagnoses: Vec<Diagnosis>,
}

pub fn run(global: &Global, project: &Project) -> Result<u8, Error> {
    let (plan, tools) = draft_every_gate(project)?;
    let mut doctor = Doctor {
        project,
        plan: &plan,
        diagnoses: Vec::new(),
    };

    doctor.describe_config();
    doctor.check_state_folder()?;
    doctor.describe_jobs();
    doctor.check_secrets();
    doctor.check_tools(&tools)?;
    doctor.check_gpus();
    doctor.check_compiler_cache();
    doctor.check_remote_cache();
    doctor.check_cluster();
    doctor.check_other_hosts()?;
    doctor.check_hook_configs();
    doctor.check_workflows();
    doctor.check_repository()?;

    let mut diagnoses = doctor.diagnoses;
    let secrets = Arc::new(all_secrets(&plan.scope));
    for diagnosis in &mut diagnoses {
        diagnosis.detail = secrets.mask_text(&diagnosis.detail);
    }
    report::diagnoses(global, &diagnoses)?;

    let has_error = diagnoses
        .iter()
        .any(|diagnosis| diagnosis.health == Health::Error);
    Ok(if has_error {
        exit_code::HOST_NOT_READY
    } else {
        exit_code::PASSED
    })
}

fn draft_every_gate(project: &Project) -> Result<(Plan, ToolProbe), Error> {
    let config = project.config()?;
    let facts = project.facts(&config)?;
    let request = Request {
        gates: config.gate_names().map(str::to_owned).collect(),
        ..Request::default()
    };

    project.draft(config, facts, &request, ProbeFor::Doctor)
}

impl Doctor<'_> {
    fn describe_config(&mut self) {
        let config = &self.plan.config;
        let gates: Vec<&str> = config.gate_names().collect();

        let detail = format!(
            "{}, with the gates {}",
            config.files.main().name,
            gates.join(", ")
        );
        self.fine("config", detail);
    }

    fn add(&mut self, health: Health, what: &str, detail: impl ToString, fix: &str) {
        let diagnosis = Diagnosis {
            health,
            what: what.to_owned(),
            detail: detail.to_string(),
            fix: fix.to_owned(),
        };

        // Cells have most of their tools in common.
        if !self.diagnoses.contains(&diagnosis) {
            self.diagnoses.push(diagnosis);
        }
    }

    fn fine(&mut self, what: &str, detail: impl ToString) {
        self.add(Health::Fine, what, detail, "");
    }

    fn warning(&mut self, what: &str, detail: impl ToString, fix: &str) {
        self.add(Health::Warning, what, detail, fix);
    }

    fn error(&mut self, what: &str, detail: impl ToString, fix: &str) {
        self.add(Health::Error, what, detail, fix);
    }
}
