//! `[tools]`, CUDA, MSVC, `setup` and `doctor`. Copies of the helper stand in for the tools.

use std::path::Path;

use sha2::Digest;

use crate::support::{Project, gate_of, helper, on_path, server};

#[test]
fn a_tool_is_demanded_only_by_its_gates_and_its_version_is_asked_once() {
    let config = "[tools]\n\
                  maker = '>=3.24'\n\
                  absent = { when = 'ci' }\n\
                  [[gate]]\n\
                  name = 'lint'\n\
                  steps = ['helper mark lint']\n\
                  [[gate]]\n\
                  name = 'build'\n\
                  tools = ['maker']";

    let project = on_path(Project::new(config), &["bin"]);
    project
        .run("gate")
        .exits(3)
        .says("maker >=3.24 is not there")
        .says("fix: install it");

    project.run("gate lint").passes();
    assert_eq!(project.take_marks(), ["lint"]);

    project.fake_tool("bin/maker", "maker version 3.9.1");
    project.run("gate").exits(3).says("there is only 3.9.1 at");
    project.fake_tool("bin/maker", "maker version 3.31.6");
    project.settle().take_marks();
    for _ in 0..2 {
        project.run("gate build --only").passes();
    }
    assert_eq!(project.marks(), ["asked"]);

    crate::config::refused(
        &format!("[tools]\nmaker = 'new'\n{}", gate_of("")),
        "a range of versions",
    );
}

#[test]
fn a_tool_without_a_range_is_started_only_where_its_version_is_used() {
    let project = on_path(
        Project::new(&format!("tools.maker = {{}}\n{}", gate_of("'true'"))),
        &["shims"],
    );
    project.fake_tool("shims/maker", "maker 1.0");

    project.run("plan").passes();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);

    project
        .config(&format!(
            "tools.maker = {{}}\n{}sources = ['a']",
            gate_of("'true'")
        ))
        .write("a", "")
        .settle();

    project.run("gate").passes();
    assert_eq!(project.take_marks(), ["asked"]);

    project.run("plan").passes().says("nothing has changed");
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
fn a_prune_beside_a_run_cannot_remove_the_tool_that_it_has_just_installed() {
    let program = std::fs::read(helper()).unwrap();
    let sha256 = format!("{:x}", sha2::Sha256::digest(&program));
    let url = server::http(move |_| (200, program.clone()));
    let tools = format!(
        "[tools]\n\
         first = {{ url = '{url}', sha256 = '{sha256}' }}\n\
         second = {{ bin = 'made', install = 'helper hold install' }}"
    );

    let project = on_path(Project::new(&format!("{tools}\n{}", gate_of(""))), &["bin"]);
    let setup = project.start("setup");
    let installing_the_second = project.held("install");
    project
        .run("cache prune --all")
        .passes()
        .says("tools (0; 1 in use");

    project.fake_tool("bin/made", "");
    installing_the_second.release();
    setup.finish().passes();
}

fn tar_gz(entries: &[(&str, &[u8], Option<&str>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::none(),
    ));

    for (name, content, link) in entries {
        let mut header = tar::Header::new_gnu();

        // By hand, since the builder refuses the names that this is about.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        if let Some(target) = link {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
        }

        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }

    builder.into_inner().unwrap().finish().unwrap()
}

fn downloading(bytes: Vec<u8>, sha256: Option<&str>) -> Project {
    let sha256 = sha256.map_or_else(
        || format!("{:x}", sha2::Sha256::digest(&bytes)),
        str::to_owned,
    );
    let url = server::http(move |head| {
        if head.starts_with("GET /tool ") {
            (200, bytes.clone())
        } else {
            (404, Vec::new())
        }
    });

    Project::new(&format!(
        "[params]\n\
         name = {{ default = 'tool' }}\n\
         [tools]\n\
         fetched = {{ url = '{url}/{{{{ params.name }}}}', sha256 = '{sha256}' }}\n\
         {}",
        gate_of("'fetched say hello'")
    ))
}

#[test]
fn a_download_is_installed_on_first_use() {
    let program = std::fs::read(helper()).unwrap();
    for bytes in [
        tar_gz(&[(
            &format!("pkg-1.0/bin/fetched{}", std::env::consts::EXE_SUFFIX),
            &program,
            None,
        )]),
        program.clone(),
    ] {
        let project = downloading(bytes, None);
        project
            .run("plan")
            .passes()
            .says("the tool fetched is not there yet");

        project
            .run("gate")
            .passes()
            .says("downloading")
            .says("hello\n");

        project.run("gate").passes().never_says("downloading");
        project.run("gate -p name=missing").exits(3).says("404");
    }
}

#[test]
fn an_archive_without_modes_or_with_a_long_window_is_installed() {
    let program = std::fs::read(helper()).unwrap();
    let name = format!("fetched{}", std::env::consts::EXE_SUFFIX);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let from_windows = zip::write::SimpleFileOptions::default().system(zip::System::Dos);
    zip.start_file(
        &name,
        from_windows.compression_method(zip::CompressionMethod::Stored),
    )
    .unwrap();

    std::io::Write::write_all(&mut zip, &program).unwrap();

    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(28).unwrap();
    std::io::copy(
        &mut flate2::read::GzDecoder::new(&tar_gz(&[(&name, &program, None)])[..]),
        &mut zstd,
    )
    .unwrap();

    for bytes in [zip.finish().unwrap().into_inner(), zstd.finish().unwrap()] {
        downloading(bytes, None)
            .run("gate")
            .passes()
            .says("hello\n");
    }
}

#[test]
fn a_wrong_hash_or_an_entry_that_points_outside_is_refused() {
    for (entries, sha256, message) in [
        (
            &[("fetched", &b""[..], None)][..],
            Some("00"),
            "its SHA-256 is",
        ),
        (
            &[("../../escaped", b"", None)],
            None,
            "points outside its folder",
        ),
        (
            &[("/escaped", b"", None)],
            None,
            "points outside its folder",
        ),
        (
            &[("link", b"", Some("../..")), ("link/escaped", b"", None)],
            None,
            "points outside its folder",
        ),
    ] {
        let project = downloading(tar_gz(entries), sha256);
        project.run("gate").exits(3).says(message);
        let left: Vec<_> = std::fs::read_dir(project.home.join("tools"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_none_or(|ending| ending != "lock"))
            .collect();

        assert!(
            left.is_empty() && !project.home.join("escaped").exists(),
            "{left:?}"
        );
    }
}

#[test]
fn an_install_command_runs_only_under_setup() {
    let config = format!(
        "[tools]\nmaker = {{ install = 'helper copy-self ../bin/maker{{{{ exe }}}}' }}\n{}",
        gate_of("'maker say made'")
    );
    let project = on_path(Project::new(&config), &["bin"]);

    project
        .write("../bin/keep", "")
        .run("gate")
        .exits(3)
        .says("fix: run `xtask setup`");

    project
        .run("doctor")
        .exits(3)
        .says("fix: run `xtask setup`");

    project.run("setup").passes();
    assert_eq!(project.output(), "made\n");
}

#[cfg(windows)]
#[test]
#[ignore = "changes PATH in the registry, so it is for Wine's"]
fn a_tool_that_an_installer_put_on_the_stored_path_is_found() {
    let project = Project::empty();
    let folder = project
        .fake_tool("installed/maker", "1.0")
        .with_file_name("");
    let install = format!(
        r"reg add 'HKCU\Environment' /v Path /f /d '{}'",
        folder.display()
    );
    project.config(&format!(
        "[tools]\nmaker = {{ install = '''{install} ''' }}\n{}",
        gate_of("'maker'")
    ));
    project.run("gate").exits(3);
    project.run("setup").passes();
    assert_eq!(project.output(), "1.0");
}

fn toolkit(project: &Project, root: &str, version: &str) -> std::path::PathBuf {
    let header = "#if _MSC_VER < 1910 || _MSC_VER >= 1940\n#error\n#endif\n";
    project.write(&format!("../{root}/include/crt/host_config.h"), header);
    project.fake_tool(
        &format!("{root}/bin/nvcc"),
        &format!("Cuda compilation tools, release {version}, V{version}.91\n"),
    );
    project.outside.join(root)
}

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
fn a_version_is_read_behind_a_packagers_banner() {
    let project = on_path(
        Project::new(&format!("tools.gcc = '>=13'\n{}", gate_of(""))),
        &["bin"],
    );
    project.fake_tool("bin/gcc", "gcc (crosstool-NG 1.26.0) 13.2.0");
    project.fake_tool("bin/nvidia-smi", "NVIDIA H100 PCIe, 81559 MiB, 550.54.15\n");

    project
        .run("doctor")
        .passes()
        .says("13.2.0 at")
        .says("NVIDIA H100 PCIe, 81559 MiB, driver 550.54.15");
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

/// With Visual Studio 18 and 17, whose compilers say their toolset.
#[cfg(windows)]
fn with_visual_studios(tools: &str, steps: &str) -> Project {
    let project = Project::new(&format!("[tools]\n{tools}\n{}", gate_of(steps)));
    let mut found = String::new();

    // The stand-in for vswhere gives one answer to every question, and who asks for the latest reads its end.
    for (major, toolsets) in [
        (17, &["14.38.33130", "14.39.33519", "14.41.34120"][..]),
        (18, &["14.50.35717"]),
    ] {
        for toolset in toolsets {
            let folder = format!("vs{major}/VC/Tools/MSVC/{toolset}");
            let banner = format!(
                "Microsoft (R) C/C++ Version {}\n",
                toolset.replace("14.", "19.")
            );
            project.fake_tool(&format!("{folder}/bin/HostX64/x64/cl"), &banner);
            project
                .write(&format!("../{folder}/include/keep"), "")
                .write(&format!("../{folder}/lib/x64/keep"), "");
            project.write(
                &format!("../vs{major}/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt"),
                toolset,
            );
        }
        found += &format!(
            "instanceId: {major}\r\ninstallationName: VisualStudio/{major}.0\r\ninstallationVersion: {major}.0.1\r\ninstallationPath: {}\r\n\r\n",
            project.outside.join(format!("vs{major}")).display()
        );
    }

    project.fake_tool("x86/Microsoft Visual Studio/Installer/vswhere", &found);
    let programs = project.outside.join("x86");
    project.env("ProgramFiles(x86)", programs)
}

#[cfg(windows)]
#[test]
#[ignore = "for Wine as .ci/windows sets it up: a real Visual Studio would be found too"]
fn visual_studio_of_any_age_gives_a_toolset_in_range_with_all_its_variables() {
    let names = "INCLUDE LIB LIBPATH VCToolsInstallDir VCToolsVersion VCINSTALLDIR VisualStudioVersion WindowsSDKVersion CMAKE_GENERATOR";
    let project = with_visual_studios("msvc = '<14.40'", &format!("'cl', 'helper env {names}'"));

    // As in a developer prompt of the other one.
    let other = project
        .outside
        .join(r"vs18\VC\Tools\MSVC\14.50.35717\include");
    let output = project
        .env("INCLUDE", format!(r"{};C:\mine", other.display()))
        .output();
    assert_eq!(output.matches(".39.33519").count(), 6, "{output}");

    for part in [
        r"vs17\VC\",
        "VisualStudioVersion=17.0",
        "CMAKE_GENERATOR=Visual Studio 17 2022",
        r"WindowsSDKVersion=10.0.22621.0\",
        r";C:\mine",
    ] {
        assert!(
            output.contains(part) && !output.contains("vs18"),
            "{part} in {output}"
        );
    }

    with_visual_studios("msvc = '*'", "'cl'")
        .run("gate")
        .passes()
        .says("19.50");
    with_visual_studios("msvc = '<14.30'", "")
        .run("gate")
        .exits(3)
        .says("14.50.35717, 14.41.34120, 14.39");
}

#[cfg(windows)]
#[test]
#[ignore = "for Wine as .ci/windows sets it up: a real Visual Studio would be found too"]
fn visual_studio_gives_the_newest_toolset_that_the_toolkit_accepts() {
    let project = with_visual_studios("msvc = '*'\ncuda = '*'", "'cl'");
    let kit = toolkit(&project, "kit", "12.2");
    project
        .env("CUDA_PATH", kit)
        .run("gate")
        .passes()
        .says("19.39");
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

#[test]
fn conda_is_found_where_its_variable_points_and_its_tools_in_every_folder() {
    let config = format!(
        "[tools]\nmade = {{ conda = 'made' }}\n{}",
        gate_of("'made say ran'")
    );
    let places: &[&str] = if cfg!(windows) {
        &[".", "Library/mingw-w64/bin", "Scripts"]
    } else {
        &["bin"]
    };

    for place in places {
        let project = Project::new(&config);
        let conda = format!(
            "#!/bin/sh\nfor word; do prefix=$last; last=$word; done\nhelper mkdir \"$prefix/{place}\" + mkdir \"$prefix/conda-meta\"\n\
             helper copy-self \"$prefix/{place}/made{}\"\n\
             echo '{{\"name\": \"made\", \"files\": [\"{place}/made\"]}}' > \"$prefix/conda-meta/made.json\"\n",
            std::env::consts::EXE_SUFFIX
        );

        project.write_executable("../miniconda/condabin/conda", &conda);
        let top = project.outside.join("miniconda");
        let git = which::which("git").unwrap();

        // Windows finds the shell beside git. On Linux that folder may hold a real conda.
        let for_shell = if cfg!(windows) {
            vec![git.parent().unwrap().to_str().unwrap()]
        } else {
            Vec::new()
        };

        let project = on_path(project, &for_shell)
            .env("CONDA", top)
            .env("MAMBA_EXE", "")
            .env("CONDA_EXE", "");

        project.run("gate").passes().says("ran\n");
    }
}

#[test]
#[ignore = "needs micromamba"]
fn a_failed_install_from_conda_says_why() {
    let project = Project::new(&format!(
        "tools.zstd = {{ version = '>=99', conda = 'zstd>=99' }}\n{}",
        gate_of("")
    ));

    project.run("gate").exits(3).says("does not exist");
}

#[test]
fn doctor_names_missing_submodules_pointers_and_hooks() {
    let project = Project::with_steps("");
    project
        .write(
            "model.bin",
            "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        )
        .commit();

    let mut index = git2::Repository::open(&project.root)
        .unwrap()
        .index()
        .unwrap();
    let mut entry = index.get_path(Path::new("model.bin"), 0).unwrap();
    (entry.path, entry.mode) = (b"vendor/lib".to_vec(), 0o160000);
    index.add(&entry).unwrap();
    index.write().unwrap();

    let outcome = project
        .run("doctor")
        .exits(3)
        .says("vendor/lib is not checked out")
        .says("fix: run `git submodule update");

    outcome
        .says("model.bin is only a pointer")
        .says("pre-push is not installed");
    project
        .config(&format!(
            "[checkout]\nsubmodules = false\nlfs = false\n{}",
            gate_of("")
        ))
        .run("doctor")
        .passes();
}

#[test]
fn a_step_that_was_killed_for_lack_of_memory_says_so() {
    Project::with_command(
        "helper say 'g++: fatal error: Killed signal terminated program cc1plus' + exit 1",
    )
    .run("gate")
    .exits(1)
    .says("for lack of memory; try fewer jobs");
}

#[test]
fn lasting_folders_are_handed_to_steps() {
    let project = Project::new(&format!(
        "[cache]\ndirs = {{ PIP_CACHE_DIR = 'pip' }}\n{}",
        gate_of("'echo x >> $PIP_CACHE_DIR/runs; cat {{ env.PIP_CACHE_DIR }}/runs'")
    ));
    assert_eq!([project.output(), project.output()], ["x\n", "x\nx\n"]);
}

#[cfg(unix)]
#[test]
fn a_step_that_the_kernel_kills_is_taken_for_out_of_memory() {
    Project::with_command("sh -c 'kill -9 $$'")
        .run("gate")
        .exits(1)
        .says("most likely for lack of memory");
}
