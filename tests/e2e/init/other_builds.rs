//! Projects of Meson, autotools, Cargo and Python.

use super::*;

const GREETS: &str = "#include <stdio.h>\nvoid greet(void) { printf(\"hello\"); }\n";
const CALLS_GREET: &str = "void greet(void);\nint main(void) { greet(); }\n";

#[test]
#[ignore = "needs Meson, Ninja and a C compiler"]
fn meson_tests_with_assertions_and_ships_a_release() {
    let build = "project('a', 'c', default_options: ['b_ndebug=if-release'])
        add_project_arguments('-DNDEBUG', language: 'c')
        k = shared_library('k', 'k.c', install: true)
        executable('app', 'app.c', link_with: k, install: true)
        executable('mode', 'mode.c', install: true)
        if get_option('tests').enabled()
          test('unit', executable('unit', 'unit.c', build_by_default: false))
          test('kernel', find_program('false'), suite: 'gpu')
        endif";
    let project = project(&[
        ("meson.build", build),
        (
            "meson.options",
            "option('tests', type: 'feature', value: 'disabled')",
        ),
        ("k.c", GREETS),
        ("app.c", CALLS_GREET),
        ("mode.c", SAYS_NDEBUG),
        ("unit.c", ASSERTS),
    ]);

    ship(&project);
    assert_eq!(run_shipped(&project, "bin/app"), "hello");
    assert_eq!(run_shipped(&project, "bin/mode"), "release");

    project.write("unit.c", ASSERTS.replace("== 2", "== 3"));
    project.run("gate").exits(1).says("1 + 1 == 3");
}

#[test]
#[ignore = "needs autoconf, automake, libtool and make"]
fn autotools_tests_and_ships_a_program_that_finds_its_library() {
    let configure = "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nLT_INIT([disable-static])\n\
                     AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let makefile = "lib_LTLIBRARIES = libk.la\nlibk_la_SOURCES = k.c\n\
                    bin_PROGRAMS = app\napp_LDADD = libk.la\n\
                    check_PROGRAMS = unit\nTESTS = unit\n";
    let mut project = Project::empty();

    // libtool takes no path with a blank.
    project.root = project.outside.join("plain/my-prøject");
    project
        .write("configure.ac", configure)
        .write("Makefile.am", makefile)
        .write("k.c", GREETS)
        .write("app.c", CALLS_GREET)
        .write("unit.c", ASSERTS);

    ship(&project);
    assert_eq!(run_shipped(&project, "bin/app"), "hello");

    project.write("unit.c", ASSERTS.replace("== 2", "== 3"));
    project.run("gate").exits(1).says("1 + 1 == 3");
}

#[test]
#[ignore = "needs cargo"]
fn every_member_of_a_cargo_workspace_is_tested() {
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let project = project(&[
        (
            "rust/Cargo.toml",
            &(package("a") + "[workspace]\nmembers = ['b']"),
        ),
        ("rust/src/lib.rs", ""),
        ("rust/b/Cargo.toml", &package("b")),
        ("rust/b/src/lib.rs", "#[test] fn broken() { panic!() }"),
    ]);

    project.run("init").passes();
    project.run("gate").exits(1).says("broken ... FAILED");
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
