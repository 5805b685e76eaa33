//! `audit` on wheels: their tags, and their files where pip puts them.
#![cfg(all(unix, target_arch = "x86_64"))]

use crate::audit::audit;
use crate::bundle::compile;
use crate::support::{Project, finish};

const MODULE: &str = "NAME=PyInit_m lib w/demo/m.so";
const TOOL: &str =
    "lib w/demo.libs/libouter.so 0; app w/demo-1.data/scripts/tool w/demo.libs/libouter.so";

/// Runs a script that fills the folder `w`, and packs that as a wheel with these tags.
fn wheel(script: &str, tags: &str) -> (Project, String) {
    let project = Project::empty();
    let name = format!("demo-1-{tags}.whl");
    let pack = format!(
        r#"mkdir w/demo-1.dist-info; cd w/demo-1.dist-info; touch RECORD
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n' > WHEEL
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > METADATA
cd ..; git init -q; git add -f .; git archive --format=zip -o ../{name} $(git write-tree); rm -rf .git"#
    );

    compile(&project, &format!("{script}\n{pack}"));
    (project, name)
}

/// A module that needs this version of a stand-in for this library.
fn needing(library: &str, version: &str) -> String {
    format!(
        "echo '{version} {{ global: inner; }};' > v; NAME=inner lib {library} 0 -Wl,--version-script,v; \
         {MODULE} 'inner()' {library}"
    )
}

#[test]
fn a_wheel_must_keep_what_its_tags_promise() {
    let new_libc = needing("libm.so.6", "GLIBC_2.29");
    let new_cpp = needing("libstdc++.so.6", "GLIBCXX_3.4.26");
    let plain = format!("{MODULE} 0");
    let for_312 = "NAME=PyInit_m lib w/demo/m.cpython-312-x86_64-linux-gnu.so 0".to_owned();

    for (script, tags, fault) in [
        (&new_libc, "py3-none-manylinux_2_31_x86_64", None),
        (
            &new_libc,
            "py3-none-manylinux_2_31_x86_64.manylinux2014_x86_64",
            Some("needs GLIBC_2.29, which breaks the wheel's tag manylinux2014_x86_64"),
        ),
        (
            &new_cpp,
            "py3-none-manylinux_2_28_x86_64",
            Some("needs GLIBCXX_3.4.26"),
        ),
        (&new_cpp, "py3-none-linux_x86_64", None),
        (
            &new_cpp,
            "py3-none-musllinux_1_2_x86_64",
            Some("will not find libstdc++.so.6"),
        ),
        (
            &needing("libcrypt.so.1", "X"),
            "py3-none-manylinux_2_28_x86_64",
            Some("will not find libcrypt.so.1"),
        ),
        (
            &needing("libSM.so.6", "X"),
            "py3-none-manylinux_2_28_x86_64",
            None,
        ),
        (
            &plain,
            "py3-none-linux_aarch64",
            Some("is for another system or processor"),
        ),
        (
            &plain,
            "py3-none-win_amd64",
            Some("is for another system or processor"),
        ),
        (&plain, "py3-none-any", Some("is for only one system")),
        (&for_312, "cp312-cp312-linux_x86_64", None),
        (
            &for_312,
            "cp313-cp313-linux_x86_64",
            Some("only by CPython 312"),
        ),
        (
            &for_312,
            "cp312-abi3-linux_x86_64",
            Some("only by CPython 312"),
        ),
        (
            &format!("{MODULE} 'inner()' -Dinner=PyErr_Occurred"),
            "py3-none-linux_x86_64",
            None,
        ),
        (
            &format!("{MODULE} 'inner()'"),
            "py3-none-linux_x86_64",
            Some("needs the symbol inner"),
        ),
        (
            &format!("{plain} -Wl,-z,execstack"),
            "py3-none-linux_x86_64",
            Some("executable stack"),
        ),
        (
            &format!("{plain}; ln -s m.so w/demo/n.so"),
            "py3-none-linux_x86_64",
            Some("n.so is a link"),
        ),
    ] {
        let (project, name) = wheel(script, tags);
        let outcome = audit(&project, &format!("from = '{name}'"));
        match fault {
            Some(fault) => outcome.exits(1).says(fault),
            None => outcome.passes(),
        };
    }
}

#[test]
fn a_module_has_the_symbols_of_a_library_only_if_it_links_to_it_or_python_shares_them() {
    let unlinked = format!("NAME=inner lib w/demo/libcore.so 0; {MODULE} 'inner()'");
    let opener = "NAME=PyInit_n lib w/demo/n.so '!dlopen(0, 0)' -include dlfcn.h";

    for (more, code) in [
        ("", 1),
        ("echo 'CDLL(core)' > w/demo/__init__.py", 1),
        ("echo 'CDLL(core, RTLD_GLOBAL)' > w/demo/__init__.py", 0),
        (opener, 0),
    ] {
        let (project, name) = wheel(&format!("{unlinked}\n{more}"), "py3-none-linux_x86_64");
        let outcome = audit(&project, &format!("from = '{name}'"));
        assert_eq!(outcome.code, Some(code), "{more}");
    }
}

#[test]
fn a_modules_name_must_fit_its_processor() {
    for (ending, code) in [
        ("cpython-312-x86_64-linux-gnu.so", 0),
        ("cpython-312-aarch64-linux-gnu.so", 1),
    ] {
        let script = format!("NAME=PyInit_m lib w/demo/m.{ending} 0");
        let (project, name) = wheel(&script, "cp312-cp312-linux_x86_64");
        audit(&project, &format!("from = '{name}'")).exits(code);
    }
}

#[test]
fn a_name_that_only_starts_like_a_version_of_cpython_is_none() {
    let script = "NAME=PyInit_m lib w/demo/m.cpu.so 0";
    let (project, name) = wheel(script, "cp312-cp312-linux_x86_64");
    audit(&project, &format!("from = '{name}'")).passes();
}

#[test]
fn an_old_tag_does_not_promise_all_of_zlib() {
    let script = format!(
        "echo 'ZLIB_1.2.9 {{ global: *; }};' > v; NAME=uncompress2 lib libz.so.1 0 -Wl,--version-script,v; \
         {MODULE} 'inner()' -Dinner=uncompress2 libz.so.1"
    );

    for (glibc, code) in [(28, 1), (34, 0)] {
        let (project, name) = wheel(&script, &format!("py3-none-manylinux_2_{glibc}_x86_64"));
        audit(&project, &format!("from = '{name}'")).exits(code);
    }
}

#[test]
fn pythons_symbols_are_known_by_their_prefixes() {
    for (symbol, code) in [("PY_TIMEOUT_MAX", 0), ("PyFPE_jbuf", 1)] {
        let script = format!("{MODULE} 'inner()' -Dinner={symbol}");
        let (project, name) = wheel(&script, "cp313-cp313-linux_x86_64");
        audit(&project, &format!("from = '{name}'")).exits(code);
    }
}

#[test]
fn musl_opens_a_module_with_an_executable_stack() {
    let script = format!(
        "NAME=inner lib libc.musl-x86_64.so.1 0 -nostdlib; \
         {MODULE} 'inner()' -nostdlib libc.musl-x86_64.so.1 -Wl,-z,execstack"
    );
    let (project, name) = wheel(&script, "py3-none-musllinux_1_2_x86_64");
    audit(&project, &format!("from = '{name}'")).passes();
}

#[test]
#[ignore = "needs uv and Python"]
fn a_wheels_program_passes_exactly_when_it_starts_once_installed() {
    let in_prefix = "mkdir -p w/demo-1.data/data; mv w/demo.libs w/demo-1.data/data/lib";

    for (script, starts) in [
        (
            format!("{TOOL} -Wl,-rpath,'$ORIGIN/../../demo.libs'"),
            false,
        ),
        (
            format!("{TOOL} -Wl,-rpath,'$ORIGIN/../data/lib'; {in_prefix}"),
            false,
        ),
        (
            format!("{TOOL} -Wl,-rpath,'$ORIGIN/../lib'; {in_prefix}"),
            true,
        ),
        (
            format!(
                "{TOOL} -Wl,-rpath,'$ORIGIN/../../..'; {in_prefix}; mv w/demo-1.data/scripts w/demo"
            ),
            true,
        ),
    ] {
        let (project, name) = wheel(&script, "py3-none-linux_x86_64");
        let outcome = audit(&project, &format!("from = '{name}'"));
        assert_eq!(outcome.code == Some(0), starts, "{script}");

        let install =
            "uv venv -q --no-cache env; uv pip install -q --no-cache --offline -p env ./$0";
        finish(project.tool("sh").args(["-ec", install, &name])).passes();
        let started = finish(
            project
                .tool("sh")
                .args(["-c", "exec $(find env -name tool)"]),
        );
        assert_eq!(started.code == Some(0), starts, "{script}");
    }
}
