//! The GPU architectures that `audit` finds, beside those that cuobjdump lists.
#![cfg(unix)]

use std::collections::BTreeSet;

use crate::audit::audit;
use crate::support::{Project, finish, gate_of, provided};

/// The architectures in the file, named like `sm_80`, or like `compute_80` for PTX.
fn found_by_audit(project: &Project, path: &str) -> BTreeSet<String> {
    project.config(&gate_of(&format!("{{ audit = {{ from = '{path}' }} }}")));
    let audit = project
        .run("run g --format json")
        .passes()
        .events("audit")
        .remove(0);

    let mut targets = BTreeSet::new();
    for (field, prefix) in [("machine-code", "sm"), ("ptx", "compute")] {
        for name in audit[field].as_array().unwrap() {
            targets.insert(format!("{prefix}_{}", name.as_str().unwrap()));
        }
    }

    targets
}

fn listed_by_cuobjdump(project: &Project, path: &str) -> BTreeSet<String> {
    let said = finish(
        project
            .tool(provided("CUOBJDUMP"))
            .args(["-all", "-lelf", "-lptx", path]),
    )
    .passes()
    .stdout;

    said.lines().filter_map(target_in).collect()
}

/// The architecture in a line of cuobjdump, which ends like `.sm_80.cubin` or `.sm_80.ptx`.
fn target_in(line: &str) -> Option<String> {
    let (_, ending) = line.rsplit_once(".sm_")?;
    match ending.split_once('.')? {
        (name, "ptx") => Some(format!("compute_{name}")),
        (name, _) => Some(format!("sm_{name}")),
    }
}

fn with_kernel() -> Project {
    let project = Project::empty();
    project.write(
        "k.cu",
        "__global__ void k(int* x) { *x = 1; }\nvoid run() { k<<<1, 1>>>(nullptr); }\n",
    );
    project
}

fn nvcc(project: &Project, toolkit: &str, arguments: &str) {
    finish(
        project
            .tool(provided(toolkit))
            .args(["-Xcompiler", "-fPIC"])
            .args(arguments.split(' ')),
    )
    .passes();
}

#[test]
#[ignore = "needs nvcc 12.4 and 13.0, and cuobjdump"]
fn the_output_of_both_toolkits_is_read_as_cuobjdump_reads_it() {
    let two =
        "-gencode arch=compute_80,code=sm_86 -gencode arch=compute_90a,code=[sm_90a,compute_90a]";
    for (toolkit, default, flags, link_flags) in [
        (
            "NVCC_12",
            "sm_52",
            format!("{two} -Xfatbin -compress-all"),
            "",
        ),
        (
            "NVCC_12",
            "sm_52",
            "-arch=sm_80 -dc".to_owned(),
            " -arch=sm_80",
        ),
        (
            "NVCC_13",
            "sm_75",
            format!("{two} -Xfatbin -compress-all"),
            " -Xfatbin -compress-all",
        ),
        (
            "NVCC_13",
            "sm_75",
            "-arch=sm_100f -dc".to_owned(),
            " -arch=sm_100f",
        ),
    ] {
        let project = with_kernel();
        nvcc(&project, toolkit, &format!("{flags} -c k.cu -o k.o"));
        nvcc(
            &project,
            toolkit,
            &format!("-shared k.o -o libk.so{link_flags}"),
        );

        finish(project.tool("ar").args(["rc", "libk.a", "k.o"])).passes();
        for file in ["k.o", "libk.a", "libk.so"] {
            let mut listed = listed_by_cuobjdump(&project, file);

            // The link adds this one, without a kernel.
            assert_eq!(
                listed.remove(default),
                file == "libk.so" && !flags.contains("-dc")
            );

            // cuobjdump leaves the `f` out of a cubin's name.
            if listed.remove("sm_100") {
                listed.insert("sm_100f".to_owned());
            }

            assert_eq!(
                found_by_audit(&project, file),
                listed,
                "{toolkit} {flags} {file}"
            );
        }
    }
}

#[test]
#[ignore = "needs cuobjdump, unzip and NVIDIA's cuRAND wheel"]
fn nvidias_wheel_is_read_as_cuobjdump_reads_it_and_does_not_vouch_for_the_projects_kernels() {
    let project = with_kernel();
    let wheel = provided("CURAND_WHEEL");
    finish(
        project
            .tool("unzip")
            .args(["-qj", &wheel, "*/libcurand.so.10", "-d", "stage"]),
    )
    .passes();

    let listed = listed_by_cuobjdump(&project, "stage/libcurand.so.10");
    assert!(listed.contains("sm_90"));
    assert_eq!(found_by_audit(&project, &wheel), listed);

    nvcc(
        &project,
        "NVCC_12",
        "-arch=sm_80 -shared k.cu -o stage/libk.so",
    );

    audit(&project, "from = 'stage', archs = [80, 90]")
        .exits(1)
        .says("it has no machine code for 90");
}

#[test]
#[ignore = "needs nvcc 12.4"]
fn an_architecture_without_code_fails_and_a_gap_or_debug_code_warns() {
    let project = with_kernel();
    project.write("other.cu", "__global__ void other() {}\n");
    nvcc(
        &project,
        "NVCC_12",
        "-gencode arch=compute_80,code=[sm_80,sm_86] -gencode arch=compute_90,code=compute_90 -c \
         k.cu",
    );

    nvcc(
        &project,
        "NVCC_12",
        "-gencode arch=compute_80,code=sm_80 -G -c other.cu",
    );
    nvcc(&project, "NVCC_12", "-shared k.o other.o -o libk.so");
    let outcome = audit(
        &project,
        "from = 'libk.so', archs = '80-real;86-real;90-virtual'",
    )
    .passes();

    outcome
        .says("some kernels of libk.so have no code that runs on 90\n")
        .says("libk.so has debug device code");

    for (archs, message) in [
        ("52", "no machine code for 52"),
        ("90", "its PTX would do for 90-virtual"),
        ("'80-virtual'", "no PTX for 80"),
        ("'80a-real'", "no machine code for 80a"),
    ] {
        audit(&project, &format!("from = 'libk.so', archs = [{archs}]"))
            .exits(1)
            .says(message);
    }
}

#[test]
#[ignore = "needs nvcc 12.4"]
fn each_library_needs_code_that_every_architecture_can_run() {
    let project = with_kernel();
    project.write("stage/README", "");
    for (name, code) in [
        ("old", "compute_80,code=sm_80"),
        ("new", "compute_86,code=[sm_86,sm_90]"),
    ] {
        let arguments = format!("-gencode arch={code} -shared k.cu -o stage/lib{name}.so");
        nvcc(&project, "NVCC_12", &arguments);
    }

    audit(&project, "from = 'stage', archs = '86-real'")
        .passes()
        .never_says("warning");
    audit(&project, "from = 'stage', archs = '90-real'")
        .exits(1)
        .says("libold.so has no code that runs on 90");
    audit(
        &project,
        "from = 'stage', archs = '90-real', allow-fewer-archs = 'libold*'",
    )
    .passes();
}
