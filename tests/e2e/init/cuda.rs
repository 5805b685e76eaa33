//! Projects with CUDA, on a host without a GPU.

use super::*;
use crate::support::provided;

const KERNEL: &str = "#include <cstdio>\n\
                      __global__ void k(int* x) { *x = 1; }\n\
                      int main() { std::puts(\"ran\"); }\n";

fn cuda_project(files: &[(&str, &str)]) -> Project {
    project(files).env("CUDACXX", provided("NVCC_12"))
}

#[test]
#[ignore = "needs CMake, Ninja and nvcc"]
fn a_presets_settings_reach_the_package() {
    let lists = format!(
        "{START}project(a CUDA)\nif(NOT FROM_PRESET)\nmessage(FATAL_ERROR no)\nendif()\nadd_executable(a a.cu)\n\
         install(TARGETS a DESTINATION ${{CMAKE_INSTALL_PREFIX}}/bin)\nenable_testing()\nadd_test(NAME a COMMAND a)\n"
    );
    let presets = r#"{"version": 3, "configurePresets": [
        {"name": "base", "hidden": true, "generator": "Ninja Multi-Config", "binaryDir": "out/${presetName}",
         "cacheVariables": {"FROM_PRESET": true, "CMAKE_CUDA_ARCHITECTURES": "86"}},
        {"name": "debug", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}},
        {"name": "release", "inherits": "base"}]}"#;

    let project = cuda_project(&[
        ("CMakeLists.txt", &lists),
        ("CMakePresets.json", presets),
        ("a.cu", KERNEL),
    ]);
    ship(&project);
    assert_eq!(run_shipped(&project, "bin/a"), "ran\n");

    let outcome = project.run("gate --format json").passes();
    assert_eq!(
        outcome.events("audit")[0]["machine-code"],
        serde_json::json!(["86"])
    );
    assert!(outcome.outcomes().contains(&"test passed".to_owned()) && !project.has("out"));
}

#[test]
#[ignore = "needs make and nvcc"]
fn cuda_under_make_gets_a_toolkit_an_architecture_and_a_package() {
    let makefile = "include config.mk\nCUDA := /usr/local/cuda-0.0\nNVCC = $(CUDA)/bin/nvcc\nall: bin/$(NAME)\n\
                    bin/$(NAME): k.o\n\tmkdir -p bin\n\t$(NVCC) -cudart shared $^ -o $@\n%.o: %.cu\n\t$(NVCC) -c $< -o $@\n\
                    config.mk:\n\techo NAME = app >$@\n";
    let project = cuda_project(&[
        ("Makefile", makefile),
        ("config.mk", "NAME = app\n# Mine\n"),
        ("k.cu", KERNEL),
    ]);

    ship(&project);
    assert_eq!(run_shipped(&project, "app"), "ran\n");
    assert!(project.read("config.mk").contains("Mine"));

    // What is already built is found all the same.
    project.remove(CONFIG).run("init").passes();
    project
        .run("gate -p archs=86")
        .passes()
        .says("machine code   86");
}

#[test]
#[ignore = "needs CMake, Ninja, nvcc, uv, Python and an index with scikit-build-core and pytest"]
fn a_scikit_build_wheel_is_tested_and_audited() {
    let pyproject = "[build-system]\nrequires = ['scikit-build-core']\nbuild-backend = 'scikit_build_core.build'\n\
                     [project]\nname = 'demo'\nversion = '1'\n";
    let lists = format!(
        "{START}project(demo CUDA)\n\
         add_library(k MODULE k.cu)\n\
         install(TARGETS k DESTINATION demo)\n"
    );

    let project = cuda_project(&[
        ("pyproject.toml", pyproject),
        ("CMakeLists.txt", &lists),
        (
            "k.cu",
            "__global__ void k(int* x) { *x = 1; }\nextern \"C\" int answer() { return 42; }\n",
        ),
        (
            "src/demo/__init__.py",
            "import ctypes\nk = ctypes.CDLL(__path__[0] + '/libk.so')\n",
        ),
        (
            "tests/test_demo.py",
            "import demo\ndef test_answer():\n    assert demo.k.answer() == 42\n",
        ),
    ]);

    project
        .run("init")
        .passes()
        .says("for scikit-build-core with CUDA");

    let outcome = project.run("gate --format json -p archs=86").passes();
    assert_eq!(outcome.events("tests")[0]["passed"], 1);
    assert_eq!(
        outcome.events("audit")[0]["machine-code"],
        serde_json::json!(["86"])
    );
    assert!(outcome.fields("artifact", "path")[0].starts_with("dist/demo-1-"));

    project.write(
        "CMakeLists.txt",
        lists.replace(
            "install(TARGETS k ",
            "install(TARGETS k DESTINATION elsewhere) #",
        ),
    );

    project
        .run("gate -p test=false")
        .exits(1)
        .says("libk.so: cannot open");
}

#[test]
#[ignore = "needs CMake, Ninja and nvcc"]
fn cuda_behind_an_option_is_compiled_and_only_marked_tests_wait_for_a_gpu() {
    let lists = format!(
        "{START}project(a C)\noption(A_CUDA x OFF)\nadd_executable(app a.c)\n\
         if(A_CUDA)\nenable_language(CUDA)\nadd_library(k k.cu)\nendif()\n\
         enable_testing()\nadd_test(NAME cpu COMMAND app)\nadd_test(NAME kernel COMMAND false)\n"
    );
    let project = cuda_project(&[
        ("CMakeLists.txt", &lists),
        ("a.c", MAIN),
        ("k.cu", "not CUDA"),
    ]);
    project.run("init").passes();

    project.run("gate").exits(1).says("k.cu(1): error");
    project
        .run("gate -p cuda=false")
        .exits(1)
        .says("LABELS gpu");

    let mark = "set_tests_properties(kernel PROPERTIES LABELS gpu)";
    project.write("CMakeLists.txt", lists + mark);
    assert_eq!(
        outcomes(&project, "gate gpu-test -p cuda=false"),
        "build passed, test passed, gpu-test skipped"
    );

    project.run("gate -p cuda=false -p archs=80").passes();

    let project = crate::gpus::with_two_gpus(project).env("CUDA_VISIBLE_DEVICES", "0");
    project
        .run("gate -p cuda=false")
        .exits(1)
        .says("gpu-test: failed: kernel");
}

#[test]
#[ignore = "needs CMake, Ninja, Python and an index with NVIDIA's wheels and sccache"]
fn a_host_with_only_python_and_gcc_gets_a_toolkit_and_a_compiler_cache() {
    let lists = "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES native)\n\
                 project(a CXX CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
                 add_executable(a a.cu)\nadd_executable(host host.cpp)\n\
                 target_link_libraries(host CUDA::cudart)\ninstall(TARGETS a host)\n\
                 enable_testing()\nadd_test(NAME host COMMAND host)\n";
    let host = "#include <cuda_runtime.h>\nint main() { int v; return cudaRuntimeGetVersion(&v); }";

    let path = std::env::var_os("PATH").unwrap();
    let has_tools = |folder: &std::path::PathBuf| {
        ["cmake", "nvcc", "sccache", "ccache"]
            .iter()
            .any(|tool| folder.join(tool).exists())
    };
    let bare = std::env::split_paths(&path).filter(|folder| !has_tools(folder));
    let project = project(&[
        ("CMakeLists.txt", lists),
        ("a.cu", KERNEL),
        ("host.cpp", host),
    ])
    .env("PATH", std::env::join_paths(bare).unwrap())
    .env("CUDAHOSTCXX", provided("GXX_14"));

    project.run("init").passes();
    project
        .run("gate")
        .passes()
        .says("cuda-toolkit[")
        .never_says("conda-forge")
        .says("machine code   75, 80, 90")
        .says("sccache: ");
}

#[test]
#[ignore = "needs make"]
fn a_makefile_that_looks_for_nvcc_is_asked_as_if_it_were_there() {
    let makefile = "PROGRAMS = cpu $(if $(shell command -v nvcc),gpu)\nall: $(PROGRAMS)\n\
                    cpu: a.c\n\tcc a.c -o cpu\ngpu: k.cu\n\tnvcc -arch=sm_70 k.cu -o gpu\n";
    let config = config_for(&[("Makefile", makefile), ("a.c", MAIN), ("k.cu", KERNEL)]);

    // CUDA 13 has no code for that GPU.
    for part in [r#"["cpu", "gpu"]"#, r#"cuda.version = "12""#] {
        assert!(config.contains(part), "no {part} in {config}");
    }
}
