//! What ccache and sccache have in common.

/// What steps need in order to use a compiler cache. An empty value unsets its variable.
pub type Variables = Vec<(String, String)>;

#[derive(Default)]
pub(super) struct Statistics {
    pub hits: u64,
    pub misses: u64,
    pub uncacheable: u64,
}
