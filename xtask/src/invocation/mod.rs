//! One run from start to end: plan, lock, recover, install, plan again, run, record.

mod index_watch;
mod passes;
mod places;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_config::{Config, HookKind};
use gates_engine::{CheckoutLock, Options, RecoveryScope};
use gates_exec::events::Events;
use gates_host::files;
use gates_host::store::{InUse, InstallDir};
use gates_toolchain::{HostCompilerVerdict, MissingTool, ProbeFor, ToolProbe};
use hooks::Checked;

use crate::error::{Error, missing_container_engine, missing_gpus, require_tools};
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
    /// Of the first program that failed.
    pub program_exit_code: Option<i32>,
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
    pub fn run(
        &self,
        config: Arc<Config>,
        adjust: impl Fn(&mut Checked),
    ) -> Result<Conclusion, Error> {
        let snapshot = || self.target.snapshot_folder(self.project).map(Some);
        let first_place = if matches!(self.target.kind, TargetKind::Commit { .. }) {
            snapshot()?
        } else {
            None
        };

        let mut attempt = self.run_in(first_place, config.clone(), &adjust)?;
        if let Attempt::NeedsSnapshot = attempt {
            attempt = self.run_in(snapshot()?, config, &adjust)?;
        }

        if let Attempt::Outdated = attempt {
            self.events().info("the working tree has changed meanwhile, or the index has; what was checked no longer stands for the index");
            attempt = self.run_in(
                snapshot()?,
                self.target.require_config(self.project)?,
                &adjust,
            )?;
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
        let Invocation {
            project, target, ..
        } = *self;
        let root = match &snapshot {
            Some(top) => files::normalize(
                &top.join(project.require_repo("a snapshot")?.prefix(&project.root)),
            ),
            None => project.root.clone(),
        };

        // Before any wait, so that a mistake is reported at once.
        let (mut plan, mut tools) = self.plan(config, &root)?;
        self.events()
            .add_secrets(&gates_exec::remote::all_secrets(&plan.scope));
        if plan.is_for_other_systems() {
            return Err(Error::Host(format!(
                "no selected cell can run on {}",
                plan.scope.facts().os.name()
            )));
        }

        if self.has_passed_before(&plan)? {
            self.events().info(format!(
                "{} has passed these gates before, so they do not run again",
                target.describe()
            ));
            project
                .engine
                .report_earlier_pass(&plan, project.home()?.logs(&project.root));
            return Ok(Attempt::Done(Conclusion::default()));
        }

        require_tools(
            tools
                .lacking(&plan)
                .into_iter()
                .filter(|tool| !tool.installs_itself()),
        )?;
        if let Some(problem) = missing_gpus(&plan) {
            return Err(Error::Host(problem));
        }

        if let Some(problem) = &plan.scope.facts().gpus.driver_problem {
            self.events().warn(format!(
                "going on without a GPU, since nvidia-smi says: {problem}"
            ));
        }

        let cancel = &project.engine.owner().cancel;
        let _snapshot_in_use = snapshot
            .as_deref()
            .and_then(Path::parent)
            .map(|item| InUse::share(item, cancel))
            .transpose()?;
        let lock = if snapshot.is_some() {
            Some(project.lock(&root)?)
        } else {
            self.lock_checkout(&plan)?
        };

        let Some(lock) = lock else {
            return Ok(Attempt::NeedsSnapshot);
        };

        if !lock.is_held_by_another() {
            project
                .engine
                .recover(&lock.home, RecoveryScope::BeforeRun(&root), &project.env)?;
        }

        require_secrets(&plan)?;
        let lacking = tools.lacking(&plan);
        let _installed = self.install(&plan, &lock, &lacking)?;
        if lock.waited || !lacking.is_empty() {
            (plan, tools) = self.plan(target.require_config(project)?, &root)?;
            require_tools(tools.lacking(&plan))?;
        }

        match gates_toolchain::check_host_compilers(
            &plan,
            &project.root,
            &lock.home,
            project.engine.owner(),
            true,
        ) {
            HostCompilerVerdict::Accepted => {}
            HostCompilerVerdict::InDoubt(note) => self.events().info(note),
            HostCompilerVerdict::Refused(problem) => return Err(Error::Host(problem.to_string())),
        }

        if let Some(problem) = missing_container_engine(&plan).or_else(|| missing_gpus(&plan)) {
            return Err(Error::Host(problem));
        }

        let ready = Ready {
            plan: &plan,
            lock: &lock,
            snapshot: snapshot.as_deref(),
        };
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

        let program_exit_code = report.gates.values().find_map(|gate| gate.exit_code);
        let failed = report
            .gates
            .iter()
            .filter(|(_, gate)| gate.outcome.is_failure());
        let failed = failed
            .map(|(&job, _)| plan.jobs[job].label.to_string())
            .collect();
        Ok(Attempt::Done(Conclusion {
            exit_code: report.exit_code,
            program_exit_code,
            failed,
            is_of_lint: target.is_lint(),
        }))
    }

    /// A commit does not wait for a long run. `None` if it has to go to a snapshot for that.
    fn lock_checkout(&self, plan: &Plan) -> Result<Option<CheckoutLock>, Error> {
        let Invocation {
            project, target, ..
        } = *self;
        if plan.config.is_exec {
            return Ok(Some(CheckoutLock::for_exec(
                &project.home()?,
                &project.root,
            )));
        }

        if let Some(lock) = project.try_lock()? {
            return Ok(Some(lock));
        }

        let is_for_a_commit = matches!(target.kind, TargetKind::Staged)
            || target.hook.is_some_and(HookKind::checks_the_message);
        if plan.only_checks() && (is_for_a_commit || target.is_lint() || target.hook.is_some()) {
            return Ok(Some(CheckoutLock::beside_the_holder(
                &project.home()?,
                &project.root,
                &project.root,
            )));
        }

        if is_for_a_commit {
            Ok(None)
        } else {
            project.lock(&project.root).map(Some)
        }
    }

    fn plan(&self, config: Arc<Config>, root: &Path) -> Result<(Plan, ToolProbe), Error> {
        let has_keys = config.any_gate_has_sources()
            || matches!(self.target.kind, TargetKind::Commit { .. })
            || self.concerns_a_push(&config);
        let purpose = if has_keys {
            ProbeFor::KeyedRun
        } else {
            ProbeFor::Run
        };

        self.target
            .plan(self.project, config, root, &self.request, purpose)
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

        // In the checkout, since a snapshot may not be there yet.
        let mut scope = plan
            .scope
            .with_facts(|facts| facts.root = self.project.root.clone());
        scope.environment.dir = self.project.root.clone();
        Ok(self.project.engine.install(&scope, lock, |context| {
            gates_toolchain::install(context, tools.iter().copied())
        })?)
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

    if lines.is_empty() {
        Ok(())
    } else {
        Err(Error::Host(lines.join("\n")))
    }
}
