//! Real builds.

use gates_host::files;

use crate::measure::{Work, processor_time, time};
use crate::support::{Dice, Project, finish, provided, repository};
use crate::workload::{external, source, wait_for_next_second};

/// The last commit whose own gates optimised every package.
const OPTIMISING_COMMIT: &str = "052deef";

const CMAKE_COMMANDS: [&str; 2] = ["cmake -S . -B build -G Ninja", "cmake --build build"];

const CMAKE_LISTS: &str = "\
cmake_minimum_required(VERSION 3.20)
project(all C)
file(GLOB_RECURSE sources src/*.c)
add_library(library ${sources})
target_include_directories(library PRIVATE include)
set_target_properties(library PROPERTIES OUTPUT_NAME all)
";

/// What keeping a history costs, beside the same commands from a shell.
pub fn cmake(work: &Work) {
    let count = 500 * work.scale;
    let ours = cmake_project(count);
    let peer = cmake_project(count);
    let peer_name = "the bare commands";
    let bare_commands = format!("sh -c '{}'", CMAKE_COMMANDS.join(" && "));

    work.compare_with_difference(
        &format!("A CMake build of {count} files, cold"),
        peer_name,
        || ours.remove("build").remove("../state").command("gate"),
        || external(peer.remove("build"), &bare_commands),
    );

    for command in ["run build", "gate"] {
        work.compare_with_difference(
            &format!("The same after an edit to one file, `xtask {command}`"),
            peer_name,
            || edit_one_file(&ours).command(command),
            || external(edit_one_file(&peer), &bare_commands),
        );
    }

    wait_for_next_second();
    ours.git("commit --quiet -am edit; status");
    time(&mut ours.command("gate"));
    work.compare(
        "The same with nothing to do",
        "`git status`",
        || ours.command("gate"),
        || external(&ours, "git status"),
    );
}

/// A committed C library of `count` files, which share 20 headers.
fn cmake_project(count: usize) -> Project {
    let project = Project::new(&format!(
        "[[gate]]
name = 'build'
sources = ['CMakeLists.txt', 'include', 'src']
outputs = ['build/liball.a']
steps = {CMAKE_COMMANDS:?}"
    ));

    let mut dice = Dice(3);
    for number in 0..count {
        let part = number % 20;
        let includes =
            format!("#include <stdio.h>\n#include <stdlib.h>\n#include \"part{part}.h\"\n");
        let text = includes + &source(&mut dice, number);
        project.write(&format!("src/part{part}/file{number}.c"), text);
        project.write(&format!("include/part{part}.h"), "#pragma once\n");
    }

    project.write("CMakeLists.txt", CMAKE_LISTS);
    project.write(".gitignore", "build/\n");
    project.git("init; config gc.auto 0; add --all; commit --quiet -m bench");
    project
}

fn edit_one_file(project: &Project) -> &Project {
    let text = format!("int edited = {};\n", gates_host::random() as u16);
    project.write("src/part0/file0.c", text)
}

/// examples/cuda, beside a Makefile that does the same. Neither side has a compiler cache.
pub fn cuda(work: &Work) {
    let ours = cuda_project(work.scale);
    let peer = cuda_project(work.scale);

    let config = ours
        .read(".config/gates.toml")
        .replace("compiler = \"auto\"", "compiler = \"none\"");
    ours.write(".config/gates.toml", config).commit();

    // prek is fastest with its built-in versions of the same hooks.
    let stock = "https://github.com/pre-commit/pre-commit-hooks\n    rev: v6.0.0";
    let hooks = peer
        .read(".pre-commit-config.yaml")
        .replace(stock, "builtin");
    peer.write(".pre-commit-config.yaml", hooks)
        .write("Makefile", include_str!("cuda.mk"))
        .commit();

    let peer_name = "make and prek";
    work.compare(
        "examples/cuda, cold",
        peer_name,
        || remove_build_and_state(&ours).command("gate --cell 12.4"),
        || external(remove_build_and_state(&peer), "make"),
    );
    work.compare(
        "examples/cuda, warm",
        peer_name,
        || ours.command("gate --cell 12.4"),
        || external(&peer, "make"),
    );
}

/// The example's library has one kernel and one C++ file. Each step of `scale` adds one of each.
fn cuda_project(scale: usize) -> Project {
    let project = Project::example("cuda").env("CUDACXX", provided("NVCC_12"));

    for number in 1..scale {
        let name = format!("more{number}");
        let kernel = format!("__global__ void {name}(float* x) {{ *x *= {number}; }}\n");
        let host =
            format!("#include <vector>\nstd::vector<int> {name}() {{ return {{{number}}}; }}\n");
        let added = format!("target_sources(engine PRIVATE src/{name}.cu src/{name}.cpp)\n");

        project.write(&format!("src/{name}.cu"), kernel);
        project.write(&format!("src/{name}.cpp"), host);
        project.write("CMakeLists.txt", project.read("CMakeLists.txt") + &added);
    }
    project
}

fn remove_build_and_state(project: &Project) -> &Project {
    project.remove("build").remove("dist");
    files::remove(&project.home).unwrap();
    project
}

/// Compiles that all hit, of sources with the usual standard headers.
pub fn hits(work: &Work) {
    let count = 20 * work.scale;
    let project =
        Project::new("cache.compiler = 'ccache'\n[[gate]]\nname = 'g'\nsteps = ['make -sB']");

    let mut makefile = String::from("all:\n");
    for n in 0..count {
        let headers = "#include <iostream>\n#include <map>\n#include <vector>\n";
        project.write(&format!("{n}.cpp"), format!("{headers}int a{n};\n"));
        makefile += &format!("\tccache c++ -O2 -c {n}.cpp -o ../{n}.o\n");
    }
    project.write("Makefile", makefile).commit();

    // ccache does not trust a file that is as new as the compile.
    wait_for_next_second();
    let direct = || {
        let mut make = external(&project, "make -sB");
        make.env("CCACHE_DIR", project.outside.join("ccache"));
        make
    };
    time(&mut direct());
    time(&mut project.command("run g"));

    let label = format!("{count} ccache hits");
    work.compare(
        &label,
        "ccache's direct mode",
        || project.command("run g"),
        direct,
    );
}

/// The processor time of the first `cargo xtask gate` in a clone, once the crates are downloaded.
/// There is only one round.
pub fn first_build(_: &Work) {
    let ours = first_build_seconds("HEAD");
    let peer = first_build_seconds(OPTIMISING_COMMIT);

    println!(
        "| The first `cargo xtask gate`, processor time | {ours:.0} s | | \
         {OPTIMISING_COMMIT} | {peer:.0} s | {:.3} |",
        ours / peer
    );
}

fn first_build_seconds(commit: &str) -> f64 {
    let project = Project::empty().env("CARGO_TARGET_DIR", "target");
    project.git(&format!(
        "clone --quiet '{}' .; checkout --quiet {commit}",
        repository().display()
    ));
    finish(&mut external(&project, "cargo fetch --locked")).passes();

    processor_time(&mut external(&project, "cargo xtask gate"))
}
