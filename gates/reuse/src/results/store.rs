//! Where results lie: a manifest for each key, and the parts that all of them share.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gates_exec::step::{Context, Failure};
use gates_host::file_set::FileSet;
use gates_host::store::{Home, prune};
use gates_host::{files, hash};

use super::manifest::Manifest;
use super::parts::{Part, distinct};

/// The name of a result that holds its root's path, and so serves only there.
pub(super) fn name_for_root(key: &str, root: &Path) -> String {
    name_for_any_root(&hash::of_texts([key, &files::slashed(root)]))
}

pub(super) fn name_for_any_root(key: &str) -> String {
    format!("{key}.json.zst")
}

pub(super) fn names(key: &str, root: &Path) -> [String; 2] {
    [name_for_root(key, root), name_for_any_root(key)]
}

pub(super) fn remote_manifest(prefix: &str, name: &str) -> String {
    format!("{prefix}results/2/{name}")
}

pub(super) fn remote_part(prefix: &str, id: &str) -> String {
    format!("{prefix}results/2/parts/{id}.zst")
}

pub(super) fn local_part(home: &Home, part: &Part) -> PathBuf {
    home.result_parts().join(format!("{}.zst", part.id))
}

/// A file's time says when it was last used. The manifest comes first, so that an eviction takes it
/// before its parts.
pub(super) fn note_use(home: &Home, name: &str, manifest: &Manifest) {
    let parts = manifest.parts.iter().map(|part| local_part(home, part));
    for path in [home.results().join(name)].into_iter().chain(parts) {
        // Another run may have evicted it.
        let _ = files::set_modified(&path, SystemTime::now());
    }
}

/// Adds a result to the local store, unless it is larger than all of that. Its `new` parts wait in
/// `folder`, under their ids.
pub(super) fn add(
    context: &Context,
    manifest: &Manifest,
    new: &[&Part],
    folder: &Path,
    name: &str,
    encoded: &[u8],
) -> Result<(), Failure> {
    let Context { scope, home, .. } = context;
    let most = scope.cache_size(scope.config.cache.results_size.as_ref())?;

    let size_of = |part: &&Part| {
        let found = folder
            .join(&part.id)
            .metadata()
            .or_else(|_| local_part(home, part).metadata());
        found.map_or(0, |meta| meta.len())
    };
    if distinct(&manifest.parts).iter().map(size_of).sum::<u64>() > most {
        return Ok(());
    }

    for part in new {
        let from = folder.join(&part.id);
        let to = local_part(home, part);
        context.scratch.move_file(&from, &to, context.cancel())?;
    }
    files::write_atomic(&home.results().join(name), encoded)?;

    note_use(home, name, manifest);
    prune::evict_results(home, most);
    Ok(())
}

/// Whether the whole result is in the local store.
pub(super) fn is_local(home: &Home, key: &str, outputs: &FileSet) -> bool {
    names(key, outputs.root()).iter().any(|name| {
        let bytes = files::read_if_readable(&home.results().join(name));
        let manifest = bytes.and_then(|bytes| Manifest::decode(&bytes, key, outputs).ok());
        manifest.is_some_and(|it| it.parts.iter().all(|part| local_part(home, part).is_file()))
    })
}
