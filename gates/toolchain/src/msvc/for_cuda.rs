//! Which versions of MSVC a CUDA toolkit accepts, as its own header states them.

use std::ops::RangeInclusive;
use std::path::Path;

use gates_host::text;
use tracing::debug;

/// The accepted values of `_MSC_VER`. `None` if the toolkit does not say.
pub(super) fn accepted_versions(toolkit: &Path) -> Option<RangeInclusive<u64>> {
    let header = text::read(&toolkit.join("include/crt/host_config.h"))
        .inspect_err(|error| debug!("the toolkit does not say which MSVC it accepts: {error}"))
        .ok()?;

    header
        .lines()
        .filter(|line| line.starts_with("#if"))
        .find_map(range_in)
}

/// From the condition under which the header refuses a compiler.
fn range_in(condition: &str) -> Option<RangeInclusive<u64>> {
    let oldest = number_after(condition, "_MSC_VER < ")?;
    let newest = match number_after(condition, "_MSC_VER >= ") {
        Some(first_refused) => first_refused.checked_sub(1)?,
        None => number_after(condition, "_MSC_VER > ")?,
    };
    Some(oldest..=newest)
}

fn number_after(line: &str, text: &str) -> Option<u64> {
    let (_, rest) = line.split_once(text)?;
    let digits = rest
        .trim_start()
        .split(|c: char| !c.is_ascii_digit())
        .next()?;
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_the_upper_limit_are_read() {
        let exclusive = "#if _MSC_VER < 1910 || _MSC_VER >= 1950";
        let inclusive = "#if _MSC_VER < 1700 || _MSC_VER > 1920";

        assert_eq!(range_in(exclusive), Some(1910..=1949));
        assert_eq!(range_in(inclusive), Some(1700..=1920));
        assert_eq!(range_in("#if _MSC_VER >= 1500"), None);
    }
}
