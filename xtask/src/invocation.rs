//! One run from start to end: plan, lock, recover, install, plan again, run, record.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gates::cache::results::RunKind;
use gates::config::{Config, HookKind, PreCommit};
use gates::events::{Events, Work};
use gates::host::{self, files, git};
use gates::plan::{Plan, Request};
use gates::run::{CheckoutLock, Options, RecoveryScope, RunReport};
use gates::step::{Context, PreCommitAction};
use gates::store::{InUse, InstallDir};
use gates::toolchain::{self, MissingTool, ProbeFor, ToolProbe};
use hooks::clean_tree::{self, Stamps};
use hooks::passes::Passes;
use hooks::snapshot::{self, HookSteps};
use hooks::{Checked, pre_commit};

use crate::error::{Error, missing_container_engine, require_tools};
use crate::project::Project;
use crate::staged::IndexWatch;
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
    /// The hooks of `.pre-commit-config.yaml` ran, in place of gates.
    pub is_of_lint: bool,
}

/// What came of a try to check the target in one place.
enum Attempt<T> {
    Done(T),
    /// The checkout is another run's, or does not hold what is staged.
    NeedsSnapshot,
    /// What was checked is not what would be committed now.
    Outdated,
}

/// All that a run needs before it starts.
#[derive(Clone, Copy)]
struct Ready<'a> {
    plan: &'a Plan,
    lock: &'a CheckoutLock,
    snapshot: Option<&'a Path>,
}

impl Invocation<'_> {
    fn events(&self) -> &Events {
        self.project.engine.events()
    }

    /// `adjust` adds what only a git hook knows.
    pub fn run(&self, config: Arc<Config>, adjust: impl Fn(&mut Checked)) -> Result<Conclusion, Error> {
        let snapshot = || self.target.snapshot_folder(self.project).map(Some);
        let first_place = if matches!(self.target.kind, TargetKind::Commit { .. }) { snapshot()? } else { None };
        let mut attempt = self.run_in(first_place, config.clone(), &adjust)?;
        if let Attempt::NeedsSnapshot = attempt {
            attempt = self.run_in(snapshot()?, config, &adjust)?;
        }
        if let Attempt::Outdated = attempt {
            self.events().info("the working tree has changed meanwhile, or the index has; what was checked no longer stands for the index");
            attempt = self.run_in(snapshot()?, self.target.require_config(self.project)?, &adjust)?;
        }
        match attempt {
            Attempt::Done(conclusion) => Ok(conclusion),
            Attempt::NeedsSnapshot | Attempt::Outdated => Err(Error::Host(
                "the index keeps changing after steps have checked it; run hooks that stage files first".to_owned(),
            )),
        }
    }

    fn run_in(
        &self,
        snapshot: Option<PathBuf>,
        config: Arc<Config>,
        adjust: &dyn Fn(&mut Checked),
    ) -> Result<Attempt<Conclusion>, Error> {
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
            return Ok(Attempt::Done(Conclusion::default()));
        }
        require_tools(tools.lacking(&plan).into_iter().filter(|tool| !tool.installs_itself()))?;

        let cancel = &project.engine.owner().cancel;
        let _snapshot_in_use =
            snapshot.as_deref().and_then(Path::parent).map(|item| InUse::share(item, cancel)).transpose()?;
        let lock = if snapshot.is_some() { Some(project.lock(&root)?) } else { self.lock_checkout(&plan)? };
        let Some(lock) = lock else { return Ok(Attempt::NeedsSnapshot) };
        if !lock.is_held_by_another() {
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

        let ready = Ready { plan: &plan, lock: &lock, snapshot: snapshot.as_deref() };
        let report = match target.kind {
            TargetKind::Staged => match self.check_index(ready, adjust)? {
                Attempt::Done(report) => report,
                Attempt::NeedsSnapshot => return Ok(Attempt::NeedsSnapshot),
                Attempt::Outdated => return Ok(Attempt::Outdated),
            },
            TargetKind::WorkingTree | TargetKind::Commit { .. } => {
                let mut checked = target.checked(project)?;
                adjust(&mut checked);
                match ready.snapshot {
                    Some(folder) => self.in_snapshot(ready, folder, &checked, &|_| Ok(()))?,
                    None => self.in_place(ready, &checked)?,
                }
            }
        };
        let failed = report.gates.iter().filter(|(_, gate)| gate.outcome.is_failure());
        let failed = failed.map(|(&job, _)| plan.jobs[job].label.to_string()).collect();
        Ok(Attempt::Done(Conclusion { exit_code: report.exit_code, failed, is_of_lint: target.is_lint }))
    }

    fn check_index(&self, ready: Ready, adjust: &dyn Fn(&mut Checked)) -> Result<Attempt<RunReport>, Error> {
        let mut staged = IndexWatch::read(self.project.require_repo("--staged")?)?;
        let mut checked = Checked { hook: self.target.hook, ..staged.checked()? };
        adjust(&mut checked);
        if ready.snapshot.is_none() && !staged.can_run_in_place(ready.plan, &checked)? {
            return Ok(Attempt::NeedsSnapshot);
        }
        let staged = Mutex::new(staged);
        let after_hooks =
            |snapshot: Option<&git::Repo>| host::lock(&staged).after_hooks(ready.plan, &checked, snapshot);
        let report = match ready.snapshot {
            Some(folder) => self.in_snapshot(ready, folder, &checked, &|copy| after_hooks(Some(copy)))?,
            None => self.run_gates(ready, &checked, false, &|context, keys| {
                let report = pre_commit::run(context, keys, &checked)?;
                after_hooks(None)?;
                Ok(report)
            })?,
        };
        let is_outdated = report.exit_code == 0 && host::lock(&staged).is_outdated(&ready.lock.root, &report)?;
        Ok(if is_outdated { Attempt::Outdated } else { Attempt::Done(report) })
    }

    /// A commit does not wait for a long run. `None` if it has to go to a snapshot for that.
    fn lock_checkout(&self, plan: &Plan) -> Result<Option<CheckoutLock>, Error> {
        let Invocation { project, target, .. } = *self;
        if let Some(lock) = project.try_lock()? {
            return Ok(Some(lock));
        }
        let is_for_a_commit =
            matches!(target.kind, TargetKind::Staged) || target.hook.is_some_and(HookKind::checks_the_message);
        if plan.only_checks() && (is_for_a_commit || target.is_lint || target.hook.is_some()) {
            return Ok(Some(CheckoutLock::beside_the_holder(&project.home()?, &project.root, &project.root)));
        }
        if is_for_a_commit { Ok(None) } else { project.lock(&project.root).map(Some) }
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
            TargetKind::Commit { tree, .. } if !self.options.force && !self.target.is_lint => {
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
        ready: Ready,
        checked: &Checked,
        keeps_passes: bool,
        hooks: &PreCommitAction,
    ) -> Result<RunReport, Error> {
        let Ready { plan, lock, snapshot } = ready;
        let hook_files = self.target.hook_files(self.project, &plan.config, checked)?;
        let kind = RunKind { hook_files, keeps_passes, is_in_snapshot: lock.root != lock.origin };
        let hooks_run_alone = snapshot.is_some() || checked.accepts_staged_fixes;
        Ok(self.project.engine.run(plan, lock, Options { kind, hooks_run_alone, ..self.options }, hooks)?)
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
            || self.target.is_lint
            || self.project.has_config_override()
        {
            return false;
        }
        // Comparing the tree with its commit costs a `git status`, so it is done only where a push will ask.
        config.hooks.is_some() || git::top_of(&self.project.root).is_some_and(hooks::install::has_push_hook)
    }

    fn in_place(&self, ready: Ready, checked: &Checked) -> Result<RunReport, Error> {
        let Ready { plan, lock, .. } = ready;
        let hooks = |context: &Context, keys: &PreCommit| pre_commit::run(context, keys, checked);
        let repo = if self.concerns_a_push(&plan.config) { self.project.repo().ok().flatten() } else { None };
        let Some((repo, Ok(tree))) = repo.map(|repo| (repo, repo.tree_of("HEAD"))) else {
            return self.run_gates(ready, checked, false, &hooks);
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
        let report = self.run_gates(ready, checked, stamps.is_some(), &hooks)?;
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

    fn in_snapshot(
        &self,
        ready: Ready,
        folder: &Path,
        checked: &Checked,
        after_hooks: &(dyn Fn(&git::Repo) -> std::io::Result<()> + Sync),
    ) -> Result<RunReport, Error> {
        let plan = ready.plan;
        let (repo, events, checkout) = (self.project.require_repo("a snapshot")?, self.events(), plan.config.checkout);
        let (head, tree) = match &self.target.kind {
            TargetKind::Commit { id, tree, .. } => (Some(id.clone()), tree.clone()),
            TargetKind::Staged | TargetKind::WorkingTree => (repo.resolve("HEAD")?, repo.staged_tree()?),
        };
        let content = self.target.content();
        let what = if content == snapshot::Content::Index { "the index".to_owned() } else { self.target.describe() };
        events.info(format!("checking {what} in a snapshot, apart from your files"));
        if self.options.force {
            snapshot::distrust(folder)?;
        }
        let copy = events.span(None, Work::Snapshot, || {
            snapshot::prepare(repo, folder, content, head.as_deref(), &tree, plan, events)
        })?;
        let is_commit = matches!(self.target.kind, TargetKind::Commit { .. })
            && !self.project.has_config_override()
            && !self.target.is_lint;
        let passes = self.passes(plan, &tree)?;
        if is_commit {
            passes.take_fingerprints();
        }
        let has_hooks = plan.running_gates().any(|gate| gate.runs_pre_commit());
        let hook_steps = has_hooks.then(|| HookSteps::new(repo, &copy, content)).transpose()?;
        let report = self.run_gates(ready, checked, is_commit, &|context, keys| {
            let run = || pre_commit::run(context, keys, checked);
            let report = hook_steps.as_ref().map_or_else(run, |steps| steps.run(context, run))?;
            after_hooks(&copy)?;
            Ok(report)
        })?;
        hook_steps.map(HookSteps::finish).transpose()?;
        if report.gates.values().any(|gate| gate.evidence.doubt.is_some()) {
            snapshot::distrust(folder)?;
        }
        if is_commit {
            passes.record_failures(&report.gates)?;
        }
        if is_commit && self.may_remember() && clean_tree::has_wanted_submodules(&copy, checkout)? {
            self.remember(&passes, &copy, &report, checked);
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
