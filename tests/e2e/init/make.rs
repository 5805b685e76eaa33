//! Projects that a Makefile builds.

use super::*;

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
    let app = "all: build/app\nbuild/app: a.c | build\n\tcc a.c -o $@\nbuild:\n\tmkdir -p build\n";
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
#[ignore = "needs make"]
fn a_makefile_in_a_subfolder_is_used() {
    let makefile = "app: ../a.c\n\tcc ../a.c -o app\ncheck: app\n\t./app\n";
    let project = project(&[("unix/Makefile", makefile), ("a.c", MAIN)]);

    ship(&project);
    run_shipped(&project, "app");
}

#[test]
#[ignore = "needs make"]
fn a_test_target_is_found_in_an_included_file_and_a_second_one_is_named() {
    let project = project(&[
        (
            "Makefile",
            "app: a.c\n\tcc a.c -o app\n-include t/rules.mk\n",
        ),
        (
            "t/rules.mk",
            "test:\n\tfalse\ncheck:\n\t./more\ntests: test\n",
        ),
        ("a.c", MAIN),
    ]);

    project
        .run("init")
        .passes()
        .says("leaves out `make check`")
        .never_says("make tests");
    project.run("gate").exits(1).says("test failed");
}

#[test]
#[ignore = "needs make"]
fn a_library_is_shipped_with_its_header_and_without_its_tests() {
    let tests = "test: unit_test\n\t./unit_test\nunit_test: a.c\n\tcc a.c -o $@\n";
    let library = "library: a.c\n\tcc -shared a.c -o liba.so\n\
                   package: a.c\n\tcc -c a.c\n\tar rcs liba.a a.o\n";

    for (makefile, expected) in [
        (tests.to_owned(), "the package holds a.h;"),
        (
            format!("{tests}{library}"),
            "the package holds liba.so, a.h;",
        ),
    ] {
        let project = project(&[("Makefile", &makefile), ("a.c", MAIN), ("a.h", "")]);
        project.run("init").passes().says(expected);
        project.run("gate").passes();
    }
}

#[test]
#[ignore = "needs make"]
fn a_makefile_that_always_compiles_is_skipped_while_nothing_changes() {
    let makefile = ".PHONY: app\napp:\n\tcc a.c -o app\n";
    let project = project(&[("Makefile", makefile), ("a.c", MAIN), (".gitignore", "app")]);
    project.commit();
    project.run("init").passes();

    assert_eq!(outcomes(&project, "gate build"), "build passed");
    assert_eq!(outcomes(&project, "gate build"), "build cached");
    project.write("a.c", "not C").run("gate build").exits(1);
}
