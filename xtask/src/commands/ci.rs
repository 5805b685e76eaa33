//! `xtask ci`: the workflows of a config, printed, written or checked.

use gates_ci::State;
use gates_config::syntax;
use gates_host::{files, git, hash};

use crate::cli::{CiCommand, GithubArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::workflows::{WorkflowFile, Workflows};

pub fn run(global: &Global, project: &Project, command: &CiCommand) -> Result<u8, Error> {
    match command {
        CiCommand::Github(args) => github(global, project, args),
        CiCommand::State => state(project),
    }
}

fn github(global: &Global, project: &Project, args: &GithubArgs) -> Result<u8, Error> {
    let config = project.config()?;
    let workflows = Workflows::find(project, config.clone());
    let mut wanted = Vec::new();
    for name in chosen(gates_ci::workflow_names(&config), args)? {
        let file = workflows.generate(name)?;
        for warning in &file.warnings {
            report::warning(global, &format!("{name}: {warning}"));
        }
        wanted.push(file);
    }

    if !args.write && !args.check {
        return Ok(report::text(global, &wanted[0].text));
    }

    let mut is_current = if args.write {
        write(global, &wanted)?
    } else {
        check(global, &wanted)
    };

    if args.name.is_none() {
        for name in workflows.left_over(&wanted) {
            report::warning(
                global,
                &format!(
                    "{name} was generated from this config, which no longer has it; remove it"
                ),
            );
            is_current &= args.write;
        }
    }

    Ok(u8::from(!is_current))
}

fn chosen<'a>(names: Vec<&'a str>, args: &'a GithubArgs) -> Result<Vec<&'a str>, Error> {
    match args.name.as_deref() {
        Some(name) if names.contains(&name) => Ok(vec![name]),
        Some(name) => Err(Error::Usage(format!(
            "unknown workflow `{name}`; {}",
            syntax::suggest(name, names)
        ))),
        None if args.write || args.check || names.len() == 1 => Ok(names),
        None if names.contains(&gates_ci::DEFAULT_WORKFLOW) => Ok(vec![gates_ci::DEFAULT_WORKFLOW]),
        None => Err(Error::Usage(format!(
            "name one of the workflows {}, or give --write",
            names.join(", ")
        ))),
    }
}

fn write(global: &Global, wanted: &[WorkflowFile]) -> Result<bool, Error> {
    if let Some(file) = wanted.iter().find(|file| file.is_somebody_elses) {
        let fix = "move it away, or give the workflow another name in [ci.workflow]";
        return Err(Error::Usage(format!(
            "{} was not generated from this config; {fix}",
            file.name
        )));
    }

    for file in wanted {
        if file.is_current() {
            report::lines(global, &[format!("{} is up to date", file.name)]);
        } else {
            files::write_atomic(&file.path, file.text.as_bytes())?;
            report::lines(global, &[format!("wrote {}", file.name)]);
        }
    }

    if wanted.iter().any(|file| file.needs_xtask_on_path) {
        report::lines(
            global,
            &[
                "the runners need xtask on PATH; to have them fetch it, set `xtask` in [ci]"
                    .to_owned(),
            ],
        );
    }
    Ok(true)
}

fn check(global: &Global, wanted: &[WorkflowFile]) -> bool {
    for file in wanted {
        match &file.found {
            _ if file.is_current() => {
                report::lines(global, &[format!("{} is up to date", file.name)])
            }
            Some(found) => {
                report::text(
                    global,
                    &git::patch(&file.name, found.as_bytes(), file.text.as_bytes()),
                );
                report::warning(
                    global,
                    &format!(
                        "{} is out of date; run `xtask ci github --write`",
                        file.name
                    ),
                );
            }
            None => report::warning(
                global,
                &format!("{} is missing; run `xtask ci github --write`", file.name),
            ),
        }
    }
    wanted.iter().all(WorkflowFile::is_current)
}

fn state(project: &Project) -> Result<u8, Error> {
    let config = project.config()?;
    let State { tools, builds } = State::of(&config, &project.home()?);
    let hooks =
        std::fs::read(project.root.join(hooks::pre_commit::CONFIG_FILE)).unwrap_or_default();

    // An environment holds the path of the image's Python.
    let image = ["ImageOS", "ImageVersion"].map(|name| project.env.text(name).unwrap_or_default());
    let own = [
        env!("CARGO_PKG_VERSION"),
        &config.source.text,
        &String::from_utf8_lossy(&hooks),
    ];
    report::github_output("tools-key", &[hash::of_texts(own.iter().chain(&image))])?;
    for (name, folders) in [("tools", tools), ("builds", builds)] {
        report::github_output(
            name,
            &Vec::from_iter(folders.iter().map(|folder| files::slashed(folder))),
        )?;
    }
    Ok(0)
}
