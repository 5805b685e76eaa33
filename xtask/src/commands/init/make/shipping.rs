//! The package of a project whose Makefile makes none: what it installs, or else what it links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gates_host::compilers::NVCC;
use gates_host::files;
use tracing::debug;

use super::Build;
use crate::commands::init::literal::{is_plain, list, string};
use crate::commands::init::new_config::NewConfig;
use crate::commands::init::package::{Packaging, run_path_entry};
use crate::commands::init::scan::{Scan, is_named_like_a_test};
use crate::commands::init::warning::Warning;

pub(super) fn add_to(config: &mut NewConfig, build: &Build) {
    // Not under build/, since a folder of that name would make a target `build` look up to date.
    let mut packaging = Packaging::staged_in(build.scan, "dist/stage", "dist/gates-stage");
    let has_binaries = !build.dry_run.products.is_empty();

    let (gather_steps, run_path) = if let Some(install) = install_command(config, build) {
        debug!("packaging what `make install` puts under DESTDIR");
        (vec![string(&install)], "$ORIGIN/../lib")
    } else if has_binaries {
        debug!("packaging what make links, since there is no usable target `install`");
        (copy_steps(config, build), "$ORIGIN")
    } else {
        config.warn(Warning::NothingToPackage);
        return;
    };

    if has_binaries {
        add_run_path(config, build, run_path);
    } else {
        config.warn(Warning::NothingToAudit);
    }

    packaging.gather_steps = gather_steps;
    packaging.has_code = has_binaries;
    packaging.add_to(config, build.scan);
}

/// Has the programs find the package's libraries wherever it is unpacked.
fn add_run_path(config: &mut NewConfig, build: &Build, run_path: &'static str) {
    config.env.push(run_path_entry(run_path));

    let Some(link) = build.dry_run.link_with_fixed_run_path() else {
        return;
    };

    // nvcc does not take `-Wl,`.
    if build.makefile.uses_variable("LDFLAGS") && !link.program().ends_with(NVCC) {
        debug!("passing the run path in LDFLAGS too, since a link's -rpath hides LD_RUN_PATH");

        // The `$` is escaped for make, and then for its shell.
        let flags = format!("{{{{ env.LDFLAGS | default('') }}}} -Wl,-rpath,\\${run_path}");
        config.env.push(format!("LDFLAGS = {}", string(&flags)));
    }

    config.warn(Warning::FixedRunPath { wanted: run_path });
}

/// The command that installs into `vars.stage`. `None` unless all that it installs goes there.
fn install_command(config: &mut NewConfig, build: &Build) -> Option<String> {
    let makefile = build.makefile;
    if !makefile.has_target("install") {
        return None;
    }

    // If the project could not be copied, the user has been warned already.
    let copy = &build.sandbox.as_ref()?.root;
    let prefix_variable = if makefile.uses_variable("prefix") {
        "prefix"
    } else {
        "PREFIX"
    };
    if !install_obeys_destdir(build, copy, prefix_variable) {
        config.warn(Warning::InstallMayEscape);
        return None;
    }

    // A relative path is safer, since few Makefiles quote DESTDIR and the root's path may hold a
    // space. But an inner make would take it from its own folder.
    let destdir = if makefile.uses_variable("MAKE") || !build.scan.folder.is_empty() {
        "{{ root }}/{{ vars.stage }}"
    } else {
        "{{ vars.stage }}"
    };

    let install = build.command_for("install");
    Some(format!("{install} DESTDIR={destdir} {prefix_variable}=/"))
}

/// Tries an install with DESTDIR inside the copy of the project, and the prefix outside. A command
/// that ignores DESTDIR then names a path outside the copy.
fn install_obeys_destdir(build: &Build, copy: &Path, prefix_variable: &str) -> bool {
    if !build.makefile.uses_variable("DESTDIR") {
        debug!("not using `make install`, since the Makefile never reads DESTDIR");
        return false;
    }

    let destdir = files::slashed(&copy.join("destination"));
    let prefix = files::slashed(&copy.with_file_name("prefix"));
    let arguments = [
        "install",
        &format!("DESTDIR={destdir}"),
        &format!("{prefix_variable}={prefix}"),
    ];
    let Some(install) = build.try_dry_run(&arguments) else {
        return false;
    };

    for command in &install.commands {
        // The install builds first, and a compile may well name folders of the host.
        if build.dry_run.commands.contains(command) {
            continue;
        }

        let mut paths = command.arguments().iter().map(Path::new);
        if paths.any(|path| lies_outside(path, copy)) {
            let program = command.program();
            debug!("not using `make install`, since it gives {program} a path outside DESTDIR");
            return false;
        }
    }
    true
}

fn lies_outside(path: &Path, folder: &Path) -> bool {
    path.has_root() && !path.starts_with(folder) && path != "/dev/null"
}

/// The steps that copy what make links into `vars.stage`.
fn copy_steps(config: &mut NewConfig, build: &Build) -> Vec<String> {
    let has_tests = build.makefile.test_target().is_some();
    let mut shipped = worth_shipping(&build.dry_run.products, has_tests);

    // A header-only library links nothing but its tests.
    let are_all_tests = has_tests && shipped.iter().all(|name| is_named_like_a_test(name));
    if are_all_tests && !headers(build.scan).is_empty() {
        shipped.clear();
    }

    if are_all_libraries(&shipped) {
        debug!("shipping the headers too, since make links no program but tests");
        shipped.extend(headers(build.scan));
    }

    let mut steps = Vec::new();
    for (folder, paths) in by_destination(&shipped) {
        let from = list(paths);
        let into = string(&folder);
        steps.push(format!("{{ copy = {{ from = {from}, into = {into} }} }}"));
    }

    // A dry run does not follow an inner make unless it is called as `$(MAKE)`.
    if build.dry_run.calls_make() && !build.makefile.mentions("MAKE") {
        config.warn(Warning::PackageMissesInnerMake(shipped));
    } else {
        config.warn(Warning::PackageHolds(shipped));
    }
    steps
}

/// include/, or else the headers beside the Makefile.
fn headers(scan: &Scan) -> Vec<String> {
    let folder = scan.build_file("include");
    if scan.root.join(&folder).is_dir() {
        return vec![folder];
    }

    let mut names = scan.ending_in(&[".h", ".hpp", ".cuh"]);
    names.retain(|name| is_plain(name) && !name[scan.folder.len()..].contains('/'));
    names.into_iter().map(str::to_owned).collect()
}

/// Groups the paths by the folder that they are copied into. That is the top of the package,
/// unless two files have one name: then each keeps its folder.
fn by_destination(paths: &[String]) -> BTreeMap<String, Vec<&str>> {
    let names: BTreeSet<_> = paths
        .iter()
        .map(|path| Path::new(path).file_name())
        .collect();
    let names_clash = names.len() < paths.len();

    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for path in paths {
        let destination = match path.rsplit_once('/') {
            Some((folder, _)) if names_clash => format!("{{{{ vars.stage }}}}/{folder}"),
            _ => "{{ vars.stage }}".to_owned(),
        };
        groups.entry(destination).or_default().push(path);
    }
    groups
}

/// The products that users want, as globs.
fn worth_shipping(products: &[String], has_tests: bool) -> Vec<String> {
    let mut shipped = products.to_vec();

    if has_tests {
        drop_tests(&mut shipped);
    }
    drop_parts_of_programs(&mut shipped);
    include_library_links(&mut shipped);

    shipped
}

/// Leaves out the products that are named like tests, unless that would leave none.
fn drop_tests(products: &mut Vec<String>) {
    if !products.iter().all(|name| is_named_like_a_test(name)) {
        products.retain(|name| !is_named_like_a_test(name));
    }
}

/// A static library that is built beside a program is most likely a part of it.
fn drop_parts_of_programs(products: &mut Vec<String>) {
    if !are_all_libraries(products) {
        products.retain(|name| !name.ends_with(".a"));
    }
}

/// Turns a name such as `libk.so.1.0` into a glob, which also takes the links by which the library
/// is loaded and linked.
fn include_library_links(products: &mut [String]) {
    for name in products {
        if let Some((stem, _version)) = name.split_once(".so.") {
            *name = format!("{stem}.so*");
        }
    }
}

fn are_all_libraries(names: &[String]) -> bool {
    names
        .iter()
        .all(|name| name.ends_with(".a") || name.ends_with(".dll") || name.contains(".so"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_the_parts_of_programs_are_left_out() {
        assert_eq!(shipped("app libk.a unit_test", true), "app");
        assert_eq!(shipped("app stress-test", false), "app stress-test");
        assert_eq!(shipped("libk.a libk.so.1.0", false), "libk.a libk.so*");
    }

    fn shipped(products: &str, has_tests: bool) -> String {
        let products: Vec<String> = products.split(' ').map(str::to_owned).collect();
        worth_shipping(&products, has_tests).join(" ")
    }
}
