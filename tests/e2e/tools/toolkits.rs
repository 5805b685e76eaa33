//! Which CUDA toolkit is found, and what the steps get of it.

use super::toolkit;
use crate::support::{Project, gate_of, on_path};

#[test]
fn a_toolkit_in_range_is_found_wherever_it_is_and_handed_to_steps() {
    let standard = "programs/NVIDIA GPU Computing Toolkit/CUDA/v12.2";
    let mut ways = vec![
        ("CUDACXX", "kit/bin/nvcc"),
        ("CUDA_HOME", "kit"),
        ("CUDA_PATH_V12_2", "kit"),
        ("CONDA_PREFIX", "kit"),
        ("", ""),
    ];

    // A starting process has its ProgramFiles overwritten with this.
    ways.extend(cfg!(windows).then_some(("ProgramW6432", "programs")));
    for (variable, value) in ways {
        let project = Project::new(&format!(
            "[tools]\ncuda = '>=12.2, <12.3'\n{}",
            gate_of("'echo {{ cuda.version }} {{ cuda.root }} $CUDA_PATH $CUDACXX', 'nvcc'")
        ));
        let root = toolkit(
            &project,
            if variable == "ProgramW6432" {
                standard
            } else {
                "kit"
            },
            "12.2",
        );

        let other = toolkit(&project, "other", "13.0");
        let value = project.outside.join(value);
        let project = on_path(
            project,
            if variable.is_empty() {
                &["other/bin", "kit/bin"]
            } else {
                &["other/bin"]
            },
        )
        .env("CUDA_PATH", other);

        let project = if variable.is_empty() {
            project
        } else {
            project.env(variable, value)
        };

        let root = gates_host::files::slashed(&root);
        assert_eq!(
            project.output(),
            format!(
                "12.2 {root} {root} {root}/bin/nvcc{}\n\
                 Cuda compilation tools, release 12.2, V12.2.91\n",
                std::env::consts::EXE_SUFFIX
            ),
            "{variable}"
        );
    }
}

#[test]
fn each_cell_gets_its_own_toolkit_and_one_without_a_library_is_passed_over() {
    let config = "matrix.axes.cuda = ['12.4', '13.0']
        tools.cuda = { version = '~{{ matrix.cuda }}', libraries = ['cuBLAS'] }
        env.KIT = '{{ cuda.root }}'
        [[gate]]\nname = 'g'\nsteps = ['echo {{ cuda.version }} $KIT $CUDA_HOME', 'nvcc']
        [[gate]]\nname = 'last'\nonce = true\nsteps = ['helper env KIT CUDA_HOME']";
    let project = on_path(Project::new(config), &["bare/bin", "12.4/bin", "13.0/bin"]);
    toolkit(&project, "bare", "12.4");
    project
        .write("../bare/lib64/libcublas.so.12", "")
        .write("../12.4/lib64/libcublas.so", "");
    let mut expected = String::new();
    for version in ["12.4", "13.0"] {
        let root = gates_host::files::slashed(&toolkit(&project, version, version));
        expected += &format!(
            "{version} {root} {root}\nCuda compilation tools, release {version}, V{version}.91\n"
        );
    }

    project
        .run("gate")
        .exits(3)
        .says("cuda ~13.0 with cuBLAS is needed")
        .says("13.0.91 without cuBLAS at");

    project.run("gate --cell 12.4").passes();
    project.run("setup --cell 12.4").passes();
    project.write("../13.0/lib/x64/cublas.lib", "");
    assert_eq!(
        project.output(),
        expected + "KIT=(unset)\nCUDA_HOME=(unset)\n"
    );

    project
        .run("doctor")
        .passes()
        .says("12.4.91 at")
        .says("13.0.91 at");

    crate::config::refused(
        &format!("{config}\ntools = ['cuda']"),
        "`cuda` exists only in a gate that runs for each cell",
    );
    crate::config::refused(
        &format!("{config}\nwhen = 'cuda.found'"),
        "exists only in a gate that runs for each cell",
    );

    crate::config::refused(
        &format!("tools.cmake.libraries = 'a'\n{}", gate_of("")),
        "only `cuda` takes `libraries`",
    );
}

#[test]
fn the_toolkit_that_is_checked_is_the_one_that_steps_get_whatever_env_says() {
    let separator = if cfg!(windows) { ';' } else { ':' };
    for (cuda, env) in [
        (
            "'~{{ matrix.cuda }}'",
            format!("PATH = '{{{{ root }}}}/../12.4/bin{separator}{{{{ env.PATH }}}}'"),
        ),
        (
            "'~{{ matrix.cuda }}'",
            "CUDACXX = '{{ root }}/../12.4/bin/nvcc{{ exe }}'".to_owned(),
        ),
        (
            "'*'",
            "CUDA_HOME = '{{ root }}/../{{ matrix.cuda }}'".to_owned(),
        ),
    ] {
        let steps = gate_of("'nvcc', '$CUDACXX', 'maker'");
        let config = format!(
            "matrix.axes.cuda = ['13.0', '13.1']\n\
             tools = {{ maker = '2', cuda = {cuda} }}\n\
             env.{env}\n\
             {steps}"
        );

        let project = on_path(Project::new(&config), &["bin"]);
        project.fake_tool("bin/maker", "2.0");
        project.fake_tool("13.0/bin/maker", "1.0");
        let old = toolkit(&project, "12.4", "12.4");
        let new = toolkit(&project, "13.0", "13.0");
        let project = project.env("CUDA_PATH", old).env("CUDA_ROOT", new);

        let output = project
            .run("gate --cell 13.0 --format json")
            .passes()
            .step_output();
        assert_eq!(
            output,
            "Cuda compilation tools, release 13.0, V13.0.91\n".repeat(2) + "2.0",
            "{env}"
        );

        project.run("gate --cell 13.1").exits(3);
    }
}

#[test]
fn a_host_without_cuda_skips_what_asks_for_it() {
    let project = on_path(
        Project::new(
            "[tools]\n\
             cuda = '>=99'\n\
             [[gate]]\n\
             name = 'gpu'\n\
             tools = ['cuda']\n\
             when = 'cuda.found'\n\
             steps = ['echo {{ cuda.nvcc }}']",
        ),
        &[],
    );

    assert_eq!(
        project.run("gate --format json").passes().outcomes(),
        ["gpu skipped"]
    );

    project
        .config(&format!(
            "[tools]\ncuda = '>=99'\n{}",
            gate_of("'echo {{ cuda.nvcc }}'")
        ))
        .run("gate")
        .exits(3)
        .says("cuda >=99");
}

#[test]
fn the_dlls_of_nvidias_wheels_are_on_the_path() {
    let project = Project::new(&format!(
        "[tools]\ncuda = '=13.0'\n{}",
        gate_of("'beside-the-dlls'")
    ));
    let kit = toolkit(&project, "nvidia/cu13", "13.0");
    project.fake_tool("nvidia/cu13/bin/x86_64/beside-the-dlls", "found");

    assert_eq!(
        project
            .env("CUDA_PATH", kit)
            .env("CUDAFLAGS", "-allow-unsupported-compiler")
            .output(),
        "found"
    );
}
