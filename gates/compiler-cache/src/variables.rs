//! The variables through which steps use a compiler cache.

use gates_host::env::Env;

/// Names the run's folder for what the launcher writes.
pub(crate) const RUN_FOLDER: &str = "XTASK_COMPILES";

/// The value of a cache's off switch that the launcher takes back. A build that goes round the
/// launcher gets no hit, since the cache's own key does not hold all that a compile depends on.
pub(crate) const OFF_BY_XTASK: &str = "unless-launched-by-xtask";

/// Names a program that ccache puts before the compiler, also when it is off. With the launcher
/// there, a build that calls the real ccache comes back through the launcher.
pub(crate) const CCACHE_PREFIX: &str = "CCACHE_PREFIX";

/// Names and values, of which a later one wins. An empty value unsets its variable.
pub(crate) type Variables = Vec<(String, String)>;

pub(crate) fn set(name: &str, value: impl Into<String>) -> (String, String) {
    (name.to_owned(), value.into())
}

pub(crate) fn unset(name: &str) -> (String, String) {
    set(name, "")
}

pub(crate) fn apply(variables: &[(String, String)], env: &mut Env) {
    for (name, value) in variables {
        env.set_or_remove(name, value);
    }
}
