//! `xtask setup`: installs what every gate needs, ahead of time.

use gates::config::Action;
use gates::run::{self, CheckoutLock};
use gates::step::Context;
use gates::toolchain;

use crate::cli::Global;
use crate::error::{Error, require_tools};
use crate::project::Project;
use crate::report;

pub fn run(global: &Global) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    report::with_events(global, None, |events| {
        let (plan, survey) = project.survey_all(true)?;
        events.add_secrets(plan.scope.secret_bytes());
        let hold = CheckoutLock::take(&project.home()?, &project.root, &project.root, &project.env, events)?;
        let install = |context: &Context| {
            survey.missing.iter().try_for_each(|missing| toolchain::install(context, missing, true))
        };
        if let Some(code) = run::task(&plan.scope, &hold, events, &install)? {
            return Ok(code);
        }
        let (plan, survey) = project.survey_all(true)?;
        require_tools(&survey.missing.iter().collect::<Vec<_>>())?;
        for gate in plan.config.gate_ids().map(|id| plan.config.gate(id)).filter(|gate| gate.runs_pre_commit()) {
            let environments = |context: &Context| {
                gate.all_steps().try_for_each(|step| {
                    let Action::PreCommit(keys) = &step.action else { return Ok(()) };
                    let scope = context.scope.inside(gate)?.enter(step.settings())?;
                    hooks::pre_commit::installer()(&Context { scope: &scope, env: scope.step_env(), ..*context }, keys)
                })
            };
            if let Some(code) = run::task(&plan.scope, &hold, events, &environments)? {
                return Ok(code);
            }
        }
        events.info("every tool and hook environment is in place");
        Ok(0)
    })
}
