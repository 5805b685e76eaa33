//! Cleaning under real build tools, of which it knows nothing.

use super::{NOTHING, project_of};
use crate::support::c_project::{Tool, b_c};
use crate::support::{Project, finish, gate_of};

const CMAKE: &str = "'cmake -B out -G Ninja', 'cmake --build out'";

fn lists_without_a_language(body: &str) -> String {
    format!("cmake_minimum_required(VERSION 3.24)\nproject(demo NONE)\n{body}\n")
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_comment_in_cmakelists_cleans_and_compiles_nothing() {
    let project = Project::in_c(Tool::Ninja, false);
    project.commit();
    project.run("gate").passes();
    project.take_compiled();

    let lists = project.read("CMakeLists.txt") + "# A comment.\n";
    project
        .write("CMakeLists.txt", lists)
        .run("gate -v")
        .passes()
        .says("from clean, since CMakeLists.txt changed");

    assert_eq!(project.take_compiled(), NOTHING);
    assert_eq!(project.printed(), "0 0 0 0 0 0");
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn mending_a_compile_error_compiles_one_file() {
    for tool in [Tool::Ninja, Tool::MakeWithDepfiles] {
        let project = Project::in_c(tool, false);
        project.run("gate").passes();
        project.write("src/b.c", b_c("typo")).run("gate").exits(1);
        project.take_compiled();

        project.write("src/b.c", b_c("1")).run("gate").passes();
        assert_eq!(project.take_compiled(), ["b"], "{tool:?}");
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_edit_behind_the_stamps_of_an_external_project_is_built() {
    let project = project_of(&gate_of(&format!("{CMAKE}, 'out/tool'")));
    let lists = lists_without_a_language(
        "include(ExternalProject)\n\
         ExternalProject_Add(tool_project SOURCE_DIR ${CMAKE_SOURCE_DIR}/tool BINARY_DIR inner\n\
           INSTALL_COMMAND cp tool ${CMAKE_BINARY_DIR})",
    );
    let inner = "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_C_COMPILER_FORCED 1)\n\
                 project(tool C)\nadd_executable(tool main.c)";
    project
        .write("CMakeLists.txt", lists)
        .write("tool/CMakeLists.txt", inner)
        .write("tool/main.c", "int main(void) { return 0; }")
        .commit();
    project.run("gate").passes();

    project
        .write("tool/main.c", "int main(void) { return 42; }")
        .run("gate")
        .exits(1)
        .says("42");
}

/// `conan install` writes its toolchain file into the folder that CMake then configures.
#[test]
#[ignore = "needs CMake and Ninja"]
fn conans_files_in_the_build_folder_outlast_a_new_configure() {
    let project = project_of(
        "[[gate]]\nname = 'deps'\nsources = ['conanfile.txt']\noutputs = ['out/generators']\n\
         steps = ['helper remake out/generators/toolchain.cmake conanfile.txt']\n\
         [[gate]]\nname = 'build'\n\
         steps = ['cmake -B out -G Ninja --toolchain out/generators/toolchain.cmake']",
    );
    let show = "message(STATUS \"zlib ${ZLIB}\")";
    project
        .write("conanfile.txt", "set(ZLIB 1.2 CACHE STRING \"\")")
        .write("CMakeLists.txt", lists_without_a_language(""))
        .commit();
    project.run("gate").passes();
    project.take_marks();

    project
        .write("CMakeLists.txt", lists_without_a_language(show))
        .run("gate")
        .passes()
        .says("zlib 1.2");
    assert_eq!(project.marks(), NOTHING);

    project
        .write("conanfile.txt", "set(ZLIB 1.3 CACHE STRING \"\")")
        .run("gate")
        .passes()
        .says("zlib 1.3");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_copy_that_cmake_made_does_not_outlive_its_source() {
    let project = project_of(&format!(
        "[[gate]]\nname = 'build'\nsteps = [{CMAKE}]\n{}",
        gate_of("'cat out/samples/small'")
    ));
    let lists = lists_without_a_language("file(COPY samples DESTINATION .)");
    project
        .write("CMakeLists.txt", lists)
        .write("samples/small", "")
        .write("samples/large", "")
        .commit();
    project.run("gate").passes();

    project.remove("samples/small").run("gate").exits(1);
    assert!(project.has("out/samples/large") && !project.has("out/samples/small"));
}

#[test]
#[ignore = "needs make"]
fn a_build_by_hand_is_the_users_and_is_left_as_it_is() {
    let project = Project::in_c(Tool::MakeWithDepfiles, false);
    project.commit();
    finish(project.tool("make").arg("PARAM=7")).passes();

    // make finds nothing to do in the user's folder, whose program the test refuses.
    project
        .write("data/refused", "0 0 0 7")
        .settle()
        .run("gate")
        .passes()
        .says("build/ was not made by a gate");
    assert_eq!(project.printed(), "0 0 0 7 0 0");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_header_that_an_edited_generator_no_longer_writes_is_gone() {
    let project = project_of(&gate_of(CMAKE));
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(demo C)\nadd_executable(gen gen.c)\n\
                 add_custom_command(OUTPUT app.c COMMAND gen DEPENDS gen)\nadd_executable(app app.c)";
    let header = r#"fopen("app.h", "w");"#;
    let generator = format!(
        r##"#include <stdio.h>
        int main(void) {{
            {header}
            fputs("#include \"app.h\"\nint main(void) {{ return 0; }}", fopen("app.c", "w"));
        }}"##
    );
    project
        .write("CMakeLists.txt", lists)
        .write("gen.c", &generator)
        .commit();
    project.run("gate").passes();

    project.write("gen.c", generator.replace(header, ""));
    project.run("gate").exits(1).says("app.h");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_configure_that_renames_a_tracked_header_costs_no_compile_and_no_file() {
    let project = project_of(&gate_of(CMAKE));
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(demo C)\n\
                 file(RENAME conf.h conf.local RESULT unused)\nconfigure_file(conf.in conf.h)\n\
                 add_library(app app.c)\ntarget_include_directories(app PRIVATE out)";
    project
        .write("CMakeLists.txt", lists)
        .write("conf.h", "mine")
        .write("conf.in", "")
        .write("app.c", "#include \"conf.h\"\n")
        .commit();
    project.settle().run("gate").passes().says("Building C");

    project.run("gate").passes().never_says("Building C");
    assert_eq!(project.read("conf.local"), "mine");
}
