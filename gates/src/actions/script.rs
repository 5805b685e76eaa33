//! The `script` action: text for a real shell or interpreter.

use std::path::Path;

use crate::config::Templated;
use crate::host::files;
use crate::step::{Context, Failure};
use crate::toolchain;

/// What a script is wrapped in, so that a failing line fails the step as far as its language allows.
struct Dialect {
    ending: &'static str,
    arguments: &'static [&'static str],
    before: &'static str,
    after: &'static str,
}

fn dialect(program: &str) -> Dialect {
    let plain = |ending, arguments| Dialect { ending, arguments, before: "", after: "" };
    match Path::new(program).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default().to_lowercase().as_str() {
        "bash" => plain(".sh", &["--noprofile", "--norc", "-eo", "pipefail"]),
        "sh" | "dash" | "zsh" => plain(".sh", &["-e"]),
        "pwsh" | "powershell" => Dialect {
            // Without the mark, Windows PowerShell reads the file in the ANSI code page.
            before: "\u{feff}$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; ",
            after: "\nif (Test-Path -LiteralPath variable:\\LASTEXITCODE) { exit $LASTEXITCODE }\n",
            ..plain(".ps1", &["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"])
        },
        "cmd" => Dialect { before: "@echo off\n", ..plain(".cmd", &["/D", "/C", "call"]) },
        "node" => plain(".js", &[]),
        name if name.starts_with("python") => plain(".py", &["-u"]),
        _ => plain("", &[]),
    }
}

pub(super) fn run(context: &Context, text: &str, shell: &Templated) -> Result<(), Failure> {
    let words = context.scope.texts(shell)?;
    let Some((program, own_arguments)) = words.split_first() else {
        return Err(Failure::CannotStart("`shell` is an empty list".to_owned()));
    };
    let dialect = dialect(program);
    let mut content = format!("{}{text}{}", dialect.before, dialect.after);
    if dialect.ending == ".cmd" {
        content = content.replace('\n', "\r\n");
    }
    let file = context.temp_file(dialect.ending, content.as_bytes())?;
    if let Some(container) = &context.scope.environment.container {
        let arguments = if own_arguments.is_empty() {
            dialect.arguments.iter().map(|word| (*word).to_owned()).collect()
        } else {
            own_arguments.to_vec()
        };
        let words: Vec<String> = [program.clone()]
            .into_iter()
            .chain(arguments)
            .chain([files::slashed(&file)])
            .map(|word| crate::syntax::quote(&word))
            .collect();
        let env = container.env_inside(context.scope, &context.env)?;
        return context.run(
            &container.command(context, &format!("exec {}", words.join(" ")), context.scope.dir(), &env, false),
            context.stdio()?,
        );
    }
    let command = toolchain::find_interpreter(program, context.scope.dir(), &context.env)
        .map_err(|error| Failure::CannotStart(error.to_string()))?;
    let command = if own_arguments.is_empty() { command.args(dialect.arguments) } else { command.args(own_arguments) };
    let command = if dialect.ending == ".sh" { command.arg(files::slashed(&file)) } else { command.arg(&file) };
    context.run(&command, context.stdio()?)
}
