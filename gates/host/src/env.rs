//! An environment as a value. The runner never changes its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::debug;

use crate::Os;

/// What `git rev-parse --local-env-vars` lists, less the two that carry `git -c`. A hook gets
/// these, and a step's own `git init` would then act on the user's repository.
const GIT_REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// A workflow cannot set a variable only where it has a value, and an empty one would hide what the
/// CI runner provides. So a workflow passes each as an override, with this prefix on its name.
pub const CI_VARIABLE_PREFIX: &str = "GATES_VAR_";
/// As [`CI_VARIABLE_PREFIX`], for a secret. A secret goes before a plain variable of the same name.
pub const CI_SECRET_PREFIX: &str = "GATES_SECRET_";
/// The most that the compiler cache, and the results, may take in a job that saves them with CI.
pub const CACHE_LIMIT_VARIABLE: &str = "GATES_CACHE_LIMIT";
/// With `true`, the remote cache is only read.
pub const READ_ONLY_VARIABLE: &str = "GATES_REMOTE_READ_ONLY";
/// Lists the variables whose values have come from a workflow's secrets.
const MASKED: &str = "GATES_MASKED";

#[derive(Debug, thiserror::Error)]
#[error("{} cannot go on PATH: its name holds the separator", .0.display())]
struct SeparatorInFolder(PathBuf);

/// Variables by name. Names ignore case on Windows, as the system's do. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Env(Arc<BTreeMap<OsString, (OsString, OsString)>>);

/// Whether `cargo run` or a git hook sets the variable for the runner alone.
fn is_for_the_runner_alone(name: &str) -> bool {
    // A nested cargo would see cargo's variables change, and rebuild.
    name.starts_with("CARGO_PKG_")
        || name.starts_with("CARGO_MANIFEST_")
        || GIT_REPOSITORY_VARIABLES.contains(&name)
}

fn is_rustlib(folder: &Path) -> bool {
    folder.iter().any(|part| part == "rustlib")
}

/// What a name is looked up by. The map's values keep the name as it was written.
fn key(name: &OsStr) -> OsString {
    match Os::HERE {
        Os::Linux => name.to_owned(),
        Os::Windows => name.to_ascii_uppercase(),
    }
}

impl Env {
    /// The runner's environment, less what `cargo run` and git's hooks add for the runner alone.
    pub fn inherited() -> Env {
        let mut env = Env::default();
        for (name, value) in std::env::vars_os() {
            if !name.to_str().is_some_and(is_for_the_runner_alone) {
                env.set(&name, value);
            }
        }

        if std::env::var_os("CARGO_MANIFEST_DIR").is_some() {
            env.drop_cargo_library_folders();
        }

        env.apply_ci_overrides();
        env
    }

    fn apply_ci_overrides(&mut self) {
        let before = self.clone();
        for prefix in [CI_VARIABLE_PREFIX, CI_SECRET_PREFIX] {
            for (prefixed, value) in before.iter() {
                if let Some(name) = prefixed.to_str().and_then(|text| text.strip_prefix(prefix)) {
                    self.apply_ci_override(prefix, name, value);
                }
            }
        }

        // The CI runner's session token is valid only with the CI runner's own keys.
        if self.has_replaced("AWS_ACCESS_KEY_ID", &before)
            && !self.has_replaced("AWS_SESSION_TOKEN", &before)
        {
            self.remove("AWS_SESSION_TOKEN");
        }
    }

    fn apply_ci_override(&mut self, prefix: &str, name: &str, value: &OsStr) {
        self.remove(&format!("{prefix}{name}"));
        if value.is_empty() || name.is_empty() {
            return;
        }

        debug!("{name} is set from {prefix}{name}");
        self.set(name, value);
        if prefix == CI_SECRET_PREFIX {
            let earlier = self.text(MASKED).unwrap_or_default();
            self.set(MASKED, format!("{earlier} {name}"));
        }
    }

    /// Whether a variable had a value in `before`, and has another here.
    fn has_replaced(&self, name: &str, before: &Env) -> bool {
        before
            .get(name)
            .is_some_and(|old| Some(old) != self.get(name))
    }

    /// The names and values that have come from a workflow's secrets.
    pub fn ci_secrets(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let names = self
            .text(MASKED)
            .into_iter()
            .flat_map(str::split_whitespace);
        names.filter_map(|name| Some((name, self.get(name)?)))
    }

    /// `cargo run` puts its own folders on the library path, so `cargo xtask` and `xtask` would
    /// give steps different libraries to find.
    fn drop_cargo_library_folders(&mut self) {
        let name = match Os::HERE {
            Os::Linux => "LD_LIBRARY_PATH",
            Os::Windows => "PATH",
        };

        let Ok(exe) = std::env::current_exe() else {
            return;
        };
        let (Some(target), Some(old)) = (exe.parent(), self.get(name)) else {
            return;
        };

        // Cargo adds the target folder, `lib/rustlib/<triple>/lib`, and the `lib` above that.
        let all: Vec<PathBuf> = std::env::split_paths(old).collect();
        let toolchain_lib = all
            .iter()
            .filter(|dir| is_rustlib(dir))
            .find_map(|dir| dir.ancestors().nth(3));
        let kept = all.iter().filter(|dir| {
            !dir.starts_with(target) && !is_rustlib(dir) && Some(dir.as_path()) != toolchain_lib
        });

        match std::env::join_paths(kept) {
            Ok(joined) if joined.is_empty() => self.remove(name),
            Ok(joined) => self.set(name, joined),
            Err(error) => debug!("{name} keeps cargo's folders: {error}"),
        }
    }

    /// Whether one is an unchanged clone of the other, which is quicker to tell than equality.
    pub fn is_clone_of(&self, other: &Env) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The value, unless it is empty: CI hands forks empty secrets, so empty counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.0.get(&key(name.as_ref()))?;
        if value.is_empty() { None } else { Some(value) }
    }

    /// As `get`, and `None` as well for a value that is not Unicode.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl Into<OsString>) {
        let name = name.as_ref();
        Arc::make_mut(&mut self.0).insert(key(name), (name.to_owned(), value.into()));
    }

    /// For a list of variables in which an empty one stands for an unset one.
    pub fn set_or_remove(&mut self, name: &str, value: &str) {
        if value.is_empty() {
            self.remove(name)
        } else {
            self.set(name, value)
        }
    }

    pub fn remove(&mut self, name: &str) {
        let key = key(name.as_ref());
        if self.0.contains_key(&key) {
            Arc::make_mut(&mut self.0).remove(&key);
        }
    }

    /// Every name, as it was written, with its value. Empty values are among them.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0
            .values()
            .map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The folders that a variable such as PATH lists.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        match self.get(name) {
            Some(value) => std::env::split_paths(value).collect(),
            None => Vec::new(),
        }
    }

    /// Puts folders in front of PATH.
    pub fn prepend_path(&mut self, folders: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
        let mut all: Vec<PathBuf> = folders.into_iter().collect();
        if all.is_empty() {
            return Ok(());
        }

        for folder in &all {
            if std::env::join_paths([folder]).is_err() {
                return Err(io::Error::other(SeparatorInFolder(folder.clone())));
            }
        }

        all.extend(self.folders("PATH"));
        self.set("PATH", std::env::join_paths(all).map_err(io::Error::other)?);
        Ok(())
    }

    /// The user's home folder.
    pub fn home(&self) -> Option<PathBuf> {
        let name = match Os::HERE {
            Os::Linux => "HOME",
            Os::Windows => "USERPROFILE",
        };
        self.get(name)
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
    }

    /// The folder in which programs keep the user's settings.
    pub fn config_folder(&self) -> Option<PathBuf> {
        let name = match Os::HERE {
            Os::Linux => "XDG_CONFIG_HOME",
            Os::Windows => "APPDATA",
        };

        let named = self
            .get(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        named.or_else(|| Some(self.home()?.join(".config")))
    }

    /// Puts the home folder in for a leading `~`, as a shell would have.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    /// The program that `name` means in `dir` with this PATH.
    pub fn which(&self, name: impl AsRef<OsStr>, dir: &Path) -> Option<PathBuf> {
        which::which_in(name, self.get("PATH"), dir).ok()
    }
}
