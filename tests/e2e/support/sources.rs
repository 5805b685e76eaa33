//! The product's own source files.

use std::path::PathBuf;

use gates_host::files;

use super::repository;

/// The folder of each crate, apart from that of the tests.
pub fn product_crates() -> Vec<PathBuf> {
    let top = repository();
    let mut crates = vec![top.join("xtask"), top.join("hooks")];
    for entry in files::list(&top.join("gates")).unwrap() {
        crates.push(entry.path());
    }
    crates
}

pub fn product_sources() -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for folder in product_crates() {
        files::walk(&folder.join("src"), &mut |path, _| {
            if path.extension().is_some_and(|ending| ending == "rs") {
                sources.push(path.to_owned());
            }
            Ok(())
        })
        .unwrap();
    }

    assert!(!sources.is_empty());
    sources
}
