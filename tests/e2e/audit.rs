//! The `audit` action, which says whether a package would start. Where a test can, it asks the real
//! loader too.

use crate::config::refused;
#[cfg(unix)]
use crate::support::finish;
use crate::support::{Outcome, Project, gate_of, helper};

pub fn audit(project: &Project, keys: &str) -> Outcome {
    project
        .config(&gate_of(&format!("{{ audit = {{ {keys} }} }}")))
        .run("gate")
}

#[test]
fn a_folder_and_each_kind_of_archive_give_the_same_needs_in_every_report() {
    let steps = "{ archive = { from = 'stage', to = 'p.{{ item }}' }, for-each = ['tar.gz', 'tar.zst', 'zip'] },
        'cp p.zip p.whl', { audit = { from = ['stage', 'p.tar.gz', 'p.tar.zst', 'p.zip', 'p.whl'] } }";
    let project = Project::with_steps(steps);
    project.write("stage/README", "text");
    std::fs::copy(helper(), project.path("stage/app.exe")).unwrap();

    let audits = project.run("gate --format json").passes().events("audit");
    assert_eq!(audits.len(), 5);

    let system_library = if cfg!(windows) {
        "ntdll.dll"
    } else {
        "libc.so.6"
    };

    for audit in &audits {
        assert!(
            audit["libraries"]
                .as_array()
                .unwrap()
                .contains(&system_library.into()),
            "{audit}"
        );
        assert_eq!(audit["glibc"].is_string(), cfg!(unix));
    }

    let page = project.outside.join("summary.md");
    let project = project.env("GITHUB_STEP_SUMMARY", &page);
    project.config(&gate_of("{ audit = { from = 'stage', max-size = '1K' } }"));
    project
        .run("gate --format github")
        .exits(1)
        .says("over `max-size`")
        .says("  largest files  app.exe, ");

    let page = std::fs::read_to_string(page).unwrap();
    assert!(
        page.contains("| Audit | stage |\n|---|---|\n| size | ")
            && page.contains("|  | README, 4 B |"),
        "{page}"
    );
}

#[test]
fn what_is_no_package_or_is_damaged_is_refused_by_name() {
    let project = Project::empty();
    let program = std::fs::read(helper()).unwrap();
    project
        .write("empty/README", "")
        .write("text", "a")
        .write("cut/bin/app.exe", &program[..program.len() / 20]);

    audit(&project, "from = 'empty'")
        .exits(1)
        .says("it holds no program and no library");
    audit(&project, "from = 'text'")
        .exits(1)
        .says("cannot audit text: it is no folder, archive, wheel or binary");

    audit(&project, "from = 'cut'")
        .exits(1)
        .says("cannot read bin/app.exe: it is damaged");
    project
        .config(&gate_of(
            "{ archive = { from = 'empty', to = 'p.tar.gz' } }",
        ))
        .run("gate")
        .passes();

    let archive = std::fs::read(project.path("p.tar.gz")).unwrap();
    audit(
        project.write("p.tar.gz", &archive[..archive.len() - 4]),
        "from = 'p.tar.gz'",
    )
    .exits(1)
    .says("cannot audit p.tar.gz");

    for (keys, message) in [
        ("archs = ['sm_80']", "GPU architectures"),
        ("glibc = 'new'", "a version"),
        ("max-size = 5", "a size"),
    ] {
        refused(
            &gate_of(&format!("{{ audit = {{ from = 'a', {keys} }} }}")),
            message,
        );
    }
}

/// A script that builds libouter.so with its symbol in this version.
#[cfg(unix)]
fn versioned(version: &str) -> String {
    format!(
        "echo '{version} {{ global: outer; }};' > v; \
         lib stage/lib/libouter.so 0 -Wl,--version-script,v"
    )
}

#[cfg(unix)]
#[test]
fn a_package_passes_exactly_when_the_real_loader_starts_it() {
    let inner = "NAME=inner lib stage/lib/libinner.so 0; \
                 lib stage/lib/libouter.so 'inner()' stage/lib/libinner.so";
    let app = "app stage/bin/app stage/lib/libouter.so";
    let whole = format!("{inner}; {app} -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'");

    for (script, fault) in [
        (whole.clone(), None),
        (
            format!(
                "{inner}; {app} -Wl,--no-as-needed stage/lib/libinner.so \
                 -Wl,-rpath,'$ORIGIN/../lib'"
            ),
            None,
        ),
        (
            format!("{whole}; mv stage/lib stage/real; ln -s real stage/lib"),
            None,
        ),
        (
            format!("{inner}; {app} -Wl,-rpath,'$ORIGIN/../lib'"),
            Some("lib/libouter.so will not find libinner.so: its run path"),
        ),
        (
            format!("{inner}; {app} -Wl,--disable-new-dtags,-rpath,\"$PWD/stage/lib\""),
            Some("has the absolute run path"),
        ),
        (
            format!("lib stage/lib/libouter.so 0 -Wl,-soname,'$ORIGIN/../lib/libouter.so'; {app}"),
            None,
        ),
        (
            format!("lib stage/lib/libouter.so 0; {app} -Wl,-rpath,'$ORIGIN/../none/../lib'"),
            Some("its run path"),
        ),
        (
            "lib libutil.so 0; app stage/bin/app libutil.so".to_owned(),
            Some("will not find libutil.so"),
        ),
        (
            format!("{whole}; rm stage/lib/libinner.so"),
            Some("libinner.so: it is not in the package"),
        ),
        (
            format!("{whole}; mv stage/lib/libinner.so .; ln -s ../../libinner.so stage/lib"),
            Some("it leads nowhere"),
        ),
        (
            format!("{whole}; : > stage/lib/libinner.so"),
            Some("libinner.so: it is damaged: it is empty"),
        ),
        (
            format!("{whole}; echo text > stage/lib/libinner.so"),
            Some("is no library for this processor"),
        ),
        (
            format!("{whole}; chmod -x stage/bin/app"),
            Some("it is not executable"),
        ),
        (
            format!("{whole} -Wl,--dynamic-linker,/opt/none/ld.so"),
            Some("it names the loader /opt/none/ld.so"),
        ),
        (
            format!(
                "{}; {app} -Wl,-rpath,'$ORIGIN/../lib'; {}",
                versioned("V2"),
                versioned("V1")
            ),
            Some("needs V2, and"),
        ),
        (
            format!("{whole}; NAME=other lib stage/lib/libinner.so 0"),
            Some("lib/libouter.so needs the symbol inner, which none of its libraries has"),
        ),
        (
            format!("{whole}; NAME=inner lib stage/lib/libinner.so 0 -Wl,--hash-style=sysv"),
            None,
        ),
        (
            format!(
                "{}; {app} -Wl,-rpath,'$ORIGIN/../lib'; NAME=other; {}",
                versioned("V1"),
                versioned("V1")
            ),
            Some("lib/libouter.so lacks"),
        ),
        // The library gets `getpid` from the program's libc.
        (
            format!(
                "{whole}; NAME=inner lib stage/lib/libinner.so '!getpid()' -include unistd.h -nostdlib"
            ),
            None,
        ),
        (
            format!(
                "{whole}; echo 'int value;' | cc -shared -xc - -o stage/lib/libvalue.so; \
                 echo 'extern int value; int main(void) {{ return value; }}' | \
                 cc -xc - -o stage/bin/app -Lstage/lib -lvalue -Wl,-rpath,'$ORIGIN/../lib'; \
                 lib stage/lib/libvalue.so 0"
            ),
            Some("bin/app needs the symbol value"),
        ),
        (
            format!("{whole}; NAME=inner lib stage/lib/libinner.so 0 -Wl,-z,execstack"),
            None,
        ),
    ] {
        let project = Project::empty();
        let elsewhere = Project::empty();
        crate::bundle::compile(&project, &format!("{script}; tar -cf p.tar stage"));

        for package in ["stage", "p.tar"] {
            let outcome = audit(&project, &format!("from = '{package}'"));
            match fault {
                Some(fault) => outcome.exits(1).says(fault),
                None => outcome.passes().never_says("warning"),
            };
        }

        finish(elsewhere.tool("tar").arg("-xf").arg(project.path("p.tar"))).passes();
        drop(project);
        let started = finish(elsewhere.tool("sh").args(["-c", "stage/bin/app"]));
        assert_eq!(started.code == Some(0), fault.is_none(), "{script}");
    }
}

#[cfg(unix)]
#[test]
fn glibc_and_the_libraries_that_users_bring_are_limits() {
    let project = Project::empty();
    let script =
        "echo 'GLIBCXX_3.4.9 {}; GLIBCXX_3.4.21 { global: outer; };' > v; lib libstdc++.so.6 0 -Wl,--version-script,v
NAME=inner lib libtorch.so 0; app stage/app -Wl,--no-as-needed libstdc++.so.6 libtorch.so";
    crate::bundle::compile(&project, script);

    audit(&project, "from = 'stage'")
        .exits(1)
        .says("`bundle` it, or name it in `allow-missing`");

    let outcome = audit(
        &project,
        "from = 'stage', allow-missing = 'libtorch*', glibc = '2.100'",
    )
    .passes();

    outcome
        .says("libstdc++      GLIBCXX_3.4.21\n")
        .says("libstdc++.so.6, libtorch.so\n");
    audit(
        &project,
        "from = 'stage', allow-missing = 'libtorch*', glibc = '2.1'",
    )
    .exits(1)
    .says("app needs glibc 2.");
}

#[cfg(unix)]
#[test]
#[ignore = "needs mingw"]
fn a_dll_must_be_beside_its_program_in_any_case() {
    let project = Project::empty();
    crate::bundle::sources(&project);
    let script = "mkdir stage/bin; $0 -shared inner.c -o lib/Inner.dll; $0 -shared outer.c lib/Inner.dll -o stage/bin/outer.dll
$0 -g main.c stage/bin/outer.dll -o stage/bin/main.exe; ${0%gcc}objcopy --only-keep-debug stage/bin/main.exe stage/main.debug
mv lib/Inner.dll stage/INNER.DLL";
    finish(
        project
            .tool("sh")
            .args(["-ec", script, "x86_64-w64-mingw32-gcc"]),
    )
    .passes();

    audit(&project, "from = 'stage'")
        .exits(1)
        .says("bin/outer.dll will not find Inner.dll: INNER.DLL is not beside");

    let steps = "{ bundle = { dir = 'stage' } }, { audit = { from = 'stage' } }";
    project
        .config(&gate_of(steps))
        .run("gate")
        .passes()
        .never_says("warning");
    assert!(!project.path("stage/bin/Inner.dll").is_symlink());

    let script = "cp -r stage/bin old; $0 -shared -Dinner=other inner.c -o old/Inner.dll";
    finish(
        project
            .tool("sh")
            .args(["-ec", script, "x86_64-w64-mingw32-gcc"]),
    )
    .passes();
    project
        .config(&gate_of("{ audit = { from = 'old' } }"))
        .run("run g")
        .exits(1)
        .says("outer.dll needs the symbol inner, which Inner.dll lacks");

    finish(
        project
            .tool("ln")
            .args(["-sf", "../INNER.DLL", "stage/bin/Inner.dll"]),
    )
    .passes();

    // `gate` would clean the link away.
    project
        .config(&gate_of("{ audit = { from = 'stage' } }"))
        .run("run g")
        .exits(1)
        .says("it is a link, which Windows will not unpack");

    crate::fuzz::audit_survives_damage_to(
        &std::fs::read(project.path("stage/bin/outer.dll")).unwrap(),
        0..1024,
    );
}

#[cfg(unix)]
#[test]
fn each_fault_of_a_library_or_a_link_has_a_key_that_allows_it() {
    for (script, fault, key) in [
        (
            "lib stage/libx.so 'inner()'",
            "needs the symbol inner",
            "allow-undefined = 'inn*'",
        ),
        (
            "lib stage/a/libx.so 0 -Wl,-z,execstack",
            "asks for an executable stack",
            "allow-executable-stack = 'libx.so'",
        ),
        (
            "lib stage/libx.so 0; ln -s ../data stage/data",
            "the link data leads to ../data",
            "allow-dangling = 'data'",
        ),
    ] {
        let project = Project::empty();
        crate::bundle::compile(&project, script);

        audit(&project, "from = 'stage'").exits(1).says(fault);
        audit(&project, &format!("from = 'stage', {key}"))
            .passes()
            .never_says("warning");
    }
}

#[cfg(unix)]
#[test]
fn a_plugin_may_take_symbols_from_its_host() {
    let plugin = "echo 'int outer(void); int run(void) { return outer(); }' | cc -shared -fPIC -xc - -o stage/plugin.so";
    let host = "echo 'int outer(void) { return 0; } int main(void) {}' | cc -xc - -o stage/app";

    for (script, code) in [
        (String::new(), 0),
        (format!("{host} -rdynamic"), 0),
        (host.to_owned(), 1),
    ] {
        let project = Project::empty();
        crate::bundle::compile(&project, &format!("mkdir stage; {plugin}\n{script}"));
        audit(&project, "from = 'stage'").exits(code);
    }
}

#[cfg(unix)]
#[test]
fn a_plugin_may_take_symbols_from_the_libraries_that_its_host_loads() {
    let plugin = "echo 'int INNER(void); int run(void) { return INNER(); }' | cc -shared -fPIC -xc - -o stage/plugin.so";
    let host = "lib libusers.so 0; app stage/app libusers.so";
    let plain_host = "echo 'int main(void) {}' | cc -xc - -o stage/app -Wl,--no-as-needed";

    for (script, code) in [
        (format!("{plugin} -DINNER=outer; {host}"), 0),
        (
            format!("{plugin} -DINNER=outer -Wl,-soname,plugin.so; {host}"),
            1,
        ),
        (
            format!("{plugin} -DINNER=_Znwm; {plain_host} -l:libstdc++.so.6"),
            0,
        ),
        (format!("{plugin} -DINNER=_Znwm; {plain_host}"), 1),
        (
            "lib stage/addon.node 'inner()' -Dinner=uv_default_loop".to_owned(),
            0,
        ),
    ] {
        let project = Project::empty();
        crate::bundle::compile(&project, &format!("mkdir stage; {script}"));

        let outcome = audit(&project, "from = 'stage', allow-missing = 'libusers.so'");
        assert_eq!(outcome.code, Some(code), "{script}");
    }
}

#[cfg(unix)]
#[test]
fn a_plugin_needs_no_run_path_to_a_library_that_its_host_has_loaded() {
    let plugin = "lib stage/libouter.so 0
echo 'int outer(void); int run(void) { return outer(); }' | cc -shared -fPIC -xc - -xnone -o stage/plugin.so stage/libouter.so";
    let opener = r#"echo 'int main(void) { return !dlopen("stage/plugin.so", RTLD_NOW); }' | cc -include dlfcn.h -xc - -xnone -o stage/app -ldl"#;
    let linked = "-Wl,--no-as-needed stage/libouter.so -Wl,-rpath,'$ORIGIN'";

    for (host, code) in [
        (format!("{opener} {linked}; stage/app"), 0),
        (opener.to_owned(), 1),
        (format!("app stage/app {linked}"), 1),
    ] {
        let project = Project::empty();
        crate::bundle::compile(&project, &format!("{plugin}\n{host}"));

        let outcome = audit(&project, "from = 'stage'");
        assert_eq!(outcome.code, Some(code), "{host}");
    }
}

#[cfg(unix)]
#[test]
fn a_library_of_nvidias_that_users_bring_answers_only_for_its_own_symbols() {
    for (library, symbol, code) in [
        ("libcuda.so.1", "cuInit", 0),
        ("libcuda.so.1", "cudaMalloc", 1),
        ("libcuda.so.1", "current_device", 1),
        ("libcudart.so.12", "cudaMalloc", 0),
        ("libcudart.so.12", "__cudaRegisterFatBinary", 0),
        ("libcudart.so.12", "launch_kernel", 1),
        ("libcublas.so.12", "cublasLtMatmul", 0),
        ("libcublas.so.12", "curandGenerate", 1),
    ] {
        let project = Project::empty();
        let script = format!(
            "NAME=other lib {library} 0; lib stage/libx.so 'inner()' -Dinner={symbol} -Wl,--no-as-needed {library}"
        );
        crate::bundle::compile(&project, &script);

        let outcome = audit(&project, "from = 'stage', allow-missing = 'libcu*'");
        assert_eq!(outcome.code, Some(code), "{library} {symbol}");
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_symbol_may_have_moved_to_a_library_of_the_system() {
    let project = Project::empty();
    let script = r#"echo 'GLIBC_2.2.5 { global: *; };' > v
NAME=sched_yield lib stage/libx.so 0 -Wl,--version-script,v
app stage/app -Douter=sched_yield stage/libx.so -Wl,-rpath,'$ORIGIN'
lib stage/libx.so 0 -Wl,--version-script,v
stage/app"#;
    crate::bundle::compile(&project, script);

    audit(&project, "from = 'stage'").passes();
}

#[test]
fn an_entry_with_a_huge_name_is_refused() {
    for (length, message) in [(5000, "more than 4096 bytes"), (4 << 20, "more than 1 MiB")] {
        let mut builder = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        builder
            .append_data(&mut header, "a".repeat(length), std::io::empty())
            .unwrap();

        let project = Project::empty();
        project.write("p.tar", builder.into_inner().unwrap());
        audit(&project, "from = 'p.tar'").exits(1).says(message);
    }
}
