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
    let request = Request {
        all_cells: true,
        ..Request::default()
    };
    let (plan, _) = project.draft(config.clone(), facts, &request, ProbeFor::Run)?;
    let config_files = config_files(&plan)?;

    if args.update {
        let lock = project.lock_beside_the_holder()?;
        project.engine.install(&plan.scope, &lock, |context| {
            config_files
                .iter()
                .try_for_each(|file| pre_commit::update(context, &file.path))
        })?;
        return Ok(exit_code::PASSED);
    }

    check_hook_names(&config_files, &args.hooks)?;
    let files = named_files(global, project, args)?;

    let invocation = Invocation::new(project, &target, request);
    let conclusion = invocation.run(config, |hook_input| {
        hook_input.named_hooks = args.hooks.clone();
        hook_input.stage = args.stage;
        if let Some(files) = &files {
            hook_input.files = files.clone();
        }
    })?;
    Ok(conclusion.exit_code)
}

/// The files that the plan's steps name, or else the project's usual one. There is at least one.
fn config_files(plan: &Plan) -> Result<Vec<ConfigFile>, Error> {
    let mut config_files = Vec::new();
    for job in &plan.jobs {
        for step in &plan.gate(job).steps {
            if let Action::PreCommit(keys) = &step.action
                && let Some(scope) = plan.scope_of_step(job, step)
                && let Some(file) = ConfigFile::for_step(&scope, keys)
            {
                config_files.push(file.map_err(Error::usage)?);
            }
        }
    }

    if config_files.is_empty() {
        let file = ConfigFile::for_project(plan.scope.root()).ok_or(LintError::NoConfigFile)?;
        config_files.push(file.map_err(Error::usage)?);
    }
    Ok(config_files)
}

/// Each name must be that of a hook in one of the files.
fn check_hook_names(config_files: &[ConfigFile], names: &[String]) -> Result<(), Error> {
    for name in names {
        let name = std::slice::from_ref(name);
        let has_it = |file: &ConfigFile| file.check_hook_names(name).is_ok();

        // The error suggests a name from the first file.
        if !config_files.iter().any(has_it) {
            config_files[0]
                .check_hook_names(name)
                .map_err(Error::usage)?;
        }
    }
    Ok(())
}

/// The files that `--files` and `--stage` ask for. `None` leaves the choice to the target.
fn named_files(
    global: &Global,
    project: &Project,
    args: &LintArgs,
) -> Result<Option<Files>, Error> {
    let top = project.top()?;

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
            top: top.to_owned(),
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
