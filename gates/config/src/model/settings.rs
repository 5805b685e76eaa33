//! The keys that a gate and a step share.

use super::{Map, Shape, Templated};

/// Where, on what and for how long a gate or a step runs.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub env: &'a Map<Templated>,
    pub path: Option<&'a Templated>,
    pub dir: Option<&'a Templated>,
    pub timeout: Option<&'a Templated>,
    pub gpus: Option<&'a Templated>,
}

impl<'a> Settings<'a> {
    pub(super) fn values(self) -> Vec<(&'a Templated, Shape)> {
        let keys = [
            (self.path, Shape::Texts),
            (self.dir, Shape::Text),
            (self.timeout, Shape::Duration),
            (self.gpus, Shape::GpuCount),
        ];
        let keys = keys
            .into_iter()
            .filter_map(|(value, shape)| Some((value?, shape)));
        self.env
            .values()
            .map(|value| (value, Shape::Text))
            .chain(keys)
            .collect()
    }
}
