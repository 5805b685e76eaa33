//! Hooks that are programs.

use std::io::Write;
use std::path::PathBuf;

use gates::host::env::Env;
use gates::host::files::{self, At};
use gates::host::process::Command;
use gates::host::stamp::Stamp;
use gates::host::{self, Os, hash};
use gates::step::Failure;
use gates::store::{InstallDir, Lock, Passed, StatCache};
use gates::toolchain::python;

use super::hook::Hook;
use super::{HookResult, HookRun, batch};

/// A command that lacks only its files.
pub(super) struct Prepared {
    pub command: Command,
    serial: bool,
    pub takes_files: bool,
    pub environment: Option<InstallDir>,
}

impl HookRun<'_> {
    pub(super) fn run_external(
        &mut self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        mut files: Vec<usize>,
    ) -> Result<HookResult, Failure> {
        let prepared = self.prepare(hook, clone, files.is_empty())?;
        let mut cache = self.clang_format_cache(hook, &prepared, &files)?;
        if let Some(cache) = &cache {
            self.restamp(&files);
            files.retain(|&index| {
                self.tree.files[index]
                    .stamp
                    .is_some_and(|stamp| cache.get(&self.tree.files[index].entry.path, &stamp).is_none())
            });
            if files.is_empty() {
                return Ok(HookResult::default());
            }
        }
        // clang-format changes only the files that it is given; any other hook may change any.
        let before =
            self.baseline(if cache.is_some() { files.clone() } else { (0..self.tree.files.len()).collect() })?;
        let stamps: Vec<Option<Stamp>> = files.iter().map(|&index| self.tree.files[index].stamp).collect();
        let names: Vec<PathBuf> = files
            .iter()
            .filter(|_| prepared.takes_files)
            .map(|&index| self.tree.argument(&self.tree.files[index]))
            .collect();
        let Prepared { command, serial, .. } = &prepared;
        let fixed: usize =
            command.args.iter().map(|word| batch::cost(word)).sum::<usize>() + batch::cost(command.program.as_ref());
        let jobs =
            if *serial || self.context.env.get("PRE_COMMIT_NO_CONCURRENCY").is_some() { 1 } else { host::cores() };
        let batches = batch::split(&names, batch::limit(Os::HERE, &command.program).saturating_sub(fixed), jobs);
        let runs = host::parallel_on(jobs, &batches, |batch| self.context.collect(&command.clone().args(*batch)));

        let mut result = self.changes(before)?;
        let mut done = 0;
        for (batch, run) in batches.iter().zip(runs) {
            let (exit, output) = run?;
            result.output += &String::from_utf8_lossy(&output);
            if !exit.success() {
                (result.failed, result.exit) = (true, Some(exit));
            } else if let Some(cache) = cache.as_mut().filter(|_| output.is_empty()) {
                for (&index, stamp) in files.iter().zip(&stamps).skip(done).take(batch.len()) {
                    let file = &self.tree.files[index];
                    stamp.filter(|_| file.stamp == *stamp).inspect(|stamp| cache.set(&file.entry.path, stamp, &Passed));
                }
            }
            done += batch.len();
        }
        cache.iter_mut().for_each(StatCache::save);
        result.parse_findings(&self.tree);
        if let Some(log) = hook
            .keys
            .log_file
            .as_ref()
            .filter(|log| !log.is_empty() && (result.failed || hook.keys.verbose == Some(true)))
        {
            let path = self.tree.base.join(log);
            let masked = self.context.events.secrets().mask_text(&result.output);
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(&path)
                .and_then(|mut file| file.write_all(masked.as_bytes()))
                .at("write", &path)?;
        }
        Ok(result)
    }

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

    fn prepare(&self, hook: &Hook, clone: Option<&InstallDir>, no_files: bool) -> Result<Prepared, Failure> {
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
