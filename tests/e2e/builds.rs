//! Real build tools. No change goes unbuilt, and builds stay incremental and cached.
#![cfg(unix)]

use crate::snapshots::push_new;
use crate::support::c_project::{TOOLS, Tool, b_c};
use crate::support::server::Minio;
use crate::support::{Project, REMEMBERED, finish, gate_of, provided};

const NOTHING: [&str; 0] = [];

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn nothing_to_do_compiles_nothing_and_one_edit_one_file() {
    for (tool, keeps_results) in TOOLS
        .into_iter()
        .flat_map(|tool| [(tool, false), (tool, true)])
    {
        let project = Project::in_c(tool, keeps_results);
        let case = format!("{tool:?} {keeps_results}");
        push_new(&project, &project.commit()).passes();
        project.remove("build").run("gate --force").passes();

        project.take_compiled();
        let repeated = project.run("gate").passes();
        assert_eq!(
            (project.take_compiled(), repeated.all().contains("$ ")),
            (Vec::new(), !keeps_results),
            "{case}"
        );

        // The snapshot has its own build.
        push_new(&project, &project.write("src/b.c", b_c("1")).commit()).passes();
        assert_eq!(project.take_compiled(), compiled_for("b", tool), "{case}");

        let commit = project.write("src/b.c", b_c("2")).commit();
        project.run("gate").passes();
        assert_eq!(project.take_compiled(), compiled_for("b", tool), "{case}");

        push_new(&project, &commit).passes().says(REMEMBERED);
        assert_eq!(project.take_compiled(), NOTHING, "{case}");

        project
            .write("second/v.h", "#define V 1\n")
            .run("gate")
            .passes();

        assert_eq!(
            project.take_compiled(),
            compiled_for("main", tool),
            "{case}"
        );
    }
}

/// Without depfiles, any edit is built from clean.
fn compiled_for(file: &str, tool: Tool) -> Vec<&str> {
    if tool == Tool::PlainMake {
        vec!["b", "main"]
    } else {
        vec![file]
    }
}

#[track_caller]
fn assert_builds(project: &Project, tool: Tool, flags: &str, expected: &str) {
    project.run(&format!("gate {flags}")).passes();
    assert_eq!(project.printed(), expected, "{tool:?}");
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn each_change_that_a_build_tool_misses_is_built() {
    for tool in TOOLS {
        let project = Project::in_c(tool, false);

        project.write("src/extra.c", "int extra(void) { return 1; }");
        assert_builds(&project, tool, "", "0 0 0 0 0 1");
        project.write_with_old_time("src/b.c", b_c("1"));
        assert_builds(&project, tool, "", "0 1 0 0 0 1");

        project.write_with_old_time("second/v.h", "#define V 1\n");
        assert_builds(&project, tool, "", "0 1 1 0 0 1");
        project.write("first/v.h", "#define V 2\n");
        assert_builds(&project, tool, "", "0 1 2 0 0 1");

        project.remove("src/extra.c");
        assert_builds(&project, tool, "", "0 1 2 0 0 0");
        project.install_compiler(1);
        assert_builds(&project, tool, "", "0 1 2 0 1 0");
        assert_builds(&project, tool, "-p n=1", "0 1 2 1 1 0");

        project.write(
            "src/b.c",
            format!(
                "#if __has_include(<w.h>)\n{}#else\n{}#endif\n",
                b_c("7"),
                b_c("1")
            ),
        );
        assert_builds(&project, tool, "-p n=1", "0 1 2 1 1 0");

        project.write("first/w.h", "");
        assert_builds(&project, tool, "-p n=1", "0 7 2 1 1 0");

        // The same for one header of a whole new library.
        let asking = project.read("src/b.c").replace("<w.h>", "<lib/x.h>");
        assert_builds(
            project.write("src/b.c", asking),
            tool,
            "-p n=1",
            "0 1 2 1 1 0",
        );
        for n in 0..300 {
            project.write(&format!("first/lib/a{n}.h"), "");
        }
        assert_builds(
            project.write("first/lib/x.h", ""),
            tool,
            "-p n=1",
            "0 7 2 1 1 0",
        );
    }
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn a_header_outside_the_project_counts_for_a_build_a_result_and_a_push() {
    for tool in [Tool::Ninja, Tool::Makefiles, Tool::MakeWithDepfiles] {
        let project = Project::in_c(tool, true);
        let sdk = project
            .write("../sdk/v.h", "#define V 1\n")
            .outside
            .join("sdk");
        let project = project.env("CPATH", sdk);
        let commit = project.remove("second").commit();

        project.run("gate").passes();
        push_new(
            project.write_with_old_time("../sdk/v.h", "#error\n"),
            &commit,
        )
        .exits(1);

        project
            .write_with_old_time("../sdk/v.h", "#define V 2\n")
            .run("gate")
            .passes();
        assert_eq!(project.printed(), "0 0 2 0 0 0", "{tool:?}");

        project
            .write("first/v.h", "#define V 3\n")
            .run("gate")
            .passes();
        assert_eq!(project.printed(), "0 0 3 0 0 0", "{tool:?}");
    }
}

/// Adds the cached option `CHOSEN` to the text of a CMakeLists.txt.
fn with_option(lists: &str, default: u8) -> String {
    format!(
        "{lists}set(CHOSEN {default} CACHE STRING \"\")\n\
         target_compile_definitions(app PRIVATE CHOSEN=${{CHOSEN}})\n"
    )
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn cmake_keeps_no_old_option_program_or_generated_file() {
    let project = Project::in_c(Tool::Ninja, false);
    let lists = project.read("CMakeLists.txt");

    project
        .write("src/b.c", b_c("CHOSEN"))
        .write("CMakeLists.txt", with_option(&lists, 1))
        .run("gate")
        .passes();

    project
        .write("CMakeLists.txt", with_option(&lists, 2))
        .run("gate")
        .passes();
    assert_eq!(project.printed(), "0 2 0 0 0 0");

    // The command does not list what it reads.
    let generates = "add_custom_command(OUTPUT made.c COMMAND cp ${CMAKE_SOURCE_DIR}/made.in \
                     made.c)\n\
                     target_sources(app PRIVATE made.c)\n";
    project.write("CMakeLists.txt", with_option(&lists, 2) + generates);

    for value in [3, 4] {
        project
            .write("made.in", format!("int extra(void) {{ return {value}; }}"))
            .run("gate")
            .passes();
        assert_eq!(project.printed(), format!("0 2 0 0 0 {value}"));
    }

    project.write(
        "CMakeLists.txt",
        with_option(&lists, 2) + "set_target_properties(app PROPERTIES OUTPUT_NAME other)\n",
    );

    project.run("gate").exits(1);
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn a_build_from_before_xtask_is_the_users_until_it_is_removed() {
    let by_hand = [
        (Tool::PlainMake, "make PARAM=9"),
        (
            Tool::Ninja,
            "cmake -B build -G Ninja -DCMAKE_C_FLAGS=-DBY_HAND",
        ),
    ];

    for (tool, command) in by_hand {
        let project = Project::in_c(tool, true);
        finish(project.tool("sh").args(["-c", command])).passes();
        project
            .run("gate")
            .passes()
            .says("remove build/ to run in place");

        project
            .write("src/b.c", b_c("1"))
            .run("gate")
            .passes()
            .says("in a clean copy");

        project
            .remove("build")
            .run("gate")
            .passes()
            .never_says("in a clean copy");
        assert_eq!(project.printed(), "0 1 0 0 0 0", "{tool:?}");
    }
}

#[test]
fn cargo_sees_an_edit_with_an_old_time() {
    let project =
        Project::new(&gate_of("'cargo run --quiet --offline'")).env("CARGO_TARGET_DIR", "target");
    project
        .write(
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[workspace]",
        )
        .write(".gitignore", "target");

    project
        .write("src/main.rs", "fn main() {}")
        .run("gate")
        .passes();

    project
        .write_with_old_time("src/main.rs", "fn main() { panic!() }")
        .run("gate")
        .exits(1);
}

#[test]
#[ignore = "needs nvcc 12.4 and 13.0, CMake and Ninja"]
fn another_toolkit_builds_everything_again() {
    let project = Project::new(&format!(
        "tools.cuda = '*'\n{}",
        gate_of("'cmake -S . -B build -G Ninja', 'cmake --build build'")
    ));
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(v CUDA)\nadd_executable(app v.cu)\n",
    );

    project.write(
        "v.cu",
        "#include <cstdio>\nint main() { std::printf(\"%d\", __CUDACC_VER_MAJOR__); }\n",
    );

    for major in ["12", "13"] {
        finish(
            project
                .command("gate")
                .env("CUDACXX", provided(&format!("NVCC_{major}"))),
        )
        .passes();
        assert_eq!(project.printed(), major);
    }
}

/// A new project whose program prints the path of its own source.
fn printing_its_path(cache: &str) -> Project {
    let project = Project::in_c(Tool::Ninja, false)
        .env("GATES_PARAM_CACHE", cache)
        .env("CCACHE_BASEDIR", "/");
    project.write(
        "src/main.c",
        "#include <stdio.h>\n\
                 #include <v.h>\n\
                 int main(void) { return !printf(\"%s %d\", __FILE__, V); }\n",
    );

    project.env("CC", "gcc")
}

#[test]
#[ignore = "needs CMake, Ninja, ccache and sccache"]
fn a_compiler_cache_changes_no_path_and_sees_a_new_header() {
    for cache in ["ccache", "sccache"] {
        let first = printing_its_path(cache);
        let second = printing_its_path(cache).env("GATES_HOME", &first.home);
        for project in [&first, &second] {
            project.run("gate").passes();
            assert_eq!(
                project.printed(),
                format!("{} 0", project.path("src/main.c").display()),
                "{cache}"
            );
        }

        first.remove("build").run("gate").passes().says("2 hits");
        first
            .remove("build")
            .write("first/v.h", "#define V 1\n")
            .run("gate")
            .passes();
        assert!(first.printed().ends_with(" 1"), "{cache}");
    }
}

/// Runs the gates without any local state or build, at the same path.
fn on_a_new_machine(project: &Project) -> crate::support::Outcome {
    project
        .remove("../state")
        .remove("build")
        .remove("build-deps")
        .run("gate")
        .passes()
}

#[test]
#[ignore = "needs CMake, Ninja, ccache, sccache and MinIO"]
fn a_second_machine_at_the_same_path_restores_the_dependencies_and_hits_the_compiler_cache() {
    let minio = Minio::start();
    for cache in ["ccache", "sccache"] {
        let project = minio
            .keys(Project::in_c(Tool::Ninja, false))
            .env("GATES_PARAM_CACHE", cache);
        let deps = "[[gate]]\n\
                    name = 'build-deps'\n\
                    sources = ['deps/make.sh']\n\
                    outputs = ['build-deps/include']\n\
                    steps = ['sh deps/make.sh']\n";

        let config = crate::support::c_project::config(Tool::Ninja, false).replacen(
            "[[gate]]",
            &format!("{deps}[[gate]]"),
            1,
        );
        project.config(&format!("{}\n{}", config, minio.table(true)));
        project.write(
            "deps/make.sh",
            "mkdir -p build-deps/include build-deps/work; touch build-deps/work/x; \
             cp deps/v.in build-deps/include/v.h",
        );

        project
            .write("deps/v.in", "#define V 1\n")
            .write(".gitignore", "build*/")
            .remove("second");
        project
            .write(
                "CMakeLists.txt",
                project
                    .read("CMakeLists.txt")
                    .replace("second", "build-deps/include"),
            )
            .commit();

        project.run("gate").passes();

        project.take_compiled();
        on_a_new_machine(&project)
            .says("restored from the remote store")
            .says("2 hits, 0 misses");
        assert_eq!(project.take_compiled(), NOTHING, "{cache}");

        // The other machine learns from the store that this file counts.
        project.write("deps/v.in", format!("#define V {}\n", cache.len()));
        on_a_new_machine(&project).never_says("restored");
        assert_eq!(project.printed(), format!("0 0 {} 0 0 0", cache.len()));
    }
}

const WITH_GENERATOR: &str = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n\
    add_custom_command(OUTPUT made.txt COMMAND cp ${CMAKE_SOURCE_DIR}/data.txt made.txt)\n\
    add_custom_target(all_files ALL DEPENDS made.txt)\n";

fn in_three_gates(configure: &str, check: &str) -> Project {
    let project = Project::new(&format!(
        "[[gate]]\nname = 'configure'\nsteps = ['{configure}']\n[[gate]]\nname = 'build'\nsteps = ['cmake --build build']\n\
         [[gate]]\nname = 'test'\nsteps = ['{check}']"
    ));
    project
        .write(".gitignore", "build/\n")
        .write("CMakeLists.txt", WITH_GENERATOR)
        .write("data.txt", "good");

    project
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_gate_that_only_builds_runs_its_custom_commands_again() {
    let project = in_three_gates(
        "cmake -B build -G Ninja",
        "helper require good build/made.txt",
    );

    project.run("gate").passes();
    project.write("data.txt", "bad").run("gate").exits(1);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_new_configure_drops_what_another_gate_built() {
    let preset = r#"{"version": 3, "configurePresets": [{"name": "p", "generator": "Ninja", "binaryDir": "build"}]}"#;
    for configure in ["cmake -B build -G Ninja", "cmake --preset p"] {
        let project = in_three_gates(configure, "helper require good build/made.txt");
        project
            .write("CMakePresets.json", preset)
            .run("gate")
            .passes();

        project
            .write(
                "CMakeLists.txt",
                WITH_GENERATOR.replace("made.txt", "other.txt"),
            )
            .run("gate")
            .exits(1);
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_source_saved_during_a_build_in_its_folder_is_never_removed() {
    let steps = "steps = ['cmake -G Ninja .', 'test -e new.c || helper hold step']";
    let project = Project::new(&format!("[[gate]]\nname = 'g'\ndir = 'lib'\n{steps}"));
    let running = project
        .write("lib/CMakeLists.txt", "project(p NONE)\n")
        .start("gate");
    let step = project.held("step");
    project.write("lib/new.c", "mine");
    step.release();
    running.finish().passes();
    project
        .write("lib/CMakeLists.txt", "project(q NONE)\n")
        .write("lib/CMakeFiles/keep", "");

    project.config(&format!(
        "[[gate]]\nname = 'g'\ndir = 'lib'\n{}",
        steps.replace("helper hold step", "false")
    ));

    project.run("gate").passes();
}

#[test]
#[ignore = "needs Python"]
fn pythons_cache_hides_neither_an_import_nor_an_edit() {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsources = ['t.py']\nsteps = ['python3 t.py']");
    project
        .write("t.py", "import m\nassert m.X == 1\n")
        .write_with_old_time("m.py", "X = 1\n");
    finish(project.tool("python3").args(["-m", "py_compile", "m.py"])).passes();

    project.run("gate").passes().says("also reads m.py");

    // Python goes by a file's size and the second of its time.
    project.write_with_same_time("m.py", "X = 2\n");
    project.run("gate").exits(1);
}

#[test]
fn a_cargo_build_by_hand_hides_no_input() {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsources = ['src']\nsteps = ['cargo run -q --offline']");
    project
        .write(
            "Cargo.toml",
            "[package]\nname = 'p'\nedition = '2021'\n[workspace]\n",
        )
        .write("data.txt", "good");

    project.write(
        "src/main.rs",
        r#"fn main() { assert_eq!(include_str!("../data.txt"), "good"); }"#,
    );
    finish(
        project
            .write(".gitignore", "target/\n")
            .tool("cargo")
            .args(["build", "--offline", "--target-dir", "target"]),
    )
    .passes();

    let project = project.env("CARGO_TARGET_DIR", "target");
    project.run("gate").passes();
    project.write("data.txt", "bad").run("gate").exits(1);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn ninjas_objects_outlast_a_clean() {
    let project = Project::in_c(Tool::Ninja, true);
    project.run("gate").passes();
    project
        .write(
            "CMakeLists.txt",
            project.read("CMakeLists.txt") + "# more\n",
        )
        .take_compiled();

    project
        .run("gate -v")
        .passes()
        .says("from clean, since CMakeLists.txt changed");
    assert_eq!(project.take_compiled(), NOTHING);
}
