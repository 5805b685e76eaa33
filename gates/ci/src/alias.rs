//! The project's `cargo xtask` alias.

/// Where the alias builds, from the top of the repository.
pub struct CargoAlias {
    pub(super) lock_file: String,
    pub(super) build_folder: String,
}

impl CargoAlias {
    /// From the text of the `.cargo/config.toml` in `folder`, which is empty or ends in a slash.
    pub fn find(text: &str, folder: &str) -> Option<CargoAlias> {
        let config: toml::Table = text.parse().ok()?;
        let words: Vec<&str> = match config.get("alias")?.get("xtask")? {
            toml::Value::String(line) => line.split_whitespace().collect(),
            list => list
                .as_array()?
                .iter()
                .filter_map(toml::Value::as_str)
                .collect(),
        };

        let words = Vec::from_iter(words.iter().flat_map(|word| word.splitn(2, '=')));
        let value_of = |flag: &str| {
            words
                .iter()
                .skip_while(|word| **word != flag)
                .nth(1)
                .copied()
        };

        let workspace = value_of("--manifest-path")
            .unwrap_or_default()
            .trim_end_matches("Cargo.toml");
        let target =
            value_of("--target-dir").or_else(|| config.get("build")?.get("target-dir")?.as_str());
        let profile = match value_of("--profile") {
            Some("dev") => "debug",
            Some(named) => named,
            None if words.contains(&"--release") || words.contains(&"-r") => "release",
            None => "debug",
        };

        let target = target.map_or(format!("{workspace}target"), str::to_owned);
        Some(CargoAlias {
            lock_file: format!("{folder}{workspace}Cargo.lock"),
            build_folder: format!("{folder}{target}/{profile}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_folder_follows_the_flags() {
        let found = |text: &str| {
            CargoAlias::find(text, "")
                .map(|alias| format!("{} {}", alias.lock_file, alias.build_folder))
        };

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
