//! Whether a project's own files may choose nvcc's host compiler.

use std::path::{Path, PathBuf};

use gates_host::files;
use gates_host::walk::{Entry, Sorted};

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
    let mut walk = Sorted::new();
    walk.enter_if_readable(checkout, 1);

    while let Some((entry, &depth)) = walk.next() {
        if entry.name == ".git" {
            continue;
        }

        let path = entry.path();
        if entry.is_folder() {
            if depth < DEEPEST_BUILD_FILE && !is_build_folder(&path) {
                walk.enter_if_readable(&path, depth + 1);
            }
        } else if is_small_file(&entry) && !is_prose(&path) && has_telling_word(&path) {
            return Some(path);
        }
    }
    None
}

fn is_build_folder(folder: &Path) -> bool {
    folder.join("CMakeCache.txt").exists()
}

fn is_small_file(entry: &Entry) -> bool {
    let meta = entry.inner.metadata();
    meta.is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST_BUILD_FILE)
}

fn is_prose(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ending == "md" || ending == "rst")
}

fn has_telling_word(file: &Path) -> bool {
    let Some(bytes) = files::read_if_readable(file) else {
        return false;
    };

    TELLING_WORDS
        .iter()
        .any(|word| memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_be_a_build_script_counts() {
        let checkout = tempfile::tempdir().unwrap();
        let top = checkout.path();
        for name in [
            ".git/config",
            "README.md",
            "build/CMakeCache.txt",
            "a/b/c/d/e/too-deep",
        ] {
            files::write_atomic(&top.join(name), b"-ccbin").unwrap();
        }
        files::write_atomic(&top.join("large"), &b"-ccbin".repeat(1 << 16)).unwrap();
        assert_eq!(file_naming_a_compiler(top), None);

        let script = top.join("a/b/c/d/Makefile");
        files::write_atomic(&script, b"-ccbin").unwrap();
        assert_eq!(file_naming_a_compiler(top), Some(script));
    }
}
