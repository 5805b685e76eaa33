//! Visual Studio's compiler and its environment, without a developer prompt.

use std::path::{Path, PathBuf};

use semver::{Version, VersionReq};

use crate::eval::ToolFacts;
use crate::host::env::Env;
use crate::host::files;

struct EnvLookup<'a>(&'a Env);

impl find_msvc_tools::EnvGetter for EnvLookup<'_> {
    fn get_env(&self, name: &'static str) -> Option<find_msvc_tools::Env> {
        self.0.get(name).map(|value| find_msvc_tools::Env::Owned(value.to_owned()))
    }
}

/// A toolset in range, or else the versions of those that there are.
pub fn find(range: &VersionReq, env: &Env) -> Result<ToolFacts, Vec<String>> {
    let tool =
        find_msvc_tools::find_tool_with_env(std::env::consts::ARCH, "cl.exe", &EnvLookup(env)).ok_or_else(Vec::new)?;
    let version_of = |folder: &Path| folder.file_name()?.to_str()?.parse::<Version>().ok();
    let default = tool.path().ancestors().find(|folder| version_of(folder).is_some()).ok_or_else(Vec::new)?;
    // The other toolsets of one Visual Studio lie beside the default one, laid out alike.
    let siblings = files::list(default.parent().unwrap_or(default)).unwrap_or_default();
    let mut others: Vec<PathBuf> = siblings.iter().map(std::fs::DirEntry::path).collect();
    others.sort_by_key(|folder| std::cmp::Reverse(version_of(folder)));
    let program = |toolset: &Path| toolset.join(tool.path().strip_prefix(default).unwrap_or(tool.path()));
    let toolsets: Vec<(&Path, Version)> = std::iter::once(default)
        .chain(others.iter().map(PathBuf::as_path).filter(|other| *other != default))
        .filter(|toolset| program(toolset).is_file())
        .filter_map(|toolset| Some((toolset, version_of(toolset)?)))
        .collect();
    let Some((chosen, version)) = toolsets.iter().find(|(_, version)| range.matches(version)) else {
        return Err(toolsets.iter().map(|(_, version)| version.to_string()).collect());
    };
    let in_chosen_toolset = |path: PathBuf| match path.strip_prefix(default) {
        Ok(inside) => chosen.join(inside),
        Err(_) => path,
    };
    let mut facts =
        ToolFacts { version: Some(version.to_string()), program: program(chosen), path: Vec::new(), env: Vec::new() };
    // Inside a developer prompt the crate adds nothing, and the prompt's own variables name the default toolset.
    for name in ["PATH", "INCLUDE", "LIB"] {
        let folders = match tool.env().into_iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) {
            Some((_, value)) => std::env::split_paths(value).collect(),
            None => env.folders(name),
        };
        let folders = folders.into_iter().map(in_chosen_toolset);
        if name == "PATH" {
            facts.path = folders.filter(|folder| !env.folders("PATH").contains(folder)).collect();
        } else if let Ok(joined) = std::env::join_paths(folders) {
            facts.env.push((name.to_owned(), joined.to_string_lossy().into_owned()));
        }
    }
    Ok(facts)
}
