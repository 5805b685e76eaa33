//! `xtask doctor`: what the host has and lacks, with the fix for each problem.

use std::io::Read;

use super::hook::Duties;
use gates_compiler_cache::CompilerCache;
use gates_config::{Action, Gate};
use gates_exec::remote::Remote;
use hooks::pre_commit::ConfigFile;

use gates_config::plan::Plan;
use gates_host::files;
use gates_host::git::{self, Repo};
use gates_toolchain::{HostCompilerVerdict, ProbeFor, ToolProbe};
use hooks::install::HookFile;

use crate::cli::Global;
use crate::error::{Error, missing_container_engine};
use crate::project::Project;
use crate::report::{self, Diagnosis, Health};
use crate::workflows::Workflows;

#[derive(Default)]
struct Diagnoses(Vec<Diagnosis>);

impl Diagnoses {
    fn add(&mut self, health: Health, what: &str, detail: impl Into<String>, fix: &str) {
        let diagnosis = Diagnosis {
            health,
            what: what.to_owned(),
            detail: detail.into(),
            fix: fix.to_owned(),
        };
        // Cells share most of their tools.
        if !self.0.contains(&diagnosis) {
            self.0.push(diagnosis);
        }
    }

    fn warning(&mut self, what: &str, detail: impl Into<String>, fix: &str) {
        self.add(Health::Warning, what, detail, fix);
    }

    fn error(&mut self, what: &str, detail: impl Into<String>, fix: &str) {
        self.add(Health::Error, what, detail, fix);
    }

    fn fine(&mut self, what: &str, detail: impl Into<String>) {
        self.add(Health::Fine, what, detail, "");
    }
}

pub fn run(global: &Global, project: &Project) -> Result<u8, Error> {
    let (plan, probe) = project.draft_every_gate(ProbeFor::Doctor)?;
    let mut diagnoses = Diagnoses::default();
    let gates = plan.config.gate_names().collect::<Vec<_>>().join(", ");
    diagnoses.fine(
        "config",
        format!("{}, with the gates {gates}", plan.config.source.name),
    );
    host(project, &plan, &mut diagnoses)?;
    tools(project, &plan, &probe, &mut diagnoses)?;
    caches(project, &plan, &mut diagnoses);
    hook_configs(&plan, &mut diagnoses);
    workflows(project, &plan, &mut diagnoses);
    match project.repo() {
        Ok(Some(repo)) => repository(project, repo, &plan, &mut diagnoses)?,
        Ok(None) => diagnoses.fine("git", "no repository"),
        Err(Error::Host(problem)) => diagnoses.error("git", problem, "do as git says"),
        Err(other) => return Err(other),
    }

    let secrets = std::sync::Arc::new(gates_exec::remote::all_secrets(&plan.scope));
    for diagnosis in &mut diagnoses.0 {
        diagnosis.detail = secrets.mask_text(&diagnosis.detail);
    }

    report::diagnoses(global, &diagnoses.0)?;
    Ok(
        if diagnoses
            .0
            .iter()
            .any(|diagnosis| diagnosis.health == Health::Error)
        {
            3
        } else {
            0
        },
    )
}

fn host(project: &Project, plan: &Plan, diagnoses: &mut Diagnoses) -> Result<(), Error> {
    let home = project.home()?;
    match files::create_dir_all(home.path())
        .and_then(|()| files::AtomicFile::create(&home.path().join("probe")))
    {
        Ok(_) => diagnoses.fine("state", files::slashed(home.path())),
        Err(error) => diagnoses.error(
            "state",
            error.to_string(),
            "point GATES_HOME at a folder that you can write to",
        ),
    }

    if gates_engine::has_abandoned_journals(&home) {
        diagnoses.warning(
            "cleanup",
            "a run has died and left cleanup pending",
            "run `xtask cleanup --all`",
        );
    }

    let memory = gates_host::free_memory()
        .map(|bytes| format!(" and {} GiB of free memory", bytes >> 30))
        .unwrap_or_default();
    let jobs = if plan.config.jobs.is_some() {
        plan.scope.facts().jobs
    } else {
        gates_toolchain::jobs(&plan.config)
    };

    diagnoses.fine(
        "jobs",
        format!("{jobs}, with {} cores{memory}", gates_host::cores()),
    );
    for job in &plan.jobs {
        for name in plan.missing_secrets(job) {
            diagnoses.warning(
                "secret",
                format!("{name} is not set, and {} needs it", job.label),
                "set that variable",
            );
        }
    }
    Ok(())
}

fn tools(
    project: &Project,
    plan: &Plan,
    probe: &ToolProbe,
    diagnoses: &mut Diagnoses,
) -> Result<(), Error> {
    let facts = plan.scope.facts();
    for (name, tool) in facts
        .tools_of_cells
        .values()
        .chain([&facts.found_tools])
        .flat_map(|found_tools| &found_tools.tools)
    {
        let version = tool.version.as_deref().unwrap_or("of no known version");
        diagnoses.fine(
            name,
            format!("{version} at {}", files::slashed(&tool.program)),
        );
    }

    for missing in probe
        .missing
        .iter()
        .filter(|missing| plan.config.tools.get(&missing.name).is_some())
    {
        let health = if missing.installs_itself() {
            Health::Warning
        } else {
            Health::Error
        };
        diagnoses.add(
            health,
            &missing.name,
            &missing.problem.cause,
            &missing.problem.fix,
        );
    }

    match gates_toolchain::check_host_compilers(
        plan,
        &project.root,
        &project.home()?,
        project.engine.owner(),
        false,
    ) {
        HostCompilerVerdict::Accepted => {}
        HostCompilerVerdict::InDoubt(note) => diagnoses.warning("host compiler", note, ""),
        HostCompilerVerdict::Refused(problem) => {
            diagnoses.error("host compiler", problem.cause, &problem.fix)
        }
    }

    if let Some(problem) = missing_container_engine(plan) {
        diagnoses.error("container", problem, "install Docker or Podman");
    }

    let gpus =
        gates_toolchain::describe_gpus(plan.scope.env(), &facts.root, project.engine.owner());
    for gpu in &gpus {
        diagnoses.fine("gpu", gpu);
    }

    if let Some(problem) = &facts.gpus.driver_problem {
        diagnoses.warning(
            "gpu",
            format!("nvidia-smi says: {problem}"),
            "repair the driver; after an update, restart the host",
        );
    } else if gpus.is_empty()
        && (plan.config.tools.get("cuda").is_some() || plan.config.concerns_gpus())
    {
        diagnoses.fine("gpu", "none; compiling needs none");
    }
    Ok(())
}

fn hook_configs(plan: &Plan, diagnoses: &mut Diagnoses) {
    if plan
        .scope
        .root()
        .join(hooks::pre_commit::CONFIG_FILE)
        .exists()
        && !plan.running_gates().any(Gate::runs_pre_commit)
    {
        diagnoses.warning(
            "pre-commit",
            "no gate runs its hooks",
            "add the step { pre-commit = true } to a gate",
        );
    }
    for gate in plan.running_gates() {
        for step in gate.all_steps() {
            let Action::PreCommit(keys) = &step.action else {
                continue;
            };

            let scope = plan
                .scope
                .inside(gate)
                .and_then(|scope| scope.enter(step.settings()));
            if let Some(Err(problem)) = scope
                .ok()
                .and_then(|scope| ConfigFile::of_step(&scope, keys))
            {
                diagnoses.error("pre-commit", problem, "correct that file");
            }
        }
    }
}

fn caches(project: &Project, plan: &Plan, diagnoses: &mut Diagnoses) {
    match plan
        .scope
        .with_env()
        .and_then(|scope| CompilerCache::choose(&scope))
    {
        Ok(Some((name, Some(program)))) => diagnoses.fine(
            "compiler cache",
            format!("{name} at {}", files::slashed(&program)),
        ),
        Ok(Some((name, None))) => diagnoses.warning(
            "compiler cache",
            format!("{name} is not there"),
            "install it, or add it to [tools]",
        ),
        Ok(None) => diagnoses.fine("compiler cache", "none"),
        Err(problem) => diagnoses.error(
            "compiler cache",
            plan.config.source.describe(&problem.problem),
            "correct [cache]",
        ),
    }
    match Remote::connect(
        &plan.scope.in_cell(plan.config.cells.first()),
        &project.engine.owner().cancel,
    ) {
        Ok(None) => {}
        Ok(Some(store)) => diagnoses.fine(
            "remote cache",
            format!(
                "{}/{}, {}",
                store.bucket.endpoint(),
                store.bucket.name,
                if store.writable {
                    "read and written"
                } else {
                    "only read"
                }
            ),
        ),
        Err(problem) => diagnoses.warning(
            "remote cache",
            problem.to_string(),
            "check [cache.remote] and its keys; until then the local cache serves",
        ),
    }
}

fn workflows(project: &Project, plan: &Plan, diagnoses: &mut Diagnoses) {
    let workflows = Workflows::find(project, plan.config.clone());
    if !workflows.are_in_use() {
        return;
    }

    let names = gates_ci::workflow_names(&plan.config);
    let Ok(all) = names
        .into_iter()
        .map(|name| workflows.generate(name))
        .collect::<Result<Vec<_>, _>>()
    else {
        return diagnoses.warning(
            "workflow",
            "one cannot be generated",
            "run `xtask ci github --check` to see why",
        );
    };

    for file in &all {
        if file.is_current() {
            diagnoses.fine("workflow", format!("{} is up to date", file.name));
        } else {
            let state = if file.found.is_some() {
                "out of date"
            } else {
                "missing"
            };
            diagnoses.warning(
                "workflow",
                format!("{} is {state}", file.name),
                "run `xtask ci github --write`",
            );
        }
    }

    for name in workflows.left_over(&all) {
        diagnoses.warning(
            "workflow",
            format!("{name} is no longer in the config"),
            "remove it",
        );
    }
}

fn first_of(entries: &[&git::Entry], state: &str) -> Option<String> {
    let (first, rest) = entries.split_first()?;
    let more = if rest.is_empty() {
        String::new()
    } else {
        format!(", as are {} more", rest.len())
    };

    Some(format!("{} is {state}{more}", first.path))
}

fn repository(
    project: &Project,
    repo: &Repo,
    plan: &Plan,
    diagnoses: &mut Diagnoses,
) -> Result<(), Error> {
    let index = repo.index()?;
    let checkout = plan.config.checkout;
    let path = |entry: &git::Entry| entry.path.under(&repo.top);
    let is_pointer = |entry: &&git::Entry| {
        let mut start = [0; 32];
        path(entry)
            .metadata()
            .is_ok_and(|meta| meta.is_file() && meta.len() < 1024)
            && std::fs::File::open(path(entry))
                .and_then(|mut file| file.read_exact(&mut start))
                .is_ok()
            && start.starts_with(b"version https://git-lfs.")
    };

    let empty: Vec<_> = index
        .iter()
        .filter(|entry| {
            entry.mode == git::SUBMODULE && !entry.unwatched && !path(entry).join(".git").exists()
        })
        .collect();
    let pointers: Vec<_> = index.iter().filter(is_pointer).collect();
    if checkout.submodules != Some(false)
        && let Some(detail) = first_of(&empty, "not checked out")
    {
        diagnoses.error(
            "submodules",
            detail,
            "run `git submodule update --init --recursive`",
        );
    }

    if checkout.lfs != Some(false)
        && let Some(detail) = first_of(&pointers, "only a pointer")
    {
        diagnoses.error("lfs", detail, "install git-lfs, and run `git lfs pull`");
    }

    for hook in HookFile::all(repo)? {
        let kind = hook.kind;
        if Duties::of(
            project,
            &crate::target::Target::working_tree(),
            Some(&plan.config),
            kind,
        )?
        .is_empty()
        {
            continue;
        }

        match hook.binary_for(&files::shown(&project.root, &repo.top)) {
            Some(binary) if binary.exists() => {
                diagnoses.fine("git hook", format!("{} is installed", kind.name()))
            }
            Some(binary) => diagnoses.warning(
                "git hook",
                format!(
                    "{} calls {}, which is gone",
                    kind.name(),
                    files::slashed(&binary)
                ),
                "run `xtask hook install`",
            ),
            None => diagnoses.warning(
                "git hook",
                format!("{} is not installed", kind.name()),
                "run `xtask hook install`",
            ),
        }
    }
    Ok(())
}
