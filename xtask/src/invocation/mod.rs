//! One run from start to end: plan, lock, recover, install, plan again, run, record.

mod for_hosts;
mod index_watch;
mod passes;
mod places;
mod users_build;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::plan::{Decision, Label, Plan, Request};
use gates_config::{Config, HookKind};
use gates_engine::{CheckoutLock, Options, RecoveryScope, RunReport};
use gates_exec::events::Events;
use gates_exec::remote::all_secrets;
use gates_host::files;
use gates_host::store::{InUse, InstallDir};
use gates_reuse::results::RunKind;
use gates_toolchain::{HostCompilerVerdict, MissingTool, ProbeFor, ToolProbe};
use hooks::HookInput;
use hooks::snapshot::{self, Content};
use tracing::debug;

pub use self::for_hosts::CheckoutForHosts;
use self::users_build::UsersBuilds;
use crate::error::Error;
use crate::project::Project;
use crate::readiness;
use crate::target::{Mode, Target, TargetKind};

pub struct Invocation<'a> {
    project: &'a Project<'a>,
    target: &'a Target,
    request: Request,
    pub options: Options,
}

/// The outcome of a run. The default is a pass.
#[derive(Default)]
pub struct Conclusion {
    pub exit_code: u8,
    /// The exit code of the first program that failed.
    pub program_exit_code: Option<i32>,
    /// The gates that failed.
    pub failed: Vec<String>,
    /// The hooks of `.pre-commit-config.yaml` ran, in place of gates.
    pub ran_lint: bool,
    /// The labels are those of the plan's jobs, by the report's indices. `None` if an earlier pass
    /// has spared the run.
    pub report: Option<(RunReport, Vec<Arc<Label>>)>,
    /// The jobs that the plan has ruled out, of which the report says nothing.
    pub skipped: Vec<Arc<Label>>,
}

/// The outcome of checking the target in one place.
enum CheckOutcome {
    Done(Box<Conclusion>),
    /// Another run holds the checkout, or the checkout does not hold what is staged.
    NeedsSnapshot,
    /// A verdict in the checkout would rest on something that no gate made.
    RestsOn(UsersBuilds),
    /// What was checked is not what would be committed now.
    Outdated,
}

/// Adds what only the caller knows to the hooks' input, such as a git hook's arguments.
type Adjust<'a> = &'a dyn Fn(&mut HookInput);

/// All that a run needs before it starts.
#[derive(Clone, Copy)]
struct Ready<'a> {
    plan: &'a Plan,
    lock: &'a CheckoutLock,
    snapshot: Option<&'a Path>,
    /// Empty unless the run is in a snapshot because of these.
    users_builds: &'a [String],
}

#[derive(Debug, thiserror::Error)]
#[error("the index keeps changing after steps have checked it; run hooks that stage files first")]
struct IndexKeepsChanging;

impl<'a> Invocation<'a> {
    pub fn new(project: &'a Project<'a>, target: &'a Target, request: Request) -> Invocation<'a> {
        let options = Options {
            most_at_once: request.jobs,
            kind: RunKind {
                purpose: request.purpose,
                ..RunKind::default()
            },
            ..Options::default()
        };

        Invocation {
            project,
            target,
            request,
            options,
        }
    }

    /// Checks the target: in place if that can be done, and else in a snapshot.
    pub fn run(
        &self,
        config: Arc<Config>,
        adjust: impl Fn(&mut HookInput),
    ) -> Result<Conclusion, Error> {
        let mut outcome = match self.target.kind {
            TargetKind::Commit(_) => CheckOutcome::NeedsSnapshot,
            TargetKind::WorkingTree | TargetKind::Staged => {
                self.run_in(None, &[], config.clone(), &adjust)?
            }
        };

        let is_in_mirror = matches!(self.target.mode, Mode::Order(_));
        while is_in_mirror && let CheckOutcome::RestsOn(builds) = &outcome {
            self.remove_from_mirror(builds)?;
            outcome = self.run_in(None, &[], config.clone(), &adjust)?;
        }

        let mut users_builds = Vec::new();
        if let CheckOutcome::RestsOn(builds) = outcome {
            self.announce_clean_copy(&builds);
            users_builds = builds.paths;
            outcome = CheckOutcome::NeedsSnapshot;
        }

        if let CheckOutcome::NeedsSnapshot = outcome {
            let snapshot = self.snapshot_folder(&users_builds)?;
            outcome = self.run_in(Some(&snapshot), &users_builds, config, &adjust)?;
        }

        if let CheckOutcome::Outdated = outcome {
            self.events().info(
                "the working tree has changed meanwhile, or the index has; what was checked no \
                 longer stands for the index",
            );
            let snapshot = self.snapshot_folder(&users_builds)?;
            let config = self.target.require_config(self.project)?;
            outcome = self.run_in(Some(&snapshot), &users_builds, config, &adjust)?;
        }

        match outcome {
            CheckOutcome::Done(conclusion) => Ok(*conclusion),
            CheckOutcome::NeedsSnapshot | CheckOutcome::RestsOn(_) | CheckOutcome::Outdated => {
                Err(Error::host(IndexKeepsChanging))
            }
        }
    }

    fn events(&self) -> &Events {
        self.project.engine.events()
    }

    /// What the run's snapshot holds.
    fn content(&self, users_builds: &[String]) -> Content {
        match self.target.kind {
            TargetKind::Commit(_) => Content::Commit,
            TargetKind::WorkingTree if !users_builds.is_empty() => Content::WorkingTree,
            // The hooks of a commit's message go there when another run holds the checkout.
            TargetKind::Staged | TargetKind::WorkingTree => Content::Index,
        }
    }

    fn snapshot_folder(&self, users_builds: &[String]) -> Result<PathBuf, Error> {
        let project = self.project;
        let content = self.content(users_builds);
        let folder = snapshot::folder(&project.home()?, project.top()?, &project.root, content);

        // GATES_HOME may lie behind a link, and every root is spelt without links.
        Ok(files::normalize(&resolve_existing_part(folder)))
    }

    fn run_in(
        &self,
        snapshot: Option<&Path>,
        users_builds: &[String],
        config: Arc<Config>,
        adjust: Adjust,
    ) -> Result<CheckOutcome, Error> {
        let project = self.project;
        let root = match snapshot {
            Some(top) => {
                let prefix = files::relative(&project.root, project.top()?);
                files::normalize(&top.join(prefix))
            }
            None => project.root.clone(),
        };

        // Planning comes before any wait, so that a mistake is reported at once.
        let (mut plan, mut tools) = self.plan(config, &root)?;
        self.events().add_secrets(&all_secrets(&plan.scope));
        readiness::require_own_system(&plan)?;
        readiness::require_gpu_driver(&plan)?;

        if self.has_passed_before(&plan)? {
            self.report_earlier_pass(&plan)?;
            return Ok(CheckOutcome::Done(Box::default()));
        }
        self.check_host_before_waiting(&plan, &tools)?;

        let _snapshot_in_use = match snapshot.and_then(Path::parent) {
            Some(holder) => Some(InUse::share(holder, &project.engine.owner().cancel)?),
            None => None,
        };
        let lock = match snapshot {
            Some(_) => project.lock(&root)?,
            None => match self.lock_checkout(&plan)? {
                Some(lock) => lock,
                None => return Ok(CheckOutcome::NeedsSnapshot),
            },
        };
        if !lock.is_held_by_another() {
            let scope = RecoveryScope::BeforeRun(&root);
            project.engine.recover(&lock.home, scope, &project.env)?;
        }

        readiness::require_secrets(&plan)?;
        let lacking = tools.lacking(&plan);
        let _installed = self.install(&plan, &lock, &lacking)?;

        if lock.waited || !lacking.is_empty() {
            debug!("planning again, after a wait for the lock or an install");
            (plan, tools) = self.plan(self.target.require_config(project)?, &root)?;
            readiness::require_tools(tools.lacking(&plan))?;
        }
        self.check_host_before_running(&plan, &lock)?;

        self.check_target(
            Ready {
                plan: &plan,
                lock: &lock,
                snapshot,
                users_builds,
            },
            adjust,
        )
    }

    fn plan(&self, config: Arc<Config>, root: &Path) -> Result<(Plan, ToolProbe), Error> {
        let has_keys = config.any_gate_has_sources()
            || self.target.commit().is_some()
            || self.concerns_a_push(&config);
        let purpose = if has_keys {
            ProbeFor::KeyedRun
        } else {
            ProbeFor::Run
        };

        self.target
            .plan(self.project, config, root, &self.request, purpose)
    }

    /// These checks need neither the lock nor an install.
    fn check_host_before_waiting(&self, plan: &Plan, tools: &ToolProbe) -> Result<(), Error> {
        readiness::require_installable(tools.lacking(plan))?;
        readiness::require_gpus(plan)?;
        Ok(())
    }

    /// These checks need the tools to be installed, or a plan that has been made with them.
    fn check_host_before_running(&self, plan: &Plan, lock: &CheckoutLock) -> Result<(), Error> {
        let root = &self.project.root;
        let owner = self.project.engine.owner();

        match gates_toolchain::check_host_compilers(plan, root, &lock.home, owner, true) {
            HostCompilerVerdict::Accepted => {}
            HostCompilerVerdict::Uncertain(note) => self.events().info(note),
            HostCompilerVerdict::Refused(problem) => return Err(Error::host(problem)),
        }

        readiness::require_container_engine(plan)?;
        readiness::require_gpus(plan)?;
        Ok(())
    }

    /// `None` if the run must go to a snapshot: a commit does not wait for a long run.
    fn lock_checkout(&self, plan: &Plan) -> Result<Option<CheckoutLock>, Error> {
        let project = self.project;
        let target = self.target;

        if plan.config.is_exec {
            return Ok(Some(CheckoutLock::for_exec(
                &project.private_home()?,
                &project.root,
            )));
        }
        if let Some(lock) = project.try_lock()? {
            return Ok(Some(lock));
        }

        let is_for_a_commit = matches!(target.kind, TargetKind::Staged)
            || target.hook.is_some_and(HookKind::checks_the_message);
        if plan.only_checks() && (is_for_a_commit || target.is_lint() || target.hook.is_some()) {
            debug!("another run holds the checkout; this one only checks, and runs beside it");
            return project.lock_beside_the_holder().map(Some);
        }
        if is_for_a_commit {
            debug!("another run holds the checkout, so the commit is checked in a snapshot");
            return Ok(None);
        }

        project.lock(&project.root).map(Some)
    }

    fn install(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        tools: &[&MissingTool],
    ) -> Result<Vec<InstallDir>, Error> {
        if tools.is_empty() {
            return Ok(Vec::new());
        }

        // Installs run in the checkout, since a snapshot may not be there yet.
        let root = &self.project.root;
        let mut scope = plan.scope.with_facts(|facts| facts.root = root.clone());
        scope.environment.dir = root.clone();

        let installed = self.project.engine.install(&scope, lock, |context| {
            gates_toolchain::install(context, tools.iter().copied())
        })?;
        Ok(installed)
    }

    fn conclude(&self, plan: &Plan, report: RunReport) -> CheckOutcome {
        if report.is_abandoned {
            return CheckOutcome::RestsOn(UsersBuilds {
                paths: report.users_builds(),
                are_new: true,
            });
        }

        let labels = plan.jobs.iter().map(|job| job.label.clone()).collect();
        let jobs = plan.jobs.iter();
        let skipped = jobs.filter(|job| matches!(job.decision, Decision::Skip(_)));

        CheckOutcome::Done(Box::new(Conclusion {
            skipped: skipped.map(|job| job.label.clone()).collect(),
            exit_code: report.exit_code,
            program_exit_code: report.gates.values().find_map(|gate| gate.exit_code),
            failed: report.failed.iter().map(ToString::to_string).collect(),
            ran_lint: self.target.is_lint(),
            report: Some((report, labels)),
        }))
    }
}

/// Follows the links in as much of `path` as exists yet.
fn resolve_existing_part(path: PathBuf) -> PathBuf {
    for above in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (files::canonical(above), path.strip_prefix(above)) {
            return real.join(rest);
        }
    }
    path
}
