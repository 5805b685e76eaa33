//! The Pythons that PATH leads to, and what is installed for them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gates_config::syntax::is_identifier;
use gates_host::env::Env;
use gates_host::{Os, files, text};

use super::survey::{self, Entry, Survey};
use super::system;

/// What can be imported, or adds to the search path.
const MODULE_ENDINGS: [&str; 7] = [".py", ".so", ".pyd", ".pth", ".egg-link", ".egg", ".zip"];

/// What the environment tells Python and pyenv.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PythonSettings {
    /// PYTHONPATH.
    pub path: Vec<PathBuf>,
    /// Where `pip install --user` puts packages.
    user_base: Option<PathBuf>,
    pyenv_version: Option<String>,
    checkout: PathBuf,
}

impl PythonSettings {
    pub fn of(env: &Env, checkout: &Path) -> PythonSettings {
        let user_base = match (env.get("PYTHONUSERBASE"), Os::HERE) {
            (Some(given), _) => Some(PathBuf::from(given)),
            (None, Os::Linux) => env.home().map(|home| home.join(".local")),
            (None, Os::Windows) => env
                .get("APPDATA")
                .map(|data| Path::new(data).join("Python")),
        };

        PythonSettings {
            path: env.folders("PYTHONPATH"),
            user_base,
            pyenv_version: env.text("PYENV_VERSION").map(str::to_owned),
            checkout: checkout.to_owned(),
        }
    }
}

/// The top of the installation whose programs are in this folder.
pub(super) fn prefix_of(folder: &Path) -> &Path {
    match folder.parent() {
        Some(above) if folder.ends_with("bin") || folder.ends_with("Scripts") => above,
        _ => folder,
    }
}

fn interpreter_in(folder: &Path) -> Option<PathBuf> {
    let names: &[&str] = match Os::HERE {
        Os::Linux => &["python3", "python"],
        Os::Windows => &["python.exe"],
    };
    names
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

/// The installations that PATH leads to. Each may hold Python's packages, or conda's.
pub(super) fn prefixes(
    path: &[PathBuf],
    settings: &PythonSettings,
    survey: &mut Survey,
) -> BTreeSet<PathBuf> {
    let mut prefixes = BTreeSet::new();
    for folder in BTreeSet::from_iter(path) {
        if system::covers(folder) {
            // The system's pip installs there.
            if Os::HERE == Os::Linux {
                prefixes.insert(PathBuf::from("/usr/local"));
            }
        } else if folder.ends_with("shims") {
            prefixes.extend(behind_shims(folder, settings, survey));
        } else if let Some(interpreter) = interpreter_in(folder) {
            prefixes.insert(prefix_of(folder).to_owned());
            prefixes.extend(base_of(&interpreter, prefix_of(folder)));
        } else if prefix_of(folder).join("conda-meta").is_dir() {
            prefixes.insert(prefix_of(folder).to_owned());
        }
    }

    prefixes.retain(|prefix| !system::covers(prefix));
    prefixes
}

/// The installation that a link leads to, or whose packages a virtual environment sees too.
fn base_of(interpreter: &Path, prefix: &Path) -> Option<PathBuf> {
    let Ok(settings) = text::read(&prefix.join("pyvenv.cfg")) else {
        let real = files::canonical(interpreter).ok()?;
        return Some(prefix_of(real.parent()?).to_owned());
    };

    if !setting(&settings, "include-system-site-packages")?.eq_ignore_ascii_case("true") {
        return None;
    }
    Some(prefix_of(Path::new(setting(&settings, "home")?)).to_owned())
}

fn setting<'a>(settings: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim())
}

/// The versions that pyenv has selected, and all that asdf or mise has installed.
fn behind_shims(shims: &Path, settings: &PythonSettings, survey: &mut Survey) -> Vec<PathBuf> {
    let installs = survey::entries(&shims.with_file_name("installs").join("python"));
    let mut prefixes = Vec::from_iter(installs.into_iter().map(|entry| entry.path));

    let versions = survey::entries(&shims.with_file_name("versions"));
    if versions.is_empty() {
        return prefixes;
    }

    let selected = selected_by_pyenv(&shims.with_file_name("version"), settings, survey);
    for name in selected.split([':', ' ', '\r', '\n']) {
        // `3.12` selects some `3.12.x`.
        let start = format!("{name}.");
        let matching = versions
            .iter()
            .filter(|version| version.name == name || version.name.starts_with(&start));
        prefixes.extend(matching.map(|version| version.path.clone()));
    }
    prefixes
}

fn selected_by_pyenv(global: &Path, settings: &PythonSettings, survey: &mut Survey) -> String {
    if let Some(version) = &settings.pyenv_version {
        return version.clone();
    }

    let folders = settings.checkout.ancestors();
    let local = folders.map(|folder| folder.join(".python-version"));
    for file in local.chain([global.to_owned()]) {
        if file.is_file()
            && survey.watch(&file)
            && let Ok(versions) = text::read(&file)
        {
            return versions;
        }
    }
    "system".to_owned()
}

pub(super) fn add_packages(
    prefixes: &BTreeSet<PathBuf>,
    settings: &PythonSettings,
    survey: &mut Survey,
) {
    let mut sites = BTreeSet::new();
    for prefix in prefixes {
        // A shim stays the same when it leads to another version.
        if let Some(interpreter) =
            interpreter_in(&prefix.join("bin")).or_else(|| interpreter_in(prefix))
        {
            survey.add_file_if_present("python", interpreter);
        }
        sites.extend(sites_in(prefix, survey));
    }

    if let Some(base) = &settings.user_base {
        sites.extend(user_sites_in(base, survey));
    }

    for site in sites {
        add_installed(survey.list(&site), survey);
    }

    for folder in &settings.path {
        let entries = survey.list(folder);
        if entries.iter().any(|entry| is_metadata(&entry.name)) {
            add_installed(entries, survey);
        } else {
            survey.add_file_if_present("archive", folder.clone());
            add_source_tree(entries, "", &settings.checkout, survey);
        }
    }
}

fn sites_in(prefix: &Path, survey: &mut Survey) -> Vec<PathBuf> {
    if Os::HERE == Os::Windows {
        return vec![prefix.join("Lib/site-packages")];
    }

    let mut libraries = survey.list(&prefix.join("lib"));
    if prefix
        .join("lib64")
        .symlink_metadata()
        .is_ok_and(|meta| meta.is_dir())
    {
        libraries.extend(survey.list(&prefix.join("lib64")));
    }

    libraries
        .iter()
        .filter(|entry| entry.is_folder)
        .filter(|entry| entry.name.starts_with("python") || entry.name.starts_with("pypy"))
        .flat_map(|entry| ["site-packages", "dist-packages"].map(|name| entry.path.join(name)))
        .collect()
}

fn user_sites_in(base: &Path, survey: &mut Survey) -> Vec<PathBuf> {
    if Os::HERE == Os::Linux {
        return sites_in(base, survey);
    }

    let versions = survey.list(base);
    Vec::from_iter(
        versions
            .iter()
            .map(|version| version.path.join("site-packages")),
    )
}

fn is_metadata(name: &str) -> bool {
    name.ends_with(".dist-info") || name.ends_with(".egg-info")
}

fn add_module(label: &str, path: PathBuf, survey: &mut Survey) -> bool {
    MODULE_ENDINGS.iter().any(|ending| label.ends_with(ending))
        && survey.add_file_if_present(label, path)
}

/// A package's RECORD has the hash of each of its files, so it tells two builds of one version
/// apart.
fn add_installed(entries: Vec<Entry>, survey: &mut Survey) {
    for Entry { name, path, .. } in entries {
        let has_content = if name.ends_with(".dist-info") {
            survey.add_file_if_present(&name, path.join("RECORD"))
        } else {
            add_module(&name, path, survey)
        };

        if !has_content && name != "__pycache__" {
            survey.add_name(name);
        }
    }
}

/// Modules that no installer has put there are edited in place, so each counts.
fn add_source_tree(entries: Vec<Entry>, package: &str, checkout: &Path, survey: &mut Survey) {
    for entry in entries {
        let label = format!("{package}/{}", entry.name);

        // At the top, a link will do, and a folder without `__init__.py`. Below it, those could lead
        // anywhere.
        let is_package = if package.is_empty() {
            let is_outside = |real: PathBuf| real.is_dir() && !real.starts_with(checkout);
            is_identifier(&entry.name) && files::canonical(&entry.path).is_ok_and(is_outside)
        } else {
            entry.is_folder && entry.path.join("__init__.py").is_file()
        };

        if !is_package {
            add_module(&label, entry.path, survey);
        } else if entry.path != checkout {
            add_source_tree(survey::entries(&entry.path), &label, checkout, survey);
        }
    }
}
