//! One run from start to end: plan, lock, recover, install, plan again, run, record.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates::cache::results::RunKind;
use gates::config::{Config, PreCommit};
use gates::events::{Events, Outcome, Work};
use gates::host::{files, git};
use gates::plan::{Plan, Request};
use gates::run::{CheckoutLock, GateReport, Options, RecoveryScope, RunReport};
use gates::step::Context;
use gates::store::{InUse, InstallDir};
use gates::toolchain::{self, MissingTool, ProbeFor, ToolProbe};
use hooks::clean_tree::{self, Stamps};
use hooks::passes::Passes;
use hooks::snapshot::{self, Fixes};
use hooks::{Checked, pre_commit};

use crate::error::{Error, missing_container_engine, require_tools};
use crate::project::Project;
use crate::target::{Target, TargetKind};

pub struct Invocation<'a> {
    pub project: &'a Project<'a>,
    pub target: &'a Target,
    pub request: Request,
    pub options: Options,
}

#[derive(Default)]
pub struct Conclusion {
    pub exit_code: u8,
    /// The gates that failed.
    pub failed: Vec<String>,
}

impl Invocation<'_> {
    fn events(&self) -> &Events {
        self.project.engine.events()
    }

    /// `adjust` adds what only a git hook knows.
    pub fn run(&self, config: Arc<Config>, adjust: impl Fn(&mut Checked)) -> Result<Conclusion, Error> {
        if let Some(conclusion) = self.run_in(self.target.snapshot(self.project)?, config, &adjust)? {
            return Ok(conclusion);
        }
        self.events().info("the working tree has changed meanwhile, and no longer stands for the index");
        let (snapshot, config) =
            (self.target.snapshot_folder(self.project)?, self.target.require_config(self.project)?);
        let conclusion = self.run_in(Some(snapshot), config, &adjust)?;
        conclusion.ok_or_else(|| Error::Host("the index could not be checked".to_owned()))
    }

    /// `None` when the working tree was to stand for the index, and has changed.
    fn run_in(
        &self,
        snapshot: Option<PathBuf>,
        config: Arc<Config>,
        adjust: &dyn Fn(&mut Checked),
    ) -> Result<Option<Conclusion>, Error> {
        let Invocation { project, target, .. } = *self;
        let root = match &snapshot {
            Some(top) => files::normalize(&top.join(project.require_repo("a snapshot")?.prefix(&project.root))),
            None => project.root.clone(),
        };
        // Before any wait, so that a mistake is reported at once.
        let (mut plan, mut tools) = self.plan(config, &root)?;
        self.events().add_secrets(&gates::cache::all_secrets(&plan.scope));
        if plan.is_for_other_systems() {
            return Err(Error::Host(format!("no selected cell can run on {}", plan.scope.facts().os.name())));
        }
        if self.has_passed_before(&plan)? {
            self.events()
                .info(format!("{} has passed these gates before, so they do not run again", target.describe()));
            project.engine.report_earlier_pass(&plan, project.home()?.logs(&project.root));
            return Ok(Some(Conclusion::default()));
        }
        require_tools(tools.lacking(&plan).into_iter().filter(|tool| !tool.installs_itself()))?;

        let cancel = &project.engine.owner().cancel;
        let _snapshot_in_use =
            snapshot.as_deref().and_then(Path::parent).map(|item| InUse::share(item, cancel)).transpose()?;
        let lock = project.lock(&root)?;
        if !lock.is_nested() {
            project.engine.recover(&lock.home, RecoveryScope::BeforeRun(&root), &project.env)?;
        }
        require_secrets(&plan)?;
        let lacking = tools.lacking(&plan);
        let _installed = self.install(&plan, &lock, &lacking)?;
        if lock.waited || !lacking.is_empty() {
            (plan, tools) = self.plan(target.require_config(project)?, &root)?;
            require_tools(tools.lacking(&plan))?;
        }
        if let Some(problem) = tools.host_compiler_problem(&plan) {
            return Err(Error::Host(problem.to_string()));
        }
        if let Some(problem) = missing_container_engine(&plan) {
            return Err(Error::Host(problem));
        }

        let mut checked = target.checked(project)?;
        adjust(&mut checked);
        let report = match &snapshot {
            Some(folder) => self.in_snapshot(&plan, &lock, folder, &checked)?,
            None if matches!(target.kind, TargetKind::Staged) => {
                match self.in_place_for_the_index(&plan, &lock, &checked)? {
                    Some(report) => report,
                    None => return Ok(None),
                }
            }
            None => self.in_place(&plan, &lock, &checked)?,
        };
        let failed = report.gates.iter().filter(|(_, gate)| gate.outcome.is_failure());
        let failed = failed.map(|(&job, _)| plan.jobs[job].label.to_string()).collect();
        Ok(Some(Conclusion { exit_code: report.exit_code, failed }))
    }

    fn plan(&self, config: Arc<Config>, root: &Path) -> Result<(Plan, ToolProbe), Error> {
        let has_keys = config.gates.iter().any(|gate| gate.sources.is_some())
            || matches!(self.target.kind, TargetKind::Commit { .. })
            || self.concerns_a_push(&config);
        let purpose = if has_keys { ProbeFor::KeyedRun } else { ProbeFor::Run };
        self.target.plan(self.project, config, root, &self.request, purpose)
    }

    fn has_passed_before(&self, plan: &Plan) -> Result<bool, Error> {
        match &self.target.kind {
            TargetKind::Commit { tree, .. } if !self.options.force => {
                Ok(self.passes(plan, tree)?.cover(&self.target.bases))
            }
            _ => Ok(false),
        }
    }

    fn install(&self, plan: &Plan, lock: &CheckoutLock, tools: &[&MissingTool]) -> Result<Vec<InstallDir>, Error> {
        if tools.is_empty() {
            return Ok(Vec::new());
        }
        // In the checkout, since a snapshot may not be there yet.
        let mut scope = plan.scope.with_facts(|facts| facts.root = self.project.root.clone());
        scope.environment.dir = self.project.root.clone();
        Ok(self.project.engine.install(&scope, lock, |context| toolchain::install(context, tools.iter().copied()))?)
    }

    fn run_gates(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        checked: &Checked,
        keeps_passes: bool,
    ) -> Result<RunReport, Error> {
        let hook_files = self.target.hook_files(self.project, &plan.config, checked)?;
        let kind = RunKind { hook_files, keeps_passes, is_in_snapshot: lock.root != lock.origin };
        let hooks = |context: &Context, keys: &PreCommit| pre_commit::run(context, keys, checked);
        Ok(self.project.engine.run(plan, lock, Options { kind, ..self.options }, &hooks)?)
    }

    fn passes<'a>(&'a self, plan: &'a Plan, tree: &'a str) -> Result<Passes<'a>, Error> {
        let prefix = self.project.require_repo("this")?.prefix(&self.project.root);
        Ok(Passes::new(self.project.home()?, plan, tree, prefix, self.project.engine.owner()))
    }

    /// A pass without what the gate needs, or by another config, says nothing about the tree.
    fn may_remember(&self) -> bool {
        let Request { only, cells, skip, handover, .. } = &self.request;
        let is_whole = !only && cells.is_empty() && skip.is_empty() && handover.receive.is_none();
        is_whole && !self.project.has_config_override()
    }

    /// `before` has taken its fingerprints before the run. `repo` holds the tree.
    fn remember(&self, before: &Passes, repo: &git::Repo, report: &RunReport, checked: &Checked) {
        let doubt = if before.is_unchanged() {
            before.record(repo, &report.gates, checked)
        } else {
            Ok(Some("a tool changed during the run".to_owned()))
        };
        match doubt {
            Ok(None) => {}
            Ok(Some(doubt)) => self.events().info(format!("this pass is not remembered for a push, since {doubt}")),
            Err(error) => self.events().warn(format!("this result is not remembered: {error}")),
        }
    }

    /// Whether a run of the working tree could spare a later push its run, or must take that away.
    fn concerns_a_push(&self, config: &Config) -> bool {
        if !matches!(self.target.kind, TargetKind::WorkingTree)
            || self.target.hook.is_some()
            || self.project.has_config_override()
        {
            return false;
        }
        // Comparing the tree with its commit costs a `git status`, so it is done only where a push will ask.
        config.hooks.is_some() || git::top_of(&self.project.root).is_some_and(hooks::install::has_push_hook)
    }

    fn in_place(&self, plan: &Plan, lock: &CheckoutLock, checked: &Checked) -> Result<RunReport, Error> {
        let repo = if self.concerns_a_push(&plan.config) { self.project.repo().ok().flatten() } else { None };
        let Some((repo, Ok(tree))) = repo.map(|repo| (repo, repo.tree_of("HEAD"))) else {
            return self.run_gates(plan, lock, checked, false);
        };
        let is_clean = || clean_tree::committed_tree(repo).is_ok_and(|clean| clean.as_ref() == Some(&tree));
        let passes = self.passes(plan, &tree)?;
        passes.take_fingerprints();
        let mut stamps = None;
        if self.may_remember() && !passes.cover(&[]) {
            // First, so that no change can fall between the two.
            let taken = Stamps::take(repo)?;
            if is_clean() && clean_tree::has_wanted_submodules(repo, plan.config.checkout)? {
                stamps = Some(taken);
            }
        }
        let report = self.run_gates(plan, lock, checked, stamps.is_some())?;
        // A hook that fixes a file fails, and leaves the tree changed.
        if report.exit_code == 1 && (stamps.is_some() || is_clean()) {
            passes.record_failures(&report.gates)?;
        }
        if let Some(stamps) = stamps
            && stamps.first_change(&lock.root, &report.gates).is_none()
            && is_clean()
        {
            self.remember(&passes, repo, &report, checked);
        }
        Ok(report)
    }

    /// `None` if the working tree did not equal the index throughout.
    fn in_place_for_the_index(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        checked: &Checked,
    ) -> Result<Option<RunReport>, Error> {
        let repo = self.project.require_repo("--staged")?;
        let stamps = Stamps::take(repo)?;
        // Again, since a wait or an install may lie between the first look and these stamps.
        if !repo.equals_index(&repo.index()?)? {
            return Ok(None);
        }
        let report = self.run_gates(plan, lock, checked, false)?;
        let has_changed = report.exit_code == 0 && stamps.first_change(&lock.root, &report.gates).is_some();
        Ok(if has_changed { None } else { Some(report) })
    }

    fn in_snapshot(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        folder: &Path,
        checked: &Checked,
    ) -> Result<RunReport, Error> {
        let (repo, events, checkout) = (self.project.require_repo("a snapshot")?, self.events(), plan.config.checkout);
        let (head, tree) = match &self.target.kind {
            TargetKind::Commit { id, tree, .. } => (Some(id.clone()), tree.clone()),
            TargetKind::Staged | TargetKind::WorkingTree => (repo.resolve("HEAD")?, repo.staged_tree()?),
        };
        events.info(format!("checking {} in a snapshot, apart from your files", self.target.describe()));
        if self.options.force {
            snapshot::distrust(folder)?;
        }
        let copy = events
            .span(None, Work::Snapshot, || snapshot::prepare(repo, folder, head.as_deref(), &tree, plan, events))?;
        let is_commit = matches!(self.target.kind, TargetKind::Commit { .. }) && !self.project.has_config_override();
        let passes = self.passes(plan, &tree)?;
        if is_commit {
            passes.take_fingerprints();
        }
        let report = self.run_gates(plan, lock, checked, is_commit)?;
        if report.gates.values().any(|gate| gate.evidence.doubt.is_some()) {
            snapshot::distrust(folder)?;
        }
        if is_commit {
            passes.record_failures(&report.gates)?;
        }
        if is_commit && self.may_remember() && clean_tree::has_wanted_submodules(&copy, checkout)? {
            self.remember(&passes, &copy, &report, checked);
        }
        // After a cancel a fixer may have been cut off, and after a pass nothing needed fixing.
        let hooks_failed = |(&job, gate): (&usize, &GateReport)| {
            gate.outcome == Outcome::Failed && plan.gate(&plan.jobs[job]).runs_pre_commit()
        };
        if report.exit_code == 1 && report.gates.iter().any(hooks_failed) {
            let fixes = Fixes::take(repo, &copy, head.as_deref(), &tree, checkout);
            if let Err(error) = fixes.and_then(|fixes| fixes.hand_back(repo, &lock.home.checkout(&lock.root), events)) {
                events.warn(format!("the fixes could not be handed back: {error}"));
            }
        }
        Ok(report)
    }
}

fn require_secrets(plan: &Plan) -> Result<(), Error> {
    let mut lines = Vec::new();
    for job in &plan.jobs {
        for name in plan.missing_secrets(job) {
            let fix = format!("set that variable, or guard its use with when = \"secrets.{name}\"");
            lines.push(format!("{} needs the secret {name}; {fix}", job.label));
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::Host(lines.join("\n"))) }
}
