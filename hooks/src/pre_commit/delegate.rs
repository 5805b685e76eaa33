//! What is left to prek or pre-commit: the hooks in languages that xtask does not install, and
//! `lint --update`.

use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::store::InstallDir;
use gates_host::{files, hash};
use serde_json::{Value, json};
use tracing::debug;

use super::command::HookCommand;
use super::hook::Hook;
use super::hook_run::HookRun;

/// The programs that are looked for on PATH, best first.
const PROGRAMS: [&str; 2] = ["prek", "pre-commit"];
/// What is installed from PyPI on a host that has neither program.
const PREK_REQUIREMENT: &str = "prek==0.6.1";

/// Why there is no delegate.
#[derive(Debug, thiserror::Error)]
enum NoDelegate {
    #[error("this needs prek, which could not be installed: {failure}")]
    NotInstalled { failure: Failure },
    #[error("hook `{id}`: {failure}; put prek or pre-commit on PATH, or name the hook in `skip`")]
    ForHook { id: String, failure: Failure },
}

impl From<NoDelegate> for Failure {
    fn from(error: NoDelegate) -> Failure {
        Failure::cannot_start(error)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not every `rev` could be updated")]
struct UpdateFailed;

/// prek or pre-commit.
struct Delegate {
    command: Command,
    /// Holding these keeps a prune from removing our own prek, and what that has installed.
    installed: Vec<InstallDir>,
}

impl Delegate {
    fn find(context: &Context) -> Result<Delegate, Failure> {
        for name in PROGRAMS {
            match context.command(name) {
                Ok(command) => {
                    debug!("the delegate is {}, from PATH", command.program.display());
                    return Ok(Delegate {
                        command,
                        installed: Vec::new(),
                    });
                }
                Err(_) => debug!("{name} cannot be the delegate: PATH has none that can start"),
            }
        }

        debug!("the delegate is xtask's own {PREK_REQUIREMENT}");
        Delegate::install(context)
    }

    /// Installs prek unless that was done before, and gives it a home under `GATES_HOME`.
    fn install(context: &Context) -> Result<Delegate, Failure> {
        let (prek, mut command) =
            gates_toolchain::install_from_pypi(context, "prek", PREK_REQUIREMENT)
                .map_err(|failure| NoDelegate::NotInstalled { failure })?;

        let name = format!("prek-{}", hash::short(PREK_REQUIREMENT.as_bytes()));
        let folder = context.home.hooks().join(name);
        let prek_home = context.install_once(&folder, &Path::is_dir, |folder| {
            Ok(files::create_dir_all(folder)?)
        })?;
        command.env.set("PREK_HOME", &prek_home.folder);

        Ok(Delegate {
            command,
            installed: vec![prek, prek_home],
        })
    }
}

/// Moves each `rev` in a config to its repository's newest tag.
pub fn update(context: &Context, config: &Path) -> Result<(), Failure> {
    let delegate = Delegate::find(context)?;
    let command = delegate
        .command
        .args(["autoupdate", "--config"])
        .arg(config);

    let (exit, output) = context.collect(&command)?;
    context
        .events
        .info(String::from_utf8_lossy(&output).trim_end());

    if !exit.success() {
        return Err(Failure::error(UpdateFailed));
    }
    Ok(())
}

impl HookRun<'_> {
    /// Has the delegate build the hook's environment.
    pub(super) fn install_delegated(&self, hook: &Hook) -> Result<(), Failure> {
        let delegate = self.delegate_for(hook)?;
        let config = self.write_delegate_config(hook, false)?;

        let command = delegate
            .command
            .args(["install-hooks", "--config"])
            .arg(config);
        self.context.run_quietly(&command)
    }

    /// The command with which the delegate runs a hook on the files that were chosen here.
    pub(super) fn delegated_command(
        &self,
        hook: &Hook,
        files: &[usize],
    ) -> Result<HookCommand, Failure> {
        let delegate = self.delegate_for(hook)?;
        let takes_files = hook.passes_filenames() && !files.is_empty();
        let config = self.write_delegate_config(hook, takes_files)?;

        let mut command = delegate
            .command
            .args(["run", "--hook-stage", "manual", "--config"])
            .arg(config)
            .arg("--files");
        if !takes_files {
            // Without a file after `--files`, the delegate would stash the user's changes.
            command = command.arg(&self.config_path);
        }

        Ok(HookCommand {
            command,
            serial: true,
            takes_files,
            installed: delegate.installed,
        })
    }

    fn delegate_for(&self, hook: &Hook) -> Result<Delegate, Failure> {
        let context = Context {
            env: self.hook_env(),
            ..*self.context
        };
        let mut delegate = Delegate::find(&context).map_err(|failure| NoDelegate::ForHook {
            id: hook.id().to_owned(),
            failure,
        })?;

        delegate.command.dir = self.tree.base.clone();
        Ok(delegate)
    }

    /// Writes a temporary config with just this hook. It is JSON, which is YAML too.
    fn write_delegate_config(&self, hook: &Hook, takes_files: bool) -> Result<PathBuf, Failure> {
        let mut repository = json!({
            "repo": hook.source.repo,
            "hooks": [delegated_keys(hook, takes_files)],
        });
        if let Some(rev) = &hook.source.rev {
            repository["rev"] = json!(rev);
        }

        let config = json!({
            "repos": [repository],
            "default_language_version": self.config.default_language_version,
        });
        Ok(self
            .context
            .temp_file(".yaml", config.to_string().as_bytes())?)
    }
}

/// The hook's keys, with filters that let every file through.
fn delegated_keys(hook: &Hook, takes_files: bool) -> Value {
    let mut keys = json!(hook.keys);
    keys["name"] = json!(hook.name());

    keys["files"] = json!("");
    keys["exclude"] = json!("^$");
    keys["types"] = json!([]);
    keys["types_or"] = json!([]);
    keys["exclude_types"] = json!([]);
    keys["stages"] = json!(["manual"]);
    keys["always_run"] = json!(true);
    keys["pass_filenames"] = json!(takes_files);

    // xtask writes the log file itself.
    keys["log_file"] = Value::Null;

    if let Value::Object(keys) = &mut keys {
        keys.retain(|_, value| !value.is_null());
    }
    keys
}
