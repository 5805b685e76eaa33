//! Where the tests find their programs and the repository.

use std::path::{Path, PathBuf};

pub fn canonical(path: impl AsRef<Path>) -> PathBuf {
    gates_host::files::canonical(path.as_ref()).unwrap()
}

/// The binary under test.
pub fn xtask() -> PathBuf {
    canonical(env!("CARGO_BIN_EXE_xtask-under-test"))
}

/// The program in tests/helper.
pub fn helper() -> PathBuf {
    canonical(env!("CARGO_BIN_EXE_helper"))
}

/// The root of this repository.
pub fn repository() -> PathBuf {
    canonical(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
}

/// A variable that CI sets for the tests that need more than Rust and git.
pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; see docs/development.md for the tools that this test needs")
    })
}
