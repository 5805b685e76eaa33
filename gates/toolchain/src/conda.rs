//! Environments from conda-forge.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::Command;
use gates_host::store::InUse;
use tracing::debug;

/// The quickest first.
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// Where a conda installation keeps its installers.
const INSTALLER_FOLDERS: [&str; 4] = ["Scripts", "Library/bin", "bin", "condabin"];
/// What `conda activate` puts on PATH on Windows, after the prefix itself.
const WINDOWS_FOLDERS: [&str; 5] = [
    "Library/mingw-w64/bin",
    "Library/usr/bin",
    "Library/bin",
    "Scripts",
    "bin",
];

#[derive(Debug, thiserror::Error)]
#[error("installing from conda-forge needs micromamba, mamba or conda, on PATH or under CONDA")]
struct NoInstaller;

impl From<NoInstaller> for Failure {
    fn from(error: NoInstaller) -> Failure {
        Failure::cannot_start(error)
    }
}

/// Makes an environment with these packages in the folder `prefix`.
pub(crate) fn create(context: &Context, packages: &[String], prefix: &Path) -> Result<(), Failure> {
    let mut installer = find_installer(context)?;
    debug!("installing with {}", installer.program.display());

    let downloads = context.home.tools().join("conda-packages");
    let _in_use = InUse::share(&downloads, context.cancel())?;
    if context.env.get("MAMBA_ROOT_PREFIX").is_none() {
        installer = installer.env("MAMBA_ROOT_PREFIX", downloads);
    }

    let listed = packages.join(" ");
    context.say(&format!("installing from conda-forge: {listed}"));

    // With --quiet, micromamba would not say why it fails.
    let create = installer
        .args(["create", "--yes", "--override-channels"])
        .args(["--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(packages);
    context.run_quietly(&create)
}

fn find_installer(context: &Context) -> Result<Command, NoInstaller> {
    installer_candidates(&context.env)
        .iter()
        .find_map(|candidate| context.command(candidate).ok())
        .ok_or(NoInstaller)
}

/// PATH is not enough: an activated shell has only a function of the installer's name, and GitHub's
/// runners set only `CONDA`.
fn installer_candidates(env: &Env) -> Vec<PathBuf> {
    let mut candidates = Vec::from(INSTALLERS.map(PathBuf::from));
    for variable in ["MAMBA_EXE", "CONDA_EXE"] {
        candidates.extend(env.get(variable).map(PathBuf::from));
    }

    if let Some(top) = env.get("CONDA") {
        for name in INSTALLERS {
            for folder in INSTALLER_FOLDERS {
                candidates.push(Path::new(top).join(folder).join(name));
            }
        }
    }
    candidates
}

/// The folders that a program of this environment needs on PATH on Windows.
///
/// The prefix itself is among them only if the program is there: the prefix's `python.exe` is often
/// just a dependency, and would hide the host's.
pub(crate) fn windows_path(prefix: &Path, program: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if which::which_in(program, Some(prefix), prefix).is_ok() {
        folders.push(prefix.to_owned());
    }

    folders.extend(WINDOWS_FOLDERS.map(|inside| prefix.join(inside)));
    folders
}

/// What conda records of each package that it has installed.
#[derive(serde::Deserialize)]
struct PackageRecord {
    name: String,
    files: Vec<PathBuf>,
}

/// The programs of the packages that were asked for, without those of their dependencies.
pub(crate) fn programs_of(prefix: &Path, packages: &[String]) -> io::Result<Vec<PathBuf>> {
    let names: Vec<&str> = packages.iter().map(|spec| package_name(spec)).collect();

    let mut programs = Vec::new();
    for entry in files::list(&prefix.join("conda-meta"))? {
        // The folder holds other things too, such as conda's `history`.
        let record = match read_record(&entry.path()) {
            Ok(record) => record,
            Err(error) => {
                debug!("skipping what is no record of a package: {error}");
                continue;
            }
        };
        if !names.contains(&record.name.as_str()) {
            continue;
        }

        for file in record.files {
            if file.parent() == Some(Path::new("bin")) {
                programs.push(prefix.join(file));
            }
        }
    }
    Ok(programs)
}

/// The name in a spec such as `cmake>=3.28`.
fn package_name(spec: &str) -> &str {
    let spec = spec.split_once("::").map_or(spec, |(_channel, rest)| rest);
    match spec.split_once(['=', '<', '>', '!', '~', ' ', '[']) {
        Some((name, _)) => name,
        None => spec,
    }
}

fn read_record(path: &Path) -> io::Result<PackageRecord> {
    let bytes = std::fs::read(path).at("read", path)?;
    serde_json::from_slice(&bytes)
        .map_err(io::Error::from)
        .at("read", path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_spec_gives_its_packages_name() {
        for spec in ["cmake", "cmake>=3", "cmake~=3.28", "conda-forge::cmake 3.*"] {
            assert_eq!(super::package_name(spec), "cmake");
        }
    }
}
