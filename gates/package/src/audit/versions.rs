//! The oldest glibc and libstdc++ on which a package starts.

use gates_config::parse_version_number;

use super::findings::{AuditError, Findings};
use crate::loading::Loading;

/// glibc's versions that have a name in place of a number, and the release that brought each.
const NAMED_GLIBC_VERSIONS: [(&str, &str); 3] = [
    ("ABI_DT_RELR", "2.36"),
    ("ABI_GNU2_TLS", "2.43"),
    ("ABI_DT_X86_64_PLT", "2.43"),
];

/// A symbol version, without its prefix.
struct SymbolVersion<'a> {
    number: Vec<u32>,
    text: &'a str,
    /// The path of a binary that needs this version.
    needed_by: &'a str,
}

/// Returns the version of glibc that the package needs.
pub(super) fn check_glibc<'a>(
    loading: &Loading<'a>,
    limit: Option<&[u32]>,
    findings: &mut Findings<'a>,
) -> Option<String> {
    let needed = newest(loading, "GLIBC_")?;

    if limit.is_some_and(|limit| needed.number.as_slice() > limit) {
        findings.fail(AuditError::GlibcTooNew {
            path: needed.needed_by,
            version: needed.text,
        });
    }
    Some(needed.text.to_owned())
}

/// The newest symbol version that the package needs of each of libstdc++'s two series.
pub(super) fn of_libstdcxx(loading: &Loading) -> Vec<String> {
    let mut versions = Vec::new();
    for prefix in ["GLIBCXX_", "CXXABI_"] {
        if let Some(needed) = newest(loading, prefix) {
            versions.push(format!("{prefix}{}", needed.text));
        }
    }
    versions
}

/// The newest of the versions that start with `prefix`, and that the machine must have.
fn newest<'a>(loading: &Loading<'a>, prefix: &str) -> Option<SymbolVersion<'a>> {
    let mut all = Vec::new();
    for &(needed_by, needed) in &loading.outside_versions {
        let Some(text) = needed.version.strip_prefix(prefix).map(release_of) else {
            continue;
        };

        if let Some(number) = parse_version_number(text) {
            all.push(SymbolVersion {
                number,
                text,
                needed_by,
            });
        }
    }

    all.into_iter()
        .max_by(|one, other| one.number.cmp(&other.number))
}

pub(super) fn release_of(version: &str) -> &str {
    match NAMED_GLIBC_VERSIONS
        .iter()
        .find(|(name, _)| *name == version)
    {
        Some((_, release)) => release,
        None => version,
    }
}
