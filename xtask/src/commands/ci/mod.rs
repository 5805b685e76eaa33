//! `xtask ci`: the workflows of a config, printed, written or checked.

mod state;

use gates_ci::DEFAULT_WORKFLOW;
use gates_config::{Config, syntax};
use gates_host::{files, git};

use crate::cli::{CiCommand, FileArgs, GithubArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::workflows::{Provider, WorkflowFile, Workflows};
use crate::{exit_code, report};

#[derive(Debug, thiserror::Error)]
enum UsageError {
    #[error("unknown workflow `{name}`; {suggestion}")]
    UnknownWorkflow { name: String, suggestion: String },
    #[error("name one of the workflows {}, or give --write", .names.join(", "))]
    SeveralWorkflows { names: Vec<String> },
    #[error(
        "{file} was not generated from this config; move it away, or give the workflow another \
         name in [ci.workflow]"
    )]
    ForeignFile { file: String },
    #[error(
        "{file} was not generated from this config; move it away, or name another `file` in \
         [ci.gitlab] and `include` that in yours"
    )]
    ForeignPipeline { file: String },
}

impl From<UsageError> for Error {
    fn from(error: UsageError) -> Error {
        Error::usage(error)
    }
}

pub fn run(global: &Global, project: &Project, command: &CiCommand) -> Result<u8, Error> {
    match command {
        CiCommand::Github(args) => github(global, project, args),
        CiCommand::Gitlab(args) => {
            let workflows = Workflows::find(project, project.config()?, Provider::Gitlab);
            all_files(global, &workflows, args)
        }
        CiCommand::State => state::run(project),
    }
}

fn github(global: &Global, project: &Project, args: &GithubArgs) -> Result<u8, Error> {
    let config = project.config()?;
    let workflows = Workflows::find(project, config.clone(), Provider::Github);

    let Some(name) = chosen_workflow(&config, args)? else {
        return all_files(global, &workflows, &args.files);
    };

    if let Some(running) = &args.check_jobs {
        let wanted = workflows.jobs_digest_for_github(name)?;
        return Ok(check_jobs(global, running, &wanted));
    }

    let file = workflows.generate_for_github(name)?;
    print_write_or_check(global, &[file], Provider::Github, &args.files)
}

/// `None` for all of them.
fn chosen_workflow<'a>(
    config: &'a Config,
    args: &'a GithubArgs,
) -> Result<Option<&'a str>, UsageError> {
    let names = gates_ci::workflow_names(config);

    match args.name.as_deref() {
        Some(name) if names.contains(&name) => Ok(Some(name)),
        Some(name) => Err(UsageError::UnknownWorkflow {
            name: name.to_owned(),
            suggestion: syntax::suggest(name, names),
        }),
        None if args.files.write || args.files.check || names.len() == 1 => Ok(None),
        None if names.contains(&DEFAULT_WORKFLOW) => Ok(Some(DEFAULT_WORKFLOW)),
        None => Err(UsageError::SeveralWorkflows {
            names: names.into_iter().map(str::to_owned).collect(),
        }),
    }
}

fn all_files(global: &Global, workflows: &Workflows, args: &FileArgs) -> Result<u8, Error> {
    let wanted = workflows.generate_all()?;
    let mut code = print_write_or_check(global, &wanted, workflows.provider, args)?;
    if !args.write && !args.check {
        return Ok(code);
    }

    for name in workflows.left_over(&wanted) {
        let warning =
            format!("{name} was generated from this config, which no longer has it; remove it");
        report::warning(global, &warning);
        if args.check {
            code = exit_code::FAILED;
        }
    }
    Ok(code)
}

fn print_write_or_check(
    global: &Global,
    wanted: &[WorkflowFile],
    provider: Provider,
    args: &FileArgs,
) -> Result<u8, Error> {
    for file in wanted {
        for warning in &file.generated.warnings {
            report::warning(global, &format!("{}: {warning}", file.name));
        }
    }

    if args.write {
        write(global, wanted, provider)?;
        return Ok(exit_code::PASSED);
    }
    if !args.check {
        return Ok(report::text(global, &wanted[0].generated.text));
    }

    let mut code = exit_code::PASSED;
    for file in wanted {
        if !check(global, file, provider) {
            code = exit_code::FAILED;
        }
    }
    Ok(code)
}

fn write(global: &Global, wanted: &[WorkflowFile], provider: Provider) -> Result<(), Error> {
    if let Some(foreign) = wanted.iter().find(|file| file.is_foreign) {
        let file = foreign.name.clone();
        return Err(Error::usage(match provider {
            Provider::Github => UsageError::ForeignFile { file },
            Provider::Gitlab => UsageError::ForeignPipeline { file },
        }));
    }

    for file in wanted {
        if file.is_current() {
            report::lines(global, &[format!("{} is up to date", file.name)]);
        } else {
            files::write_atomic(&file.path, file.generated.text.as_bytes())?;
            report::lines(global, &[format!("wrote {}", file.name)]);
        }
    }

    if wanted.iter().any(|file| file.generated.needs_xtask_on_path) {
        let note = "the runners need xtask on PATH; to have them fetch it, set `xtask` in [ci]";
        report::lines(global, &[note.to_owned()]);
    }
    Ok(())
}

/// Reports on one file, and returns whether it is up to date.
fn check(global: &Global, file: &WorkflowFile, provider: Provider) -> bool {
    let name = &file.name;
    if file.is_current() {
        report::lines(global, &[format!("{name} is up to date")]);
        return true;
    }

    let state = match &file.found {
        Some(found) => {
            let patch = git::patch(name, found.as_bytes(), file.generated.text.as_bytes());
            report::text(global, &patch);
            "out of date"
        }
        None => "missing",
    };
    report::warning(
        global,
        &format!(
            "{name} is {state}; run `xtask ci {} --write`",
            provider.command()
        ),
    );
    false
}

/// Compares the digest of the running workflow's jobs with the one that the config gives.
fn check_jobs(global: &Global, running: &str, wanted: &str) -> u8 {
    if running == wanted {
        report::lines(global, &["the workflow has the config's jobs".to_owned()]);
        return exit_code::PASSED;
    }

    let warning = "the running workflow is out of date: the config that it has checked out asks for \
                   other jobs or cells; run `xtask ci github --write` where the workflow lies";
    report::warning(global, warning);
    exit_code::FAILED
}
