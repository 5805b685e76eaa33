//! Installing tools under `GATES_HOME`, which needs no admin rights.

use std::io;
use std::path::{Path, PathBuf};

use super::download::download;
use super::missing::MissingTool;
use super::source::{OWN_PROGRAMS, Origin, ToolSource};
use super::{conda, python};
use gates_exec::shell;
use gates_exec::step::{Context, Failure};
use gates_host::Os;
use gates_host::files::{self, At};
use gates_host::process::Command;
use gates_host::store::InstallDir;

/// Installs the tools that have a source. Keep the result until they have been probed again, or a prune may
/// remove them in between.
pub fn install<'a>(
    context: &Context,
    tools: impl IntoIterator<Item = &'a MissingTool>,
) -> Result<Vec<InstallDir>, Failure> {
    let mut installed = Vec::new();
    for tool in tools {
        if let Some(source) = &tool.source {
            installed.push(install_one(context, source, &tool.program)?);
        }
    }
    Ok(installed)
}

/// A program that xtask itself needs, installed as a tool with `pypi` would be.
pub fn install_from_pypi(
    context: &Context,
    program: &str,
    package: &str,
) -> Result<(InstallDir, Command), Failure> {
    let source = ToolSource::new(
        Origin::Pypi(vec![package.to_owned()]),
        program,
        context.home,
    );
    let installed = install_one(context, &source, program)?;
    let found = source
        .find(program)
        .ok_or_else(|| Failure::Error(format!("{package} has no program {program}")))?;
    Ok((
        installed,
        Command::new(found.program, context.scope.dir(), &context.env),
    ))
}

fn install_one(
    context: &Context,
    source: &ToolSource,
    program: &str,
) -> Result<InstallDir, Failure> {
    let build = |folder: &Path| match &source.origin {
        Origin::Url { url, sha256 } => download(context, url, sha256, folder, program),
        Origin::Conda(packages) => from_conda(context, packages, folder),
        Origin::Pypi(packages) => from_pypi(context, packages, folder),
    };
    context.install_once(&source.folder, &|folder| source.is_usable(folder), build)
}

/// Runs the `install` command of a tool that has no source. Only `xtask setup` does this.
pub fn run_install_command(context: &Context, tool: &MissingTool) -> Result<(), Failure> {
    let command = context
        .scope
        .config
        .tools
        .get(&tool.name)
        .and_then(|tool| tool.install.as_ref()?.on(Os::HERE));
    if let (Some(command), None) = (command, &tool.source) {
        let scope = context.scope.in_cell(tool.cell.as_ref());
        shell::run(
            &Context {
                scope: &scope,
                env: context.env.clone(),
                ..*context
            },
            command,
        )?;
    }
    Ok(())
}

fn from_pypi(context: &Context, packages: &[String], folder: &Path) -> Result<(), Failure> {
    python::build(context, folder, None, packages, context.root())?;
    let mut programs = Vec::new();
    for entry in files::list(&python::programs_in(folder))? {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let comes_with_python = ["python", "pip", "activate", "deactivate", "pydoc"]
            .iter()
            .any(|stock| name.starts_with(stock));
        if !comes_with_python {
            programs.push(entry.path());
        }
    }

    Ok(expose(folder, &programs)?)
}

fn from_conda(context: &Context, packages: &[String], folder: &Path) -> Result<(), Failure> {
    conda::create(context, packages, folder)?;
    Ok(expose(folder, &conda::programs_of(folder, packages)?)?)
}

fn expose(folder: &Path, programs: &[PathBuf]) -> io::Result<()> {
    files::create_dir_all(&folder.join(OWN_PROGRAMS))?;
    for program in programs.iter().filter(|program| program.is_file()) {
        let name = folder
            .join(OWN_PROGRAMS)
            .join(program.file_name().unwrap_or_default());
        // Windows may refuse a link, and pip's launchers work from anywhere.
        if Os::HERE == Os::Windows {
            std::fs::copy(program, &name).at("write", &name)?;
        } else {
            files::symlink(program, &name).at("write", &name)?;
        }
    }
    Ok(())
}
