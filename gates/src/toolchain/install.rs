//! Installing tools under `GATES_HOME`, which needs no admin rights.

use std::io;
use std::path::{Path, PathBuf};

use super::download::download;
use super::{Missing, python};
use crate::config::Tool;
use crate::eval::{EvalError, Scope};
use crate::host::files::{self, At};
use crate::host::{Os, hash};
use crate::shell;
use crate::step::{Context, Failure};
use crate::store::Home;

/// Holds just the tool's own programs. All of an environment's would shadow the system's python or openssl.
const OWN_PROGRAMS: &str = "xtask-bin";

pub(super) enum Source {
    Url { url: String, sha256: String },
    Pypi(Vec<String>),
    Conda(Vec<String>),
}

impl Source {
    pub fn of(scope: &Scope, tool: &Tool) -> Result<Option<Source>, EvalError> {
        let list = |key: &Option<_>| {
            key.as_ref().and_then(|value| scope.on_this_system(value)).map(|value| scope.texts(value)).transpose()
        };
        Ok(match (scope.optional_text(tool.url.as_ref())?, &tool.sha256) {
            (Some(url), Some(sha256)) => Some(Source::Url { url, sha256: scope.text(sha256)?.trim().to_lowercase() }),
            _ => list(&tool.pypi)?.map(Source::Pypi).or(list(&tool.conda)?.map(Source::Conda)),
        })
    }

    pub fn folder(&self, home: &Home, name: &str) -> PathBuf {
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(20).collect();
        let (kind, parts) = match self {
            Source::Url { url, sha256 } => ("url", vec![url.clone(), sha256.clone()]),
            Source::Pypi(packages) => ("pypi", packages.clone()),
            Source::Conda(packages) => ("conda", packages.clone()),
        };
        let key = hash::of_texts([Os::HERE.name(), kind].into_iter().chain(parts.iter().map(String::as_str)));
        home.tools().join(format!("{name}-{}", &key[..16]))
    }

    pub fn is_usable(&self, folder: &Path) -> bool {
        if matches!(self, Source::Pypi(_)) { python::is_usable(folder) } else { folder.is_dir() }
    }

    /// The program, and the folders that steps need on PATH.
    pub fn program_in(&self, folder: &Path, program: &str) -> Option<(PathBuf, Vec<PathBuf>)> {
        let folders = match self {
            Source::Conda(_) if Os::HERE == Os::Windows => {
                ["Library/bin", "Scripts", "bin"].map(|inside| folder.join(inside)).to_vec()
            }
            Source::Conda(_) if program == "nvcc" => vec![folder.join("bin")],
            Source::Conda(_) | Source::Pypi(_) => vec![folder.join(OWN_PROGRAMS)],
            Source::Url { .. } => {
                return find_below(folder, program)
                    .map(|path| (path.clone(), path.parent().map(Path::to_owned).into_iter().collect()));
            }
        };
        let found = which::which_in(program, std::env::join_paths(&folders).ok(), folder).ok()?;
        Some((found, folders))
    }
}

/// The shallowest file whose path ends with the program's.
fn find_below(folder: &Path, program: &str) -> Option<PathBuf> {
    let mut level = vec![folder.to_owned()];
    for _ in 0..6 {
        let names = [program.to_owned(), format!("{program}{}", Os::HERE.exe_suffix())];
        if let Some(found) = level
            .iter()
            .flat_map(|folder| names.iter().rev().map(move |name| folder.join(name)))
            .find(|path| path.is_file())
        {
            return Some(found);
        }
        level = level
            .iter()
            .flat_map(|folder| files::list(folder).unwrap_or_default())
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
    }
    None
}

/// Installs a tool from its source. With `by_command`, one that has none runs its `install`.
pub fn install(context: &Context, missing: &Missing, by_command: bool) -> Result<(), Failure> {
    let Some((source, folder)) = &missing.source else {
        let command =
            context.scope.config.tools.get(&missing.name).and_then(|tool| tool.install.as_ref()?.on(Os::HERE));
        return command.filter(|_| by_command).map_or(Ok(()), |command| shell::run(context, command).map(drop));
    };
    let build = |folder: &Path| match source {
        Source::Url { url, sha256 } => download(context, url, sha256, folder, &missing.program),
        Source::Conda(packages) => conda(context, packages, folder),
        Source::Pypi(packages) => {
            python::build(context, folder, None, packages, context.root())?;
            let is_own = |path: &PathBuf| {
                !path.file_name().is_some_and(|name| {
                    ["python", "pip", "activate", "deactivate", "pydoc"]
                        .iter()
                        .any(|stock| name.to_string_lossy().to_lowercase().starts_with(stock))
                })
            };
            Ok(expose(
                folder,
                files::list(&python::programs_in(folder))?.iter().map(std::fs::DirEntry::path).filter(is_own),
            )?)
        }
    };
    context.install_once(folder, &|folder| source.is_usable(folder), build).map(drop)
}

fn expose(folder: &Path, programs: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    files::create_dir_all(&folder.join(OWN_PROGRAMS))?;
    for program in programs.filter(|program| program.is_file()) {
        let name = folder.join(OWN_PROGRAMS).join(program.file_name().unwrap_or_default());
        // Windows may refuse a link, and pip's launchers work from anywhere.
        if Os::HERE == Os::Windows {
            std::fs::copy(&program, &name).map(drop)
        } else {
            files::symlink(&program, &name)
        }
        .at("write", &name)?;
    }
    Ok(())
}

fn conda(context: &Context, packages: &[String], folder: &Path) -> Result<(), Failure> {
    let mut installer = (["micromamba", "mamba", "conda"].into_iter().find_map(|name| context.command(name).ok()))
        .ok_or_else(|| {
            Failure::CannotStart("installing from conda-forge needs micromamba, mamba or conda on PATH".to_owned())
        })?;
    if context.env.get("MAMBA_ROOT_PREFIX").is_none() {
        installer = installer.env("MAMBA_ROOT_PREFIX", context.home.tools().join("conda-packages"));
    }
    context.say(&format!("installing from conda-forge: {}", packages.join(" ")));
    context.run_quietly(
        &installer
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(folder)
            .args(packages),
    )?;
    let wanted: Vec<&str> =
        packages.iter().filter_map(|package| package.split(|c: char| "=<>! [".contains(c)).next()).collect();
    let mut programs = Vec::new();
    for record in files::list(&folder.join("conda-meta"))? {
        let record: serde_json::Value =
            std::fs::read(record.path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let listed = record["files"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|_| record["name"].as_str().is_some_and(|name| wanted.contains(&name)));
        programs.extend(
            listed
                .filter_map(|file| file.as_str())
                .filter(|file| Path::new(file).parent() == Some("bin".as_ref()))
                .map(|file| folder.join(file)),
        );
    }
    Ok(expose(folder, programs.into_iter())?)
}
