//! The copies of Visual Studio on this host, and their toolsets.

use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio};
use semver::Version;
use tracing::debug;

use crate::folder::entries_if_readable;
use crate::version::{self, PROBE_TIMEOUT};

/// This processor, as Visual Studio names it.
pub(super) const ARCH: &str = match std::env::consts::ARCH.as_bytes() {
    b"aarch64" => "arm64",
    _ => "x64",
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct VisualStudio {
    pub folder: PathBuf,
    /// Such as 17 for Visual Studio 2022.
    pub major_version: Option<u64>,
}

/// One version of the compiler, with its headers and libraries.
pub(super) struct Toolset {
    pub visual_studio: VisualStudio,
    /// `VC/Tools/MSVC/14.39.33519`, for example.
    pub folder: PathBuf,
    pub version: Version,
    /// The processor that the compiler itself runs on.
    pub host: &'static str,
}

impl Toolset {
    pub fn compiler(&self) -> PathBuf {
        compiler_in(&self.folder, self.host)
    }

    /// The compiler's `_MSC_VER`. Toolset 14.39 has compiler 19.39.
    pub fn msc_ver(&self) -> u64 {
        1900 + self.version.minor
    }
}

/// Every toolset, the newest first. `default` is the folder of the [`default_toolset`].
pub(super) fn toolsets(
    default: Option<&Path>,
    env: &Env,
    dir: &Path,
    owner: &Owner,
) -> Vec<Toolset> {
    let mut visual_studios = ask_vswhere(env, dir, owner);

    // A developer prompt may belong to a copy that no installer knows. The copy's own folder is
    // above `VC/Tools/MSVC/VERSION`.
    if let Some(folder) = default.and_then(|toolset| toolset.ancestors().nth(4))
        && !visual_studios.iter().any(|known| known.folder == folder)
    {
        visual_studios.push(VisualStudio {
            folder: folder.to_owned(),
            major_version: None,
        });
    }

    let mut toolsets: Vec<Toolset> = visual_studios.iter().flat_map(toolsets_of).collect();
    toolsets.sort_by(|a, b| b.version.cmp(&a.version));
    toolsets
}

/// The folder of a developer prompt's toolset, or else of the newest Visual Studio's default.
pub(super) fn default_toolset(env: &Env) -> Option<PathBuf> {
    let compiler =
        find_msvc_tools::find_tool_with_env(std::env::consts::ARCH, "cl.exe", &EnvLookup(env))?;

    compiler
        .path()
        .ancestors()
        .find(|folder| version_of(folder).is_some())
        .map(Path::to_owned)
}

/// Has `find_msvc_tools` read the run's variables, and not those of this process.
struct EnvLookup<'a>(&'a Env);

impl find_msvc_tools::EnvGetter for EnvLookup<'_> {
    fn get_env(&self, name: &'static str) -> Option<find_msvc_tools::Env> {
        let value = self.0.get(name)?;
        Some(find_msvc_tools::Env::Owned(value.to_owned()))
    }
}

fn version_of(toolset: &Path) -> Option<Version> {
    toolset.file_name()?.to_str()?.parse().ok()
}

/// Every Visual Studio that its installer knows, Build Tools and previews too.
fn ask_vswhere(env: &Env, dir: &Path, owner: &Owner) -> Vec<VisualStudio> {
    let Some(programs) = env.get("ProgramFiles(x86)") else {
        debug!("vswhere is not asked, since ProgramFiles(x86) is not set");
        return Vec::new();
    };

    let vswhere = Path::new(programs).join("Microsoft Visual Studio/Installer/vswhere.exe");
    let query = Command::new(vswhere, dir, env)
        .args(["-products", "*", "-prerelease"])
        .args(["-format", "text", "-utf8"]);

    match query.run(&owner.with_timeout(PROBE_TIMEOUT), Stdio::ANSWER) {
        Ok(output) => parse_vswhere(&String::from_utf8_lossy(&output.stdout)),
        Err(error) => {
            debug!("vswhere gave no answer: {error}");
            Vec::new()
        }
    }
}

fn parse_vswhere(answer: &str) -> Vec<VisualStudio> {
    let instances = answer.split("instanceId: ");
    instances.filter_map(parse_instance).collect()
}

fn parse_instance(instance: &str) -> Option<VisualStudio> {
    let folder = value_after(instance, "installationPath: ")?;
    let version = value_after(instance, "installationVersion: ").and_then(version::parse);

    Some(VisualStudio {
        folder: folder.into(),
        major_version: version.map(|version| version.major),
    })
}

fn value_after<'a>(instance: &'a str, label: &str) -> Option<&'a str> {
    instance.lines().find_map(|line| line.strip_prefix(label))
}

fn toolsets_of(visual_studio: &VisualStudio) -> Vec<Toolset> {
    let mut toolsets = Vec::new();
    for entry in entries_if_readable(&visual_studio.folder.join(r"VC\Tools\MSVC")) {
        let folder = entry.path();
        let Some(version) = version_of(&folder) else {
            continue;
        };
        let Some(host) = best_host(&folder) else {
            debug!("{} has no compiler for {ARCH}", folder.display());
            continue;
        };

        toolsets.push(Toolset {
            visual_studio: visual_studio.clone(),
            folder,
            version,
            host,
        });
    }
    toolsets
}

/// Of the compilers that build for this processor, one that also runs natively on it is best.
fn best_host(toolset: &Path) -> Option<&'static str> {
    [ARCH, "x64", "x86"]
        .into_iter()
        .find(|host| compiler_in(toolset, host).is_file())
}

fn compiler_in(toolset: &Path, host: &str) -> PathBuf {
    toolset.join(format!(r"bin\Host{host}\{ARCH}\cl.exe"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(folder: &str, major: u64) -> VisualStudio {
        VisualStudio {
            folder: folder.into(),
            major_version: Some(major),
        }
    }

    #[test]
    fn each_visual_studio_in_vswheres_answer_is_read() {
        let answer = "Visual Studio Locator version 3.1\r\n\r\n\
            instanceId: a\r\ninstallationPath: C:\\VS 18\r\ninstallationVersion: 18.0.1.2\r\n\r\n\
            instanceId: b\r\ninstallationVersion: 17.9.1\r\ninstallationPath: D:\\Größe\r\n";

        assert_eq!(
            parse_vswhere(answer),
            [known(r"C:\VS 18", 18), known(r"D:\Größe", 17)]
        );
    }
}
