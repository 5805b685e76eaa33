//! The command line of a hook that is a program, and the environment that it runs in.

use std::io;
use std::path::{self, Path, PathBuf};

use gates_exec::step::Failure;
use gates_host::env::Env;
use gates_host::process::Command;
use gates_host::store::{InstallDir, Lock};
use gates_host::{files, hash, letter_case};
use gates_toolchain::python;
use tracing::debug;

use super::entry;
use super::hook::{Hook, Language};
use super::hook_run::HookRun;

/// A hook's command, which lacks only the files.
pub(crate) struct HookCommand {
    pub command: Command,
    /// Whether its batches must run one after another.
    pub serial: bool,
    pub takes_files: bool,
    /// The folders under `GATES_HOME` that it runs from. Holding them keeps a prune away.
    pub installed: Vec<InstallDir>,
}

impl HookCommand {
    /// Whether the program lies in a folder that xtask has installed.
    pub(crate) fn is_installed_by_us(&self) -> bool {
        let program = &self.command.program;
        self.installed
            .iter()
            .any(|dir| program.starts_with(&dir.folder))
    }
}

/// Why a hook cannot be started.
#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error("hook `{id}`: its `entry` is empty, or has an unclosed quote")]
    InvalidEntry { id: String },
    #[error("hook `{id}`: {error}")]
    NoProgram { id: String, error: io::Error },
}

impl From<CommandError> for Failure {
    fn from(error: CommandError) -> Failure {
        Failure::cannot_start(error)
    }
}

impl HookRun<'_> {
    /// Builds the hook's environment, if its language has one.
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

    /// Builds the hook's environment if that is missing, and finds its program.
    pub(super) fn command_for(
        &self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        files: &[usize],
    ) -> Result<HookCommand, Failure> {
        let language = hook.language();
        let python_environment = match language {
            Language::Python => Some(self.python_environment(hook, clone)?),
            _ => None,
        };

        let mut words = entry_words(hook)?;
        if language == Language::Other {
            return self.delegated_command(hook, files);
        }
        if language == Language::Script {
            words[0] = files::slashed(&self.source_folder(clone).join(&words[0]));
        }

        let mut env = self.hook_env();
        if let Some(environment) = &python_environment {
            python::activate(&environment.folder, &mut env)?;
        }

        let program =
            self.find_program(&words[0], &env)
                .map_err(|error| CommandError::NoProgram {
                    id: hook.id().to_owned(),
                    error,
                })?;

        Ok(HookCommand {
            command: program.args(&words[1..]).args(hook.keys.args()),
            serial: hook.keys.require_serial == Some(true),
            takes_files: hook.passes_filenames(),
            installed: Vec::from_iter(python_environment),
        })
    }

    fn find_program(&self, name: &str, env: &Env) -> io::Result<Command> {
        let base = &self.tree.base;
        if name.contains(path::is_separator) {
            letter_case::check(base, &base.join(name))?;
        }

        Command::find(name, base, env)
    }

    /// The folder that holds a hook's code: its repository's clone, or the tree for a local hook.
    fn source_folder<'a>(&'a self, clone: Option<&'a InstallDir>) -> &'a Path {
        match clone {
            Some(clone) => &clone.folder,
            None => &self.tree.base,
        }
    }

    /// The step's variables, with those that pre-commit gives every hook.
    pub(super) fn hook_env(&self) -> Env {
        let mut env = self.context.env.clone();
        env.set("PRE_COMMIT", "1");
        for (name, value) in &self.hook_input.variables {
            env.set(name, value);
        }

        if let Some(repo) = &self.tree.repo
            && let Some(index_file) = &repo.index_file
        {
            env.set("GIT_INDEX_FILE", index_file);
        }
        env
    }

    /// The version of Python that the config asks for. `None` leaves the choice to the host.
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

    /// Opens the hook's virtual environment, and builds it first if need be.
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
        if let Some(dependencies) = &hook.keys.additional_dependencies {
            packages.extend_from_slice(dependencies);
        }

        let folder = self.python_folder(clone, version, &packages);
        if let Some(environment) = InstallDir::open(&folder, &python::is_usable) {
            debug!(
                "hook {} uses the environment in {}",
                hook.id(),
                folder.display()
            );
            return Ok(environment);
        }
        debug!(
            "hook {} has no usable environment in {}",
            hook.id(),
            folder.display()
        );

        // A build writes into the clone, which several environments may share.
        let _build_lock = match clone {
            Some(clone) => {
                let lock = Lock::open(&clone.folder.join(".git/building.lock"))?;
                Some(lock.take(self.context.cancel())?)
            }
            None => None,
        };

        let build_dir = self.source_folder(clone);
        python::ensure(self.context, &folder, version, &packages, build_dir)
    }

    /// Where an environment lives. Hooks that agree in all three arguments share one.
    fn python_folder(
        &self,
        clone: Option<&InstallDir>,
        version: Option<&str>,
        packages: &[String],
    ) -> PathBuf {
        // In the key, an empty part stands for a local hook, and for the host's Python.
        let clone_folder = clone.map(|clone| files::slashed(&clone.folder));
        let mut parts = vec![
            clone_folder.as_deref().unwrap_or_default(),
            version.unwrap_or_default(),
        ];
        parts.extend(packages.iter().map(String::as_str));

        let key = hash::of_texts(parts);
        self.context
            .home
            .hooks()
            .join(format!("python-{}", &key[..16]))
    }
}

/// The words of the hook's `entry`. There is at least one.
fn entry_words(hook: &Hook) -> Result<Vec<String>, CommandError> {
    match hook.keys.entry.as_deref().and_then(entry::split) {
        Some(words) if !words.is_empty() => Ok(words),
        _ => Err(CommandError::InvalidEntry {
            id: hook.id().to_owned(),
        }),
    }
}
