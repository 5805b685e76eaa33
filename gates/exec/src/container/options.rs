//! The mounts and options that a gate's container is created with.

use std::path::Path;

use gates_config::ContainerKeys;
use gates_config::eval::is_bare_uuid;
use gates_host::{files, git};

use super::{Container, Flag, SharedCache, gpus, user};
use crate::step::{Context, Failure};

/// The root, `tmp` and the caches have the same paths inside. The `mounts` key adds more.
pub(super) fn mounts(
    context: &Context,
    keys: &ContainerKeys,
    cache: Option<SharedCache>,
) -> Result<Vec<Flag>, Failure> {
    let mut mounts = Vec::new();
    for folder in git::borrowed_folders(context.root()) {
        mounts.push(("--mount", bind(&folder) + ",readonly"));
    }

    if let Some(folder) = cache.and_then(|cache| cache.launcher.parent()) {
        mounts.push(("--mount", bind(folder) + ",readonly"));
    }

    let mut writable = vec![context.root(), context.scratch.path()];
    writable.extend(cache.map(|cache| cache.folder));
    writable.extend(context.scope.facts().dirs.values().map(Path::new));
    for folder in writable {
        mounts.push(("--mount", bind(folder)));
    }

    for mount in context.scope.optional_texts(keys.mounts.as_ref())? {
        let (source, target) = mount.split_once(':').unwrap_or((&mount, &mount));
        let source = files::normalize(&context.root().join(source));

        // The container engine would make the folder too, but as root.
        if !source.exists() {
            files::create_dir_all(&source)?;
        }

        mounts.push(("--volume", format!("{}:{target}", files::slashed(&source))));
    }
    Ok(mounts)
}

/// The value of a `--mount` that gives a folder the same path inside. Its fields are CSV.
fn bind(folder: &Path) -> String {
    let folder = files::slashed(folder).replace('"', "\"\"");
    format!("type=bind,\"source={folder}\",\"target={folder}\"")
}

/// The user, the shared memory and the GPUs. `leased_gpus` take the place of the `gpus` key.
pub(super) fn resources(
    container: &Container,
    context: &Context,
    keys: &ContainerKeys,
    leased_gpus: Option<&[String]>,
) -> Result<Vec<Flag>, Failure> {
    let scope = context.scope;
    let is_podman = container.is_podman(context)?;

    let mut flags = vec![user::flag(container, context, keys, is_podman)?];

    if let Some(size) = scope.optional_text(keys.shm_size.as_ref())? {
        flags.push(("--shm-size", size));
    }

    let wanted_gpus = match leased_gpus {
        Some([]) => None,
        // The container toolkit knows a Jetson's GPU by no UUID.
        Some([only]) if is_bare_uuid(only) => Some("all".to_owned()),
        Some(uuids) => Some(format!("\"device={}\"", uuids.join(","))),
        None => scope.optional_text(keys.gpus.as_ref())?,
    };
    if let Some(wanted) = wanted_gpus {
        flags.extend(gpus::options(&wanted, is_podman));
    }
    Ok(flags)
}
