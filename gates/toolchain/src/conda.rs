//! Environments from conda-forge.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::files;
use gates_host::process::Command;
use gates_host::store::InUse;

/// The quickest first.
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// What `conda activate` puts on PATH on Windows, after the prefix itself.
const WINDOWS_FOLDERS: [&str; 5] = [
    "Library/mingw-w64/bin",
    "Library/usr/bin",
    "Library/bin",
    "Scripts",
    "bin",
];

pub(super) fn create(context: &Context, packages: &[String], prefix: &Path) -> Result<(), Failure> {
    let Some(mut installer) = find_installer(context) else {
        let message =
            "installing from conda-forge needs micromamba, mamba or conda, on PATH or under CONDA";
        return Err(Failure::CannotStart(message.to_owned()));
    };

    let downloads = context.home.tools().join("conda-packages");
    let _in_use = InUse::share(&downloads, context.cancel())?;
    if context.env.get("MAMBA_ROOT_PREFIX").is_none() {
        installer = installer.env("MAMBA_ROOT_PREFIX", downloads);
    }

    context.say(&format!(
        "installing from conda-forge: {}",
        packages.join(" ")
    ));

    // With --quiet, micromamba would not say why it fails.
    let create = [
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ];
    context.run_quietly(&installer.args(create).arg(prefix).args(packages))
}

/// An activated shell has only a function of that name, and GitHub's runners set only `CONDA`.
fn find_installer(context: &Context) -> Option<Command> {
    let mut places = Vec::from(INSTALLERS.map(PathBuf::from));
    places.extend(
        ["MAMBA_EXE", "CONDA_EXE"]
            .iter()
            .filter_map(|name| context.env.get(name))
            .map(PathBuf::from),
    );
    if let Some(top) = context.env.get("CONDA") {
        for name in INSTALLERS {
            places.extend(
                ["Scripts", "Library/bin", "bin", "condabin"]
                    .map(|bin| Path::new(top).join(bin).join(name)),
            );
        }
    }

    places.iter().find_map(|place| context.command(place).ok())
}

/// The folders that a program of this prefix needs on PATH on Windows. The prefix itself is among them only for its
/// own programs: its `python.exe` is often just a dependency, and would hide the host's.
pub(super) fn windows_path(prefix: &Path, program: &str) -> Vec<PathBuf> {
    let mut folders = Vec::from(WINDOWS_FOLDERS.map(|inside| prefix.join(inside)));
    if which::which_in(program, Some(prefix), prefix).is_ok() {
        folders.insert(0, prefix.to_owned());
    }
    folders
}

/// What conda records of each package that it has installed.
#[derive(serde::Deserialize)]
struct CondaRecord {
    name: String,
    files: Vec<PathBuf>,
}

/// The programs of the packages that were asked for, and not those of their dependencies.
pub(super) fn programs_of(prefix: &Path, packages: &[String]) -> io::Result<Vec<PathBuf>> {
    let names: Vec<&str> = packages
        .iter()
        .filter_map(|package| package.split(['=', '<', '>', '!', ' ', '[']).next())
        .collect();
    let mut programs = Vec::new();
    for entry in files::list(&prefix.join("conda-meta"))? {
        let bytes = std::fs::read(entry.path()).unwrap_or_default();
        let Ok(record) = serde_json::from_slice::<CondaRecord>(&bytes) else {
            continue;
        };

        if names.contains(&record.name.as_str()) {
            let in_bin = record
                .files
                .iter()
                .filter(|file| file.parent() == Some("bin".as_ref()));
            programs.extend(in_bin.map(|file| prefix.join(file)));
        }
    }
    Ok(programs)
}
