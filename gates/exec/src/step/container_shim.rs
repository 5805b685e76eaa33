//! A shim. Delete it together with `gates_config::eval::Container`.

use std::path::PathBuf;

use gates_config::ContainerKeys;
use gates_config::eval::{Container, Scope};
use gates_host::process::Owner;

use crate::container::{self, MissingEngine};

pub trait ContainerCommands {
    #[deprecated(note = "use gates_exec::container::find_engine")]
    fn find_engine(scope: &Scope) -> Result<PathBuf, MissingEngine> {
        container::find_engine(scope)
    }

    #[deprecated(note = "use gates_exec::container::local_image_id")]
    fn local_image_id(scope: &Scope, keys: &ContainerKeys, owner: &Owner) -> Option<String> {
        container::local_image_id(scope, keys, owner)
    }
}

impl ContainerCommands for Container {}
