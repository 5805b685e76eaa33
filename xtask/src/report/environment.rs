//! What the variables say of where the output goes.

pub(super) fn variable_is(name: &str, expected: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| value == expected)
}

pub(super) fn is_on_github() -> bool {
    variable_is("GITHUB_ACTIONS", "true")
}
