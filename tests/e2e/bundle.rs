//! The `bundle` action, on libraries that the C compiler builds here.
#![cfg(unix)]

use crate::support::{Project, finish, gate_of};

pub fn sources(project: &Project) {
    project
        .write("inner.c", "int inner(void) { return 42; }")
        .write("outer.c", "int inner(void); int outer(void) { return inner(); }");
    project.write("main.c", "int outer(void); int main(void) { return outer(); }").write("lib/keep", "");
    std::fs::create_dir(project.path("stage")).unwrap();
}

/// `main` needs libouter.so, which needs libinner.so.1, a link to libinner.so.1.2.
fn built(keys: &str, run_path: &str) -> Project {
    let project = Project::with_steps(&format!("{{ bundle = {{ dir = 'stage'{keys} }} }}"));
    sources(&project);
    let script = "cc -shared -fPIC inner.c -Wl,-soname,libinner.so.1 -o lib/libinner.so.1.2; ln -s libinner.so.1.2 lib/libinner.so.1; cp lib/libinner.so.1 lib/libplugin.so
cc -shared -fPIC outer.c lib/libinner.so.1 -Wl,-soname,libouter.so -o lib/libouter.so; cc main.c lib/libouter.so -Wl,-rpath-link,lib $0 -o stage/main";
    finish(project.tool("sh").args(["-ec", script, run_path])).passes();
    project
}

fn staged(project: &Project) -> Vec<String> {
    gates::host::files::list(&project.path("stage"))
        .unwrap()
        .iter()
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

#[test]
fn the_closure_is_copied_under_the_names_that_are_asked_for_and_runs() {
    let project = built(", search = 'lib', also = 'libplug*'", "-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    project.run("gate").passes().never_says("warning");
    std::fs::remove_dir_all(project.path("lib")).unwrap();
    assert_eq!(staged(&project), ["libinner.so.1", "libouter.so", "libplugin.so", "main"]);
    finish(&mut project.tool(project.path("stage/main"))).exits(42);
}

#[test]
fn a_missing_library_names_who_needs_it_and_a_bad_run_path_is_a_warning() {
    let project = built("", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib");
    let lib = project.path("lib");
    let project = project.env("LD_LIBRARY_PATH", lib);
    project
        .run("gate")
        .exits(1)
        .says("cannot find libinner.so.1 (needed by libouter.so)")
        .says("once unpacked, main will not find libouter.so");
    project.config(&gate_of("{ bundle = { dir = 'stage', exclude = 'libinner.*' } }")).run("gate").passes();
    assert_eq!(staged(&project), ["libouter.so", "main"]);
    let whole = std::fs::read(project.path("stage/main")).unwrap();
    project.write("stage/main", &whole[..100]).run("gate").exits(1).says("it is damaged");
}

#[test]
fn the_toolkits_libraries_are_found_and_the_drivers_is_left_out() {
    let project = Project::with_steps("{ bundle = { dir = 'stage' } }");
    sources(&project);
    let script = "mkdir -p kit/lib64; for name in libcuda.so.1 libcudart.so.12; do cc -shared -fPIC inner.c -Wl,-soname,$name -o kit/lib64/$name; done
cc -shared -fPIC outer.c -Wl,--no-as-needed kit/lib64/* -o stage/libouter.so";
    finish(project.tool("sh").args(["-ec", script])).passes();
    let kit = project.path("kit");
    let project = project.env("CUDA_PATH", kit);
    project.run("gate").passes();
    assert_eq!(staged(&project), ["libcudart.so.12", "libouter.so"]);
    project
        .config(&gate_of("{ bundle = { dir = 'stage', also = 'none*' } }"))
        .run("gate")
        .exits(1)
        .says("none* (named in `also`)");
}
