//! The oldest glibc and libstdc++ on which a package starts.

use super::Findings;
use crate::Loading;
use gates_config::parse_version_number;

/// glibc's versions that have a name in place of a number, and the release that brought each.
const NAMED_GLIBC_VERSIONS: [(&str, &str); 3] = [
    ("ABI_DT_RELR", "2.36"),
    ("ABI_GNU2_TLS", "2.43"),
    ("ABI_DT_X86_64_PLT", "2.43"),
];

struct Newest<'a> {
    number: Vec<u32>,
    text: &'a str,
    /// A binary that needs it.
    user: &'a str,
}

/// Of the symbol versions that start with `prefix`.
fn newest<'a>(loading: &Loading<'a>, prefix: &str) -> Option<Newest<'a>> {
    let mut all = Vec::new();
    for &(user, needed) in &loading.outside_versions {
        let Some(text) = needed.version.strip_prefix(prefix) else {
            continue;
        };

        let text = NAMED_GLIBC_VERSIONS
            .iter()
            .find(|(name, _)| *name == text)
            .map_or(text, |(_, release)| release);
        all.extend(parse_version_number(text).map(|number| Newest { number, text, user }));
    }

    all.into_iter()
        .max_by(|one, other| one.number.cmp(&other.number))
}

/// Returns the version that the package needs.
pub(super) fn check_glibc(
    loading: &Loading,
    limit: Option<&[u32]>,
    findings: &mut Findings,
) -> Option<String> {
    let Newest { number, text, user } = newest(loading, "GLIBC_")?;
    if limit.is_some_and(|limit| number.as_slice() > limit) {
        findings.errors.push(format!(
            "{user} needs glibc {text}, which is newer than `glibc`; build on an older system"
        ));
    }
    Some(text.to_owned())
}

pub(super) fn of_libstdcxx(loading: &Loading) -> Vec<String> {
    let with_newest = |prefix| Some(format!("{prefix}{}", newest(loading, prefix)?.text));
    ["GLIBCXX_", "CXXABI_"]
        .into_iter()
        .filter_map(with_newest)
        .collect()
}
