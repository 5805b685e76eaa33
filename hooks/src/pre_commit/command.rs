//! The command line of a hook that is a program, and the environment that it runs in.

use gates::host::env::Env;
use gates::host::process::Command;
use gates::host::{Os, files, hash};
use gates::step::Failure;
use gates::store::{InstallDir, Lock};
use gates::toolchain::python;

use super::hook::Hook;
use super::hook_run::HookRun;

/// A command that lacks only its files.
pub(super) struct Prepared {
    pub command: Command,
    pub serial: bool,
    pub takes_files: bool,
    pub environment: Option<InstallDir>,
}

impl HookRun<'_> {
    /// Readies all that the hook needs, short of its own program.
    pub(super) fn install(&self, hook: &Hook, clone: Option<&InstallDir>) -> Result<(), Failure> {
        let is_direct = ["system", "unsupported", "script", "unsupported_script"].contains(&hook.language());
        if is_direct || self.environment(hook, clone)?.is_some() {
            Ok(())
        } else {
            self.find_delegate(hook, &self.context.env).map(drop)
        }
    }

    /// The program that runs a hook in a language that we do not install.
    fn find_delegate(&self, hook: &Hook, env: &Env) -> Result<Command, Failure> {
        let delegate =
            ["prek", "pre-commit"].into_iter().find_map(|name| Command::find(name, &self.tree.base, env).ok());
        delegate.ok_or_else(|| {
            let (id, language) = (&hook.keys.id, hook.language());
            let fix = "put prek or pre-commit on PATH, or name the hook in `skip`";
            Failure::CannotStart(format!("hook `{id}`: xtask does not install `{language}` hooks itself; {fix}"))
        })
    }

    /// Builds the hook's environment, if its language has one.
    fn environment(&self, hook: &Hook, clone: Option<&InstallDir>) -> Result<Option<InstallDir>, Failure> {
        if !["python", "python_venv"].contains(&hook.language()) {
            return Ok(None);
        }
        let own = hook.keys.language_version.as_ref().filter(|version| *version != "default");
        let version = own
            .or(self.config.default_language_version.get("python"))
            .map(String::as_str)
            .filter(|version| !["default", "system"].contains(version));
        let mut packages: Vec<String> = clone.map(|_| ".".to_owned()).into_iter().collect();
        packages.extend(hook.keys.additional_dependencies.iter().flatten().cloned());
        let from = clone.map_or(&self.tree.base, |clone| &clone.folder);
        let origin = clone.map(|clone| files::slashed(&clone.folder)).unwrap_or_default();
        let key = hash::of_texts(
            [&origin, version.unwrap_or_default()].into_iter().chain(packages.iter().map(String::as_str)),
        );
        let folder = self.context.home.hooks().join(format!("python-{}", &key[..16]));
        if let Some(ready) = InstallDir::open(&folder, &python::is_usable) {
            return Ok(Some(ready));
        }
        // A build writes into the repository, which several environments may share.
        let take_lock =
            |clone: &InstallDir| Lock::open(&clone.folder.join(".git/building.lock"))?.take(self.context.cancel());
        let _building = clone.map(take_lock).transpose()?;
        python::ensure(self.context, &folder, version, &packages, from).map(Some)
    }

    pub(super) fn prepare(&self, hook: &Hook, clone: Option<&InstallDir>, no_files: bool) -> Result<Prepared, Failure> {
        let (keys, base) = (&hook.keys, &self.tree.base);
        let mut env = self.context.env.clone();
        env.set("PRE_COMMIT", "1");
        self.checked.variables.iter().for_each(|(name, value)| env.set(name, value));
        self.tree
            .repo
            .iter()
            .filter_map(|repo| repo.index_file.as_ref())
            .for_each(|index| env.set("GIT_INDEX_FILE", index));
        let invalid = |message: &str| Failure::CannotStart(format!("hook `{}`: {message}", keys.id));
        let environment = self.environment(hook, clone)?;
        let mut words = shlex::split(keys.entry.as_deref().unwrap_or_default())
            .filter(|words| !words.is_empty())
            .ok_or_else(|| invalid("its `entry` is empty, or has an unclosed quote"))?;
        match (hook.language(), &environment) {
            (_, Some(environment)) => python::activate(&environment.folder, &mut env)?,
            ("script" | "unsupported_script", _) => {
                words[0] = files::slashed(&clone.map_or(base, |clone| &clone.folder).join(&words[0]))
            }
            ("system" | "unsupported", _) => {}
            _ => return self.prepare_delegated(hook, self.find_delegate(hook, &env)?, no_files),
        }
        // Windows does not know `#!`, so there the line is read here.
        let script = base.join(&words[0]);
        if Os::HERE == Os::Windows && script.is_file() {
            let line = std::fs::File::open(&script).and_then(file_identify::parse_shebang).unwrap_or_default();
            words.splice(
                0..0,
                line.iter().enumerate().map(|(index, word)| {
                    if index == 0 { word.rsplit('/').next().unwrap_or(word) } else { word }.to_owned()
                }),
            );
        }
        let command = gates::toolchain::find_interpreter(&words[0], base, &env)
            .map_err(|error| invalid(&error.to_string()))?
            .args(&words[1..])
            .args(keys.args());
        Ok(Prepared {
            command,
            serial: keys.require_serial == Some(true),
            takes_files: keys.pass_filenames != Some(false),
            environment,
        })
    }

    /// The peer gets a config with just this hook, and the files that were already chosen for it.
    fn prepare_delegated(&self, hook: &Hook, delegate: Command, no_files: bool) -> Result<Prepared, Failure> {
        let mut keys = serde_json::to_value(&hook.keys).unwrap_or_default();
        let takes_files = hook.keys.pass_filenames != Some(false) && !no_files;
        let own = serde_json::json!({
            "name": hook.name(), "files": "", "exclude": "^$", "types": [], "types_or": [], "exclude_types": [], "stages": ["manual"],
            "always_run": true, "pass_filenames": takes_files, "log_file": null,
        });
        if let (Some(keys), Some(own)) = (keys.as_object_mut(), own.as_object()) {
            keys.extend(own.clone());
            keys.retain(|_, value| !value.is_null());
        }
        let mut repository = serde_json::json!({ "repo": hook.source.0, "hooks": [keys] });
        hook.source.1.iter().for_each(|rev| repository["rev"] = rev.as_str().into());
        let config = serde_json::json!({ "repos": [repository], "default_language_version": self.config.default_language_version });
        let file = self.context.temp_file(".yaml", config.to_string().as_bytes())?;
        // Without `--files` the peer would stash the user's changes.
        let command = delegate
            .args(["run", "--hook-stage", "manual", "--config"])
            .arg(file)
            .arg("--files")
            .args((!takes_files).then_some(&self.config_file));
        Ok(Prepared { command, serial: true, takes_files, environment: None })
    }
}
