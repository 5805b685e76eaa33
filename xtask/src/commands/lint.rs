//! `xtask lint`: the hooks of `.pre-commit-config.yaml`, without the gates around them.

use std::path::{Path, PathBuf};

use gates_config::Action;
use gates_config::plan::{Plan, Request};
use gates_engine::{CheckoutLock, Options};
use gates_host::files;
use gates_toolchain::ProbeFor;
use hooks::pre_commit::{self, ConfigFile};
use hooks::{Checked, Files, Stage};

use crate::cli::{Global, LintArgs, SelectArgs};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::{Target, Task};

pub fn run(global: &Global, project: Project, args: &LintArgs) -> Result<u8, Error> {
    let project = &project.or_repository();
    report::with_events(global, None, project.engine, || {
        let selection = SelectArgs {
            staged: args.staged,
            since: args.since.clone(),
            ..SelectArgs::default()
        };
        let target = Target {
            task: Task::Lint,
            ..Target::from_flags(project, &selection)?
        };
        let config = target.require_config(project)?;
        let (plan, _) = project.draft(
            config.clone(),
            project.facts(&config)?,
            &Request::default(),
            ProbeFor::Run,
        )?;
        let file = config_file(&plan)?;
        if args.update {
            let lock =
                CheckoutLock::beside_the_holder(&project.home()?, &project.root, &project.root);
            project.engine.install(&plan.scope, &lock, |context| {
                pre_commit::update(context, &file.path)
            })?;
            return Ok(0);
        }

        file.require_hooks(&args.hooks).map_err(Error::Usage)?;
        let files = files_of(global, project, args)?;
        let adjust = |checked: &mut Checked| {
            checked.named_hooks = args.hooks.clone();
            checked.stage = args.stage;
            if let Some(files) = &files {
                checked.files = files.clone();
            }
        };

        let invocation = Invocation {
            project,
            target: &target,
            request: Request::default(),
            options: Options::default(),
        };
        Ok(invocation.run(config, adjust)?.exit_code)
    })
}

/// Of the plan's one step.
fn config_file(plan: &Plan) -> Result<ConfigFile, Error> {
    let of_step = || {
        let job = plan.jobs.first()?;
        let step = plan.gate(job).steps.first()?;
        let Action::PreCommit(keys) = &step.action else {
            return None;
        };

        ConfigFile::of_step(&plan.scope_of_step(job, step)?, keys)
    };

    let found = of_step().or_else(|| ConfigFile::of_project(plan.scope.root()));
    found
        .unwrap_or_else(|| Err(format!("there is no {}", pre_commit::CONFIG_FILE)))
        .map_err(Error::Usage)
}

/// `None` leaves the choice to the target.
fn files_of(global: &Global, project: &Project, args: &LintArgs) -> Result<Option<Files>, Error> {
    let start = global.start_dir();
    let top = project.repo()?.map_or(&project.root, |repo| &repo.top);
    let paths: Vec<PathBuf> = args
        .files
        .iter()
        .map(|name| locate(&start.join(name)))
        .collect::<Result<_, _>>()?;
    match (args.stage, &paths[..]) {
        (Some(Stage::Hook(hook)), [message]) if hook.checks_the_message() => {
            Ok(Some(Files::Message(message.clone())))
        }
        (Some(Stage::Hook(hook)), _) if hook.checks_the_message() => Err(Error::Usage(format!(
            "the stage {} checks a message; name its file with --files",
            hook.name()
        ))),
        (Some(Stage::Hook(hook)), []) if hook.has_no_files() => Ok(Some(Files::Named(Vec::new()))),
        (_, []) => Ok(None),
        _ => match paths.iter().find(|path| !path.starts_with(top)) {
            Some(path) => Err(Error::Usage(format!(
                "{} is not in {}",
                files::slashed(path),
                files::slashed(top)
            ))),
            None => Ok(Some(Files::Named(paths))),
        },
    }
}

/// A link is checked as the link.
fn locate(path: &Path) -> Result<PathBuf, Error> {
    let found = if path.is_symlink() {
        files::locate(path)
    } else {
        files::canonical(path)
    };
    found.map_err(|error| Error::Usage(format!("--files: {error}")))
}
