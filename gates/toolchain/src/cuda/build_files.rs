//! Whether a project's own files may choose nvcc's host compiler.

use std::path::{Path, PathBuf};

use tracing::debug;

use super::nvcc_call::ALLOW_ANY;

/// A file with one of these words may choose the compiler, or turn nvcc's check off.
const TELLING_WORDS: [&str; 6] = [
    "ccbin",
    "CCBIN",
    "compiler-bindir",
    "CUDA_HOST_COMPILER",
    "CUDAHOSTCXX",
    ALLOW_ANY,
];
const DEEPEST_BUILD_FILE: usize = 5;
const LARGEST_BUILD_FILE: u64 = 256 << 10;

/// Any file may be a build script, and what a script really passes cannot be told without running
/// it. The answer only softens an error, so what cannot be read is skipped.
pub(super) fn file_naming_a_compiler(checkout: &Path) -> Option<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(checkout);
    walk.standard_filters(false)
        .max_depth(Some(DEEPEST_BUILD_FILE))
        .max_filesize(Some(LARGEST_BUILD_FILE))
        .filter_entry(|entry| entry.depth() == 0 || may_hold_sources(entry.path()));

    for entry in walk.build() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                debug!("the search for build files skips a path: {error}");
                continue;
            }
        };

        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        if is_file && !is_prose(entry.path()) && has_telling_word(entry.path()) {
            return Some(entry.into_path());
        }
    }
    None
}

fn may_hold_sources(folder: &Path) -> bool {
    !folder.ends_with(".git") && !folder.join("CMakeCache.txt").exists()
}

fn is_prose(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ending == "md" || ending == "rst")
}

fn has_telling_word(file: &Path) -> bool {
    let bytes = match std::fs::read(file) {
        Ok(bytes) => bytes,
        Err(error) => {
            debug!(
                "the search for build files skips {}: {error}",
                file.display()
            );
            return false;
        }
    };

    TELLING_WORDS
        .iter()
        .any(|word| memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}
