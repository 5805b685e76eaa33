//! A project's own copy of xtask, as `xtask init --pin` writes one.
//!
//! This repository's package is built from it too. Its file is not the one that `cargo xtask` runs,
//! which Windows would not let a gate replace.

fn main() -> std::process::ExitCode {
    xtask::main()
}
