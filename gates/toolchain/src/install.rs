//! Installing tools under `GATES_HOME`, which needs no admin rights.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use gates_exec::executor::Executor;
use gates_exec::shell;
use gates_exec::step::{Context, Failure};
use gates_host::Os;
use gates_host::files::{self, At};
use gates_host::process::Command;
use gates_host::store::InstallDir;
use tracing::debug;

use crate::download::download;
use crate::missing::MissingTool;
use crate::source::{OWN_PROGRAMS, Origin, ToolSource};
use crate::{conda, python};

/// The programs that every Python environment has, without their versions and endings.
const STOCK_PYTHON_PROGRAMS: [&str; 6] = [
    "python",
    "pythonw",
    "pip",
    "activate",
    "deactivate",
    "pydoc",
];

#[derive(Debug, thiserror::Error)]
#[error("{package} has no program {program}")]
struct NoSuchProgram {
    package: String,
    program: String,
}

impl From<NoSuchProgram> for Failure {
    fn from(error: NoSuchProgram) -> Failure {
        Failure::error(error)
    }
}

/// Installs the tools that have a source. Keep the result until the tools have been probed again,
/// or a prune may remove them in between.
pub fn install<'a>(
    context: &Context,
    tools: impl IntoIterator<Item = &'a MissingTool>,
) -> Result<Vec<InstallDir>, Failure> {
    let mut installed = Vec::new();
    for tool in tools {
        if let Some(source) = &tool.source {
            installed.push(install_source(context, source, &tool.program)?);
        }
    }
    Ok(installed)
}

/// Installs a program that xtask itself needs, as it would a tool with `pypi`. Keep the folder
/// while the command runs.
pub fn install_from_pypi(
    context: &Context,
    program: &str,
    package: &str,
) -> Result<(InstallDir, Command), Failure> {
    let origin = Origin::Pypi(vec![package.to_owned()]);
    let source = ToolSource::new(origin, program, context.home);
    let installed = install_source(context, &source, program)?;

    let found = source.find(program).ok_or_else(|| NoSuchProgram {
        package: package.to_owned(),
        program: program.to_owned(),
    })?;

    let command = Command::new(found.program, context.scope.dir(), &context.env);
    Ok((installed, command))
}

/// Runs the `install` command of a tool that has no source. Only `xtask setup` does this.
pub fn run_install_command(context: &Context, tool: &MissingTool) -> Result<(), Failure> {
    if tool.source.is_some() {
        return Ok(());
    }

    let entry = context.scope.config.tools.get(&tool.name);
    let Some(command) = entry.and_then(|entry| entry.install.as_ref()?.on(Os::HERE)) else {
        debug!("{} has no `install` command for this system", tool.name);
        return Ok(());
    };

    let scope = context.scope.in_cell(tool.cell.as_ref());
    let in_cell = Context {
        scope: &scope,
        env: context.env.clone(),
        ..*context
    };
    shell::run(&in_cell, &Executor::Host, command)?;
    Ok(())
}

fn install_source(
    context: &Context,
    source: &ToolSource,
    program: &str,
) -> Result<InstallDir, Failure> {
    debug!("{program} is installed in {}", source.folder.display());
    context.install_once(
        &source.folder,
        &|folder| source.is_usable(folder),
        |folder| match &source.origin {
            Origin::Url { url, sha256 } => download(context, url, sha256, folder, program),
            Origin::Conda(packages) => from_conda(context, packages, folder),
            Origin::Pypi(packages) => from_pypi(context, packages, folder),
        },
    )
}

fn from_pypi(context: &Context, packages: &[String], folder: &Path) -> Result<(), Failure> {
    python::build(context, folder, None, packages, context.root())?;

    let mut programs = Vec::new();
    for entry in files::list(&python::programs_in(folder))? {
        if !comes_with_python(&entry.file_name()) {
            programs.push(entry.path());
        }
    }
    Ok(expose(folder, &programs)?)
}

fn comes_with_python(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let mut parts = name.split(|c: char| c == '.' || c == '_' || c.is_ascii_digit());
    parts
        .next()
        .is_some_and(|stem| STOCK_PYTHON_PROGRAMS.contains(&stem))
}

fn from_conda(context: &Context, packages: &[String], folder: &Path) -> Result<(), Failure> {
    conda::create(context, packages, folder)?;

    let programs = conda::programs_of(folder, packages)?;
    Ok(expose(folder, &programs)?)
}

/// Puts the programs into the environment's [`OWN_PROGRAMS`], which is the folder for PATH.
fn expose(environment: &Path, programs: &[PathBuf]) -> io::Result<()> {
    let folder = environment.join(OWN_PROGRAMS);
    files::create_dir_all(&folder)?;

    for program in programs.iter().filter(|program| program.is_file()) {
        let Some(name) = program.file_name() else {
            continue;
        };
        let exposed = folder.join(name);

        // Windows may refuse a link, and pip's launchers work from anywhere.
        match Os::HERE {
            Os::Windows => {
                std::fs::copy(program, &exposed).at("write", &exposed)?;
            }
            Os::Linux => files::symlink(program, &exposed).at("write", &exposed)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pythons_own_programs_are_left_out() {
        let own = "python python3.12 python3.13t pythonw.exe python_d.exe pip3.12.exe Activate.ps1 activate_this.py pydoc.bat";
        assert!(own.split(' ').all(|name| comes_with_python(name.as_ref())));

        let others = "pydocstyle pipx.exe pip-audit python-lsp-server";
        assert!(
            !others
                .split(' ')
                .any(|name| comes_with_python(name.as_ref()))
        );
    }
}
