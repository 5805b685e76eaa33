//! The `bundle` action, on libraries that the C compiler builds here.
#![cfg(unix)]

use crate::support::{Project, finish, gate_of};

pub fn sources(project: &Project) {
    project
        .write("inner.c", "int inner(void) { return 42; }")
        .write(
            "outer.c",
            "int inner(void); int outer(void) { return inner(); }",
        );
    project
        .write(
            "main.c",
            "int outer(void); int main(void) { return outer(); }",
        )
        .write("lib/keep", "");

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
    gates_host::files::list(&project.path("stage"))
        .unwrap()
        .iter()
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

#[test]
fn the_closure_is_copied_under_the_names_that_are_asked_for_and_runs() {
    let project = built(
        ", search = 'lib', also = 'libplug*'",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
    );

    project.run("gate").passes().never_says("warning");
    std::fs::remove_dir_all(project.path("lib")).unwrap();
    assert_eq!(
        staged(&project),
        ["libinner.so.1", "libouter.so", "libplugin.so", "main"]
    );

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
        .says("cannot find libinner.so.1 (needed by libouter.so; only LD_LIBRARY_PATH has it")
        .says("once unpacked, main will not find libouter.so");

    project
        .config(&gate_of(
            "{ bundle = { dir = 'stage', exclude = 'libinner.*' } }",
        ))
        .run("gate")
        .passes();
    assert_eq!(staged(&project), ["libouter.so", "main"]);

    let whole = std::fs::read(project.path("stage/main")).unwrap();
    project
        .write("stage/main", &whole[..100])
        .run("gate")
        .exits(1)
        .says("it is damaged");
}

#[test]
fn the_toolkits_libraries_are_found_and_the_drivers_is_left_out() {
    let project = Project::with_steps("{ bundle = { dir = 'stage' } }");
    sources(&project);
    let script = "mkdir -p kit/lib64; for name in libcuda.so.1 libcudart.so.12; do cc -shared -fPIC inner.c -Wl,-soname,$name -o kit/lib64/$name; done
cc -shared -fPIC outer.c -Wl,--no-as-needed kit/lib64/* -o stage/libouter.so";
    project.sh(script).passes();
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

/// Runs a script that has `lib PATH RESULT FLAGS...` and `app PATH FLAGS...`. An app exits with its
/// library's result.
pub fn compile(project: &Project, script: &str) {
    let functions = r#"
lib() { out=$1 body=$2; shift 2; mkdir -p "$(dirname "$out")"
  echo "int inner(void); int ${NAME:-outer}(void) { return $body; }" | cc -shared -fPIC -xc - -xnone -o "$out" -Wl,-soname,"${out##*/}" "$@"; }
app() { out=$1; shift; mkdir -p "$(dirname "$out")"
  echo 'int outer(void); int main(void) { return outer(); }' | cc -xc - -xnone -o "$out" -Wl,--allow-shlib-undefined,--enable-new-dtags "$@"; }
"#;
    project.sh(&format!("{functions}{script}")).passes();
}

fn bundling(keys: &str, script: &str) -> Project {
    let project = Project::with_steps(&format!("{{ bundle = {{ dir = 'stage'{keys} }} }}"));
    compile(&project, script);
    project
}

/// The exit code of stage/`program`, once that folder is all that is left.
fn exit_code_elsewhere(project: &Project, program: &str) -> Option<i32> {
    let elsewhere = Project::empty();
    finish(
        project
            .tool("cp")
            .args(["-a", "stage"])
            .arg(&elsewhere.root),
    )
    .passes();

    let hidden = project.outside.join("hidden");
    std::fs::rename(&project.root, &hidden).unwrap();
    let code = finish(&mut elsewhere.tool(elsewhere.path("stage").join(program))).code;
    std::fs::rename(&hidden, &project.root).unwrap();
    code
}

const TREE: &str = r#"NAME=inner lib ext/libinner.so.1 7
lib stage/lib/libouter.so 'inner()' ext/libinner.so.1 -Wl,-rpath,'$ORIGIN'
app stage/bin/app stage/lib/libouter.so -Wl,-rpath,'$ORIGIN/../lib'"#;

#[test]
fn a_library_goes_where_the_run_path_points_or_into_the_named_folder() {
    let project = bundling(", search = 'ext'", TREE);
    project.run("gate").passes().never_says("warning");
    assert_eq!(exit_code_elsewhere(&project, "bin/app"), Some(7));

    for into in ["stage/other", "other"] {
        let project = bundling(&format!(", search = 'ext', into = '{into}'"), TREE);
        project
            .run("gate")
            .passes()
            .says("lib/libouter.so will not find libinner.so.1");
        assert!(
            project.has("stage/other/libinner.so.1") && !project.has("stage/lib/libinner.so.1")
        );
    }

    bundling(", into = '../elsewhere'", TREE)
        .run("gate")
        .exits(1)
        .says("which is not inside stage");
}

#[test]
fn a_copy_is_refreshed_and_the_projects_own_library_is_kept() {
    let project = bundling(", search = 'ext'", TREE);
    project.run("run g").passes();
    compile(&project, "NAME=inner lib ext/libinner.so.1 8");
    project.run("run g").passes().never_says("warning");
    assert_eq!(exit_code_elsewhere(&project, "bin/app"), Some(8));

    compile(&project, "NAME=inner lib stage/lib/libinner.so.1 9");
    project
        .run("run g")
        .passes()
        .says("stage/lib/libinner.so.1 differs from ext/libinner.so.1");
    assert_eq!(exit_code_elsewhere(&project, "bin/app"), Some(9));

    compile(
        &project,
        "strip -o stage/lib/libinner.so.1 ext/libinner.so.1",
    );

    project.run("run g").passes().never_says("warning");
}

#[test]
fn of_several_namesakes_the_one_that_is_loaded_is_copied() {
    let script = r#"lib own/libouter.so 1; lib named/libouter.so 2; lib kit/lib64/libouter.so 3; lib module/libouter.so 4
app stage/app own/libouter.so -Wl,-rpath,'$ORIGIN:'"$PWD/own""#;
    for (keys, variable, folder, code, warning) in [
        ("", "CUDA_HOME", "kit", 1, None),
        (
            ", search = 'named'",
            "UNUSED",
            "",
            1,
            Some("gets own/libouter.so and not named/libouter.so"),
        ),
        ("", "LD_LIBRARY_PATH", "module", 1, None),
    ] {
        let project = bundling(keys, script);
        let folder = project.path(folder);
        let mut command = project.command("gate");
        let outcome = finish(command.env(variable, folder)).passes();

        match warning {
            Some(warning) => outcome.says(warning),
            None => outcome.never_says("warning"),
        };
        assert_eq!(
            exit_code_elsewhere(&project, "app"),
            Some(code),
            "{variable}"
        );
    }
}

#[test]
fn a_link_that_leads_outside_becomes_a_copy_and_nothing_is_written_through_one() {
    let script = r#"lib ext/libouter.so 5; app stage/app ext/libouter.so -Wl,-rpath,'$ORIGIN'
ln -s ../ext/libouter.so stage/libouter.so; ln -s "$PWD/stage/app" stage/alias"#;
    let project = bundling("", script);
    project.run("run g").passes().never_says("warning");
    assert_eq!(exit_code_elsewhere(&project, "alias"), Some(5));

    compile(&project, "lib ext/libouter.so 6");
    project.run("run g").passes();
    assert_eq!(exit_code_elsewhere(&project, "app"), Some(6));

    let script = "lib ext/libouter.so 5; app stage/app ext/libouter.so -Wl,-rpath,'$ORIGIN/lib'; \
                  mkdir mine; ln -s ../mine stage/lib";
    let project = bundling(", search = 'ext'", script);
    project
        .run("run g")
        .exits(1)
        .says("stage/lib is a link that leads out of the package");
    assert!(!project.has("mine/libouter.so"));
}

#[test]
fn files_that_are_never_loaded_and_the_graphics_loaders_are_left_alone() {
    let script = r#"for name in libvulkan.so.1 libGLX.so.0 libdrm_amdgpu.so.1; do lib sys/$name 0; done
app stage/app -g -Wl,--no-as-needed sys/* -Wl,-rpath,"$PWD/sys"; objcopy --only-keep-debug stage/app stage/app.debug
echo 'int x;' | cc -xc -c - -o stage/x.o; printf 'MZ%100s' '' > stage/NOTE"#;
    let project = bundling("", script);

    project.run("gate").passes().never_says("warning");
    assert_eq!(staged(&project), ["NOTE", "app", "app.debug", "x.o"]);
}

#[test]
fn a_system_library_that_is_too_old_here_is_named() {
    let script = r#"echo 'GCC_99.0 { global: outer; };' > versions; lib new/libgcc_s.so.1 3 -Wl,--version-script,versions
app stage/app new/libgcc_s.so.1 -Wl,-rpath,'$ORIGIN'"#;
    let project = bundling(", search = 'new'", script);
    project
        .run("gate")
        .passes()
        .says("app needs a newer libgcc_s.so.1 than this machine's, one with GCC_99.0");

    project.config(&gate_of(
        "{ bundle = { dir = 'stage', search = 'new', also = 'libgcc_s.so.1' } }",
    ));
    project.run("gate").passes().never_says("warning");
    assert_eq!(exit_code_elsewhere(&project, "app"), Some(3));
}

#[test]
fn the_package_is_what_a_fresh_clone_would_make() {
    let script = r#"lib ext/libutil.so 4; lib ext/libplug_b.so 0; lib stage/libplug_a.so 0; mkfifo ext/libplug_c.so
app stage/app ext/libutil.so -Wl,-rpath,'$ORIGIN'"#;
    let project = bundling(", search = 'ext', also = 'libplug_*'", script);
    project.run("run g").passes().never_says("warning");
    assert_eq!(
        staged(&project),
        ["app", "libplug_a.so", "libplug_b.so", "libutil.so"]
    );

    compile(
        &project,
        "lib ext/libnew.so 5; app stage/app ext/libnew.so -Wl,-rpath,'$ORIGIN'",
    );
    let steps = "{ bundle = { dir = 'stage', search = 'ext', also = 'libplug_b.so' } }, \
                 { bundle = { dir = 'stage', search = 'ext' } }";

    project
        .config(&gate_of(steps))
        .run("run g")
        .passes()
        .says("libutil.so is no longer needed");
    assert_eq!(
        staged(&project),
        ["app", "libnew.so", "libplug_a.so", "libplug_b.so"]
    );
}

#[test]
fn two_programs_that_load_different_libraries_of_one_name_are_refused() {
    let script = r#"for n in 1 2; do lib d$n/libouter.so $n; app stage/app$n d$n/libouter.so -Wl,-rpath,'$ORIGIN:'"$PWD/d$n"; done"#;
    bundling("", script)
        .run("gate")
        .exits(1)
        .says("stage/app2 loads d2/libouter.so, but another binary loads d1/libouter.so");

    let project = bundling(", also = 'd2/libouter.so'", script);
    project.run("gate").passes().never_says("warning");
    assert_eq!(exit_code_elsewhere(&project, "app1"), Some(2));
}

#[test]
fn a_toolkit_that_only_the_shell_names_gives_only_nvidias_libraries() {
    let project = bundling(
        "",
        "lib kit/lib/libouter.so 0; app stage/app kit/lib/libouter.so",
    );
    let kit = project.path("kit");
    project
        .env("CUDA_HOME", kit)
        .run("gate")
        .exits(1)
        .says("cannot find libouter.so");
}

#[test]
fn a_copy_whose_original_is_gone_is_missing() {
    let project = bundling(", search = 'ext'", TREE);
    project.run("run g").passes();

    std::fs::remove_file(project.path("ext/libinner.so.1")).unwrap();
    project
        .run("run g")
        .exits(1)
        .says("cannot find libinner.so.1");
}

#[test]
fn nvrtc_comes_with_the_builtins_that_it_opens_by_name() {
    let script = r#"lib kit/libnvrtc-builtins.so.12.4 0; lib kit/libnvrtc-builtins.so.11.8 0
lib kit/libnvrtc.so.12 'dlopen("libnvrtc-builtins.so.12.4", RTLD_NOW) ? 7 : 1' -include dlfcn.h -Wl,-rpath,'$ORIGIN'
app stage/app kit/libnvrtc.so.12 -Wl,-rpath,'$ORIGIN'"#;
    let project = bundling(", search = 'kit'", script);
    project.run("run g").passes().never_says("warning");
    assert_eq!(
        staged(&project),
        ["app", "libnvrtc-builtins.so.12.4", "libnvrtc.so.12"]
    );
    assert_eq!(exit_code_elsewhere(&project, "app"), Some(7));

    let project = bundling(
        ", search = 'kit', exclude = 'libnvrtc-builtins.so.12.4'",
        script,
    );
    project.run("run g").passes();
    project
        .config(&gate_of("{ audit = { from = 'stage' } }"))
        .run("run g")
        .exits(1)
        .says("libnvrtc.so.12 opens libnvrtc-builtins.so.12.");

    bundling(", search = 'kit'", &format!("{script}; rm kit/*12.4"))
        .run("gate")
        .exits(1)
        .says("cannot find libnvrtc-builtins.so.12.");
}

#[test]
fn a_static_or_header_only_library_is_a_package() {
    let run_with = |file: &str| {
        Project::with_steps("{ bundle = { dir = 'p' } }, { audit = { from = 'p' } }")
            .write(file, "")
            .run("gate")
    };

    for file in ["p/lib/libk.a", "p/k.hpp", "p/include/Eigen/Core"] {
        run_with(file).passes();
    }
    run_with("p/README").exits(1).says("holds no program");
}
