//! The gates of a Meson project.

use tracing::debug;

use super::dependencies::{Consumer, Manager};
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::options::{self, Feature};
use super::package::{self, Packaging};
use super::scan::Scan;
use super::test_gates::TestRunner;
use super::warning::Warning;
use super::windows_compiler::WindowsCompiler;
use super::{builds, cmake, cuda};

pub(super) const FILE: &str = "meson.build";
const OPTION_FILES: [&str; 2] = ["meson.options", "meson_options.txt"];

/// From 1.3 on, `meson setup` takes new options in a folder that is configured already.
const MESON_ENTRY: &str = r#"meson = { version = ">=1.3", pypi = "meson==1.12.1" }"#;

/// Meson takes its own run paths out when it installs, and leaves those of LDFLAGS.
const RUN_PATH: &str =
    r#"env.LDFLAGS.linux = "{{ env.LDFLAGS | default('') }} -Wl,-rpath,$ORIGIN/../lib""#;

/// Meson puts these flags after the project's own, which may define NDEBUG.
const KEEP_ASSERTIONS: &str = r#"env.CPPFLAGS = "{{ env.CPPFLAGS | default('') }} -UNDEBUG""#;

/// An option that is on or off.
struct Switch {
    name: String,
    feature: Feature,
    /// Its two values, as Meson spells them.
    on: &'static str,
    off: &'static str,
    is_off_by_default: bool,
}

impl Switch {
    fn following_cuda_param(&self) -> String {
        let Switch { name, on, off, .. } = self;
        format!("-D{name}={{{{ '{on}' if params.cuda else '{off}' }}}}")
    }
}

/// What is known of a project's build.
struct Build<'a> {
    scan: &'a Scan<'a>,
    /// All its meson.build files.
    text: String,
    switches: Vec<Switch>,
    tools: Vec<&'static str>,
    manager: Option<Manager>,
}

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Meson, scan);
    let texts = scan
        .ending_in(&[FILE])
        .into_iter()
        .filter_map(|name| scan.read(name));
    let mut build = Build {
        scan,
        text: Vec::from_iter(texts).join("\n"),
        switches: switches(scan),
        tools: vec!["meson", "ninja"],
        manager: Manager::of(scan),
    };

    let debug = "--buildtype=debug";
    let sanitize = vec![debug, "-Db_sanitize=address,undefined", "-Db_lundef=false"];
    builds::add_to(
        &mut config,
        [vec!["--buildtype=release"], vec![debug], sanitize],
        &[],
    );

    build.add_tools(&mut config);
    build.add_build_gate(&mut config);
    build.add_test_gates(&mut config);
    build.add_package_gates(&mut config);
    config
}

fn switches(scan: &Scan) -> Vec<Switch> {
    let text = OPTION_FILES
        .iter()
        .find_map(|name| scan.read_build_file(name));

    let mut switches = Vec::new();
    for (name, arguments) in options::declared_by("option", &text.unwrap_or_default()) {
        let [on, off] = if arguments.contains("'feature'") {
            ["enabled", "disabled"]
        } else if arguments.contains("'boolean'") {
            ["true", "false"]
        } else {
            continue;
        };

        if let Some(feature) = Feature::of_option(name) {
            debug!("the option {name} is taken to be for {feature:?}");
            let name = name.to_owned();
            let value = arguments.split_once("value").map_or("", |(_, rest)| rest);
            let default = value.trim_start_matches([' ', ':', '\'']);
            let is_off_by_default = default.starts_with(off);
            switches.push(Switch {
                name,
                feature,
                on,
                off,
                is_off_by_default,
            });
        }
    }
    switches
}

impl Build<'_> {
    fn add_tools(&mut self, config: &mut NewConfig) {
        config.uses_compiler_cache = true;
        config
            .tools
            .extend([MESON_ENTRY.to_owned(), cmake::NINJA_ENTRY.to_owned()]);

        let uses_cuda = self.text.contains("'cuda'");
        let compiler = WindowsCompiler::choose(self.scan, uses_cuda, None);
        compiler.add_to(config);
        self.tools.push(compiler.tool());

        if uses_cuda {
            let words = self
                .text
                .split(|c: char| c.is_whitespace() || "',[]()".contains(c));
            let mut toolkit = cuda::Toolkit::for_words(words);
            toolkit.is_optional = self.switches_for(Feature::Cuda).next().is_some();
            toolkit.add_to(config, self.scan);
            self.tools.push("cuda");
        }

        if let Some(manager) = self.manager {
            if manager == Manager::Conan {
                builds::add_type(config, &[]);
            }
            manager.add_to(config, self.scan, Consumer::Meson, &self.tools);
        }
    }

    fn switches_for(&self, feature: Feature) -> impl Iterator<Item = &Switch> {
        self.switches
            .iter()
            .filter(move |switch| switch.feature == feature)
    }

    /// The start of the command that configures `folder`.
    fn setup(&self, folder: &str, build_type: &str) -> Vec<String> {
        let mut words = vec![format!(
            "meson setup {folder} {}",
            self.scan.source_argument()
        )];
        words.extend(
            self.manager
                .and_then(|it| it.arguments(Consumer::Meson, build_type)),
        );
        words
    }

    fn add_build_gate(&self, config: &mut NewConfig) {
        let mut setup = self.setup("{{ vars.build }}", "{{ vars.type }}");
        setup.extend([builds::ARGUMENTS.to_owned(), "-Db_ndebug=false".to_owned()]);

        for Switch { name, on, .. } in self.switches_for(Feature::Tests) {
            setup.push(format!("-D{name}={on}"));
        }
        if config.has_cuda_param {
            setup.extend(
                self.switches_for(Feature::Cuda)
                    .map(Switch::following_cuda_param),
            );
        }

        let mut gate = NewGate::new("build", "Compile everything");
        gate.add_tools(&self.tools);
        gate.add_key(builds::SKIP_IF_UNCHANGED);
        gate.add_key(KEEP_ASSERTIONS);
        gate.add_long_command(&setup);
        gate.add_command("ninja -C {{ vars.build }} -j {{ jobs }} all meson-test-prereq");
        config.add_check(gate);
    }

    fn add_test_gates(&self, config: &mut NewConfig) {
        let runner = TestRunner {
            command: "meson test -C {{ vars.build }} --no-rebuild --print-errorlogs".to_owned(),
            report: "{{ vars.build }}/meson-logs/testlog.junit.xml",
            tools: &self.tools,
            unmarked: "--no-suite gpu",
            marked: "--suite gpu",
            allowing_none: None,
            how_to_mark: "give it `suite: 'gpu'`",
            has_tests: self
                .text
                .lines()
                .any(|line| line.trim_start().starts_with("test(")),
            has_marked_tests: self
                .text
                .lines()
                .any(|line| line.contains("suite") && line.contains("'gpu'")),
        };
        runner.add_to(config);
    }

    fn add_package_gates(&self, config: &mut NewConfig) {
        if !self.text.contains("install") {
            config.warn(Warning::MesonInstallsNothing);
            return;
        }

        let shipped = builds::SHIPPED;
        let mut setup = self.setup(shipped, "Release");
        setup.push("{{ vars.builds.release }} --libdir=lib".to_owned());
        setup.push("--prefix={{ 'C:/' if os == 'windows' else '/' }}".to_owned());
        for Switch { name, off, .. } in self.switches_for(Feature::Tests) {
            setup.push(format!("-D{name}={off}"));
        }
        if config.has_cuda_param {
            for switch in self.switches_for(Feature::Cuda) {
                if switch.is_off_by_default {
                    config.warn(Warning::CudaIsNotShipped(switch.name.clone()));
                } else {
                    setup.push(switch.following_cuda_param());
                }
            }
        }
        if self.text.contains("b_sanitize") {
            setup.push("-Db_sanitize=none".to_owned());
        }

        let mut packaging = Packaging::in_build_folder(self.scan);
        packaging.tools = self.tools.clone();
        packaging.keys = vec![builds::SKIP_IF_UNCHANGED.to_owned(), RUN_PATH.to_owned()];
        packaging.gather_steps = package::build_steps(
            &setup,
            &[
                format!("ninja -C {shipped} -j {{{{ jobs }}}}"),
                format!(
                    "meson install -C {shipped} --no-rebuild --destdir {{{{ root }}}}/{{{{ vars.stage }}}}"
                ),
            ],
        );
        packaging.add_to(config, self.scan);
    }
}
