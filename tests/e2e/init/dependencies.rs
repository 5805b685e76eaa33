//! Projects whose dependencies come from vcpkg or Conan. The package is the test's own, and it leaves
//! a mark each time that it is built.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;
use crate::support::provided;

const HEADER: &str = "#define WIDGET \"widget\"\n";
const APP: &str = "#include <stdio.h>\n#include <widget.h>\nint main(void) { printf(WIDGET); }\n";

fn consumer() -> Project {
    let lists = format!(
        "{START}project(a C)\nfind_package(widget CONFIG REQUIRED)\nadd_executable(app app.c)\n\
         target_link_libraries(app widget::widget)\ninstall(TARGETS app)\n"
    );
    project(&[("CMakeLists.txt", &lists), ("app.c", APP)])
}

/// Ships the program, and then passes again without any build folder.
fn ships_and_builds_the_package_once(project: &Project) {
    ship(project);
    assert_eq!(run_shipped(project, "bin/app"), "widget");

    project.run("gate").passes();
    assert_eq!(project.read("../built"), "x");
}

#[test]
#[ignore = "needs vcpkg, CMake, Ninja and zip"]
fn vcpkg_builds_a_port_once_and_then_takes_it_from_the_cache() {
    let project = consumer();
    let prefix = provided("VCPKG_PREFIX");
    let root = project.outside.join("vcpkg");
    project
        .write("../vcpkg/.vcpkg-root", "")
        .write("../vcpkg/ports/.keep", "");
    for (name, target) in [
        ("vcpkg", "bin/vcpkg"),
        ("scripts", "share/vcpkg/scripts"),
        ("triplets", "share/vcpkg/triplets"),
    ] {
        symlink(Path::new(&prefix).join(target), root.join(name)).unwrap();
    }

    let portfile = format!(
        r#"file(APPEND "{}/built" x)
        file(INSTALL "${{CMAKE_CURRENT_LIST_DIR}}/widget.h" DESTINATION "${{CURRENT_PACKAGES_DIR}}/include")
        file(INSTALL "${{CMAKE_CURRENT_LIST_DIR}}/widget-config.cmake" DESTINATION "${{CURRENT_PACKAGES_DIR}}/share/widget")
        file(WRITE "${{CURRENT_PACKAGES_DIR}}/share/widget/copyright" "")"#,
        project.outside.display()
    );
    let config = r#"add_library(widget::widget INTERFACE IMPORTED)
        target_include_directories(widget::widget INTERFACE "${CMAKE_CURRENT_LIST_DIR}/../../include")"#;
    project
        .write("vcpkg.json", r#"{"dependencies": ["widget"]}"#)
        .write(
            "ports/widget/vcpkg.json",
            r#"{"name": "widget", "version": "1"}"#,
        )
        .write("ports/widget/portfile.cmake", portfile)
        .write("ports/widget/widget-config.cmake", config)
        .write("ports/widget/widget.h", HEADER);

    project.run("init").passes();
    project.run("gate").says("VCPKG_ROOT");

    let ports = project.path("ports");
    let project = project
        .env("VCPKG_OVERLAY_PORTS", ports)
        .env("VCPKG_ROOT", root)
        .env("VCPKG_DISABLE_METRICS", "1")
        .env("VCPKG_FORCE_SYSTEM_BINARIES", "1");
    ships_and_builds_the_package_once(&project);
}

#[test]
#[ignore = "needs Conan, CMake and Ninja"]
fn conan_builds_a_recipe_once_and_serves_each_kind_of_build() {
    let project = consumer();
    let home = project.outside.join("conan");
    let project = project.env("CONAN_HOME", home);

    let recipe = format!(
        "from conan import ConanFile\nfrom conan.tools.files import copy\n\
         class Widget(ConanFile):\n  name = 'widget'\n  version = '1.0'\n  exports_sources = '*.h'\n  \
         def build(self): open('{}/built', 'a').write('x')\n  \
         def package(self): copy(self, '*.h', self.source_folder, self.package_folder + '/include')\n",
        project.outside.display()
    );
    project
        .write(
            "conanfile.txt",
            "[requires]\nwidget/1.0\n[layout]\ncmake_layout\n",
        )
        .write("../widget/conanfile.py", recipe)
        .write("../widget/widget.h", HEADER);
    for arguments in [["remote", "remove", "*"], ["export", "../widget", "-v"]] {
        finish(project.tool("conan").args(arguments)).passes();
    }

    ships_and_builds_the_package_once(&project);
    project.run("gate build -p build=debug").passes();
    assert!(!project.has("CMakeUserPresets.json"));
}
