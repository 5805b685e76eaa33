//! Choosing among the compiler toolsets of every Visual Studio, without a developer prompt.

mod for_cuda;
mod variables;

use std::path::{Path, PathBuf};

use semver::{Version, VersionReq};

use super::version;
use gates_config::eval::ToolFacts;
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, Stdio};

/// This processor, as Visual Studio names it.
const ARCH: &str = match std::env::consts::ARCH.as_bytes() {
    b"aarch64" => "arm64",
    _ => "x64",
};

#[derive(Clone, Debug, PartialEq)]
struct VisualStudio {
    folder: PathBuf,
    /// Such as 17 for Visual Studio 2022.
    major_version: Option<u64>,
}

struct Toolset {
    visual_studio: VisualStudio,
    /// `VC/Tools/MSVC/14.39.33519`, for example.
    folder: PathBuf,
    version: Version,
    compiler: PathBuf,
}

/// A toolset in range, or else the versions of those that there are. With a CUDA `toolkit`, the newest that it accepts.
pub fn find(
    range: &VersionReq,
    toolkit: Option<&Path>,
    env: &Env,
    dir: &Path,
    owner: &Owner,
) -> Result<ToolFacts, Vec<String>> {
    let default = default_toolset(env);
    let mut installed = ask_vswhere(env, dir, owner);

    // A developer prompt may be that of a copy which no installer knows.
    if let Some(folder) = default
        .as_deref()
        .and_then(|toolset| toolset.ancestors().nth(4))
        && !installed.iter().any(|known| known.folder == folder)
    {
        installed.push(VisualStudio {
            folder: folder.to_owned(),
            major_version: None,
        });
    }

    let mut toolsets: Vec<Toolset> = installed.iter().flat_map(toolsets_of).collect();
    toolsets.sort_by(|a, b| b.version.cmp(&a.version));

    let in_range = || {
        toolsets
            .iter()
            .filter(|toolset| range.matches(&toolset.version))
    };

    let for_cuda = toolkit
        .and_then(for_cuda::accepted_versions)
        .and_then(|accepted| {
            // Toolset 14.39 has compiler 19.39.
            in_range().find(|toolset| accepted.contains(&(1900 + toolset.version.minor)))
        });
    let usual = in_range().find(|toolset| Some(&toolset.folder) == default.as_ref());
    match for_cuda.or(usual).or(in_range().next()) {
        Some(chosen) => Ok(variables::facts_of(chosen, env)),
        None => Err(toolsets
            .iter()
            .map(|toolset| toolset.version.to_string())
            .collect()),
    }
}

pub fn has_msvc(env: &Env, dir: &Path, owner: &Owner) -> bool {
    find(&VersionReq::STAR, None, env, dir, owner).is_ok()
}

struct EnvLookup<'a>(&'a Env);

impl find_msvc_tools::EnvGetter for EnvLookup<'_> {
    fn get_env(&self, name: &'static str) -> Option<find_msvc_tools::Env> {
        self.0
            .get(name)
            .map(|value| find_msvc_tools::Env::Owned(value.to_owned()))
    }
}

/// The folder of a developer prompt's toolset, or else of the newest Visual Studio's default.
fn default_toolset(env: &Env) -> Option<PathBuf> {
    let compiler =
        find_msvc_tools::find_tool_with_env(std::env::consts::ARCH, "cl.exe", &EnvLookup(env))?;
    compiler
        .path()
        .ancestors()
        .find(|folder| version_of(folder).is_some())
        .map(Path::to_owned)
}

fn version_of(toolset: &Path) -> Option<Version> {
    toolset.file_name()?.to_str()?.parse().ok()
}

/// Every Visual Studio that its installer knows, Build Tools and previews too.
fn ask_vswhere(env: &Env, dir: &Path, owner: &Owner) -> Vec<VisualStudio> {
    let Some(programs) = env.get("ProgramFiles(x86)") else {
        return Vec::new();
    };

    let vswhere = Path::new(programs).join("Microsoft Visual Studio/Installer/vswhere.exe");
    let query = Command::new(vswhere, dir, env).args([
        "-products",
        "*",
        "-prerelease",
        "-format",
        "text",
        "-utf8",
    ]);
    match query.run(&owner.with_timeout(version::PROBE_TIMEOUT), Stdio::ANSWER) {
        Ok(output) => parse_vswhere(&String::from_utf8_lossy(&output.stdout)),
        Err(_) => Vec::new(),
    }
}

fn parse_vswhere(answer: &str) -> Vec<VisualStudio> {
    let parse_one = |instance: &str| {
        let value = |key: &str| instance.lines().find_map(|line| line.strip_prefix(key));
        let version = value("installationVersion: ").and_then(version::parse);
        Some(VisualStudio {
            folder: value("installationPath: ")?.into(),
            major_version: version.map(|found| found.major),
        })
    };
    answer.split("instanceId: ").filter_map(parse_one).collect()
}

fn toolsets_of(visual_studio: &VisualStudio) -> Vec<Toolset> {
    let mut toolsets = Vec::new();
    for entry in files::list(&visual_studio.folder.join(r"VC\Tools\MSVC")).unwrap_or_default() {
        let folder = entry.path();
        let mut compilers = [ARCH, "x64", "x86"]
            .into_iter()
            .map(|host| folder.join(format!(r"bin\Host{host}\{ARCH}\cl.exe")));
        if let (Some(version), Some(compiler)) = (
            version_of(&folder),
            compilers.find(|compiler| compiler.is_file()),
        ) {
            toolsets.push(Toolset {
                visual_studio: visual_studio.clone(),
                folder,
                version,
                compiler,
            });
        }
    }
    toolsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_visual_studio_in_vswheres_answer_is_read() {
        let answer = "Visual Studio Locator version 3.1\r\n\r\n\
            instanceId: a\r\ninstallationPath: C:\\VS 18\r\ninstallationVersion: 18.0.1.2\r\n\r\n\
            instanceId: b\r\ninstallationVersion: 17.9.1\r\ninstallationPath: D:\\Größe\r\n";
        let known = |folder: &str, major| VisualStudio {
            folder: folder.into(),
            major_version: Some(major),
        };

        assert_eq!(
            parse_vswhere(answer),
            [known(r"C:\VS 18", 18), known(r"D:\Größe", 17)]
        );
    }
}
