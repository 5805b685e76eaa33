//! The checks of the machine: its state folder, tools, GPUs and caches.

use std::io;

use gates_compiler_cache::Choice;
use gates_exec::remote::Remote;
use gates_host::files::{self, AtomicFile};
use gates_host::store::Home;
use gates_toolchain::{HostCompilerVerdict, ToolProbe};

use super::Doctor;
use crate::error::Error;
use crate::readiness::require_container_engine;
use crate::report::Health;

impl Doctor<'_> {
    pub(super) fn check_state_folder(&mut self) -> Result<(), Error> {
        let home = self.project.home()?;

        match try_to_write_in(&home) {
            Ok(()) => self.fine("state", files::slashed(home.path())),
            Err(error) => self.error(
                "state",
                error,
                "point GATES_HOME at a folder that you can write to",
            ),
        }

        if gates_engine::has_abandoned_journals(&home) {
            let detail = "a run has died and left cleanup pending";
            self.warning("cleanup", detail, "run `xtask cleanup --all`");
        }
        Ok(())
    }

    pub(super) fn describe_jobs(&mut self) {
        let plan = self.plan;
        let jobs = match plan.config.jobs {
            Some(_) => plan.scope.facts().jobs,
            None => gates_toolchain::jobs(&plan.config),
        };

        let mut detail = format!("{jobs}, with {} cores", gates_host::cores());
        if let Some(bytes) = gates_host::free_memory() {
            detail += &format!(" and {} GiB of free memory", bytes >> 30);
        }
        self.fine("jobs", detail);
    }

    pub(super) fn check_secrets(&mut self) {
        let plan = self.plan;
        for job in &plan.jobs {
            for name in plan.missing_secrets(job) {
                let detail = format!("{name} is not set, and {} needs it", job.label);
                self.warning("secret", detail, "set that variable");
            }
        }
    }

    pub(super) fn check_tools(&mut self, probe: &ToolProbe) -> Result<(), Error> {
        let plan = self.plan;
        let facts = plan.scope.facts();

        for found in facts.tools_of_cells.values().chain([&facts.found_tools]) {
            for (name, tool) in &found.tools {
                let version = tool.version.as_deref().unwrap_or("of no known version");
                self.fine(
                    name,
                    format!("{version} at {}", files::slashed(&tool.program)),
                );
            }
        }

        for missing in &probe.missing {
            if plan.config.tools.get(&missing.name).is_none() {
                continue;
            }
            let health = if missing.installs_itself() {
                Health::Warning
            } else {
                Health::Error
            };
            self.add(
                health,
                &missing.name,
                &missing.problem.cause,
                &missing.problem.fix,
            );
        }

        self.check_host_compilers()?;

        if let Err(problem) = require_container_engine(plan) {
            self.error("container", problem, "install Docker or Podman");
        }
        Ok(())
    }

    fn check_host_compilers(&mut self) -> Result<(), Error> {
        let project = self.project;
        let home = project.home()?;
        let owner = project.engine.owner();

        match gates_toolchain::check_host_compilers(self.plan, &project.root, &home, owner, false) {
            HostCompilerVerdict::Accepted => {}
            HostCompilerVerdict::Uncertain(note) => self.warning("host compiler", note, ""),
            HostCompilerVerdict::Refused(problem) => {
                self.error("host compiler", &problem.cause, &problem.fix)
            }
        }
        Ok(())
    }

    pub(super) fn check_gpus(&mut self) {
        let plan = self.plan;
        let facts = plan.scope.facts();
        let owner = self.project.engine.owner();

        let gpus = gates_toolchain::describe_gpus(plan.scope.env(), &facts.root, owner);
        for gpu in &gpus {
            self.fine("gpu", gpu);
        }

        let uses_cuda = plan.config.tools.get("cuda").is_some() || plan.config.concerns_gpus();
        if let Some(problem) = &facts.gpus.driver_problem {
            let fix = "repair the driver; after an update, restart the host";
            self.error("gpu", format!("nvidia-smi says: {problem}"), fix);
        } else if gpus.is_empty() && uses_cuda {
            self.fine("gpu", "none; compiling needs none");
        }
    }

    pub(super) fn check_compiler_cache(&mut self) {
        const WHAT: &str = "compiler cache";
        let plan = self.plan;
        let chosen = plan.scope.with_env().and_then(|scope| Choice::of(&scope));

        match chosen {
            Ok(Choice::Found(name, program)) => {
                self.fine(WHAT, format!("{name} at {}", files::slashed(&program)))
            }
            Ok(Choice::Missing(name)) => {
                let fix = "install it, or add it to [tools]";
                self.warning(WHAT, format!("{name} is not there"), fix);
            }
            Ok(Choice::ToInstall) => {
                self.fine(WHAT, "none yet; a run tries to install sccache, once a day")
            }
            Ok(Choice::None) => self.fine(WHAT, "none"),
            Err(error) => {
                let detail = plan.config.files.describe(&error.problem);
                self.error(WHAT, detail, "correct [cache]");
            }
        }
    }

    pub(super) fn check_remote_cache(&mut self) {
        const WHAT: &str = "remote cache";
        let scope = self.plan.scope.in_cell(self.plan.config.cells.first());

        let engine = &self.project.engine;
        let owner = engine.owner();
        match Remote::connect(&scope, engine.events(), owner, &owner.cancel) {
            Ok(None) => {}
            Ok(Some(store)) => {
                let bucket = &store.bucket;
                let access = if store.writable {
                    "read and written"
                } else {
                    "only read"
                };
                self.fine(
                    WHAT,
                    format!("{}/{}, {access}", bucket.endpoint(), bucket.name),
                );
            }
            Err(problem) => {
                let fix = "check [cache.remote] and its keys; until then the local cache serves";
                self.warning(WHAT, problem, fix);
            }
        }
    }
}

/// The file is never committed, so it leaves nothing behind.
fn try_to_write_in(home: &Home) -> io::Result<()> {
    files::create_dir_all(home.path())?;
    AtomicFile::create(&home.path().join("probe"))?;
    Ok(())
}
