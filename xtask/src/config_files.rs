//! Reading a config and the files that it includes from the disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gates_config::eval::load_config;
use gates_config::{Config, FILE, limits};
use gates_host::files::{self, At};
use gates_host::git;

use crate::error::Error;

#[derive(Debug, thiserror::Error)]
#[error("it lies outside the repository, so no other clone would have it")]
struct OutsideRepository;

/// `on_include` hears of each included file, also of one that is missing or has a mistake.
pub fn load(file: &Path, root: &Path, mut on_include: impl FnMut(&Path)) -> Result<Config, Error> {
    let bytes = read_up_to_limit(file)
        .at("read", file)
        .map_err(Error::usage)?;

    let mut read_included = |name: &str| {
        let path = locate_included(root, name)?;
        on_include(&path);

        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let bytes = read_up_to_limit(&path)?;

        // A link may lead anywhere.
        let real = files::canonical(&path)?;
        require_inside(&real, root)?;
        on_include(&real);
        Ok(bytes)
    };
    Ok(load_config(
        &files::shown(file, root),
        &bytes,
        &mut read_included,
    )?)
}

/// `name` is the file's path from the root.
pub fn locate_included(root: &Path, name: &str) -> io::Result<PathBuf> {
    let path = files::normalize(&root.join(name));
    require_inside(&path, root)?;
    Ok(path)
}

/// Without git, the project's root is the boundary.
pub fn require_inside(path: &Path, root: &Path) -> io::Result<()> {
    if path.starts_with(git::top_or_itself(root)) {
        return Ok(());
    }
    Err(io::Error::other(OutsideRepository))
}

/// Reads one byte more than a config may have, so that the parser can refuse a larger one.
pub fn read_up_to_limit(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = limits::FILE_BYTES as u64 + 1;
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The nearest folder from `start` upward that holds a config, or else `start` itself.
pub fn nearest_root(start: &Path) -> PathBuf {
    let found = start.ancestors().find(|folder| folder.join(FILE).is_file());
    found.unwrap_or(start).to_owned()
}
