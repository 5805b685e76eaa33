//! The tools and the GPU architectures of a CMake build, whether the gates or a wheel drive it.

use tracing::debug;

use super::build_files::{Archs, BuildFiles};
use super::version::Version;
use crate::commands::init::cuda;
use crate::commands::init::new_config::NewConfig;
use crate::commands::init::scan::Scan;
use crate::commands::init::warning::Warning;
use crate::commands::init::windows_compiler::WindowsCompiler;

const NINJA_ENTRY: &str = r#"ninja = { version = ">=1.10", pypi = "ninja==1.13.0" }"#;

/// The CMake that is installed where the host has none, if it is new enough, and its package.
const PINNED_CMAKE: Version = Version::new(3, 31);
const PINNED_CMAKE_PACKAGE: &str = "cmake==3.31.6";

/// CMake 4 refuses a project that asks for an earlier version than this.
const OLDEST_FOR_CMAKE_4: Version = Version::new(3, 5);

/// What a CMake build needs of the host.
pub(crate) struct Toolchain {
    /// Their names in `[tools]`.
    pub(crate) tools: Vec<&'static str>,
    pub(super) windows_compiler: WindowsCompiler,
}

impl Toolchain {
    /// Adds the tools to the config. `oldest_cmake` is the least version that the gates need.
    pub(crate) fn add_to(
        config: &mut NewConfig,
        scan: &Scan,
        files: &BuildFiles,
        oldest_cmake: Version,
        preset_compiler: Option<WindowsCompiler>,
    ) -> Toolchain {
        config.uses_compiler_cache = true;
        let cmake = cmake_entry(files.minimum_version(), oldest_cmake);
        config.tools.extend([cmake, NINJA_ENTRY.to_owned()]);

        let windows_compiler = choose_windows_compiler(scan, files, preset_compiler);
        windows_compiler.add_to(config);

        let mut tools = vec!["cmake", "ninja", windows_compiler.tool()];
        if files.uses_toolkit() {
            debug!("asking for a CUDA toolkit, since the project needs one by default");
            cuda::add_toolkit(config, files.words());
            tools.push("cuda");
        } else if files.may_compile_cuda() {
            config.warn(Warning::CudaIsOptional);
        }

        Toolchain {
            tools,
            windows_compiler,
        }
    }
}

fn choose_windows_compiler(
    scan: &Scan,
    files: &BuildFiles,
    preset_compiler: Option<WindowsCompiler>,
) -> WindowsCompiler {
    if files.compiles_cuda() {
        debug!("picked msvc for Windows, since nvcc takes no other compiler there");
        return WindowsCompiler::Msvc;
    }

    if let Some(compiler) = preset_compiler {
        debug!(
            "picked {} for Windows, going by the preset",
            compiler.tool()
        );
        return compiler;
    }

    WindowsCompiler::of_host(scan)
}

/// CMake's line in `[tools]`, for a version that suits both the project and the gates.
fn cmake_entry(of_project: Option<Version>, of_gates: Version) -> String {
    let least = match of_project {
        Some(of_project) => of_project.max(of_gates),
        None => of_gates,
    };
    debug!("asking for CMake {least} or later; the gates alone need {of_gates}");

    let mut range = format!(">={least}");
    if of_project.is_some_and(|version| version < OLDEST_FOR_CMAKE_4) {
        debug!("ruling out CMake 4, which refuses so old a cmake_minimum_required");
        range += ", <4";
    }

    let package = if least <= PINNED_CMAKE {
        PINNED_CMAKE_PACKAGE.to_owned()
    } else {
        format!("cmake>={least}")
    };

    format!(r#"cmake = {{ version = "{range}", pypi = "{package}" }}"#)
}

/// Adds the param `archs`, unless the project fixes its GPU architectures. `of_caller` is what a
/// preset or pyproject.toml passes to CMake, which wins over a default in the CMake files.
pub(crate) fn add_archs(config: &mut NewConfig, files: &BuildFiles, of_caller: Archs) {
    if !files.compiles_cuda() {
        return;
    }

    match (of_caller, files.archs()) {
        (Archs::Fixed, _) | (_, Archs::Fixed) => {
            debug!("adding no param archs, since the project fixes its GPU architectures");
        }
        (Archs::Default(archs), _) | (_, Archs::Default(archs)) => {
            debug!("the param archs gets the project's own default");
            cuda::add_archs_param(config, &archs);
        }
        (Archs::Unspecified, Archs::Unspecified) => {
            debug!("the param archs gets the usual list, since the project has no portable one");
            cuda::add_archs_param(config, cuda::USUAL_ARCHS);
        }
    }
}
