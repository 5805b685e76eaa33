//! One command in a gate's container.
//!
//! The command, its folder and its variables travel as shell text in one variable of the client,
//! so no secret is on the client's command line.

use std::io::{self, IsTerminal};
use std::path::Path;

use gates_config::syntax::{self, quote};
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Stdio};

use super::GateContainer;
use crate::step::{Context, ctest};

const COMMAND_VARIABLE: &str = "XTASK_COMMAND";
/// Marks an attempt's processes inside, where the host's means of finding them do not reach.
pub(super) const STEP_VARIABLE: &str = "XTASK_STEP";
/// For an image that sets no PATH.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The entry in the environment of an attempt's processes. The dot keeps one mark from being the
/// start of another.
pub(super) fn attempt_variable(mark: u64) -> String {
    format!("{STEP_VARIABLE}={mark}.")
}

impl GateContainer {
    /// What a command inside sees: the variables of the image and the compiler cache, the declared
    /// ones, the secrets and those of `[cache.dirs]`.
    pub(crate) fn env(&self, context: &Context) -> io::Result<Env> {
        let scope = context.scope;
        let mut env = Env::default();
        env.set("PATH", DEFAULT_PATH);
        for (name, value) in &self.variables {
            env.set(name, value);
        }

        let declared = scope.environment.declared.iter();
        let passed_on = declared
            .chain(scope.secrets().keys())
            .chain(scope.facts().dirs.keys());
        for name in passed_on {
            if let Some(value) = context.env.get(name) {
                env.set(name, value);
            }
        }

        if let Some(uuids) = &scope.environment.leased_gpus {
            for (name, value) in self.gpu_listing.variables(uuids) {
                env.set(name, value);
            }
        }

        ctest::require_tests(&mut env);
        env.prepend_path(scope.environment.own_path.clone())?;
        Ok(env)
    }

    /// The client's command that has the container's `sh` run `text`, with these streams.
    pub(crate) fn sh_command(
        &self,
        context: &Context,
        text: &str,
        dir: &Path,
        env: &Env,
        stdio: &Stdio,
    ) -> Command {
        self.container
            .client(&context.env)
            .env(COMMAND_VARIABLE, sh_script(text, dir, env))
            .arg("exec")
            .args(input_flags(stdio))
            .args(["--env", COMMAND_VARIABLE])
            .args(["--env", &attempt_variable(context.mark)])
            .arg(self.container.name())
            .args(["sh", "-c", &format!("eval \"${COMMAND_VARIABLE}\"")])
    }
}

fn sh_script(text: &str, dir: &Path, env: &Env) -> String {
    let mut script = format!("unset {COMMAND_VARIABLE}; ");
    for (name, value) in env.iter() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && syntax::is_identifier(name)
        {
            script += &format!("export {name}={}; ", quote(value));
        }
    }

    script + &format!("cd {} && {text}", quote(&files::slashed(dir)))
}

fn input_flags(stdio: &Stdio) -> &'static [&'static str] {
    let Stdio::Files {
        stdin: Some(stdin),
        stdout,
        ..
    } = stdio
    else {
        return &[];
    };

    if stdin.is_terminal() && stdout.is_terminal() {
        &["--interactive", "--tty"]
    } else {
        &["--interactive"]
    }
}
