//! The gates of a CMake project.

mod build_files;
mod presets;
mod syntax;

pub use self::build_files::{Archs, BuildFiles, LISTS, Version};
use self::presets::Presets;
use super::cuda;
use super::new_config::{NewConfig, NewGate};
use super::package::{Packaging, install_steps, unused_folder};
use super::scan::{SOURCE_ENDINGS, Scan, is_named_like_a_test};
use super::windows_compiler::WindowsCompiler;

const INSTALL_RULES: &str = ".config/install.cmake";
/// The first that takes both the generator and the build type from variables, which a preset overrides.
const OLDEST_CMAKE: Version = (3, 22);

pub fn config(scan: &Scan) -> NewConfig {
    let files = BuildFiles::read(scan);
    let mut config = NewConfig::new("CMake", scan);
    let presets = Presets::choose(scan).unwrap_or_else(|problem| {
        config.warn(format!("no preset is used, since {problem}"));
        None
    });
    if let Some(presets) = &presets {
        config.build_system += " presets";
        config.vars.push(format!("preset = {}", presets.names()));
        if let Some(name) = presets.one_for_debugging() {
            config.warn(format!(
                "the package is built with the preset `{name}`, since there is none for a release"
            ));
        }
    }

    // Not the preset's own folder: an IDE builds there, with other settings.
    config.vars.push(r#"build = "build/gates""#.to_owned());
    config.folders.push("build/gates");
    config.env.extend([
        r#"CMAKE_GENERATOR = "Ninja""#.to_owned(),
        r#"CMAKE_BUILD_TYPE = "Release""#.to_owned(),
    ]);

    let oldest = presets.as_ref().map_or(OLDEST_CMAKE, |presets| {
        presets.oldest_cmake.max(OLDEST_CMAKE)
    });
    let named_compiler = presets.as_ref().and_then(Presets::windows_compiler);
    let mut toolchain = Toolchain::add_to(&mut config, scan, &files, oldest, named_compiler);
    if let Some(presets) = &presets {
        toolchain.tools.extend(add_analysers(&mut config, presets));
    }

    add_archs(
        &mut config,
        &files,
        presets.as_ref().and_then(Presets::archs),
    );
    let is_multi_config = presets.as_ref().is_some_and(Presets::is_multi_config);
    let configuration = if is_multi_config {
        " --config Release"
    } else {
        ""
    };

    let mut build = NewGate::new("build", "Compile everything");
    build.needs_tools(&toolchain.tools);

    // Vendored build files were not read, so nothing is known of what they ask.
    if scan.vendored_files.is_empty()
        && files.depends_on_files_alone()
        && presets.as_ref().is_none_or(Presets::depend_on_files_alone)
    {
        build.key(r#"sources = ["**"] # Skipped if none has changed"#);
    }

    let mut configure = configure_command(&files, presets.is_some(), config.has_param("archs"));
    if files.has_tests() && tests_use_assert(scan, &files) {
        configure.push("--no-warn-unused-cli".to_owned());
        configure.push(
            ["C", "CXX", "CUDA"]
                .map(|language| format!("-DCMAKE_{language}_FLAGS_RELEASE=-O2"))
                .join(" "),
        );
        config.warn("the tests use `assert`, so NDEBUG is left undefined, also in what is shipped");
    }

    build.run_lines(&configure);
    build.run(&format!(
        "cmake --build {{{{ vars.build }}}}{configuration} -j {{{{ jobs }}}}"
    ));
    config.add_check(build);

    if files.has_tests() {
        config.add_tests(test_gate(&toolchain, is_multi_config), files.uses_toolkit());
    } else {
        config.warn("no test is run, since the project has no `enable_testing` with an `add_test`");
    }

    packaging(&mut config, scan, &files, &toolchain, configuration).add_to(&mut config, scan);
    config
}

/// The tools that a preset has the build run on each file. They are the system's own, since conda's find no headers.
fn add_analysers(config: &mut NewConfig, presets: &Presets) -> Vec<&'static str> {
    let mut tools = Vec::new();
    for (variable, tool) in [("_CLANG_TIDY", "clang-tidy"), ("_CPPCHECK", "cppcheck")] {
        let when = match presets.systems_that_set(variable)[..] {
            [] => continue,
            [only] => format!(r#", when = "os == '{only}'""#),
            _ => String::new(),
        };

        config.tools.push(format!(
            r#"{tool} = {{ install.linux = "sudo apt-get install -y {tool}"{when} }}"#
        ));
        tools.push(tool);
    }
    tools
}

/// Such tests could not fail in a usual release build.
fn tests_use_assert(scan: &Scan, files: &BuildFiles) -> bool {
    let of_test_programs = files.sources_of_tests();
    let is_of_a_test = |name: &&str| {
        is_named_like_a_test(name) || of_test_programs.iter().any(|own| name.ends_with(own))
    };

    let mut texts = scan
        .ending_in(&SOURCE_ENDINGS)
        .into_iter()
        .filter(is_of_a_test)
        .filter_map(|name| scan.read(name));
    texts.any(|text| {
        text.replace("_assert(", "").contains("assert(") && !text.contains("undef NDEBUG")
    })
}

/// What a CMake build needs of the host.
pub struct Toolchain {
    pub tools: Vec<&'static str>,
    windows_compiler: WindowsCompiler,
}

impl Toolchain {
    pub fn add_to(
        config: &mut NewConfig,
        scan: &Scan,
        files: &BuildFiles,
        oldest_cmake: Version,
        named_compiler: Option<WindowsCompiler>,
    ) -> Toolchain {
        config.uses_compiler_cache = true;
        config
            .tools
            .push(cmake_entry(files.minimum_version(), oldest_cmake));
        config
            .tools
            .push(r#"ninja = { version = ">=1.10", pypi = "ninja==1.13.0" }"#.to_owned());

        // On Windows nvcc takes no other.
        let required = files.compiles_cuda().then_some(WindowsCompiler::Msvc);
        let windows_compiler = required
            .or(named_compiler)
            .unwrap_or_else(|| WindowsCompiler::of_host(scan));
        windows_compiler.add_to(config);
        let mut tools = vec!["cmake", "ninja", windows_compiler.tool()];
        if files.uses_toolkit() {
            cuda::add_toolkit(config, files.words());
            tools.push("cuda");
        } else if files.may_compile_cuda() {
            config.warn("CUDA is optional in this project, and the gates do not ask for it; to require it, add `cuda` to [tools]");
        }

        Toolchain {
            tools,
            windows_compiler,
        }
    }
}

fn cmake_entry(asked_for: Option<Version>, oldest: Version) -> String {
    let (major, minor) = asked_for.map_or(oldest, |version| version.max(oldest));

    // CMake 4 refuses a project that asks for one before 3.5.
    let limit = if asked_for.is_some_and(|version| version < (3, 5)) {
        ", <4"
    } else {
        ""
    };

    let package = if (major, minor) <= (3, 31) {
        "cmake==3.31.6".to_owned()
    } else {
        format!("cmake>={major}.{minor}")
    };

    format!(r#"cmake = {{ version = ">={major}.{minor}{limit}", pypi = "{package}" }}"#)
}

/// Adds the param `archs`, unless the project fixes its GPU architectures.
pub fn add_archs(config: &mut NewConfig, files: &BuildFiles, of_preset: Option<Archs>) {
    if !files.compiles_cuda() {
        return;
    }
    match (files.archs(), of_preset) {
        (Archs::Fixed, _) | (_, Some(Archs::Fixed)) => {}
        (_, Some(Archs::Default(archs))) | (Archs::Default(archs), _) => {
            cuda::add_archs_param(config, &archs)
        }
        _ => cuda::add_archs_param(config, cuda::USUAL_ARCHS),
    }
}

fn configure_command(files: &BuildFiles, has_preset: bool, follows_archs: bool) -> Vec<String> {
    let start = if has_preset {
        "--preset {{ vars.preset }}"
    } else {
        "-S ."
    };

    let mut lines = vec![format!(
        "cmake {start} -B {{{{ vars.build }}}} -DCMAKE_INSTALL_PREFIX=/{{{{ vars.name }}}}"
    )];

    // So that the programs find the package's libraries wherever it is unpacked.
    lines.push("'-DCMAKE_INSTALL_RPATH=$ORIGIN/../lib;$ORIGIN'".to_owned());
    if files.words().any(|word| word == "GNUInstallDirs") {
        lines.push("-DCMAKE_INSTALL_LIBDIR=lib".to_owned());
    }
    if follows_archs {
        lines.push("-DCMAKE_CUDA_ARCHITECTURES={{ params.archs }}".to_owned());
    }

    lines.extend(
        files
            .options_to_turn_on()
            .iter()
            .map(|option| format!("-D{option}=ON")),
    );
    if !files.has_install_rules() {
        lines.push(format!(
            "-DCMAKE_PROJECT_INCLUDE={{{{ root }}}}/{INSTALL_RULES}"
        ));
    }
    lines
}

fn test_gate(toolchain: &Toolchain, is_multi_config: bool) -> NewGate {
    let mut test = NewGate::new("test", "Run the tests");
    test.needs_tools(&toolchain.tools);
    let ctest = if is_multi_config {
        "ctest -C Release"
    } else {
        "ctest"
    };

    let flags =
        "--test-dir {{ vars.build }} --output-on-failure --output-junit tests.xml {{ args }}";
    test.run_tests(&format!("{ctest} {flags}"), "{{ vars.build }}/tests.xml");
    test
}

fn packaging(
    config: &mut NewConfig,
    scan: &Scan,
    files: &BuildFiles,
    toolchain: &Toolchain,
    configuration: &str,
) -> Packaging {
    let stage = unused_folder(scan, "build/stage", "build/gates-stage");

    // Unlike a prefix, DESTDIR also redirects files that are installed to absolute paths.
    let mut install = format!(
        "DESTDIR={{{{ root }}}}/{stage} cmake --install {{{{ vars.build }}}}{configuration}"
    );
    if files.sets("CMAKE_INSTALL_PREFIX") {
        install += " --prefix /{{ vars.name }}";
    }

    if !files.has_install_rules() {
        install += " --component package";
        config
            .files
            .push((INSTALL_RULES, include_str!("install.cmake")));
        config.warn(format!(
            "the project has no install rules, so {INSTALL_RULES} ships its programs and libraries"
        ));
    }

    let has_binaries = files.ships_binaries();
    let mut packaging = Packaging {
        stage,
        gather: install_steps(&install, stage),
        tools: toolchain.tools.clone(),
        has_binaries,
        bundle_keys: "",
    };

    // Its runtime DLLs lie beside it, and `bundle` does not search PATH.
    if has_binaries && toolchain.windows_compiler != WindowsCompiler::Msvc {
        let find = r#"{ run = "command -v $CC", capture = "compiler", when = "os == 'windows'" }"#;
        packaging.gather.push(find.to_owned());
        packaging.bundle_keys =
            r#", search = { windows = "{{ captured.compiler }}/..", default = [] }"#;
    }
    packaging
}
