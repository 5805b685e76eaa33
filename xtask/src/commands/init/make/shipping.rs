//! The package of a project whose Makefile makes none: what it installs, or else what it links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gates_host::files;

use super::Build;
use super::dry_run::DryRun;
use crate::commands::init::new_config::{NewConfig, list, string};
use crate::commands::init::package::{Packaging, install_steps, unused_folder};
use crate::commands::init::scan::is_named_like_a_test;

pub fn add_to(config: &mut NewConfig, build: &Build, dry_run: &DryRun) {
    // Not under build/, since a folder of that name would make a target `build` look up to date.
    let stage = unused_folder(build.scan, "dist/stage", "dist/gates-stage");
    let (gather, run_path) = if let Some(install) = install_command(config, build, dry_run) {
        (install_steps(&install, stage), "$ORIGIN/../lib")
    } else if dry_run.products.is_empty() {
        config
            .warn("no package is made, since make was not seen to link anything; add a gate with `copy` and `archive`");
        return;
    } else {
        (copy_steps(config, build, dry_run), "$ORIGIN")
    };

    let has_binaries = !dry_run.products.is_empty();
    if has_binaries {
        add_run_path(config, build, dry_run, run_path);
    } else {
        config.warn("the package is not audited, since make was not seen to link anything");
    }

    Packaging {
        stage,
        gather,
        tools: Vec::new(),
        has_binaries,
        bundle_keys: "",
    }
    .add_to(config, build.scan);
}

/// So that a program finds the package's libraries wherever it is unpacked.
fn add_run_path(config: &mut NewConfig, build: &Build, dry_run: &DryRun, run_path: &str) {
    config.env.push(format!(
        "LD_RUN_PATH = \"{run_path}\" # Where programs look for the package's libraries"
    ));
    let Some(link) = dry_run.links_with_fixed_run_path().next() else {
        return;
    };

    if build.makefile.uses_variable("LDFLAGS") && !link[0].ends_with("nvcc") {
        // Escaped for make, and then for its shell.
        let flags = format!("{{{{ env.LDFLAGS | default('') }}}} -Wl,-rpath,\\${run_path}");
        config.env.push(format!("LDFLAGS = {}", string(&flags)));
    }

    config.warn(format!(
        "the Makefile sets a run path of its own; if the audit fails, add {run_path} to it"
    ));
}

/// `None` unless all that it installs goes under DESTDIR.
fn install_command(config: &mut NewConfig, build: &Build, dry_run: &DryRun) -> Option<String> {
    if !build.makefile.has_target("install") {
        return None;
    }

    let copy = &build.sandbox.as_ref().ok()?.root;
    let destination = copy.join("destination");
    let prefix = files::slashed(&copy.with_file_name("prefix"));
    let variable = if build.makefile.uses_variable("prefix") {
        "prefix"
    } else {
        "PREFIX"
    };

    let arguments = [
        "install",
        &format!("DESTDIR={}", files::slashed(&destination)),
        &format!("{variable}={prefix}"),
    ];
    let stays_inside = build.makefile.uses_variable("DESTDIR")
        && build.dry_run(&arguments).is_ok_and(|install| {
            let own_commands = install
                .commands
                .iter()
                .filter(|command| !dry_run.commands.contains(command));
            let mut paths = own_commands
                .flat_map(|command| &command[1..])
                .map(Path::new)
                .filter(|path| path.has_root());
            paths.all(|path| path.starts_with(copy) || path == "/dev/null")
        });
    if !stays_inside {
        config.warn("`make install` is not used, since it may write outside DESTDIR");
        return None;
    }

    // Relative where it can be, since few Makefiles quote it and the root's path may hold a space.
    let root = if build.makefile.uses_variable("MAKE") {
        "{{ root }}/"
    } else {
        ""
    };

    let goal = build.makefile.goal("install");
    Some(format!(
        "{} {goal} DESTDIR={root}{{{{ vars.stage }}}} {variable}=/",
        build.make
    ))
}

fn copy_steps(config: &mut NewConfig, build: &Build, dry_run: &DryRun) -> Vec<String> {
    let has_tests = build.makefile.has_target("test") || build.makefile.has_target("check");
    let mut shipped = shipped_of(&dry_run.products, has_tests);
    if shipped.iter().all(|name| is_library(name)) && build.scan.root.join("include").is_dir() {
        shipped.push("include".to_owned());
    }

    let doubt = if dry_run.calls_make_by_name(&build.makefile.text) {
        ", and nothing that an inner `make` links"
    } else {
        ""
    };

    config.warn(format!(
        "the package holds {}{doubt}; add anything else to `copy`",
        shipped.join(", ")
    ));

    let names = BTreeSet::from_iter(shipped.iter().map(|path| Path::new(path).file_name()));
    let mut by_folder: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for path in &shipped {
        let into = match path.rsplit_once('/') {
            Some((folder, _)) if names.len() < shipped.len() => {
                format!("{{{{ vars.stage }}}}/{folder}")
            }
            _ => "{{ vars.stage }}".to_owned(),
        };
        by_folder.entry(into).or_default().push(path);
    }

    let step = |(into, from): (String, Vec<&str>)| {
        format!(
            "{{ copy = {{ from = {}, into = {} }} }}",
            list(from),
            string(&into)
        )
    };

    by_folder.into_iter().map(step).collect()
}

fn is_library(name: &str) -> bool {
    name.ends_with(".a") || name.ends_with(".dll") || name.contains(".so")
}

fn shipped_of(products: &[String], has_tests: bool) -> Vec<String> {
    let mut shipped = products.to_vec();
    if has_tests && !shipped.iter().all(|name| is_named_like_a_test(name)) {
        shipped.retain(|name| !is_named_like_a_test(name));
    }

    // A static library that is built beside a program is most likely a part of it.
    if !shipped.iter().all(|name| is_library(name)) {
        shipped.retain(|name| !name.ends_with(".a"));
    }

    for name in &mut shipped {
        // With the links by which it is loaded and linked.
        if let Some((stem, _)) = name.split_once(".so.") {
            *name = format!("{stem}.so*");
        }
    }
    shipped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_the_parts_of_programs_are_left_out() {
        let shipped = |products: &str, has_tests| {
            shipped_of(
                &Vec::from_iter(products.split(' ').map(str::to_owned)),
                has_tests,
            )
            .join(" ")
        };

        assert_eq!(shipped("app libk.a unit_test", true), "app");
        assert_eq!(shipped("app stress-test", false), "app stress-test");
        assert_eq!(shipped("libk.a libk.so.1.0", false), "libk.a libk.so*");
    }
}
