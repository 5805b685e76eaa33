//! Ordered quality gates for C++/CUDA projects, the same on a laptop, in a git hook and in CI.
//!
//! A project pins a version with a crate of its own, whose whole `main.rs` is:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     xtask::main()
//! }
//! ```

mod cli;
mod commands;
mod completions;
mod error;
mod invocation;
mod project;
mod report;
mod signals;
mod target;
mod timeline;
mod workflows;

use std::ffi::OsString;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use gates_exec::debug_log;

use crate::error::Error;

/// Runs the `xtask` command line with this process's arguments, and returns its exit code.
///
/// Call it first in `main`: the program starts itself again as the guardian of a run, and to wrap compilers.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(result) =
        gates_compiler_cache::act_as_wrapper(arguments.get(1..).unwrap_or_default())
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
        // Under the name `cargo-xtask`, cargo passes the subcommand's name first.
        [_, first, ..] if first == "xtask" => drop(arguments.remove(1)),
        _ => {}
    }

    match completions::answer(cli::Cli::command, &arguments) {
        Ok(false) => {}
        Ok(true) => return 0,
        Err(message) => return report::from_clap(&message),
    }

    let cli = match cli::Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(message) => return report::from_clap(&message),
    };

    if let Err(error) = debug_log::start() {
        return report::error(&Error::usage(error), &cli.global);
    }

    // Windows gives the main thread 1 MB, which is too little for the deepest config that is allowed.
    std::thread::scope(|threads| {
        let worker = gates_host::thread().spawn_scoped(threads, || commands::dispatch(&cli));
        let result = worker.map_err(Error::from).and_then(|worker| {
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        result.unwrap_or_else(|error| report::error(&error, &cli.global))
    })
}
