//! A folder of links that shows a toolkit as NVIDIA's installer lays one out: with `bin`, `include`
//! and `lib64`. conda and the wheels lay theirs out otherwise, and xtask must not change those.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::store::Home;

use crate::folder::entries_if_readable;

/// The plan of such a folder.
pub(crate) struct View {
    /// Each link's path in the folder, and its target.
    links: BTreeMap<String, PathBuf>,
}

impl View {
    /// A view without libraries. `headers` is the folder of `cuda_runtime.h`.
    pub(super) fn new(root: &Path, headers: &Path) -> View {
        let mut links = BTreeMap::new();
        for (name, path) in named_entries(root) {
            if name != "include" && name != "lib64" {
                links.insert(name, path);
            }
        }

        // conda puts the headers of cuDNN and NCCL in the root's `include`.
        let mut view = View { links };
        view.add_headers(headers);
        view.add_headers(&root.join("include"));
        view
    }

    /// Adds the entries of a folder. A name that the view has already keeps its target.
    pub(super) fn add_headers(&mut self, folder: &Path) {
        for (name, path) in named_entries(folder) {
            self.links.entry(format!("include/{name}")).or_insert(path);
        }
    }

    /// Adds the files of a folder whose names, in lower case, start with `prefix`. A name that the
    /// view has already keeps its target.
    pub(super) fn add_libraries(&mut self, folder: &Path, prefix: &str) {
        // The entries are sorted, so a name without a version comes before those with one.
        for (name, path) in named_entries(folder) {
            if !name.to_lowercase().starts_with(prefix) {
                continue;
            }

            // `-lcudart` needs the name without a version.
            if let Some((stem, _)) = name.split_once(".so.") {
                self.add_library(&format!("{stem}.so"), &path);
            }
            self.add_library(&name, &path);
        }
    }

    fn add_library(&mut self, name: &str, target: &Path) {
        self.links
            .entry(format!("lib64/{name}"))
            .or_insert_with(|| target.to_owned());
    }

    /// The folder is named after the links, so a toolkit that gains a library gets a new view.
    pub fn folder(&self, home: &Home) -> PathBuf {
        let texts = self
            .links
            .iter()
            .flat_map(|(link, target)| [link.clone(), files::slashed(target)]);
        let key = hash::of_texts(texts);

        home.tools().join(format!("cuda-view-{}", &key[..16]))
    }

    pub fn create(&self, folder: &Path) -> io::Result<()> {
        for (link, target) in &self.links {
            let link = folder.join(link);
            files::create_parent(&link)?;
            files::symlink(target, &link).at("create the link", &link)?;
        }
        Ok(())
    }
}

/// The name and the path of each entry, sorted by name.
fn named_entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut named = Vec::new();
    for entry in entries_if_readable(folder) {
        let name = entry.file_name().to_string_lossy().into_owned();
        named.push((name, entry.path()));
    }
    named
}
