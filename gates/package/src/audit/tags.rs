//! Whether a wheel works on every machine on which its tags let pip install it.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::parse_version_number;
use gates_host::binary::{self, Binary, BinaryFormat, BinaryKind, NeededVersion};

use super::findings::{AuditError, Breach, Findings};
use super::versions::release_of;
use crate::loading::Loading;
use crate::package::{Package, name_of};
use crate::wheel::{Platform, System, Wheel};

/// The series of symbol versions that manylinux limits, apart from glibc's.
const SERIES: [&str; 5] = ["GLIBCXX_", "CXXABI_", "GCC_", "ZLIB_", "LIBATOMIC_"];

/// The newest version of each series that all x86-64 distributions have, from a minor version of
/// glibc on. These are the limits that auditwheel applies.
const NEWEST: [(u32, [&str; 5]); 10] = [
    (0, ["3.4.8", "1.3.1", "4.2.0", "0", "0"]),
    (12, ["3.4.13", "1.3.3", "4.3.0", "1.2.2.4", "0"]),
    (17, ["3.4.19", "1.3.7", "4.8.0", "1.2.5.2", "0"]),
    (24, ["3.4.22", "1.3.10", "4.8.0", "1.2.5.2", "1.2"]),
    (27, ["3.4.24", "1.3.11", "7.0.0", "1.2.9", "1.2"]),
    (31, ["3.4.28", "1.3.12", "7.0.0", "1.2.9", "1.2"]),
    (34, ["3.4.29", "1.3.13", "7.0.0", "1.2.9", "1.2"]),
    (35, ["3.4.30", "1.3.13", "12.0.0", "1.2.9", "1.2"]),
    (37, ["3.4.30", "1.3.13", "12.0.0", "1.2.12", "1.2"]),
    (39, ["3.4.33", "1.3.15", "14.0.0", "1.2.12", "1.2"]),
];
/// For a later glibc, the table may be out of date.
const LAST_KNOWN_GLIBC: u32 = 41;

/// What the distributions for aarch64 have beyond that, from a minor version of glibc on.
const NEWEST_ON_AARCH64: [(u32, &str, &str); 6] = [
    (17, "GLIBC_", "2.18"),
    (17, "LIBATOMIC_", "1.0"),
    (26, "GLIBCXX_", "3.4.24"),
    (26, "CXXABI_", "1.3.11"),
    (26, "GCC_", "7.0.0"),
    (34, "GCC_", "11.0"),
];

pub(super) fn check<'a>(package: &'a Package, loading: &Loading<'a>, findings: &mut Findings<'a>) {
    let Some(wheel) = &package.wheel else {
        return;
    };

    let binaries: Vec<_> = package.loadable_binaries().collect();

    for platform in &wheel.platforms {
        let mut breaches = wrong_platforms(package, platform, &binaries);
        breaches.extend(wrong_runtimes(platform, &binaries));
        if let System::Manylinux(glibc) = platform.system {
            breaches.extend(too_new(platform, glibc, loading));
        }
        breaches.extend(lacking_in_zlib(package, platform, loading));

        for (path, breach) in breaches {
            let tag = platform.tag.clone();
            findings.fail(AuditError::BreaksTag { path, breach, tag });
        }
    }

    check_python(package, wheel, findings);
    check_module_names(package, findings);
}

/// A wheel may carry files for other machines, as long as its modules are for this one.
fn wrong_platforms<'a>(
    package: &Package,
    platform: &Platform,
    binaries: &[(&'a str, &Binary)],
) -> Vec<(&'a str, Breach<'a>)> {
    // Installers of pure Python carry Windows programs, from which they make launchers.
    let mut native = binaries.to_vec();
    if platform.system != System::Windows {
        native.retain(|(_, it)| it.format == BinaryFormat::Elf || it.kind == BinaryKind::Library);
    }

    if platform.system == System::Any {
        let machines: BTreeSet<u32> = native.iter().map(|(_, binary)| binary.machine).collect();
        return match native.first() {
            Some((path, _)) if machines.len() == 1 => vec![(path, Breach::OnePlatform)],
            _ => Vec::new(),
        };
    }

    if native.iter().any(|(path, _)| package.is_imported(path)) {
        native.retain(|(path, _)| package.is_imported(path));
    }
    match native.first() {
        Some((path, _)) if !native.iter().any(|(_, binary)| platform.runs(binary)) => {
            vec![(path, Breach::OtherPlatform)]
        }
        _ => Vec::new(),
    }
}

/// The binaries that need another C library than the tag's, or more than the plainest processor.
fn wrong_runtimes<'a>(
    platform: &Platform,
    binaries: &[(&'a str, &'a Binary)],
) -> Vec<(&'a str, Breach<'a>)> {
    let other_libc = match platform.system {
        System::Manylinux(_) => "libc.musl-",
        System::Musllinux => "libc.so.6",
        _ => return Vec::new(),
    };

    let mut breaches = Vec::new();
    for &(path, binary) in binaries.iter().filter(|(_, binary)| platform.runs(binary)) {
        if let Some(need) = binary
            .needs
            .iter()
            .find(|need| need.starts_with(other_libc))
        {
            breaches.push((path, Breach::Needs(need)));
        }
        if binary.x86_64_level > 1 {
            breaches.push((path, Breach::ProcessorLevel(binary.x86_64_level)));
        }
    }
    breaches
}

/// For each binary and library, the newest version that the tag does not promise.
fn too_new<'a>(
    platform: &Platform,
    glibc: u32,
    loading: &Loading<'a>,
) -> Vec<(&'a str, Breach<'a>)> {
    let is_aarch64 = platform.tag.ends_with("_aarch64");

    let mut newest = BTreeMap::new();
    for &(path, NeededVersion { library, version }) in &loading.outside_versions {
        if !is_promised(version, glibc, is_aarch64) {
            let known = newest.entry((path, library)).or_insert(version);
            if number_of(version) > number_of(known) {
                *known = version;
            }
        }
    }

    let needs = newest.into_iter();
    needs
        .map(|((path, _), version)| (path, Breach::Needs(version)))
        .collect()
}

/// manylinux promises this function only from glibc 2.34 on, later than the rest of ZLIB_1.2.9.
fn lacking_in_zlib<'a>(
    package: &'a Package,
    platform: &Platform,
    loading: &Loading,
) -> Vec<(&'a str, Breach<'a>)> {
    const FUNCTION: &str = "uncompress2";

    if !matches!(platform.system, System::Manylinux(..34)) || !loading.outside.contains("libz.so.1")
    {
        return Vec::new();
    }

    let mut breaches = Vec::new();
    for (path, file) in &package.files {
        let mut needed = file.symbols.needed.iter();
        if needed.any(|it| it.name == FUNCTION && it.library.as_deref() == Some("libz.so.1")) {
            breaches.push((path.as_str(), Breach::Needs(FUNCTION)));
        }
    }
    breaches
}

fn number_of(version: &str) -> Option<Vec<u32>> {
    parse_version_number(release_of(version.split_once('_')?.1))
}

fn is_promised(version: &str, glibc: u32, is_aarch64: bool) -> bool {
    let Some(number) = number_of(version) else {
        return match version {
            "GLIBC_PRIVATE" => false,
            "CXXABI_TM_1" => glibc >= 17,
            "CXXABI_FLOAT128" => glibc >= 24,
            _ => true,
        };
    };

    let mut limits = Vec::new();
    if version.starts_with("GLIBC_") {
        limits.push(vec![2, glibc]);
    } else if let Some(series) = SERIES.iter().position(|it| version.starts_with(it))
        && glibc <= LAST_KNOWN_GLIBC
    {
        let rows = NEWEST.iter().filter(|(since, _)| *since <= glibc);
        limits.extend(rows.filter_map(|(_, newest)| parse_version_number(newest[series])));
    } else {
        return true;
    }

    for (since, series, newest) in NEWEST_ON_AARCH64 {
        if is_aarch64 && since <= glibc && version.starts_with(series) {
            limits.extend(parse_version_number(newest));
        }
    }
    limits.iter().any(|limit| number <= *limit)
}

/// A module whose name holds a version of CPython is imported by no other.
fn check_python<'a>(package: &'a Package, wheel: &Wheel, findings: &mut Findings<'a>) {
    let mut builds: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (path, _) in package
        .binaries()
        .filter(|(path, _)| package.is_imported(path))
    {
        let name = name_of(path);
        let ending = name.find('.').map_or(0, |dot| name.len() - dot);
        builds
            .entry(&path[..path.len() - ending])
            .or_default()
            .push(path);
    }

    for paths in builds.into_values() {
        let versions: Option<Vec<&str>> = paths.iter().map(|path| python_of(path)).collect();
        let Some(versions) = versions else {
            continue;
        };

        let is_served = match wheel.only_python() {
            // Up to 3.7 the ABI ends in `m`, which a module's name has only on Linux.
            Some(only) => {
                versions.contains(&only) || versions.contains(&only.trim_end_matches('m'))
            }
            None => versions.len() > 1 || wheel.abi.is_empty(),
        };
        if !is_served {
            findings.fail(AuditError::BreaksTag {
                path: paths[0],
                breach: Breach::OnePython(versions[0]),
                tag: format!("{}-{}", wheel.python, wheel.abi),
            });
        }
    }
}

/// `312` for `a.cpython-312-x86_64-linux-gnu.so` and for `a.cp312-win_amd64.pyd`.
fn python_of(path: &str) -> Option<&str> {
    let (_, ending) = name_of(path).split_once('.')?;
    let rest = ending
        .strip_prefix("cpython-")
        .or(ending.strip_prefix("cp"))?;

    let version = rest.split(['-', '.']).next()?;
    version.starts_with('3').then_some(version)
}

/// A cross build may name a module after the machine that built it. No Python imports that.
fn check_module_names<'a>(package: &'a Package, findings: &mut Findings<'a>) {
    for (path, module) in package.binaries() {
        if package.is_imported(path)
            && let Some(processor) = processor_of(path)
            && binary::machine_named(module.format, processor)
                .is_some_and(|it| it != module.machine)
        {
            findings.fail(AuditError::MisnamedModule(path));
        }
    }
}

/// `x86_64` for `a.cpython-312-x86_64-linux-gnu.so`, and `amd64` for `a.cp312-win_amd64.pyd`.
fn processor_of(path: &str) -> Option<&str> {
    if let Some(name) = path.strip_suffix(".pyd") {
        return Some(name.rsplit_once("-win")?.1.trim_start_matches('_'));
    }

    let (_, ending) = name_of(path).split_once(".cpython-")?;
    ending.split('-').nth(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_manylinux_tag_limits_each_series_of_versions() {
        for (version, glibc, is_promised) in [
            ("GLIBC_2.28", 28, true),
            ("GLIBC_2.2.5", 5, true),
            ("GLIBC_2.34", 28, false),
            ("GLIBC_ABI_DT_RELR", 35, false),
            ("GLIBC_PRIVATE", 39, false),
            ("GLIBCXX_3.4.24", 28, true),
            ("GLIBCXX_3.4.25", 28, false),
            ("GLIBCXX_3.4.34", 42, true),
            ("CXXABI_1.3.8", 17, false),
            ("GCC_7.0.0", 28, true),
            ("ZLIB_1.2.9", 17, false),
            ("libcudart.so.12", 5, true),
        ] {
            assert_eq!(
                super::is_promised(version, glibc, false),
                is_promised,
                "{version} {glibc}"
            );
        }
    }
}
