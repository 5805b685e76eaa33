//! Where CUDA toolkits may be, in the order in which they are tried.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gates_config::eval::Scope;
use gates_host::compilers::{NVCC, TOOLKIT_VARIABLES};
use gates_host::env::Env;
use gates_host::{Os, files};
use semver::Version;
use tracing::debug;

use crate::folder::entries_if_readable;
use crate::version;

/// Every nvcc on this host: those that `[env]` points at, then the caller's, then the others.
/// `scope` is without `[env]`, and `env` is with it.
pub(crate) fn candidates(scope: &Scope, env: &Env, dir: &Path) -> Vec<PathBuf> {
    let (declared, inherited): (Vec<&str>, Vec<&str>) = TOOLKIT_VARIABLES
        .iter()
        .partition(|name| scope.config.env.get(name).is_some());

    let mut found = Candidates::default();
    for variable in &declared {
        found.add(variable, named_by(variable, env, dir));
    }

    // A cell that names its toolkit must not be built with another.
    if let Some(variable) = declared
        .iter()
        .find(|name| is_set_by_cell(scope, env, name))
    {
        debug!("no other toolkit is considered, since the cell sets {variable}");
        return found.0;
    }

    let path = env.folders("PATH");
    let callers_path = scope.env().folders("PATH");
    let added_to_path = path.iter().filter(|folder| !callers_path.contains(folder));
    found.add("PATH in [env]", added_to_path.map(|folder| nvcc_in(folder)));

    for variable in &inherited {
        found.add(variable, named_by(variable, env, dir));
    }
    found.add("PATH", path.iter().map(|folder| nvcc_in(folder)));

    for root in roots_in_versioned_variables(env) {
        found.add("a CUDA_PATH_V variable", nvcc_under(root));
    }
    found.add("CONDA_PREFIX", named_by("CONDA_PREFIX", env, dir));
    for root in standard_roots(env) {
        found.add("a standard folder", nvcc_under(&root));
    }
    found.0
}

/// The compilers found so far, each once.
#[derive(Default)]
struct Candidates(Vec<PathBuf>);

impl Candidates {
    /// Adds those of `paths` that exist. `origin` is for the debug log.
    fn add(&mut self, origin: &str, paths: impl IntoIterator<Item = PathBuf>) {
        for nvcc in paths.into_iter().filter_map(as_it_must_be_started) {
            if !self.0.contains(&nvcc) {
                debug!("{} is a candidate, from {origin}", nvcc.display());
                self.0.push(nvcc);
            }
        }
    }
}

/// nvcc finds its own files from the path that it is started by, so a link to it will not do. A
/// link to another program, such as ccache, works only under the link's name.
fn as_it_must_be_started(nvcc: PathBuf) -> Option<PathBuf> {
    // Most paths are guesses, so one that leads nowhere is no error.
    let real = files::canonical(&nvcc).ok()?;
    if !real.is_file() {
        return None;
    }

    let is_nvcc = real
        .file_stem()
        .is_some_and(|name| name.eq_ignore_ascii_case(NVCC));
    Some(if is_nvcc { real } else { nvcc })
}

/// Whether `[env]` gives the variable a value that depends on the cell.
fn is_set_by_cell(scope: &Scope, env: &Env, variable: &str) -> bool {
    let config = &scope.config;
    let Some(value) = config.env.get(variable) else {
        return false;
    };

    scope.values.cell.is_some() && env.get(variable).is_some() && config.reads_cell(value.exprs())
}

/// The nvcc that a variable points at. `CUDACXX` names the program, and any other a toolkit's root.
pub(super) fn named_by(variable: &str, env: &Env, dir: &Path) -> Option<PathBuf> {
    let value = env.get(variable)?;
    if variable == "CUDACXX" {
        return env.which(value, dir);
    }

    let places = nvcc_under(Path::new(value));
    places.into_iter().find(|nvcc| nvcc.is_file())
}

pub(super) fn nvcc_in(folder: &Path) -> PathBuf {
    folder.join(format!("{NVCC}{}", Os::HERE.exe_suffix()))
}

/// The second place is conda's on Windows.
fn nvcc_under(root: &Path) -> [PathBuf; 2] {
    [
        nvcc_in(&root.join("bin")),
        nvcc_in(&root.join("Library/bin")),
    ]
}

/// NVIDIA's installer for Windows sets `CUDA_PATH_V12_4` and the like. The newest comes first.
fn roots_in_versioned_variables(env: &Env) -> Vec<&Path> {
    let mut roots = Vec::new();
    for (name, root) in env.iter() {
        if let Some(version) = version_in_variable(name) {
            roots.push((version, root));
        }
    }

    roots.sort();
    let newest_first = roots.into_iter().rev();
    newest_first.map(|(_, root)| Path::new(root)).collect()
}

fn version_in_variable(name: &OsStr) -> Option<Version> {
    let name = name.to_str()?.to_uppercase();
    version::parse(&name.strip_prefix("CUDA_PATH_V")?.replace('_', "."))
}

/// Where installers put toolkits.
fn standard_roots(env: &Env) -> Vec<PathBuf> {
    match Os::HERE {
        Os::Linux => {
            let mut roots = versioned_folders(Path::new("/usr/local"), "cuda");
            roots.extend(versioned_folders(Path::new("/opt"), "cuda"));
            roots
        }
        Os::Windows => {
            let Some(programs) = env.get("ProgramFiles") else {
                return Vec::new();
            };
            let parent = Path::new(programs).join("NVIDIA GPU Computing Toolkit/CUDA");
            versioned_folders(&parent, "v")
        }
    }
}

/// The folders in `parent` whose names start with `prefix`. Those without a dotted version, such as
/// `/usr/local/cuda`, come first, and then the others from the newest down.
fn versioned_folders(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut entries = entries_if_readable(parent);
    entries.retain(|entry| {
        let name = entry.file_name();
        name.as_encoded_bytes().starts_with(prefix.as_bytes())
    });

    entries.sort_by_key(|entry| version::parse(&entry.file_name().to_string_lossy()).map(Reverse));
    entries.iter().map(|entry| entry.path()).collect()
}
