//! What is left to prek or pre-commit: hooks in languages that xtask does not install, and `lint --update`.

use std::path::Path;

use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::store::InstallDir;
use gates_host::{files, hash};
use serde_json::json;

use super::command::Prepared;
use super::hook::Hook;
use super::hook_run::HookRun;

/// For a host that has neither.
const PREK: &str = "prek==0.6.1";

struct Delegate {
    command: Command,
    /// Keeps a prune from removing our own prek, and what that has installed.
    folders: Vec<InstallDir>,
}

impl Delegate {
    fn find(context: &Context) -> Result<Delegate, Failure> {
        if let Some(command) = ["prek", "pre-commit"]
            .into_iter()
            .find_map(|name| context.command(name).ok())
        {
            return Ok(Delegate {
                command,
                folders: Vec::new(),
            });
        }

        let (tool, mut command) = gates_toolchain::install_from_pypi(context, "prek", PREK)
            .map_err(|failure| {
                Failure::CannotStart(format!(
                    "this needs prek, which could not be installed: {failure}"
                ))
            })?;
        let state = context
            .home
            .hooks()
            .join(format!("prek-{}", hash::short(PREK.as_bytes())));
        let state = context.install_once(&state, &Path::is_dir, |folder| {
            Ok(files::create_dir_all(folder)?)
        })?;
        command.env.set("PREK_HOME", &state.folder);
        Ok(Delegate {
            command,
            folders: vec![tool, state],
        })
    }
}

/// Moves each `rev` in a config to its repository's newest tag.
pub fn update(context: &Context, config: &Path) -> Result<(), Failure> {
    let Delegate {
        command,
        folders: _in_use,
    } = Delegate::find(context)?;
    let (exit, output) = context.collect(&command.args(["autoupdate", "--config"]).arg(config))?;
    context
        .events
        .info(String::from_utf8_lossy(&output).trim_end());
    if exit.success() {
        Ok(())
    } else {
        Err(Failure::Error(
            "not every `rev` could be updated".to_owned(),
        ))
    }
}

impl HookRun<'_> {
    fn delegate_for(&self, hook: &Hook) -> Result<Delegate, Failure> {
        let found = Delegate::find(&Context {
            env: self.hook_env(),
            ..*self.context
        });
        let mut delegate = found.map_err(|failure| {
            let fix = "put prek or pre-commit on PATH, or name the hook in `skip`";
            Failure::CannotStart(format!("hook `{}`: {failure}; {fix}", hook.keys.id))
        })?;
        delegate.command.dir = self.tree.base.clone();
        Ok(delegate)
    }

    /// A config with just this hook.
    fn config_for_delegate(
        &self,
        hook: &Hook,
        takes_files: bool,
    ) -> Result<std::path::PathBuf, Failure> {
        let mut repository =
            json!({ "repo": hook.source.repo, "hooks": [delegated_keys(hook, takes_files)] });
        if let Some(rev) = &hook.source.rev {
            repository["rev"] = rev.as_str().into();
        }

        let config = json!({ "repos": [repository], "default_language_version": self.config.default_language_version });
        Ok(self
            .context
            .temp_file(".yaml", config.to_string().as_bytes())?)
    }

    pub(super) fn install_delegated(&self, hook: &Hook) -> Result<(), Failure> {
        let Delegate {
            command,
            folders: _in_use,
        } = self.delegate_for(hook)?;
        let config = self.config_for_delegate(hook, false)?;
        self.context
            .run_quietly(&command.args(["install-hooks", "--config"]).arg(config))
    }

    /// The delegate gets the files that were already chosen for the hook.
    pub(super) fn prepare_delegated(
        &self,
        hook: &Hook,
        files: &[usize],
    ) -> Result<Prepared, Failure> {
        let Delegate { command, folders } = self.delegate_for(hook)?;
        let takes_files = hook.passes_filenames() && !files.is_empty();
        let config = self.config_for_delegate(hook, takes_files)?;
        let mut command = command
            .args(["run", "--hook-stage", "manual", "--config"])
            .arg(config)
            .arg("--files");
        if !takes_files {
            // Without a file after `--files`, the delegate would stash the user's changes.
            command = command.arg(&self.config_file);
        }

        Ok(Prepared {
            command,
            serial: true,
            takes_files,
            installed: folders,
        })
    }
}

/// The hook's keys, with filters that let every file through.
fn delegated_keys(hook: &Hook, takes_files: bool) -> serde_json::Value {
    let mut keys = serde_json::to_value(&hook.keys).unwrap_or_default();
    let overrides = json!({
        "name": hook.name(),
        "files": "",
        "exclude": "^$",
        "types": [],
        "types_or": [],
        "exclude_types": [],
        "stages": ["manual"],
        "always_run": true,
        "pass_filenames": takes_files,
        "log_file": null,
    });
    if let (Some(keys), Some(overrides)) = (keys.as_object_mut(), overrides.as_object()) {
        keys.extend(overrides.clone());
        keys.retain(|_, value| !value.is_null());
    }
    keys
}
