//! The `pre-commit` action: runs the hooks of a `.pre-commit-config.yaml`, in order.
//!
//! Start with [`run`]. A step goes through these modules:
//!
//! 1. `locate` finds the YAML file, and `config` parses it.
//! 2. `tree` lists the files that hooks may see.
//! 3. `schedule` picks the config's entries, and `resolve` completes each into a `Hook`.
//! 4. `execute` hands each hook to `native`, `meta` or `external`. The last starts the hook's
//!    program, or has `delegate` leave the hook to prek or pre-commit.
//! 5. `report` prints each hook's result.
//!
//! `HookRun` holds the state of a step, and most of these modules add methods to it.

mod batch;
mod changes;
mod clang_format;
mod command;
mod config;
mod config_file;
mod delegate;
mod entry;
mod execute;
mod external;
mod fetch;
mod hook;
mod hook_run;
mod lenient_yaml;
mod locate;
mod meta;
mod native;
mod nested;
mod pattern;
mod regex;
mod report;
mod resolve;
mod result;
mod schedule;
mod tree;

use gates_config::{HookKind, PreCommit};
use gates_exec::step::{Context, Failure, StepReport};

pub use self::config::{ConfigError, FILE as CONFIG_FILE};
pub use self::config_file::ConfigFile;
pub use self::delegate::update;
use self::hook::Runner;
use self::hook_run::HookRun;
use crate::HookInput;

/// Runs the hooks of a `pre-commit` step on the files that `hook_input` names.
pub fn run(
    context: &Context,
    keys: &PreCommit,
    hook_input: &HookInput,
) -> Result<StepReport, Failure> {
    let mut run = HookRun::new(context, keys, hook_input)?;
    let schedule = run.schedule(keys)?;

    let report = run.execute(&schedule)?;

    // A run of just some hooks claims nothing about the others.
    if keys.only.is_none() && hook_input.named_hooks.is_empty() {
        run.require_nested_configs_run()?;
    }
    Ok(report)
}

/// Builds the environment of every hook that a push would run, and runs no hook.
pub fn install(context: &Context, keys: &PreCommit) -> Result<(), Failure> {
    let as_for_a_push = HookInput {
        hook: Some(HookKind::PrePush),
        ..HookInput::default()
    };
    let run = HookRun::new(context, keys, &as_for_a_push)?;
    let schedule = run.schedule(keys)?;

    for hook in schedule.hooks() {
        if let Runner::External(clone) = &hook.runner {
            run.install(hook, clone.as_ref())?;
        }
    }
    Ok(())
}
