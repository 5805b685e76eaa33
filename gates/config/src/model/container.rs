//! A gate's `container`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Effect::ChangesBuild;
use super::{Key, Keys, Shape, Templated};

const PULL_POLICIES: &[&str] = &["missing", "always", "never"];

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
    /// The declaration of each key.
    pub(super) fn keys(&self) -> Keys<'_> {
        let Self {
            image,
            gpus,
            mounts,
            user,
            shm_size,
            pull,
            args,
        } = self;

        Keys(vec![
            Key::templates("image", [image], Shape::Text, ChangesBuild),
            Key::templates("gpus", gpus, Shape::Text, ChangesBuild),
            Key::templates("mounts", mounts, Shape::Texts, ChangesBuild),
            Key::templates("user", user, Shape::Text, ChangesBuild),
            Key::templates("shm-size", shm_size, Shape::Text, ChangesBuild),
            Key::templates("pull", pull, Shape::OneOf(PULL_POLICIES), ChangesBuild),
            Key::templates("args", args, Shape::Texts, ChangesBuild),
        ])
    }
}
