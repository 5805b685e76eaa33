//! `xtask init`: a first config that fits the repository. It overwrites nothing.

mod recipe;

use std::io::{self, Write};
use std::path::Path;

use gates::config;
use gates::host::files::{self, At};

use crate::cli::Global;
use crate::error::Error;
use crate::report;

const CARGO_CONFIG: &str = ".cargo/config.toml";
const ALIAS: &str = r#"xtask = "run --quiet --manifest-path xtask/Cargo.toml --profile xtask --""#;

struct NewFile {
    name: &'static str,
    content: String,
}

/// The crate and the alias with which `cargo xtask` builds this version from `url`.
fn pinning_files(url: &str) -> [NewFile; 3] {
    // A JSON string is a TOML string too.
    let url = serde_json::Value::from(url);
    let version = env!("CARGO_PKG_VERSION");
    let manifest = format!(
        r#"[package]
name = "run-gates"
edition = "2024"
publish = false

[dependencies]
xtask = {{ git = {url}, version = "={version}" }}

[profile.xtask]
inherits = "release"
opt-level = 1

[workspace]
"#
    );
    let main = "fn main() -> std::process::ExitCode {\n    xtask::main()\n}\n";
    [
        NewFile { name: "xtask/Cargo.toml", content: manifest },
        NewFile { name: "xtask/src/main.rs", content: main.to_owned() },
        NewFile { name: CARGO_CONFIG, content: format!("[alias]\n{ALIAS}\n") },
    ]
}

/// Returns `false`, and writes nothing, if the file is already there.
fn create(path: &Path, content: &str) -> io::Result<bool> {
    files::create_parent(path)?;
    let mut file = match std::fs::File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        result => result.at("write", path)?,
    };
    file.write_all(content.as_bytes()).at("write", path)?;
    Ok(true)
}

pub fn run(global: &Global, pin: Option<&str>) -> Result<u8, Error> {
    let root = files::canonical(global.dir.as_deref().unwrap_or(Path::new(".")))
        .map_err(|error| Error::Usage(error.to_string()))?;
    let recipe = recipe::detect(&root);
    let mut new_files = vec![NewFile { name: config::FILE, content: recipe::config_text(&root, &recipe) }];
    if let Some(url) = pin {
        new_files.extend(pinning_files(url));
    }
    let mut messages = Vec::new();
    for NewFile { name, content } in new_files {
        let created = create(&root.join(name), &content)?;
        messages.push(match name {
            config::FILE if created => format!("wrote {name}, for {}", recipe.build_system),
            _ if created => format!("wrote {name}"),
            CARGO_CONFIG => format!("kept {name}; add under [alias]: {ALIAS}"),
            _ => format!("kept {name}, which is already there"),
        });
    }
    let next_steps = "next: `xtask gate` runs it, `xtask hook install` guards your pushes, \
                      `xtask ci github --write` writes a workflow; have git ignore build/ and dist/";
    let about_cargo = if pin.is_some() {
        "`cargo xtask gate` now builds the pinned version; commit xtask/Cargo.lock, and have git ignore xtask/target/"
    } else {
        "for `cargo xtask gate`, copy this program to `cargo-xtask` on PATH, \
         or pin a version with `xtask init --pin GIT_URL`"
    };
    messages.push(next_steps.to_owned());
    messages.push(about_cargo.to_owned());
    report::lines(global, &messages);
    Ok(0)
}
