//! The command line of a hook that is a program, and the environment that it runs in.

use gates_exec::step::Failure;
use gates_host::env::Env;
use gates_host::process::Command;
use gates_host::store::{InstallDir, Lock};
use gates_host::{files, hash, letter_case};
use gates_toolchain::python;

use super::entry;
use super::hook::{Hook, Language};
use super::hook_run::HookRun;

/// A command that lacks only its files.
pub(super) struct Prepared {
    pub command: Command,
    pub serial: bool,
    pub takes_files: bool,
    /// The folders under `GATES_HOME` that it runs from.
    pub installed: Vec<InstallDir>,
}

impl HookRun<'_> {
    /// Builds the hook's environment.
    pub(super) fn install(&self, hook: &Hook, clone: Option<&InstallDir>) -> Result<(), Failure> {
        match hook.language() {
            Language::System | Language::Script | Language::Pygrep | Language::Fail => {}
            Language::Python => {
                self.python_environment(hook, clone)?;
            }
            Language::Other => self.install_delegated(hook)?,
        }
        Ok(())
    }

    pub(super) fn prepare(
        &self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        files: &[usize],
    ) -> Result<Prepared, Failure> {
        let base = &self.tree.base;
        let invalid =
            |message: &str| Failure::CannotStart(format!("hook `{}`: {message}", hook.keys.id));

        let mut env = self.hook_env();
        let environment = match hook.language() {
            Language::Python => Some(self.python_environment(hook, clone)?),
            _ => None,
        };

        let mut words =
            entry::split(hook.keys.entry.as_deref().unwrap_or_default()).unwrap_or_default();
        if words.is_empty() {
            return Err(invalid("its `entry` is empty, or has an unclosed quote"));
        }
        if hook.language() == Language::Other {
            return self.prepare_delegated(hook, files);
        }
        if let Some(environment) = &environment {
            python::activate(&environment.folder, &mut env)?;
        }

        if hook.language() == Language::Script {
            let folder = clone.map_or(base, |clone| &clone.folder);
            words[0] = files::slashed(&folder.join(&words[0]));
        }

        if words[0].contains(std::path::is_separator) {
            letter_case::check(base, &base.join(&words[0]))
                .map_err(|error| invalid(&error.to_string()))?;
        }

        let program =
            Command::find(&words[0], base, &env).map_err(|error| invalid(&error.to_string()))?;
        Ok(Prepared {
            command: program.args(&words[1..]).args(hook.keys.args()),
            serial: hook.keys.require_serial == Some(true),
            takes_files: hook.passes_filenames(),
            installed: Vec::from_iter(environment),
        })
    }

    pub(super) fn hook_env(&self) -> Env {
        let mut env = self.context.env.clone();
        env.set("PRE_COMMIT", "1");
        for (name, value) in &self.checked.variables {
            env.set(name, value);
        }

        if let Some(repo) = &self.tree.repo
            && let Some(index_file) = &repo.index_file
        {
            env.set("GIT_INDEX_FILE", index_file);
        }
        env
    }

    /// `None` leaves the choice to the host.
    fn python_version<'a>(&'a self, hook: &'a Hook) -> Option<&'a str> {
        let version = match &hook.keys.language_version {
            Some(version) if version != "default" => version,
            _ => self.config.default_language_version.get("python")?,
        };
        match version.as_str() {
            "default" | "system" => None,
            version => Some(version),
        }
    }

    /// Builds the hook's virtual environment, unless it is there.
    fn python_environment(
        &self,
        hook: &Hook,
        clone: Option<&InstallDir>,
    ) -> Result<InstallDir, Failure> {
        let version = self.python_version(hook);
        let mut packages = Vec::new();
        if clone.is_some() {
            packages.push(".".to_owned());
        }

        packages.extend(hook.keys.additional_dependencies.iter().flatten().cloned());
        let origin = clone
            .map(|clone| files::slashed(&clone.folder))
            .unwrap_or_default();
        let mut key_parts = vec![origin.as_str(), version.unwrap_or_default()];
        key_parts.extend(packages.iter().map(String::as_str));
        let folder = self
            .context
            .home
            .hooks()
            .join(format!("python-{}", &hash::of_texts(key_parts)[..16]));
        if let Some(ready) = InstallDir::open(&folder, &python::is_usable) {
            return Ok(ready);
        }

        // A build writes into the repository, which several environments may share.
        let _build_lock = match clone {
            Some(clone) => Some(
                Lock::open(&clone.folder.join(".git/building.lock"))?
                    .take(self.context.cancel())?,
            ),
            None => None,
        };

        let build_dir = clone.map_or(&self.tree.base, |clone| &clone.folder);
        python::ensure(self.context, &folder, version, &packages, build_dir)
    }
}
