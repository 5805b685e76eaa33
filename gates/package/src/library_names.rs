//! Lists of libraries, links or symbols in a config, such as `exclude` and `allow-missing`.

use std::io;

use gates_host::glob;
use globset::GlobMatcher;

/// Names or globs of libraries. Letter case does not count.
#[derive(Default)]
pub(crate) struct LibraryNames(Vec<GlobMatcher>);

impl LibraryNames {
    pub fn new(patterns: &[impl AsRef<str>]) -> io::Result<LibraryNames> {
        let mut matchers = Vec::new();
        for pattern in patterns {
            let glob = glob::compile(&pattern.as_ref().to_lowercase()).map_err(io::Error::other)?;
            matchers.push(glob.compile_matcher());
        }
        Ok(LibraryNames(matchers))
    }

    /// Whether an entry of either list, taken as a name, is in the other.
    pub fn overlaps(&self, other: &LibraryNames) -> bool {
        self.0.iter().any(|it| other.contains(it.glob().glob()))
            || other.0.iter().any(|it| self.contains(it.glob().glob()))
    }

    /// A file may be listed by its name, or by any end of its path.
    pub fn has_file(&self, path: &str) -> bool {
        let mut ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        self.contains(path) || ends.any(|end| self.contains(end))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.is_match(name.to_lowercase()))
    }
}
