//! Real toolkits behind wrappers and in other layouts, and the host compilers that they take.
#![cfg(unix)]

use std::path::{Path, PathBuf};

use crate::support::{Project, finish, first_on_path, gate_of, provided};

fn with_cuda(steps: &str) -> Project {
    let project = Project::new(&format!("tools.cuda = '>=12'\n{}", gate_of(steps)));
    project.write("k.cu", "__global__ void k() {}\n");
    project
}

#[test]
#[ignore = "needs nvcc 12.4 and ccache"]
fn a_makefile_finds_headers_and_libraries_however_nvcc_is_reached() {
    let nvcc = PathBuf::from(provided("NVCC_12"));
    let real = nvcc.ancestors().nth(2).unwrap().display();
    for (way, script) in [
        ("conda", format!("ln -s {real}/bin bin")),
        ("link", format!("mkdir bin; ln -s {real}/bin/nvcc bin")),
        ("ccache", "mkdir bin; ln -s $(command -v ccache) bin/nvcc".to_owned()),
        ("wrapper", format!("mkdir bin; printf '#!/bin/sh\\nexec {real}/bin/nvcc \"$@\"' > bin/nvcc; \
             chmod +x bin/nvcc")),
        (
            "wheel",
            format!(
                "mkdir bin lib; cp {real}/bin/nvcc bin; ln -s {real}/targets/*/include include; cp -L {real}/lib/libcudart.so.12 lib
                 echo 'INCLUDES += \"-I$(_HERE_)/../include\"' > bin/nvcc.profile"
            ),
        ),
    ] {
        let steps = "'gcc -I$CUDA_HOME/include a.c -L$CUDA_HOME/lib64 -lcudart', 'test {{ cuda.root }} = $CUDA_PATH',
            '$CUDA_HOME/bin/nvcc -E k.cu > /dev/null', 'nvcc -E k.cu > /dev/null', 'realpath $CUDACXX'";
        let project = with_cuda(steps);
        project.write("a.c", "#include <cuda_runtime.h>\n\
             int main(void) { return cudaDeviceReset(); }\n");
        finish(project.tool("sh").args(["-ec", &script]).current_dir(&project.outside)).passes();
        let folders = [project.outside.join("bin"), nvcc.with_file_name("")];
        let project = first_on_path(project, &folders).env("CCACHE_DISABLE", "1");
        let compiler = if ["wrapper", "wheel"].contains(&way) { folders[0].join("nvcc") } else { nvcc.clone() };
        assert_eq!(Path::new(project.output().trim()), compiler, "{way}");
    }
}

/// A project whose default gcc nvcc 12.4 refuses. `../good` is a gcc that it accepts.
fn with_too_new_gcc(steps: &str) -> Project {
    let project = with_cuda(steps);
    let gcc = which::which("gcc").unwrap();
    project.write_executable(
        "../bin/gcc",
        &format!(
            "#!/bin/sh\nexec {} -U__GNUC__ -D__GNUC__=14 \"$@\"\n",
            gcc.display()
        ),
    );

    let banner = "[ \"$1\" = --version ] && exec echo 'g++ (Buildroot 2022.08) 24.5'";
    project.write_executable(
        "../good",
        &format!("#!/bin/sh\n{banner}\nexec {} \"$@\"\n", gcc.display()),
    );
    let bin = project.outside.join("bin");
    first_on_path(project, &[bin]).env("CUDACXX", provided("NVCC_12"))
}

#[test]
#[ignore = "needs nvcc 12.4"]
fn a_host_compiler_is_refused_only_when_nvcc_refuses_the_one_that_would_be_used() {
    let project = with_too_new_gcc("'helper mark ran'");
    project
        .run("gate")
        .exits(3)
        .says("gcc versions later than 13 are not supported!")
        .says("fix: set CUDAHOSTCXX=");

    project.run("doctor").exits(3).says("host compiler");
    assert_eq!(project.marks(), [""; 0]);

    project.write(".ci/build", "nvcc -ccbin good k.cu");
    project
        .run("gate")
        .passes()
        .says(".ci/build may name another");

    for (step, variable, value, code) in [
        ("'helper say'", "CUDAHOSTCXX", "../good", 0),
        ("'nvcc -E k.cu'", "CUDAHOSTCXX", "../good", 3),
        ("'nvcc -E k.cu'", "NVCC_PREPEND_FLAGS", "-ccbin=../good", 0),
        (
            "'nvcc -E k.cu'",
            "NVCC_APPEND_FLAGS",
            "-allow-unsupported-compiler",
            0,
        ),
        (
            "'helper say', 'nvcc -ccbin ../good -E k.cu'",
            "UNUSED",
            "",
            0,
        ),
        (
            "{ run = 'helper say', env.CUDAFLAGS = '-O2 -ccbin ../good' }",
            "UNUSED",
            "",
            0,
        ),
        (
            "'helper say -DCMAKE_CUDA_HOST_COMPILER=gcc'",
            "CUDAHOSTCXX",
            "../good",
            3,
        ),
        ("'env NVCC_CCBIN=../good helper say'", "UNUSED", "", 0),
        ("'helper say'", "CUDAHOSTCXX", "g++-none", 3),
    ] {
        let outcome = with_too_new_gcc(step).env(variable, value).run("gate -q");
        assert_eq!(
            outcome.code,
            Some(code),
            "{step} {variable}: {}",
            outcome.all()
        );
    }
}

#[test]
fn the_hpc_sdks_libraries_are_found_beside_its_toolkit() {
    let steps = "'cc a.c -lcublas -lnccl', 'test -f $CUDA_HOME/include/cublas_v2.h', \
                 'test -f $CUDA_HOME/lib64/libcudart.so', 'test -f $CUDA_HOME/lib64/libcublas.a'";
    let project = Project::empty();
    project.fake_tool("sdk/cuda/12.4/bin/nvcc", "release 12.4, V12.4.131\n");
    project
        .write("../sdk/cuda/12.4/include/cuda_runtime.h", "")
        .write("../sdk/cuda/12.4/lib64/libcudart.so", "")
        .write("../sdk/math_libs/12.4/include/cublas_v2.h", "")
        .write("../sdk/math_libs/12.4/lib64/libcublas.a", "!<arch>\n")
        .write("../sdk/math_libs/11.8/lib64/libnothing.so", "")
        .write("../sdk/comm_libs/12.4/nccl/include/nccl.h", "")
        .write("../sdk/comm_libs/12.4/nccl/lib/libnccl.a", "!<arch>\n")
        .write(
            "a.c",
            "#include <cublas_v2.h>\n#include <nccl.h>\nint main(void) { return 0; }\n",
        );

    let nvcc = project.outside.join("sdk/cuda/12.4/bin/nvcc");
    let project = project.env("CUDACXX", nvcc);
    for (libraries, code) in [("'cublas', 'nccl'", 0), ("'nothing'", 3)] {
        let tools = format!("tools.cuda = {{ version = '=12.4', libraries = [{libraries}] }}\n");
        project.config(&(tools + &gate_of(steps)));
        project.run("gate").exits(code);
    }
}
