//! Links among artifacts. A CI service keeps no link, so people get what each leads to, under the
//! link's name. A later job gets the link, and needs its target.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};

/// Why nothing is kept in a link's place.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfollowed {
    #[error("leads nowhere")]
    Dangling,
    #[error("leads to a folder that holds it")]
    Circular,
    #[error("leads out of the project")]
    Outside,
}

/// Follows links, but only to the project's files and to other artifacts. No file of the host is
/// to be published by accident.
pub(super) struct LinkFollower {
    root: PathBuf,
    /// The real places of the artifacts that are no links.
    artifacts: BTreeSet<PathBuf>,
}

impl LinkFollower {
    pub(super) fn new(root: &Path, artifacts: &BTreeSet<PathBuf>) -> io::Result<LinkFollower> {
        let mut real = BTreeSet::new();
        for path in artifacts.iter().filter(|path| !path.is_symlink()) {
            real.insert(files::canonical(path).at("read", path)?);
        }

        Ok(LinkFollower {
            root: files::canonical(root).at("read", root)?,
            artifacts: real,
        })
    }

    /// The files that a link stands for, by their names through it: the link itself if it leads to
    /// a file, and all files below it if it leads to a folder.
    pub(super) fn files_of(&self, link: &Path) -> io::Result<Result<Vec<PathBuf>, Unfollowed>> {
        let Ok(target) = files::canonical(link) else {
            return Ok(Err(Unfollowed::Dangling));
        };
        if holds(&target, link)? {
            return Ok(Err(Unfollowed::Circular));
        }

        let mut from_target = self.artifacts.range(target.clone()..);
        let holds_artifact = from_target
            .next()
            .is_some_and(|first| first.starts_with(&target));
        if !holds_artifact && !target.starts_with(&self.root) {
            return Ok(Err(Unfollowed::Outside));
        }

        let mut found = Vec::new();
        files::walk(&target, &mut |path, _| {
            if self.may_publish(path) {
                let below = path.components().skip(target.components().count());
                found.push(link.components().chain(below).collect());
            }
            Ok(())
        })?;
        Ok(Ok(found))
    }

    fn may_publish(&self, path: &Path) -> bool {
        files::canonical(path).is_ok_and(|real| {
            real.is_file() && (real.starts_with(&self.root) || self.artifacts.contains(&real))
        })
    }
}

/// Whether a link lies in `target`, which is a real place.
fn holds(target: &Path, link: &Path) -> io::Result<bool> {
    let folder = link.parent().unwrap_or(link);
    Ok(files::canonical(folder)
        .at("read", folder)?
        .starts_with(target))
}

/// `paths`, and all below the root that their links lead to, through any number of links.
pub(super) fn with_targets(root: &Path, paths: BTreeSet<PathBuf>) -> io::Result<BTreeSet<PathBuf>> {
    let mut unvisited = Vec::from_iter(paths.iter().cloned());
    let mut all = paths;

    while let Some(link) = unvisited.pop() {
        if !link.is_symlink() {
            continue;
        }

        let written = link.read_link().at("read", &link)?;
        let target = files::normalize(&link.with_file_name(written));
        if !target.starts_with(root) || link.starts_with(&target) || !target.exists() {
            continue;
        }

        // What lies behind a link to a folder arrives with that link's own target.
        let mut on_the_way = target.ancestors().take_while(|folder| *folder != root);
        let start = on_the_way.find(|path| path.is_symlink() && !link.starts_with(path));

        files::walk(start.unwrap_or(&target), &mut |path, meta| {
            if !meta.is_dir() && all.insert(path.to_owned()) {
                unvisited.push(path.to_owned());
            }
            Ok(())
        })?;
    }
    Ok(all)
}
