//! What `vcvarsall.bat` would set for a toolset. CMake, MSBuild, setuptools and nvcc each read
//! different variables.

use std::path::{Path, PathBuf};

use find_msvc_tools::Sdk;
use gates_config::eval::ToolFacts;
use gates_host::env::Env;
use gates_host::files;
use tracing::debug;

use super::for_msbuild;
use super::installed::{ARCH, Toolset};

type Variables = Vec<(&'static str, String)>;

/// What steps get of a toolset, and of the Windows SDK.
pub(super) fn facts_of(toolset: &Toolset, all: &[Toolset], env: &Env) -> ToolFacts {
    let own_libraries = library_folders(toolset, env);
    let mut libraries = own_libraries.clone();
    let mut include = include_folders(toolset);
    let mut path = program_folders(toolset);
    let mut variables = toolset_variables(toolset);
    variables.extend(for_msbuild::variables(toolset, all, env));

    match find_msvc_tools::find_windows_sdk(std::env::consts::ARCH) {
        Some(sdk) => {
            include.extend(sdk.include().map(Path::to_owned));
            libraries.extend(sdk.libs().map(Path::to_owned));
            path.extend(sdk.path().map(Path::to_owned));
            variables.extend(sdk_variables(&sdk));
        }
        None => debug!("no Windows SDK was found, so steps get only the toolset's own folders"),
    }

    for (name, folders) in [
        ("INCLUDE", include),
        ("LIB", libraries),
        ("LIBPATH", own_libraries),
    ] {
        variables.push((name, folder_list(name, folders, env)));
    }

    ToolFacts {
        outranks_env: Vec::new(),
        version: Some(toolset.version.to_string()),
        program: toolset.compiler(),
        path,
        env: variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    }
}

fn include_folders(toolset: &Toolset) -> Vec<PathBuf> {
    let visual_studio = &toolset.visual_studio.folder;
    vec![
        toolset.folder.join("include"),
        toolset.folder.join(r"atlmfc\include"),
        visual_studio.join(r"VC\Auxiliary\VS\include"),
    ]
}

fn library_folders(toolset: &Toolset, env: &Env) -> Vec<PathBuf> {
    let lib = match env.text("VSCMD_ARG_VCVARS_SPECTRE") {
        Some("spectre") => r"lib\spectre",
        _ => "lib",
    };

    vec![
        toolset.folder.join(format!(r"{lib}\{ARCH}")),
        toolset.folder.join(format!(r"atlmfc\{lib}\{ARCH}")),
    ]
}

/// A cross compiler finds its DLLs beside the native one.
fn program_folders(toolset: &Toolset) -> Vec<PathBuf> {
    let host = toolset.host;

    let mut folders = vec![toolset.folder.join(format!(r"bin\Host{host}\{ARCH}"))];
    if host != ARCH {
        folders.push(toolset.folder.join(format!(r"bin\Host{host}\{host}")));
    }
    folders
}

fn toolset_variables(toolset: &Toolset) -> Variables {
    let top = &toolset.visual_studio.folder;
    let mut variables = vec![
        ("VSINSTALLDIR", with_backslash(top)),
        ("VCINSTALLDIR", with_backslash(&top.join("VC"))),
        ("VCToolsInstallDir", with_backslash(&toolset.folder)),
        ("VSCMD_ARG_HOST_ARCH", toolset.host.to_owned()),
        ("VSCMD_ARG_TGT_ARCH", ARCH.to_owned()),
        // Without this, setuptools looks for the newest Visual Studio by itself.
        ("DISTUTILS_USE_SDK", "1".to_owned()),
    ];

    if let Some(major) = toolset.visual_studio.major_version {
        variables.push(("VisualStudioVersion", format!("{major}.0")));
    }
    variables
}

fn sdk_variables(sdk: &Sdk) -> Variables {
    let Some((kits, ucrt_version)) = find_msvc_tools::get_ucrt_dir() else {
        debug!("the SDK's variables are not set, since the Universal CRT was not found");
        return Vec::new();
    };

    let version = if sdk.sdk_version().is_empty() {
        &ucrt_version
    } else {
        sdk.sdk_version()
    };

    vec![
        ("WindowsSdkDir", with_backslash(&kits)),
        ("WindowsSDKVersion", format!(r"{version}\")),
        ("UniversalCRTSdkDir", with_backslash(&kits)),
        ("UCRTVersion", ucrt_version),
    ]
}

/// Scripts append to these folders without a separator.
fn with_backslash(folder: &Path) -> String {
    format!(r"{}\", folder.to_string_lossy().trim_end_matches('\\'))
}

/// The value for a variable such as `INCLUDE`: those of `folders` that exist, and then the user's.
/// The folders of a developer prompt's toolset are dropped, since that may be another toolset.
fn folder_list(variable: &str, mut folders: Vec<PathBuf>, env: &Env) -> String {
    folders.retain(|folder| folder.is_dir());
    for inherited in env.folders(variable) {
        if !is_inside_a_toolset(&inherited) && !folders.contains(&inherited) {
            folders.push(inherited);
        }
    }

    match std::env::join_paths(folders) {
        Ok(list) => list.to_string_lossy().into_owned(),
        Err(error) => {
            debug!("{variable} is left empty: {error}");
            String::new()
        }
    }
}

fn is_inside_a_toolset(folder: &Path) -> bool {
    let path = files::slashed(folder).to_lowercase();
    path.contains("/vc/tools/msvc/")
}
