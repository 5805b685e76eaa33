//! Completions. The shell's script calls this program for each one, so they follow the config of
//! the current folder.

use std::ffi::OsString;
use std::io;

use clap::builder::Resettable;
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use gates_config::{Config, Gate, ParamType, Spanned};

/// Set by the script, to the name of its shell.
const VARIABLE: &str = "GATES_COMPLETE";

#[derive(Debug, thiserror::Error)]
#[error("this shell has no completions")]
struct UnsupportedShell;

/// The script that registers the completions with a shell.
pub fn script(shell: Shell) -> io::Result<String> {
    let shells = Shells::builtins();
    let Some(completer) = shells.completer(&shell.to_string()) else {
        return Err(io::Error::other(UnsupportedShell));
    };

    let mut script = Vec::new();
    completer.write_registration(VARIABLE, "xtask", "xtask", "xtask", &mut script)?;
    Ok(String::from_utf8_lossy(&script).into_owned())
}

/// Prints the candidates and returns true, if it is the script that calls.
pub fn answer(command: fn() -> clap::Command, arguments: &[OsString]) -> Result<bool, clap::Error> {
    let folder = std::env::current_dir().ok();
    CompleteEnv::with_factory(command)
        .var(VARIABLE)
        .try_complete(arguments, folder.as_deref())
}

/// Adds a copy of `run` under each gate's and task's name, so that `xtask NAME` and its flags are completed.
pub fn with_gates_as_commands(mut xtask: clap::Command, run: &clap::Command) -> clap::Command {
    let Some(config) = nearest_config() else {
        return xtask;
    };

    for gate in &config.gates {
        if xtask.find_subcommand(gate.name()).is_some() {
            continue;
        }

        // clap wants a static name, and this process ends with its answer.
        let name: &'static str = gate.name().to_owned().leak();
        let help = gate.help.as_ref().map(|help| help.value.clone().into());
        xtask = xtask.subcommand(run.clone().name(name).about(Resettable::from(help)));
    }
    xtask
}

pub fn gates() -> ArgValueCandidates {
    from_config(|config| candidates_of(config.gates_without_tasks()))
}

/// The tasks too.
pub fn names() -> ArgValueCandidates {
    from_config(|config| candidates_of(config.gates.iter()))
}

pub fn cells() -> ArgValueCandidates {
    from_config(cell_candidates)
}

pub fn params() -> ArgValueCandidates {
    from_config(param_candidates)
}

fn from_config(candidates: fn(&Config) -> Vec<CompletionCandidate>) -> ArgValueCandidates {
    ArgValueCandidates::new(move || match nearest_config() {
        Some(config) => candidates(&config),
        None => Vec::new(),
    })
}

/// `None` for a config that is missing or wrong, since a completion has no place for a message.
fn nearest_config() -> Option<Config> {
    let here = std::env::current_dir().ok()?;
    let root = crate::config_files::nearest_root(&here);

    crate::config_files::load(&root.join(gates_config::FILE), &root, |_| {}).ok()
}

fn candidate(word: &str, help: Option<&String>) -> CompletionCandidate {
    CompletionCandidate::new(word).help(help.map(Into::into))
}

fn candidates_of<'a>(gates: impl Iterator<Item = &'a Spanned<Gate>>) -> Vec<CompletionCandidate> {
    gates
        .map(|gate| candidate(gate.name(), gate.help.as_deref()))
        .collect()
}

fn cell_candidates(config: &Config) -> Vec<CompletionCandidate> {
    let cells = config.all_cells();
    cells.map(|cell| candidate(&cell.slug, None)).collect()
}

fn param_candidates(config: &Config) -> Vec<CompletionCandidate> {
    let mut candidates = Vec::new();

    for (name, param) in config.params.iter() {
        let values = match param.choices() {
            Some(choices) => choices,
            None if param.kind() == ParamType::Bool => vec!["true".to_owned(), "false".to_owned()],
            None => vec![String::new()],
        };
        for value in values {
            candidates.push(candidate(&format!("{name}={value}"), param.help.as_ref()));
        }
    }
    candidates
}
