//! The `script` action: text for a real shell or interpreter.

use std::path::Path;

use crate::config::Templated;
use crate::host::files;
use crate::step::{Context, Failure};
use crate::syntax::quote;

/// What a script is wrapped in, so that a failing line fails the step as far as its language allows.
struct Dialect {
    ending: &'static str,
    arguments: &'static [&'static str],
    before: &'static str,
    after: &'static str,
    needs_crlf: bool,
    /// In the path of the script's file.
    needs_forward_slashes: bool,
}

fn dialect(program: &str) -> Dialect {
    let plain = |ending, arguments| Dialect {
        ending,
        arguments,
        before: "",
        after: "",
        needs_crlf: false,
        needs_forward_slashes: false,
    };
    let posix = |arguments| Dialect { needs_forward_slashes: true, ..plain(".sh", arguments) };
    match Path::new(program).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default().to_lowercase().as_str() {
        "bash" => posix(&["--noprofile", "--norc", "-eo", "pipefail"]),
        "sh" | "dash" | "zsh" => posix(&["-e"]),
        "pwsh" | "powershell" => Dialect {
            // Without the byte order mark, Windows PowerShell reads the file in the ANSI code page.
            before: "\u{feff}$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; ",
            after: "\nif (Test-Path -LiteralPath variable:\\LASTEXITCODE) { exit $LASTEXITCODE }\n",
            ..plain(".ps1", &["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"])
        },
        "cmd" => Dialect { before: "@echo off\n", needs_crlf: true, ..plain(".cmd", &["/D", "/C", "call"]) },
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
    if dialect.needs_crlf {
        content = content.replace('\n', "\r\n");
    }
    let file = context.temp_file(dialect.ending, content.as_bytes())?;
    let arguments: Vec<&str> = if own_arguments.is_empty() {
        dialect.arguments.to_vec()
    } else {
        own_arguments.iter().map(String::as_str).collect()
    };
    if let Some(container) = &context.scope.environment.container {
        let mut words = vec![quote(program)];
        words.extend(arguments.into_iter().map(quote));
        words.push(quote(&files::slashed(&file)));
        let line = format!("exec {}", words.join(" "));
        let env = container.env_inside(context.scope, &context.env)?;
        let command = container.command(context, &line, context.scope.dir(), &env, false);
        return context.run(&command, context.stdio()?);
    }
    let command = context.command(program)?.args(&arguments);
    let command = if dialect.needs_forward_slashes { command.arg(files::slashed(&file)) } else { command.arg(&file) };
    context.run(&command, context.stdio()?)
}
