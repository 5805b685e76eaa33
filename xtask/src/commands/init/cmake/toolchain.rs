//! The tools of a CMake build, whether the gates or a wheel drive it.

use tracing::debug;

use super::build_files::BuildFiles;
use super::version::Version;
use crate::commands::init::cuda;
use crate::commands::init::new_config::NewConfig;
use crate::commands::init::options::Feature;
use crate::commands::init::scan::Scan;
use crate::commands::init::windows_compiler::WindowsCompiler;

pub(crate) const NINJA_ENTRY: &str = r#"ninja = { version = ">=1.10", pypi = "ninja==1.13.0" }"#;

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
    /// The options that the param `cuda` sets.
    pub(crate) cuda_options: Vec<String>,
    /// Whether a library is linked that comes with NVIDIA's driver.
    pub(crate) links_driver: bool,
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

        let toolkit = files.toolkit();
        let windows_compiler = WindowsCompiler::choose(scan, toolkit.is_some(), preset_compiler);
        windows_compiler.add_to(config);

        let mut toolchain = Toolchain {
            tools: vec!["cmake", "ninja", windows_compiler.tool()],
            windows_compiler,
            cuda_options: Vec::new(),
            links_driver: false,
        };
        let Some(toolkit) = toolkit else {
            return toolchain;
        };

        toolkit.add_to(config, scan);
        toolchain.tools.push("cuda");
        toolchain.links_driver = toolkit.links_driver();
        if toolkit.is_optional {
            let options = files.options_for(Feature::Cuda);
            toolchain.cuda_options = options.into_iter().map(str::to_owned).collect();
        }
        if files.may_compile_cuda() {
            cuda::add_archs_param(config, "80;90");
        }
        toolchain
    }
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
