//! Projects that CMake builds.

use super::*;

#[test]
fn build_files_are_read_as_people_save_them() {
    let lists = "\u{feff}cmake_minimum_required(VERSION 3.27)\r\n\
                 PROJECT(a\r\n CUDA)\r\n\
                 link_libraries(CUDA::cublas)\r\n";
    let presets = "\u{feff}{\"version\": 4, \"include\": [\"cmake/more.json\"]}";
    let more = r#"{"configurePresets": [{"name": "my ci", "cacheVariables": {"CMAKE_CXX_CPPCHECK": "cppcheck"}}]}"#;
    let config = config_for(&[
        ("CMakeLists.txt", lists),
        ("CMakePresets.json", presets),
        ("cmake/more.json", more),
    ]);

    for part in [
        ">=3.27",
        "\ncppcheck = ",
        "preset = \"my ci\"",
        "\"sanitize\", \"my ci\"]",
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

#[cfg(unix)]
mod with_linuxs_tools {
    use super::*;

    fn c_project(lists: &str, files: &[(&str, &str)]) -> Project {
        let project = project(files);
        project.write("CMakeLists.txt", format!("{START}project(a C)\n{lists}\n"));
        project
    }

    fn shipped(project: &Project, file: &str) -> bool {
        project.has(&format!("../my-prøject/{file}"))
    }

    #[test]
    #[ignore = "needs CMake, Ninja and a C compiler"]
    fn tests_keep_their_assertions_and_the_package_is_a_release_whatever_the_presets_are() {
        let presets = r#"{"version": 3, "configurePresets": [
            {"name": "dev mode", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug", "CMAKE_C_FLAGS": "-DDEV"}}]}"#;
        let project = c_project(
            "add_executable(app app.c)\nadd_executable(unit unit.c)\ninstall(TARGETS app)\n\
             add_library(fast INTERFACE)\ntarget_compile_options(fast INTERFACE -DNDEBUG)\n\
             target_link_libraries(unit fast)\n\
             enable_testing()\nadd_test(NAME unit COMMAND unit)",
            &[
                ("app.c", SAYS_NDEBUG),
                ("unit.c", ASSERTS),
                ("CMakePresets.json", presets),
            ],
        );

        ship(&project);
        assert_eq!(run_shipped(&project, "bin/app"), "release");

        finish(project.command("gate test -p").arg("build=dev mode")).passes();
        let commands = project.read("build/gates/dev mode/compile_commands.json");
        assert!(commands.contains("-DDEV"), "{commands}");

        project.write(
            "unit.c",
            "int main(void) { int a[1]; volatile int i = 1; a[i] = 1; }",
        );
        project
            .run("gate test -p build=sanitize")
            .exits(1)
            .says("out of bounds");

        project.write("unit.c", ASSERTS.replace("== 2", "== 3"));
        project.run("gate").exits(1).says("1 + 1 == 3");
    }

    #[test]
    #[ignore = "needs CMake, Ninja and a C compiler"]
    fn tests_are_found_wherever_they_are_added_later() {
        let project = c_project("add_executable(app a.c)", &[("a.c", MAIN)]);
        project.run("init").passes().says("no test was seen");
        assert_eq!(
            outcomes(&project, "gate test"),
            "build passed, test skipped"
        );

        // The second program must not be built, since its test is that it cannot be.
        let lists = project.read("CMakeLists.txt");
        project
            .write(
                "CMakeLists.txt",
                format!("{lists}add_subdirectory(t EXCLUDE_FROM_ALL)"),
            )
            .write("t/CMakeLists.txt", "add_subdirectory(deep)")
            .write("t/deep/bad.c", "not C")
            .write(
                "t/deep/CMakeLists.txt",
                "enable_testing()\nadd_executable(unit ../../a.c)\n\
                 add_test(NAME unit CONFIGURATIONS Release COMMAND unit)\n\
                 add_executable(bad bad.c)\n\
                 add_test(NAME bad COMMAND cmake --build ${CMAKE_BINARY_DIR} --target bad)\n\
                 set_tests_properties(bad PROPERTIES WILL_FAIL ON)",
            );
        project.run("gate test").passes().says("2 tests passed");

        let with_option = project.read("CMakeLists.txt")
            + "
option(A_TESTS x OFF)";
        project.write("CMakeLists.txt", with_option);
        project.run("gate test").exits(1).says("Add -DA_TESTS=ON");

        let config = project
            .read(CONFIG)
            .replace("{{ vars.options }}", "{{ vars.options }} -DA_TESTS=OFF");
        project.write(CONFIG, config).run("gate test").passes();

        let check = "add_executable(a_test a.c)
add_custom_target(check COMMAND false)";
        project.write("CMakeLists.txt", lists + check);
        project.run("gate test").exits(1).says("failed: check");
    }

    #[test]
    #[ignore = "needs CMake, Ninja and a C compiler"]
    fn the_package_has_what_the_project_installs_even_if_that_is_no_program() {
        let files = [("a.c", "int a;"), ("include/a.h", "")];

        let library = c_project("add_library(a a.c)", &files);
        ship(&library);
        assert!(shipped(&library, "lib/liba.a") && shipped(&library, "include/a.h"));

        let lists = library.read("CMakeLists.txt");
        let rules = "install(FILES include/a.h DESTINATION include/a)\n\
                     install(FILES a.c DESTINATION /etc/a)";
        library
            .write("CMakeLists.txt", lists + rules)
            .remove("../my-prøject");
        ship(&library);
        assert!(shipped(&library, "include/a/a.h") && shipped(&library, "etc/a/a.c"));
        assert!(!shipped(&library, "lib"));

        let headers = c_project(
            "add_library(a INTERFACE)\ntarget_include_directories(a INTERFACE .)",
            &[("a/a.hpp", ""), ("tests/helper.h", "")],
        );
        ship(&headers);
        assert!(shipped(&headers, "include/a/a.hpp") && !shipped(&headers, "include/tests"));

        let empty = c_project("", &[]);
        empty.run("init").passes();
        empty
            .run("gate")
            .exits(1)
            .says("holds no program and no library");
    }

    #[test]
    #[ignore = "needs CMake, Ninja and a C compiler"]
    fn a_build_in_a_subfolder_passes_and_then_compiles_nothing() {
        let lists = format!("{START}project(a C)\nadd_executable(app a.c)\n");
        let project = project(&[("engine/CMakeLists.txt", &lists), ("engine/a.c", MAIN)]);
        project.commit();
        project.run("init").passes();

        project.run("gate").passes();
        assert_eq!(
            outcomes(&project, "gate"),
            "build cached, test skipped, pre-package cached, package passed"
        );
    }
}
