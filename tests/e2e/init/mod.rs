//! `init`: what it writes passes with no edit, ships a package that runs, and says what it leaves
//! undone.

mod cmake;
#[cfg(unix)]
mod cuda;
#[cfg(unix)]
mod dependencies;
#[cfg(unix)]
mod make;
#[cfg(unix)]
mod other_builds;

use crate::support::{Project, finish, repository};

const CONFIG: &str = ".config/gates.toml";
const START: &str = "cmake_minimum_required(VERSION 3.20)\n";
const MAIN: &str = "int main(void) { return 0; }\n";

/// A program that says whether it was built with assertions.
#[cfg(unix)]
const SAYS_NDEBUG: &str = "#include <stdio.h>\nint main(void) {\n#ifdef NDEBUG\n\
                           printf(\"release\");\n#endif\n}\n";
#[cfg(unix)]
const ASSERTS: &str = "#include <assert.h>\nint main(void) { assert(1 + 1 == 2); }\n";

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty().env("CUDA_VISIBLE_DEVICES", "");
    for (name, content) in files {
        project.write(name, content);
    }

    project
}

/// Runs `init` on these files, checks that its config loads, and returns the config.
fn config_for(files: &[(&str, &str)]) -> String {
    let project = project(files);
    project.run("init").passes();
    project.run("list").passes();
    project.run("ci github").passes().says("pull_request");

    project.read(CONFIG)
}

#[test]
fn nothing_is_overwritten() {
    let project = project(&[(
        ".pre-commit-config.yaml",
        &crate::pre_commit::stock("{id: check-toml}"),
    )]);
    project.write(".cargo/config.toml", "# mine");

    project
        .run("init")
        .passes()
        .says("wrote .config/gates.toml")
        .says("warning: nothing is built")
        .says("cargo-xtask");

    assert_eq!(
        project
            .run("gate --format json")
            .passes()
            .says("check-toml")
            .outcomes(),
        ["pre-commit passed"]
    );

    let again = project
        .config("# mine")
        .run("init --pin https://example.com/xtask")
        .passes();

    again
        .says("kept .config/gates.toml")
        .says("add under [alias]");
    assert!(project.read(CONFIG).ends_with("# mine"));
    assert_eq!(project.read(".cargo/config.toml"), "# mine");
    assert_eq!(project.read(".gitignore"), "/xtask/target/\n");
}

#[cfg(unix)]
#[test]
fn a_config_that_is_a_broken_link_is_said_to_be_kept() {
    let project = project(&[("Cargo.toml", ""), (".config/other", "")]);
    std::os::unix::fs::symlink("gone.toml", project.path(CONFIG)).unwrap();

    project.run("init").passes().says("kept .config/gates.toml");

    assert!(!project.path(".gitignore").exists());
}

/// The text after `[profile.xtask]` in a Cargo.toml.
fn xtask_profile(manifest: String) -> String {
    manifest
        .split_once("[profile.xtask]")
        .unwrap()
        .1
        .replace('\r', "")
}

#[test]
fn a_pinned_runner_is_built_as_this_one_is() {
    let project = Project::empty();
    project.run("init --pin https://example.com/xtask").passes();

    let own = std::fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    assert_eq!(
        xtask_profile(project.read("xtask/Cargo.toml")),
        xtask_profile(own)
    );
}

#[test]
fn a_project_of_no_known_kind_does_not_pass() {
    let project = project(&[("main.zig", "")]);
    project
        .run("init -q")
        .passes()
        .says("warning: the gate `build` fails until");

    project.run("gate").exits(1).says("has no steps yet");
}

#[test]
fn gitignore_gains_only_what_it_lacks_and_hides_no_tracked_folder() {
    let project = project(&[
        ("CMakeLists.txt", "project(a C)"),
        ("build/make.sh", ""),
        (".gitignore", "*.o\r\ndi*"),
    ]);
    project.commit();

    project.run("init").passes();
    assert_eq!(
        project.read(".gitignore"),
        "*.o\r\ndi*\r\n/build/gates/\r\n/build/stage/\r\n"
    );
}

#[test]
fn a_hook_whose_gates_have_no_steps_is_warned_of() {
    let gates = "[[gate]]\nname = 'first'\n[[gate]]\nname = 'build'\nsteps = ['true']";
    let project = Project::new(&format!("hooks.pre-push = ['first']\n{gates}"));
    project.commit();
    project
        .run("hook install")
        .passes()
        .says("warning: the pre-push hook checks nothing");

    project
        .config(gates)
        .run("hook install")
        .passes()
        .never_says("warning");
}

/// Runs `init` and the gates, removes the build, and unpacks the package beside the project.
fn ship(project: &Project) {
    project.run("init").passes();
    project.run("gate").passes();
    let system = std::env::consts::OS;
    let archive =
        std::fs::File::open(project.path(&format!("dist/my-prøject-dev-{system}.tar.gz"))).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive))
        .unpack(&project.outside)
        .unwrap();
    project.remove("build").remove("dist");
}

/// Runs a program with nothing on PATH, where Windows would look for DLLs.
fn run_shipped(project: &Project, program: &str) -> String {
    finish(
        project
            .tool(project.outside.join("my-prøject").join(program))
            .env("PATH", ""),
    )
    .passes()
    .stdout
}

/// Each gate's name and outcome in one run.
#[cfg(unix)]
fn outcomes(project: &Project, command: &str) -> String {
    let outcome = project.run(&format!("{command} --format json"));
    outcome.outcomes().join(", ")
}

#[test]
fn a_config_that_git_would_ignore_is_made_committable_and_its_neighbours_are_not() {
    for rules in [".config", ".*\n!.gitignore", "*.cmake\n*.toml"] {
        let project = project(&[
            ("CMakeLists.txt", "project(a C)"),
            (".config/private.toml", ""),
            (".gitignore", rules),
        ]);
        project.commit();

        project.run("init").passes();
        assert_eq!(
            project.git("add --all; ls-files .config"),
            ".config/gates.cmake\n.config/gates.toml",
            "{rules}"
        );
        project.run("init").passes().never_says("added");
    }
}

#[test]
fn a_version_from_tags_gets_the_history_in_ci() {
    let workflow_for = |name, content| {
        let project = project(&[(name, content)]);
        project.run("init").passes();
        project.run("ci github").passes()
    };

    let scm = "[build-system]\nrequires = ['setuptools-scm']";
    workflow_for("pyproject.toml", scm).says("fetch-depth: 0");
    workflow_for("meson.build", "run_command('git', 'describe')").says("fetch-depth: 0");
    workflow_for("meson.build", "project('a', 'c')").never_says("fetch-depth: 0");
}

#[test]
fn a_build_in_a_subfolder_is_found_and_those_left_out_are_named() {
    let config = config_for(&[
        ("docs/Makefile", ""),
        ("my engine/CMakeLists.txt", "project(a C)"),
        ("my engine/part/CMakeLists.txt", ""),
        ("python/setup.py", ""),
    ]);

    assert!(config.contains(r#""-S", "my engine""#), "{config}");
    assert!(
        config.contains("leave out the builds in python/."),
        "{config}"
    );
}

#[test]
fn an_extension_for_pytorch_gets_a_toolkit_and_leaves_libtorch_to_its_users() {
    let setup = "from torch.utils.cpp_extension import CUDAExtension";
    let config = config_for(&[("setup.py", setup), ("CMakeLists.txt", "")]);

    for part in ["cuda.pypi", "TORCH_CUDA_ARCH_LIST", "\"*torch*\"", "-m gpu"] {
        assert!(config.contains(part), "no {part} in {config}");
    }
}

#[test]
fn the_pinned_pytorch_is_not_taken_from_torchvision() {
    let config = config_for(&[
        (
            "setup.py",
            "from torch.utils.cpp_extension import CUDAExtension",
        ),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['torchvision', 'torch==2.4']",
        ),
    ]);
    assert!(config.contains(r#"torch = "torch==2.4""#), "{config}");
}
