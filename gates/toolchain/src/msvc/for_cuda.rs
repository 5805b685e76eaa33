//! Which versions of MSVC a CUDA toolkit takes, as its own header states them.

use std::ops::RangeInclusive;
use std::path::Path;

/// The values of `_MSC_VER`.
pub(super) fn accepted_versions(toolkit: &Path) -> Option<RangeInclusive<u64>> {
    let header = std::fs::read_to_string(toolkit.join("include/crt/host_config.h")).ok()?;
    header
        .lines()
        .filter(|line| line.starts_with("#if"))
        .find_map(range_in)
}

fn range_in(condition: &str) -> Option<RangeInclusive<u64>> {
    let oldest = number_after(condition, "_MSC_VER < ")?;
    let newest = match number_after(condition, "_MSC_VER >= ") {
        Some(first_refused) => first_refused.checked_sub(1)?,
        None => number_after(condition, "_MSC_VER > ")?,
    };
    Some(oldest..=newest)
}

fn number_after(line: &str, text: &str) -> Option<u64> {
    let rest = line.split_once(text)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
