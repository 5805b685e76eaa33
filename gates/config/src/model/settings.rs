//! The keys that a gate and a step share.

use super::{Map, Templated};

/// Where, on what and for how long a gate or a step runs.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub env: &'a Map<Templated>,
    pub path: Option<&'a Templated>,
    pub dir: Option<&'a Templated>,
    pub timeout: Option<&'a Templated>,
    pub gpus: Option<&'a Templated>,
}
