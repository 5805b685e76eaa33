//! Finding CUDA toolkits, and the GPUs.

use std::path::{Path, PathBuf};

use semver::Version;

use super::version;
use crate::eval::{Cuda, ToolFacts};
use crate::host::env::Env;
use crate::host::process::{Command, Owner, Stdio};
use crate::host::{Os, files};

/// From CUDA 13 on, the DLLs are not in `bin`: the installer uses the first of these, and the wheels the second.
pub(crate) const DLL_FOLDERS: [&str; 2] = ["bin/x64", "bin/x86_64"];

fn nvcc_under(root: &Path) -> [PathBuf; 2] {
    ["bin", "Library/bin"].map(|bin| root.join(bin).join(format!("nvcc{}", Os::HERE.exe_suffix())))
}

/// The folders in `parent` whose names start with `prefix`, the newest version first.
pub fn versioned(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = files::list(parent)
        .unwrap_or_default()
        .into_iter()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    folders.sort_by_key(|folder| {
        version::parse(&folder.file_name().unwrap_or_default().to_string_lossy()).map(std::cmp::Reverse)
    });
    folders
}

/// NVIDIA's installer for Windows sets `CUDA_PATH_V12_4` and the like.
fn version_in_variable(name: &std::ffi::OsStr) -> Option<Version> {
    let name = name.to_str()?.to_uppercase();
    version::parse(&name.strip_prefix("CUDA_PATH_V")?.replace('_', "."))
}

/// Every nvcc on this host, the one that the user pointed at first.
pub fn candidates(env: &Env, dir: &Path) -> Vec<PathBuf> {
    let named = |names: &[&str]| {
        names.iter().filter_map(|name| env.get(name)).flat_map(|root| nvcc_under(root.as_ref())).collect::<Vec<_>>()
    };
    let mut found: Vec<PathBuf> = env.get("CUDACXX").and_then(|nvcc| env.which(nvcc, dir)).into_iter().collect();
    found.extend(named(&["CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT", "CUDA_ROOT"]));
    found.extend(env.folders("PATH").iter().map(|folder| folder.join(format!("nvcc{}", Os::HERE.exe_suffix()))));
    let mut by_version: Vec<_> =
        env.iter().filter_map(|(name, root)| Some((version_in_variable(name)?, root))).collect();
    by_version.sort();
    found.extend(by_version.into_iter().rev().flat_map(|(_, root)| nvcc_under(root.as_ref())));
    found.extend(named(&["CONDA_PREFIX"]));
    let standard = match Os::HERE {
        Os::Linux => [versioned("/usr/local".as_ref(), "cuda"), versioned("/opt".as_ref(), "cuda")].concat(),
        Os::Windows => env
            .get("ProgramFiles")
            .map(|programs| versioned(&Path::new(programs).join("NVIDIA GPU Computing Toolkit/CUDA"), "v"))
            .unwrap_or_default(),
    };
    found.extend(standard.iter().flat_map(|root| nvcc_under(root)));
    let mut seen = std::collections::HashSet::new();
    // nvcc finds its own files from where it is, so a link to it elsewhere will not do.
    found
        .iter()
        .filter_map(|nvcc| files::canonical(nvcc).ok())
        .filter(|nvcc| nvcc.is_file() && seen.insert(nvcc.clone()))
        .collect()
}

pub fn root_of(nvcc: &Path) -> &Path {
    nvcc.ancestors().nth(2).unwrap_or(nvcc)
}

/// What steps and CMake get.
pub fn tool_facts(nvcc: &Path, version: &Version, env: &Env) -> ToolFacts {
    let root = files::slashed(root_of(nvcc));
    let mut variables = vec![("CUDACXX".to_owned(), files::slashed(nvcc))];
    variables.extend(["CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"].map(|name| (name.to_owned(), root.clone())));
    let is_first =
        env.which("nvcc", nvcc).and_then(|first| files::canonical(&first).ok()).is_some_and(|first| first == nvcc);
    let mut path = Vec::new();
    if !is_first {
        path.extend(nvcc.parent().map(Path::to_owned));
    }
    path.extend(DLL_FOLDERS.iter().map(|name| root_of(nvcc).join(name)).filter(|folder| folder.is_dir()));
    ToolFacts { version: Some(version.to_string()), program: nvcc.to_owned(), path, env: variables }
}

/// What templates see as `cuda`.
pub fn found(nvcc: &ToolFacts) -> Cuda {
    let major_and_minor: Vec<&str> = nvcc.version.as_deref().unwrap_or_default().split('.').take(2).collect();
    Cuda::Found {
        version: major_and_minor.join("."),
        root: files::slashed(root_of(&nvcc.program)),
        nvcc: files::slashed(&nvcc.program),
    }
}

/// One line for each GPU. Having none, or no driver, is fine.
pub fn gpus(env: &Env, dir: &Path, owner: &Owner) -> Vec<String> {
    let Ok(command) = Command::find("nvidia-smi", dir, env) else { return Vec::new() };
    let query = command.args(["--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]);
    let answer = match query.run(&owner.with_timeout(version::PROBE_TIMEOUT), Stdio::ANSWER) {
        Ok(output) if output.exit.success() => output.stdout,
        _ => return Vec::new(),
    };
    let describe = |line: &str| line.rsplit_once(", ").map(|(gpu, driver)| format!("{gpu}, driver {}", driver.trim()));
    String::from_utf8_lossy(&answer).lines().filter_map(describe).collect()
}
