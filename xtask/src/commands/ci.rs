//! `xtask ci`: the workflows of a config, printed, written or checked.

use std::path::PathBuf;

use gates_ci::{CachedFolders, DEFAULT_WORKFLOW};
use gates_config::{Config, syntax};
use gates_host::files::{self, At};
use gates_host::{git, hash};

use crate::cli::{CiCommand, GithubArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::workflows::{WorkflowFile, Workflows};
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
}

impl From<UsageError> for Error {
    fn from(error: UsageError) -> Error {
        Error::usage(error)
    }
}

pub fn run(global: &Global, project: &Project, command: &CiCommand) -> Result<u8, Error> {
    match command {
        CiCommand::Github(args) => github(global, project, args),
        CiCommand::State => state(project),
    }
}

fn github(global: &Global, project: &Project, args: &GithubArgs) -> Result<u8, Error> {
    let config = project.config()?;
    let workflows = Workflows::find(project, config.clone());

    if let (Some(name), Some(digest)) = (&args.name, &args.check_jobs) {
        let file = workflows.generate(name)?;
        return Ok(check_jobs(global, &file, digest));
    }

    let mut wanted = Vec::new();
    for name in chosen_workflows(&config, args)? {
        let file = workflows.generate(name)?;
        for warning in &file.generated.warnings {
            report::warning(global, &format!("{name}: {warning}"));
        }
        wanted.push(file);
    }

    let mut is_current = true;
    if args.write {
        write(global, &wanted)?;
    } else if args.check {
        for file in &wanted {
            is_current &= check(global, file);
        }
    } else {
        return Ok(report::text(global, &wanted[0].generated.text));
    }

    if args.name.is_none() {
        for name in workflows.left_over(&wanted) {
            let warning =
                format!("{name} was generated from this config, which no longer has it; remove it");
            report::warning(global, &warning);
            is_current = false;
        }
    }

    Ok(if args.write || is_current { 0 } else { 1 })
}

fn chosen_workflows<'a>(
    config: &'a Config,
    args: &'a GithubArgs,
) -> Result<Vec<&'a str>, UsageError> {
    let names = gates_ci::workflow_names(config);

    match args.name.as_deref() {
        Some(name) if names.contains(&name) => Ok(vec![name]),
        Some(name) => Err(UsageError::UnknownWorkflow {
            name: name.to_owned(),
            suggestion: syntax::suggest(name, names),
        }),
        None if args.write || args.check || names.len() == 1 => Ok(names),
        None if names.contains(&DEFAULT_WORKFLOW) => Ok(vec![DEFAULT_WORKFLOW]),
        None => Err(UsageError::SeveralWorkflows {
            names: names.into_iter().map(str::to_owned).collect(),
        }),
    }
}

fn write(global: &Global, wanted: &[WorkflowFile]) -> Result<(), Error> {
    if let Some(foreign) = wanted.iter().find(|file| file.is_foreign) {
        let file = foreign.name.clone();
        return Err(UsageError::ForeignFile { file }.into());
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
fn check(global: &Global, file: &WorkflowFile) -> bool {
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
        &format!("{name} is {state}; run `xtask ci github --write`"),
    );
    false
}

/// `digest` is that of the workflow that is running.
fn check_jobs(global: &Global, file: &WorkflowFile, digest: &str) -> u8 {
    if file.generated.jobs_digest == digest {
        report::lines(global, &["the workflow has the config's jobs".to_owned()]);
        return exit_code::PASSED;
    }

    let warning = "the running workflow is out of date: the config that it has checked out asks for \
                   other jobs or cells; run `xtask ci github --write` where the workflow lies";
    report::warning(global, warning);
    exit_code::FAILED
}

/// Tells a workflow's later steps which folders to cache, and under which key.
fn state(project: &Project) -> Result<u8, Error> {
    let config = project.config()?;
    let folders = CachedFolders::of(&config, &project.home()?);

    report::github_output("tools-key", &[tools_key(project, &config)?])?;
    report::github_output("tools", &slashed(&folders.tools))?;
    report::github_output("builds", &slashed(&folders.builds))?;
    Ok(0)
}

/// A hash of all that decides which tools and hook environments a job installs.
fn tools_key(project: &Project, config: &Config) -> Result<String, Error> {
    let hooks_file = project.root.join(hooks::pre_commit::CONFIG_FILE);
    let hooks = files::if_present(std::fs::read(&hooks_file).at("read", &hooks_file))?;

    // A hook environment holds the path of the Python in the runner's image, so the image counts.
    // An absent file or variable is hashed as empty text.
    Ok(hash::of_texts([
        env!("CARGO_PKG_VERSION"),
        &String::from_iter(config.files.texts()),
        &String::from_utf8_lossy(&hooks.unwrap_or_default()),
        project.env.text("ImageOS").unwrap_or_default(),
        project.env.text("ImageVersion").unwrap_or_default(),
    ]))
}

fn slashed(folders: &[PathBuf]) -> Vec<String> {
    folders
        .iter()
        .map(|folder| files::slashed(folder))
        .collect()
}
