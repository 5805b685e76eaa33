//! The `script` action: text for a real shell or interpreter.

mod batch_file;
mod batch_syntax;

use gates_exec::step::ContainerCommands;
use std::io;
use std::path::{Path, PathBuf};

use self::batch_file::BatchFile;
use gates_config::Templated;
use gates_config::syntax::quote;
use gates_exec::step::{Context, Failure};
use gates_host::Os;
use gates_host::files::{self, At};
use gates_host::process::Command;

/// Without it, Windows PowerShell reads a file in the ANSI code page.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A script on disk, made so that a failing line fails the step as far as its language allows.
struct ScriptFile {
    /// As its interpreter needs it spelt.
    path: PathBuf,
    /// For the interpreter, unless `shell` gives others.
    arguments: &'static [&'static str],
    /// What it was made from, if it is for cmd.
    batch_file: Option<BatchFile>,
}

pub(super) fn run(context: &Context, text: &str, shell: &Templated) -> Result<(), Failure> {
    let words = context.scope.texts(shell)?;
    let Some((program, own_arguments)) = words.split_first() else {
        return Err(Failure::CannotStart("`shell` is an empty list".to_owned()));
    };

    let file = write_script(context, program, text)?;
    let arguments: Vec<&str> = if own_arguments.is_empty() {
        file.arguments
            .iter()
            .copied()
            .filter(|&flag| flag != "-NonInteractive" || context.stdin.is_none())
            .collect()
    } else {
        own_arguments.iter().map(String::as_str).collect()
    };

    if let Some(container) = &context.scope.environment.container {
        let mut words = vec![quote(program)];
        words.extend(arguments.into_iter().map(quote));
        words.push(quote(&files::slashed(&file.path)));
        let line = format!("exec {}", words.join(" "));
        let env = container.env_inside(context.scope, &context.env)?;
        let stdio = context.stdio()?;
        return context.run(
            &container.command(context, &line, context.scope.dir(), &env, &stdio),
            stdio,
        );
    }

    let command = context.command(program)?.args(&arguments).arg(&file.path);
    match &file.batch_file {
        Some(batch_file) => run_batch_file(context, command, batch_file),
        None => context.run(&command, context.stdio()?),
    }
}

fn run_batch_file(
    context: &Context,
    mut command: Command,
    batch_file: &BatchFile,
) -> Result<(), Failure> {
    let progress = context.temp_file(".txt", b"")?;
    command.env.set(batch_file::PROGRESS, &progress);
    for (name, value) in &batch_file.variables {
        command.env.set(name, value);
    }

    context.run(&command, context.stdio()?)?;
    batch_file
        .check_ending(&std::fs::read_to_string(&progress).at("read", &progress)?)
        .map_err(Failure::Error)
}

fn write_script(context: &Context, program: &str, text: &str) -> io::Result<ScriptFile> {
    let write = |ending: &str, content: &str, arguments| -> io::Result<ScriptFile> {
        Ok(ScriptFile {
            path: context.temp_file(ending, content.as_bytes())?,
            arguments,
            batch_file: None,
        })
    };

    let posix = |arguments| {
        let file = write(".sh", text, arguments)?;
        Ok(ScriptFile {
            path: files::slashed(&file.path).into(),
            ..file
        })
    };

    match Path::new(program)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "bash" => posix(&["--noprofile", "--norc", "-eo", "pipefail"]),
        "sh" | "dash" | "zsh" => posix(&["-e"]),
        "pwsh" | "powershell" => {
            let own = context.temp_file(".ps1", format!("{BYTE_ORDER_MARK}{text}").as_bytes())?;
            let arguments = &[
                "-NoProfile",
                "-NonInteractive",
                "-ExecutionPolicy",
                "Bypass",
                "-File",
            ];
            write(".ps1", &powershell_caller(&own), arguments)
        }
        "cmd" => {
            let batch_file = BatchFile::of(text);
            let file = write(".cmd", &batch_file.text, &["/D", "/C", "call"])?;
            Ok(ScriptFile {
                batch_file: Some(batch_file),
                ..file
            })
        }
        "node" => write(".js", text, &[]),
        name if name.starts_with("python") => write(".py", text, &["-u"]),
        _ => write("", text, &[]),
    }
}

/// A script of its own, since `using` and `param` must come first in the user's. The two lie in one folder.
fn powershell_caller(script: &Path) -> String {
    let mut lines = vec![
        "$ErrorActionPreference = 'Stop'",
        "$PSNativeCommandUseErrorActionPreference = $true",
    ];
    if Os::HERE == Os::Windows {
        // A machine that allows only constrained scripts refuses this.
        lines.push("try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch {}");
    }

    let call = format!(
        ". \"$PSScriptRoot/{}\"",
        script.file_name().unwrap_or_default().display()
    );
    lines.extend([
        &call,
        r"if (Test-Path -LiteralPath variable:\LASTEXITCODE) { exit $LASTEXITCODE }",
    ]);
    lines.join("\n")
}
