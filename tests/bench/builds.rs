//! Real builds.

use std::process::Command;
use std::time::Duration;

use crate::measure::{Work, processor_time, time};
use crate::support::{Dice, Project, finish, provided, repository};
use crate::workload::{source, words};

const FIRST_RELEASE: &str = "1153a51";

/// What keeping a history costs, beside the same commands from a shell.
pub fn cmake(work: &Work) {
    let count = 500 * work.scale;
    let commands = ["cmake -S . -B build -G Ninja", "cmake --build build"];
    let [ours, peer] = [(); 2].map(|()| {
        let sources = "sources = ['CMakeLists.txt', 'include', 'src']\noutputs = ['build/liball.a']";
        let project = Project::new(&format!("[[gate]]\nname = 'build'\n{sources}\nsteps = {commands:?}"));
        let mut dice = Dice(3);
        for number in 0..count {
            let includes = format!("#include <stdio.h>\n#include <stdlib.h>\n#include \"part{}.h\"\n", number % 20);
            project.write(&format!("src/part{}/file{number}.c", number % 20), includes + &source(&mut dice, number));
            project.write(&format!("include/part{}.h", number % 20), "#pragma once\n");
        }

        let lists = "cmake_minimum_required(VERSION 3.20)\nproject(all C)\nfile(GLOB_RECURSE sources src/*.c)\n";
        project.write("CMakeLists.txt", format!("{lists}add_library(library ${{sources}})\ntarget_include_directories(library PRIVATE include)\nset_target_properties(library PROPERTIES OUTPUT_NAME all)\n"));
        project.write(".gitignore", "build/\n").git("init; config gc.auto 0; add --all; commit --quiet -m bench");
        project
    });
    let name = "the bare commands";
    let bare = || words(&peer, &format!("sh -c '{}'", commands.join(" && ")));
    work.compare(
        &format!("A CMake build of {count} files, cold"),
        name,
        || ours.remove("build").remove("../state").command("gate"),
        || {
            peer.remove("build");
            bare()
        },
    );
    let edit = |project: &Project| {
        project.write(
            "src/part0/file0.c",
            format!("int edited = {};\n", gates_host::random() as u16),
        );
    };

    work.compare(
        "The same after an edit to one file",
        name,
        || {
            edit(&ours);
            ours.command("gate")
        },
        || {
            edit(&peer);
            bare()
        },
    );
    std::thread::sleep(Duration::from_millis(1100));
    ours.git("commit --quiet -am edit; status");
    time(&mut ours.command("gate"));
    work.compare(
        "The same with nothing to do",
        "`git status`",
        || ours.command("gate"),
        || words(&ours, "git status"),
    );
}

/// Neither side has a compiler cache.
pub fn cuda(work: &Work) {
    let [ours, peer] =
        [(); 2].map(|()| Project::example("cuda").env("CUDACXX", provided("NVCC_12")));

    // Each further step of the scale adds a kernel and a C++ file, which is what the library has.
    for (project, number) in [&ours, &peer]
        .into_iter()
        .flat_map(|project| (1..work.scale).map(move |number| (project, number)))
    {
        let added =
            format!("target_sources(engine PRIVATE src/more{number}.cu src/more{number}.cpp)\n");
        project.write(
            &format!("src/more{number}.cu"),
            format!("__global__ void more{number}(float* x) {{ *x *= {number}; }}\n"),
        );
        project.write(
            &format!("src/more{number}.cpp"),
            format!(
                "#include <vector>\nstd::vector<int> more{number}() {{ return {{{number}}}; }}\n"
            ),
        );
        project.write("CMakeLists.txt", project.read("CMakeLists.txt") + &added);
    }

    ours.write(
        ".config/gates.toml",
        ours.read(".config/gates.toml")
            .replace("compiler = \"auto\"", "compiler = \"none\""),
    )
    .commit();

    // prek's own builds of the same hooks, which are its fastest.
    let stock = "https://github.com/pre-commit/pre-commit-hooks\n    rev: v6.0.0";
    let hooks = peer
        .read(".pre-commit-config.yaml")
        .replace(stock, "builtin");
    peer.write(".pre-commit-config.yaml", hooks)
        .write("Makefile", include_str!("cuda.mk"))
        .commit();
    let cold = |project: &Project, command: Command| {
        for old in [
            project.path("build"),
            project.path("dist"),
            project.home.clone(),
        ] {
            gates_host::files::remove(&old).unwrap();
        }
        command
    };

    let name = "make and prek";
    work.compare(
        "examples/cuda, cold",
        name,
        || cold(&ours, ours.command("gate --cell 12.4")),
        || cold(&peer, words(&peer, "make")),
    );
    work.compare(
        "examples/cuda, warm",
        name,
        || ours.command("gate --cell 12.4"),
        || words(&peer, "make"),
    );
}

/// The processor time of the first `cargo xtask` in a clone, once the crates are downloaded. It runs one round.
pub fn first_build(_: &Work) {
    let [ours, peer] = ["HEAD", FIRST_RELEASE].map(|commit| {
        let project = Project::empty().env("CARGO_TARGET_DIR", "target");
        project.git(&format!(
            "clone --quiet '{}' .; checkout --quiet {commit}",
            repository().display()
        ));
        finish(&mut words(&project, "cargo fetch --locked")).passes();
        processor_time(&mut words(&project, "cargo xtask --version"))
    });
    println!(
        "| The first `cargo xtask`, processor time | {ours:.0} s | | {FIRST_RELEASE} | {peer:.0} s | {:.3} |",
        ours / peer
    );
}
