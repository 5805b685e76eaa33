//! Listing the files that a set of globs means, with their stamps.

mod walk;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobSet, GlobSetBuilder};

use super::cancel::CancelToken;
use super::env::Env;
use super::files::{self, At};
use super::git;
use super::glob::{self, Pattern};
use super::ignored::Rules;
use super::process::Owner;
use super::stamp::{Kind, Stamp};

/// A path from the root, with `/`, and its stamp.
pub type Stamped = (Vec<u8>, Stamp);

#[derive(Default)]
pub struct Matches {
    /// Sorted by name.
    pub files: Vec<Stamped>,
    /// The globs, as written, that match nothing.
    pub unmatched: Vec<String>,
}

impl Matches {
    fn sort(&mut self) {
        self.files.sort_by(|a, b| a.0.cmp(&b.0));
        self.files.dedup_by(|a, b| a.0 == b.0);
    }
}

/// A path without a wildcard means all that is below it too. A wildcard here matches a leading dot.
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
    shallow: bool,
    is_wild: bool,
    /// Its indices in `wanted`.
    globs: Range<usize>,
}

/// `path` from `root`, which for the root itself is empty.
fn name_of(path: &Path, root: &Path) -> String {
    files::slashed(path.strip_prefix(root).unwrap_or(path))
}

/// The globs for what a pattern matches, and for all that a matching folder holds.
fn globs_of(pattern: &Pattern, start: &Path, root: &Path) -> io::Result<[globset::Glob; 2]> {
    let base = globset::escape(&name_of(start, root)).replace('\\', r"\\");
    let parts: Vec<String> = [base, pattern.wild_part()]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    let own = parts.join("/");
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
            let shallow = !wild.is_empty() && !wild.contains('/') && !wild.contains("**");
            let first = 2 * starts.len();
            starts.push(WalkStart {
                written: written.text(),
                path,
                shallow,
                is_wild: !wild.is_empty(),
                globs: first..first + 2,
            });
        }

        let build = |set: GlobSetBuilder| set.build().map_err(io::Error::other);
        Ok(FileSet {
            root: root.to_owned(),
            starts,
            wanted: build(wanted)?,
            unwanted: build(unwanted)?,
        })
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.wanted.is_match(files::path_from_bytes(name)) && !self.leaves_out(name)
    }

    /// Whether a `!glob` matches it.
    pub fn leaves_out(&self, name: &[u8]) -> bool {
        !self.unwanted.is_empty() && self.unwanted.is_match(files::path_from_bytes(name))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the walks start.
    pub fn starts(&self) -> impl Iterator<Item = &Path> {
        self.starts.iter().map(|start| start.path.as_path())
    }

    /// As `all`, with what each link leads to inside the root, such as the library behind `libfoo.so`.
    pub fn outputs(&self, cancel: &CancelToken) -> io::Result<Matches> {
        let mut matches = self.all(cancel)?;

        // A folder that the user has put on another disk is their own arrangement.
        let is_arrangement = |path: &Path| {
            self.starts().any(|start| start == path)
                && files::canonical(path)
                    .is_ok_and(|real| real.is_dir() && !real.starts_with(&self.root))
        };

        matches.files.retain(|(name, stamp)| {
            stamp.kind != Kind::Link
                || !is_arrangement(&self.root.join(files::path_from_bytes(name)))
        });
        self.follow_links(matches, None, cancel, |link| {
            let target = files::link_target(link, &link.read_link().at("read", link)?);
            let is_new = target.starts_with(&self.root)
                && !self.has(name_of(&target, &self.root).as_bytes());
            Ok(if is_new { Some(target) } else { None })
        })
    }

    /// Every file, link and folder that matches, whatever git ignores.
    pub fn all(&self, cancel: &CancelToken) -> io::Result<Matches> {
        self.list(None, cancel)
    }

    /// The files and links that match, less what git ignores, and with what the links lead to.
    pub fn sources(&self, env: &Env, owner: &Owner) -> io::Result<Matches> {
        let top = git::top_of(&self.root).unwrap_or(&self.root);
        let rules = Rules::at_top(top, env, owner);
        let matches = self.list(Some(&rules), &owner.cancel)?;
        self.follow_links(matches, Some(&rules), &owner.cancel, |link| {
            Ok(files::canonical(link).ok())
        })
    }

    /// Adds what the links among `matches` lead to. `target_of` gives `None` for one that is not to be followed.
    fn follow_links(
        &self,
        mut matches: Matches,
        rules: Option<&Arc<Rules>>,
        cancel: &CancelToken,
        target_of: impl Fn(&Path) -> io::Result<Option<PathBuf>>,
    ) -> io::Result<Matches> {
        let mut followed = BTreeSet::new();

        // The list grows as links are followed.
        let mut next = 0;
        while let Some((name, stamp)) = matches.files.get(next) {
            next += 1;
            if stamp.kind != Kind::Link {
                continue;
            }

            let link = self.root.join(files::path_from_bytes(name));
            let Some(target) = target_of(&link)? else {
                continue;
            };

            // One that leads to a folder above itself adds nothing but a loop.
            if !link.starts_with(&target) && followed.insert(target.clone()) {
                let behind =
                    FileSet::new(&self.root, &[Pattern::literal(&files::slashed(&target))])?;
                matches.files.extend(behind.list(rules, cancel)?.files);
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
                .map(|(name, _)| String::from_utf8(name).unwrap())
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
