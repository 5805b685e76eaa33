//! The gate `build-deps` of a project that names its dependencies for vcpkg or Conan.

use tracing::debug;

use super::literal::{is_plain, string};
use super::new_config::{NewConfig, NewGate};
use super::scan::Scan;

const VCPKG_FILE: &str = "vcpkg.json";
const CONAN_FILES: [&str; 2] = ["conanfile.py", "conanfile.txt"];
const VCPKG_BOOTSTRAP: &str = "/bootstrap-vcpkg.sh";

const CONAN_ENTRY: &str = r#"conan = { version = ">=2.1", pypi = "conan==2.36.0" }"#;

/// Outside CI it is the user's Conan home, for its remotes and profiles. CI keeps only `cache.dirs`.
const CONAN_HOME: &str =
    r#"CONAN_HOME = "{{ env.CI_CONAN_HOME if ci else env.CONAN_HOME | default('~/.conan2') }}""#;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manager {
    Vcpkg,
    Conan,
}

/// The build system that is handed the dependencies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Consumer {
    Cmake,
    Meson,
}

impl Manager {
    pub(super) fn of(scan: &Scan) -> Option<Manager> {
        if scan.has(VCPKG_FILE) {
            return Some(Manager::Vcpkg);
        }

        // A recipe that requires nothing only packages the project for others.
        let recipe = conanfile(scan)?;
        recipe.contains("requires").then_some(Manager::Conan)
    }

    /// `tools` are the build's, with which the dependencies are built too. For Conan the config must
    /// have `vars.type`.
    pub(super) fn add_to(
        self,
        config: &mut NewConfig,
        scan: &Scan,
        consumer: Consumer,
        tools: &[&'static str],
    ) {
        let mut gate = NewGate::new(
            "build-deps",
            "Build the dependencies, or take them from the cache",
        );
        let mut tools = tools.to_vec();

        match self {
            Manager::Vcpkg => add_vcpkg(config, &mut gate, scan, consumer),
            Manager::Conan => {
                add_conan(config, &mut gate, scan, consumer);
                tools.push("conan");
            }
        }

        gate.add_tools(&tools);
        config.add_gate(gate);
    }

    /// What the command that configures a build of this type needs.
    pub(super) fn arguments(self, consumer: Consumer, build_type: &str) -> Option<String> {
        // The recipe's layout decides where Conan writes its files.
        let conan = format!("{{{{ root }}}}/build/gates/.conan/{build_type}/**");

        match (self, consumer) {
            (Manager::Vcpkg, Consumer::Cmake) => None,
            (Manager::Vcpkg, Consumer::Meson) => {
                Some("--pkg-config-path {{ root }}/build/gates/.vcpkg/*/lib/pkgconfig".to_owned())
            }
            (Manager::Conan, Consumer::Cmake) => Some(format!(
                "--toolchain {conan}/conan_toolchain.cmake -DCMAKE_BUILD_TYPE={build_type}"
            )),
            (Manager::Conan, Consumer::Meson) => {
                Some(format!("--native-file {conan}/conan_meson_native.ini"))
            }
        }
    }
}

fn conanfile(scan: &Scan) -> Option<String> {
    CONAN_FILES
        .iter()
        .find_map(|name| scan.read_build_file(name))
}

/// Each CMake build installs the manifest again, with its own features, from the cache that this
/// gate fills.
fn add_vcpkg(config: &mut NewConfig, gate: &mut NewGate, scan: &Scan, consumer: Consumer) {
    match own_vcpkg(scan) {
        Some(folder) => {
            debug!("using the vcpkg in {folder}");
            let root = string(&format!("{{{{ root }}}}/{folder}"));
            config.vars.push(format!("vcpkg = {root}"));
            gate.add_command(
                "test -e {{ vars.vcpkg }}/vcpkg{{ exe }} || \
                 {{ vars.vcpkg }}/bootstrap-vcpkg.{{ 'bat' if os == 'windows' else 'sh' }} -disableMetrics",
            );
        }
        None => config.vars.push(
            r#"vcpkg = "{{ env.VCPKG_INSTALLATION_ROOT if ci and not env.VCPKG_ROOT else env.VCPKG_ROOT }}""#.to_owned(),
        ),
    }

    config
        .cache_dirs
        .push(r#"VCPKG_DEFAULT_BINARY_CACHE = "vcpkg""#);
    config
        .env
        .push(r#"VCPKG_ROOT = "{{ vars.vcpkg }}""#.to_owned());
    if consumer == Consumer::Cmake {
        let file = "{{ vars.vcpkg }}/scripts/buildsystems/vcpkg.cmake";
        config
            .env
            .push(format!("CMAKE_TOOLCHAIN_FILE = {}", string(file)));
    }

    let source = scan.source_argument();
    gate.add_command(&format!(
        "{{{{ vars.vcpkg }}}}/vcpkg install --x-manifest-root={source} --x-install-root=build/gates/.vcpkg"
    ));
}

/// The folder of a vcpkg that is part of the project, as a submodule is.
fn own_vcpkg<'a>(scan: &'a Scan) -> Option<&'a str> {
    let names = scan.files.iter().chain(&scan.vendored_files);
    let mut folders = names.filter_map(|name| name.strip_suffix(VCPKG_BOOTSTRAP));
    folders.find(|folder| is_plain(folder))
}

fn add_conan(config: &mut NewConfig, gate: &mut NewGate, scan: &Scan, consumer: Consumer) {
    config.tools.push(CONAN_ENTRY.to_owned());
    config.cache_dirs.push(r#"CI_CONAN_HOME = "conan""#);
    gate.add_key(format!("env.{CONAN_HOME}"));

    let source = scan.source_argument();
    let mut command =
        format!("conan install {source} --build=missing -s build_type={{{{ item }}}}");
    command += " -of build/gates/.conan/{{ item }} -c tools.cmake.cmaketoolchain:user_presets=";

    // Conan refuses a generator that the recipe has already.
    let recipe = conanfile(scan).unwrap_or_default();
    let generators = match consumer {
        Consumer::Cmake if recipe.contains("CMakeConfigDeps") => &["CMakeToolchain"][..],
        Consumer::Cmake => &["CMakeToolchain", "CMakeDeps"],
        Consumer::Meson => &["MesonToolchain", "PkgConfigDeps"],
    };
    for generator in generators.iter().filter(|name| !recipe.contains(**name)) {
        command += &format!(" -g {generator}");
    }

    let types = "{{ ['Release', vars.type] | unique | list }}";
    gate.add_command("conan profile detect --exist-ok");
    gate.add_step(format!(
        "{{ run = {}, for-each = {} }}",
        string(&command),
        string(types)
    ));
}
