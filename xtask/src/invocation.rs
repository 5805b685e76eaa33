//! One run from start to end: the workspace, the lock, recovery, the gates, and what is remembered.

use std::collections::BTreeMap;
use std::sync::Arc;

use gates::config::Config;
use gates::events::{Events, Outcome};
use gates::host::git;
use gates::plan::{Plan, Request};
use gates::run::{self, CheckoutLock, Options, RecoveryScope};
use gates::store::InUse;
use gates::toolchain;
use hooks::passes::{self, Passes};
use hooks::snapshot::{self, Fixes};
use hooks::{Checked, pre_commit};

use crate::error::{Error, engine_fault, require_tools};
use crate::project::Project;
use crate::target::{Target, TargetKind};

pub struct Invocation<'a> {
    pub project: &'a Project,
    pub target: &'a Target,
    pub request: Request,
    pub options: Options,
    pub events: &'a Events,
}

#[derive(Default)]
pub struct Conclusion {
    pub exit_code: u8,
    /// The gates that failed.
    pub failed: Vec<String>,
}

impl Invocation<'_> {
    /// `adjust` adds what only a git hook knows.
    pub fn run(&self, config: Arc<Config>, adjust: impl FnOnce(&mut Checked)) -> Result<Conclusion, Error> {
        let Invocation { project, target, events, .. } = *self;
        let home = project.home()?;
        let snapshot = target.snapshot(project)?;
        let prefix =
            git::top_of(&project.root).and_then(|top| project.root.strip_prefix(top).ok()).unwrap_or("".as_ref());
        let root = snapshot
            .as_ref()
            .map_or_else(|| project.root.clone(), |top| gates::host::files::normalize(&top.join(prefix)));
        // Before any wait, so that a mistake is reported at once.
        let (mut plan, mut survey) = target.plan(project, config, &root, &self.request, true)?;
        events.add_secrets(plan.scope.secret_bytes());
        if plan.is_for_other_systems() {
            return Err(Error::Host(format!("no selected cell can run on {}", plan.scope.facts().os.name())));
        }
        if let TargetKind::Commit { tree, .. } = &target.kind
            && !self.options.force
            && self.passes(&plan, tree)?.cover(&target.bases)
        {
            events.info(format!("{} has passed these gates before, so they do not run again", target.describe()));
            return Ok(Conclusion::default());
        }

        require_tools(&survey.lacking(&plan).into_iter().filter(|tool| !tool.installs_itself()).collect::<Vec<_>>())?;
        let _in_use = snapshot.as_ref().and_then(|top| top.parent()).map(InUse::share).transpose()?;
        let hold = CheckoutLock::take(&home, &root, &project.root, &project.env, events)?;
        if !hold.is_nested()
            && let Some(signal) = run::recover(&home, RecoveryScope::Held(&root), &project.env, events)?.cancelled
        {
            return Ok(Conclusion { exit_code: 128 + signal, failed: Vec::new() });
        }
        require_secrets(&plan)?;
        let lacking = survey.lacking(&plan);
        if !lacking.is_empty() {
            // In the checkout, since a snapshot may not be there yet.
            let mut scope = plan.scope.with_facts(|facts| facts.root = project.root.clone());
            scope.environment.dir = project.root.clone();
            if let Some(exit_code) = run::task(&scope, &hold, events, &|context| {
                lacking.iter().try_for_each(|tool| toolchain::install(context, tool, false))
            })? {
                return Ok(Conclusion { exit_code, failed: Vec::new() });
            }
        }
        if hold.waited || !lacking.is_empty() {
            (plan, survey) = target.plan(project, target.require_config(project)?, &root, &self.request, true)?;
            require_tools(&survey.lacking(&plan))?;
        }
        if let Some((fault, fix)) = survey.host_compiler_fault(&plan) {
            return Err(Error::Host(format!("{fault}\n  fix: {fix}")));
        }
        engine_fault(&plan).map_or(Ok(()), |fault| Err(Error::Host(fault)))?;
        let mut checked = target.checked(project)?;
        adjust(&mut checked);
        let checked = Arc::new(checked);
        let finished = match &snapshot {
            Some(folder) => self.in_snapshot(&plan, &hold, folder, &checked)?,
            None => self.in_place(&plan, &hold, &checked)?,
        };
        let failed = finished
            .outcomes
            .iter()
            .filter(|(_, outcome)| outcome.is_failure())
            .map(|(&job, _)| plan.jobs[job].label.to_string());
        Ok(Conclusion { exit_code: finished.exit_code, failed: failed.collect() })
    }

    fn gates(&self, plan: &Plan, hold: &CheckoutLock, checked: &Arc<Checked>) -> Result<run::Finished, Error> {
        Ok(run::run(plan, hold, self.options, pre_commit::action(checked.clone()), self.events)?)
    }

    fn passes<'a>(&self, plan: &'a Plan, tree: &'a str) -> Result<Passes<'a>, Error> {
        Ok(Passes {
            home: self.project.home()?,
            plan,
            tree,
            prefix: self.project.require_repo("this")?.prefix(&self.project.root),
        })
    }

    /// A pass without what the gate needs, or by another config, says nothing about the tree.
    fn may_remember(&self) -> bool {
        !self.request.only
            && self.request.cells.is_empty()
            && self.request.skip.is_empty()
            && !self.project.has_own_config()
    }

    fn remember(
        &self,
        plan: &Plan,
        tree: &str,
        outcomes: &BTreeMap<usize, Outcome>,
        checked: &Checked,
    ) -> Result<(), Error> {
        if let Err(error) = self.passes(plan, tree)?.record(outcomes, checked) {
            self.events.warn(format!("this result is not remembered: {error}"));
        }
        Ok(())
    }

    fn in_place(&self, plan: &Plan, hold: &CheckoutLock, checked: &Arc<Checked>) -> Result<run::Finished, Error> {
        // Comparing the tree with its commit costs two `git status`, so it is done only where a push will ask.
        let pushes =
            || plan.config.hooks.is_some() || git::top_of(&hold.root).is_some_and(hooks::install::has_push_hook);
        let is_wanted = matches!(self.target.kind, TargetKind::WorkingTree)
            && self.target.hook.is_none()
            && self.may_remember()
            && pushes();
        let repo = if is_wanted { self.project.repo().ok().flatten() } else { None };
        let Some((repo, tree)) = repo.and_then(|repo| Some((repo, repo.tree_of("HEAD").ok()?))) else {
            return self.gates(plan, hold, checked);
        };
        let is_clean = || passes::clean_tree(repo).is_ok_and(|clean| clean.as_ref() == Some(&tree));
        let known = self.passes(plan, &tree)?.cover(&[]);
        let was_clean = !known && is_clean();
        let finished = self.gates(plan, hold, checked)?;
        if (was_clean || (known && finished.exit_code == 1)) && is_clean() {
            let mut outcomes = finished.outcomes.clone();
            outcomes.retain(|_, outcome| was_clean || outcome.is_failure());
            self.remember(plan, &tree, &outcomes, checked)?;
        }
        Ok(finished)
    }

    fn in_snapshot(
        &self,
        plan: &Plan,
        hold: &CheckoutLock,
        folder: &std::path::Path,
        checked: &Arc<Checked>,
    ) -> Result<run::Finished, Error> {
        let repo = self.project.require_repo("a snapshot")?;
        let (head, tree) = match &self.target.kind {
            TargetKind::Commit { id, tree, .. } => (Some(id.clone()), tree.clone()),
            _ => (repo.resolve("HEAD")?, repo.staged_tree()?),
        };
        self.events.info(format!("checking {} in a snapshot, apart from your files", self.target.describe()));
        let copy = snapshot::update(repo, folder, head.as_deref(), &tree, plan.config.checkout, self.events)?;
        let finished = self.gates(plan, hold, checked)?;
        if matches!(self.target.kind, TargetKind::Commit { .. }) && self.may_remember() {
            self.remember(plan, &tree, &finished.outcomes, checked)?;
        }
        // After a cancel a fixer may have been cut off, and after a pass nothing needed fixing.
        let fixer_failed = finished.outcomes.iter().any(|(&job, outcome)| {
            *outcome == Outcome::Failed && plan.config.gate(plan.jobs[job].gate).runs_pre_commit()
        });
        if finished.exit_code == 1 && fixer_failed {
            let fixes = Fixes::take(repo, &copy, head.as_deref(), &tree, plan.config.checkout);
            if let Err(error) =
                fixes.and_then(|fixes| fixes.hand_back(repo, &hold.home.checkout(&hold.root), self.events))
            {
                self.events.warn(format!("the fixes could not be handed back: {error}"));
            }
        }
        Ok(finished)
    }
}

fn require_secrets(plan: &Plan) -> Result<(), Error> {
    let missing: Vec<String> =
        (plan.jobs.iter().flat_map(|job| plan.missing_secrets(job).into_iter().map(move |name| (name, job))))
            .map(|(name, job)| {
                format!(
                    "{} needs the secret {name}; set that variable, or guard its use with when = \"secrets.{name}\"",
                    job.label
                )
            })
            .collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Host(missing.join("\n"))) }
}
