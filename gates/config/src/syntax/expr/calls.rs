//! Refuses unknown filters and tests, and all methods, when the config is read. minijinja looks
//! them up only when it reaches them, which may be hours into a run.

use minijinja::{Environment, ErrorKind, State};

use super::rewrite::Rewritten;
use crate::syntax::error::Mistake;

pub(super) fn check(environment: &Environment, expression: &Rewritten) -> Result<(), Mistake> {
    let state = environment.empty_state();

    for name in &expression.filters {
        if is_unknown_filter(&state, name) {
            return Err(Mistake::UnknownFilter(name.clone()));
        }
    }

    for name in &expression.tests {
        if is_unknown_test(&state, name) {
            return Err(Mistake::UnknownTest(name.clone()));
        }
    }

    match expression.methods.first() {
        Some(name) => Err(Mistake::MethodCall(name.clone())),
        None => Ok(()),
    }
}

fn is_unknown_filter(state: &State, name: &str) -> bool {
    // The guards' names start with an underscore, and a config may not call them.
    name.starts_with('_')
        || state
            .apply_filter(name, &[])
            .is_err_and(|error| error.kind() == ErrorKind::UnknownFilter)
}

fn is_unknown_test(state: &State, name: &str) -> bool {
    state
        .perform_test(name, &[])
        .is_err_and(|error| error.kind() == ErrorKind::UnknownTest)
}
