//! A folder of links that shows a toolkit as NVIDIA's installer lays one out: with `bin`, `include` and `lib64`.
//! conda's and the wheels' are laid out otherwise, and are not ours to change.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::store::Home;

/// Each link's path in the folder, and its target.
pub struct View(BTreeMap<String, PathBuf>);

impl View {
    pub fn new(root: &Path, headers: &Path) -> View {
        let mut links = BTreeMap::new();
        for (name, path) in entries(root).filter(|(name, _)| name != "include" && name != "lib64") {
            links.insert(name, path);
        }

        // conda puts the headers of cuDNN and NCCL in the former.
        for (name, path) in entries(&root.join("include")).chain(entries(headers)) {
            links.insert(format!("include/{name}"), path);
        }
        View(links)
    }

    /// Those of a folder whose names, in lower case, start with `prefix`. Earlier ones stay.
    pub fn add_libraries(&mut self, folder: &Path, prefix: &str) {
        // In the order of their names, so one without a version comes before those with one.
        for (name, path) in
            entries(folder).filter(|(name, _)| name.to_lowercase().starts_with(prefix))
        {
            // `-lcudart` needs the name without a version.
            if let Some((stem, _)) = name.split_once(".so.") {
                self.0
                    .entry(format!("lib64/{stem}.so"))
                    .or_insert(path.clone());
            }
            self.0.entry(format!("lib64/{name}")).or_insert(path);
        }
    }

    /// It goes by the content, so a toolkit that gains a library gets a new one.
    pub fn folder(&self, home: &Home) -> PathBuf {
        let key = hash::of_texts(
            self.0
                .iter()
                .flat_map(|(link, target)| [link.clone(), files::slashed(target)]),
        );
        home.tools().join(format!("cuda-view-{}", &key[..16]))
    }

    pub fn create(&self, folder: &Path) -> io::Result<()> {
        for (link, target) in &self.0 {
            let link = folder.join(link);
            files::create_parent(&link)?;
            files::symlink(target, &link).at("create the link", &link)?;
        }
        Ok(())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = files::list(folder).unwrap_or_default().into_iter();
    entries.map(|entry| {
        (
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        )
    })
}
