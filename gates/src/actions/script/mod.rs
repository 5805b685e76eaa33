//! The `script` action: text for a real shell or interpreter.

mod batch_file;

use std::io;
use std::path::{Path, PathBuf};

use self::batch_file::BatchFile;
use crate::config::Templated;
use crate::host::{Os, files};
use crate::step::{Context, Failure};
use crate::syntax::quote;

/// Without it, Windows PowerShell reads a file in the ANSI code page.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A script on disk, made so that a failing line fails the step as far as its language allows.
struct ScriptFile {
    /// As its interpreter needs it spelt.
    path: PathBuf,
    /// For the interpreter, unless `shell` gives others.
    arguments: &'static [&'static str],
    variables: Vec<(String, String)>,
}

pub(super) fn run(context: &Context, text: &str, shell: &Templated) -> Result<(), Failure> {
    let words = context.scope.texts(shell)?;
    let Some((program, own_arguments)) = words.split_first() else {
        return Err(Failure::CannotStart("`shell` is an empty list".to_owned()));
    };
    let file = write_script(context, program, text)?;
    let arguments: Vec<&str> = if own_arguments.is_empty() {
        file.arguments.to_vec()
    } else {
        own_arguments.iter().map(String::as_str).collect()
    };
    if let Some(container) = &context.scope.environment.container {
        let mut words = vec![quote(program)];
        words.extend(arguments.into_iter().map(quote));
        words.push(quote(&files::slashed(&file.path)));
        let line = format!("exec {}", words.join(" "));
        let env = container.env_inside(context.scope, &context.env)?;
        let command = container.command(context, &line, context.scope.dir(), &env, false);
        return context.run(&command, context.stdio()?);
    }
    let mut command = context.command(program)?.args(&arguments).arg(&file.path);
    for (name, value) in &file.variables {
        command.env.set(name, value);
    }
    context.run(&command, context.stdio()?)
}

fn write_script(context: &Context, program: &str, text: &str) -> io::Result<ScriptFile> {
    let write = |ending: &str, content: &str, arguments| -> io::Result<ScriptFile> {
        Ok(ScriptFile { path: context.temp_file(ending, content.as_bytes())?, arguments, variables: Vec::new() })
    };
    let posix = |arguments| {
        let file = write(".sh", text, arguments)?;
        Ok(ScriptFile { path: files::slashed(&file.path).into(), ..file })
    };
    match Path::new(program).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default().to_lowercase().as_str() {
        "bash" => posix(&["--noprofile", "--norc", "-eo", "pipefail"]),
        "sh" | "dash" | "zsh" => posix(&["-e"]),
        "pwsh" | "powershell" => {
            let own = context.temp_file(".ps1", format!("{BYTE_ORDER_MARK}{text}").as_bytes())?;
            let arguments = &["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"];
            write(".ps1", &powershell_caller(&own), arguments)
        }
        "cmd" => {
            let BatchFile { text, variables } = BatchFile::of(text, &|name| is_batch_file(context, name));
            Ok(ScriptFile { variables, ..write(".cmd", &text, &["/D", "/C", "call"])? })
        }
        "node" => write(".js", text, &[]),
        name if name.starts_with("python") => write(".py", text, &["-u"]),
        _ => write("", text, &[]),
    }
}

/// As cmd finds it, which looks in the current folder first. The script may make the file itself, or change folders.
fn is_batch_file(context: &Context, name: &str) -> bool {
    let dir = context.scope.dir();
    let found = context.env.which(dir.join(name), dir).or_else(|| context.env.which(name, dir));
    let program = found.unwrap_or_else(|| name.into());
    program.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bat") || ending.eq_ignore_ascii_case("cmd"))
}

/// A script of its own, since `using` and `param` must come first in the user's. The two lie in one folder.
fn powershell_caller(script: &Path) -> String {
    let mut lines = vec!["$ErrorActionPreference = 'Stop'", "$PSNativeCommandUseErrorActionPreference = $true"];
    if Os::HERE == Os::Windows {
        // A machine that allows only constrained scripts refuses this.
        lines.push("try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch {}");
    }
    let call = format!(". \"$PSScriptRoot/{}\"", script.file_name().unwrap_or_default().display());
    lines.extend([&call, r"if (Test-Path -LiteralPath variable:\LASTEXITCODE) { exit $LASTEXITCODE }"]);
    lines.join("\n")
}
