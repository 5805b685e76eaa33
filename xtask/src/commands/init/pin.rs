//! `--pin`: the crate and the alias with which `cargo xtask` builds this version.

use std::io;
use std::path::Path;

use super::new_config::string;
use super::{create, write_unless_there};

pub const BUILD_FOLDER: &str = "xtask/target";
pub const ADVICE: &str = "for `cargo xtask gate`, copy this program to `cargo-xtask` on PATH, \
                          or pin a version with `xtask init --pin GIT_URL`";
const CARGO_CONFIG: &str = ".cargo/config.toml";
const ALIAS: &str = r#"xtask = "run --quiet --manifest-path xtask/Cargo.toml --profile xtask --""#;
const MAIN: &str = "fn main() -> std::process::ExitCode {\n    xtask::main()\n}\n";
/// The same as this workspace's own. A test compares them.
const PROFILE: &str = include_str!("profile.toml");

/// Returns the lines that say what was written.
pub fn write(root: &Path, url: &str) -> io::Result<Vec<String>> {
    let url = string(url);
    let version = env!("CARGO_PKG_VERSION");
    let manifest = format!(
        r#"[package]
name = "run-gates"
edition = "2024"
publish = false

[dependencies]
xtask = {{ git = {url}, version = "={version}" }}

[workspace]

{PROFILE}"#
    );
    let was_taken = ["xtask/Cargo.toml", "xtask/src/main.rs", CARGO_CONFIG]
        .iter()
        .any(|name| root.join(name).exists());
    let mut lines = vec![
        write_unless_there(root, "xtask/Cargo.toml", &manifest)?,
        write_unless_there(root, "xtask/src/main.rs", MAIN)?,
    ];
    if create(&root.join(CARGO_CONFIG), &format!("[alias]\n{ALIAS}\n"))? {
        lines.push(format!("wrote {CARGO_CONFIG}"));
    } else {
        lines.push(format!("kept {CARGO_CONFIG}; add under [alias]: {ALIAS}"));
    }

    if !was_taken {
        lines.push("`cargo xtask gate` now builds this version; commit the xtask/Cargo.lock that it writes".to_owned());
    }
    Ok(lines)
}
