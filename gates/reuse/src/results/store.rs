//! Where results lie: a manifest for each key, and the parts that all of them share.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gates_host::file_set::FileSet;
use gates_host::store::Home;
use gates_host::{files, hash};

use super::manifest::Manifest;
use super::parts::Part;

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

pub(super) fn remote_part(prefix: &str, part: &Part) -> String {
    format!("{prefix}results/2/parts/{}.zst", part.id)
}

pub(super) fn local_part(home: &Home, part: &Part) -> PathBuf {
    home.result_parts().join(format!("{}.zst", part.id))
}

/// A file's time says when it was last used. Returns whether it is there.
pub(super) fn note_use(path: &Path) -> bool {
    files::set_modified(path, SystemTime::now()).is_ok()
}

/// Whether the whole result is in the local store.
pub(super) fn is_local(home: &Home, key: &str, outputs: &FileSet) -> bool {
    names(key, outputs.root()).iter().any(|name| {
        let bytes = files::read_if_readable(&home.results().join(name));
        let manifest = bytes.and_then(|bytes| Manifest::decode(&bytes, key, outputs).ok());
        manifest.is_some_and(|it| it.parts.iter().all(|part| local_part(home, part).is_file()))
    })
}
