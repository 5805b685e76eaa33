//! Where CUDA toolkits may be.

pub mod host_compiler;
mod nvcc_call;
mod toolkit;
mod view;

use std::path::{Path, PathBuf};

use semver::Version;

pub use self::toolkit::{Toolkit, found};
use super::version;
use gates_config::eval::Scope;
use gates_host::compilers::TOOLKIT_VARIABLES;
use gates_host::env::Env;
use gates_host::{Os, files};

/// From CUDA 13 on, the DLLs are not in `bin`: the installer uses the first of these, and the wheels the second.
pub const DLL_FOLDERS: [&str; 2] = ["bin/x64", "bin/x86_64"];

fn nvcc_under(root: &Path) -> [PathBuf; 2] {
    ["bin", "Library/bin"].map(|bin| {
        root.join(bin)
            .join(format!("nvcc{}", Os::HERE.exe_suffix()))
    })
}

/// The folders in `parent` whose names start with `prefix`, the newest version first.
fn versioned(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = files::list(parent)
        .unwrap_or_default()
        .into_iter()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    folders.sort_by_key(|folder| {
        version::parse(&folder.file_name().unwrap_or_default().to_string_lossy())
            .map(std::cmp::Reverse)
    });
    folders
}

/// NVIDIA's installer for Windows sets `CUDA_PATH_V12_4` and the like.
fn version_in_variable(name: &std::ffi::OsStr) -> Option<Version> {
    let name = name.to_str()?.to_uppercase();
    version::parse(&name.strip_prefix("CUDA_PATH_V")?.replace('_', "."))
}

/// The nvcc that one of the `TOOLKIT_VARIABLES` points at.
pub fn named_by(variable: &str, env: &Env, dir: &Path) -> Option<PathBuf> {
    let value = env.get(variable)?;
    if variable == "CUDACXX" {
        env.which(value, dir)
    } else {
        nvcc_under(value.as_ref())
            .into_iter()
            .find(|nvcc| nvcc.is_file())
    }
}

/// Every nvcc on this host: those that `[env]` points at, then the caller's, then the others. `scope` is without
/// `[env]`, and `env` is with it.
pub fn candidates(scope: &Scope, env: &Env, dir: &Path) -> Vec<PathBuf> {
    let config = &scope.config;
    let (declared, inherited): (Vec<&str>, Vec<&str>) = TOOLKIT_VARIABLES
        .iter()
        .partition(|name| config.env.get(name).is_some());
    let named = |variables: &[&str]| {
        Vec::from_iter(variables.iter().filter_map(|name| named_by(name, env, dir)))
    };

    let on_path = |folders: Vec<PathBuf>| {
        folders
            .into_iter()
            .map(|folder| folder.join(format!("nvcc{}", Os::HERE.exe_suffix())))
    };

    let mut found = named(&declared);

    // A cell that names its toolkit must not be built with another.
    let is_cells_own = |name: &&str| {
        env.get(name).is_some()
            && config
                .env
                .get(name)
                .is_some_and(|value| config.reads_cell(value.exprs()))
    };

    if scope.values.cell.is_some() && declared.iter().any(is_cells_own) {
        return startable(&found);
    }

    let mut added = env.folders("PATH");
    let callers = scope.env().folders("PATH");
    added.retain(|folder| !callers.contains(folder));
    found.extend(on_path(added));
    found.extend(named(&inherited));
    found.extend(on_path(env.folders("PATH")));
    let mut by_version: Vec<_> = env
        .iter()
        .filter_map(|(name, root)| Some((version_in_variable(name)?, root)))
        .collect();
    by_version.sort();
    found.extend(
        by_version
            .into_iter()
            .rev()
            .flat_map(|(_, root)| nvcc_under(root.as_ref())),
    );
    found.extend(named(&["CONDA_PREFIX"]));
    let standard = match Os::HERE {
        Os::Linux => [
            versioned("/usr/local".as_ref(), "cuda"),
            versioned("/opt".as_ref(), "cuda"),
        ]
        .concat(),
        Os::Windows => env
            .get("ProgramFiles")
            .map(|programs| {
                versioned(
                    &Path::new(programs).join("NVIDIA GPU Computing Toolkit/CUDA"),
                    "v",
                )
            })
            .unwrap_or_default(),
    };

    found.extend(standard.iter().flat_map(|root| nvcc_under(root)));
    startable(&found)
}

/// Each once.
fn startable(found: &[PathBuf]) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    found
        .iter()
        .filter_map(|nvcc| as_it_must_be_started(nvcc))
        .filter(|nvcc| seen.insert(nvcc.clone()))
        .collect()
}

/// nvcc finds its own files from the path that it is started by, so a link to it will not do. A link to
/// another program, such as ccache, works only by its own name.
fn as_it_must_be_started(nvcc: &Path) -> Option<PathBuf> {
    let real = files::canonical(nvcc).ok().filter(|real| real.is_file())?;
    let is_nvcc = real
        .file_stem()
        .is_some_and(|name| name.eq_ignore_ascii_case("nvcc"));
    Some(if is_nvcc { real } else { nvcc.to_owned() })
}
