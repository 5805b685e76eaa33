//! The project's `cargo xtask` alias.

/// Where the alias builds. Both paths start at the top of the repository.
pub struct CargoAlias {
    pub(crate) lock_file: String,
    pub(crate) build_folder: String,
}

impl CargoAlias {
    /// Finds the alias in the text of a `.cargo/config.toml`. `folder` holds that `.cargo`, and is
    /// `None` for the top of the repository.
    pub fn find(text: &str, folder: Option<&str>) -> Option<CargoAlias> {
        let config: toml::Table = match text.parse() {
            Ok(config) => config,
            Err(error) => {
                let reason = error.message();
                tracing::debug!("taking no alias from a malformed .cargo/config.toml: {reason}");
                return None;
            }
        };
        let words = words_of(config.get("alias")?.get("xtask")?)?;

        let manifest = value_of(&words, "--manifest-path").unwrap_or("Cargo.toml");
        let workspace = manifest.trim_end_matches("Cargo.toml");
        let target = match value_of(&words, "--target-dir").or(configured_target(&config)) {
            Some(target) => target.to_owned(),
            None => format!("{workspace}target"),
        };

        let prefix = match folder {
            Some(folder) => format!("{folder}/"),
            None => String::new(),
        };
        Some(CargoAlias {
            lock_file: format!("{prefix}{workspace}Cargo.lock"),
            build_folder: format!("{prefix}{target}/{}", profile_folder(&words)),
        })
    }
}

/// The words of an alias, with each `--flag=value` as two.
fn words_of(alias: &toml::Value) -> Option<Vec<&str>> {
    let written: Vec<&str> = match alias {
        toml::Value::String(line) => line.split_whitespace().collect(),
        toml::Value::Array(items) => items.iter().filter_map(toml::Value::as_str).collect(),
        _ => return None,
    };

    Some(
        written
            .iter()
            .flat_map(|word| word.splitn(2, '='))
            .collect(),
    )
}

fn value_of<'a>(words: &[&'a str], flag: &str) -> Option<&'a str> {
    let position = words.iter().position(|word| *word == flag)?;
    words.get(position + 1).copied()
}

fn configured_target(config: &toml::Table) -> Option<&str> {
    config.get("build")?.get("target-dir")?.as_str()
}

fn profile_folder<'a>(words: &[&'a str]) -> &'a str {
    match value_of(words, "--profile") {
        Some("dev") => "debug",
        Some(named) => named,
        None if words.contains(&"--release") || words.contains(&"-r") => "release",
        None => "debug",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Option<String> {
        let alias = CargoAlias::find(text, None)?;
        Some(format!("{} {}", alias.lock_file, alias.build_folder))
    }

    #[test]
    fn the_build_folder_follows_the_flags() {
        let pinned =
            "[alias]\nxtask = 'run --quiet --manifest-path xtask/Cargo.toml --profile xtask --'";
        assert_eq!(
            found(pinned).unwrap(),
            "xtask/Cargo.lock xtask/target/xtask"
        );
        assert_eq!(
            found("alias.xtask = ['run', '-r', '--target-dir=out']").unwrap(),
            "Cargo.lock out/release"
        );
        assert_eq!(found("[alias]\n# xtask = 'run'\nmy-xtask = 'run'"), None);
    }
}
