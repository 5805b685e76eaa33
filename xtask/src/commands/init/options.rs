//! What a build option seems to switch on, going by its name.

/// What the gates want more of than a default build may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Feature {
    Tests,
    Install,
    Cuda,
}

impl Feature {
    /// `Tests` for `DEMO_BUILD_TESTS`. `None` for `DEMO_FUZZ_TESTS`, which needs more, and for
    /// `NO_TESTS`.
    pub(super) fn of_option(option: &str) -> Option<Feature> {
        if !is_plain_option(option) {
            return None;
        }

        let name = option.to_uppercase();
        let words: Vec<&str> = name.split(['_', '-']).collect();
        if words
            .iter()
            .any(|word| ["DISABLE", "NO", "SKIP", "WITHOUT"].contains(word))
        {
            return None;
        }

        let what = match words[..] {
            [what] | [_, what] | [.., "BUILD" | "ENABLE" | "USE" | "WITH" | "UNIT", what] => what,
            _ => return None,
        };

        match what {
            "TEST" | "TESTS" | "TESTING" => Some(Feature::Tests),
            "INSTALL" => Some(Feature::Install),
            "CUDA" => Some(Feature::Cuda),
            _ => None,
        }
    }
}

/// Whether a name can stand in a command as it is. One that is put together from variables cannot.
pub(super) fn is_plain_option(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    !name.is_empty() && name.chars().all(is_plain)
}

/// The first argument of each call of `function`, with the text up to the next call.
pub(super) fn declared_by<'a>(function: &'a str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let mut options = Vec::new();
    for call in text.split(function).skip(1) {
        if let Some(arguments) = call.trim_start().strip_prefix('(') {
            let first = arguments.split([',', ')']).next().unwrap_or(arguments);
            options.push((first.trim().trim_matches(['\'', '[', ']']), arguments));
        }
    }
    options
}

#[cfg(test)]
mod tests {
    use super::Feature::{self, Cuda, Install, Tests};

    #[test]
    fn only_an_option_for_all_of_a_feature_counts() {
        for (name, expected) in [
            ("A_BUILD_TESTS", Some(Tests)),
            ("unit-tests", Some(Tests)),
            ("A_INSTALL", Some(Install)),
            ("A_USE_CUDA", Some(Cuda)),
            ("A_FUZZ_TESTS", None),
            ("A_CUDA_TEST", None),
            ("LATEST", None),
            ("NO_TESTS", None),
            ("A_DISABLE_UNIT_TESTS", None),
            ("${A}_TESTS", None),
        ] {
            assert_eq!(Feature::of_option(name), expected, "{name}");
        }
    }
}
