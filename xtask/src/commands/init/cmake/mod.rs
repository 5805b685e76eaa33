//! The gates of a CMake project.
//!
//! `build_files` and `presets` read the project, `toolchain` picks its tools, and this file writes
//! the gates.

mod build_files;
mod preset;
mod presets;
mod syntax;
mod toolchain;
mod version;

use tracing::debug;

pub(super) use self::build_files::{Archs, BuildFiles, LISTS};
use self::presets::Presets;
pub(super) use self::toolchain::{Toolchain, add_archs};
pub(super) use self::version::Version;
use super::new_config::{BuildSystem, NewConfig, NewGate, SupportFile};
use super::package::{Packaging, install_steps, unused_folder};
use super::scan::{SOURCE_ENDINGS, Scan, is_named_like_a_test};
use super::warning::Warning;
use super::windows_compiler::WindowsCompiler;

/// Written for a project that has no install rules of its own.
const INSTALL_RULES: SupportFile = SupportFile {
    name: ".config/install.cmake",
    content: include_str!("install.cmake"),
};

/// The first CMake that takes both the generator and the build type from variables. The gates use
/// variables so that a preset can override the two.
const OLDEST_CMAKE: Version = Version::new(3, 22);

/// FetchContent's sources, and the stamps by which old and new CMakes know that they are there.
const KEEP_DOWNLOADS: &str = r#"keep = ["{{ vars.build }}/_deps/*-{src,subbuild}", "{{ vars.build }}/CMakeFiles/fc-*"] # Downloads"#;

/// Tools that a build can run on each file, after the ending of the variables that turn them on.
const ANALYSERS: [(&str, &str); 2] = [("_CLANG_TIDY", "clang-tidy"), ("_CPPCHECK", "cppcheck")];

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Cmake, scan);
    let files = BuildFiles::read(scan);
    let presets = add_presets(&mut config, scan);

    // The gates keep out of the preset's own folder, where an IDE builds with other settings.
    config.vars.push(r#"build = "build/gates""#.to_owned());
    config.folders.push("build/gates");
    config.env.extend([
        r#"CMAKE_GENERATOR = "Ninja""#.to_owned(),
        r#"CMAKE_BUILD_TYPE = "Release""#.to_owned(),
    ]);

    let toolchain = add_toolchain(&mut config, scan, &files, presets.as_ref());
    let build = Build {
        scan,
        files,
        presets,
        toolchain,
    };

    build.add_build_gate(&mut config);
    build.add_test_gate(&mut config);
    build.add_package_gates(&mut config);
    config
}

/// Chooses the presets, if the project has usable ones, and names them in `vars.preset`.
fn add_presets(config: &mut NewConfig, scan: &Scan) -> Option<Presets> {
    let presets = match Presets::choose(scan) {
        Ok(presets) => presets?,
        Err(error) => {
            config.warn(Warning::NoPreset(error));
            return None;
        }
    };

    config.build_system = BuildSystem::CmakePresets;
    config.vars.push(format!("preset = {}", presets.names()));

    if let Some(name) = presets.one_for_debugging() {
        let name = name.to_owned();
        config.warn(Warning::NoReleasePreset { name });
    }
    Some(presets)
}

/// Adds the tools, and the param for the GPU architectures.
fn add_toolchain(
    config: &mut NewConfig,
    scan: &Scan,
    files: &BuildFiles,
    presets: Option<&Presets>,
) -> Toolchain {
    let Some(presets) = presets else {
        add_archs(config, files, Archs::Unspecified);
        return Toolchain::add_to(config, scan, files, OLDEST_CMAKE, None);
    };

    add_archs(config, files, presets.archs());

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

/// What is known of a project's build.
struct Build<'a> {
    scan: &'a Scan<'a>,
    files: BuildFiles,
    presets: Option<Presets>,
    toolchain: Toolchain,
}

impl Build<'_> {
    fn add_build_gate(&self, config: &mut NewConfig) {
        let mut gate = NewGate::new("build", "Compile everything");
        gate.add_tools(&self.toolchain.tools);
        if self.depends_on_files_alone() {
            gate.add_key(r#"sources = ["**"] # Skipped if none has changed"#);
        }

        if self.files.fetches_content() {
            gate.add_key(KEEP_DOWNLOADS);
        }

        let mut configure = self.configure_command(config);
        if self.tests_use_assert() {
            configure.extend(options_that_keep_asserts());
            config.warn(Warning::AssertsStayOn);
        }
        gate.add_long_command(&configure);

        gate.add_command(&(self.on_build_folder("--build") + " -j {{ jobs }}"));
        config.add_check(gate);
    }

    /// Whether the build may be skipped when no file has changed.
    fn depends_on_files_alone(&self) -> bool {
        if !self.scan.vendored_files.is_empty() {
            debug!("the build gets no sources, since vendored build files were not read");
            return false;
        }

        if let Some(command) = self.files.first_that_looks_outside() {
            debug!("the build gets no sources, since a call of {command} may read other inputs");
            return false;
        }

        if self.presets.as_ref().is_some_and(Presets::look_outside) {
            debug!("the build gets no sources, since a preset reads a toolchain file or variable");
            return false;
        }

        debug!("the build gets sources, since it was seen to read only the project's files");
        true
    }

    /// The parts of the command, each of which gets a line.
    fn configure_command(&self, config: &NewConfig) -> Vec<String> {
        let source = match self.presets {
            Some(_) => "--preset {{ vars.preset }}",
            None => "-S .",
        };
        let folders = "-B {{ vars.build }} -DCMAKE_INSTALL_PREFIX=/{{ vars.name }}";
        let mut parts = vec![format!("cmake {source} {folders}")];

        // With these, the programs find the package's libraries wherever it is unpacked.
        parts.push("'-DCMAKE_INSTALL_RPATH=$ORIGIN/../lib;$ORIGIN'".to_owned());
        if self.files.words().any(|word| word == "GNUInstallDirs") {
            parts.push("-DCMAKE_INSTALL_LIBDIR=lib".to_owned());
        }

        if config.has_archs_param {
            parts.push("-DCMAKE_CUDA_ARCHITECTURES={{ params.archs }}".to_owned());
        }
        for option in self.files.options_to_turn_on() {
            debug!("turning on {option}, since its name says that it is for tests or installing");
            parts.push(format!("-D{option}=ON"));
        }

        if !self.files.has_install_rules() {
            let file = INSTALL_RULES.name;
            parts.push(format!("-DCMAKE_PROJECT_INCLUDE={{{{ root }}}}/{file}"));
        }
        parts
    }

    /// Whether a test relies on `assert`, which cannot fail in a usual release build.
    fn tests_use_assert(&self) -> bool {
        if !self.files.has_tests() {
            return false;
        }

        let test_sources = self.files.sources_of_tests();
        for name in self.scan.ending_in(&SOURCE_ENDINGS) {
            let is_test = is_named_like_a_test(name)
                || test_sources.iter().any(|source| name.ends_with(source));

            if is_test
                && self
                    .scan
                    .read(name)
                    .is_some_and(|text| relies_on_assert(&text))
            {
                debug!("leaving NDEBUG undefined, since {name} uses assert");
                return true;
            }
        }
        false
    }

    fn add_test_gate(&self, config: &mut NewConfig) {
        if !self.files.has_tests() {
            config.warn(Warning::NoCmakeTests);
            return;
        }

        let mut command = "ctest".to_owned();
        if self.is_multi_config() {
            command += " -C Release";
        }
        command += " --test-dir {{ vars.build }} --output-on-failure";
        command += " --output-junit tests.xml {{ args }}";

        let mut gate = NewGate::new("test", "Run the tests");
        gate.add_tools(&self.toolchain.tools);
        gate.add_test_command(&command, "{{ vars.build }}/tests.xml");
        config.add_tests(gate);
    }

    fn add_package_gates(&self, config: &mut NewConfig) {
        if !self.files.has_install_rules() {
            let file = INSTALL_RULES.name;
            config.files.push(INSTALL_RULES);
            config.warn(Warning::NoInstallRules { file });
        }

        let staging_folder = unused_folder(self.scan, "build/stage", "build/gates-stage");
        let mut packaging = Packaging {
            staging_folder,
            gather_steps: install_steps(&self.install_command(staging_folder), staging_folder),
            tools: self.toolchain.tools.clone(),
            has_binaries: self.files.ships_binaries(),
            bundle_search: None,
        };

        if !packaging.has_binaries {
            debug!("neither bundling nor auditing, since the package seems to hold no binary");
        } else if self.toolchain.windows_compiler != WindowsCompiler::Msvc {
            search_beside_compiler(&mut packaging);
        }

        packaging.add_to(config, self.scan);
    }

    fn install_command(&self, staging_folder: &str) -> String {
        // Unlike a prefix, DESTDIR also redirects files that are installed to absolute paths.
        let install = self.on_build_folder("--install");
        let mut command = format!("DESTDIR={{{{ root }}}}/{staging_folder} {install}");

        // The project's own `set` would win over the prefix that was given when configuring.
        if self.files.sets("CMAKE_INSTALL_PREFIX") {
            command += " --prefix /{{ vars.name }}";
        }
        if !self.files.has_install_rules() {
            command += " --component package";
        }
        command
    }

    /// A cmake command in a mode that takes the build folder, such as `--build`.
    fn on_build_folder(&self, mode: &str) -> String {
        let mut command = format!("cmake {mode} {{{{ vars.build }}}}");
        if self.is_multi_config() {
            command += " --config Release";
        }
        command
    }

    fn is_multi_config(&self) -> bool {
        self.presets.as_ref().is_some_and(Presets::is_multi_config)
    }
}

/// Whether a source calls the `assert` of the C library, and leaves it to the build to turn it on.
fn relies_on_assert(source: &str) -> bool {
    // Others, such as `static_assert`, do not depend on NDEBUG.
    let calls_assert = source.replace("_assert(", "").contains("assert(");
    calls_assert && !source.contains("undef NDEBUG")
}

/// Replaces the flags of a release, which define NDEBUG. A project need not enable all three
/// languages, so CMake is told not to warn of unused variables.
fn options_that_keep_asserts() -> [String; 2] {
    let flags =
        ["C", "CXX", "CUDA"].map(|language| format!("-DCMAKE_{language}_FLAGS_RELEASE=-O2"));
    ["--no-warn-unused-cli".to_owned(), flags.join(" ")]
}

/// The runtime DLLs of gcc and clang lie beside the compiler, and `bundle` does not search PATH.
fn search_beside_compiler(packaging: &mut Packaging) {
    let find = r#"{ run = "command -v $CC", capture = "compiler", when = "os == 'windows'" }"#;

    packaging.gather_steps.push(find.to_owned());
    packaging.bundle_search = Some(r#"{ windows = "{{ captured.compiler }}/..", default = [] }"#);
}
