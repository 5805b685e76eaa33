//! `--pin`: the crate and the alias with which `cargo xtask` builds this version.

use std::io;
use std::path::Path;

use super::literal::string;
use super::new_file::{self, Outcome};

/// Where cargo builds the crate.
pub(super) const BUILD_FOLDER: &str = "xtask/target";

/// Printed when `--pin` is not given.
pub(super) const ADVICE: &str = "for `cargo xtask gate`, \
                                 copy this program to `cargo-xtask` on PATH, \
                                 or pin a version with `xtask init --pin GIT_URL`";

const READY: &str = "`cargo xtask gate` now builds this version; \
                     commit the xtask/Cargo.lock that it writes";

const MANIFEST_FILE: &str = "xtask/Cargo.toml";
const MAIN_FILE: &str = "xtask/src/main.rs";
const CARGO_CONFIG_FILE: &str = ".cargo/config.toml";

const ALIAS: &str = r#"xtask = "run --quiet --manifest-path xtask/Cargo.toml --profile xtask --""#;
const MAIN: &str = "fn main() -> std::process::ExitCode {\n    xtask::main()\n}\n";

/// The same profile as this workspace's own. A test compares the two.
const PROFILE: &str = include_str!("profile.toml");

/// Writes the files that are not there yet, and returns the lines that tell the user so.
pub(super) fn write(root: &Path, url: &str) -> io::Result<Vec<String>> {
    let cargo_config = format!("[alias]\n{ALIAS}\n");

    let manifest = new_file::create(&root.join(MANIFEST_FILE), &manifest_for(url))?;
    let main = new_file::create(&root.join(MAIN_FILE), MAIN)?;
    let alias = new_file::create(&root.join(CARGO_CONFIG_FILE), &cargo_config)?;

    let mut lines = vec![manifest.describe(MANIFEST_FILE), main.describe(MAIN_FILE)];
    lines.push(match alias {
        Outcome::Written => alias.describe(CARGO_CONFIG_FILE),
        Outcome::Kept => format!("kept {CARGO_CONFIG_FILE}; add under [alias]: {ALIAS}"),
    });

    // A file that was kept may hold anything.
    if ![manifest, main, alias].contains(&Outcome::Kept) {
        lines.push(READY.to_owned());
    }
    Ok(lines)
}

fn manifest_for(url: &str) -> String {
    let url = string(url);
    let version = env!("CARGO_PKG_VERSION");

    format!(
        r#"[package]
name = "run-gates"
edition = "2024"
publish = false

[dependencies]
xtask = {{ git = {url}, version = "={version}" }}

[workspace]

{PROFILE}"#
    )
}
