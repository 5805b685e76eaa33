//! The gates of a project that autoconf configures. One build serves the tests and the package,
//! since a default one keeps its assertions, and only `make check` builds the tests.

use super::literal::string;
use super::make::Makefile;
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::options::{self, Feature};
use super::package::{self, Packaging};
use super::scan::Scan;
use super::warning::Warning;
use super::{builds, cuda, test_gates};

pub(super) const FILE: &str = "configure.ac";

/// The programs that write `configure`: each after a macro that calls for it, with Debian's packages.
const GENERATORS: [(&str, &str, &str); 5] = [
    ("AC_INIT", "autoreconf", "autoconf automake"),
    ("LT_INIT", "libtoolize", "libtool"),
    ("AC_PROG_LIBTOOL", "libtoolize", "libtool"),
    ("AM_GNU_GETTEXT", "autopoint", "autopoint gettext"),
    ("PKG_", "pkg-config", "pkg-config"),
];
const MAKE: &str = "make -C {{ vars.build }}";

pub(super) fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Autotools, scan);
    config.uses_compiler_cache = true;

    let flags = "-g -fsanitize=address,undefined -fno-sanitize-recover=all";
    let sanitize = [format!("CFLAGS={flags}"), format!("CXXFLAGS={flags}")];
    let sanitize = Vec::from_iter(sanitize.iter().map(String::as_str));
    builds::add_to(
        &mut config,
        [vec![], vec!["CFLAGS=-g", "CXXFLAGS=-g"], sanitize],
        &[],
    );

    let text = scan.read_build_file(FILE).unwrap_or_default();
    if !scan.ending_in(&[".cu"]).is_empty() {
        cuda::Toolkit::for_words(text.split_whitespace()).add_to(&mut config, scan);
    }
    add_build_gate(&mut config, scan, &text);

    // automake gives every Makefile these targets, and has them heed DESTDIR.
    let (test_target, can_stage) = if scan.has("Makefile.am") {
        (Some("check"), true)
    } else {
        let template = Makefile::of(&scan.read_build_file("Makefile.in").unwrap_or_default());
        (template.test_target(), template.uses_variable("DESTDIR"))
    };

    match test_target {
        Some(target) => add_test_gate(&mut config, target),
        None => config.warn(Warning::NoTestTarget),
    }
    if can_stage {
        add_package_gates(&mut config, scan);
    } else {
        config.warn(Warning::InstallMayEscape);
    }
    config
}

fn add_build_gate(config: &mut NewConfig, scan: &Scan, text: &str) {
    let script = scan.build_file_argument("configure");
    let mut gate = NewGate::new("build", "Compile everything");

    if !scan.files.contains(&scan.build_file("configure")) {
        for (_, program, packages) in GENERATORS.iter().filter(|(name, ..)| text.contains(name)) {
            let entry =
                format!(r#"{program}.install.linux = "sudo apt-get install -y {packages}""#);
            if !config.tools.contains(&entry) {
                config.tools.push(entry);
            }
        }

        let source = scan.source_argument();
        gate.add_command(&format!(
            "test -e {script} || autoreconf --install {source}"
        ));
    }

    // The prefix is empty so that libtool writes no run path of its own.
    let mut configure = format!("../../../{script} --prefix= {}", builds::ARGUMENTS);
    for (name, _) in options::declared_by("AC_ARG_ENABLE", text) {
        match Feature::of_option(name) {
            Some(Feature::Tests) => configure += &format!(" --enable-{name}"),
            Some(Feature::Cuda) if config.uses_cuda => configure += &format!(" --enable-{name}"),
            _ => {}
        }
    }

    gate.add_key(builds::SKIP_IF_UNCHANGED);
    gate.add_key(builds::WRAP_COMPILERS);
    gate.add_command(&format!(
        "mkdir -p {{{{ vars.build }}}}; cd {{{{ vars.build }}}}; test -e Makefile || {configure}"
    ));
    gate.add_command(&format!("{MAKE} -j {{{{ jobs }}}}"));
    config.add_check(gate);
}

fn add_test_gate(config: &mut NewConfig, target: &str) {
    // VERBOSE has automake print the logs of the tests that fail.
    let command = format!("{MAKE} {target} VERBOSE=1 {{{{ args }}}}");

    let mut gate = test_gates::test_gate(config);
    gate.add_key(builds::WRAP_COMPILERS);
    gate.set_only_step(test_gates::step_without_marks(config, &command));
    config.add_check(gate);
}

fn add_package_gates(config: &mut NewConfig, scan: &Scan) {
    config.env.push(package::run_path_entry("$ORIGIN/../lib"));

    let install = format!("{MAKE} install DESTDIR={{{{ root }}}}/{{{{ vars.stage }}}}");
    let mut packaging = Packaging::in_build_folder(scan);
    packaging.condition = Some("params.build == 'release'");
    packaging.gather_steps.push(string(&install));
    packaging.add_to(config, scan);
}
