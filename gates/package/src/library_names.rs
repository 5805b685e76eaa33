//! Lists of libraries in a config, such as `exclude` and `allow-missing`.

use std::io;

use gates_host::glob;
use globset::GlobMatcher;

/// Names or globs of libraries. Letter case does not count.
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

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.is_match(name.to_lowercase()))
    }
}
