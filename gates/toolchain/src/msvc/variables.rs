//! What `vcvarsall.bat` would set for a toolset. CMake, MSBuild, setuptools and nvcc each read different ones.

use std::path::{Path, PathBuf};

use super::{ARCH, Toolset};
use gates_config::eval::ToolFacts;
use gates_host::env::Env;
use gates_host::files;

pub(super) fn facts_of(toolset: &Toolset, env: &Env) -> ToolFacts {
    let sdk = find_msvc_tools::find_windows_sdk(std::env::consts::ARCH);
    let inside = |names: &[&str]| {
        names
            .iter()
            .map(|name| toolset.folder.join(name))
            .collect::<Vec<_>>()
    };

    let lib = if env.text("VSCMD_ARG_VCVARS_SPECTRE") == Some("spectre") {
        r"lib\spectre"
    } else {
        "lib"
    };

    let mut include = inside(&["include", r"atlmfc\include"]);
    include.push(
        toolset
            .visual_studio
            .folder
            .join(r"VC\Auxiliary\VS\include"),
    );
    let own_libraries = inside(&[&format!(r"{lib}\{ARCH}"), &format!(r"atlmfc\{lib}\{ARCH}")]);
    let mut libraries = own_libraries.clone();
    let mut path = program_folders(toolset);
    let mut variables = names_of(toolset);
    if let Some(sdk) = &sdk {
        include.extend(sdk.include().map(Path::to_owned));
        libraries.extend(sdk.libs().map(Path::to_owned));
        path.extend(sdk.path().map(Path::to_owned));
        variables.extend(names_of_sdk(sdk));
    }

    for (name, folders) in [
        ("INCLUDE", include),
        ("LIB", libraries),
        ("LIBPATH", own_libraries),
    ] {
        variables.push((name, folder_list(folders, env.folders(name))));
    }

    ToolFacts {
        outranks_env: Vec::new(),
        version: Some(toolset.version.to_string()),
        program: toolset.compiler.clone(),
        path,
        env: variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    }
}

/// The processor that the compiler itself runs on.
fn host_of(toolset: &Toolset) -> String {
    let folder = toolset
        .compiler
        .ancestors()
        .nth(2)
        .and_then(Path::file_name)
        .unwrap_or_default();
    folder
        .to_string_lossy()
        .trim_start_matches("Host")
        .to_owned()
}

/// A cross compiler finds its DLLs beside the native one.
fn program_folders(toolset: &Toolset) -> Vec<PathBuf> {
    let host = host_of(toolset);
    let mut folders = vec![toolset.folder.join(format!(r"bin\Host{host}\{ARCH}"))];
    if host != ARCH {
        folders.push(toolset.folder.join(format!(r"bin\Host{host}\{host}")));
    }
    folders
}

fn names_of(toolset: &Toolset) -> Vec<(&'static str, String)> {
    let visual_studio = &toolset.visual_studio;
    let mut variables = vec![
        ("VSINSTALLDIR", with_backslash(&visual_studio.folder)),
        (
            "VCINSTALLDIR",
            with_backslash(&visual_studio.folder.join("VC")),
        ),
        ("VCToolsInstallDir", with_backslash(&toolset.folder)),
        ("VCToolsVersion", toolset.version.to_string()),
        ("VSCMD_ARG_HOST_ARCH", host_of(toolset)),
        ("VSCMD_ARG_TGT_ARCH", ARCH.to_owned()),
        // Or setuptools looks for the newest Visual Studio by itself.
        ("DISTUTILS_USE_SDK", "1".to_owned()),
    ];
    variables.extend(
        visual_studio
            .major_version
            .map(|major| ("VisualStudioVersion", format!("{major}.0"))),
    );
    variables
}

fn names_of_sdk(sdk: &find_msvc_tools::Sdk) -> Vec<(&'static str, String)> {
    let Some((kits, ucrt_version)) = find_msvc_tools::get_ucrt_dir() else {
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

/// Scripts append to these without a separator.
fn with_backslash(folder: &Path) -> String {
    format!(r"{}\", folder.to_string_lossy().trim_end_matches('\\'))
}

/// The user's folders stay, but not those of a developer prompt's toolset, which may be another.
fn folder_list(mut folders: Vec<PathBuf>, inherited: Vec<PathBuf>) -> String {
    folders.retain(|folder| folder.is_dir());
    for folder in inherited {
        if !files::slashed(&folder)
            .to_lowercase()
            .contains("/vc/tools/msvc/")
            && !folders.contains(&folder)
        {
            folders.push(folder);
        }
    }

    std::env::join_paths(folders)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
