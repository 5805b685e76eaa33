//! Finding files by pattern, with the same answer on both systems.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::{Os, files};

/// A path in which only some pieces may hold wildcards: written text globs, a value never does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pattern {
    pieces: Vec<(String, bool)>,
}

#[derive(Default)]
struct Segment {
    text: String,
    glob: String,
    wild: bool,
}

/// `*` stays within a folder and backslash escapes, which globset does not do by default.
pub fn compile(glob: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).allow_unclosed_class(true).build()
}

impl Pattern {
    pub fn literal(text: &str) -> Pattern {
        Pattern { pieces: vec![(text.to_owned(), false)] }
    }

    pub fn wild(text: &str) -> Pattern {
        Pattern { pieces: vec![(text.to_owned(), true)] }
    }

    pub(crate) fn push_literal(&mut self, text: &str) {
        self.pieces.push((text.to_owned(), false));
    }

    pub(crate) fn push_wild(&mut self, text: &str) {
        self.pieces.push((text.to_owned(), true));
    }

    pub fn text(&self) -> String {
        self.pieces.iter().map(|(text, _)| text.as_str()).collect()
    }

    /// Each piece, and whether its wildcards count.
    pub fn pieces(&self) -> impl Iterator<Item = (&str, bool)> {
        self.pieces.iter().map(|(text, wild)| (text.as_str(), *wild))
    }

    pub(crate) fn is_wild(&self) -> bool {
        self.pieces.iter().any(|(text, wild)| *wild && text.contains(['*', '?', '[', '{']))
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

    pub(crate) fn without_trailing_slash(&self) -> Pattern {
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

    pub(crate) fn with_prefix(&self, written: &str) -> Pattern {
        Pattern { pieces: [(written.to_owned(), true)].into_iter().chain(self.pieces.clone()).collect() }
    }

    /// The rest, if the pattern starts with this written character.
    pub(crate) fn without_prefix(&self, prefix: char) -> Option<Pattern> {
        let ((first, wild), rest) = self.pieces.split_first()?;
        Some(Pattern { pieces: rest.to_vec() }.with_prefix(first.strip_prefix(prefix).filter(|_| *wild)?))
    }

    /// The leading part that holds no wildcard.
    pub fn base(&self) -> PathBuf {
        let segments = self.segments();
        let plain = segments.iter().take_while(|segment| !segment.wild).count();
        let mut text = segments[..plain].iter().map(|segment| segment.text.as_str()).collect::<Vec<_>>().join("/");
        if plain > 0 && plain < segments.len() {
            text.push('/');
        }
        PathBuf::from(text)
    }

    /// The existing paths that match from `dir`, sorted, and spelt as the pattern spells them.
    ///
    /// As in a shell, a wildcard matches no leading dot. `**` crosses folders, but no link.
    pub(crate) fn expand(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let segments = self.segments();
        let plain = segments.iter().take_while(|segment| !segment.wild).count();
        let mut found = vec![self.base()];
        for (index, segment) in segments.iter().enumerate().skip(plain) {
            let mut next = Vec::new();
            if segment.glob == "**" {
                let last = index + 1 == segments.len();
                found.iter().for_each(|path| descend(dir, path, last, &mut next));
            } else if segment.wild {
                let matcher = compile(&segment.glob).map_err(io::Error::other)?.compile_matcher();
                found.iter().for_each(|path| match_names(dir, path, &matcher, &mut next));
            } else {
                next.extend(found.iter().map(|path| child(path, segment.text.as_ref())));
            }
            found = next;
        }
        found.retain(|path| dir.join(path).symlink_metadata().is_ok());
        found.sort_by(|a, b| a.as_os_str().as_encoded_bytes().cmp(b.as_os_str().as_encoded_bytes()));
        found.dedup();
        Ok(found)
    }
}

/// Joins with `/` on every system, so that a child process gets the same argument on both.
fn child(parent: &Path, name: &OsStr) -> PathBuf {
    let mut path = parent.as_os_str().to_owned();
    if !path.is_empty() && !path.as_encoded_bytes().ends_with(b"/") {
        path.push("/");
    }
    path.push(name);
    path.into()
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn match_names(dir: &Path, parent: &Path, matcher: &GlobMatcher, found: &mut Vec<PathBuf>) {
    let wants_hidden = matcher.glob().glob().starts_with('.');
    for entry in files::list(&dir.join(parent)).unwrap_or_default() {
        let name = entry.file_name();
        if (wants_hidden || !is_hidden(&name)) && matcher.is_match(&name) {
            found.push(child(parent, &name));
        }
    }
}

/// A `**` in the middle stands for any folder, this one included; at the end, for every file.
fn descend(dir: &Path, parent: &Path, want_files: bool, found: &mut Vec<PathBuf>) {
    if !want_files {
        found.push(parent.to_owned());
    }
    for entry in files::list(&dir.join(parent)).unwrap_or_default() {
        let name = entry.file_name();
        if is_hidden(&name) {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            descend(dir, &child(parent, &name), want_files, found);
        } else if want_files {
            found.push(child(parent, &name));
        }
    }
}
