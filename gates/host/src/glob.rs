//! Finding files by pattern, with the same answer on both systems.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::cancel::CancelToken;
use crate::{Os, walk};

/// A path in which only some pieces may hold wildcards: written text globs, a value never does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pattern {
    pieces: Vec<(String, bool)>,
}

/// The part of a pattern between two slashes.
#[derive(Default)]
struct Segment {
    text: String,
    /// `text` in globset's syntax, with the wildcards of values escaped.
    glob: String,
    wild: bool,
}

/// Compiles a glob in which `*` stays within a folder and a backslash escapes. globset does neither
/// by default.
pub fn compile(glob: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(glob)
        .literal_separator(true)
        .backslash_escape(true)
        .allow_unclosed_class(true)
        .build()
}

impl Pattern {
    /// A pattern that matches just this path.
    pub fn literal(text: &str) -> Pattern {
        Pattern {
            pieces: vec![(text.to_owned(), false)],
        }
    }

    /// A pattern whose wildcards count.
    pub fn wild(text: &str) -> Pattern {
        Pattern {
            pieces: vec![(text.to_owned(), true)],
        }
    }

    pub fn push_literal(&mut self, text: &str) {
        self.pieces.push((text.to_owned(), false));
    }

    pub fn push_wild(&mut self, text: &str) {
        self.pieces.push((text.to_owned(), true));
    }

    /// The pattern as one text, for messages.
    pub fn text(&self) -> String {
        self.pieces.iter().map(|(text, _)| text.as_str()).collect()
    }

    /// Each piece, and whether its wildcards count.
    pub fn pieces(&self) -> impl Iterator<Item = (&str, bool)> {
        self.pieces
            .iter()
            .map(|(text, wild)| (text.as_str(), *wild))
    }

    /// Whether there is a wildcard that counts.
    pub fn is_wild(&self) -> bool {
        self.pieces
            .iter()
            .any(|(text, wild)| *wild && text.contains(['*', '?', '[', '{']))
    }

    fn segments(&self) -> Vec<Segment> {
        let mut segments = Vec::new();
        let mut current = Segment::default();
        for (text, wild) in self.pieces() {
            for c in text.chars() {
                if c == '/' || (c == '\\' && Os::HERE == Os::Windows) {
                    segments.push(std::mem::take(&mut current));
                    continue;
                }

                if c == '\\' || (!wild && "*?[]{},!".contains(c)) {
                    current.glob.push('\\');
                }

                current.wild |= wild && "*?[{".contains(c);
                current.glob.push(c);
                current.text.push(c);
            }
        }

        segments.push(current);
        segments
    }

    /// What follows `base`, in globset's syntax.
    pub(crate) fn wild_part(&self) -> String {
        let segments = self.segments();
        segments
            .iter()
            .skip_while(|segment| !segment.wild)
            .map(|segment| segment.glob.as_str())
            .filter(|glob| !glob.is_empty())
            .collect::<Vec<_>>()
            .join("/")
    }

    pub fn without_trailing_slash(&self) -> Pattern {
        let mut pieces = self.pieces.clone();
        while let Some((text, _)) = pieces.last_mut() {
            text.truncate(text.trim_end_matches('/').len());
            if !text.is_empty() {
                break;
            }
            pieces.pop();
        }
        Pattern { pieces }
    }

    /// The pattern behind some written text.
    pub fn with_prefix(&self, written: &str) -> Pattern {
        let mut pattern = Pattern::wild(written);
        pattern.pieces.extend_from_slice(&self.pieces);
        pattern
    }

    /// The rest, if the pattern starts with this written character.
    pub fn without_prefix(&self, prefix: char) -> Option<Pattern> {
        let ((first, true), rest) = self.pieces.split_first()? else {
            return None;
        };
        let first = first.strip_prefix(prefix)?;

        let rest = Pattern {
            pieces: rest.to_vec(),
        };
        Some(rest.with_prefix(first))
    }

    /// The leading part that holds no wildcard.
    pub fn base(&self) -> PathBuf {
        let segments = self.segments();
        let plain = segments.iter().take_while(|segment| !segment.wild).count();
        let mut text = segments[..plain]
            .iter()
            .map(|segment| segment.text.as_str())
            .collect::<Vec<_>>()
            .join("/");

        if plain > 0 && plain < segments.len() {
            text.push('/');
        }
        PathBuf::from(text)
    }

    /// The existing paths that match from `dir`, sorted, and spelt as the pattern spells them.
    ///
    /// As in a shell, a wildcard matches no leading dot. `**` crosses folders, but no link.
    pub fn expand(&self, dir: &Path, cancel: &CancelToken) -> io::Result<Vec<PathBuf>> {
        let segments = self.segments();
        let plain = segments.iter().take_while(|segment| !segment.wild).count();

        // A set, since a path can be reached in many ways when there are several `**`.
        let mut found = Paths::from([self.base().into_os_string()]);
        for (index, segment) in segments.iter().enumerate().skip(plain) {
            let search = Search {
                dir,
                cancel,
                found: Paths::new(),
                visited: Paths::new(),
            };
            found = search.run(&found, segment, index + 1 == segments.len())?;
        }

        Ok(found
            .into_iter()
            .map(PathBuf::from)
            .filter(|path| dir.join(path).symlink_metadata().is_ok())
            .collect())
    }
}

/// Sorted by their bytes.
type Paths = BTreeSet<OsString>;

/// Joins with `/` on every system, so that a child process gets the same argument on both.
fn child(parent: &OsStr, name: &OsStr) -> OsString {
    let mut path = parent.to_owned();
    if !path.is_empty() && !path.as_encoded_bytes().ends_with(b"/") {
        path.push("/");
    }

    path.push(name);
    path
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// The search for one segment of a pattern. As in a shell, a folder that cannot be read is empty.
struct Search<'a> {
    dir: &'a Path,
    cancel: &'a CancelToken,
    found: Paths,
    visited: Paths,
}

impl Search<'_> {
    /// Finds what `segment` matches in each of `folders`.
    fn run(mut self, folders: &Paths, segment: &Segment, is_last: bool) -> io::Result<Paths> {
        if segment.glob == "**" {
            let meaning = if is_last {
                DoubleStar::EveryFile
            } else {
                DoubleStar::AnyFolder
            };
            for folder in folders {
                self.descend(folder, meaning)?;
            }
        } else if segment.wild {
            let matcher = compile(&segment.glob)
                .map_err(io::Error::other)?
                .compile_matcher();
            for folder in folders {
                self.match_names(folder, &matcher)?;
            }
        } else {
            for folder in folders {
                self.found.insert(child(folder, segment.text.as_ref()));
            }
        }
        Ok(self.found)
    }

    /// Each folder's state is its path as the pattern spells it.
    fn enter(&self, walk: &mut walk::Sorted<OsString>, folder: OsString) -> io::Result<()> {
        self.cancel.check()?;
        walk.enter_if_readable(&self.dir.join(&folder), folder);
        Ok(())
    }

    fn match_names(&mut self, folder: &OsStr, matcher: &GlobMatcher) -> io::Result<()> {
        let wants_hidden = matcher.glob().glob().starts_with('.');
        let mut walk = walk::Sorted::new();
        self.enter(&mut walk, folder.to_owned())?;

        while let Some((entry, folder)) = walk.next() {
            if (wants_hidden || !is_hidden(&entry.name)) && matcher.is_match(&entry.name) {
                self.found.insert(child(folder, &entry.name));
            }
        }
        Ok(())
    }

    fn descend(&mut self, top: &OsStr, meaning: DoubleStar) -> io::Result<()> {
        let mut walk = walk::Sorted::new();
        self.enter_once(&mut walk, top.to_owned(), meaning)?;

        while let Some((entry, folder)) = walk.next() {
            if is_hidden(&entry.name) {
                continue;
            }

            if entry.is_folder() {
                let inner = child(folder, &entry.name);
                self.enter_once(&mut walk, inner, meaning)?;
            } else if meaning == DoubleStar::EveryFile {
                self.found.insert(child(folder, &entry.name));
            }
        }
        Ok(())
    }

    fn enter_once(
        &mut self,
        walk: &mut walk::Sorted<OsString>,
        folder: OsString,
        meaning: DoubleStar,
    ) -> io::Result<()> {
        if !self.visited.insert(folder.clone()) {
            return Ok(());
        }

        if meaning == DoubleStar::AnyFolder {
            self.found.insert(folder.clone());
        }
        self.enter(walk, folder)
    }
}

/// What a `**` stands for.
#[derive(Clone, Copy, PartialEq)]
enum DoubleStar {
    /// In the middle of a pattern. The folder in which the search starts is one of them.
    AnyFolder,
    /// At the end of a pattern.
    EveryFile,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    fn expand(pattern: &Pattern, names: &[&str]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        for name in names {
            files::write_atomic(&dir.path().join(name), b"").unwrap();
        }

        let found = pattern.expand(dir.path(), &CancelToken::default()).unwrap();
        found.iter().map(|path| files::slashed(path)).collect()
    }

    #[test]
    fn wildcards_match_as_in_a_shell() {
        let names = [
            "a.c",
            "B.c",
            ".hidden.c",
            "src/b.c",
            "src/deep/c.c",
            "src/.git/d.c",
        ];
        assert_eq!(expand(&Pattern::wild("*.c"), &names), ["B.c", "a.c"]);
        assert_eq!(expand(&Pattern::wild(".*.c"), &names), [".hidden.c"]);
        assert_eq!(
            expand(&Pattern::wild("**/?.c"), &names),
            ["B.c", "a.c", "src/b.c", "src/deep/c.c"]
        );
        assert_eq!(
            expand(&Pattern::wild("src/**"), &names),
            ["src/b.c", "src/deep/c.c"]
        );
        assert_eq!(expand(&Pattern::wild("*/deep"), &names), ["src/deep"]);
    }

    #[test]
    fn a_wildcard_inside_a_value_is_plain_text() {
        let mut pattern = Pattern::literal("[ab]");
        pattern.push_wild("*");
        assert_eq!(expand(&pattern, &["a.c", "[ab].c"]), ["[ab].c"]);
    }

    #[test]
    fn many_double_stars_find_a_path_once() {
        let deep = "d/".repeat(30) + "b";
        assert_eq!(
            expand(&Pattern::wild(&("**/".repeat(12) + "b")), &[&deep]),
            [deep.as_str()]
        );
        assert_eq!(
            expand(&Pattern::wild(&("**/d/".repeat(12) + "b")), &[&deep]),
            [deep.as_str()]
        );
    }

    #[test]
    fn a_stopped_token_ends_the_search() {
        let token = CancelToken::default();
        token.cancel();
        assert!(
            Pattern::wild("**/x")
                .expand(Path::new("."), &token)
                .is_err()
        );
    }
}
