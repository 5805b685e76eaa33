//! Ordered quality gates for C++/CUDA projects, the same on a laptop, in a git hook and in CI.
//!
//! A project pins a version with a crate of its own, whose whole `main.rs` is:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     xtask::main()
//! }
//! ```
//!
//! That function is the whole supported API. This crate owns the flags (`cli`), the commands, the
//! choice between the checkout and a snapshot (`target`, `invocation`), signals, and the reporters.
//! It does not know how a step runs. Start reading at `commands/gate.rs`.

mod cli;
mod commands;
mod completions;
mod config_files;
mod error;
mod exit_code;
mod installation;
mod invocation;
mod project;
mod readiness;
mod report;
mod signals;
mod target;
mod timeline;
mod worker;
mod workflows;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use gates_exec::debug_log;

use crate::error::Error;

/// Runs the `xtask` command line with this process's arguments, and returns its exit code.
///
/// Call it first in `main`: the program starts itself again as the guardian of a run, on other
/// hosts, and to wrap compilers.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if let [_, rest @ ..] = arguments.as_slice()
        && let Some(result) = gates_compiler_cache::act_as_wrapper(rest)
    {
        return ExitCode::from(result.unwrap_or_else(|error| report::of_wrapper(&error)));
    }

    gates_host::grow_heap_in_large_steps();
    gates_host::keep_to_built_in_name_lookup();

    gates_host::console::use_utf8();
    let code = run(arguments);
    gates_host::console::restore();

    ExitCode::from(code)
}

fn run(mut arguments: Vec<OsString>) -> u8 {
    match arguments.as_slice() {
        [_, command] if command == gates_host::process::GUARDIAN_COMMAND => {
            return u8::from(gates_engine::guard().is_err());
        }
        [_, command, silence] if command == gates_link::AGENT_COMMAND => {
            return u8::from(gates_link::act_as_agent(silence.to_str()).is_err());
        }
        [_, command, silence] if command == gates_link::WORKER_COMMAND => {
            let served = with_large_stack(|| worker::serve(silence.to_str()));
            return u8::from(served.and_then(|result| result).is_err());
        }
        // Under the name `cargo-xtask`, cargo passes the subcommand's name first.
        [_, first, ..] if first == "xtask" => {
            arguments.remove(1);
        }
        _ => {}
    }

    match completions::answer(cli::Cli::for_completions, &arguments) {
        Ok(false) => {}
        Ok(true) => return exit_code::PASSED,
        Err(message) => return report::from_clap(&message),
    }

    let cli = match cli::Cli::read(arguments) {
        Ok(cli) => cli,
        Err(message) => return report::from_clap(&message),
    };

    dispatch(&cli).unwrap_or_else(|error| report::error(&error, &cli.global))
}

fn dispatch(cli: &cli::Cli) -> Result<u8, Error> {
    debug_log::start().map_err(Error::usage)?;

    let result = with_large_stack(|| commands::dispatch(cli));
    gates_link::hang_up();
    result?
}

/// Windows gives the main thread 1 MB, which is too little for the deepest config that is allowed.
fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = gates_host::threads::thread().spawn_scoped(scope, work)?;
        Ok(thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
