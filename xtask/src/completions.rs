//! Completions. The shell's script calls this program for each one, so they follow the config of the current folder.

use std::ffi::OsString;
use std::io;

use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use gates_config::{Config, ParamType};

/// Set by the script, to the name of its shell.
const VARIABLE: &str = "GATES_COMPLETE";

pub fn script(shell: Shell) -> io::Result<String> {
    let shells = Shells::builtins();
    let mut script = Vec::new();
    let completer = shells
        .completer(&shell.to_string())
        .ok_or_else(|| io::Error::other("this shell has no completions"))?;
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

/// A config that is missing or wrong gives no candidates, since there is no place for a message.
fn from_config(candidates: fn(&Config) -> Vec<CompletionCandidate>) -> ArgValueCandidates {
    let nearest_config = || {
        let here = std::env::current_dir().ok()?;
        let bytes = here
            .ancestors()
            .find_map(|folder| std::fs::read(folder.join(gates_config::FILE)).ok())?;
        gates_config::eval::load_config(gates_config::FILE, &bytes).ok()
    };
    ArgValueCandidates::new(move || {
        nearest_config()
            .as_ref()
            .map(candidates)
            .unwrap_or_default()
    })
}

fn candidate(word: &str, help: Option<&String>) -> CompletionCandidate {
    CompletionCandidate::new(word).help(help.map(Into::into))
}

pub fn gates() -> ArgValueCandidates {
    from_config(|config| {
        config
            .gates
            .iter()
            .map(|gate| candidate(gate.name(), gate.help.as_deref()))
            .collect()
    })
}

pub fn cells() -> ArgValueCandidates {
    from_config(|config| {
        config
            .cells
            .iter()
            .map(|cell| candidate(&cell.slug, None))
            .collect()
    })
}

pub fn params() -> ArgValueCandidates {
    from_config(|config| {
        let mut candidates = Vec::new();
        for (name, param) in config.params.iter() {
            let values = match param.choices() {
                Some(choices) => choices,
                None if param.kind() == ParamType::Bool => {
                    vec!["true".to_owned(), "false".to_owned()]
                }
                None => vec![String::new()],
            };
            candidates.extend(
                values
                    .iter()
                    .map(|value| candidate(&format!("{name}={value}"), param.help.as_ref())),
            );
        }
        candidates
    })
}
