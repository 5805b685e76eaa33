//! `xtask init`: a first config that fits the repository. It overwrites nothing.

mod recipe;

use std::io::Write;
use std::path::Path;

use gates::config;
use gates::host::files::{self, At};

use self::recipe::{recipe, text};
use crate::cli::Global;
use crate::error::Error;
use crate::report;

fn pinning_files(url: &str) -> [(&'static str, String); 3] {
    let (url, version) = (serde_json::Value::from(url), env!("CARGO_PKG_VERSION"));
    let manifest = format!(
        "[package]\nname = \"run-gates\"\nedition = \"2024\"\npublish = false\n\n[dependencies]\nxtask = {{ git = {url}, version = \"={version}\" }}\n\n[profile.xtask]\ninherits = \"release\"\nopt-level = 1\n\n[workspace]\n"
    );
    [
        ("xtask/Cargo.toml", manifest),
        ("xtask/src/main.rs", "fn main() -> std::process::ExitCode {\n    xtask::main()\n}\n".to_owned()),
        (
            ".cargo/config.toml",
            "[alias]\nxtask = \"run --quiet --manifest-path xtask/Cargo.toml --profile xtask --\"\n".to_owned(),
        ),
    ]
}

pub fn run(global: &Global, pin: Option<&str>) -> Result<u8, Error> {
    let root = files::canonical(global.dir.as_deref().unwrap_or(Path::new(".")))
        .map_err(|error| Error::Usage(error.to_string()))?;
    let (recipe, mut messages) = (recipe(&root), Vec::new());
    for (name, content) in
        [(config::FILE, text(&root, &recipe))].into_iter().chain(pin.into_iter().flat_map(pinning_files))
    {
        let path = root.join(name);
        files::create_parent(&path)?;
        messages.push(match std::fs::File::create_new(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists && name.starts_with(".cargo") => {
                format!("kept {name}; add under [alias]: {}", content.lines().last().unwrap_or_default())
            }
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                format!("kept {name}, which is already there")
            }
            file => file.and_then(|mut file| file.write_all(content.as_bytes())).at("write", &path).map(|()| {
                if name == config::FILE {
                    format!("wrote {name}, for {}", recipe.kind)
                } else {
                    format!("wrote {name}")
                }
            })?,
        });
    }
    messages.push("next: `xtask gate` runs it, `xtask hook install` guards your pushes, `xtask ci github` prints a workflow; have git ignore build/ and dist/".to_owned());
    messages.push(match pin {
        Some(_) => "`cargo xtask gate` now builds the pinned version; commit xtask/Cargo.lock, and have git ignore xtask/target/".to_owned(),
        None => "for `cargo xtask gate`, copy this program to `cargo-xtask` on PATH, or pin a version with `xtask init --pin GIT_URL`".to_owned(),
    });
    report::lines(global, &messages);
    Ok(0)
}
