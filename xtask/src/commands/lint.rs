//! `xtask lint`: the hooks of `.pre-commit-config.yaml`, without the gates around them.

use std::io;
use std::path::{Path, PathBuf};

use gates_config::Action;
use gates_config::plan::{Plan, Request};
use gates_host::files;
use gates_toolchain::ProbeFor;
use hooks::pre_commit::{self, CONFIG_FILE, ConfigFile};
use hooks::{Files, Stage};

use crate::cli::{Global, LintArgs, SelectArgs};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::target::{Mode, Target};
use crate::{exit_code, report};

#[derive(Debug, thiserror::Error)]
enum LintError {
    #[error("there is no {CONFIG_FILE}")]
    NoConfigFile,
    #[error("the stage {0} checks a message; name its file with --files")]
    NoMessageFile(&'static str),
    #[error("--files: {0}")]
    UnreadableFile(io::Error),
    #[error("{} is not in {}", files::slashed(.path), files::slashed(.top))]
    OutsideRepository { path: PathBuf, top: PathBuf },
}

impl From<LintError> for Error {
    fn from(error: LintError) -> Error {
        Error::usage(error)
    }
}

pub fn run(global: &Global, project: Project, args: &LintArgs) -> Result<u8, Error> {
    let project = &project.or_repository();
    report::with_events(global, None, project.engine, || lint(global, project, args))
}

fn lint(global: &Global, project: &Project, args: &LintArgs) -> Result<u8, Error> {
    let selection = SelectArgs {
        staged: args.staged,
        since: args.since.clone(),
        ..SelectArgs::default()
    };
    let target = Target::from_flags(project, &selection)?.with_mode(Mode::Lint);
    let config = target.require_config(project)?;

    let facts = project.facts(&config)?;
    let (plan, _) = project.draft(config.clone(), facts, &Request::default(), ProbeFor::Run)?;
    let file = config_file(&plan)?;

    if args.update {
        let lock = project.lock_beside_the_holder()?;
        project.engine.install(&plan.scope, &lock, |context| {
            pre_commit::update(context, &file.path)
        })?;
        return Ok(exit_code::PASSED);
    }

    file.check_hook_names(&args.hooks).map_err(Error::usage)?;
    let files = named_files(global, project, args)?;

    let invocation = Invocation::new(project, &target, Request::default());
    let conclusion = invocation.run(config, |hook_input| {
        hook_input.named_hooks = args.hooks.clone();
        hook_input.stage = args.stage;
        if let Some(files) = &files {
            hook_input.files = files.clone();
        }
    })?;
    Ok(conclusion.exit_code)
}

/// The file that the plan's one step names, or else the project's usual one.
fn config_file(plan: &Plan) -> Result<ConfigFile, Error> {
    if let Some(job) = plan.jobs.first()
        && let Some(step) = plan.gate(job).steps.first()
        && let Action::PreCommit(keys) = &step.action
        && let Some(scope) = plan.scope_of_step(job, step)
        && let Some(file) = ConfigFile::for_step(&scope, keys)
    {
        return file.map_err(Error::usage);
    }

    let file = ConfigFile::for_project(plan.scope.root()).ok_or(LintError::NoConfigFile)?;
    file.map_err(Error::usage)
}

/// The files that `--files` and `--stage` ask for. `None` leaves the choice to the target.
fn named_files(
    global: &Global,
    project: &Project,
    args: &LintArgs,
) -> Result<Option<Files>, Error> {
    let top = project.repo()?.map_or(&project.root, |repo| &repo.top);

    let mut paths = Vec::new();
    for name in &args.files {
        let path = locate(&global.start_dir().join(name)).map_err(LintError::UnreadableFile)?;
        paths.push(path);
    }

    if let Some(Stage::Hook(hook)) = args.stage {
        if hook.checks_the_message() {
            let [message] = &paths[..] else {
                return Err(LintError::NoMessageFile(hook.name()).into());
            };
            return Ok(Some(Files::Message(message.clone())));
        }
        if hook.has_no_files() && paths.is_empty() {
            return Ok(Some(Files::Named(Vec::new())));
        }
    }

    if paths.is_empty() {
        return Ok(None);
    }
    if let Some(path) = paths.iter().find(|path| !path.starts_with(top)) {
        return Err(LintError::OutsideRepository {
            path: path.clone(),
            top: top.clone(),
        }
        .into());
    }
    Ok(Some(Files::Named(paths)))
}

/// A link is not followed, since hooks check the link itself.
fn locate(path: &Path) -> io::Result<PathBuf> {
    if path.is_symlink() {
        files::locate(path)
    } else {
        files::canonical(path)
    }
}
