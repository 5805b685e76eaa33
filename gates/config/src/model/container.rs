//! A gate's `container`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Shape, Templated};

/// Runs the gate's commands and scripts, its cleanup's too, in one Docker or Podman container.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table such as { image = \"name:tag\" }"
)]
#[schemars(rename = "Container")]
pub struct ContainerKeys {
    /// The image. It must have `sh` and the usual file commands.
    pub image: Templated,
    /// "all", or what else `docker run --gpus` takes. Empty or `false` means none.
    pub gpus: Option<Templated>,
    /// More mounts, each as `host:inside` or `host:inside:ro`. A host path is from the root.
    pub mounts: Option<Templated>,
    /// By default, the calling user.
    pub user: Option<Templated>,
    /// The size of /dev/shm, such as "8g".
    pub shm_size: Option<Templated>,
    /// "missing", which is the default, "always" or "never".
    pub pull: Option<Templated>,
    /// More arguments for `docker create`.
    pub args: Option<Templated>,
}

impl ContainerKeys {
    pub(super) fn values(&self) -> Vec<(&Templated, Shape)> {
        let pull = Shape::OneOf(&["missing", "always", "never"]);
        let keys = [
            (&self.gpus, Shape::Text),
            (&self.mounts, Shape::Texts),
            (&self.user, Shape::Text),
            (&self.shm_size, Shape::Text),
            (&self.pull, pull),
            (&self.args, Shape::Texts),
        ];
        keys.into_iter()
            .filter_map(|(value, shape)| Some((value.as_ref()?, shape)))
            .chain([(&self.image, Shape::Text)])
            .collect()
    }
}
