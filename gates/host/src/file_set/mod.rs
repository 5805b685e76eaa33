//! Listing the files that a set of globs means, with their stamps.

mod search;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use globset::{GlobSet, GlobSetBuilder};

use self::search::Selection;
use crate::cancel::CancelToken;
use crate::env::Env;
use crate::files::{self, At};
use crate::glob::{self, Pattern};
use crate::ignored::Rules;
use crate::process::Owner;
use crate::stamp::{Kind, Stamp};
use crate::{RelPath, sys};

/// A file, a link or a folder, as it was when it was listed.
#[derive(Clone)]
pub struct Stamped {
    pub path: RelPath,
    pub stamp: Stamp,
}

/// What a [`FileSet`] finds on disk.
#[derive(Default)]
pub struct Matches {
    /// Sorted by path.
    pub files: Vec<Stamped>,
    /// The globs, as written, that match nothing.
    pub unmatched: Vec<String>,
}

impl Matches {
    fn sort(&mut self) {
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.files.dedup_by(|a, b| a.path == b.path);
    }
}

/// The files that a list of globs means, such as a gate's `sources`.
///
/// A path without a wildcard means all that is below it too. A wildcard matches a leading dot.
pub struct FileSet {
    root: PathBuf,
    starts: Vec<WalkStart>,
    wanted: GlobSet,
    unwanted: GlobSet,
}

/// Where the walk for one glob starts.
struct WalkStart {
    written: String,
    path: PathBuf,
    /// The glob can match only directly inside `path`.
    is_shallow: bool,
    is_wild: bool,
    /// The glob's indices in `FileSet::wanted`.
    globs: Range<usize>,
}

/// The globs for what a pattern matches, and for all that a matching folder holds.
fn globs_of(pattern: &Pattern, start: &Path, root: &Path) -> io::Result<[globset::Glob; 2]> {
    let mut own = globset::escape(&RelPath::of(start, root).to_string_lossy()).replace('\\', r"\\");
    let wild = pattern.wild_part();
    if !own.is_empty() && !wild.is_empty() {
        own.push('/');
    }
    own.push_str(&wild);

    let below = if own.is_empty() {
        "**".to_owned()
    } else {
        format!("{own}/**")
    };
    Ok([
        glob::compile(&own).map_err(io::Error::other)?,
        glob::compile(&below).map_err(io::Error::other)?,
    ])
}

impl FileSet {
    /// A pattern that starts with a written `!` leaves files out.
    pub fn new(root: &Path, patterns: &[Pattern]) -> io::Result<FileSet> {
        let mut wanted = GlobSetBuilder::new();
        let mut unwanted = GlobSetBuilder::new();
        let mut starts = Vec::new();

        for written in patterns {
            let excluded = written.without_prefix('!');
            let pattern = excluded.as_ref().unwrap_or(written);
            let path = files::normalize(&root.join(pattern.base()));
            let [own, below] = globs_of(pattern, &path, root)?;
            if excluded.is_some() {
                unwanted.add(own).add(below);
                continue;
            }

            wanted.add(own).add(below);
            let wild = pattern.wild_part();
            let first = 2 * starts.len();
            starts.push(WalkStart {
                written: written.text(),
                path,
                is_shallow: !wild.is_empty() && !wild.contains('/') && !wild.contains("**"),
                is_wild: !wild.is_empty(),
                globs: first..first + 2,
            });
        }

        Ok(FileSet {
            root: root.to_owned(),
            starts,
            wanted: wanted.build().map_err(io::Error::other)?,
            unwanted: unwanted.build().map_err(io::Error::other)?,
        })
    }

    /// Whether a path from the root is in the set: a [`RelPath`], or text that is spelt like one.
    pub fn has(&self, path: &(impl AsRef<[u8]> + ?Sized)) -> bool {
        self.wanted
            .is_match(sys::files::bytes_as_path(path.as_ref()))
            && !self.leaves_out(path)
    }

    /// Whether a `!glob` matches the path.
    pub fn leaves_out(&self, path: &(impl AsRef<[u8]> + ?Sized)) -> bool {
        !self.unwanted.is_empty()
            && self
                .unwanted
                .is_match(sys::files::bytes_as_path(path.as_ref()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the walks start.
    pub fn starts(&self) -> impl Iterator<Item = &Path> {
        self.starts.iter().map(|start| start.path.as_path())
    }

    /// Every file, link and folder that matches, whatever git ignores.
    pub fn all(&self, cancel: &CancelToken) -> io::Result<Matches> {
        self.list(Selection::Everything, cancel)
    }

    /// As `all`, with what each link leads to inside the root, such as the library behind
    /// `libfoo.so`.
    pub fn outputs(&self, cancel: &CancelToken) -> io::Result<Matches> {
        let mut matches = self.all(cancel)?;
        matches.files.retain(|file| {
            file.stamp.kind != Kind::Link || !self.is_relocated_start(&file.path.under(&self.root))
        });

        self.follow_links(matches, Selection::Everything, cancel, |link| {
            let target = files::link_target(link, &link.read_link().at("read", link)?);
            let is_new =
                target.starts_with(&self.root) && !self.has(&RelPath::of(&target, &self.root));
            Ok(is_new.then_some(target))
        })
    }

    /// Whether the user has put an output folder elsewhere, such as on another disk. The link to it
    /// is theirs, and no output.
    fn is_relocated_start(&self, link: &Path) -> bool {
        self.starts().any(|start| start == link)
            && files::canonical(link)
                .is_ok_and(|real| real.is_dir() && !real.starts_with(&self.root))
    }

    /// The files and links that match, less what git ignores, and with what the links lead to.
    pub fn sources(&self, env: &Env, owner: &Owner) -> io::Result<Matches> {
        let rules = Rules::at_top_above(&self.root, env, owner);
        let selection = Selection::Sources(&rules);

        // A broken link counts as a link, with nothing behind it.
        let matches = self.list(selection, &owner.cancel)?;
        self.follow_links(matches, selection, &owner.cancel, |link| {
            Ok(files::canonical(link).ok())
        })
    }

    /// Adds what the links among `matches` lead to. `target_of` gives `None` for a link that is not
    /// to be followed.
    fn follow_links(
        &self,
        mut matches: Matches,
        selection: Selection,
        cancel: &CancelToken,
        target_of: impl Fn(&Path) -> io::Result<Option<PathBuf>>,
    ) -> io::Result<Matches> {
        let mut followed = BTreeSet::new();

        // The list grows as links are followed.
        let mut next = 0;
        while let Some(file) = matches.files.get(next) {
            next += 1;
            if file.stamp.kind != Kind::Link {
                continue;
            }

            let link = file.path.under(&self.root);
            let Some(target) = target_of(&link)? else {
                continue;
            };

            // A link to a folder above itself adds nothing but a loop.
            if !link.starts_with(&target) && followed.insert(target.clone()) {
                let behind =
                    FileSet::new(&self.root, &[Pattern::literal(&files::slashed(&target))])?;
                matches.files.extend(behind.list(selection, cancel)?.files);
            }
        }

        if !followed.is_empty() {
            matches.sort();
        }
        Ok(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(globs: &[&str]) -> (Vec<String>, Vec<String>) {
        let dir = tempfile::tempdir().unwrap();
        for name in ["a.c", "src/.b.c", "src/gen/c.c", "src/c.o", "docs/x.md"] {
            files::write_atomic(&dir.path().join(name), b"").unwrap();
        }

        files::write_atomic(&dir.path().join(".gitignore"), b"*.o\n.gitignore\n").unwrap();
        let patterns: Vec<Pattern> = globs.iter().map(|glob| Pattern::wild(glob)).collect();
        let set = FileSet::new(dir.path(), &patterns).unwrap();
        let matches = set.sources(&Env::default(), &Owner::standalone()).unwrap();
        (
            matches
                .files
                .into_iter()
                .map(|file| file.path.to_string())
                .collect(),
            matches.unmatched,
        )
    }

    #[test]
    fn a_folder_brings_all_that_git_does_not_ignore() {
        assert_eq!(sources(&["src"]).0, ["src/.b.c", "src/gen/c.c"]);
    }

    #[test]
    fn a_star_stays_in_its_folder_and_an_exclamation_mark_leaves_out() {
        assert_eq!(sources(&["*.c"]).0, ["a.c"]);
        assert_eq!(sources(&["**/*.c", "!src/gen"]).0, ["a.c", "src/.b.c"]);
    }

    #[test]
    fn each_glob_that_matches_nothing_is_named() {
        assert_eq!(sources(&["**/*.cu", "docs", "lib"]).1, ["**/*.cu", "lib"]);
    }
}
