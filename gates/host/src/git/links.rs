//! Reading a file of a tree whose path passes through links.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::{Entry, LINK, Repo, SUBMODULE};
use crate::files::{self, At};

const MOST_LINKS: usize = 40;

impl Repo {
    /// The file that a checkout of `entries` would have at `path`. `None` only if it would have none.
    pub fn read_through_links(&self, entries: &[Entry], path: &str) -> io::Result<Option<Vec<u8>>> {
        let mut path = PathBuf::from(path);
        for _ in 0..MOST_LINKS {
            if path.is_absolute() || path.components().next() == Some(Component::ParentDir) {
                let outside = self.top.join(&path);
                return std::fs::read(&outside).at("read", &outside).map(Some);
            }

            let reached = |entry: &Entry| {
                path.strip_prefix(files::path_from_bytes(&entry.path))
                    .ok()
                    .map(Path::to_owned)
            };

            let Some((entry, rest)) = entries
                .iter()
                .find_map(|entry| Some((entry, reached(entry)?)))
            else {
                return Ok(None);
            };

            let name = files::path_from_bytes(&entry.path);
            match entry.mode {
                LINK => {
                    let text = files::path_from_bytes(&self.blob(&entry.id())?.unwrap_or_default());
                    path = files::normalize(
                        &self
                            .top
                            .join(files::link_target(&self.top.join(name), &text))
                            .join(rest),
                    );
                    path = path
                        .strip_prefix(&self.top)
                        .map_or(path.clone(), Path::to_owned);
                }
                SUBMODULE => {
                    let missing = || {
                        io::Error::other(format!(
                            "{} lies in a submodule that is not here",
                            files::slashed(&path)
                        ))
                    };

                    let source = self
                        .submodule_source(&self.top, &entry.path)
                        .ok_or_else(missing)?;
                    return source.read_through_links(
                        &source.tree_entries(&entry.id())?,
                        &files::slashed(&rest),
                    );
                }
                _ if rest.as_os_str().is_empty() => return self.blob(&entry.id()),
                _ => return Ok(None),
            }
        }

        Err(io::Error::other(format!(
            "the links to {} go in a circle",
            files::slashed(&path)
        )))
    }
}
