//! The `script` action: text for a real shell or interpreter.

mod batch_file;
mod batch_syntax;

use std::io;
use std::path::{Path, PathBuf};

use gates_config::Templated;
use gates_exec::executor::Executor;
use gates_exec::step::{Context, Failure};
use gates_host::Os;
use gates_host::files::{self, At};
use gates_host::process::{Command, Stdio};

use self::batch_file::BatchFile;

/// Without this mark, Windows PowerShell reads a file in the ANSI code page.
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, thiserror::Error)]
#[error("`shell` is an empty list")]
struct NoShell;

/// The interpreters that need a file ending, flags or more, to fail at a failing line.
#[derive(Clone, Copy)]
enum Interpreter {
    Bash,
    Sh,
    PowerShell,
    Cmd,
    Node,
    Python,
    Other,
}

impl Interpreter {
    fn of(program: &str) -> Interpreter {
        let Some(stem) = Path::new(program)
            .file_stem()
            .and_then(|stem| stem.to_str())
        else {
            return Interpreter::Other;
        };

        match stem.to_lowercase().as_str() {
            "bash" => Interpreter::Bash,
            "sh" | "dash" | "zsh" => Interpreter::Sh,
            "pwsh" | "powershell" => Interpreter::PowerShell,
            "cmd" => Interpreter::Cmd,
            "node" => Interpreter::Node,
            name if name.starts_with("python") => Interpreter::Python,
            _ => Interpreter::Other,
        }
    }

    /// What comes before the script's path, unless `shell` gives arguments of its own.
    fn default_arguments(self, context: &Context) -> Vec<&'static str> {
        match self {
            Interpreter::Bash => vec!["--noprofile", "--norc", "-eo", "pipefail"],
            Interpreter::Sh => vec!["-e"],
            Interpreter::PowerShell => {
                let mut arguments = vec!["-NoProfile"];
                if context.stdin.is_none() {
                    arguments.push("-NonInteractive");
                }
                arguments.extend(["-ExecutionPolicy", "Bypass", "-File"]);
                arguments
            }
            Interpreter::Cmd => vec!["/D", "/C", "call"],
            Interpreter::Python => vec!["-u"],
            Interpreter::Node | Interpreter::Other => Vec::new(),
        }
    }
}

/// A script on disk, made so that a failing line fails the step as far as its language allows.
struct ScriptFile {
    /// As its interpreter needs it spelt.
    path: PathBuf,
    /// What the file was made from, if it is for cmd.
    batch_file: Option<BatchFile>,
}

pub(super) fn run(
    context: &Context,
    executor: &Executor,
    text: &str,
    shell: &Templated,
) -> Result<(), Failure> {
    let words = context.scope.texts(shell)?;
    let Some((program, own_arguments)) = words.split_first() else {
        return Err(Failure::cannot_start(NoShell));
    };

    let interpreter = Interpreter::of(program);
    let file = write_script(context, interpreter, text)?;
    let arguments = if own_arguments.is_empty() {
        interpreter.default_arguments(context)
    } else {
        own_arguments.iter().map(String::as_str).collect()
    };

    let stdio = context.stdio()?;
    let command = executor.script_command(context, program, &arguments, &file.path, &stdio)?;
    match &file.batch_file {
        Some(batch_file) if executor.uses_host_programs() => {
            run_batch_file(context, command, stdio, batch_file)
        }
        _ => context.run(&command, stdio),
    }
}

fn run_batch_file(
    context: &Context,
    mut command: Command,
    stdio: Stdio,
    batch_file: &BatchFile,
) -> Result<(), Failure> {
    let progress_file = context.temp_file(".txt", b"")?;
    command.env.set(batch_file::PROGRESS, &progress_file);
    for (name, value) in &batch_file.variables {
        command.env.set(name, value);
    }

    context.run(&command, stdio)?;

    let progress = std::fs::read_to_string(&progress_file).at("read", &progress_file)?;
    batch_file.check_ending(&progress).map_err(Failure::error)
}

fn write_script(context: &Context, interpreter: Interpreter, text: &str) -> io::Result<ScriptFile> {
    let mut batch_file = None;
    let path = match interpreter {
        Interpreter::Bash | Interpreter::Sh => {
            files::slashed(&context.temp_file(".sh", text.as_bytes())?).into()
        }
        Interpreter::PowerShell => {
            let own = context.temp_file(".ps1", format!("{BYTE_ORDER_MARK}{text}").as_bytes())?;
            context.temp_file(".ps1", powershell_caller(&own).as_bytes())?
        }
        Interpreter::Cmd => {
            let batch_file = batch_file.insert(BatchFile::of(text));
            context.temp_file(".cmd", batch_file.text.as_bytes())?
        }
        Interpreter::Node => context.temp_file(".js", text.as_bytes())?,
        Interpreter::Python => context.temp_file(".py", text.as_bytes())?,
        Interpreter::Other => context.temp_file("", text.as_bytes())?,
    };

    Ok(ScriptFile { path, batch_file })
}

/// A script that sets PowerShell up, and calls the user's from the same folder. The two are apart
/// since `using` and `param` must come first in the user's.
fn powershell_caller(script: &Path) -> String {
    let mut lines = vec![
        "$ErrorActionPreference = 'Stop'",
        "$PSNativeCommandUseErrorActionPreference = $true",
    ];
    if Os::HERE == Os::Windows {
        // A machine that allows only constrained scripts refuses this.
        lines.push(
            "try { $OutputEncoding = [Console]::OutputEncoding = \
             [Text.UTF8Encoding]::new($false) } catch {}",
        );
    }

    let name = script.file_name().expect("a temporary file has a name");
    let call = format!(". \"$PSScriptRoot/{}\"", name.display());
    lines.push(&call);
    lines.push(r"if (Test-Path -LiteralPath variable:\LASTEXITCODE) { exit $LASTEXITCODE }");
    lines.join("\n")
}
