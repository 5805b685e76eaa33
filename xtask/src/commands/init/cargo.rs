//! The gates of a Cargo project.

use super::new_config::{NewConfig, NewGate};
use super::scan::Scan;

pub fn config(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new("Cargo", scan);
    config.folders.push("target");

    let mut dependencies = NewGate::new("build-deps", "Download the crates");
    dependencies.run("cargo fetch");
    config.add(dependencies);

    let mut build = NewGate::new("build", "Compile everything");
    build.run("cargo build --release");
    config.add_check(build);

    let mut test = NewGate::new("test", "Run the tests");
    test.run("cargo test {{ args }}");
    config.add_tests(test, false);

    config.warn("no package is made: add a gate with `copy` and `archive` for what you ship");
    config
}
