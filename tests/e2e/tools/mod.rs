//! `[tools]`, CUDA, MSVC, `setup` and `doctor`. Copies of the helper stand in for the tools.

mod installing;
mod toolkits;
mod versions;
#[cfg(windows)]
mod windows;

use std::path::Path;

use crate::support::{Project, gate_of};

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
fn lasting_folders_are_handed_to_steps() {
    let project = Project::new(&format!(
        "[cache]\ndirs = {{ PIP_CACHE_DIR = 'pip' }}\n{}",
        gate_of("'echo x >> $PIP_CACHE_DIR/runs; cat {{ env.PIP_CACHE_DIR }}/runs'")
    ));
    assert_eq!([project.output(), project.output()], ["x\n", "x\nx\n"]);
}
