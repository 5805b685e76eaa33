//! Finding the program that runs a script.

use std::io;
use std::path::{Path, PathBuf};

use crate::host::Os;
use crate::host::env::Env;
use crate::host::process::Command;

/// As `Command::find`, but `python`, `bash` and `sh` mean the same on both systems.
pub fn find_interpreter(program: &str, dir: &Path, env: &Env) -> io::Result<Command> {
    let first_choices: Vec<PathBuf> = match (program, Os::HERE) {
        ("python", Os::Linux) => vec!["python".into(), "python3".into()],
        ("python3", Os::Windows) => vec!["python".into()],
        // Git's bash is rarely on PATH, and the one in System32 starts WSL.
        ("bash" | "sh", Os::Windows) => {
            let git = env.which("git", dir).unwrap_or_default();
            git.ancestors().skip(2).take(2).map(|top| top.join("bin").join(program)).collect()
        }
        _ => Vec::new(),
    };
    match first_choices.iter().find_map(|name| Command::find(name, dir, env).ok()) {
        Some(command) => Ok(command),
        None => Command::find(program, dir, env),
    }
}
