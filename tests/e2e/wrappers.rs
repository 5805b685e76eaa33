//! `wrap-compilers`, with the real caches.

use crate::compiler_cache::counts;
use crate::support::{Project, gate_of};

fn wrapping(cache: &str, more: &str, steps: &str) -> Project {
    let project = Project::new(&format!(
        "cache.compiler = '{cache}'\n{more}\n{}wrap-compilers = true",
        gate_of(steps)
    ));
    project
        .write("a.c", "int main(void) { return 0; }\n")
        .write("b.cpp", "int b() { return 1; }\n");
    project
}

#[test]
fn wrapping_needs_a_cache() {
    crate::config::refused(
        &format!("{}wrap-compilers = true", gate_of("")),
        "there is no compiler cache",
    );
}

#[test]
#[ignore = "needs gcc, CMake, Ninja, ccache and sccache"]
fn each_compile_goes_through_the_cache_once_whoever_starts_it() {
    let steps = "'rm -rf build', 'gcc -c a.c', 'gcc a.o -o a', 'g++ -c b.cpp', '! gcc -fsyntax-only none.c',
        'cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER_WORKS=1 -DCMAKE_C_ABI_COMPILED=1', 'ninja -C build',
        '$CMAKE_C_COMPILER_LAUNCHER gcc -O2 -c a.c -o own.o'";

    for cache in ["ccache", "sccache"] {
        // With relative paths, since ccache refuses what MinGW's gcc prints for this folder's name.
        let project = wrapping(
            cache,
            "env.CC = 'gcc'\ncache.across-checkouts = true",
            steps,
        );
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.24)\nproject(a C)\nadd_library(a a.c)\n",
        );

        project.write(
            "a.c",
            "int main(void) { return\n#ifdef __OPTIMIZE__\n1 -\n#endif\n0; }\n",
        );

        let (hits, misses) = counts(project.run("gate --format json"));
        assert_eq!(hits + misses, 4, "{cache}");
        assert_eq!(counts(project.run("gate --format json")), (4, 0), "{cache}");
        assert!(!project.read("build/CMakeCache.txt").contains("wrappers-"));
    }
}

/// Writes a `cc` that calls gcc with `V` defined as `value`.
#[cfg(unix)]
fn install_cc(project: &Project, gcc: &std::path::Path, value: u8) {
    project.write_executable(
        "../bin/cc",
        &format!("#!/bin/sh\nexec {} -DV={value} \"$@\"\n", gcc.display()),
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs nvcc 12.4, make, ccache and sccache"]
fn make_gets_nvcc_through_the_cache_and_never_a_replaced_compilers_objects() {
    for cache in ["ccache", "sccache"] {
        let project = wrapping(cache, "tools.cuda = '*'", "'make -B -j2', './v'")
            .env("CUDACXX", crate::support::provided("NVCC_12"));
        project
            .write("k.cu", "__global__ void k() {}\n")
            .write("v.c", "int main(void) { return V; }\n");
        let rules = "all: k.o v\n\
                     k.o: ; nvcc -c k.cu\n\
                     v: ; $(CMAKE_C_COMPILER_LAUNCHER) cc -c v.c && cc v.o -o v\n";
        let bin = project.outside.join("bin");
        let gcc = which::which("gcc").unwrap();
        let project =
            crate::support::first_on_path(project, &[bin]).env("CCACHE_COMPILERCHECK", "content");

        install_cc(&project, &gcc, 0);
        assert_eq!(
            counts(project.write("Makefile", rules).run("gate --format json")),
            (0, 2),
            "{cache}"
        );
        assert_eq!(counts(project.run("gate --format json")), (2, 0), "{cache}");

        install_cc(&project, &gcc, 17);
        project.run("gate").exits(1).says("exit code 17");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs nvcc 12.4 and ccache"]
fn flags_in_nvccs_own_variables_are_never_answered_with_another_object() {
    let compile = "nvcc -c k.cu -I$(dirname $(dirname $(which nvcc)))/include";
    let steps = format!(
        "{{ script = 'test -f $(dirname $(which nvcc))/../include/cuda.h; {compile}', shell = 'sh' }},
        {{ script = 'NVCC_APPEND_FLAGS=-fmad=false {compile}', shell = 'sh' }},
        '$CMAKE_CUDA_COMPILER_LAUNCHER $CUDACXX -O1 -c k.cu', 'NVCC_APPEND_FLAGS=-fmad=false $CMAKE_CUDA_COMPILER_LAUNCHER $CUDACXX -O1 -c k.cu'"
    );
    let project = wrapping("ccache", "tools.cuda = '*'", &steps)
        .env("CUDACXX", crate::support::provided("NVCC_12"));

    assert_eq!(
        counts(
            project
                .write("k.cu", "__global__ void k() {}\n")
                .run("gate --format json")
        ),
        (0, 4)
    );
}
