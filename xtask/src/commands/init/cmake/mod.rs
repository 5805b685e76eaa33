//! The gates of a CMake project.
//!
//! `build_files` and `presets` read the project, `toolchain` picks its tools, and this file writes
//! the gates. They hand gates.cmake to each build, which finds the tests and what is shipped.

mod build_files;
mod preset;
mod presets;
mod syntax;
mod toolchain;
mod version;

use tracing::debug;

pub(super) use self::build_files::{BuildFiles, LISTS};
use self::presets::Presets;
pub(super) use self::toolchain::{NINJA_ENTRY, Toolchain};
pub(super) use self::version::Version;
use super::builds;
use super::dependencies::{Consumer, Manager};
use super::literal::list;
use super::new_config::{BuildSystem, NewConfig, NewGate, SupportFile};
use super::options::Feature;
use super::package::{self, Packaging};
use super::scan::Scan;
use super::test_gates::TestRunner;
use super::warning::Warning;
use super::windows_compiler::WindowsCompiler;

pub(super) const SUPPORT: SupportFile = SupportFile {
    name: ".config/gates.cmake",
    content: include_str!("gates.cmake"),
};

/// What gates.cmake is written for. Its ctest also writes JUnit files.
const OLDEST_CMAKE: Version = Version::new(3, 22);

/// Tools that a build can run on each file, after the ending of the variables that turn them on.
const ANALYSERS: [(&str, &str); 2] = [("_CLANG_TIDY", "clang-tidy"), ("_CPPCHECK", "cppcheck")];

/// What is known of a project's build.
struct Build<'a> {
    scan: &'a Scan<'a>,
    files: BuildFiles,
    presets: Presets,
    toolchain: Toolchain,
    manager: Option<Manager>,
}

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Cmake, scan);
    config.files.push(SUPPORT);

    // A variable, so that a preset can override it.
    config.env.extend([
        r#"CMAKE_GENERATOR = "Ninja""#.to_owned(),
        r#"CMAKE_EXPORT_COMPILE_COMMANDS = "ON" # For editors"#.to_owned(),
    ]);

    let files = BuildFiles::read(scan);
    let presets = Presets::read(scan).unwrap_or_else(|error| {
        config.warn(Warning::NoPreset(error));
        Presets::default()
    });
    add_builds(&mut config, &presets);

    let build = Build {
        scan,
        toolchain: add_toolchain(&mut config, scan, &files, &presets),
        files,
        presets,
        manager: Manager::of(scan),
    };
    build.add_common_options(&mut config);
    if let Some(manager) = build.manager {
        manager.add_to(&mut config, scan, Consumer::Cmake, &build.toolchain.tools);
    }

    build.add_build_gate(&mut config);
    build.add_test_gates(&mut config);
    build.add_package_gates(&mut config);
    config
}

/// The three usual builds start from the preset for a release, if there is one.
fn add_builds(config: &mut NewConfig, presets: &Presets) {
    let mut base = Vec::new();
    if let Some(names) = presets.names_for_release() {
        config.build_system = BuildSystem::CmakePresets;
        config.vars.push(format!("preset = {names}"));
        base.push("--preset={{ vars.preset }}");
    }

    let mut release = base.clone();
    if !presets.choose_the_release_type() {
        release.push("-DCMAKE_BUILD_TYPE=Release");
    }
    let debug = [&base[..], &["-DCMAKE_BUILD_TYPE=Debug"]].concat();
    let sanitize = [&debug[..], &["-DGATES_SANITIZE=ON"]].concat();

    // The project's own presets of these two names say what they mean there.
    let offered = presets.offered();
    let own = |name, preset, usual| {
        if offered.contains(&name) {
            vec![preset]
        } else {
            usual
        }
    };
    let debug = own("debug", "--preset=debug", debug);
    let sanitize = own("sanitize", "--preset=sanitize", sanitize);
    builds::add_to(config, [release, debug, sanitize], &offered);
}

fn add_toolchain(
    config: &mut NewConfig,
    scan: &Scan,
    files: &BuildFiles,
    presets: &Presets,
) -> Toolchain {
    let oldest_cmake = presets.oldest_cmake.max(OLDEST_CMAKE);
    let compiler = presets.windows_compiler();
    let mut toolchain = Toolchain::add_to(config, scan, files, oldest_cmake, compiler);

    toolchain.tools.extend(add_analysers(config, presets));
    toolchain
}

/// Adds the analysers that the presets turn on, and returns their names. They come from the
/// system's packages, since conda's builds of them find no headers.
fn add_analysers(config: &mut NewConfig, presets: &Presets) -> Vec<&'static str> {
    let mut tools = Vec::new();

    for (ending, tool) in ANALYSERS {
        let systems = presets.systems_that_set(ending);
        if systems.is_empty() {
            continue;
        }
        debug!("asking for {tool}, since a preset runs it");

        let mut keys = format!(r#"install.linux = "sudo apt-get install -y {tool}""#);
        if let [only] = systems.as_slice() {
            keys += &format!(r#", when = "os == '{}'""#, only.name());
        }

        config.tools.push(format!("{tool} = {{ {keys} }}"));
        tools.push(tool);
    }
    tools
}

impl Build<'_> {
    /// Adds `vars.options`, which both the tested build and the shipped one get.
    fn add_common_options(&self, config: &mut NewConfig) {
        if self.presets.any_is_multi_config() || self.manager == Some(Manager::Conan) {
            builds::add_type(config, &self.presets.offered_for_debugging());
        }

        let mut options = vec![
            "-S".to_owned(),
            self.scan.source().to_owned(),
            format!(
                "-DCMAKE_PROJECT_INCLUDE_BEFORE={{{{ root }}}}/{}",
                SUPPORT.name
            ),
        ];
        if config.has_archs_param {
            options.push("-DGATES_ARCHS={{ params.archs }}".to_owned());
        }
        for option in self
            .toolchain
            .cuda_options
            .iter()
            .filter(|it| self.files.is_on_by_default(it))
        {
            options.push(cuda_switch(option));
        }
        config.vars.push(format!("options = {}", list(options)));
    }

    /// The lines that both gates with a build have.
    fn keys_for(&self, folder: &str) -> Vec<String> {
        let mut keys = vec![builds::SKIP_IF_UNCHANGED.to_owned()];

        // FetchContent's sources, and the stamps by which old and new CMakes know that they are there.
        if self.files.fetches_content() {
            let kept =
                ["_deps/*-{src,subbuild}", "CMakeFiles/fc-*"].map(|it| format!("{folder}/{it}"));
            keys.push(format!("keep = {} # Downloads", list(kept)));
        }
        keys
    }

    fn dependency_arguments(&self, build_type: &str) -> Option<String> {
        self.manager?.arguments(Consumer::Cmake, build_type)
    }

    fn add_build_gate(&self, config: &mut NewConfig) {
        let mut configure = vec!["cmake -B {{ vars.build }} {{ vars.options }}".to_owned()];
        if self.presets.offered().is_empty() {
            configure.push(builds::ARGUMENTS.to_owned());
        } else {
            let usual_or_preset =
                "{{ vars.builds[params.build] | default(['--preset', params.build]) }}";
            configure.push(usual_or_preset.to_owned());
        }
        configure.extend(self.dependency_arguments("{{ vars.type }}"));

        for option in self.files.options_for(Feature::Tests) {
            configure.push(format!("-D{option}=ON"));
        }
        for option in self
            .toolchain
            .cuda_options
            .iter()
            .filter(|it| !self.files.is_on_by_default(it))
        {
            configure.push(cuda_switch(option));
            config.warn(Warning::CudaIsNotShipped(option.clone()));
        }

        let mut build = "cmake --build {{ vars.build }} -j {{ jobs }}".to_owned();
        if self.presets.any_is_multi_config() {
            build += " --config {{ vars.type }}";
        }
        build += &format!(
            " --target $(cmake -DTARGETS_OF={{{{ vars.build }}}} -P {})",
            SUPPORT.name
        );

        let mut gate = NewGate::new(
            "build",
            "Compile everything, with assertions if there are tests",
        );
        gate.add_tools(&self.toolchain.tools);
        for key in self.keys_for("{{ vars.build }}") {
            gate.add_key(key);
        }
        gate.add_long_command(&configure);
        gate.add_command(&build);
        config.add_check(gate);
    }

    fn add_test_gates(&self, config: &mut NewConfig) {
        let mut command = "ctest --test-dir {{ vars.build }}".to_owned();
        if self.presets.any_is_multi_config() {
            command += " -C {{ vars.type }}";
        }

        let runner = TestRunner {
            command: command + " --output-on-failure --output-junit tests.xml",
            report: "{{ vars.build }}/tests.xml",
            tools: &self.toolchain.tools,
            unmarked: "-LE '^gpu$'",
            marked: "-L '^gpu$'",
            allowing_none: Some("--no-tests=ignore"),
            how_to_mark: "write `set_tests_properties(NAME PROPERTIES LABELS gpu)`",
            has_tests: self.files.has_tests(),
            has_marked_tests: self.files.has_label_gpu(),
        };
        runner.add_to(config);
    }

    fn add_package_gates(&self, config: &mut NewConfig) {
        let shipped = builds::SHIPPED;
        let mut packaging = Packaging::in_build_folder(self.scan);
        let staging = packaging.staging_folder;

        let mut folder = shipped.to_owned();
        if self.presets.release_is_multi_config() {
            folder += " --config Release";
        }
        let component = format!("$(cmake -DCOMPONENT_OF={shipped} -P {})", SUPPORT.name);

        // Unlike a prefix, DESTDIR also redirects what is installed to absolute paths, as into /etc.
        let commands = [
            format!("cmake --build {folder} -j {{{{ jobs }}}}"),
            format!(
                "DESTDIR={{{{ root }}}}/{staging} cmake --install {folder} --prefix /{{{{ vars.name }}}} {component}"
            ),
            format!(
                "for made in {staging}/*; do test $made = {{{{ vars.stage }}}} || cp -a $made {{{{ vars.stage }}}}; done"
            ),
        ];
        packaging.tools = self.toolchain.tools.clone();
        packaging.keys = self.keys_for(shipped);
        packaging.gather_steps = package::build_steps(&self.configure_shipped(), &commands);

        if self.toolchain.windows_compiler != WindowsCompiler::Msvc {
            search_beside_compiler(&mut packaging);
        }
        packaging.add_to(config, self.scan);
    }

    fn configure_shipped(&self) -> Vec<String> {
        let mut words = vec![
            format!(
                "cmake -B {} {{{{ vars.options }}}} {{{{ vars.builds.release }}}}",
                builds::SHIPPED
            ),
            "-DGATES_SHIPPED=ON -DCMAKE_INSTALL_PREFIX=/{{ vars.name }}".to_owned(),
        ];
        words.extend(self.dependency_arguments("Release"));
        if self.manager == Some(Manager::Vcpkg) {
            // On Windows, vcpkg then installs the DLLs beside the programs.
            words.push("-DX_VCPKG_APPLOCAL_DEPS_INSTALL=ON".to_owned());
        }

        for option in self.files.options_for(Feature::Install) {
            words.push(format!("-D{option}=ON"));
        }

        // An option such as DEVELOPER_MODE may do more than add the tests, so its default stands.
        for option in self.files.options_for(Feature::Tests) {
            if option.to_uppercase().contains("TEST") {
                words.push(format!("-D{option}=OFF"));
            }
        }
        words
    }
}

fn cuda_switch(option: &str) -> String {
    format!("-D{option}={{{{ params.cuda }}}}")
}

/// The runtime DLLs of gcc and clang lie beside the compiler, and `bundle` does not search PATH.
fn search_beside_compiler(packaging: &mut Packaging) {
    let find = r#"{ run = "command -v $CC", capture = "compiler", when = "os == 'windows'" }"#;

    packaging.gather_steps.push(find.to_owned());
    packaging.bundle_search = Some(r#"{ windows = "{{ captured.compiler }}/..", default = [] }"#);
}
