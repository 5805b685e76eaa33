//! A hit of the compiler cache equals a compile: both caches, old and new, against the bare
//! compilers.
#![cfg(unix)]

use std::path::{Path, PathBuf};

use crate::compiler_cache::counts;
use crate::support::{Dice, Project, finish, first_on_path, gate_of, number_from_env, provided};

/// The launcher's variable, the wrappers, and a build that calls the cache by its name.
const WAYS: [&str; 3] = ["$CMAKE_C_COMPILER_LAUNCHER", "", "$CACHE"];

/// A place in a build's files, and what it may hold. The first choice builds.
struct Slot {
    name: &'static str,
    choices: &'static [&'static str],
}

struct Build {
    /// Each `@name@` is a slot. `build.sh` prints all that shows of the result.
    files: &'static [(&'static str, &'static str)],
    slots: &'static [Slot],
}

const C: Build = Build {
    files: &[
        (
            "build.sh",
            "set -e
             $1 gcc -Wall -Wextra -Werror @flags.rsp -c main.c -o main.o
             $1 gcc -c blob.c -o blob.o
             $1 gcc -c included.c -o included.o
             gcc main.o blob.o included.o -o app
             ./app",
        ),
        ("flags.rsp", "-Ifirst -Isecond @flag@"),
        ("first/keep", ""),
        ("second/value.h", "#define VALUE @header@\n"),
        (
            "main.c",
            "#include <stdio.h>\n\
             #include <value.h>\n\
             extern const char blob[], included[];\n\
             int main(int count, char** words) {\n\
               int sum = VALUE + (char)200;\n\
               switch (count) {\n\
               case 1: sum += @code@; @comment@\n\
               case 2: sum += 3;\n\
               }\n\
               if (!words)\n    sum++;\n@indent@sum++;\n\
               printf(\"%d %d %d\\n\", sum, blob[0], included[0]);\n\
             }\n",
        ),
        (
            "blob.c",
            r#"__asm__(".data\n.global blob\nblob: .incbin\t\"blob.bin\"\n.text");"#,
        ),
        ("blob.bin", "@embedded@"),
        (
            "included.c",
            r#"__asm__(".data\n.global included\nincluded: .include \"bytes.s\"\n.text");"#,
        ),
        ("bytes.s", ".byte @assembly@\n"),
    ],
    slots: &[
        slot("code", &["1", "2", "undeclared"]),
        slot("header", &["10", "20", "+"]),
        slot("comment", &["/* fall through */", "/* no break! */"]),
        slot("indent", &["", "    "]),
        slot("flag", &["-fsigned-char", "-funsigned-char"]),
        slot("embedded", &["a", "b", "c"]),
        slot("assembly", &["1", "2", ")"]),
    ],
};

const CUDA: Build = Build {
    files: &[
        (
            "build.sh",
            "set -e
             $1 nvcc -gencode arch=compute_75,code=compute_75 \
                 --generate-code=arch=compute_80,code=[compute_80] -c k.cu -o k.o
             $CUOBJDUMP -ptx k.o | grep -E 'target|mov'
             g++ k.o -o app -L$CUDA_LIBRARIES -lcudart_static -ldl -lrt -lpthread
             ./app",
        ),
        ("later.h", "return @later@;\n"),
        (
            "k.cu",
            "extern \"C\" int printf(const char*, ...);\n\
             __host__ __device__ int pick() {\n\
             #ifndef __CUDA_ARCH__\n  return @host@;\n\
             #elif __CUDA_ARCH__ >= 800\n#include \"later.h\"\n\
             #else\n  return @first@;\n\
             #endif\n\
             }\n\
             __global__ void kernel(int* value) { *value = pick(); }\n\
             int main() { printf(\"%d\\n\", pick()); }\n",
        ),
    ],
    slots: &[
        slot("host", &["100", "101", "undeclared"]),
        slot("first", &["750", "751", "undeclared"]),
        slot("later", &["800", "801", "undeclared"]),
    ],
};

const fn slot(name: &'static str, choices: &'static [&'static str]) -> Slot {
    Slot { name, choices }
}

impl Build {
    /// `state` has the number of each slot's choice.
    fn write(&self, project: &Project, state: &[usize]) {
        for (name, template) in self.files {
            let mut text = template.to_string();
            for (slot, &choice) in self.slots.iter().zip(state) {
                text = text.replace(&format!("@{}@", slot.name), slot.choices[choice]);
            }
            project.write(name, text);
        }
    }
}

fn project_with(cache: &str, folders: &[PathBuf]) -> Project {
    let nvcc = PathBuf::from(provided("NVCC_12"));
    let toolkit = nvcc.ancestors().nth(2).unwrap();
    let folders = [folders, &[toolkit.join("bin")]].concat();

    first_on_path(Project::empty(), &folders)
        .env("CACHE", cache)
        .env("CUOBJDUMP", provided("CUOBJDUMP"))
        .env("CUDA_LIBRARIES", toolkit.join("lib"))
}

fn folder_of(variable: &str) -> PathBuf {
    Path::new(&provided(variable)).with_file_name("")
}

/// One cache, in a checkout and a state folder of its own.
struct Subject {
    cache: &'static str,
    project: Project,
    hits: u64,
}

impl Subject {
    fn all() -> Vec<Subject> {
        let caches = [
            ("ccache", vec![]),
            ("ccache", vec![folder_of("OLD_CCACHE")]),
            ("sccache", vec![]),
            ("sccache", vec![folder_of("OLD_SCCACHE")]),
        ];

        let subjects = caches.into_iter().map(|(cache, folders)| Subject {
            cache,
            project: project_with(cache, &folders),
            hits: 0,
        });
        subjects.collect()
    }

    /// What the build has printed, if it passes.
    fn build(&mut self, way: &str) -> Option<String> {
        self.project.config(&format!(
            "cache.compiler = '{}'\n{}wrap-compilers = {}",
            self.cache,
            gate_of(&format!("'sh build.sh {way} > result'")),
            way.is_empty()
        ));

        let outcome = self.project.run("gate --format json");
        self.hits += outcome.events("compiler-cache")[0]["hits"]
            .as_u64()
            .unwrap();
        (outcome.code == Some(0)).then(|| self.project.read("result"))
    }
}

/// Each round edits one slot of the last state that has built, so that the cache holds a near twin
/// of every compile. The first and the last round have no edit.
fn compare(build: &Build, rounds_per_slot: usize) {
    let seed = number_from_env("CACHE_SEED", 1);
    let mut dice = Dice(seed as u64);
    let edits = number_from_env("CACHE_ROUNDS", rounds_per_slot) * build.slots.len();

    let bare = project_with("none", &[]);
    let mut subjects = Subject::all();
    let mut good = vec![0; build.slots.len()];
    let first_slot = dice.below(good.len());

    for round in 0..edits + 2 {
        let mut state = good.clone();
        if (1..=edits).contains(&round) {
            let slot = (first_slot + round) % state.len();
            let count = build.slots[slot].choices.len();
            state[slot] = (state[slot] + 1 + dice.below(count - 1)) % count;
        }

        build.write(&bare, &state);
        let outcome = finish(bare.tool("sh").arg("build.sh"));
        assert!(round > 0 || outcome.code == Some(0), "{}", outcome.all());
        let expected = (outcome.code == Some(0)).then_some(outcome.stdout);

        for (number, subject) in subjects.iter_mut().enumerate() {
            let way = dice.pick(&WAYS);
            build.write(&subject.project, &state);
            assert_eq!(
                subject.build(way),
                expected,
                "seed {seed}, round {round}, cache {number}, way `{way}`, state {state:?}"
            );
        }

        if expected.is_some() {
            good = state;
        }
    }

    for (number, subject) in subjects.iter().enumerate() {
        assert!(subject.hits > 0, "cache {number} gave no hit");
    }
}

#[test]
#[ignore = "needs gcc, nvcc 12.4, and an old and a new ccache and sccache"]
fn random_edits_to_c_give_what_the_bare_compiler_gives() {
    compare(&C, 2);
}

#[test]
#[ignore = "needs nvcc 12.4, cuobjdump, and an old and a new ccache and sccache"]
fn random_edits_to_each_pass_of_nvcc_give_what_the_bare_compiler_gives() {
    compare(&CUDA, 1);
}

fn cmake_project(cache: &str, language: &str, lines: &str) -> Project {
    let steps = "'rm -rf build', 'cmake -S . -B build -G Ninja', 'ninja -C build', 'build/app'";
    let project = Project::new(&format!("cache.compiler = '{cache}'\n{}", gate_of(steps)));
    project.write(
        "CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.28)\n\
             set(CMAKE_{language}_COMPILER_FORCED 1)\n\
             project(app {language})\n\
             {lines}\n"
        ),
    );
    project
}

#[test]
#[ignore = "needs CMake, Ninja, clang 16, ccache and sccache"]
fn a_precompiled_header_gets_hits_or_is_named() {
    let lines = "add_executable(app a.c)\ntarget_precompile_headers(app PRIVATE p.h)";
    for (cache, compiler, message) in [
        ("ccache", "gcc", "2 hits, 0 misses"),
        ("sccache", "gcc", "2 hits, 0 misses"),
        ("ccache", "clang-16", "since a precompiled header"),
    ] {
        let project = cmake_project(cache, "C", lines).env("CC", compiler);
        project.write("a.c", "int main(void) { return STATUS; }\n");

        project
            .write("p.h", "#define STATUS 0\n")
            .run("gate")
            .passes();
        project.run("gate").passes().says(message);
        project
            .write("p.h", "#define STATUS 7\n")
            .run("gate")
            .exits(1)
            .says("exit code 7");
    }
}

#[test]
#[ignore = "needs CMake, Ninja, clang 16 and an old ccache"]
fn an_edit_to_a_module_reaches_the_files_that_import_it() {
    let lines = "set(CMAKE_CXX_STANDARD 20)\n\
                 set(CMAKE_CXX_EXTENSIONS OFF)\n\
                 add_executable(app a.cpp plain.cpp)\n\
                 target_sources(app PRIVATE FILE_SET CXX_MODULES FILES m.cppm)";
    let project = cmake_project("ccache", "CXX", lines).env("CXX", "clang++-16");
    let project = first_on_path(project, &[folder_of("OLD_CCACHE")]);
    project
        .write("a.cpp", "import m;\nint main() { return status; }\n")
        .write("plain.cpp", "int plain;\n");

    let interface = "export module m;\nexport constexpr int status =";
    project
        .write("m.cppm", format!("{interface} 0;"))
        .run("gate")
        .passes();
    project
        .write("m.cppm", format!("{interface} 7;"))
        .run("gate")
        .says("exit code 7")
        .says("1 hits, 0 misses")
        .says("2 compiles ran without it, since modules");
}

#[test]
#[ignore = "needs CMake, Ninja, GCC 14 and ccache"]
fn module_scanning_is_named_with_the_way_to_hits() {
    let lines = "set(CMAKE_CXX_STANDARD 20)\nadd_executable(app a.cpp)";
    let project = cmake_project("ccache", "CXX", lines).env("CXX", provided("GXX_14"));

    project
        .write("a.cpp", "int main() {}\n")
        .run("gate")
        .passes()
        .says("-DCMAKE_CXX_SCAN_FOR_MODULES=OFF");
}

#[test]
#[ignore = "needs clang 16, and an old and a new ccache and sccache"]
fn a_file_that_a_flag_names_counts_and_a_report_is_written_each_time() {
    let script = "set -e; rm -f a.su
        $1 clang-16 -fsanitize=address -fsanitize-ignorelist=list -c a.c -o a.o
        nm a.o | grep -c asan_report || true
        $1 gcc -fstack-usage -c a.c -o a.o; test -f a.su";

    for mut subject in Subject::all() {
        let project = &subject.project;
        project
            .write("build.sh", script)
            .write("a.c", "int a(int* p) { return *p; }\n");

        for (list, reports) in [("fun:b", "1\n"), ("fun:a", "0\n"), ("fun:b", "1\n")] {
            subject.project.write("list", list);
            assert_eq!(subject.build(WAYS[0]).as_deref(), Some(reports));
        }
        assert_eq!(subject.hits, 1);
    }
}

#[test]
#[ignore = "needs gcc, and an old and a new ccache and sccache"]
fn a_source_that_is_saved_while_it_compiles_leaves_no_wrong_entry() {
    // The cache has its key by the time that it starts the compiler with `-c`.
    let compiler = r#"#!/bin/sh
        case " $* " in *" -c "*) [ ! -f ../saved.c ] || mv ../saved.c a.c ;; esac
        exec gcc "$@""#;
    let script = "set -e; chmod +x ../bin/gcc
        $1 ../bin/gcc -c a.c -o a.o; gcc a.o -o app; ./app || echo $?";

    for mut subject in Subject::all() {
        subject
            .project
            .write("../bin/gcc", compiler)
            .write("build.sh", script)
            .write("../saved.c", "int main(void) { return 2; }");

        for expected in ["2\n", "1\n", "1\n"] {
            subject.project.write("a.c", "int main(void) { return 1; }");
            assert_eq!(subject.build(WAYS[0]).as_deref(), Some(expected));
        }
        assert_eq!(subject.hits, 1);
    }
}

/// Fails to compile under `-Wextra -Werror` once its comment is changed.
const FALLS_THROUGH: &str =
    "int a(int n) { switch (n) {\ncase 0: n++; /* fall through */\ncase 1: n++; } return n; }";

#[test]
#[ignore = "needs gcc, and an old and a new ccache"]
fn ccache_by_its_path_or_under_a_compilers_name_goes_through_the_launcher() {
    for real in [
        which::which("ccache").unwrap(),
        provided("OLD_CCACHE").into(),
    ] {
        let steps = format!(
            "'{} gcc -Wextra -Werror -c a.c', '../gcc -O1 -Wextra -Werror -c a.c',
             '../gcc -shared a.o -o a.so'",
            real.display()
        );
        let project = Project::new(&format!("cache.compiler = 'ccache'\n{}", gate_of(&steps)));
        let project = first_on_path(project, &[real.with_file_name("")]);
        std::os::unix::fs::symlink(&real, project.outside.join("gcc")).unwrap();

        project.write("a.c", FALLS_THROUGH).run("gate").passes();
        project
            .run("gate")
            .passes()
            .says("2 hits, 0 misses, 0 not cacheable");
        project
            .write("a.c", FALLS_THROUGH.replace("fall", "walk"))
            .run("gate")
            .exits(1);
    }
}

#[test]
#[ignore = "needs gcc and sccache"]
fn sccache_by_its_path_gives_no_hit() {
    let real = which::which("sccache").unwrap();
    let steps = format!("'{} gcc -c a.c'", real.display());
    let project = Project::new(&format!("cache.compiler = 'sccache'\n{}", gate_of(&steps)));

    project.write("a.c", "int a;\n").run("gate").passes();
    assert_eq!(counts(project.run("gate --format json")).0, 0);
}

#[test]
#[ignore = "needs gcc and ccache"]
fn the_launcher_works_by_hand() {
    let steps = "'echo $CMAKE_C_COMPILER_LAUNCHER > launcher'";
    let project = Project::new(&format!("cache.compiler = 'ccache'\n{}", gate_of(steps)));
    project.write("a.c", "int a;\n").run("gate").passes();

    let mut by_hand = project.tool(project.read("launcher").trim());
    by_hand.env("CCACHE_DIR", project.outside.join("own"));
    finish(by_hand.args(["gcc", "-c", "a.c"])).passes();
    assert!(project.has("a.o"));
}

#[test]
#[ignore = "needs clang 16 and ccache"]
fn a_check_of_the_syntax_sees_an_edit_to_a_comment() {
    let steps = "'ccache clang-16 -Wdocumentation -Werror -fsyntax-only a.c'";
    let project = Project::new(&format!("cache.compiler = 'ccache'\n{}", gate_of(steps)));

    let source = "/// @param n A number.\nint a(int n);\n";
    project.write("a.c", source).run("gate").passes();
    project
        .write("a.c", source.replace("param n", "param m"))
        .run("gate")
        .exits(1);
}

#[test]
#[ignore = "needs gcc, clang 16 and ccache"]
fn a_flags_value_is_taken_for_no_language_and_no_output() {
    let steps = "'ccache gcc -I cuda -c a.c', 'ccache g++ -x c++ -c k.cu',
        'ccache gcc -Xlinker -S -c a.c', 'ccache clang-16 -Xclang -opaque-pointers -c a.c'";
    let project = Project::new(&format!("cache.compiler = 'ccache'\n{}", gate_of(steps)));
    project.write("a.c", "int a;\n").write("k.cu", "int k;\n");

    assert_eq!(counts(project.run("gate --format json")), (0, 4));
    assert_eq!(counts(project.run("gate --format json")), (4, 0));
}

#[test]
#[ignore = "needs an sccache from before 0.9, and ccache"]
fn auto_prefers_ccache_to_an_old_sccache() {
    let project = Project::new(&format!("cache.compiler = 'auto'\n{}", gate_of("'true'")));
    first_on_path(project, &[folder_of("OLD_SCCACHE")])
        .run("doctor")
        .says(" ccache at ");
}

#[test]
#[ignore = "needs a Docker engine, gcc and an old ccache"]
fn a_container_has_the_launcher_before_its_own_ccache() {
    // The image has no compiler, so it borrows the host's.
    let mounts = format!(
        "['/usr:/usr:ro', '/lib:/lib:ro', '/lib64:/lib64:ro', '{}:/usr/local/sbin:ro']",
        folder_of("OLD_CCACHE").display()
    );
    let project = Project::new(&format!(
        "cache.compiler = 'ccache'\n\
         tools.ccache = {{ bin = '../ccache' }}\n\
         {}wrap-compilers = true\n\
         container = {{ image = '{}', mounts = {mounts} }}",
        gate_of(
            "'gcc -Wextra -Werror -c a.c', '$CMAKE_C_COMPILER_LAUNCHER gcc -Wextra -Werror -c a.c'"
        ),
        crate::containers::image()
    ));
    std::fs::copy(provided("OLD_CCACHE"), project.outside.join("ccache")).unwrap();

    assert_eq!(
        counts(
            project
                .write("a.c", FALLS_THROUGH)
                .run("gate --format json")
        ),
        (1, 1)
    );
    project
        .write("a.c", FALLS_THROUGH.replace("fall", "walk"))
        .run("gate")
        .exits(1);
}

#[test]
#[ignore = "needs a Docker engine and ccache"]
fn the_launcher_runs_in_an_image_without_the_hosts_c_library() {
    let project = Project::new(&format!(
        "cache.compiler = 'ccache'\n\
         {}wrap-compilers = true\n\
         container = {{ image = '{}', mounts = ['../bin:/usr/local/bin:ro'] }}",
        gate_of("'gcc -c a.c', '$CMAKE_C_COMPILER_LAUNCHER gcc -c a.c', 'ccache gcc -c a.c'"),
        crate::containers::image()
    ));
    project
        .write("a.c", "int a;\n")
        .write_executable("../bin/gcc", "#!/bin/sh\necho '# 1 \"a.c\"'\n")
        .write_executable(
            "../bin/ccache",
            "#!/bin/sh\n[ ! -f \"$CCACHE_EXTRAFILES\" ] || echo \"$*\" >> with-digest\n",
        );

    project.run("gate").passes();
    assert_eq!(project.read("with-digest").lines().count(), 3);
}

#[test]
#[ignore = "needs gcc, ccache and sccache"]
fn a_build_that_picks_the_other_cache_gets_no_wrong_hit() {
    for ccache in ["ccache".into(), which::which("ccache").unwrap()] {
        let steps = format!("'{} gcc -Wextra -Werror -c a.c'", ccache.display());
        let project = Project::new(&format!("cache.compiler = 'sccache'\n{}", gate_of(&steps)));
        let folder = project.outside.join("own");
        let project = project.env("CCACHE_DIR", folder);

        project.write("a.c", FALLS_THROUGH).run("gate").passes();
        project
            .write("a.c", FALLS_THROUGH.replace("fall", "walk"))
            .run("gate")
            .exits(1);
    }
}

#[test]
#[ignore = "needs gcc, nvcc 12.4, and an old and a new ccache and sccache"]
fn a_macros_value_counts_only_where_it_can_show() {
    let script = r#"set -e; define="-DCOMMIT=\"$(cat commit)\""
        $1 gcc "$define" -c unaware.c -o unaware.o
        $1 gcc "$define" -c aware.c -o aware.o
        $1 gcc "$define" -g3 -c unaware.c -o macros.o
        $1 gcc "$define" -x c-header -c unaware.c -o header.gch
        grep -la "$(cat commit)" *.o *.gch"#;

    for mut subject in Subject::all() {
        subject
            .project
            .write("build.sh", script)
            .write("unaware.c", "int LAST_COMMIT;\n")
            .write("aware.c", "char commit[] = COMMIT;\n");

        for commit in ["4e1f-first", "9a0c-second"] {
            subject.project.write("commit", commit);
            let holders = subject.build(WAYS[0]);
            assert_eq!(holders.as_deref(), Some("aware.o\nmacros.o\nheader.gch\n"));
        }
        assert_eq!(subject.hits, u64::from(subject.cache == "ccache"));
    }
}
