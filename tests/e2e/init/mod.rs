//! `init`: what it writes passes with no edit, ships a package that runs, and says what it leaves
//! undone.

use crate::support::{Project, finish, repository};

const CONFIG: &str = ".config/gates.toml";
const START: &str = "cmake_minimum_required(VERSION 3.20)\n";
const MAIN: &str = "int main(void) { return 0; }\n";

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty().env("CUDA_VISIBLE_DEVICES", "");
    for (name, content) in files {
        project.write(name, content);
    }

    project
}

/// Runs `init` on these files, checks that its config loads, and returns the config.
fn config_for(files: &[(&str, &str)]) -> String {
    let project = project(files);
    project.run("init").passes();
    project.run("list").passes();
    project.run("ci github").passes().says("pull_request");

    project.read(CONFIG)
}

#[test]
fn nothing_is_overwritten() {
    let project = project(&[(
        ".pre-commit-config.yaml",
        &crate::pre_commit::stock("{id: check-toml}"),
    )]);
    project.write(".cargo/config.toml", "# mine");

    project
        .run("init")
        .passes()
        .says("wrote .config/gates.toml")
        .says("warning: nothing is built")
        .says("cargo-xtask");

    assert_eq!(
        project
            .run("gate --format json")
            .passes()
            .says("check-toml")
            .outcomes(),
        ["pre-commit passed"]
    );

    let again = project
        .config("# mine")
        .run("init --pin https://example.com/xtask")
        .passes();

    again
        .says("kept .config/gates.toml")
        .says("add under [alias]");
    assert!(project.read(CONFIG).ends_with("# mine"));
    assert_eq!(project.read(".cargo/config.toml"), "# mine");
    assert_eq!(project.read(".gitignore"), "/xtask/target/\n");
}

#[cfg(unix)]
#[test]
fn a_config_that_is_a_broken_link_is_said_to_be_kept() {
    let project = project(&[("Cargo.toml", ""), (".config/other", "")]);
    std::os::unix::fs::symlink("gone.toml", project.path(CONFIG)).unwrap();

    project.run("init").passes().says("kept .config/gates.toml");

    assert!(!project.path(".gitignore").exists());
}

/// The text after `[profile.xtask]` in a Cargo.toml.
fn xtask_profile(manifest: String) -> String {
    manifest
        .split_once("[profile.xtask]")
        .unwrap()
        .1
        .replace('\r', "")
}

#[test]
fn a_pinned_runner_is_built_as_this_one_is() {
    let project = Project::empty();
    project.run("init --pin https://example.com/xtask").passes();

    let own = std::fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    assert_eq!(
        xtask_profile(project.read("xtask/Cargo.toml")),
        xtask_profile(own)
    );
}

#[test]
fn a_project_of_no_known_kind_does_not_pass() {
    let project = project(&[("main.zig", "")]);
    project
        .run("init -q")
        .passes()
        .says("warning: the gate `build` fails until");

    project.run("gate").exits(1).says("has no steps yet");
}

#[test]
fn gitignore_gains_only_what_it_lacks_and_hides_no_tracked_folder() {
    let project = project(&[
        ("CMakeLists.txt", "project(a C)"),
        ("build/make.sh", ""),
        (".gitignore", "*.o\r\ndi*"),
    ]);
    project.commit();

    project.run("init").passes();
    assert_eq!(
        project.read(".gitignore"),
        "*.o\r\ndi*\r\n/build/gates/\r\n/build/stage/\r\n"
    );
}

#[test]
fn a_hook_whose_gates_have_no_steps_is_warned_of() {
    let gates = "[[gate]]\nname = 'first'\n[[gate]]\nname = 'build'\nsteps = ['true']";
    let project = Project::new(&format!("hooks.pre-push = ['first']\n{gates}"));
    project.commit();
    project
        .run("hook install")
        .passes()
        .says("warning: the pre-push hook checks nothing");

    project
        .config(gates)
        .run("hook install")
        .passes()
        .never_says("warning");
}

fn has_sources(files: &[(&str, &str)]) -> bool {
    config_for(files).contains("\nsources = ")
}

#[test]
fn sources_are_written_only_for_a_build_that_depends_on_nothing_else() {
    assert!(has_sources(&[("CMakeLists.txt", "project(a C)")]));
    assert!(!has_sources(&[
        ("CMakeLists.txt", "project(a C)"),
        ("cmake/version.cmake", "execute_process(git)")
    ]));
    assert!(!has_sources(&[
        ("CMakeLists.txt", "project(a C)"),
        ("third_party/b/CMakeLists.txt", "")
    ]));
}

#[test]
fn build_files_are_read_as_people_save_them() {
    let lists = "\u{feff}cmake_minimum_required(VERSION 3.27)\r\n\
                 PROJECT(a\r\n CUDA)\r\n\
                 link_libraries(CUDA::cublas)\r\n";
    let presets = "\u{feff}{\"version\": 4, \"include\": [\"cmake/more.json\"]}";
    let more = r#"{"configurePresets": [{"name": "my ci", "cacheVariables": {"CMAKE_CUDA_ARCHITECTURES": "86;89", "CMAKE_CXX_CPPCHECK": "cppcheck"}}]}"#;
    let config = config_for(&[
        ("CMakeLists.txt", lists),
        ("CMakePresets.json", presets),
        ("cmake/more.json", more),
    ]);

    for part in [
        ">=3.27",
        "\ncppcheck = ",
        "preset = \"my ci\"",
        "default = \"86;89\"",
        "libraries = [\"cublas\"]",
        "audit",
    ] {
        assert!(config.contains(part), "no {part} in {config}");
    }

    let damaged = config_for(&[("CMakeLists.txt", lists), ("CMakePresets.json", "{\n,")]);
    assert!(
        damaged.contains("no preset is used, since CMakePresets.json is no JSON")
            && damaged.contains("line 2")
    );
}

#[test]
fn a_preset_for_mingw_or_clang_asks_for_no_msvc() {
    for (compiler, tool) in [("g++", "gcc"), ("clang++", "clang")] {
        let preset = format!(
            r#"{{"name": "ci", "cacheVariables": {{"CMAKE_CXX_COMPILER": "{compiler}"}}}}"#
        );
        let presets = format!(r#"{{"version": 3, "configurePresets": [{preset}]}}"#);
        let config = config_for(&[
            ("CMakeLists.txt", "project(a CXX)"),
            ("CMakePresets.json", &presets),
        ]);

        assert!(
            config.contains(&format!("\n{tool} = ")) && !config.contains("msvc"),
            "{config}"
        );
    }
}

/// Runs `init` and the gates, removes the build, and unpacks the package beside the project.
fn ship(project: &Project) {
    project.run("init").passes();
    project.run("gate").passes();
    let system = std::env::consts::OS;
    let archive =
        std::fs::File::open(project.path(&format!("dist/my-prøject-dev-{system}.tar.gz"))).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive))
        .unpack(&project.outside)
        .unwrap();
    project.remove("build").remove("dist");
}

/// Runs a program with nothing on PATH, where Windows would look for DLLs.
fn run_shipped(project: &Project, program: &str) -> String {
    finish(
        project
            .tool(project.outside.join("my-prøject").join(program))
            .env("PATH", ""),
    )
    .passes()
    .stdout
}

#[test]
#[ignore = "needs CMake, Ninja and a C++ compiler"]
fn a_project_without_install_rules_ships_its_programs_and_libraries_and_guards_its_pushes() {
    let lists = format!(
        "{START}project(a CXX)\nadd_subdirectory(engine)\nadd_executable(app app.cpp)\ntarget_link_libraries(app engine)\n\
         option(A_BUILD_TESTS x OFF)\nif(A_BUILD_TESTS)\nenable_testing()\nadd_executable(unit_test unit.cpp)\n\
         add_test(NAME unit COMMAND unit_test)\nendif()\n"
    );
    let project = project(&[
        ("CMakeLists.txt", &lists),
        (
            "engine/CMakeLists.txt",
            "project(engine CXX)\nadd_library(engine SHARED engine.cpp)\n",
        ),
        (
            "engine/engine.cpp",
            "#include <iostream>\nvoid greet() { std::cout << \"hello\"; }\n",
        ),
        ("app.cpp", "void greet();\nint main() { greet(); }\n"),
        ("unit.cpp", MAIN),
    ]);

    project.commit();
    ship(&project);
    assert_eq!(run_shipped(&project, "bin/app"), "hello");
    assert!(!project.has(&format!(
        "../my-prøject/bin/unit_test{}",
        std::env::consts::EXE_SUFFIX
    )));

    project.run("hook install").passes().never_says("warning");
    project
        .write("unit.cpp", "int main() { return 1; }\n")
        .git("add --all; commit -m broken; init --bare ../remote.git");
    project
        .try_git("push ../remote.git HEAD:refs/heads/main")
        .says("failed test");
}

/// Runs `init` and the gates on a header-only library with this install rule.
fn run_with_rule(rule: &str) -> crate::support::Outcome {
    let lists = format!("{START}project(a NONE)\nadd_library(a INTERFACE)\n{rule}\n");
    let project = project(&[("CMakeLists.txt", &lists), ("include/a.h", "")]);
    project.run("init").passes();
    project.run("gate")
}

#[test]
#[ignore = "needs CMake, Ninja and a C++ compiler"]
fn an_install_that_installs_nothing_fails_and_one_of_headers_passes() {
    run_with_rule("if(NEVER)\ninstall(DIRECTORY include DESTINATION .)\nendif()")
        .exits(1)
        .says("nothing was installed");

    run_with_rule("install(DIRECTORY include DESTINATION .)").passes();
    let both =
        "install(FILES include/a.h DESTINATION .)\ninstall(FILES include/a.h DESTINATION /etc/a)";
    run_with_rule(both)
        .exits(1)
        .says("etc is installed outside the prefix");

    run_with_rule("").passes().says("include/a.h");
}

#[test]
#[ignore = "needs CMake, Ninja and a C++ compiler"]
fn a_test_that_is_an_assert_can_fail() {
    let lists = format!(
        "{START}project(a C)\nadd_executable(a a.c)\nenable_testing()\nadd_test(NAME a COMMAND a)\n"
    );
    let source =
        "#include <assert.h>\nint main(void) { int code = 0; assert(code = 1); return code; }\n";
    let project = project(&[("CMakeLists.txt", &lists), ("a.c", source)]);

    project.run("init").passes().says("NDEBUG");
    project.run("gate").exits(1).says("test failed");
}

#[cfg(unix)]
mod with_linuxs_tools {
    use super::*;
    use crate::support::provided;

    const KERNEL: &str = "#include <cstdio>\n\
                          __global__ void k(int* x) { *x = 1; }\n\
                          int main() { std::puts(\"ran\"); }\n";

    fn cuda_project(files: &[(&str, &str)]) -> Project {
        project(files).env("CUDACXX", provided("NVCC_12"))
    }

    #[test]
    #[ignore = "needs CMake, Ninja and nvcc"]
    fn a_presets_settings_reach_the_package() {
        let lists = format!(
            "{START}project(a CUDA)\nif(NOT FROM_PRESET)\nmessage(FATAL_ERROR no)\nendif()\nadd_executable(a a.cu)\n\
             install(TARGETS a DESTINATION ${{CMAKE_INSTALL_PREFIX}}/bin)\nenable_testing()\nadd_test(NAME a COMMAND a)\n"
        );
        let presets = r#"{"version": 3, "configurePresets": [
            {"name": "base", "hidden": true, "generator": "Ninja Multi-Config", "binaryDir": "out/${presetName}",
             "cacheVariables": {"FROM_PRESET": true, "CMAKE_CUDA_ARCHITECTURES": "86"}},
            {"name": "debug", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}},
            {"name": "release", "inherits": "base"}]}"#;

        let project = cuda_project(&[
            ("CMakeLists.txt", &lists),
            ("CMakePresets.json", presets),
            ("a.cu", KERNEL),
        ]);
        ship(&project);
        assert_eq!(run_shipped(&project, "bin/a"), "ran\n");

        let outcome = project.run("gate --format json").passes();
        assert_eq!(
            outcome.events("audit")[0]["machine-code"],
            serde_json::json!(["86"])
        );
        assert!(outcome.outcomes().contains(&"test skipped".to_owned()) && !project.has("out"));
    }

    #[test]
    #[ignore = "needs make and nvcc"]
    fn cuda_under_make_gets_a_toolkit_an_architecture_and_a_package() {
        let makefile = "include config.mk\nCUDA := /usr/local/cuda-0.0\nNVCC = $(CUDA)/bin/nvcc\nall: bin/$(NAME)\n\
                        bin/$(NAME): k.o\n\tmkdir -p bin\n\t$(NVCC) -cudart shared $^ -o $@\n%.o: %.cu\n\t$(NVCC) -c $< -o $@\n\
                        config.mk:\n\techo NAME = app >$@\n";
        let project = cuda_project(&[
            ("Makefile", makefile),
            ("config.mk", "NAME = app\n# Mine\n"),
            ("k.cu", KERNEL),
        ]);

        ship(&project);
        assert_eq!(run_shipped(&project, "app"), "ran\n");
        assert!(project.read("config.mk").contains("Mine"));

        // What is already built is found all the same.
        project.remove(CONFIG).run("init").passes();
        project
            .run("gate -p archs=86")
            .passes()
            .says("machine code   86");
    }

    #[test]
    #[ignore = "needs make"]
    fn a_makefiles_own_targets_are_used() {
        let makefile = "PREFIX = /nowhere\napp: a.c\n\tcc a.c -o app\ncheck:\n\ttouch checked\n\
                        install:\n\tinstall -D app $(DESTDIR)$(PREFIX)/bin/app\n";
        let installs = project(&[
            ("Makefile", makefile),
            ("a.c", MAIN),
            ("pyproject.toml", "[tool.ruff]"),
        ]);

        ship(&installs);
        run_shipped(&installs, "bin/app");
        assert!(installs.has("checked"));

        let makefile = "build-deps build:\n\
                        \ttouch $@.done\n\
                        package:\n\
                        \tcat build.done build-deps.done >made\n";
        let drives = project(&[("Makefile", makefile), ("CMakeLists.txt", "")]);

        drives
            .run("init")
            .passes()
            .says("warning: no test is run")
            .says("not seen to compile");

        drives.run("gate").passes();
        assert!(drives.has("made"));

        let links_nothing = project(&[("Makefile", "all:\n\ttouch done\n")]);
        links_nothing
            .run("init")
            .passes()
            .says("warning: no package is made");
        assert_eq!(
            links_nothing.run("gate --format json").passes().outcomes(),
            ["build passed"]
        );
    }

    #[test]
    #[ignore = "needs make"]
    fn a_run_path_of_the_makefiles_own_does_not_keep_the_package_from_starting() {
        let makefile = "LDFLAGS += -Wl,-rpath=/opt/lib\napp: a.c libk.so\n\tcc a.c -L. -lk $(LDFLAGS) -o $@\n\
                        libk.so: k.c\n\tcc -shared -fPIC k.c -o $@\n";
        let main = "int k(void);\nint main(void) { return k(); }\n";
        let project = project(&[
            ("Makefile", makefile),
            ("a.c", main),
            ("k.c", "int k(void) { return 0; }\n"),
        ]);

        ship(&project);
        run_shipped(&project, "app");
    }

    #[test]
    #[ignore = "needs make"]
    fn a_target_that_would_do_nothing_is_passed_over_or_forced() {
        let app =
            "all: build/app\nbuild/app: a.c | build\n\tcc a.c -o $@\nbuild:\n\tmkdir -p build\n";
        for makefile in [
            format!("help:\n\techo help\n{app}"),
            format!("{app}package:\n\ttouch made\n"),
        ] {
            let project = project(&[("Makefile", &makefile), ("a.c", "not C")]);
            project.run("init").passes();
            project.run("gate build").exits(1);
        }

        for rule in [
            "test:\n\tfalse\n",
            "check: test/t.c\n\tcc test/t.c -o check\n",
        ] {
            let failing = "int main(void) { return 1; }\n";
            let project = project(&[
                ("Makefile", &format!("{app}{rule}")),
                ("a.c", MAIN),
                ("test/t.c", failing),
            ]);

            project.run("init").passes();
            project.run("gate").exits(1).says("test failed");
        }
    }

    #[test]
    #[ignore = "needs make"]
    fn nothing_is_installed_outside_the_package_and_no_folder_of_the_users_is_emptied() {
        let makefile = "app: a.c\n\tcc a.c -o app\n\trm -f notes; $(MAKE) --version\n\
                        install:\n\tinstall -D app $(DESTDIR)$(PREFIX)/bin/app\n\techo $(PREFIX)/share/a.c\n";
        let project = project(&[
            ("Makefile", makefile),
            ("a.c", MAIN),
            ("notes", ""),
            ("dist/stage/my-prøject/mine", ""),
        ]);

        project
            .run("init")
            .passes()
            .says("`make install` is not used");
        assert!(project.has("notes"));

        project.run("gate").passes();
        assert!(project.has("dist/stage/my-prøject/mine"));
    }

    #[test]
    #[ignore = "needs CMake, Ninja, nvcc, uv, Python and an index with scikit-build-core and pytest"]
    fn a_scikit_build_wheel_is_tested_and_audited() {
        let pyproject = "[build-system]\nrequires = ['scikit-build-core']\nbuild-backend = 'scikit_build_core.build'\n\
                         [project]\nname = 'demo'\nversion = '1'\n";
        let lists = format!(
            "{START}project(demo CUDA)\n\
             add_library(k MODULE k.cu)\n\
             install(TARGETS k DESTINATION demo)\n"
        );

        let project = cuda_project(&[
            ("pyproject.toml", pyproject),
            ("CMakeLists.txt", &lists),
            (
                "k.cu",
                "__global__ void k(int* x) { *x = 1; }\nextern \"C\" int answer() { return 42; }\n",
            ),
            (
                "src/demo/__init__.py",
                "import ctypes\nk = ctypes.CDLL(__path__[0] + '/libk.so')\n",
            ),
            (
                "tests/test_demo.py",
                "import demo\ndef test_answer():\n    assert demo.k.answer() == 42\n",
            ),
        ]);

        project
            .run("init")
            .passes()
            .says("for scikit-build-core with CUDA");

        // As its note says to, for tests that need no GPU.
        project.write(
            CONFIG,
            project
                .read(CONFIG)
                .replace(" and gpu.found\"\ngpus = 1", "\""),
        );

        let outcome = project.run("gate --format json").passes();
        assert_eq!(outcome.events("tests")[0]["passed"], 1);
        assert_eq!(
            outcome.events("audit")[0]["machine-code"],
            serde_json::json!(["75", "80", "90"])
        );
        assert!(outcome.fields("artifact", "path")[0].starts_with("dist/demo-1-"));

        project.write(
            "CMakeLists.txt",
            lists.replace(
                "install(TARGETS k ",
                "install(TARGETS k DESTINATION elsewhere) #",
            ),
        );

        project
            .run("gate -p test=false")
            .exits(1)
            .says("libk.so: cannot open");
    }

    #[test]
    #[ignore = "needs cargo, uv, Python and an index with setuptools"]
    fn cargo_and_plain_python_projects_pass() {
        let cargo = [
            ("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'\n"),
            ("src/lib.rs", ""),
        ];
        let python = [
            ("pyproject.toml", "[project]\nname = 'a'\nversion = '1'\n"),
            ("a.py", ""),
        ];

        for (files, made) in [
            (cargo, "target/release"),
            (python, "dist/a-1-py3-none-any.whl"),
        ] {
            let project = project(&files).env("CARGO_TARGET_DIR", "target");
            project.run("init").passes();
            project.run("gate").passes();
            assert!(project.has(made), "{made}");
        }
    }
}

#[test]
fn what_fetchcontent_downloads_is_kept() {
    let plain = format!("{START}project(demo C)\nadd_executable(app a.c)\n");
    let fetching = format!("{plain}FetchContent_Declare(dep URL dep.tar.gz)\n");

    for (lists, is_kept) in [(plain, false), (fetching, true)] {
        let config = config_for(&[("CMakeLists.txt", &lists), ("a.c", MAIN)]);
        assert_eq!(
            config.contains("keep = [\"{{ vars.build }}/_deps/"),
            is_kept
        );
    }
}
