//! Reading a file of a tree whose path passes through links.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::error::GitError;
use super::{Entry, LINK, Repo, SUBMODULE};
use crate::RelPath;
use crate::files::{self, At};

/// The entry at or above `path`, and the rest of the path.
fn entry_on_the_way<'a>(entries: &'a [Entry], path: &Path) -> Option<(&'a Entry, PathBuf)> {
    for entry in entries {
        if let Ok(rest) = path.strip_prefix(entry.path.as_path()) {
            return Some((entry, rest.to_owned()));
        }
    }
    None
}

impl Repo {
    /// The file that a checkout of `entries` would have at `path`. `None` only if there would be
    /// no such file.
    ///
    /// `allow_outside` is asked before a file on the disk is read.
    pub fn read_through_links(
        &self,
        entries: &[Entry],
        path: &RelPath,
        allow_outside: &dyn Fn(&Path) -> io::Result<()>,
    ) -> io::Result<Option<Vec<u8>>> {
        let mut path = path.as_path().into_owned();
        for _ in 0..files::MOST_LINKS {
            if path.is_absolute() || path.components().next() == Some(Component::ParentDir) {
                let outside = self.top.join(&path);
                allow_outside(&outside)?;
                return std::fs::read(&outside).at("read", &outside).map(Some);
            }

            let Some((entry, rest)) = entry_on_the_way(entries, &path) else {
                return Ok(None);
            };

            match entry.mode {
                LINK => path = self.behind_link(entry, &rest)?,
                SUBMODULE => {
                    let Some(source) = self.submodule_source(&self.top, &entry.path) else {
                        return Err(GitError::InMissingSubmodule { path }.into());
                    };

                    let entries = source.tree_entries(&entry.id())?;
                    let path = RelPath::from(&*rest);
                    return source.read_through_links(&entries, &path, allow_outside);
                }
                _ if rest.as_os_str().is_empty() => return self.blob(&entry.id()),
                _ => return Ok(None),
            }
        }

        Err(GitError::LinkLoop { path }.into())
    }

    /// Where `rest` lies behind a link: from the top, or absolute if that is outside.
    fn behind_link(&self, link: &Entry, rest: &Path) -> io::Result<PathBuf> {
        let text = files::path_from_bytes(&self.stored_form(link)?);
        let target = files::link_target(&link.path.under(&self.top), &text);

        let path = files::normalize(&self.top.join(target).join(rest));
        Ok(path.strip_prefix(&self.top).unwrap_or(&path).to_owned())
    }
}
